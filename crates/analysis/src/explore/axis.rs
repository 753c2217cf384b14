//! Where a moment lies on the axis.

use std::ops::{Range, RangeInclusive};

use foldhash::HashMap;

use crate::slowest::SlowCall;
use crate::stacks::{Ending, Frame, Mark, Moment, Observer, Span, Track};

/// A moment's place on the axis, and its [position](Axis::position).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Point {
    pub(super) at: u64,
    pub(super) position: u64,
}

/// Time, or else the stamps of [`Positions`](crate::stacks::Positions).
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub(super) is_time: bool,
    pub(super) has_instructions: bool,
}

impl Axis {
    #[inline(always)]
    pub(super) fn point(self, moment: Moment) -> Point {
        Point { at: if self.is_time { moment.time } else { moment.stamp }, position: self.position(moment) }
    }

    /// How far its track has come: in instructions, or for exception trace in time.
    #[inline(always)]
    pub(super) fn position(self, moment: Moment) -> u64 {
        if self.has_instructions { moment.instructions } else { moment.time }
    }

    pub(super) fn positions(self, call: &SlowCall) -> Range<u64> {
        self.position(call.start)..self.position(call.end)
    }

    /// Where a track is. While it is being taken up, its moment is still that at which it was left.
    pub(super) fn now(self, track: &Track<'_>) -> Point {
        self.point(track.now).max(self.point(track.resumed.at))
    }

    /// The ends of a span of untraced time.
    pub(super) fn ends(track: &Track<'_>, span: &Span) -> [Point; 2] {
        [span.whole.start, span.whole.end].map(|at| Point { at, position: track.now.instructions })
    }
}

/// Whether a span is the time for which a stack has waited to be taken up.
pub(super) fn is_wait(track: &Track<'_>, span: &Span) -> bool {
    span.whole.end <= track.resumed.at.time
}

/// Several calls can begin and end within one unit of time. This places them within it by their instruction counts.
pub(super) struct Subdivision {
    times: RangeInclusive<u64>,
    /// By track and time: the first and the last instruction count at which anything happens.
    positions: HashMap<(usize, u64), (u64, u64)>,
}

impl Subdivision {
    /// One that has yet to observe the steps of these times.
    pub(super) fn new(times: RangeInclusive<u64>) -> Subdivision {
        Subdivision { times, positions: HashMap::default() }
    }

    fn note(&mut self, track: usize, Point { at, position }: Point) {
        if self.times.contains(&at) {
            let (first, last) = self.positions.entry((track, at)).or_insert((position, position));
            (*first, *last) = (position.min(*first), position.max(*last));
        }
    }

    fn note_now(&mut self, track: &Track<'_>) {
        self.note(track.number, Axis { is_time: true, has_instructions: true }.now(track));
    }

    pub(super) fn merge(&mut self, other: Subdivision) {
        for ((track, at), (first, last)) in other.positions {
            [first, last].into_iter().for_each(|position| self.note(track, Point { at, position }));
        }
    }

    /// How far into its unit of time a point is, as a fraction with so many bits.
    pub(super) fn fraction(&self, track: usize, point: Point, bits: u32) -> u64 {
        let known = self.times.contains(&point.at).then(|| self.positions.get(&(track, point.at)));
        let Some(&(first, last)) = known.flatten() else { return 0 };
        let into = u128::from(point.position.clamp(first, last) - first);
        ((into << bits) / (u128::from(last - first) + 1)) as u64
    }
}

impl Observer for Subdivision {
    fn open(&mut self, track: &Track<'_>) {
        self.note_now(track);
    }

    fn close(&mut self, track: &Track<'_>) {
        self.note_now(track);
    }

    fn enter(&mut self, track: &Track<'_>, _: &Frame) {
        self.note_now(track);
    }

    fn leave(&mut self, track: &Track<'_>, _: &Frame, _: Ending) {
        self.note_now(track);
    }

    fn untraced(&mut self, track: &Track<'_>, span: &Span) {
        Axis::ends(track, span).into_iter().for_each(|point| self.note(track.number, point));
    }

    fn mark(&mut self, track: &Track<'_>, _: Mark) {
        self.note_now(track);
    }

    fn interrupt(&mut self, track: &Track<'_>) {
        self.note_now(track);
    }
}
