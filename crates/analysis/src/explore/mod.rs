//! Answers questions about any part of a recording, by decoding only that part.
//!
//! After the index, one more pass makes an [overview](survey::Overview) of each job, and the [`Backdrop`] of what lies
//! across jobs. A [picture](picture) is put together from those, and from decoding the jobs whose overviews are too coarse.

mod axis;
mod backdrop;
mod bins;
mod blocks;
mod call;
mod durations;
mod frames;
#[cfg(feature = "disassembly")]
mod instructions;
mod painter;
mod picture;
mod rows;
#[cfg(feature = "disassembly")]
mod steps;
mod survey;
mod view;

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use unspool_base::Warning;
use unspool_flow::Thread;
use unspool_recording::{Recording, Summary, TimeUnit};

use self::axis::Axis;
use self::backdrop::Backdrop;
pub use self::call::{CallPlace, ExploredCall};
pub use self::durations::{DurationBin, Durations};
#[cfg(feature = "disassembly")]
pub use self::instructions::RanInstruction;
#[cfg(feature = "disassembly")]
pub use self::steps::{CallStep, CallSteps};
use self::survey::{Overview, Slice};
pub use self::view::{Bar, IpcBar, Lane, Picture, Subject, View};
use crate::functions::{Function, Functions, distinct_names};
use crate::profile::Profile;
use crate::stacks::{Excerpt, Index, Positions, Seats, StackOptions, Watch};
use crate::tree::CallTree;

/// A recording that can be looked at anywhere and at any scale, as a viewer needs it. Any threads may ask at once.
///
/// All threads and tasks lie on one *axis*. That is time, or with no timing the instructions of all of them in the order
/// in which they were recorded. Places on it count from [`Explorer::origin`]. The selected threads and CPUs are explored at
/// all times, and a question says which part it is about.
///
/// A question that takes a [`Watch`] gives `None` if that has said to stop.
///
/// ```
/// use unspool::analysis::{Explorer, Lane, StackOptions, Subject, View};
/// use unspool::{Options, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let mut options = Options::default();
/// options.symfs = Some("samples/x86-64/symfs".into());
/// let recording = Recording::open("samples/x86-64/perf.data", &options)?;
/// let explorer = Explorer::new(&recording, StackOptions::default(), &|_| {});
///
/// // All of it, in about ten columns.
/// let length = explorer.length() as f64;
/// let picture = explorer.picture(&View::new(0.0..length, length / 10.0), &|_| true).unwrap();
/// let (.., requests) = picture.rows.iter().find(|(_, lane, _)| *lane == Lane::Calls(2)).unwrap();
/// let longest = requests.iter().max_by_key(|bar| bar.duration).unwrap();
/// let Subject::Call(function, _) = longest.subject else { panic!() };
/// assert_eq!(&*explorer.names()[function], "serve_request");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Explorer<'a> {
    index: Index<'a>,
    seats: Seats,
    axis: Axis,
    positions: Option<Positions>,
    origin: u64,
    length: u64,
    /// The time from which on trace is missing, in an explorer of a beginning.
    until: Option<u64>,
    overviews: Vec<Overview>,
    backdrop: Backdrop,
    tracks: Vec<TrackInfo>,
    /// By track, in order.
    slices: Vec<Vec<Slice>>,
    functions: Functions,
    names: Vec<Arc<str>>,
    is_kernel: Vec<bool>,
}

/// A thread or a task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TrackInfo {
    /// As [`CallEvent::track`](crate::CallEvent::track).
    pub number: usize,
    /// As [`CallEvent::task`](crate::CallEvent::task).
    pub task: Option<usize>,
    /// The place among [`Explorer::functions`] of the one that the task is named after.
    pub task_function: Option<usize>,
    /// The thread, if it is known; for a task, one of those that ran it.
    pub thread: Option<Thread>,
    /// The name of that; or, if it is unknown and there are several streams, of the stream.
    pub thread_name: Option<Arc<str>>,
    /// How many frames its stack had at most.
    pub depth: usize,
    /// How many instructions it ran.
    pub instructions: u64,
    /// How many cycles those took, or 0 if the trace counts none.
    pub cycles: u64,
    /// The [`Stream::index`](unspool_input::Stream::index) of each stream that it ran in, in order.
    pub streams: Vec<usize>,
}

