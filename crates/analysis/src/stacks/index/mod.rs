//! The first pass: finds the true stack at the start of every stay, and what each barrier does to it.

mod beginning;
mod branches;
#[cfg(feature = "sums")]
mod draft;
mod first_pass;
mod holes;
mod landing;
mod lookahead;
mod parked;
mod resolver;
mod search;
mod shortcut;
mod stack;
mod summary;
mod tables;
mod tasks;
mod threads;

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashSet;
use unspool_base::{Warning, WarningKind};
use unspool_flow::{CacheGroup, Thread};
use unspool_input::ThreadSource;
use unspool_recording::{Job, Recording, Selection, Summary, TimeUnit};
use unspool_sideband::NoticeKind;

#[cfg(feature = "sums")]
pub(crate) use self::draft::{JobsDraft, Renumber};
pub(crate) use self::first_pass::FirstPass;
pub(super) use self::first_pass::Sketched;
pub(super) use self::tables::{Edit, Stay, Tables};
use super::StackOptions;
use super::chains::Chains;
use super::frame::{Ending, Frame, NodeId};
use super::legs::{LegObserver, Nobody};
use super::steps::{CallInstruction, Learnt, StepSource, TimeUse};
use super::weight::Moment;
use crate::functions::{Catalog, FunctionId};

/// How many barriers and frames an index may have. Each takes up to 200 bytes.
const MAX_SIZE: usize = 1 << 24;

/// The stacks of a recording, from which any job can be played on its own.
pub(crate) struct Index<'a> {
    pub(crate) recording: &'a Recording,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) options: StackOptions,
    /// Whether time was asked for, and passes in the trace. Likewise cycles.
    pub(crate) has_time: bool,
    pub(crate) has_cycles: bool,
    /// Whether any selected stream traces them. If none does, the stacks are those of exception trace.
    pub(crate) has_instructions: bool,
    pub(crate) owners: Vec<Owner>,
    /// The function that each task is named after, from task 1 on.
    pub(crate) task_functions: Vec<FunctionId>,
    timing: TimeUse,
    pub(super) chains: Chains,
    learnt: Mutex<Vec<Learnt>>,
    caches: CacheGroup,
    calls: Option<Mutex<HashSet<CallInstruction>>>,
    pub(crate) jobs: Vec<Job<'a>>,
    /// Job by job, with where those of each job start.
    pub(super) stays: Vec<Stay>,
    pub(super) first_stays: Vec<usize>,
    /// The stays in the order in which they began.
    pub(super) order: Vec<usize>,
    pub(super) tables: Tables,
    /// What the first pass came across in the selected trace.
    pub(super) summary: Summary,
    pub(super) warnings: Vec<Warning>,
}

/// A thread, or a stream whose thread is unknown.
#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub(crate) thread: Option<Thread>,
    /// The thread's last name, or the stream's if there are several.
    pub(crate) name: Option<Arc<str>>,
    /// The number of the first that has this name.
    pub(crate) namesake: usize,
}

impl<'a> Index<'a> {
    /// Decodes all trace of the selected processes, whatever its time and CPU.
    pub(crate) fn new(recording: &'a Recording, catalog: &Arc<Catalog>, options: StackOptions) -> Index<'a> {
        Index::with_sketches(recording, catalog, options, FirstPass::Due { room: 0 }, || Nobody).0
    }

    /// The same, with observers of the first pass, and the sketches that it has made.
    pub(super) fn with_sketches<O: LegObserver>(
        recording: &'a Recording,
        catalog: &Arc<Catalog>,
        options: StackOptions,
        first_pass: FirstPass<O>,
        new_observer: impl Fn() -> O + Sync,
    ) -> (Index<'a>, Sketched<O>) {
        let selection = recording.selection();
        let jobs = jobs_of(recording, &whole_processes(recording));
        let mut index = Index::unbuilt(recording, catalog, options, jobs);
        if let Some(sketched) = index.build(first_pass, &new_observer) {
            return (index, sketched);
        }
        let problem =
            format!("the stacks change in over {MAX_SIZE} ways that take the whole recording to follow");
        let selected = jobs_of(recording, selection);
        let is_fewer = selected.len() < std::mem::replace(&mut index.jobs, selected).len();
        if is_fewer && index.build(FirstPass::Due { room: 0 }, &new_observer).is_some() {
            index.warn(format_args!("{problem}, so callers from outside the selection are unknown"));
        } else {
            index.jobs.clear();
            index.summary = Summary::default();
            index.warn(format_args!("{problem}; select a process, a CPU or a shorter time"));
        }
        (index, Sketched { observers: Vec::new(), sketches: Vec::new() })
    }

    /// That of the first `bytes` or so of the same trace, with the time up to which it lacks nothing, if there is timing.
    /// Gives `None` if that would be much of the whole, or if nothing says which trace came first.
    pub(crate) fn of_beginning(
        recording: &'a Recording,
        options: StackOptions,
        bytes: u64,
    ) -> Option<(Index<'a>, Option<u64>)> {
        let (jobs, until) = beginning::first_jobs(&jobs_of(recording, &whole_processes(recording)), bytes)?;
        let mut index = Index::unbuilt(recording, &Arc::default(), options, jobs);
        index.build(FirstPass::Due { room: 0 }, || Nobody)?;
        let until = until.filter(|_| index.has_time);
        Some((index, until))
    }

    fn unbuilt(
        recording: &'a Recording,
        catalog: &Arc<Catalog>,
        options: StackOptions,
        jobs: Vec<Job<'a>>,
    ) -> Index<'a> {
        let has_instructions = recording.traces_instructions();
        let timing = match options.time {
            true => TimeUse::Interpolated,
            // Exception trace leaves out packets by their timestamps, and no option may change a stack.
            false if !has_instructions => TimeUse::Interpolated,
            false if !stacks_depend_on_time(recording, &jobs) => TimeUse::None,
            false if recording.streams().iter().all(|it| it.trace_protocol().stamps_next_branch()) => {
                TimeUse::Stamps
            }
            // Arm stamps the start of a stay after the fact, so the last stamp would put stays out of order.
            false => TimeUse::Interpolated,
        };
        Index {
            recording,
            catalog: Arc::clone(catalog),
            options,
            has_time: false,
            has_cycles: false,
            has_instructions,
            owners: Vec::new(),
            task_functions: Vec::new(),
            timing,
            chains: Chains::default(),
            learnt: Mutex::default(),
            caches: CacheGroup::new(recording.thread_count(&jobs)),
            calls: options.call_sites.then(Mutex::default),
            jobs,
            stays: Vec::new(),
            first_stays: Vec::new(),
            order: Vec::new(),
            tables: Tables::default(),
            summary: Summary::default(),
            warnings: Vec::new(),
        }
    }

