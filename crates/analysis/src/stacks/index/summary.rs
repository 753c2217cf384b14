//! The first pass over a job, which keeps what its own frames cannot explain.

use unspool_flow::Thread;
use unspool_recording::Recording;

use super::shortcut;
use crate::functions::Site;
use crate::stacks::frame::{Ending, Entrance, Frame, Link, NodeId, Untraced};
use crate::stacks::legs::{LegObserver, Nobody, STAND_IN, Sketch, SketchMark, opened};
use crate::stacks::local::{Local, Pending};
use crate::stacks::steps::{Action, Step, StepSource, Steps};
use crate::stacks::track::{Observer, Track};
use crate::stacks::weight::Moment;

/// A step that takes the whole stack to play, with what has changed since the last such step.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Barrier {
    pub(super) step: Step,
    /// What waited for the step, if it came after the last barrier.
    pub(super) pending: Option<Pending>,
    /// Set if tracing has only just started.
    pub(super) restart: Option<Restart>,
    /// How many inlined frames that were open at the last barrier have ended.
    pub(super) dropped: u8,
    /// How many frames have begun since and are still open.
    pub(super) opened: u16,
}

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Restart {
    /// Counts the starts of tracing within a stay, from 0 for the stay's own.
    pub(super) number: u32,
    /// The time and the stamp at which tracing had stopped.
    pub(super) time: u64,
    pub(super) stamp: u64,
}

/// What one thread does in one job without leaving the CPU. Moments count from the start of the job.
#[derive(Debug, Default)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct StaySummary {
    pub(super) thread: Option<Thread>,
    pub(super) begin: Moment,
    pub(super) end: Moment,
    /// Why tracing is off at the end, if it is.
    pub(super) stop: Option<Untraced>,
    /// The last is the stay's end.
    pub(super) barriers: Vec<Barrier>,
    /// The frames that the barriers open, and the ends of those that they drop.
    pub(super) opened: Vec<Frame>,
    pub(super) dropped: Vec<Moment>,
}

pub(super) struct Summariser<'a, O: LegObserver> {
    pub(super) stays: Vec<StaySummary>,
    /// How many barriers and frames those hold.
    pub(super) size: usize,
    /// That of the job, if one is being made. The track is open while the stay belongs in it.
    pub(super) sketch: Option<Sketch<O::Aside>>,
    pub(super) watchers: Watchers<O>,
    recording: &'a Recording,
    has_inlined: bool,
    /// The frames at the last barrier are stand-ins, which have a node.
    track: Track<'a>,
    local: Local,
    starts: u32,
    restart: Option<Restart>,
    /// The start of tracing that came last, if that was the last step, with the moment before it.
    enable: Option<(Step, Moment)>,
    leg_start: Moment,
    /// Whether the leg has had a step before that.
    has_leg: bool,
}

/// Those who are told of the frames of the first pass.
pub(super) struct Watchers<O> {
    /// The moments at which stand-ins have ended.
    dropped: Vec<Moment>,
    pub(super) observer: O,
}

impl<O: LegObserver> Observer for Watchers<O> {
    #[inline(always)]
    fn enter(&mut self, track: &Track<'_>, frame: &Frame) {
        self.observer.begin_frame(frame.function, track.top().function);
    }

    /// Stand-ins end only if they are inlined, and no sketch is made with those.
    #[inline(always)]
    fn leave(&mut self, track: &Track<'_>, frame: &Frame, _: Ending) {
        self.observer.end_frame(frame, track.top().function, track.now.wrapping_since(frame.start));
    }

    #[inline(always)]
    fn leave_unselected(&mut self, track: &Track<'_>, frame: &Frame, _: Ending) {
        if frame.node != NodeId::NONE {
            self.dropped.push(track.now);
        }
    }
}

impl<'a, O: LegObserver> Summariser<'a, O> {
    pub(super) fn new(source: StepSource<'a>, observer: O) -> Self {
        Summariser {
            stays: Vec::new(),
            size: 0,
            sketch: None,
            watchers: Watchers { dropped: Vec::new(), observer },
            recording: source.recording,
            has_inlined: source.has_inlined,
            track: Track::new(source.chains),
            local: Local::default(),
            starts: 0,
            restart: None,
            enable: None,
            leg_start: Moment::default(),
            has_leg: false,
        }
    }

    pub(super) fn play(&mut self, steps: Steps<'_>) {
        let mut next = 0;
        loop {
            if self.restart.is_none() && !self.has_inlined {
                next = self.take_shortcut(steps, next);
            }
            if next == steps.len() {
                return;
            }
            let step = &steps.get(next);
            next += 1;
            if !step.action.is_for_stack() {
                self.note(step);
                continue;
            }
            let (place, before) = (self.place(), self.track.now);
            self.track.now = step.at;
            if self.local.play(&step.action, &mut self.track, &mut self.watchers) {
                self.join_leg(place);
            } else {
                self.barrier(step, before);
            }
            self.restart = None;
        }
    }

