//! The second pass over a stay: plays its steps from the true stack, and tells an observer of the selected part.

use std::ops::Range;

use super::frame::{Frame, NodeId, Untraced};
use super::index::{Edit, Index};
use super::legs::{LegObserver, Sketch, SketchMark};
use super::local::Local;
use super::steps::{Action, Step};
use super::track::{Mark, Observer, Span, Track};
use super::weight::{Moment, Offset};

pub(super) struct Player<'a> {
    index: &'a Index<'a>,
    track: Track<'a>,
    local: Local,
    offset: Offset,
    /// Those of the barriers still to come.
    edits: &'a [Edit],
    /// How often tracing has started again in this stay.
    starts: u32,
    /// Whether the stack ends before the stop that has just ended, so that time stands still until it has.
    is_ending: bool,
}

impl<'a> Player<'a> {
    pub(super) fn new(index: &'a Index<'a>) -> Player<'a> {
        Player::within(index, index.recording.selection().time.clone())
    }

    /// With a window of stamps in place of the recording's selection.
    pub(super) fn within(index: &'a Index<'a>, window: Option<Range<u64>>) -> Player<'a> {
        let mut track = Track::new(&index.chains);
        track.is_open = false;
        track.window = window.unwrap_or(0..u64::MAX);
        Player {
            index,
            track,
            local: Local::default(),
            offset: Offset::default(),
            edits: &[],
            starts: 0,
            is_ending: false,
        }
    }

    /// The stack so far.
    pub(super) fn track(&self) -> &Track<'a> {
        &self.track
    }

    /// Plays steps of a stay until it ends, and returns how many that took, if it has.
    pub(super) fn play(
        &mut self,
        stay: usize,
        steps: &[Step],
        observer: &mut impl Observer,
    ) -> Option<usize> {
        for (count, step) in (1..).zip(steps) {
            if !step.action.is_for_stack() {
                self.note(stay, step, observer);
                continue;
            }
            self.reach(step);
            if let Action::Suspend(..) = step.action {
                observer.interrupt(&self.track);
            }
            if !self.local.play(&step.action, &mut self.track, observer) {
                self.barrier(step, observer);
                if let Action::End { .. } = step.action {
                    return Some(count);
                }
            }
        }
        None
    }

    /// Plays the sketch of a job whose stays start with `first_stay`. Returns false if that does not give what its steps
    /// would: a leg's times were too early for its stack, which only the second pass can know.
    pub(super) fn play_sketch<O: LegObserver>(
        &mut self,
        first_stay: usize,
        sketch: &Sketch<O::Aside>,
        observer: &mut O,
    ) -> bool {
        let mut stay = first_stay;
        for mark in &sketch.marks {
            match *mark {
                SketchMark::Begin(number, ref step) => {
                    stay = first_stay + number as usize;
                    self.note(stay, step, observer);
                }
                SketchMark::Leg { start_time, .. } if self.offset.delays(start_time) => return false,
                SketchMark::Leg { end, opened, aside, .. } => {
                    if self.track.is_open {
                        observer.pass_leg(&self.track, &sketch.aside, aside);
                    }
                    self.track.now = self.offset.apply(end);
                    self.enter_opened(opened, observer);
                }
                SketchMark::Enable(number, ref step) => {
                    self.starts = number - 1;
                    self.note(stay, step, observer);
                }
                SketchMark::Barrier(ref step) => {
                    self.reach(step);
                    self.barrier(step, observer);
                }
            }
        }
        true
    }

    /// Enters the frames that are open at the next barrier, and were not at the last.
    fn enter_opened(&mut self, count: u16, observer: &mut impl Observer) {
        let Some(&Edit::Number(first)) = self.edits.iter().find(|edit| !matches!(edit, Edit::SkipStop(_)))
        else {
            return;
        };
        for node in &self.index.tables.nodes[first.0 as usize..][..count.into()] {
            self.track.push(node.frame.expect("it was entered"), observer);
        }
    }

    #[inline(always)]
    fn reach(&mut self, step: &Step) {
        if !self.is_ending {
            self.track.now = self.offset.apply(step.at);
        }
    }

    #[inline(never)]
    fn note(&mut self, stay: usize, step: &Step, observer: &mut impl Observer) {
        match step.action {
            Action::Begin(_) | Action::BeginNext => {
                let stay = &self.index.stays[stay];
                self.track.resumed.job = stay.job as usize;
                let owner = &self.index.owners[stay.owner as usize];
                (self.track.thread, self.track.namesake) = (owner.thread, owner.namesake);
                self.track.owner = stay.owner as usize;
                self.edits = &self.index.tables.edits[stay.edits as usize..];
                self.starts = 0;
                self.is_ending = self.edits[0] == Edit::SkipStop(0);
                self.load(stay.checkpoint, step.at, observer);
            }
            Action::Enable(reason) => {
                self.starts += 1;
                self.is_ending = self.edits[0] == Edit::SkipStop(self.starts);
                self.pass_time(Some(reason), step.at, observer);
            }
            Action::Write(value) => {
                self.pass_time(None, step.at, observer);
                self.mark(Mark::Write(value), observer);
            }
            _ => self.pass_time(None, step.at, observer),
        }
    }

    #[inline(never)]
    fn barrier(&mut self, step: &Step, observer: &mut impl Observer) {
        while let Some((&edit, rest)) = self.edits.split_first() {
            self.edits = rest;
            let track = &mut self.track;
            match edit {
                Edit::SkipStop(_) => {}
                Edit::Number(first) => {
                    let numbered = track.frames.iter().rposition(|frame| frame.node != NodeId::NONE);
                    for (node, frame) in
                        (first.0..).zip(&mut track.frames[numbered.map_or(0, |last| last + 1)..])
                    {
                        frame.node = NodeId(node);
                    }
                }
                Edit::Leave(ending) => track.truncate(track.frames.len() - 1, ending, observer),
                Edit::Enter(node) => {
                    let frame =
                        self.index.tables.node(node).and_then(|node| node.frame).expect("it was entered");
                    if track.frames.is_empty() && self.is_in_window() {
                        self.open(observer);
                    }
                    self.track.push(Frame { start: self.track.now, ..frame }, observer);
                }
                Edit::End(ending) => {
                    track.truncate(0, ending, observer);
                    self.detach(observer);
                    self.is_ending = false;
                }
                Edit::Park => self.detach(observer),
                Edit::Load(checkpoint) => self.load(checkpoint, step.at, observer),
                Edit::Done => break,
            }
        }
        self.track.now = self.offset.apply(step.at);
        if let Action::Gap { cause, .. } = step.action {
            self.mark(Mark::Gap(cause), observer);
        }
        self.local.restart(&step.action, &self.track);
        if let Action::End { .. } = step.action {
            self.detach(observer);
        }
    }

    /// Takes up a stack where it was left, and brings it to a moment of the job.
    fn load(&mut self, checkpoint: u32, at: Moment, observer: &mut impl Observer) {
        let tables = &self.index.tables;
        let checkpoint = &tables.checkpoints[checkpoint as usize];
        let stack = &tables.stacks[checkpoint.stack as usize];
        let track = &mut self.track;
        tables.load(checkpoint.top, &mut track.frames);
        track.origin = stack.origin;
        track.task = stack.task;
        track.number = stack.task.map_or(track.owner, |task| self.index.owners.len() + task - 1);
        track.whole_from = checkpoint.whole_from;
        track.now = checkpoint.left;
        self.offset = Offset::new(checkpoint.left, at);
        track.resumed.at = self.offset.apply(at);
        track.resumed.in_job = at.instructions;
        // The time since it ran outside the selected threads and CPUs is nobody's.
        if checkpoint.was_selected {
            self.update_slice(observer);
        }
        self.pass_time(checkpoint.pause.filter(|_| checkpoint.was_selected), at, observer);
    }

    fn detach(&mut self, observer: &mut impl Observer) {
        self.close(observer);
        observer.detach(&self.track);
        self.track.frames.clear();
    }

    /// Goes to a moment of the job, through time that is untraced if there is a reason.
    fn pass_time(&mut self, reason: Option<Untraced>, at: Moment, observer: &mut impl Observer) {
        if self.is_ending {
            return;
        }
        let then = self.offset.apply(at);
        if let Some(reason) = reason
            && !self.track.frames.is_empty()
        {
            let window = &self.track.window;
            let whole = self.track.now.time..then.time;
            // A selection goes by stamps, so only an edge between the stamps on either side cuts the span.
            let cut_at = |edge: u64| match edge {
                _ if edge <= self.track.now.stamp => whole.start,
                _ if edge > then.stamp => whole.end,
                _ => edge.min(whole.end).max(whole.start),
            };
            let (start, end) = (cut_at(window.start), cut_at(window.end));
            let ends_selected = window.contains(&then.stamp);
            if start < end {
                self.track.now.time = start;
                self.open(observer);
                observer.untraced(&self.track, &Span { reason, whole, selected: start..end });
                self.track.now.time = end;
            }
            if !ends_selected {
                self.close(observer);
            }
        }
        self.track.now = then;
        self.update_slice(observer);
    }

    fn is_in_window(&self) -> bool {
        self.track.window.contains(&self.track.now.stamp)
    }

    fn update_slice(&mut self, observer: &mut impl Observer) {
        if self.is_in_window() && !self.track.frames.is_empty() {
            self.open(observer);
        } else {
            self.close(observer);
        }
    }

    fn open(&mut self, observer: &mut impl Observer) {
        if !std::mem::replace(&mut self.track.is_open, true) {
            observer.open(&self.track);
        }
    }

    fn close(&mut self, observer: &mut impl Observer) {
        if std::mem::take(&mut self.track.is_open) {
            observer.close(&self.track);
        }
    }

    fn mark(&mut self, mark: Mark, observer: &mut impl Observer) {
        if self.is_in_window() {
            observer.mark(&self.track, mark);
        }
    }
}
