//! One thread's share of a profile.

use super::sums::{Sums, Total};
use crate::functions::{Catalog, FunctionId};
use crate::stacks::{Ending, Frame, LegObserver, Moment, Observer, STAND_IN, Span, Track, Weight};
use crate::whole_calls::WholeCalls;

pub(super) struct Counter<'a> {
    catalog: &'a Catalog,
    has_time: bool,
    pub(super) sums: Sums,
    whole_calls: WholeCalls,
    /// The function of the innermost frame, and when that last changed.
    innermost: FunctionId,
    charged: Moment,
}

/// What the legs of a job add to totals, unless the frames beneath them already count it.
#[derive(Default)]
pub(super) struct LegCosts {
    legs: Vec<LegCost>,
    totals: Vec<Total>,
}

struct LegCost {
    /// What belongs to the innermost of the frames beneath.
    own: Weight,
    untraced_time: u64,
    totals: std::ops::Range<u32>,
}

impl<'a> Counter<'a> {
    pub(super) fn new(catalog: &'a Catalog, has_time: bool) -> Counter<'a> {
        Counter {
            catalog,
            has_time,
            sums: Sums::default(),
            whole_calls: WholeCalls::default(),
            innermost: STAND_IN,
            charged: Moment::default(),
        }
    }

    /// Gives the innermost frame all that has run since the last change.
    #[inline(always)]
    fn charge(&mut self, now: Moment) {
        self.sums.function(self.innermost).own.add_between(self.charged, now);
        self.charged = now;
    }

    #[inline(always)]
    fn arrive(&mut self, function: FunctionId, calls: u64, now: Moment) {
        self.sums.expect(self.catalog, function).calls += calls;
        self.sums.enter(function, now);
        self.innermost = function;
    }

    /// Time that was charged to a function was untraced.
    fn move_to_untraced(&mut self, function: FunctionId, time: u64) {
        let sum = self.sums.function(function);
        sum.own.time = sum.own.time.wrapping_sub(time);
        sum.untraced_time = sum.untraced_time.saturating_add(time);
    }
}

impl Observer for Counter<'_> {
    fn open(&mut self, track: &Track<'_>) {
        self.begin_leg(track.now);
        track.frames.iter().for_each(|frame| self.arrive(frame.function, 0, track.now));
    }

    fn close(&mut self, track: &Track<'_>) {
        self.charge(track.now);
        track.frames.iter().for_each(|frame| self.sums.leave(frame.function, track.now));
    }

    #[inline(always)]
    fn enter(&mut self, track: &Track<'_>, frame: &Frame) {
        self.charge(track.now);
        self.arrive(frame.function, frame.is_call().into(), track.now);
    }

    #[inline(always)]
    fn leave(&mut self, track: &Track<'_>, frame: &Frame, ending: Ending) {
        self.charge(track.now);
        self.sums.leave(frame.function, track.now);
        self.innermost = track.frames.last().map_or(STAND_IN, |frame| frame.function);
        self.whole_calls.leave(track, frame, ending, |call| {
            let sum = self.sums.function(call.function);
            if self.has_time {
                sum.times.add(call.weight.time);
            }
            sum.instructions.add(call.weight.instructions);
        });
    }

    fn untraced(&mut self, _: &Track<'_>, span: &Span) {
        self.move_to_untraced(self.innermost, span.selected.end - span.selected.start);
    }
}

impl LegObserver for Counter<'_> {
    type Aside = LegCosts;

    fn begin_leg(&mut self, now: Moment) {
        self.innermost = STAND_IN;
        self.charged = now;
    }

    fn untraced_in_leg(&mut self, function: FunctionId, time: u64) {
        self.move_to_untraced(function, time);
    }

    fn end_leg(&mut self, now: Moment, open: &[Frame], aside: &mut LegCosts) -> u32 {
        self.charge(now);
        for frame in open {
            self.sums.function(frame.function).calls -= u64::from(frame.is_call());
            self.sums.leave(frame.function, now);
        }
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

    fn pass_leg(&mut self, track: &Track<'_>, end: Moment, aside: &LegCosts, leg: u32) {
        let LegCost { own, untraced_time, totals } = &aside.legs[leg as usize];
        self.charge(track.now);
        self.charged = end;
        let sum = self.sums.function(self.innermost);
        sum.own += *own;
        sum.untraced_time = sum.untraced_time.saturating_add(*untraced_time);
        self.sums.add_totals(self.catalog, &aside.totals[totals.start as usize..totals.end as usize]);
    }
}
