//! The caller's store of all that decoders have learnt of the code.

use std::any::Any;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering};

use super::graph::Graph;
use super::ids::{BlockId, NodeId, PathId};
use super::paths::Paths;
use crate::{Block, BlockMemo, Sink};

/// Decoded code, and the paths that traces took through it.
///
/// Keep one for each thread, and use it for any number of traces and programs: it tells code apart by its
/// [`CodeId`](crate::CodeId). At its limit it forgets its paths, and if need be the code too.
pub struct Cache {
    pub(crate) graph: Graph,
    pub(crate) paths: Paths,
    limit: usize,
    /// See [`Workspace::with_notes`](super::Workspace::with_notes).
    pub(super) notes: AssertUnwindSafe<Option<Box<dyn Any + Send + Sync>>>,
    defers_counts: bool,
    /// Changes whenever ids lose their meaning, and differs between caches.
    pub(crate) generation: u64,
    /// By [`BlockId`]; all 0 between flushes.
    totals: Vec<u64>,
    /// Room for the blocks whose total is not 0. It is kept so that a flush allocates only if the cache has grown.
    totalled: Vec<BlockId>,
    /// How often a path was taken, without the counts that are still in the paths' entries.
    pub(super) paths_taken: u64,
    /// How often one was learnt just before it was taken.
    pub(super) paths_learnt: u64,
}

/// How much a [`Cache`] has been used since it was made. What a plain walker decodes counts as neither hit nor miss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStatistics {
    /// How often a path was found in the cache.
    pub hits: u64,
    /// How often one had to be worked out first.
    pub misses: u64,
}

impl CacheStatistics {
    /// Hits and misses together: 0 if the fast path has never run.
    pub fn total(&self) -> u64 {
        self.hits + self.misses
    }
}

fn new_generation() -> u64 {
    static GENERATIONS: AtomicU64 = AtomicU64::new(0);
    GENERATIONS.fetch_add(1, Ordering::Relaxed)
}

impl Cache {
    /// The limit of [`Cache::new`], in bytes.
    pub const DEFAULT_LIMIT: usize = 48 << 20;
    /// The highest limit, in bytes, which keeps every index within its field.
    pub const MAX_LIMIT: usize = 512 << 20;

    /// An empty cache. It grows as needed, up to [`Cache::DEFAULT_LIMIT`].
    pub fn new() -> Cache {
        Cache::with_limit(Cache::DEFAULT_LIMIT)
    }

    /// An empty cache that holds about `bytes` at most. Any limit gives the same results.
    pub fn with_limit(bytes: usize) -> Cache {
        let limit = bytes.min(Cache::MAX_LIMIT);
        Cache {
            graph: Graph::default(),
            paths: Paths::new(),
            limit,
            notes: AssertUnwindSafe(None),
            defers_counts: false,
            generation: new_generation(),
            totals: vec![],
            totalled: vec![],
            paths_taken: 0,
            paths_learnt: 0,
        }
    }

    /// Its hits and misses so far.
    pub fn statistics(&self) -> CacheStatistics {
        let unflushed: u64 =
            self.paths.counted.iter().map(|path| self.paths.entries[path.index()].count).sum();
        CacheStatistics { hits: self.paths_taken + unflushed - self.paths_learnt, misses: self.paths_learnt }
    }

    /// Keeps the counts of [`Delivery::Counted`](crate::Delivery::Counted) in the cache until
    /// [`Cache::flush_counts`], which the caller must then call before it reads its sink or uses another.
    ///
    /// Without this, a decoder hands the sink its counts before each call returns. Deferring is faster when a
    /// trace is pushed in many pieces.
    pub fn defer_counts(&mut self) {
        self.defers_counts = true;
    }

    /// Gives `sink` the counts that [`Delivery::Counted`](crate::Delivery::Counted) has left in the cache.
    ///
    /// Only a caller of [`Cache::defer_counts`] needs this. It takes time in proportion to the paths that ran.
    pub fn flush_counts(&mut self, sink: &mut dyn Sink) {
        self.drain_totals(|graph, block, times| sink.counted(&graph.block(block), times));
    }

    /// As [`Cache::flush_counts`], but calls `visit` with each block's value in `memo`, which `compute` gives if it
    /// is not yet known. That is faster if the same blocks are flushed again and again.
    pub fn flush_counts_through<T>(
        &mut self,
        memo: &mut BlockMemo<T>,
        mut compute: impl FnMut(&Block) -> T,
        mut visit: impl FnMut(&T, u64),
    ) {
        let values = memo.values(self.generation, self.graph.block_count());
        self.drain_totals(|graph, block, times| {
            visit(values[block.index()].get_or_insert_with(|| compute(&graph.block(block))), times);
        });
    }

    #[inline]
    fn drain_totals(&mut self, mut visit: impl FnMut(&Graph, BlockId, u64)) {
        self.totals.resize(self.graph.block_count(), 0);
        self.totalled.resize(self.totals.len() + 1, BlockId::default());
        let (totals, totalled, mut len) = (&mut self.totals[..], &mut self.totalled[..], 0);
        let mut counted = std::mem::take(&mut self.paths.counted);
        for path in counted.drain(..) {
            let count = std::mem::take(&mut self.paths.entries[path.index()].count);
            self.paths_taken += count;
            for &block in self.paths.blocks_of(path) {
                // Plainly: `if totals[block] == 0 { totalled.push(block) }`. That branch is unpredictable, so each
                // block is written and only the new are kept.
                totalled[len] = block;
                len += usize::from(totals[block.index()] == 0);
                totals[block.index()] += count;
            }
        }
        counted.reserve(self.paths.entries.len());
        self.paths.counted = counted;
        for &block in &totalled[..len] {
            visit(&self.graph, block, std::mem::take(&mut totals[block.index()]));
        }
    }

    /// Whether it holds counts that the sink must get before the decoder returns.
    #[inline]
    pub(super) fn has_counts_due(&self) -> bool {
        !self.defers_counts && !self.paths.counted.is_empty()
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.graph.bytes() + self.paths.bytes() > self.limit
    }

    #[cold]
    pub(super) fn make_room(&mut self, sink: &mut dyn Sink) {
        self.flush_counts(sink);
        // Reading code again costs far more than learning its paths again.
        if self.graph.bytes() > self.limit / 8 * 7 {
            self.graph.clear();
        }
        self.paths.clear();
        self.generation = new_generation();
    }

    /// Makes room, and gives the id that `node` then has.
    #[cold]
    pub(super) fn make_room_keeping(&mut self, node: NodeId, sink: &mut dyn Sink) -> NodeId {
        let view = *self.graph.view(node);
        let pointer = self.graph.pointer(node);
        self.make_room(sink);
        self.graph.node_at(view, pointer)
    }
}

impl Default for Cache {
    fn default() -> Cache {
        Cache::new()
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self.graph.bytes() + self.paths.bytes();
        f.debug_struct("Cache").field("bytes", &bytes).field("limit", &self.limit).finish_non_exhaustive()
    }
}

/// A sequence of executed blocks from a [`Cache`].
#[derive(Clone, Copy)]
pub struct Path<'a> {
    pub(crate) cache: &'a Cache,
    /// Tells the paths of one generation apart, and counts up from 0.
    pub(crate) id: PathId,
}

impl Path<'_> {
    /// Its blocks, in order.
    #[inline]
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> + ExactSizeIterator {
        self.cache.paths.blocks_of(self.id).iter().map(|&block| self.cache.graph.block(block))
    }
}

impl fmt::Debug for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.blocks()).finish()
    }
}
