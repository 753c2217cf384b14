//! Whole calls, grouped by how long they took.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::functions::FunctionId;
use crate::slowest::SlowCall;
use crate::stacks::Track;
use crate::whole_calls::WholeCall;

/// Durations that agree in so many leading bits count as one, which bounds the memory that finding the median takes.
const DURATION_BITS: u32 = 12;

#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub(crate) function: FunctionId,
    pub(crate) call: SlowCall,
}

impl Candidate {
    /// The slowest first, in an order that no two calls of a function share.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        let (weight, start) = (self.call.weight(), self.call.start);
        (Reverse((weight.time, weight.instructions)), start.time, start.instructions, self.call.track)
    }
}

/// The calls of one function that took about as long.
#[derive(Clone, Copy)]
pub(crate) struct Group {
    pub(crate) count: u64,
    pub(crate) fastest: Candidate,
    pub(crate) slowest: Candidate,
}

impl Group {
    fn merge(&mut self, other: Group) {
        self.count += other.count;
        self.fastest = std::cmp::max_by_key(self.fastest, other.fastest, Candidate::rank);
        self.slowest = std::cmp::min_by_key(self.slowest, other.slowest, Candidate::rank);
    }
}

/// One thread's share of the groups.
pub(crate) struct Groups {
    has_time: bool,
    by_duration: HashMap<(FunctionId, u64), Group>,
}

impl Groups {
    pub(crate) fn new(has_time: bool) -> Groups {
        Groups { has_time, by_duration: HashMap::default() }
    }

    pub(crate) fn add(&mut self, track: &Track<'_>, call: WholeCall) {
        let duration = if self.has_time { call.weight.time } else { call.weight.instructions };
        let dropped_bits = (u64::BITS - duration.leading_zeros()).saturating_sub(DURATION_BITS);
        let only = Candidate { function: call.function, call: SlowCall::new(track, call, 0) };
        let group = Group { count: 1, fastest: only, slowest: only };
        let key = (call.function, duration >> dropped_bits << dropped_bits);
        self.by_duration.entry(key).and_modify(|known| known.merge(group)).or_insert(group);
    }

    /// The groups of all shares, by function and then by duration.
    pub(crate) fn join(shares: impl IntoIterator<Item = Groups>) -> Vec<Group> {
        let mut groups = BTreeMap::<_, Group>::new();
        for (key, group) in shares.into_iter().flat_map(|share| share.by_duration) {
            groups.entry(key).and_modify(|known| known.merge(group)).or_insert(group);
        }
        groups.into_values().collect()
    }
}

/// A median call among the groups of one function.
pub(crate) fn median(groups: &[Group]) -> Option<Candidate> {
    let count: u64 = groups.iter().map(|group| group.count).sum();
    let mut so_far = 0;
    let middle = groups.iter().find(|group| {
        so_far += group.count;
        2 * so_far >= count
    });
    middle.map(|group| group.fastest)
}
