//! Cuts flow into pieces wherever something can come between two instructions of a thread, and digests each.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use unspool_base::on_threads;
use unspool_flow::{Block, BranchKind, Cache, Event, EventKind, Gap, Path, PathMemo, Sink, Thread, Time};
use unspool_recording::{Job, Recording};

use super::digest::{Digest, Tokens};

/// Each takes about 100 bytes.
pub(super) const MAX_PIECES: usize = 1 << 22;

/// Selected instructions that one thread ran in one job, at one privilege and with nothing between them. There are none
/// where flow is interrupted just as it resumes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub(super) thread: Option<Thread>,
    pub(super) job: u32,
    /// How many instructions of the job come before it, selected or not, and how many it has.
    pub(super) skipped: u64,
    pub(super) instructions: u64,
    pub(super) digest: Digest,
    /// The address of its first instruction.
    pub(super) start: u64,
    /// When it began, or 0.
    pub(super) time: u64,
    /// Whether flow is seen to come to it, or to leave it, by an exception, a return from one, or a stop of the trace.
    pub(super) follows_break: bool,
    pub(super) breaks: bool,
    /// Where it should resume, if an exception or a system call ends it.
    pub(super) resumes_at: Option<u64>,
}

/// Linux keeps to the upper half of the address space.
pub(super) fn is_kernel(address: u64) -> bool {
    (address as i64) < 0
}

