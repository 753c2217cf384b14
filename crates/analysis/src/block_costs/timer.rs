//! Says which readings of time and cycles belong to which blocks.

use foldhash::HashMap;
use unspool_flow::{Block, BlockMemo, Event, EventKind, Gap, Path, Sink, Thread, Time};
use unspool_isa::Idioms;
use unspool_recording::{Job, Recording};

use super::meter::Meter;
use super::{BlockCost, Cost};

/// What one thread keeps from job to job.
#[derive(Default)]
pub(super) struct Accounts {
    numbers: HashMap<Block, Known>,
    memo: BlockMemo<Known>,
    /// By number.
    blocks: Vec<BlockCost>,
    time: Meter,
    cycles: Meter,
    has_cycles: bool,
}

#[derive(Clone, Copy)]
struct Known {
    number: u32,
    instructions: u8,
    /// Whether it ends in a branch that takes trace.
    takes_trace: bool,
    halts: bool,
}

impl Accounts {
    pub(super) fn has_time(&self) -> bool {
        self.time.has_moved
    }

    pub(super) fn has_cycles(&self) -> bool {
        self.has_cycles
    }

    pub(super) fn costs(self) -> impl Iterator<Item = BlockCost> {
        let with_shares = move |(number, cost): (usize, BlockCost)| BlockCost {
            each: Cost { time: self.time.share(number), cycles: self.cycles.share(number), ..cost.each },
            ..cost
        };
        self.blocks.into_iter().enumerate().map(with_shares).filter(|cost| cost.each.instructions > 0)
    }

    fn know(&mut self, recording: &Recording, block: &Block) -> Known {
        *self.numbers.entry(*block).or_insert_with(|| {
            let idioms = Idioms::new(block.isa(), |address, buffer: &mut [u8]| {
                recording.read_code(block.code(), address, buffer);
            });
            let halt = block.addresses().find(|&address| idioms.is_halt(address));
            self.blocks.push(BlockCost {
                block: *block,
                each: Cost::default(),
                halt: halt.map(|at| (at, 0)),
            });
            self.time.add_block();
            self.cycles.add_block();
            Known {
                number: self.blocks.len() as u32 - 1,
                instructions: block.instruction_count() as u8,
                takes_trace: block.branch().is_some_and(|branch| branch.conditional || branch.indirect),
                halts: halt.is_some(),
            }
        })
    }
}

/// The sink of one job.
pub(super) struct Timer<'a> {
    recording: &'a Recording,
    job: Job<'a>,
    accounts: &'a mut Accounts,
    stamps_next_branch: bool,
    thread: Option<Thread>,
    stamp: Option<u64>,
    is_selected: bool,
    /// While nothing is traced: whether the trace has given a time since that began.
    stop: Option<bool>,
    /// Whether tracing has started again, and the time of that is yet to come.
    is_start_unstamped: bool,
    /// The reading of the next branch that takes trace, and whether it is the first since the last such branch.
    due: Option<(Time, bool)>,
    /// The last block, as [`Meter::run`] takes it.
    latest: (Option<u32>, u64),
    /// The blocks of the path in hand.
    path: Vec<Known>,
}

