//! Follows the stacks of threads up to where their flows part, and notes the first gap on the way.

use std::sync::Arc;

use foldhash::HashMap;
use unspool_recording::Recording;

use super::search::Executed;
use super::threads::Flow;
use crate::backtrace::{BacktraceFrame, backtrace};
use crate::functions::Functions;
use crate::stacks::{Ending, Frame, Index, Mark, Observer, Origin, StackAt, StackOptions, Track};

/// What is asked of one thread. Positions count its selected instructions.
pub(super) struct Question<'a> {
    pub(super) flow: &'a Flow,
    /// The instruction whose stack is wanted.
    pub(super) instruction: Option<Executed>,
    /// Gaps after this position do not matter.
    pub(super) until: u64,
}

#[derive(Default)]
pub(super) struct Answer {
    pub(super) frames: Vec<BacktraceFrame>,
    /// When that stack began, if the trace has times.
    pub(super) time: Option<u64>,
    /// The position of the first gap that matters.
    pub(super) gap: Option<u64>,
}

/// Returns `None` if the recording has more stacks than can be followed.
pub(super) fn watch(
    recording: &Recording,
    options: StackOptions,
    questions: &[Question<'_>],
) -> Option<Vec<Answer>> {
    let index = Index::new(recording, &Arc::default(), StackOptions { time: true, ..options });
    let keyed = index.owners.iter().enumerate().map(|(number, it)| ((it.thread, it.name.clone()), number));
    let owners: HashMap<_, _> = keyed.collect();
    let mut watcher = Watcher {
        threads: index.owners.iter().map(|_| None).collect(),
        unfinished: questions.len(),
        has_window: recording.selection().time.is_some(),
        counted: 0,
        changed: 0,
    };
    let owner =
        |question: &Question<'_>| owners.get(&(question.flow.thread, question.flow.name.clone())).copied();
    let owners = questions.iter().map(owner).collect::<Option<Vec<_>>>()?;
    for (&owner, question) in owners.iter().zip(questions) {
        let (instruction, until) = (question.instruction, question.until);
        watcher.threads[owner] =
            Some(Watched { instruction, until, position: 0, stack: None, gap: None, is_finished: false });
    }
    index.replay_in_order(&mut watcher);

    let mut functions = Functions::default();
    functions.update(&index.catalog);
    let answer = |owner: usize| {
        let watched = watcher.threads[owner].take().filter(|it| it.position > 0 || it.gap.is_some())?;
        Some(Answer {
            time: watched.stack.as_ref().filter(|_| index.has_time).map(|stack| stack.time),
            frames: watched
                .stack
                .map(|stack| backtrace(&index, &functions, &stack).frames)
                .unwrap_or_default(),
            gap: watched.gap,
        })
    };
    owners.into_iter().map(answer).collect()
}

struct Watcher {
    /// By owner.
    threads: Vec<Option<Watched>>,
    unfinished: usize,
    has_window: bool,
    /// The instruction count and the time of the track when its frames last changed.
    counted: u64,
    changed: u64,
}

struct Watched {
    instruction: Option<Executed>,
    until: u64,
    position: u64,
    stack: Option<StackAt>,
    gap: Option<u64>,
    is_finished: bool,
}

impl Watcher {
    /// Counts what has run since the last change, in the track's frames and in one that has just `left` them.
    #[inline]
    fn count(&mut self, track: &Track<'_>, left: Option<&Frame>) {
        let ran = track
            .now
            .instructions
            .saturating_sub(std::mem::replace(&mut self.counted, track.now.instructions));
        let time = std::mem::replace(&mut self.changed, track.now.time);
        let Some(watched) = self.threads[track.owner].as_mut().filter(|it| !it.is_finished) else { return };
        watched.position += ran;
        if let Some(instruction) = watched.instruction.take_if(|it| it.position < watched.position) {
            watched.stack = Some(StackAt {
                owner: track.owner,
                task: track.task,
                frames: track.frames.iter().chain(left).copied().collect(),
                time,
                code: Some(instruction.code),
                address: Some(instruction.address),
            });
        }
        if watched.position > watched.until {
            watched.is_finished = true;
            self.unfinished -= 1;
        }
    }

    fn gap(&mut self, track: &Track<'_>) {
        if let Some(watched) = self.threads[track.owner].as_mut().filter(|it| !it.is_finished) {
            watched.gap = Some(watched.position);
            watched.is_finished = true;
            self.unfinished -= 1;
        }
    }
}

impl Observer for Watcher {
    fn open(&mut self, track: &Track<'_>) {
        (self.counted, self.changed) = (track.now.instructions, track.now.time);
        // A stack can also begin in a gap that lies before the selected time.
        if track.origin == Origin::Gap && !self.has_window {
            self.gap(track);
        }
    }

    fn close(&mut self, track: &Track<'_>) {
        self.count(track, None);
    }

    #[inline]
    fn enter(&mut self, track: &Track<'_>, _: &Frame) {
        self.count(track, None);
    }

    #[inline]
    fn leave(&mut self, track: &Track<'_>, frame: &Frame, ending: Ending) {
        self.count(track, Some(frame));
        if ending == Ending::Gap {
            self.gap(track);
        }
    }

    fn mark(&mut self, track: &Track<'_>, mark: Mark) {
        if matches!(mark, Mark::Gap(_)) {
            self.gap(track);
        }
    }

    fn is_full(&self) -> bool {
        self.unfinished == 0
    }
}
