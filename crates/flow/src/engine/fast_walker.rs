//! The engine's hot loop: one lookup in the cache for each batch.

use super::batch::{Batch, PackedOutcomes};
use super::cache::Cache;
use super::ids::{Flags, NodeId, PathId, PathStart};
use super::learn::awaits_target;
use super::outcomes::Outcomes;
use super::path_table::{Entry, Key, PredictionSlot, Rest};
use super::returns::{INLINE_PUSHES, ReturnStack};
use super::rules::Rules;
use super::taken::Paths;
use super::tokens::TokenCount;
use super::workspace::Workspace;
use crate::{Isa, Stamp};

/// [`Delivery::InOrder`](crate::Delivery::InOrder), as a parameter of [`FastWalker`].
pub const IN_ORDER: u8 = 0;
/// [`Delivery::Counted`](crate::Delivery::Counted), as a parameter of [`FastWalker`].
pub const COUNTED: u8 = 1;
/// [`Delivery::Skipped`](crate::Delivery::Skipped), as a parameter of [`FastWalker`].
pub const SKIPPED: u8 = 2;

/// About so many paths go to a sink at once.
pub(super) const GROUP: usize = 128;

/// Follows batches along cached paths, for as long as the code and its mode stay the same.
///
/// `DELIVERY` must be what the sink asks for. `RETURNS` may be false if the rules never push a return address.
pub struct FastWalker<'a, 'w, const DELIVERY: u8, const RETURNS: bool = true> {
    /// What the decoder borrowed. Call [`FastWalker::report`] before telling its sink anything.
    pub workspace: &'a mut Workspace<'w>,
    pub(super) rules: &'a dyn Rules,
    pub(super) returns: &'a mut ReturnStack,
    pub(super) node: NodeId,
    /// Stands for `node` in the hash of a prediction. After a target it is that address, which the processor has
    /// without waiting for the last path's entry.
    pub(super) origin: u64,
}

/// A batch as it is looked up.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Query {
    /// As in a [`Key`].
    pub(super) outcomes: u64,
    pub(super) target: u64,
    pub(super) slot: PredictionSlot,
    pub(super) flags: Flags,
    /// Where it ends among [`Tokens`](super::Tokens).
    pub(super) end: TokenCount,
}

impl Query {
    #[inline(always)]
    pub(super) fn new(origin: u64, outcomes: u64, target: u64, flags: Flags) -> Query {
        let slot = PredictionSlot::new(origin, outcomes, target);
        Query { outcomes, target, slot, flags, end: TokenCount::default() }
    }

    #[inline(always)]
    fn key(&self, node: NodeId) -> Key {
        Key { outcomes: self.outcomes, target: self.target, start: PathStart::new(node, self.flags) }
    }
}

impl<'a, 'w, const DELIVERY: u8, const RETURNS: bool> FastWalker<'a, 'w, DELIVERY, RETURNS> {
    /// Starts at `address`.
    #[inline]
    pub fn new(
        workspace: &'a mut Workspace<'w>,
        rules: &'a impl Rules,
        returns: &'a mut ReturnStack,
        address: u64,
        isa: Isa,
    ) -> Self {
        let node = workspace.node_at(address, isa, rules);
        FastWalker { workspace, rules, returns, node, origin: address }
    }

    /// Follows a batch that is not empty.
    ///
    /// # Errors
    ///
    /// If the code does not simply fit all of it. The error is the number of outcomes that are left for the plain
    /// walker, which gets the target too.
    #[inline(always)]
    pub fn follow(&mut self, batch: Batch<impl PackedOutcomes>) -> Result<(), u32> {
        let Batch { outcomes, target } = batch;
        let flags = Flags::NONE
            .with_if(Flags::HAS_TARGET, target.is_some())
            .with_if(Flags::RAW, outcomes.raw().is_some());
        let bits = outcomes.raw().unwrap_or_else(|| outcomes.unpack().with_stop_bit());
        let query = Query::new(self.origin, bits, target.unwrap_or(0), flags);
        let cache = &mut *self.workspace.cache;
        if let Some((path, entry)) =
            take_predicted::<DELIVERY, RETURNS>(cache, self.returns, self.node, &query, 0)
        {
            self.node = entry.next_node;
            cache.note::<DELIVERY>(path);
        } else {
            self.apart(|walker| {
                if walker.workspace.cache.is_full() {
                    walker.report();
                    walker.make_room();
                }
                walker.follow_unpredicted(query, outcomes.unpack())
            })?;
        }
        self.origin = target.unwrap_or(self.node.index() as u64);
        if DELIVERY == IN_ORDER && self.workspace.cache.taken.paths.len() >= GROUP {
            self.report();
        }
        Ok(())
    }

    /// Runs `work` out of line on a copy, so that the hot loop can keep this walker in registers.
    #[inline(always)]
    pub(super) fn apart<T>(
        &mut self,
        work: impl FnOnce(&mut FastWalker<'_, 'w, DELIVERY, RETURNS>) -> T,
    ) -> T {
        #[cold]
        #[inline(never)]
        fn call<W, T>(walker: &mut W, work: impl FnOnce(&mut W) -> T) -> T {
            work(walker)
        }
        let FastWalker { rules, node, origin, .. } = *self;
        let mut copy = FastWalker { workspace: self.workspace, rules, returns: self.returns, node, origin };
        let result = call(&mut copy, work);
        self.node = copy.node;
        result
    }

