//! A stretch of trace, reduced to what decides flow.
//!
//! Packets hold outcomes in groups of any size, with padding and timing in between. Here the outcomes are joined into
//! one row of bits, and cut afresh into batches. So none of that makes a difference to the paths that are looked up.

use std::fmt;

use super::fast_walker::Query;
use super::ids::Flags;
use super::outcomes::Outcomes;
use crate::{Stamp, Time};

/// The most outcomes in a batch.
const MOST_OUTCOMES: u16 = 42;
/// The fewest and the most in a batch that is cut from a longer row. Longer ones take fewer lookups, but fewer of them
/// run twice.
const SHORTEST: u16 = 15;
const LONGEST: u16 = 36;

const BIT_BYTES: usize = Tokens::MAX_OUTCOMES / 8;
const MAX_BATCHES: usize =
    (Tokens::MAX_TARGETS + Tokens::MAX_OUTCOMES / SHORTEST as usize).next_power_of_two();

/// The outcomes, the targets and the times of a stretch of trace, for
/// [`Workspace::follow_tokens`](super::Workspace::follow_tokens).
///
/// A target is that of an indirect branch for which there is no outcome, as under [`Needs::Target`](super::Needs).
pub struct Tokens {
    /// The oldest outcome is the top bit of the first byte. Those that are in batches may have been overwritten.
    bits: [u8; BIT_BYTES + 8],
    batches: [Query; MAX_BATCHES],
    batch_count: usize,
    /// Whether targets may be deferred. If so, each of `batches` is only a target, whose `outcomes` is the place of the
    /// earliest branch that it can belong to.
    pub(super) may_defer: bool,
    pub(super) end: TokenCount,
    pub(super) stamps: Vec<Stamp>,
}

/// A place in [`Tokens`]: how many come before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TokenCount {
    /// The outcomes.
    pub outcomes: u16,
    /// The targets, with the stops and starts of tracing.
    pub targets: u16,
}

impl TokenCount {
    /// Each token stands for one branch.
    #[inline(always)]
    pub(super) fn branches(self) -> u32 {
        u32::from(self.outcomes) + u32::from(self.targets)
    }
}

impl Tokens {
    /// A writer must add fewer outcomes than this.
    pub const MAX_OUTCOMES: usize = 1 << 13;
    /// The same for targets.
    pub const MAX_TARGETS: usize = 450;

    /// Room for some.
    pub fn new() -> Box<Tokens> {
        Box::new(Tokens {
            bits: [0; BIT_BYTES + 8],
            batches: [Query::default(); MAX_BATCHES],
            batch_count: 0,
            may_defer: false,
            end: TokenCount::default(),
            stamps: Vec::new(),
        })
    }

    /// Starts afresh, at the instruction at `address`. With `DEFERS`, targets are added by [`TokenWriter::deferred`].
    #[inline(always)]
    pub fn write<const DEFERS: bool>(&mut self, address: u64) -> TokenWriter<'_, DEFERS> {
        self.stamps.clear();
        self.may_defer = DEFERS;
        TokenWriter { tokens: self, recent: 0, outcomes: 0, targets: 0, batches: 0, cut: 0, origin: address }
    }

    /// Drops the tokens after a place, and gives the last target before it.
    pub fn truncate(&mut self, end: TokenCount) -> Option<u64> {
        self.end = end;
        let batches = self.batches();
        let kept = batches.partition_point(|batch| batch.end.branches() <= end.branches());
        let last_target =
            batches[..kept].iter().rfind(|batch| batch.flags != Flags::NONE).map(|batch| batch.target);
        let start = batches[..kept].last().map_or(0, |batch| batch.end.outcomes);
        self.batch_count = kept;
        if !self.may_defer && start < end.outcomes {
            let Query { outcomes, end: later, .. } = self.batches[kept];
            let outcomes = outcomes >> (later.outcomes - end.outcomes);
            self.batches[kept] = Query { end, ..Query::new(0, outcomes, 0, Flags::NONE) };
            self.batch_count += 1;
        }
        last_target
    }

    /// Adds a time for the sink, at a place that is not before that of the last.
    #[inline]
    pub fn stamp(&mut self, place: TokenCount, time: Time) {
        self.stamps.push(Stamp { branches: place.branches(), time });
    }

    /// Where they end.
    #[inline]
    pub fn end(&self) -> TokenCount {
        self.end
    }

    #[inline(always)]
    pub(super) fn batches(&self) -> &[Query] {
        &self.batches[..self.batch_count]
    }

    /// The outcomes from the one at `index` on, oldest highest. At least 57 bits are outcomes, if there are so many.
    #[inline(always)]
    pub(super) fn outcomes_from(&self, index: u16) -> u64 {
        let bytes = self.bits[usize::from(index) / 8 % BIT_BYTES..].first_chunk().copied();
        u64::from_be_bytes(bytes.unwrap_or_default()) << (index % 8)
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Deferred targets stand apart from their outcomes.
        let apart = if self.may_defer { self.end.outcomes } else { 0 };
        let outcomes: Vec<_> =
            (0..apart).step_by(8).map(|at| oldest(self.outcomes_from(at), (apart - at).min(8))).collect();
        f.debug_struct("Tokens")
            .field("batches", &self.batches())
            .field("outcomes", &outcomes)
            .finish_non_exhaustive()
    }
}

