//! What each thread was doing at one time.

use std::sync::Arc;

use unspool_flow::Thread;
use unspool_recording::{Location, Recording, Summary, TimeUnit};
use unspool_sideband::NoticeKind;
use unspool_symbols::SourceLine;

use crate::functions::{Function, Functions};
use crate::stacks::{Entrance, Frame, Index, StackAt, StackOptions};

/// The stack of each thread at one time.
///
/// ```
/// use unspool::analysis::{Backtraces, StackOptions};
/// use unspool::{Options, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let mut options = Options::default();
/// options.symfs = Some("samples/x86-64/symfs".into());
/// let recording = Recording::open("samples/x86-64/perf.data", &options)?;
///
/// let backtraces = Backtraces::at(&recording, Some(6_222_051_865_000), StackOptions::default());
/// let names: Vec<&str> = backtraces.threads[0].frames.iter().map(|frame| &*frame.function.name).collect();
/// assert_eq!(names[..3], ["selection_sort", "rebuild_index", "find_item"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Backtraces {
    /// The selected threads that had begun by then, in order of their ids.
    pub threads: Vec<Backtrace>,
    /// What times count, unless the trace has none.
    pub time_unit: Option<TimeUnit>,
    /// The gaps, and how much was decoded.
    pub summary: Summary,
}

/// The stack of one thread.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Backtrace {
    /// The thread, if it is known.
    pub thread: Option<Thread>,
    /// The name of the thread; or, if that is unknown and there are several streams, of the stream.
    pub thread_name: Option<Arc<str>>,
    /// As [`CallEvent::task`](crate::CallEvent::task).
    pub task: Option<usize>,
    /// The function that the task is named after, as in [`Calls::tasks`](crate::Calls::tasks).
    pub task_function: Option<Function>,
    /// When the stack last changed.
    pub time: u64,
    /// Innermost first. There are none in a gap, or outside a kernel that is traced alone.
    pub frames: Vec<BacktraceFrame>,
}

/// A frame of a [`Backtrace`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BacktraceFrame {
    /// What runs in it.
    pub function: Function,
    /// How it began.
    pub entrance: Entrance,
    /// The instruction that the innermost frame is at, or that any other goes on at. One that has made a tail call has
    /// none.
    pub address: Option<u64>,
    /// That address as its file has it, which is what `objdump` shows.
    pub file_address: Option<u64>,
    /// The line of that instruction, or of the call before it.
    pub source: Option<SourceLine>,
}

impl Backtraces {
    /// Finds the stacks at a time, and leaves out the threads that have exited by then. With no time, it finds the last
    /// stack of every thread in the selected trace.
    pub fn at(recording: &Recording, time: Option<u64>, mut options: StackOptions) -> Backtraces {
        options.time = true;
        let index = Index::new(recording, &Arc::default(), options);
        let window_end = recording.selection().time.as_ref().map(|window| window.end.saturating_sub(1));
        let time = time.or(window_end);
        let (mut stacks, summary) = index.stacks_at(time.unwrap_or(u64::MAX));
        if let Some(time) = time {
            let exits =
                recording.timeline().notices().iter().filter(|notice| notice.kind() == NoticeKind::Exit);
            let exits =
                exits.filter(|exit| (1..=time).contains(&exit.time())).filter_map(|exit| exit.thread());
            let exited: foldhash::HashSet<Thread> = exits.collect();
            stacks.retain(|stack| {
                index.owners[stack.owner].thread.is_none_or(|thread| !exited.contains(&thread))
            });
        }
        let mut functions = Functions::default();
        functions.update(&index.catalog);
        let mut threads: Vec<_> = stacks.iter().map(|stack| backtrace(&index, &functions, stack)).collect();
        threads.sort_by_key(|backtrace| backtrace.thread);
        Backtraces { threads, time_unit: index.time_unit(), summary }
    }
}

pub(crate) fn backtrace(index: &Index<'_>, functions: &Functions, stack: &StackAt) -> Backtrace {
    let mut frames = Vec::new();
    // Where the frames in hand go on, and whether that is the instruction that they are at.
    let mut place = stack.address.map(|address| (address, true));
    for group in stack.frames.chunk_by(|_, next| next.inlined_depth > 0).rev() {
        let real = &group[0];
        let module = &functions[real.function].module;
        // A return address can lie just past its function, so the byte before it is looked up.
        let back = u64::from(place.is_some_and(|(_, is_exact)| !is_exact));
        let location = (stack.code.zip(place))
            .and_then(|(code, (address, _))| index.recording.locate(code, address.wrapping_sub(back)))
            // A caller's library may have been unloaded since.
            .filter(|location| location.module().name() == &**module);
        let lines = location.map(source_lines).unwrap_or_default();
        let describe = |(depth, frame): (usize, &Frame)| BacktraceFrame {
            function: functions[frame.function].clone(),
            entrance: frame.entrance,
            address: place.map(|(address, _)| address).filter(|_| index.has_instructions),
            file_address: location.and_then(|location| location.file_address()?.checked_add(back)),
            // The inlined calls at a return address can differ from those at its call.
            source: if depth == 0 || lines.len() == group.len() {
                lines.get(depth).cloned().flatten()
            } else {
                None
            },
        };
        if !real.is_thunk() || frames.is_empty() {
            frames.extend(group.iter().enumerate().rev().map(describe));
        }
        place = real.return_address().or_else(|| Some((index.revealed_return(real)?, false)));
    }
    let owner = &index.owners[stack.owner];
    Backtrace {
        thread: owner.thread,
        thread_name: owner.name.clone(),
        task: stack.task,
        task_function: stack.task.map(|task| functions[index.task_functions[task - 1]].clone()),
        time: stack.time,
        frames,
    }
}

/// The line that each function at an address has reached, the one that is not inlined first.
fn source_lines(location: Location<'_>) -> Vec<Option<SourceLine>> {
    let frames = location.names().map(|names| names.inlined_frames(location.position())).unwrap_or_default();
    if frames.is_empty() {
        return vec![location.source_line()];
    }
    frames.into_iter().rev().map(|frame| frame.source).collect()
}
