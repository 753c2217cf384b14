//! The paths that a fast walker has taken, as a sink gets them.

use std::fmt;

use super::cache::Cache;
use super::ids::{BlockId, NodeId, PathId};
use crate::{Block, Delivery, Sink, Time};

/// The paths of which the sink has not been told yet.
#[derive(Default)]
pub(super) struct Taken {
    pub(super) paths: Vec<PathId>,
    loose_blocks: Vec<BlockId>,
    /// Where each loose path starts in those.
    loose_starts: Vec<u32>,
}

impl Taken {
    pub(super) fn add_loose(&mut self, blocks: &[BlockId]) {
        self.paths.push(PathId::loose(self.loose_starts.len()));
        self.loose_starts.push(self.loose_blocks.len() as u32);
        self.loose_blocks.extend_from_slice(blocks);
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.paths.clear();
        self.loose_blocks.clear();
        self.loose_starts.clear();
    }

    #[inline]
    fn loose_blocks(&self, index: usize) -> &[BlockId] {
        let end = self.loose_starts.get(index + 1).map_or(self.loose_blocks.len(), |&end| end as usize);
        &self.loose_blocks[self.loose_starts[index] as usize..end]
    }
}

/// A sequence of executed blocks from a [`Cache`].
#[derive(Clone, Copy)]
pub struct Path<'a> {
    pub(crate) cache: &'a Cache,
    kind: Kind<'a>,
}

#[derive(Clone, Copy)]
enum Kind<'a> {
    Cached(PathId),
    Loose(&'a [BlockId]),
}

impl<'a> Path<'a> {
    #[inline(always)]
    fn new(cache: &'a Cache, id: PathId) -> Path<'a> {
        let loose = id.loose_index().map(|index| cache.taken.loose_blocks(index));
        Path { cache, kind: loose.map_or(Kind::Cached(id), Kind::Loose) }
    }

    /// Its blocks, in order.
    #[inline]
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> + ExactSizeIterator {
        self.block_ids().iter().map(|&block| self.cache.graph.block(block))
    }

    /// Whether the cache keeps it, so that a [`PathMemo`](crate::PathMemo) can. It does not keep a path that has
    /// rarely run, nor the part of one on either side of a time.
    #[inline]
    pub fn is_cached(&self) -> bool {
        self.id().is_some()
    }

    /// Tells the cached paths of one generation apart, and counts up from 0.
    #[inline(always)]
    pub(crate) fn id(&self) -> Option<PathId> {
        match self.kind {
            Kind::Cached(id) => Some(id),
            Kind::Loose(_) => None,
        }
    }

    #[inline]
    pub(crate) fn block_ids(&self) -> &'a [BlockId] {
        match self.kind {
            Kind::Cached(id) => self.cache.paths.blocks_of(id),
            Kind::Loose(blocks) => blocks,
        }
    }
}

impl fmt::Debug for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.blocks()).finish()
    }
}

/// A time that the trace gives in the midst of some [`Paths`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stamp {
    /// It comes just after so many of their branches that are conditional or indirect, and before at least one.
    pub branches: u32,
    /// As [`Sink::time`] would get it.
    pub time: Time,
}

/// Paths that ran one after another, with the times that the trace gives among them.
#[derive(Debug)]
pub struct Paths<'a> {
    pub(super) cache: &'a Cache,
    pub(super) next: NodeId,
    /// In order. A sink that passes the paths on may change their times.
    pub stamps: &'a mut [Stamp],
}

impl<'a> Paths<'a> {
    /// The paths, in order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Path<'a>> + ExactSizeIterator + use<'a> {
        let cache = self.cache;
        cache.taken.paths.iter().map(move |&id| Path::new(cache, id))
    }

    /// The address that the last one leads to.
    #[inline]
    pub fn next_address(&self) -> u64 {
        self.cache.graph.empty_block(self.next).start()
    }

    /// Calls [`Sink::path`] and [`Sink::time`] in order, with each path cut where a time falls within it.
    #[inline]
    pub fn deliver(&self, sink: &mut (impl Sink + ?Sized)) {
        let mut paths = self.iter();
        let mut stamps = &*self.stamps;
        let mut delivery = Delivery::InOrder;
        let mut branches = 0;
        while !stamps.is_empty()
            && let Some(mut path) = paths.next()
        {
            let blocks = path.block_ids();
            let mut start = 0;
            for (index, &block) in blocks.iter().enumerate() {
                while let Some((stamp, later)) = stamps.split_first()
                    && stamp.branches == branches
                {
                    if index > start {
                        give(&Path { kind: Kind::Loose(&blocks[start..index]), ..path }, delivery, sink);
                        start = index;
                        path.kind = Kind::Loose(&blocks[start..]);
                    }
                    sink.time(stamp.time);
                    delivery = sink.delivery();
                    stamps = later;
                }
                branches += u32::from(self.cache.graph.is_traced(block));
            }
            give(&path, delivery, sink);
        }
        paths.for_each(|path| give(&path, delivery, sink));
    }
}

/// A sink can change its mind at a time.
#[inline(always)]
fn give(path: &Path<'_>, delivery: Delivery, sink: &mut (impl Sink + ?Sized)) {
    match delivery {
        Delivery::InOrder => sink.path(path),
        Delivery::Counted => path.blocks().for_each(|block| sink.block(&block)),
        Delivery::Skipped => {}
    }
}