    /// Empties the cache, which changes every id. A sink that takes paths in order must have had them all.
    pub(super) fn make_room(&mut self) {
        self.node = self.workspace.cache.make_room_keeping(self.node, self.workspace.sink);
    }

    /// Follows a batch along as many paths as it takes. The error is that of [`FastWalker::follow`].
    pub(super) fn follow_unpredicted(&mut self, mut query: Query, mut outcomes: Outcomes) -> Result<(), u32> {
        loop {
            let rest = self.take_one(&query, outcomes, 0).ok_or(outcomes.len())?;
            if rest.is_nothing() {
                return Ok(());
            }
            outcomes = outcomes.newest(rest.outcomes.into());
            let flags = query.flags.without(Flags::RAW);
            query = Query::new(self.node.index() as u64, outcomes.with_stop_bit(), query.target, flags);
        }
    }

    /// Takes the one path that a batch starts with, if the code fits any of it and it leaves `spare` outcomes.
    ///
    /// The plain algorithm is to learn that path every time. Each step before that is a quicker way to the same.
    #[inline(always)]
    pub(super) fn take_one(&mut self, query: &Query, outcomes: Outcomes, spare: u8) -> Option<Rest> {
        let key = query.key(self.node);
        let has_blocks = !query.flags.has(Flags::RESUMES);
        let Workspace { cache, code, .. } = &mut *self.workspace;
        let (table, returns) = (&mut cache.paths, &mut *self.returns);
        let path = 'found: {
            if let Some(path) = table.check(query.slot, &key, returns) {
                break 'found path;
            }
            let vacancy = match table.find(&key, returns) {
                Ok(path) => {
                    table.predict(query.slot, path);
                    break 'found path;
                }
                Err(vacancy) => vacancy,
            };
            let is_kept = table.admits(vacancy, cache.limit);
            let learnt = cache.draft.learn(key, outcomes, returns, &mut cache.graph, *code, self.rules)?;
            if learnt.entry.rest.outcomes < spare {
                return None;
            }
            cache.paths_learnt += 1;
            if is_kept {
                let path = table.insert(&learnt.entry, learnt.blocks, learnt.pushed);
                table.predict(query.slot, path);
                break 'found path;
            }
            returns.apply(&learnt.entry.stack, learnt.pushed.get(INLINE_PUSHES..).unwrap_or_default());
            self.node = learnt.entry.next_node;
            cache.paths_taken += 1;
            match DELIVERY {
                COUNTED if has_blocks => {
                    cache.counts.expect_blocks(cache.graph.block_count());
                    cache.counts.add_blocks(learnt.blocks, 1);
                    cache.last_counted = PathId::NONE;
                    cache.last_loose_block = learnt.blocks.last().copied();
                }
                IN_ORDER => cache.taken.add_loose(learnt.blocks),
                _ => {}
            }
            return Some(learnt.entry.rest);
        };
        let entry = &table.entries[path.index()];
        if entry.rest.outcomes < spare {
            return None;
        }
        let is_irregular = entry.key.start.flags().has(Flags::IRREGULAR);
        returns.apply(&entry.stack, if is_irregular { table.more_pushes_of(path) } else { &[] });
        let entry = &mut table.entries[path.index()];
        let rest = entry.rest;
        self.node = entry.next_node;
        if DELIVERY == COUNTED {
            cache.counts.add_path(path, entry);
        }
        if has_blocks {
            cache.note::<DELIVERY>(path);
        }
        Some(rest)
    }

    /// Whether the next branch that takes trace is one whose target can be deferred.
    pub(super) fn awaits_target(&mut self) -> bool {
        awaits_target(self.node, &mut self.workspace.cache.graph, self.workspace.code, self.rules)
    }

    /// Tells the sink how far flow has come. Call it before telling the sink anything else.
    #[inline]
    pub fn report(&mut self) {
        match DELIVERY {
            IN_ORDER => report_paths(self.workspace, self.node, &mut []),
            COUNTED => self.workspace.report_counted(),
            _ => {}
        }
    }

    /// Stops, and gives the [pointer](fn@super::pointer) to the next instruction.
    #[inline]
    pub fn finish(mut self) -> u64 {
        self.report();
        self.workspace.cache.graph.pointer(self.node)
    }
}

/// Takes the predicted path if that is the regular one for a batch from `node`, and leaves `spare` of its outcomes.
/// [`Cache::note`] must follow.
#[inline(always)]
pub(super) fn take_predicted<'c, const DELIVERY: u8, const RETURNS: bool>(
    cache: &'c mut Cache,
    returns: &mut ReturnStack,
    node: NodeId,
    query: &Query,
    spare: u8,
) -> Option<(PathId, &'c Entry)> {
    let path = cache.paths.predicted(query.slot);
    let entry = cache.paths.entries.get_mut(path.index())?;
    if !entry.key.equals(&query.key(node))
        || RETURNS && !returns.fits(&entry.stack)
        || entry.rest.outcomes < spare
    {
        return None;
    }
    if RETURNS {
        returns.apply(&entry.stack, &[]);
    }
    if DELIVERY == COUNTED {
        cache.counts.add_path(path, entry);
    }
    Some((path, entry))
}

pub(super) fn report_paths(workspace: &mut Workspace<'_>, next: NodeId, stamps: &mut [Stamp]) {
    if !workspace.cache.taken.paths.is_empty() {
        workspace.sink.paths(&mut Paths { cache: workspace.cache, next, stamps });
        workspace.cache.taken.clear();
    }
}
