//! The counts that a cache holds until they are flushed.

use super::grow;
use super::ids::{BlockId, PathId};
use super::path_table::{Entry, PathTable};

/// A cached path is counted in its entry, and a loose one block by block. Lists of those that are not 0 make a flush
/// cost no more than the trace did.
#[derive(Default)]
pub(super) struct Counts {
    pub(super) paths: Vec<PathId>,
    /// By [`BlockId`].
    totals: Vec<u64>,
    /// Room for every block, of which the first `block_count` have a total.
    blocks: Vec<BlockId>,
    block_count: usize,
}

impl Counts {
    #[inline(always)]
    pub(super) fn add_path(&mut self, path: PathId, entry: &mut Entry) {
        if entry.count == 0 {
            self.paths.push(path);
        }
        entry.count += 1;
    }

    /// Makes room for the blocks whose indices are below `count`.
    #[inline]
    pub(super) fn expect_blocks(&mut self, count: usize) {
        if self.totals.len() < count {
            grow(&mut self.totals, count, || 0);
            grow(&mut self.blocks, count + 1, BlockId::default);
        }
    }

    #[inline]
    pub(super) fn add_blocks(&mut self, blocks: &[BlockId], times: u64) {
        let (totals, listed, mut len) = (&mut self.totals[..], &mut self.blocks[..], self.block_count);
        for &block in blocks {
            // Plainly: `if totals[block] == 0 { listed.push(block) }`. That branch is unpredictable, so each block is
            // written and only the new are kept.
            listed[len] = block;
            len += usize::from(totals[block.index()] == 0);
            totals[block.index()] += times;
        }
        self.block_count = len;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.block_count == 0
    }

    /// Moves the counts of paths to their blocks, and returns their sum.
    pub(super) fn spread(&mut self, table: &mut PathTable) -> u64 {
        let mut paths = std::mem::take(&mut self.paths);
        let mut sum = 0;
        for path in paths.drain(..) {
            let count = std::mem::take(&mut table.entries[path.index()].count);
            sum += count;
            self.add_blocks(table.blocks_of(path), count);
        }
        // With this room, a trace allocates only if the cache has grown.
        paths.reserve(table.entries.len());
        self.paths = paths;
        sum
    }

    /// Gives up each block's total.
    #[inline]
    pub(super) fn drain(&mut self) -> impl ExactSizeIterator<Item = (BlockId, u64)> {
        let blocks = &self.blocks[..std::mem::take(&mut self.block_count)];
        blocks.iter().map(|&block| (block, std::mem::take(&mut self.totals[block.index()])))
    }
}