/// The first `count` of some outcomes that start at the top of a word.
#[inline(always)]
pub(super) fn oldest(outcomes: u64, count: u16) -> Outcomes {
    Outcomes::from_stop_bit((outcomes >> 1 | 1 << 63) >> (63 - count))
}

/// Where to cut a long row of outcomes: after the first "not taken, taken, taken, not taken" that gives a batch of a
/// good length. With cuts at a fixed length, the same code would be cut differently each time, by what came before it.
#[inline(always)]
fn natural_len(outcomes: u64) -> u16 {
    let ends = !outcomes >> 3 & outcomes >> 2 & outcomes >> 1 & !outcomes;
    (ends << (SHORTEST - 1) | 1 << (63 - (LONGEST - SHORTEST))).leading_zeros() as u16 + SHORTEST
}

/// Adds to [`Tokens`].
#[derive(Debug)]
pub struct TokenWriter<'a, const DEFERS: bool> {
    tokens: &'a mut Tokens,
    /// The latest outcomes, newest lowest.
    recent: u64,
    outcomes: u16,
    targets: u16,
    batches: usize,
    /// How many outcomes are in batches.
    cut: u16,
    /// Tells where the next batch starts, for its prediction.
    origin: u64,
}

impl<const DEFERS: bool> TokenWriter<'_, DEFERS> {
    /// The place after all that has been added.
    #[inline(always)]
    pub fn count(&self) -> TokenCount {
        TokenCount { outcomes: self.outcomes, targets: self.targets }
    }

    /// Adds the low `count` bits of `bits`, oldest highest. They are 56 at most, and no other bit may be set.
    #[inline(always)]
    pub fn outcomes(&mut self, bits: u64, count: u32) {
        // The byte that was begun last is written again, with what follows it.
        self.recent = self.recent << count | bits;
        let word = self.recent.rotate_right(u32::from(self.outcomes % 8) + count).to_be_bytes();
        self.tokens.bits[usize::from(self.outcomes) / 8 % BIT_BYTES..][..8].copy_from_slice(&word);
        self.outcomes += count as u16;
    }

    /// Adds a target that may be *deferred*: that of a branch after only `earliest` outcomes. No stamp may lie between.
    #[inline(always)]
    pub fn deferred(&mut self, address: u64, earliest: u16) {
        self.targets += 1;
        self.put(earliest.into(), address, Flags::HAS_TARGET, self.count());
    }

    /// Adds a target.
    #[inline(always)]
    pub fn target(&mut self, address: u64) {
        self.end_batch(address, Flags::HAS_TARGET);
    }

    /// The same as [`TokenWriter::outcomes`] and then [`TokenWriter::target`], for 42 outcomes at most, just after a
    /// target.
    #[inline(always)]
    pub fn batch(&mut self, outcomes: Outcomes, address: u64) {
        self.outcomes += outcomes.len() as u16;
        self.put_last(outcomes, address, Flags::HAS_TARGET);
    }

    /// Tracing stops at the first branch that leads to `to` or needs a target. That branch leaves the return stack
    /// alone. Only [`TokenWriter::enable`] may follow. The tokens may have no stamps, and their sink may not take its
    /// blocks in order. Any `outcomes` are added first, as by [`TokenWriter::batch`].
    #[inline(always)]
    pub fn disable(&mut self, outcomes: Option<Outcomes>, to: Option<u64>) {
        let flags = Flags::ENDS_TRACING.with_if(Flags::HAS_TARGET, to.is_some());
        let Some(outcomes) = outcomes else { return self.end_batch(to.unwrap_or(0), flags) };
        self.outcomes += outcomes.len() as u16;
        self.put_last(outcomes, to.unwrap_or(0), flags);
    }

    /// Tracing starts again at `address`, in the same code and mode.
    #[inline(always)]
    pub fn enable(&mut self, address: u64) {
        self.put_last(Outcomes::EMPTY, address, Flags::RESUMES);
    }

    /// Ends the tokens.
    #[inline(always)]
    pub fn finish(mut self) {
        if !DEFERS && self.cut < self.outcomes {
            self.end_batch(0, Flags::NONE);
        }
        self.tokens.batch_count = self.batches;
        self.tokens.end = self.count();
    }

    #[inline(always)]
    fn end_batch(&mut self, target: u64, flags: Flags) {
        while self.outcomes - self.cut > MOST_OUTCOMES {
            let upcoming = self.tokens.outcomes_from(self.cut);
            let len = natural_len(upcoming);
            let outcomes = oldest(upcoming, len).with_stop_bit();
            self.cut += len;
            self.put(outcomes, 0, Flags::NONE, TokenCount { outcomes: self.cut, targets: self.targets });
            self.origin = outcomes;
        }
        let count = u32::from(self.outcomes - self.cut);
        self.put_last(Outcomes::new(self.recent & ((1 << count) - 1), count), target, flags);
    }

    /// Adds a batch that ends after all the outcomes.
    #[inline(always)]
    fn put_last(&mut self, outcomes: Outcomes, target: u64, flags: Flags) {
        self.cut = self.outcomes;
        self.targets += u16::from(flags != Flags::NONE);
        self.put(outcomes.with_stop_bit(), target, flags, self.count());
        self.origin = target;
    }

    #[inline(always)]
    fn put(&mut self, outcomes: u64, target: u64, flags: Flags, end: TokenCount) {
        self.tokens.batches[self.batches % MAX_BATCHES] =
            Query { end, ..Query::new(self.origin, outcomes, target, flags) };
        self.batches += 1;
    }
}
