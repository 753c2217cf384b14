//! What each block cost. This needs no stacks, and charges time by the same rules as they do.

mod meter;
mod timer;

use foldhash::HashMap;
use std::ops::AddAssign;
use unspool_base::{JobQueue, on_threads};
use unspool_flow::{Block, CacheGroup};
use unspool_recording::{Recording, Summary, TimeUnit};

use self::meter::FRACTION_BITS;
use self::timer::{Accounts, Timer};
use crate::stacks::Weight;

/// The selected blocks of a recording.
pub(crate) struct BlockCosts {
    /// In no order.
    pub(crate) blocks: Vec<BlockCost>,
    pub(crate) time_unit: Option<TimeUnit>,
    pub(crate) has_cycles: bool,
    pub(crate) summary: Summary,
}

pub(crate) struct BlockCost {
    pub(crate) block: Block,
    /// Of each of its instructions.
    each: Cost,
    /// The address of a halt among them, and the time that it waited.
    halt: Option<(u64, u64)>,
}

/// A [`Weight`] whose time and cycles have fractions. Those are in fixed point, so that no sum depends on its order.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub(crate) instructions: u64,
    time: u128,
    cycles: u128,
}

impl BlockCosts {
    /// With no time or cycles, which is several times as fast.
    pub(crate) fn count(recording: &Recording) -> BlockCosts {
        let counts = recording.count();
        let cost = |(&block, instructions)| BlockCost {
            block,
            each: Cost { instructions, ..Cost::default() },
            halt: None,
        };
        let blocks = counts.tally.blocks().map(cost).collect();
        BlockCosts { blocks, time_unit: None, has_cycles: false, summary: counts.summary }
    }

    pub(crate) fn measure(recording: &Recording) -> BlockCosts {
        let jobs = recording.jobs(recording.selection());
        recording.expect_jobs(&jobs);
        let queue = JobQueue::new(jobs.len(), recording.thread_count(&jobs));
        let caches = CacheGroup::new(queue.threads());
        let shares = on_threads(queue.threads(), |thread| {
            let (mut cache, mut accounts, mut summary) =
                (caches.cache(), Accounts::default(), Summary::default());
            while let Some(job) = queue.next(thread).map(|number| jobs[number]) {
                let mut decoder = recording.job_decoder(job);
                // The time of an ITM is not that of the instructions beside it.
                let mut unused =
                    job.stream().trace_protocol().instruction_sets().is_empty().then(Accounts::default);
                let mut timer = Timer::new(recording, job, unused.as_mut().unwrap_or(&mut accounts));
                while !decoder.run(&mut cache, &mut timer) {}
                timer.finish();
                summary.merge(decoder.summary());
            }
            (accounts, summary)
        });
        let mut costs = BlockCosts {
            blocks: Vec::new(),
            time_unit: None,
            has_cycles: false,
            summary: Summary::default(),
        };
        let mut blocks = HashMap::<Block, BlockCost>::default();
        for (accounts, summary) in shares {
            costs.time_unit = costs.time_unit.or(accounts.has_time().then(|| recording.time_unit()));
            costs.has_cycles |= accounts.has_cycles();
            for cost in accounts.costs() {
                blocks.entry(cost.block).and_modify(|known| known.merge(&cost)).or_insert(cost);
            }
            costs.summary.merge(summary);
        }
        BlockCosts { blocks: blocks.into_values().collect(), ..costs }
    }
}

impl BlockCost {
    fn merge(&mut self, other: &BlockCost) {
        self.each += other.each;
        self.halt =
            self.halt.zip(other.halt).map(|((address, own), (_, more))| (address, own.saturating_add(more)));
    }

    /// The address and the cost of each instruction.
    pub(crate) fn instructions(&self) -> impl Iterator<Item = (u64, Cost)> {
        self.block.addresses().map(|address| {
            let waited = self.halt.filter(|&(halt, _)| halt == address).map_or(0, |(_, time)| time);
            (address, Cost { time: self.each.time + (u128::from(waited) << FRACTION_BITS), ..self.each })
        })
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Cost) {
        self.instructions += other.instructions;
        self.time = self.time.saturating_add(other.time);
        self.cycles = self.cycles.saturating_add(other.cycles);
    }
}

/// Rounds the costs of a list so that they keep their sum, as most instructions take less than a nanosecond.
#[derive(Default)]
pub(crate) struct Rounding {
    sum: Cost,
}

impl Rounding {
    pub(crate) fn next(&mut self, cost: Cost) -> Weight {
        let round = |value: u128| {
            u64::try_from(value.saturating_add(1 << (FRACTION_BITS - 1)) >> FRACTION_BITS).unwrap_or(u64::MAX)
        };
        let whole = |sum: Cost| Weight {
            instructions: sum.instructions,
            time: round(sum.time),
            cycles: round(sum.cycles),
        };
        let before = whole(self.sum);
        self.sum += cost;
        whole(self.sum) - before
    }
}