/// The pieces of all jobs in order, unless there are too many.
pub(super) fn cut(recording: &Recording, jobs: &[Job<'_>], binaries: &[PathBuf]) -> Option<Vec<Piece>> {
    recording.expect_jobs(jobs);
    let (next_job, size) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let shares = on_threads(recording.thread_count(jobs), |_| {
        let (mut cache, mut memo) = (Cache::new(), PathMemo::new());
        let (mut tokens, mut share) = (Tokens::new(recording, binaries), Vec::new());
        loop {
            let number = next_job.fetch_add(1, Ordering::Relaxed);
            let Some(&job) = jobs.get(number) else { return Some(share) };
            let mut cutter = Cutter {
                recording,
                tokens: &mut tokens,
                memo: &mut memo,
                job: number as u32,
                stamps_next_branch: job.stream().trace_protocol().stamps_next_branch(),
                pieces: Vec::new(),
                is_open: false,
                follows_break: false,
                position: 0,
                thread: None,
                stamp: job.start_time(),
                is_selected: false,
                unstamped: None,
            };
            cutter.select();
            recording.job_decoder(job).run(&mut cache, &mut cutter);
            if size.fetch_add(cutter.pieces.len(), Ordering::Relaxed) + cutter.pieces.len() > MAX_PIECES {
                return None;
            }
            share.push((number, cutter.pieces));
        }
    });
    let mut of_jobs: Vec<_> = shares.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten().collect();
    of_jobs.sort_unstable_by_key(|&(number, _)| number);
    Some(of_jobs.into_iter().flat_map(|(_, pieces)| pieces).collect())
}

/// Blocks that lie in one piece.
#[derive(Clone, Copy)]
struct Run {
    start: u64,
    instructions: u64,
    digest: Digest,
}

struct Cutter<'a, 't> {
    recording: &'a Recording,
    tokens: &'a mut Tokens<'t>,
    /// `None` for a path that must be taken a block at a time.
    memo: &'a mut PathMemo<Option<Run>>,
    job: u32,
    stamps_next_branch: bool,
    pieces: Vec<Piece>,
    /// Whether flow can still be added to the last of them.
    is_open: bool,
    follows_break: bool,
    /// How many instructions have run.
    position: u64,
    thread: Option<Thread>,
    stamp: Option<u64>,
    is_selected: bool,
    /// The first piece since tracing stopped, if the time at which it started again is yet to come, as on Arm.
    unstamped: Option<usize>,
}

impl Cutter<'_, '_> {
    fn select(&mut self) {
        let selection = self.recording.selection();
        self.is_selected = selection.admits_thread(self.thread) && selection.admits_time(self.stamp);
        self.is_open &= self.is_selected;
    }

    /// The piece that the instruction at `address` belongs to.
    #[inline]
    fn piece(&mut self, address: u64) -> &mut Piece {
        if !self.is_open || self.pieces.last().is_none_or(|last| is_kernel(last.start) != is_kernel(address))
        {
            self.pieces.push(Piece {
                thread: self.thread,
                job: self.job,
                skipped: self.position,
                instructions: 0,
                digest: Digest::EMPTY,
                start: address,
                time: self.stamp.unwrap_or(0),
                follows_break: std::mem::take(&mut self.follows_break),
                breaks: false,
                resumes_at: None,
            });
            self.is_open = true;
        }
        self.pieces.last_mut().expect("there is one by now")
    }

    #[inline]
    fn add(&mut self, run: Run) {
        if self.is_selected {
            let piece = self.piece(run.start);
            piece.instructions += run.instructions;
            piece.digest = piece.digest.then(run.digest);
        }
        self.position += run.instructions;
    }

    fn break_flow(&mut self, resumes_at: Option<u64>) {
        if let Some(address) = resumes_at.filter(|_| self.is_selected) {
            self.piece(address).resumes_at = resumes_at;
        }
        if std::mem::take(&mut self.is_open)
            && let Some(last) = self.pieces.last_mut()
        {
            last.breaks = true;
        }
        self.follows_break = true;
    }
}

fn run_of(tokens: &mut Tokens<'_>, block: &Block) -> Run {
    Run { start: block.start(), instructions: block.instruction_count() as u64, digest: tokens.digest(block) }
}

fn far_branch(block: &Block) -> Option<BranchKind> {
    block.branch().filter(|branch| branch.taken && branch.kind.is_far()).map(|branch| branch.kind)
}

impl Sink for Cutter<'_, '_> {
    fn block(&mut self, block: &Block) {
        let run = run_of(self.tokens, block);
        self.add(run);
        if let Some(kind) = far_branch(block) {
            let traps = [BranchKind::SystemCall, BranchKind::SoftwareInterrupt, BranchKind::HypervisorCall];
            self.break_flow(traps.contains(&kind).then(|| block.end()));
        }
    }

    #[inline]
    fn path(&mut self, path: &Path<'_>) {
        let whole = || {
            let mut whole =
                Run { start: path.blocks().next()?.start(), instructions: 0, digest: Digest::EMPTY };
            for block in path.blocks() {
                if far_branch(&block).is_some() || is_kernel(block.start()) != is_kernel(whole.start) {
                    return None;
                }
                let run = run_of(self.tokens, &block);
                whole.instructions += run.instructions;
                whole.digest = whole.digest.then(run.digest);
            }
            Some(whole)
        };
        match *self.memo.get(path, whole) {
            Some(run) => self.add(run),
            None => path.blocks().for_each(|block| self.block(&block)),
        }
    }

    fn event(&mut self, event: &Event) {
        match event.kind {
            EventKind::AsyncBranch { .. }
            | EventKind::Exception { .. }
            | EventKind::Disable { asynchronous: true, .. } => {
                self.break_flow(event.address);
            }
            kind if kind.breaks_flow() || kind == EventKind::ExceptionReturn => self.break_flow(None),
            _ => {}
        }
        if matches!(event.kind, EventKind::Disable { .. }) && !self.stamps_next_branch {
            self.unstamped.get_or_insert(self.pieces.len());
        }
    }

    fn gap(&mut self, _: &Gap) {
        self.break_flow(None);
    }

    fn thread(&mut self, thread: Option<Thread>) {
        self.is_open &= thread == self.thread;
        self.thread = thread;
        self.select();
    }

    fn wants_time(&self) -> bool {
        self.recording.streams().len() > 1 || self.recording.selection().time.is_some()
    }

    fn time(&mut self, time: Time) {
        let Some(ticks) = time.ticks.filter(|&ticks| Some(ticks) != self.stamp) else { return };
        self.stamp = time.ticks;
        if let Some(first) = self.unstamped.take() {
            self.pieces[first..].iter_mut().for_each(|piece| piece.time = ticks);
        }
        self.select();
    }

    fn is_full(&self) -> bool {
        self.pieces.len() > MAX_PIECES
    }
}
