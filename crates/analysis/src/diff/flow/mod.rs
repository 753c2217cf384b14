//! The first place where each thread's flow differs between two recordings.
//!
//! 1. [`pieces`] digests all flow on all cores, cut wherever a thread is interrupted.
//! 2. [`threads`] puts each thread's pieces in order, and leaves out the handlers.
//! 3. [`search`] bisects the digests of two threads.
//! 4. [`watch`] finds the stacks there, and any gap before.

mod digest;
mod pieces;
mod search;
mod threads;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use unspool_base::{Warning, WarningKind, printable_path};
use unspool_flow::Thread;
use unspool_recording::Recording;

use self::pieces::MAX_PIECES;
use self::search::{Executed, Reader, common_length};
use self::threads::Flow;
use self::watch::{Answer, Question, watch};
use crate::backtrace::BacktraceFrame;
use crate::place::CodePlace;
use crate::stacks::StackOptions;

/// Where the threads of two recordings first ran different instructions.
///
/// Instructions are the same if they have the same offset in the same symbol, wherever that was loaded. The handlers of
/// interrupts, exceptions, system calls and signals are left out if they return to what they interrupted.
///
/// ```
/// use unspool::analysis::{FlowDiff, FlowOptions, FlowOutcome};
/// use unspool::{Options, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let mut options = Options::default();
/// options.symfs = Some("samples/x86-64/symfs".into());
/// let recording = Recording::open("samples/x86-64/perf.data", &options)?;
///
/// let thread = &FlowDiff::between(&recording, &recording, &FlowOptions::default())?.threads[0];
/// assert_eq!((thread.outcome, thread.common_instructions), (FlowOutcome::Same, 66_738));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FlowDiff {
    /// The threads of one name are paired in the order of their ids. Those with no partner come last.
    pub threads: Vec<ThreadDiff>,
}

/// What a [`FlowDiff`] compares and reports.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FlowOptions {
    /// If there are any, only the code of the modules whose paths end in one of these is compared.
    pub binaries: Vec<PathBuf>,
    /// Whether stacks have a frame for each inlined function.
    pub inlined: bool,
}

/// A thread in two recordings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ThreadDiff {
    /// How the comparison ended.
    pub outcome: FlowOutcome,
    /// How many instructions were the same up to there.
    pub common_instructions: u64,
    /// The thread in the first recording, if that has it.
    pub a: Option<ThreadSide>,
    /// The thread in the second.
    pub b: Option<ThreadSide>,
}

/// How the comparison of a thread ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FlowOutcome {
    /// Both ran the same instructions from start to end.
    Same,
    /// They went on to different instructions.
    Parted,
    /// One has no more, and the other goes on.
    Ended,
    /// One has a gap, after which nothing says which instructions correspond.
    Gap,
    /// Only one recording has the thread.
    Unpaired,
}

impl FlowOutcome {
    /// The name used in listings.
    pub fn name(self) -> &'static str {
        match self {
            FlowOutcome::Same => "same",
            FlowOutcome::Parted => "parted",
            FlowOutcome::Ended => "ended",
            FlowOutcome::Gap => "gap",
            FlowOutcome::Unpaired => "unpaired",
        }
    }

    /// Whether a place was found at which the two differ.
    pub fn is_divergence(self) -> bool {
        matches!(self, FlowOutcome::Parted | FlowOutcome::Ended)
    }
}

/// One side of a [`ThreadDiff`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ThreadSide {
    /// The thread, if it is known.
    pub thread: Option<Thread>,
    /// The name of the thread; or, if that is unknown and there are several streams, of the stream.
    pub thread_name: Option<Arc<str>>,
    /// How many of its instructions there are to compare.
    pub instructions: u64,
    /// How many more it ran, in handlers or in binaries that are not compared.
    pub left_out: u64,
    /// Whether the comparison ends at a gap of this side.
    pub has_gap: bool,
    /// At a divergence: the stack at the last instruction in common, innermost first.
    pub frames: Vec<BacktraceFrame>,
    /// When that stack last changed, if the trace has times.
    pub time: Option<u64>,
    /// At a divergence: the instruction that this side goes on to, unless it ends.
    pub next: Option<CodePlace>,
}

/// Two flows, with how much they have in common if gaps are ignored.
struct Comparison<'a> {
    flows: [&'a Flow; 2],
    common: u64,
    /// On each side, the last instruction in common and the one after.
    last: [Option<Executed>; 2],
    next: [Option<Executed>; 2],
}

