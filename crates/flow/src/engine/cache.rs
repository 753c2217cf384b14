//! The caller's store of all that decoders have learnt of the code.

use std::any::Any;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::counts::Counts;
use super::fast_walker::{COUNTED, IN_ORDER};
use super::graph::Graph;
use super::ids::{BlockId, NodeId, PathId};
use super::learn::Draft;
use super::path_table::PathTable;
use super::shared_code::SharedCode;
use super::taken::Taken;
use crate::{Block, BlockMemo, Sink, Tally};

/// Decoded code, and the paths that traces took through it.
///
/// Keep one for each thread, and use it for any number of traces and programs: it tells code apart by its
/// [`CodeId`](crate::CodeId). At its limit it forgets its paths, and if need be the code too.
pub struct Cache {
    pub(crate) graph: Graph,
    pub(super) paths: PathTable,
    pub(super) limit: usize,
    /// See [`Workspace::with_notes`](super::Workspace::with_notes).
    pub(super) notes: AssertUnwindSafe<Option<Box<dyn Any + Send + Sync>>>,
    defers_counts: bool,
    /// Changes whenever ids lose their meaning, and differs between caches.
    pub(crate) generation: u64,
    pub(super) draft: Box<Draft>,
    pub(super) counts: Counts,
    pub(super) taken: Taken,
    /// The cached path that was counted last, or else the last block of a loose one, if the sink has not been told.
    pub(super) last_counted: PathId,
    pub(super) last_loose_block: Option<BlockId>,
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
    pub const DEFAULT_LIMIT: usize = 96 << 20;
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
            paths: PathTable::new(),
            limit,
            notes: AssertUnwindSafe(None),
            defers_counts: false,
            generation: new_generation(),
            draft: Draft::new(),
            counts: Counts::default(),
            taken: Taken::default(),
            last_counted: PathId::NONE,
            last_loose_block: None,
            paths_taken: 0,
            paths_learnt: 0,
        }
    }

    /// Its hits and misses so far.
    pub fn statistics(&self) -> CacheStatistics {
        let unflushed: u64 =
            self.counts.paths.iter().map(|path| self.paths.entries[path.index()].count).sum();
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

    /// The same as [`Cache::flush_counts`] for a cache that is of no more use. The tally can then have its memory.
    pub fn into_tally(mut self, tally: &mut Tally) {
        self.counts.expect_blocks(self.graph.block_count());
        self.counts.spread(&mut self.paths);
        drop(self.paths);
        let blocks = self.counts.drain();
        tally.reserve(blocks.len());
        blocks.for_each(|(block, times)| tally.counted(&self.graph.block(block), times));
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
        self.counts.expect_blocks(self.graph.block_count());
        self.paths_taken += self.counts.spread(&mut self.paths);
        self.counts.drain().for_each(|(block, times)| visit(&self.graph, block, times));
    }

    /// Notes a cached path that was taken, for the sink and the statistics. Counting is done in its entry.
    #[inline(always)]
    pub(super) fn note<const DELIVERY: u8>(&mut self, path: PathId) {
        if DELIVERY == COUNTED {
            self.last_counted = path;
            return;
        }
        self.paths_taken += 1;
        if DELIVERY == IN_ORDER {
            self.taken.paths.push(path);
        }
    }

    pub(super) fn report_counted(&mut self, sink: &mut dyn Sink) {
        let loose = self.last_loose_block.take();
        let last = match std::mem::replace(&mut self.last_counted, PathId::NONE) {
            PathId::NONE => loose,
            path => self.paths.blocks_of(path).last().copied(),
        };
        if let Some(block) = last {
            sink.counted_up_to(&self.graph.block(block));
        }
    }

    /// Whether it holds counts that the sink must get before the decoder returns.
    #[inline]
    pub(super) fn has_counts_due(&self) -> bool {
        !self.defers_counts && !self.counts.is_empty()
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.graph.bytes() + self.paths.bytes() > self.limit
    }

    #[cold]
    pub(super) fn make_room(&mut self, sink: &mut dyn Sink) {
        self.report_counted(sink);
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

/// Makes the caches of threads that decode the same code at the same time.
///
/// Each keeps its own paths, which it counts, within half the usual limit. In a group of four or more, each basic block is
/// read by one of them and stored once. Fewer threads have too little code in common to make up for the sharing.
#[derive(Clone)]
pub struct CacheGroup {
    limit: usize,
    shared: Option<Arc<SharedCode>>,
}

impl CacheGroup {
    /// For so many threads. The cache of a single one is like any other.
    pub fn new(threads: usize) -> CacheGroup {
        let shared = (threads >= 4).then(|| Arc::new(SharedCode::new()));
        CacheGroup { limit: Cache::DEFAULT_LIMIT / threads.clamp(1, 2), shared }
    }

    /// An empty cache for one of them.
    pub fn cache(&self) -> Cache {
        let mut cache = Cache::with_limit(self.limit);
        cache.graph.share(self.shared.clone());
        cache
    }
}

impl fmt::Debug for CacheGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheGroup").field("limit", &self.limit).finish_non_exhaustive()
    }
}