    #[inline]
    fn take_shortcut(&mut self, steps: Steps<'_>, start: usize) -> usize {
        let frames = &mut self.track.frames;
        let (rest, observer) = (steps.from(start), &mut self.watchers.observer);
        let count = match (self.track.is_open, steps.has_cycles()) {
            (true, true) => shortcut::play::<true>(rest, frames, observer),
            (true, false) => shortcut::play::<false>(rest, frames, observer),
            (false, _) => shortcut::play::<true>(rest, frames, &mut Nobody),
        };
        let end = start + count;
        if end > start {
            self.has_leg = true;
            self.track.now = steps.moment::<true>(end - 1);
        }
        end
    }

    fn place(&self) -> u32 {
        self.watchers.observer.place_in_leg(&self.track.frames)
    }

    /// A step belongs to the leg, and so does any stop before it, which was at the observer's `place`.
    fn join_leg(&mut self, place: u32) {
        self.has_leg = true;
        if let Some((Step { action: Action::Enable(reason), at }, before)) = self.enable.take()
            && self.track.is_open
            && at.time > before.time
        {
            self.watchers.observer.untraced_in_leg(place, reason, at.time - before.time);
        }
    }

    fn begin_leg(&mut self, now: Moment) {
        self.leg_start = now;
        self.has_leg = false;
    }

    fn note(&mut self, step: &Step) {
        match step.action {
            Action::Begin(_) | Action::BeginNext => {
                let thread = match step.action {
                    Action::Begin(thread) => thread,
                    _ => self.stays.last().and_then(|stay| stay.thread),
                };
                let sketch =
                    self.sketch.as_mut().filter(|_| self.recording.selection().admits_thread(thread));
                self.track.is_open = sketch.is_some();
                sketch
                    .into_iter()
                    .for_each(|it| it.marks.push(SketchMark::Begin(self.stays.len() as u32, *step)));
                self.stays.push(StaySummary { thread, begin: step.at, ..StaySummary::default() });
                self.starts = 0;
                self.restart = Some(Restart::default());
                self.begin_leg(step.at);
            }
            Action::Enable(_) => {
                self.starts += 1;
                let Moment { time, stamp, .. } = self.track.now;
                self.restart = Some(Restart { number: self.starts, time, stamp });
                self.enable = Some((*step, self.track.now));
            }
            Action::WindowEdge => return,
            _ => {
                self.restart = None;
                self.join_leg(self.place());
            }
        }
        self.track.now = step.at;
    }

    /// The step `before` it had that moment.
    #[inline(never)]
    fn barrier(&mut self, step: &Step, before: Moment) {
        let stay = self.stays.last_mut().expect("every step is in a stay");
        let frames = &mut self.track.frames;
        let opened = opened(frames);
        let dropped = &mut self.watchers.dropped;
        stay.barriers.push(Barrier {
            step: *step,
            pending: self.local.pending,
            restart: self.restart,
            dropped: dropped.len() as u8,
            opened: opened.len() as u16,
        });
        self.size += 1 + opened.len();
        stay.opened.extend(opened);
        stay.dropped.append(dropped);
        if let Action::End { stop, .. } = step.action {
            stay.end = step.at;
            stay.stop = stop;
            stay.barriers.shrink_to_fit();
            stay.opened.shrink_to_fit();
        }

        let enable = self.enable.take();
        if let Some(Sketch { marks, aside }) = self.sketch.as_mut().filter(|_| self.track.is_open) {
            if self.has_leg {
                let end = enable.map_or(before, |(_, before)| before);
                let aside = self.watchers.observer.end_leg(end, opened, aside);
                marks.push(SketchMark::Leg {
                    start_time: self.leg_start.time,
                    end,
                    opened: opened.len() as u16,
                    aside,
                });
            }
            marks.extend(enable.map(|(step, _)| SketchMark::Enable(self.starts, step)));
            marks.push(SketchMark::Barrier(*step));
        }

        frames.clear();
        if let Some(target) = step.action.landing() {
            frames.push(Frame::new(
                Site { function: STAND_IN, ..target.site },
                Link::UNKNOWN,
                Entrance::Unseen,
                step.at,
            ));
            self.track.inline(target.inlining, &mut self.watchers);
            self.track.frames.iter_mut().for_each(|frame| frame.node = NodeId(0));
        }
        self.local.restart(&step.action, &self.track);
        self.begin_leg(step.at);
    }
}