impl FlowDiff {
    /// Decodes the selected trace of two recordings, and compares their threads.
    ///
    /// # Errors
    ///
    /// If a recording is too large to follow, or has none of the [binaries](FlowOptions::binaries).
    pub fn between(a: &Recording, b: &Recording, options: &FlowOptions) -> Result<FlowDiff, Warning> {
        let recordings = [a, b];
        let jobs = recordings.map(|recording| recording.jobs(recording.selection()));
        let flows = |side: usize| {
            let pieces = pieces::cut(recordings[side], &jobs[side], &options.binaries);
            let pieces = pieces
                .ok_or_else(|| too_large(format_args!("over {MAX_PIECES} interrupts and system calls")))?;
            let flows = threads::flows(recordings[side], &jobs[side], pieces);
            if flows.is_empty() && !options.binaries.is_empty() {
                let names: Vec<_> = options.binaries.iter().map(|path| printable_path(path)).collect();
                let message = format!(
                    "flow was not compared, since one recording ran no code of {}; name a binary that both ran",
                    names.join(" or ")
                );
                return Err(Warning::new(WarningKind::Limit, message));
            }
            Ok(flows)
        };
        let flows = [flows(0)?, flows(1)?];
        let pairs = threads::pair([&flows[0], &flows[1]]);

        let mut readers = [0, 1].map(|side| Reader::new(recordings[side], &jobs[side], &options.binaries));
        let paired = pairs.iter().filter_map(|&[a, b]| Some([&flows[0][a?], &flows[1][b?]]));
        let comparisons: Vec<_> = paired.map(|flows| Comparison::new(&mut readers, flows)).collect();
        let answers = |side: usize| {
            let questions: Vec<_> = comparisons.iter().map(|it| it.question(side)).collect();
            let options = StackOptions { inlined: options.inlined, ..StackOptions::default() };
            watch(recordings[side], options, &questions)
                .ok_or_else(|| too_large("more stacks than can be followed"))
        };
        let answers = answers(0)?.into_iter().zip(answers(1)?);
        let mut threads: Vec<_> = comparisons
            .iter()
            .zip(answers)
            .map(|(it, answers)| it.finish(recordings, answers.into()))
            .collect();
        for pair in pairs.iter().filter(|pair| pair.contains(&None)) {
            let [a, b] = [0, 1].map(|side| pair[side].map(|place| ThreadSide::new(&flows[side][place])));
            threads.push(ThreadDiff { outcome: FlowOutcome::Unpaired, common_instructions: 0, a, b });
        }
        Ok(FlowDiff { threads })
    }
}

fn too_large(what: impl std::fmt::Display) -> Warning {
    let message =
        format!("flow was not compared, since a recording has {what}; select a process or a shorter time");
    Warning::new(WarningKind::Limit, message)
}

impl ThreadSide {
    fn new(flow: &Flow) -> ThreadSide {
        ThreadSide {
            thread: flow.thread,
            thread_name: flow.name.clone(),
            instructions: flow.whole.length,
            left_out: flow.ran - flow.whole.length,
            has_gap: false,
            frames: Vec::new(),
            time: None,
            next: None,
        }
    }
}

impl<'a> Comparison<'a> {
    fn new(readers: &mut [Reader<'_>; 2], flows: [&'a Flow; 2]) -> Comparison<'a> {
        let common = common_length(readers, flows);
        let mut at = |number: Option<u64>| {
            [0, 1].map(|side| readers[side].read(flows[side], number?..number? + 1).1.pop())
        };
        let next = at(Some(common));
        let last = at(common.checked_sub(1).filter(|_| next.iter().any(Option::is_some)));
        Comparison { flows, common, last, next }
    }

    fn question(&self, side: usize) -> Question<'a> {
        let until = self.next[side].map_or(u64::MAX, |next| next.position);
        Question { flow: self.flows[side], instruction: self.last[side], until }
    }

    fn finish(&self, recordings: [&Recording; 2], answers: [Answer; 2]) -> ThreadDiff {
        // A gap ends a part, so the first part after it says how much came before.
        let before_gaps = [0, 1].map(|side| {
            let (Flow { parts, whole, .. }, gap) = (self.flows[side], answers[side].gap?);
            Some(
                parts
                    .iter()
                    .find(|part| part.position >= gap)
                    .map_or(whole.length, |part| part.before.length),
            )
        });
        let before_gap = before_gaps.into_iter().flatten().min();
        let outcome = match self.next {
            _ if before_gap.is_some() => FlowOutcome::Gap,
            [Some(_), Some(_)] => FlowOutcome::Parted,
            [None, None] => FlowOutcome::Same,
            _ => FlowOutcome::Ended,
        };
        let mut sides = answers.into_iter().enumerate().map(|(side, answer)| {
            let plain = ThreadSide::new(self.flows[side]);
            if !outcome.is_divergence() {
                return ThreadSide {
                    has_gap: before_gap.is_some() && before_gaps[side] == before_gap,
                    ..plain
                };
            }
            let next = self.next[side].map(|next| CodePlace::new(recordings[side], next.code, next.address));
            ThreadSide { frames: answer.frames, time: answer.time, next, ..plain }
        });
        let common_instructions = before_gap.unwrap_or(u64::MAX).min(self.common);
        ThreadDiff { outcome, common_instructions, a: sides.next(), b: sides.next() }
    }
}
