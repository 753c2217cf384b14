//! One thread's share of a profile.

use super::sums::{Sums, Total};
use crate::functions::{Catalog, FunctionId};
use crate::stacks::{Ending, Frame, LegObserver, Moment, Observer, STAND_IN, Span, Track, Untraced, Weight};
use crate::whole_calls::WholeCalls;

pub(super) struct Counter<'a> {
    catalog: &'a Catalog,
    pub(super) sums: Sums,
    whole_calls: WholeCalls,
}

/// What the legs of a job add to totals, unless the frames beneath them already count it.
#[derive(Default)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct LegCosts {
    legs: Vec<LegCost>,
    totals: Vec<Total>,
}

#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
struct LegCost {
    /// What the innermost of the frames beneath gains, besides all that the leg takes.
    own: Weight,
    untraced_time: u64,
    totals: std::ops::Range<u32>,
}

#[cfg(feature = "sums")]
impl crate::stacks::Renumber for LegCosts {
    fn renumber(&mut self, new_id: &impl Fn(FunctionId) -> FunctionId) {
        for total in &mut self.totals {
            total.set_function(new_id(total.function()));
        }
    }
}

impl<'a> Counter<'a> {
    pub(super) fn new(catalog: &'a Catalog) -> Counter<'a> {
        Counter { catalog, sums: Sums::default(), whole_calls: WholeCalls::default() }
    }

    /// Counts a frame from `now` on, which may be after its start.
    #[inline(always)]
    fn arrive(&mut self, frame: &Frame, parent: FunctionId, now: Moment) {
        self.sums.enter(self.catalog, frame.function, parent, frame.start.wrapping_since(now));
    }

    /// Counts it until `now`.
    #[inline(always)]
    fn depart(&mut self, frame: &Frame, parent: FunctionId, now: Moment) {
        self.sums.leave(frame.function, parent, now.wrapping_since(frame.start));
    }

    /// Time that was charged to a function was untraced.
    fn move_to_untraced(&mut self, function: FunctionId, time: u64) {
        let sum = self.sums.function(function);
        sum.own.time = sum.own.time.wrapping_sub(time);
        sum.untraced_time = sum.untraced_time.saturating_add(time);
    }
}

/// Each frame with the function of the one beneath it.
fn with_parents(frames: &[Frame]) -> impl DoubleEndedIterator<Item = (&Frame, FunctionId)> {
    frames.iter().enumerate().map(|(place, frame)| (frame, innermost(&frames[..place])))
}

#[inline(always)]
fn innermost(frames: &[Frame]) -> FunctionId {
    frames.last().map_or(STAND_IN, |frame| frame.function)
}

impl Observer for Counter<'_> {
    fn open(&mut self, track: &Track<'_>) {
        with_parents(&track.frames).for_each(|(frame, parent)| self.arrive(frame, parent, track.now));
    }

    fn close(&mut self, track: &Track<'_>) {
        with_parents(&track.frames).rev().for_each(|(frame, parent)| self.depart(frame, parent, track.now));
    }

    #[inline]
    fn enter(&mut self, track: &Track<'_>, frame: &Frame) {
        self.arrive(frame, innermost(&track.frames), track.now);
        self.sums.function(frame.function).calls += u64::from(frame.is_call());
    }

    #[inline]
    fn leave(&mut self, track: &Track<'_>, frame: &Frame, ending: Ending) {
        self.depart(frame, innermost(&track.frames), track.now);
        self.whole_calls.leave(track, frame, ending, |call| {
            self.sums.function(call.function).add_duration(call.weight);
        });
    }

    fn untraced(&mut self, track: &Track<'_>, span: &Span) {
        self.move_to_untraced(innermost(&track.frames), span.selected.end - span.selected.start);
    }
}

impl LegObserver for Counter<'_> {
    type Aside = LegCosts;

    #[inline(always)]
    fn begin_frame(&mut self, function: FunctionId, parent: FunctionId) {
        self.sums.enter(self.catalog, function, parent, Weight::default());
    }

    #[inline(always)]
    fn end_frame(&mut self, frame: &Frame, parent: FunctionId, weight: Weight) {
        let sum = self.sums.leave(frame.function, parent, weight);
        if frame.is_call() {
            sum.calls += 1;
            sum.add_duration(weight);
        }
    }

    fn place_in_leg(&self, frames: &[Frame]) -> FunctionId {
        innermost(frames)
    }

    fn untraced_in_leg(&mut self, function: FunctionId, _: Untraced, time: u64) {
        self.move_to_untraced(function, time);
    }

    fn end_leg(&mut self, now: Moment, open: &[Frame], aside: &mut LegCosts) -> u32 {
        with_parents(open).rev().for_each(|(frame, parent)| self.depart(frame, parent, now));
        let first = aside.totals.len() as u32;
        self.sums.take_totals(&mut aside.totals);
        let beneath = self.sums.function(STAND_IN);
        aside.legs.push(LegCost {
            own: std::mem::take(&mut beneath.own),
            untraced_time: std::mem::take(&mut beneath.untraced_time),
            totals: first..aside.totals.len() as u32,
        });
        aside.legs.len() as u32 - 1
    }

    fn end_job(aside: &mut LegCosts) -> usize {
        aside.legs.shrink_to_fit();
        aside.totals.shrink_to_fit();
        size_of_val(&*aside.legs) + size_of_val(&*aside.totals)
    }

    fn pass_leg(&mut self, track: &Track<'_>, aside: &LegCosts, leg: u32) {
        let LegCost { own, untraced_time, totals } = &aside.legs[leg as usize];
        let sum = self.sums.function(innermost(&track.frames));
        sum.own.wrapping_add(*own);
        sum.untraced_time = sum.untraced_time.saturating_add(*untraced_time);
        self.sums.add_totals(self.catalog, &aside.totals[totals.start as usize..totals.end as usize]);
    }
}
