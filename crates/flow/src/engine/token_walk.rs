//! Following [`Tokens`]. The predictions for their batches do not depend on one another, so the processor fetches many
//! entries at a time.

use std::hint::select_unpredictable;

use super::cache::Cache;
use super::fast_walker::{
    COUNTED, FastWalker, GROUP, IN_ORDER, Query, SKIPPED, report_paths, take_predicted,
};
use super::ids::{Flags, NodeId};
use super::outcomes::Outcomes;
use super::path_table::Rest;
use super::returns::ReturnStack;
use super::rules::Rules;
use super::tokens::{TokenCount, Tokens, oldest};
use super::workspace::Workspace;
use crate::{Delivery, Isa};

/// How many outcomes a lookup takes where targets may be deferred. Those after the next indirect branch make no
/// difference, but are in the key.
const DEFERRED_OUTCOMES: u16 = 16;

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
    /// Follows `tokens` along cached paths. They may have stamps only if the sink takes its blocks in order. If it counts
    /// them, call [`Workspace::report_counted`] before telling it anything else.
    #[inline]
    pub fn follow_tokens(&mut self, tokens: &mut Tokens, walk: TokenWalk<'_, impl Rules>) -> Followed {
        let TokenWalk { rules, returns, pushes, address, isa } = walk;
        let follow = match self.sink.delivery() {
            Delivery::Counted if !pushes => follow::<COUNTED, false>,
            Delivery::Counted => follow::<COUNTED, true>,
            Delivery::Skipped => follow::<SKIPPED, true>,
            Delivery::InOrder => follow::<IN_ORDER, true>,
        };
        let node = self.node_at(address, isa, rules);
        follow(self, tokens, rules, returns, node)
    }
}

struct Walker<'a, 'w, const DELIVERY: u8, const RETURNS: bool> {
    fast: FastWalker<'a, 'w, DELIVERY, RETURNS>,
    tokens: &'a mut Tokens,
    /// How many batches are done.
    done: usize,
    /// The place that has been reached.
    used: TokenCount,
    has_deferred: bool,
    /// Whether the next branch is known to be an indirect jump or call.
    awaits_target: bool,
    /// How many stamps, and how many branches, the sink has had.
    reported_stamps: usize,
    reported_branches: u32,
}

/// The plain walker must go on.
struct Stop;