    /// Gives `None` if the index would be past its limits.
    fn build<O: LegObserver>(
        &mut self,
        first_pass: FirstPass<O>,
        new_observer: impl Fn() -> O + Sync,
    ) -> Option<Sketched<O>> {
        let (summaries, sketched) = match first_pass {
            FirstPass::Due { room } => self.summarise(&self.jobs, room, new_observer)?,
            FirstPass::Done(summaries, sketched) => (summaries, sketched),
        };
        if sketched.sketches.iter().all(Option::is_some) {
            // Nothing will be decoded again, and settling the barriers can use this memory.
            self.learnt = Mutex::default();
            self.caches = CacheGroup::new(1);
        }
        self.resolve(summaries).then_some(sketched)
    }

    pub(super) fn source(&self) -> StepSource<'_> {
        StepSource {
            recording: self.recording,
            catalog: &self.catalog,
            chains: &self.chains,
            learnt: &self.learnt,
            caches: &self.caches,
            calls: self.calls.as_ref(),
            has_inlined: self.options.inlined,
            timing: self.timing,
            has_instructions: self.has_instructions,
        }
    }

    /// Those that ran, if [`StackOptions::call_sites`] asks for them and they have not been taken.
    pub(crate) fn take_call_instructions(&mut self) -> Option<HashSet<CallInstruction>> {
        Some(self.calls.take()?.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// What times count, unless time was not asked for or the trace has none.
    pub(crate) fn time_unit(&self) -> Option<TimeUnit> {
        self.has_time.then(|| self.recording.time_unit())
    }

    /// When and how a frame that spans a barrier ends.
    pub(crate) fn end_of(&self, node: NodeId) -> Option<(Moment, Ending)> {
        self.tables.node(node).map(|node| (node.end, node.ending))
    }

    /// How many frames span a barrier, or more.
    pub(crate) fn node_count(&self) -> usize {
        self.tables.nodes.len()
    }

    /// Such a frame and its callers, innermost first.
    pub(crate) fn stack_of(&self, node: NodeId) -> impl Iterator<Item = Frame> {
        let nodes = std::iter::successors(self.tables.node(node), |node| self.tables.node(node.parent));
        nodes.map_while(|node| node.frame)
    }

    /// What the first pass came across in the selected trace, and the limits that it met.
    pub(crate) fn summary(&self) -> Summary {
        self.with_warnings(self.summary.clone())
    }

    /// Where a frame returns to, if only that return has shown its caller.
    pub(crate) fn revealed_return(&self, frame: &Frame) -> Option<u64> {
        self.tables.node(self.tables.node(frame.node)?.parent)?.revealed_at
    }

    fn warn(&mut self, message: impl std::fmt::Display) {
        self.warnings.push(Warning::new(WarningKind::Limit, message));
    }
}

impl std::fmt::Debug for Index<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Index")
            .field("jobs", &self.jobs.len())
            .field("stays", &self.stays.len())
            .finish_non_exhaustive()
    }
}

/// Beside instruction trace, an ITM adds nothing to the stacks, and has another clock.
fn jobs_of<'a>(recording: &'a Recording, selection: &Selection) -> Vec<Job<'a>> {
    let (mut jobs, has_instructions) = (recording.jobs(selection), recording.traces_instructions());
    jobs.retain(|job| !has_instructions || !job.stream().trace_protocol().instruction_sets().is_empty());
    jobs
}

/// Whether it takes times to select the trace, to order its stays, or to place the sideband's records among them.
fn stacks_depend_on_time(recording: &Recording, jobs: &[Job<'_>]) -> bool {
    let [stream] = recording.streams() else { return true };
    // The exec that starts the traced program comes before all trace.
    let start = jobs.first().and_then(Job::start_time).unwrap_or(u64::MAX);
    let mut notices = recording.timeline().notices().iter();
    recording.selection().time.is_some()
        || matches!(stream.thread_source(), ThreadSource::Cpu(_))
        || notices.any(|notice| notice.kind() == NoticeKind::Exec && notice.time() > start)
}

/// The selection at all times and on all CPUs, with the other threads of its processes, to which tasks can move.
fn whole_processes(recording: &Recording) -> Selection {
    let mut selection = recording.selection().clone();
    selection.time = None;
    let tids = std::mem::take(&mut selection.tids);
    let threads = || recording.timeline().threads().map(|thread| thread.id);
    if selection.pids.is_empty() && tids.iter().all(|&tid| threads().any(|thread| thread.tid == tid)) {
        selection.pids =
            threads().filter(|thread| tids.contains(&thread.tid)).map(|thread| thread.pid).collect();
    }
    // Without threads, a stack never leaves its CPU.
    if threads().next().is_some() {
        selection.cpus.clear();
    }
    selection
}
