//! What a decoder borrows for one call.

use std::any::Any;

use super::basic_block::BasicBlock;
use super::cache::Cache;
use super::graph::CodeView;
use super::ids::NodeId;
use super::interworking::pointer;
use super::rules::Rules;
use crate::{Code, GapCause, Isa, Sink};

/// What a decoder borrows from its caller for one call.
///
/// Dropping it hands the sink the counts that are in the cache, unless the caller has called
/// [`Cache::defer_counts`].
pub struct Workspace<'a> {
    /// What has been learnt of the code.
    pub cache: &'a mut Cache,
    /// The code.
    pub code: &'a mut dyn Code,
    /// Where results go.
    pub sink: &'a mut dyn Sink,
}

impl Workspace<'_> {
    /// The basic block at `address`, for a plain walker.
    ///
    /// # Errors
    ///
    /// If its first instruction is missing or bad.
    #[inline]
    pub fn basic_block_at(
        &mut self,
        address: u64,
        isa: Isa,
        rules: &impl Rules,
    ) -> Result<BasicBlock, GapCause> {
        let node = self.node_at(address, isa, rules);
        self.cache.graph.visit(node, self.code, rules)?;
        Ok(self.cache.graph.basic_block(node))
    }

    /// Lends `work` what a protocol keeps in the cache for all its decoders, such as what it has worked out about the
    /// code, or room to work in. The cache holds one type at a time, and the protocol must bound its size.
    pub fn with_notes<N: Any + Default + Send + Sync, T>(
        &mut self,
        work: impl FnOnce(&mut N, &mut Self) -> T,
    ) -> T {
        let mut notes: Box<N> =
            self.cache.notes.take().and_then(|notes| notes.downcast().ok()).unwrap_or_default();
        let result = work(&mut notes, self);
        *self.cache.notes = Some(notes);
        result
    }

    /// Tells a counting sink how far flow has come, unless it has been told.
    #[inline]
    pub fn report_counted(&mut self) {
        self.cache.report_counted(self.sink);
    }

    #[inline]
    pub(super) fn node_at(&mut self, address: u64, isa: Isa, rules: &impl Rules) -> NodeId {
        if self.cache.is_full() {
            self.cache.make_room(self.sink);
        }
        self.cache.graph.node_at(CodeView::new(self.code.id(), isa, rules), pointer(address, isa))
    }
}

impl Drop for Workspace<'_> {
    #[inline]
    fn drop(&mut self) {
        // A sink that has panicked must not be called again.
        if self.cache.has_counts_due() && !std::thread::panicking() {
            self.cache.flush_counts(self.sink);
        }
    }
}
