//! How long the calls of one function took, and why one took longer.

use std::ops::{Range, RangeInclusive};

use unspool_base::Warning;

use super::Explorer;
use crate::call_groups::{Candidate, Group, Groups, median};
use crate::diff::{StackDiff, compare};
use crate::functions::FunctionId;
use crate::slowest::{Podium, SlowCall};
use crate::spread::{Histogram, Spread};
use crate::stacks::{Ending, Frame, Observer, Track, Watch};
use crate::whole_calls::WholeCalls;

/// Bins get wider until no more than these are needed, or each spans a power of two.
const MOST_BINS: u64 = 72;
/// In the narrowest bins, durations agree in so many leading bits.
const FINEST_BITS: u32 = 7;

/// The calls of one function that were seen from start to end. They are weighed in time, or else in instructions.
///
/// The [`SlowCall::function`] of each is a place among [`Explorer::functions`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Durations {
    /// How many there are.
    pub count: u64,
    /// As in a [`Profile`](crate::Profile), if there are any.
    pub spread: Option<Spread>,
    /// From the shortest to the longest with no holes, and each about as much wider than the last.
    pub bins: Vec<DurationBin>,
    /// As [`SlowestCalls`](crate::SlowestCalls) finds them.
    pub slowest: Vec<SlowCall>,
    /// As [`CallDiff`](crate::CallDiff) finds it.
    pub median: Option<SlowCall>,
}

/// One bar of a histogram.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DurationBin {
    /// Which it holds.
    pub durations: RangeInclusive<u64>,
    /// How many calls took so long.
    pub count: u64,
    /// The slowest of those.
    pub slowest: Option<SlowCall>,
}

impl Explorer<'_> {
    /// Those of the function at a place among [`Explorer::functions`], in a part of the axis as for
    /// [`Explorer::profile`], with so many of the slowest calls.
    pub fn durations(
        &self,
        function: usize,
        part: Option<Range<u64>>,
        slowest: usize,
        watch: Watch<'_>,
    ) -> Option<Durations> {
        let is_time = self.axis.is_time;
        let timers = self.part(part, watch).play_whole_calls(|| Timer {
            function: function as FunctionId,
            is_time,
            whole_calls: WholeCalls::default(),
            histogram: Histogram::default(),
            podium: Podium::new(slowest),
            groups: Groups::new(is_time),
        })?;
        let (mut histogram, mut podiums, mut groups) = (Histogram::default(), Vec::new(), Vec::new());
        for timer in timers {
            histogram.merge(timer.histogram);
            podiums.push(timer.podium);
            groups.push(timer.groups);
        }
        let ((count, slowest), mut groups) = (Podium::join(podiums, slowest), Groups::join(groups));
        for group in &mut groups {
            (group.fastest.call.function, group.slowest.call.function) = (function, function);
        }
        let median = median(&groups).map(|it| it.call);
        Some(Durations { count, spread: histogram.spread(), bins: bins(&groups, is_time), slowest, median })
    }

    /// What ran in two whole calls of this explorer, as in a [`CallDiff`](crate::CallDiff), with the limits that were met.
    pub fn compare(&self, calls: [&SlowCall; 2], watch: Watch<'_>) -> Option<(StackDiff, Vec<Warning>)> {
        // A call can begin with the end of one slice, and end with the start of another.
        let around = |Range { start, end }: Range<u64>| start.saturating_sub(1)..end.saturating_add(1);
        let slices =
            calls.iter().flat_map(|call| self.slices_of(call.track, around(self.axis.positions(call))));
        let mut jobs: Vec<_> = slices.map(|slice| slice.job).collect();
        jobs.sort_unstable();
        jobs.dedup();
        let candidates = calls.map(|&call| Candidate { function: call.function as FunctionId, call });
        let (mut warnings, mut is_finished) = (Vec::new(), false);
        let diff = compare(&self.index, candidates, &mut warnings, |collector| {
            is_finished = self.excerpt(jobs, watch).play_in_order(collector).is_some();
        });
        is_finished.then_some((diff, warnings))
    }
}

/// One thread's share of the calls.
struct Timer {
    function: FunctionId,
    is_time: bool,
    whole_calls: WholeCalls,
    histogram: Histogram,
    podium: Podium,
    groups: Groups,
}

impl Observer for Timer {
    #[inline]
    fn leave(&mut self, track: &Track<'_>, frame: &Frame, ending: Ending) {
        self.whole_calls.leave(track, frame, ending, |call| {
            if call.function == self.function {
                self.histogram.add(if self.is_time { call.weight.time } else { call.weight.instructions });
                self.podium.add(track, call, call.function as usize);
                self.groups.add(track, call);
            }
        });
    }
}

/// The number of a duration's bin, if those of a bin agree in so many leading bits.
fn bin_of(duration: u64, bits: u32) -> u64 {
    let dropped = (u64::BITS - duration.leading_zeros()).saturating_sub(bits);
    (u64::from(dropped) << (bits - 1)) + (duration >> dropped)
}

fn durations_of(bin: u64, bits: u32) -> RangeInclusive<u64> {
    let dropped = (bin >> (bits - 1)).saturating_sub(1);
    let shortest = (bin - (dropped << (bits - 1))) << dropped;
    shortest..=shortest | ((1 << dropped) - 1)
}

/// `groups` are in order of duration.
fn bins(groups: &[Group], is_time: bool) -> Vec<DurationBin> {
    let duration = |group: &Group| {
        let weight = group.slowest.call.weight();
        if is_time { weight.time } else { weight.instructions }
    };
    let Some((shortest, longest)) = groups.first().map(duration).zip(groups.last().map(duration)) else {
        return Vec::new();
    };
    let are_few = |&bits: &u32| bin_of(longest, bits) - bin_of(shortest, bits) < MOST_BINS;
    let bits = (1..=FINEST_BITS).rev().find(are_few).unwrap_or(1);
    let first = bin_of(shortest, bits);
    let empty = |bin| DurationBin { durations: durations_of(bin, bits), count: 0, slowest: None };
    let mut bins: Vec<_> = (first..=bin_of(longest, bits)).map(empty).collect();
    for group in groups {
        let bin = &mut bins[(bin_of(duration(group), bits) - first) as usize];
        bin.count += group.count;
        bin.slowest = Some(group.slowest.call);
    }
    bins
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bins_hold_their_durations_and_leave_no_holes() {
        for bits in 1..=FINEST_BITS {
            for duration in (0..600).chain([1 << 40, u64::MAX - 1, u64::MAX]) {
                let bin = bin_of(duration, bits);
                assert!(durations_of(bin, bits).contains(&duration), "{duration} with {bits} bits");
                let before = bin.checked_sub(1).map(|before| durations_of(before, bits).end() + 1);
                assert_eq!(before.unwrap_or(0), *durations_of(bin, bits).start());
            }
        }
    }
}