impl<'a> Timer<'a> {
    pub(super) fn new(recording: &'a Recording, job: Job<'a>, accounts: &'a mut Accounts) -> Timer<'a> {
        accounts.time.value = job.start_time();
        accounts.cycles.value = Some(0);
        let mut timer = Timer {
            recording,
            job,
            accounts,
            stamps_next_branch: job.stream().trace_protocol().stamps_next_branch(),
            thread: None,
            stamp: job.start_time(),
            is_selected: false,
            stop: Some(true),
            is_start_unstamped: false,
            due: None,
            latest: (None, 0),
            path: Vec::new(),
        };
        timer.select();
        timer
    }

    pub(super) fn finish(mut self) {
        self.read_due();
        if let Some(end) = self.job.end_time().filter(|_| self.stop.is_none()) {
            self.read(Time::new(Some(end), 0));
        }
        self.discard();
    }

    fn select(&mut self) {
        let selection = self.recording.selection();
        self.is_selected = selection.admits_thread(self.thread) && selection.admits_time(self.stamp);
    }

    #[inline]
    fn start(&mut self) {
        if let Some(has_stamp) = self.stop.take() {
            self.is_start_unstamped |= !has_stamp && !self.stamps_next_branch;
        }
    }

    #[inline]
    fn run(&mut self, block: Known) {
        let accounts = &mut *self.accounts;
        self.latest = (self.is_selected.then_some(block.number), block.instructions.into());
        accounts.blocks[block.number as usize].each.instructions += u64::from(self.is_selected);
        accounts.time.run(self.latest.0, self.latest.1);
        accounts.cycles.run(self.latest.0, self.latest.1);
        if block.halts {
            self.halt(block);
        }
        if block.takes_trace || block.halts {
            self.read_due();
        }
    }

    /// The time since the last reading has passed in the halt.
    #[cold]
    fn halt(&mut self, block: Known) {
        let Some(ticks) = self.due.and_then(|(time, _)| time.ticks) else { return };
        self.accounts.time.settle(0);
        let waited = self.accounts.time.advance(ticks);
        if let Some((_, time)) = &mut self.accounts.blocks[block.number as usize].halt
            && self.is_selected
        {
            *time = time.saturating_add(waited);
        }
    }

    #[inline]
    fn read_due(&mut self) {
        if let Some((time, _)) = self.due.take() {
            self.read(time);
        }
    }

    fn read(&mut self, time: Time) {
        let accounts = &mut *self.accounts;
        if let Some(ticks) = time.ticks.filter(|&ticks| Some(ticks) > accounts.time.value) {
            // Arm gives the time at which tracing starts after the fact, so all of it counts as untraced.
            if std::mem::take(&mut self.is_start_unstamped) {
                accounts.time.settle(0);
                accounts.time.advance(ticks);
            }
            accounts.time.read(ticks, self.latest);
        }
        accounts.has_cycles |= Some(time.cycles) > accounts.cycles.value;
        accounts.cycles.read(time.cycles, self.latest);
    }

    /// What has run since the last readings gets nothing.
    fn discard(&mut self) {
        self.accounts.time.settle(0);
        self.accounts.cycles.settle(0);
    }

    /// A reading comes while nothing is traced.
    fn skip(&mut self, time: Time) {
        self.accounts.cycles.advance(time.cycles);
        if let Some(ticks) = time.ticks.filter(|&ticks| Some(ticks) > self.accounts.time.value) {
            self.stop = Some(true);
            self.is_start_unstamped = false;
            self.accounts.time.settle(0);
            self.accounts.time.advance(ticks);
        }
    }
}

impl Sink for Timer<'_> {
    fn block(&mut self, block: &Block) {
        self.start();
        let known = self.accounts.know(self.recording, block);
        self.run(known);
    }

    fn path(&mut self, path: &Path<'_>) {
        self.start();
        let (mut memo, mut blocks) =
            (std::mem::take(&mut self.accounts.memo), std::mem::take(&mut self.path));
        memo.for_each(path, |block| self.accounts.know(self.recording, block), |&known| blocks.push(known));
        blocks.drain(..).for_each(|known| self.run(known));
        (self.accounts.memo, self.path) = (memo, blocks);
    }

    fn event(&mut self, event: &Event) {
        match event.kind {
            EventKind::Disable { .. } if self.stop.is_some() => {}
            EventKind::Disable { .. } => {
                self.read_due();
                self.stop = Some(false);
            }
            EventKind::Enable => self.start(),
            EventKind::Sync if event.address.is_none() => {}
            EventKind::Sync
            | EventKind::AsyncBranch { .. }
            | EventKind::Exception { .. }
            | EventKind::PtWrite { .. } => {
                self.start();
                self.read_due();
            }
            _ => {}
        }
    }

    fn gap(&mut self, _: &Gap) {
        self.discard();
        self.latest = (None, 0);
        self.stop = Some(false);
        // A reading that is due can be from the far end of the gap.
        if let Some((time, _)) = self.due.take() {
            self.skip(time);
        }
    }

    fn thread(&mut self, thread: Option<Thread>) {
        self.thread = thread;
        self.select();
    }

    fn wants_time(&self) -> bool {
        true
    }

    fn time(&mut self, time: Time) {
        self.stamp = time.ticks.or(self.stamp);
        if self.recording.selection().time.is_some() {
            self.select();
        }
        match self.due {
            _ if self.stop.is_some() => self.skip(time),
            _ if !self.stamps_next_branch => self.read(time),
            None => self.due = Some((time, true)),
            Some((earlier, _)) if earlier == time => {}
            Some((earlier, is_first)) => {
                // Of several readings between two branches, the first comes before the instructions between them end.
                if is_first {
                    self.read(earlier);
                }
                self.due = Some((time, false));
            }
        }
    }
}
