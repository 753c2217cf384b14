//! Observing in the first pass, which spares the second its decoding.
//!
//! A *leg* is the part of a stay between two barriers. Most of what its frames cost does not depend on the frames beneath
//! them, so an observer can add that up at once. It puts the rest aside, and the job keeps a *sketch*: its barriers, and
//! where each leg ends. Once the index is built, the sketch is played in place of the job's steps.

use super::frame::{Ending, Frame, NodeId, Untraced};
use super::steps::Step;
use super::track::{Observer, Track};
use super::weight::{Moment, Weight};
use crate::functions::FunctionId;

/// The function of the frame that stands for the true ones in the first pass.
pub(crate) const STAND_IN: FunctionId = FunctionId::MAX;

/// The room for sketches. For a profile, that is enough for 100 MB of a compiler's trace, or 600 MB of a database's.
pub(crate) const SKETCH_BYTES: usize = 64 << 20;

/// An observer that can be told of a leg's frames in the first pass, on top of one whose function is [`STAND_IN`].
pub(crate) trait LegObserver: Observer + Send {
    /// What it puts aside for the legs of one job.
    type Aside: Default + Send + Sync;

    /// A frame of `function` begins on top of one of `parent`.
    fn begin_frame(&mut self, function: FunctionId, parent: FunctionId);

    /// Such a frame ends, having taken `weight`.
    fn end_frame(&mut self, frame: &Frame, parent: FunctionId, weight: Weight);

    /// A number for the innermost of the open `frames`, by which [`LegObserver::untraced_in_leg`] can know it later.
    fn place_in_leg(&self, frames: &[Frame]) -> u32;

    /// So much of that frame's time was untraced.
    fn untraced_in_leg(&mut self, place: u32, reason: Untraced, time: u64);

    /// The leg ends at `now`. Its frames that are still `open` will be entered again in the second pass. Returns a
    /// number by which to find the leg in `aside`.
    fn end_leg(&mut self, now: Moment, open: &[Frame], aside: &mut Self::Aside) -> u32;

    /// The job has ended. Returns about how many bytes `aside` takes.
    fn end_job(aside: &mut Self::Aside) -> usize;

    /// In the second pass: a leg runs on top of the track's frames.
    fn pass_leg(&mut self, track: &Track<'_>, aside: &Self::Aside, leg: u32);
}

/// Observes nothing.
pub(super) struct Nobody;

impl Observer for Nobody {
    fn leave(&mut self, _: &Track<'_>, _: &Frame, _: Ending) {}
}

impl LegObserver for Nobody {
    type Aside = ();

    fn begin_frame(&mut self, _: FunctionId, _: FunctionId) {}

    fn end_frame(&mut self, _: &Frame, _: FunctionId, _: Weight) {}

    fn place_in_leg(&self, _: &[Frame]) -> u32 {
        0
    }

    fn untraced_in_leg(&mut self, _: u32, _: Untraced, _: u64) {}

    fn end_leg(&mut self, _: Moment, _: &[Frame], (): &mut ()) -> u32 {
        0
    }

    fn end_job((): &mut ()) -> usize {
        0
    }

    fn pass_leg(&mut self, _: &Track<'_>, (): &(), _: u32) {}
}

/// What is left to play of a job's selected stays.
#[derive(Default)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Sketch<A> {
    pub(super) marks: Vec<SketchMark>,
    pub(super) aside: A,
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(super) enum SketchMark {
    /// The first step of the job's stay with this number.
    Begin(u32, Step),
    /// A leg that has had steps. Its moments count from the start of the job.
    Leg {
        start_time: u64,
        end: Moment,
        opened: u16,
        aside: u32,
    },
    /// The start of tracing with this number in its stay, just before a barrier.
    Enable(u32, Step),
    Barrier(Step),
}

impl<A> Sketch<A> {
    /// Gives up the room that it does not need, and returns about how many bytes it takes.
    pub(super) fn finish<O: LegObserver<Aside = A>>(&mut self) -> usize {
        self.marks.shrink_to_fit();
        size_of_val(&*self.marks) + O::end_job(&mut self.aside)
    }
}

/// The frames that have begun since the last barrier, which have no node.
pub(super) fn opened(frames: &[Frame]) -> &[Frame] {
    &frames[frames.partition_point(|frame| frame.node != NodeId::NONE)..]
}
