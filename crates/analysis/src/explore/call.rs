//! One call, found by where it lies.

use std::ops::Range;

use unspool_flow::{Cache, CodeId};

use super::Explorer;
use super::frames::WholeFrame;
use crate::backtrace::{BacktraceFrame, backtrace};
use crate::place::CodePlace;
use crate::slowest::SlowCall;
use crate::stacks::{Ending, Entrance, Frame, StackAt, Watch};
use crate::whole_calls::WholeCall;

/// Names a frame, in the same way each time that a recording is explored with the same options.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallPlace {
    /// The [number](crate::TrackInfo::number) of its track.
    pub track: usize,
    /// How many frames are around it.
    pub depth: usize,
    /// An instruction count of the track at which it is open, or for exception trace a time. An explorer gives that of its start.
    pub position: u64,
}

/// A frame, with its callers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExploredCall {
    /// Its start, its end and its cost. [`SlowCall::function`] is a place among [`Explorer::functions`].
    pub call: SlowCall,
    /// How it began.
    pub entrance: Entrance,
    /// How it ended.
    pub ending: Ending,
    /// Whether the selected trace shows it from start to end.
    pub is_whole: bool,
    /// The stack as it began, innermost first.
    pub stack: Vec<(CallPlace, BacktraceFrame)>,
}

impl Explorer<'_> {
    /// The frame at a place, if there is one.
    pub fn call(&self, place: CallPlace, watch: Watch<'_>) -> Option<ExploredCall> {
        // It may have begun on a CPU that is not selected.
        let slice = self.slices_of(place.track, place.position..u64::MAX).first();
        let slice = slice.or(self.slices.get(place.track)?.last())?;
        let here = place.position..place.position.checked_add(1)?;
        let mut level = self.level(slice.job, (place.track, place.depth), here, watch)?;
        let found = level.frames.pop()?;
        let call = self.slow_call(place.track, place.depth, &found)?;
        level.callers.push(found.frame);

        let Range { start, end } = self.axis.positions(&call);
        let slices = self.slices_of(place.track, start..end).iter();
        let seen = slices.map(|slice| slice.end.position.min(end) - slice.start.position.max(start));
        let is_seen = seen.sum::<u64>() >= call.weight().instructions;
        Some(ExploredCall {
            call,
            entrance: found.frame.entrance,
            ending: found.ending,
            is_whole: found.frame.is_call() && !found.ending.is_unseen() && is_seen,
            stack: self.stack(place.track, level.callers),
        })
    }

    /// Where [`Explorer::call`] finds a call that this explorer has given, or another analysis with the same options.
    pub fn place_of(&self, call: &SlowCall) -> CallPlace {
        CallPlace { track: call.track, depth: call.depth, position: self.axis.position(call.start) }
    }

    /// Where a call of this explorer lies on the axis.
    pub fn span_of(&self, call: &SlowCall) -> Range<u64> {
        let [start, end] =
            [call.start, call.end].map(|it| self.axis.point(it).at.saturating_sub(self.origin));
        start..end.max(start)
    }

    /// The index of the stream in which it began, or else in which it was first selected.
    pub fn stream_of(&self, call: &SlowCall) -> Option<usize> {
        let slice = self.slices_of(call.track, self.axis.position(call.start)..u64::MAX).first()?;
        Some(self.index.jobs[slice.job].stream().index())
    }

    /// The part of the axis that selects all of such a call, and as little else as can be.
    pub fn part_of(&self, call: &SlowCall) -> Range<u64> {
        let span = self.span_of(call);
        let Some(origin) = self.origin() else { return span.start..span.end + 1 };
        let times = call.selection();
        times.start.saturating_sub(origin)..times.end.saturating_sub(origin)
    }

    /// The instruction that a track ran after so many others.
    pub fn instruction(&self, track: usize, position: u64) -> Option<CodePlace> {
        let (code, address) = self.address(track, position)?;
        Some(CodePlace::new(self.index.recording, code, address))
    }

    pub(super) fn slow_call(&self, track: usize, depth: usize, found: &WholeFrame) -> Option<SlowCall> {
        let (info, WholeFrame { frame, end, .. }) = (self.track(track)?, *found);
        let whole =
            WholeCall { function: frame.function, depth, start: frame.start, end, weight: end - frame.start };
        Some(SlowCall::on(track, info.thread, info.task, whole, frame.function as usize))
    }

    fn address(&self, track: usize, position: u64) -> Option<(CodeId, u64)> {
        let slice = self.slices_of(track, position..position.checked_add(1)?).first()?;
        let number = slice.in_job + (position - slice.start.position);
        let mut found = None;
        let only = number..number + 1;
        self.for_each_block(slice.job, &[only], &mut Cache::new(), |block, part| {
            found = block.addresses().nth(part.start).map(|address| (block.code(), address));
        });
        found
    }

    /// `frames` are outermost first, and the last has just begun.
    fn stack(&self, track: usize, frames: Vec<Frame>) -> Vec<(CallPlace, BacktraceFrame)> {
        let shown =
            frames.iter().enumerate().rev().filter(|(depth, it)| !it.is_thunk() || depth + 1 == frames.len());
        let places: Vec<_> = shown
            .map(|(depth, frame)| CallPlace { track, depth, position: self.axis.position(frame.start) })
            .collect();
        let first = self.address(track, places[0].position);
        // An inferred frame is not the innermost at its start.
        let is_entered = frames.last().is_some_and(|frame| frame.entrance != Entrance::Unseen);
        let (code, address) = (first.map(|it| it.0), first.map(|it| it.1).filter(|_| is_entered));
        let stack = StackAt { owner: 0, task: None, frames, time: 0, code, address };
        places.into_iter().zip(backtrace(&self.index, &self.functions, &stack).frames).collect()
    }
}
