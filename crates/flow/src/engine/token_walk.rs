//! Following [`Tokens`]. The paths of many batches are predicted before any is taken.

use super::cache::Cache;
use super::fast_walker::{COUNTED, FastWalker, GROUP, IN_ORDER, Query, SKIPPED, report_paths, take_if_right};
use super::ids::{Flags, NodeId, PathId};
use super::outcomes::Outcomes;
use super::returns::ReturnStack;
use super::rules::Rules;
use super::tokens::{TokenCount, Tokens, oldest};
use super::workspace::Workspace;
use crate::{Delivery, Isa};

/// How many outcomes a lookup takes where targets may be deferred. Those after the next indirect branch make no
/// difference, but are in the key.
const DEFERRED_OUTCOMES: u16 = 12;

/// Where a decoder is, and how its tokens are to be read.
#[derive(Debug)]
pub struct TokenWalk<'a, R> {
    /// The protocol's rules.
    pub rules: &'a R,
    /// The return stack.
    pub returns: &'a mut ReturnStack,
    /// Whether the rules ever push a return address.
    pub pushes: bool,
    /// The next instruction.
    pub address: u64,
    /// Its instruction set.
    pub isa: Isa,
    /// Unpacks the outcomes of a [raw batch](super::TokenWriter::raw_batch).
    pub unpack: fn(u64) -> Outcomes,
}

/// How far [`Workspace::follow_tokens`] has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Followed {
    /// The place at which it has stopped, unless it has used all the tokens and stamps. The rest are for the plain
    /// walker: the code does not simply fit them, or the sink is full. That has had the stamps before the last token
    /// that was used.
    pub stop: Option<TokenCount>,
    /// The [pointer](fn@super::pointer) to the next instruction, if it has used any token.
    pub next: Option<u64>,
    /// Whether a target was taken before its place.
    pub has_deferred: bool,
}

impl Workspace<'_> {
    /// Follows `tokens` along cached paths. A sink that does not take its blocks in order gets only the last stamp on
    /// either side of the last block.
    #[inline]
    pub fn follow_tokens(&mut self, tokens: &mut Tokens, walk: TokenWalk<'_, impl Rules>) -> Followed {
        let TokenWalk { rules, returns, pushes, address, isa, unpack } = walk;
        let follow = match self.sink.delivery() {
            Delivery::Counted if !pushes => follow::<COUNTED, false>,
            Delivery::Counted => follow::<COUNTED, true>,
            Delivery::Skipped => follow::<SKIPPED, true>,
            Delivery::InOrder => follow::<IN_ORDER, true>,
        };
        let node = self.node_at(address, isa, rules);
        follow(self, tokens, rules, returns, node, unpack)
    }
}

struct Walker<'a, 'w, const DELIVERY: u8, const RETURNS: bool> {
    fast: FastWalker<'a, 'w, DELIVERY, RETURNS>,
    tokens: &'a mut Tokens,
    unpack: fn(u64) -> Outcomes,
    /// How many batches are done.
    done: usize,
    /// The place that has been reached. With raw batches, it is right only after a stop.
    used: TokenCount,
    has_deferred: bool,
    /// Whether the next branch is known to be an indirect jump or call.
    awaits_target: bool,
    /// How many stamps, and how many branches, the sink has had.
    reported_stamps: usize,
    reported_branches: u32,
}

/// The plain walker must go on, after so many outcomes of the batch in hand.
struct Stop(u32);

fn follow<const DELIVERY: u8, const RETURNS: bool>(
    workspace: &mut Workspace<'_>,
    tokens: &mut Tokens,
    rules: &dyn Rules,
    returns: &mut ReturnStack,
    node: NodeId,
    unpack: fn(u64) -> Outcomes,
) -> Followed {
    let mut walker = Walker::<DELIVERY, RETURNS> {
        fast: FastWalker { workspace, rules, returns, node, origin: 0 },
        tokens,
        unpack,
        done: 0,
        used: TokenCount::default(),
        has_deferred: false,
        awaits_target: false,
        reported_stamps: 0,
        reported_branches: 0,
    };
    let stop = walker.follow_all().err();
    walker.finish(stop)
}

