//! Work done once for each distinct block or path.

use crate::engine::grow;
use crate::{Block, Path};

/// Remembers a value for each cached block, such as its text in a listing, and finds it without hashing.
#[derive(Clone, Debug)]
pub struct BlockMemo<T> {
    generation: Option<u64>,
    values: Vec<Option<T>>,
}

impl<T> BlockMemo<T> {
    /// A memo that holds nothing.
    pub fn new() -> Self {
        BlockMemo { generation: None, values: Vec::new() }
    }

    /// Calls `visit` with the value of each block of `path`, in order, and `compute` for those not yet known.
    #[inline]
    pub fn for_each(
        &mut self,
        path: &Path<'_>,
        mut compute: impl FnMut(&Block) -> T,
        mut visit: impl FnMut(&T),
    ) {
        let values = self.values(path.cache.generation, path.cache.graph.block_count());
        for &block in path.block_ids() {
            visit(values[block.index()].get_or_insert_with(|| compute(&path.cache.graph.block(block))));
        }
    }

    /// A place for each of so many blocks of a cache's generation.
    #[inline]
    pub(crate) fn values(&mut self, generation: u64, blocks: usize) -> &mut [Option<T>] {
        if self.generation != Some(generation) {
            self.generation = Some(generation);
            self.values.clear();
        }
        if self.values.len() < blocks {
            grow(&mut self.values, blocks, || None);
        }
        &mut self.values
    }

    /// Forgets every value.
    pub fn clear(&mut self) {
        self.generation = None;
    }
}

impl<T> Default for BlockMemo<T> {
    fn default() -> Self {
        BlockMemo::new()
    }
}

/// Remembers a value for each cached path, such as the calls that it makes, and finds it without hashing.
#[derive(Clone, Debug)]
pub struct PathMemo<T> {
    generation: Option<u64>,
    values: Vec<Option<T>>,
    /// That of the latest path that is not cached.
    passing: Option<T>,
}

impl<T> PathMemo<T> {
    /// A memo that holds nothing.
    pub fn new() -> Self {
        PathMemo { generation: None, values: Vec::new(), passing: None }
    }

    /// The value of `path`, which `compute` gives if it is not yet known. It gives it every time for a path that is
    /// not [cached](Path::is_cached).
    #[inline]
    pub fn get(&mut self, path: &Path<'_>, compute: impl FnOnce() -> T) -> &T {
        let Some(id) = path.id() else { return self.passing.insert(compute()) };
        if self.generation != Some(path.cache.generation) {
            self.generation = Some(path.cache.generation);
            self.values.clear();
        }
        if self.values.len() <= id.index() {
            grow(&mut self.values, id.index() + 1, || None);
        }
        self.values[id.index()].get_or_insert_with(compute)
    }
}

impl<T> Default for PathMemo<T> {
    fn default() -> Self {
        PathMemo::new()
    }
}