impl<'a> Explorer<'a> {
    /// A [`Picture`] has rows for so many frames of a stack.
    pub const MAX_DEPTH: usize = rows::MAX_DEPTH;

    /// Decodes the trace twice. [`Recording::progress`] tells of the first pass, and `progress` is told what share of the
    /// second is done.
    pub fn new(
        recording: &'a Recording,
        options: StackOptions,
        progress: &(dyn Fn(f64) + Sync),
    ) -> Explorer<'a> {
        let index = Index::new(recording, &Arc::default(), StackOptions { time: true, ..options });
        Explorer::of_index(index, None, progress)
    }

    /// One for just the first `bytes` or so of the trace, to look at while the whole is being made. It lacks the callers
    /// and the tasks that only later trace shows. There is none if the whole is not much larger, or if nothing says which
    /// trace came first.
    pub fn of_beginning(recording: &'a Recording, options: StackOptions, bytes: u64) -> Option<Explorer<'a>> {
        let (index, until) = Index::of_beginning(recording, StackOptions { time: true, ..options }, bytes)?;
        Some(Explorer::of_index(index, until, &|_| {})).filter(|explorer| explorer.length > 0)
    }

    fn of_index(mut index: Index<'a>, until: Option<u64>, progress: &(dyn Fn(f64) + Sync)) -> Explorer<'a> {
        let axis = Axis { is_time: index.has_time, has_instructions: index.has_instructions };
        let positions = (!axis.is_time).then(|| Positions::of(&mut index));
        let seats = Seats::of(&index);
        let all = Excerpt {
            index: &index,
            seats: &seats,
            positions: positions.as_ref(),
            window: None,
            jobs: (0..index.jobs.len()).collect(),
            watch: &|share| {
                progress(share);
                true
            },
        };
        let (overviews, findings) = survey::survey(&all, axis);

        let (mut backdrop, mut tracks, mut slices) = (Backdrop::default(), Vec::new(), Vec::new());
        for (number, mut found) in findings.into_iter().enumerate() {
            found.slices.sort_unstable_by_key(|slice| slice.start.position);
            backdrop.add(&mut index, axis, number, &found);
            if found.depth > 0 || !found.gaps.is_empty() {
                let mut streams: Vec<_> =
                    found.slices.iter().map(|it| index.jobs[it.job].stream().index()).collect();
                streams.sort_unstable();
                streams.dedup();
                let lengths = found.slices.iter().map(|it| it.end.position - it.start.position);
                tracks.push(TrackInfo {
                    number,
                    task: found.task,
                    task_function: found.task.map(|task| index.task_functions[task - 1] as usize),
                    thread: index.owners[found.owner].thread,
                    thread_name: index.owners[found.owner].name.clone(),
                    depth: found.depth,
                    instructions: if axis.has_instructions { lengths.sum() } else { 0 },
                    cycles: found.cycles,
                    streams,
                });
            }
            slices.push(found.slices);
        }
        tracks.sort_by_key(|track| (track.thread.map(|it| it.pid), track.task, track.thread, track.number));
        let (origin, end) = backdrop.finish().map_or((0, 0), |span| span.into_inner());

        let mut functions = Functions::default();
        functions.update(&index.catalog);
        let kernel: HashSet<_> =
            index.recording.modules().filter(|it| it.is_kernel()).map(|it| it.name()).collect();
        Explorer {
            is_kernel: functions.as_slice().iter().map(|it| kernel.contains(&*it.module)).collect(),
            names: distinct_names(functions.as_slice()),
            length: until.map_or(end, |until| until.min(end)).saturating_sub(origin),
            functions,
            index,
            seats,
            axis,
            positions,
            origin,
            until,
            overviews,
            backdrop,
            tracks,
            slices,
        }
    }

    /// What is explored.
    pub fn recording(&self) -> &'a Recording {
        self.index.recording
    }

    /// The gaps, and how much was decoded.
    pub fn summary(&self) -> Summary {
        self.index.summary()
    }

    /// What the axis counts, unless that is instructions.
    pub fn time_unit(&self) -> Option<TimeUnit> {
        self.index.time_unit()
    }

    /// Whether the trace counts cycles.
    pub fn has_cycles(&self) -> bool {
        self.index.has_cycles && self.has_instructions()
    }

    /// As [`Calls::has_instructions`](crate::Calls::has_instructions). If not, a position is a time.
    pub fn has_instructions(&self) -> bool {
        self.axis.has_instructions
    }

    /// The time at which the axis begins, if it has times.
    pub fn origin(&self) -> Option<u64> {
        self.axis.is_time.then_some(self.origin)
    }

    /// Where the axis ends.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// The threads and tasks, process by process.
    pub fn tracks(&self) -> &[TrackInfo] {
        &self.tracks
    }

    /// The functions that the selected processes ran, in an order that differs from run to run.
    pub fn functions(&self) -> &[Function] {
        self.functions.as_slice()
    }

    /// The [distinct name](distinct_names) of each of those.
    pub fn names(&self) -> &[Arc<str>] {
        &self.names
    }

    /// Whether the one at this place is the kernel's.
    pub fn is_kernel(&self, function: usize) -> bool {
        self.is_kernel[function]
    }

    /// What a [`Profile`] has if this part of the axis is the selected time, or if all is. A part that starts at 0
    /// has no lower bound. With no timing, a part holds just its instructions.
    pub fn profile(&self, part: Option<Range<u64>>, watch: Watch<'_>) -> Option<Profile> {
        Profile::of_excerpt(&self.part(part, watch))
    }

    /// The same for a [`CallTree`], with the limits that it met. Its functions begin with [`Explorer::functions`].
    pub fn call_tree(&self, part: Option<Range<u64>>, watch: Watch<'_>) -> Option<(CallTree, Vec<Warning>)> {
        CallTree::of_excerpt(&self.part(part, watch))
    }

    /// All of some jobs.
    fn excerpt<'e>(&'e self, jobs: Vec<usize>, watch: Watch<'e>) -> Excerpt<'e, 'a> {
        let Explorer { index, seats, positions, .. } = self;
        Excerpt { index, seats, positions: positions.as_ref(), window: None, jobs, watch }
    }

    fn part<'e>(&'e self, part: Option<Range<u64>>, watch: Watch<'e>) -> Excerpt<'e, 'a> {
        // The first stamp can come before the first moment.
        let stamp =
            |place: u64| if place == 0 && self.axis.is_time { 0 } else { place.saturating_add(self.origin) };
        let part = part.map(|part| stamp(part.start)..stamp(part.end));
        let window = match (part, self.until) {
            (Some(part), Some(until)) => Some(part.start..part.end.min(until)),
            (part, until) => part.or(until.map(|until| 0..until)),
        };
        Excerpt { window, ..self.excerpt((0..self.index.jobs.len()).collect(), watch) }
    }

    /// The slices of a track that hold any of these instructions.
    fn slices_of(&self, track: usize, positions: Range<u64>) -> &[Slice] {
        let slices = self.slices.get(track).map_or(&[][..], Vec::as_slice);
        let slices = &slices[slices.partition_point(|slice| slice.end.position <= positions.start)..];
        &slices[..slices.partition_point(|slice| slice.start.position < positions.end)]
    }

    fn track(&self, number: usize) -> Option<&TrackInfo> {
        self.tracks.iter().find(|track| track.number == number)
    }
}
