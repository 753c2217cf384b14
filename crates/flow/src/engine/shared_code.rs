//! The basic blocks that the caches of several threads have in common.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::basic_block::PackedBasicBlock;
use super::graph::CodeView;

const PAGE: usize = 1 << 10;
/// Once these are full, at about 70 MiB, each cache keeps further basic blocks for itself.
const PAGES: usize = 1 << 10;
const SHARDS: usize = 64;

/// A basic block's view, by the number that [`SharedCode::number_of`] gives it, and its pointer.
pub(super) type SharedKey = (u32, u64);

/// It only grows, so reading a basic block by its index takes no lock.
pub(super) struct SharedCode {
    views: Mutex<HashMap<CodeView, u32>>,
    indices: [Mutex<HashTable<u32>>; SHARDS],
    hasher: RandomState,
    pages: [OnceLock<Box<[OnceLock<Stored>]>>; PAGES],
    count: AtomicU32,
}

#[derive(Clone, Copy)]
struct Stored {
    key: SharedKey,
    basic_block: PackedBasicBlock,
}

impl SharedCode {
    pub(super) fn new() -> SharedCode {
        SharedCode {
            views: Mutex::default(),
            indices: std::array::from_fn(|_| Mutex::default()),
            hasher: RandomState::default(),
            pages: std::array::from_fn(|_| OnceLock::new()),
            count: AtomicU32::new(0),
        }
    }

    /// Gives `None` if it has no room for more.
    pub(super) fn number_of(&self, view: CodeView) -> Option<u32> {
        let mut views = self.views.lock().unwrap_or_else(PoisonError::into_inner);
        let count = views.len() as u32;
        self.has_room().then(|| *views.entry(view).or_insert(count))
    }

    fn has_room(&self) -> bool {
        // Each shard can be adding one.
        (self.count.load(Ordering::Relaxed) as usize) < PAGE * PAGES - SHARDS
    }

    /// The index of a basic block, which `read` gives unless another thread has had it. It is `None` if that is new
    /// and there is no room.
    pub(super) fn find_or_read<E>(
        &self,
        key: SharedKey,
        read: impl FnOnce() -> Result<PackedBasicBlock, E>,
    ) -> Result<Option<u32>, E> {
        let hash = self.hasher.hash_one(key);
        let mut indices =
            self.indices[(hash >> 32) as usize % SHARDS].lock().unwrap_or_else(PoisonError::into_inner);
        let found = indices.find(hash, |&index| self.stored(index).key == key).copied();
        if found.is_some() || !self.has_room() {
            return Ok(found);
        }
        let stored = Stored { key, basic_block: read()? };
        let index = self.count.fetch_add(1, Ordering::Relaxed);
        let page = self.pages[index as usize / PAGE].get_or_init(|| vec![OnceLock::new(); PAGE].into());
        page[index as usize % PAGE].get_or_init(|| stored);
        indices.insert_unique(hash, index, |&index| self.hasher.hash_one(self.stored(index).key));
        Ok(Some(index))
    }

    #[inline]
    pub(super) fn basic_block(&self, index: u32) -> &PackedBasicBlock {
        &self.stored(index).basic_block
    }

    #[inline]
    fn stored(&self, index: u32) -> &Stored {
        let page = self.pages[index as usize / PAGE].get();
        page.and_then(|page| page[index as usize % PAGE].get())
            .expect("an index is given out after its block is stored")
    }
}