fn follow<const DELIVERY: u8, const RETURNS: bool>(
    workspace: &mut Workspace<'_>,
    tokens: &mut Tokens,
    rules: &dyn Rules,
    returns: &mut ReturnStack,
    node: NodeId,
) -> Followed {
    let mut walker = Walker::<DELIVERY, RETURNS> {
        fast: FastWalker { workspace, rules, returns, node, origin: 0 },
        tokens,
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
            if DELIVERY == IN_ORDER {
                self.report();
            }
            if self.fast.workspace.cache.is_full() {
                self.fast.make_room();
            }
            if DELIVERY == IN_ORDER && !self.is_done() && self.fast.workspace.sink.is_full() {
                return Err(Stop);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn is_done(&self) -> bool {
        self.used == self.tokens.end
    }

    /// Follows up to [`GROUP`] batches.
    #[inline(always)]
    fn follow_group(&mut self) -> Result<(), Stop> {
        let all = self.tokens.batches();
        let group = &all[..all.len().min(self.done + GROUP)];
        self.fast.workspace.cache.paths.fetch::<RETURNS>(group[self.done..].iter().map(|batch| batch.slot));
        let mut result = Ok(());
        let mut outcomes_used = 0;
        loop {
            let FastWalker { workspace, returns, node, .. } = &mut self.fast;
            self.done +=
                follow_predicted::<DELIVERY, RETURNS>(workspace.cache, returns, node, &group[self.done..]);
            let Some(batch) = group.get(self.done) else { break };
            let outcomes = Outcomes::from_stop_bit(batch.outcomes);
            if let Err(left) = self.fast.follow_unpredicted(*batch, outcomes) {
                (result, outcomes_used) = (Err(Stop), outcomes.len() - left);
                break;
            }
            self.done += 1;
            if DELIVERY == IN_ORDER && self.fast.workspace.cache.taken.paths.len() > 2 * GROUP {
                break;
            }
        }
        self.used = all[..self.done].last().map_or(TokenCount::default(), |batch| batch.end);
        self.used.outcomes += outcomes_used as u16;
        result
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
            let target = upcoming
                .first()
                .filter(|target| is_due || self.awaits_target && target.outcomes <= index.into());
            let room = place(upcoming.get(target.iter().len())) - index;
            let (has_target, address) = (target.is_some(), target.map_or(0, |target| target.target));
            let flags = Flags::DEFERRED.with_if(Flags::HAS_TARGET, has_target);

            // A path nearly always stops by itself before the next target. Keys that stopped there would be many more.
            let bits = self.tokens.outcomes_from(index);
            let count = DEFERRED_OUTCOMES.min(self.tokens.end.outcomes - index);
            let taken = self.take_deferred(oldest(bits, count), count.saturating_sub(room), address, flags);
            let retry = || {
                let count = count.min(room);
                Some((
                    count,
                    self.fast.apart(|fast| {
                        let outcomes = oldest(bits, count);
                        fast.take_one(&deferred_query(fast.node, outcomes, address, flags), outcomes, 0)
                    })?,
                ))
            };
            let Some((count, rest)) = taken.map(|rest| (count, rest)).or_else(retry) else {
                // The first of a stretch has no path before it to tell.
                if std::mem::replace(&mut self.awaits_target, true) || !self.fast.awaits_target() {
                    return Err(Stop);
                }
                continue;
            };
            self.awaits_target = rest.awaits_target;
            self.used.outcomes += count - u16::from(rest.outcomes);
            if has_target {
                self.used.targets += 1;
                self.has_deferred |= !is_due;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn take_deferred(&mut self, outcomes: Outcomes, spare: u16, target: u64, flags: Flags) -> Option<Rest> {
        let (query, spare) = (deferred_query(self.fast.node, outcomes, target, flags), spare as u8);
        let FastWalker { workspace, returns, node, .. } = &mut self.fast;
        let Some((path, entry)) =
            take_predicted::<DELIVERY, RETURNS>(workspace.cache, returns, *node, &query, spare)
        else {
            return self.fast.apart(|fast| fast.take_one(&query, outcomes, spare));
        };
        let rest = entry.rest;
        *node = entry.next_node;
        workspace.cache.note::<DELIVERY>(path);
        Some(rest)
    }

    /// Gives the sink the paths that were taken, and the stamps among them.
    fn report(&mut self) {
        let branches = self.used.branches();
        let stamps = &mut self.tokens.stamps[self.reported_stamps..];
        let count = stamps.partition_point(|stamp| stamp.branches < branches);
        let stamps = &mut stamps[..count];
        self.reported_stamps += count;
        let before = std::mem::replace(&mut self.reported_branches, branches);
        stamps.iter_mut().for_each(|stamp| stamp.branches -= before);
        report_paths(self.fast.workspace, self.fast.node, stamps);
    }

    #[inline(always)]
    fn finish(mut self, stop: Option<Stop>) -> Followed {
        if DELIVERY == IN_ORDER {
            self.report();
            let last = self.tokens.stamps[self.reported_stamps..].iter().filter(|_| stop.is_none());
            last.for_each(|stamp| self.fast.workspace.sink.time(stamp.time));
        }
        let has_moved = self.used != TokenCount::default();
        Followed {
            stop: stop.map(|_| self.used),
            next: has_moved.then(|| self.fast.workspace.cache.graph.pointer(self.fast.node)),
            has_deferred: self.has_deferred,
        }
    }
}

#[inline(always)]
fn deferred_query(node: NodeId, outcomes: Outcomes, target: u64, flags: Flags) -> Query {
    Query::new(node.index() as u64, outcomes.with_stop_bit(), target, flags)
}

/// Takes the predicted paths for as long as they are right, and returns how many batches that took.
#[inline(never)]
fn follow_predicted<const DELIVERY: u8, const RETURNS: bool>(
    cache: &mut Cache,
    returns: &mut ReturnStack,
    node: &mut NodeId,
    batches: &[Query],
) -> usize {
    let mut rest = batches.iter();
    let (mut at, mut last) = (*node, cache.last_counted);
    let left = loop {
        let Some(batch) = rest.next() else { break 0 };
        let Some((path, entry)) = take_predicted::<DELIVERY, RETURNS>(cache, returns, at, batch, 0) else {
            break rest.len() + 1;
        };
        at = entry.next_node;
        if DELIVERY == COUNTED {
            last = select_unpredictable(batch.flags.has(Flags::RESUMES), last, path);
        } else {
            cache.note::<DELIVERY>(path);
        }
    };
    (*node, cache.last_counted) = (at, last);
    batches.len() - left
}