impl<const DELIVERY: u8, const RETURNS: bool> Walker<'_, '_, DELIVERY, RETURNS> {
    #[inline(always)]
    fn follow_all(&mut self) -> Result<(), Stop> {
        while !self.is_done() {
            if self.tokens.may_defer { self.follow_deferred() } else { self.follow_group() }?;
            let is_cache_full = self.fast.workspace.cache.is_full();
            if DELIVERY == IN_ORDER || is_cache_full {
                self.report();
            }
            if is_cache_full {
                self.fast.make_room();
            }
            if DELIVERY == IN_ORDER && !self.is_done() && self.fast.workspace.sink.is_full() {
                return Err(Stop(0));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn is_done(&self) -> bool {
        if self.tokens.may_defer { self.used == self.tokens.end } else { self.done == self.tokens.batches().len() }
    }

    /// Follows up to [`GROUP`] batches. Their predictions do not depend on one another, so the processor fetches many
    /// entries at a time.
    #[inline(always)]
    fn follow_group(&mut self) -> Result<(), Stop> {
        let batches = &self.tokens.batches()[self.done..];
        let mut batches = &batches[..batches.len().min(GROUP)];
        let mut paths = [PathId::NONE; GROUP];
        self.fast.workspace.cache.paths.predict_all::<RETURNS>(batches.iter().map(|batch| batch.slot), &mut paths);
        let mut paths = &paths[..];
        loop {
            let FastWalker { workspace, returns, node, .. } = &mut self.fast;
            let count = take_predicted::<DELIVERY, RETURNS>(workspace.cache, returns, node, batches, paths);
            self.done += count;
            let Some(batch) = batches.get(count) else { break };
            let outcomes = outcomes_of(batch, self.unpack);
            self.fast.follow_unpredicted(*batch, outcomes).map_err(|left| Stop(outcomes.len() - left))?;
            self.done += 1;
            (batches, paths) = (&batches[count + 1..], &paths[count + 1..]);
            if DELIVERY == IN_ORDER && self.fast.workspace.cache.taken.paths.len() > 2 * GROUP {
                break;
            }
        }
        self.used = self.tokens.batches()[self.done - 1].end;
        Ok(())
    }

    /// The same where targets may be deferred. Only a path tells where the next starts, so each waits for the last.
    fn follow_deferred(&mut self) -> Result<(), Stop> {
        for _ in 0..GROUP {
            if self.used == self.tokens.end {
                break;
            }
            let TokenCount { outcomes: index, targets } = self.used;
            let upcoming = &self.tokens.batches()[targets.into()..];
            let place = |target: Option<&Query>| target.map_or(self.tokens.end, |target| target.end).outcomes;
            let is_due = place(upcoming.first()) == index;
            let target = upcoming.first().filter(|target| is_due || self.awaits_target && target.outcomes <= index.into());
            let room = place(upcoming.get(target.iter().len())) - index;
            let address = target.map_or(0, |target| target.target);
            let flags = Flags::DEFERRED.with_if(Flags::HAS_TARGET, target.is_some());

            // A path nearly always stops by itself before the next target. Keys that stopped there would be many more.
            let bits = self.tokens.outcomes_from(index);
            let mut take = |count| {
                let outcomes = oldest(bits, count);
                let query = Query::new(self.fast.node.index() as u64, outcomes.with_stop_bit(), address, flags);
                let rest = self.fast.take_one(&query, outcomes, count.saturating_sub(room) as u8)?;
                Some((count - u16::from(rest.outcomes), rest.awaits_target))
            };
            let count = DEFERRED_OUTCOMES.min(self.tokens.end.outcomes - index);
            let Some((count, awaits_target)) = take(count).or_else(|| take(count.min(room))) else {
                // The first of a stretch has no path before it to tell.
                if std::mem::replace(&mut self.awaits_target, true) || !self.fast.awaits_target() {
                    return Err(Stop(0));
                }
                continue;
            };
            self.awaits_target = awaits_target;
            self.used.outcomes += count;
            if target.is_some() {
                self.used.targets += 1;
                self.has_deferred |= !is_due;
            }
        }
        Ok(())
    }

    /// Gives the sink the paths that were taken, and the stamps among them.
    fn report(&mut self) {
        let branches = self.used.branches();
        let stamps = &mut self.tokens.stamps[self.reported_stamps..];
        let count = stamps.partition_point(|stamp| stamp.branches < branches);
        let stamps = &mut stamps[..count];
        self.reported_stamps += count;
        if DELIVERY == IN_ORDER {
            let before = std::mem::replace(&mut self.reported_branches, branches);
            stamps.iter_mut().for_each(|stamp| stamp.branches -= before);
            return report_paths(self.fast.workspace, stamps);
        }
        if let Some(stamp) = stamps.last() {
            self.fast.workspace.sink.time(stamp.time);
        }
        self.fast.report();
    }

    #[inline(always)]
    fn finish(mut self, stop: Option<Stop>) -> Followed {
        if let Some(Stop(outcomes)) = stop.as_ref().filter(|_| !self.tokens.may_defer) {
            let done = &self.tokens.batches()[..self.done];
            let before: u32 = done.iter().map(|batch| outcomes_of(batch, self.unpack).len()).sum();
            let targets = done.iter().filter(|batch| batch.flags != Flags::NONE).count() as u16;
            self.used = TokenCount { outcomes: (before + outcomes) as u16, targets };
        }
        self.report();
        if stop.is_none() {
            let stamps = &self.tokens.stamps[self.reported_stamps..];
            let skipped = if DELIVERY == IN_ORDER { 0 } else { stamps.len().saturating_sub(1) };
            stamps[skipped..].iter().for_each(|stamp| self.fast.workspace.sink.time(stamp.time));
        }
        let has_moved = self.done > 0 || self.used != TokenCount::default();
        Followed {
            stop: stop.map(|_| self.used),
            next: has_moved.then(|| self.fast.workspace.cache.graph.pointer(self.fast.node)),
            has_deferred: self.has_deferred,
        }
    }
}

#[inline(always)]
fn outcomes_of(batch: &Query, unpack: fn(u64) -> Outcomes) -> Outcomes {
    if batch.flags.has(Flags::RAW) { unpack(batch.outcomes) } else { Outcomes::from_stop_bit(batch.outcomes) }
}

/// Takes the predicted paths for as long as they are right, and returns how many batches that took.
#[inline(never)]
fn take_predicted<const DELIVERY: u8, const RETURNS: bool>(
    cache: &mut Cache,
    returns: &mut ReturnStack,
    node: &mut NodeId,
    batches: &[Query],
    paths: &[PathId],
) -> usize {
    let mut count = 0;
    for (batch, &path) in batches.iter().zip(paths) {
        let Some(next) = take_if_right::<DELIVERY, RETURNS>(cache, returns, *node, batch, path) else { break };
        *node = next;
        count += 1;
    }
    let has_blocks = |batch: &Query| !batch.flags.has(Flags::RESUMES);
    cache.note::<DELIVERY>(&paths[..batches[..count].iter().rposition(has_blocks).map_or(0, |last| last + 1)]);
    count
}
