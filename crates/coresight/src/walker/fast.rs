//! The fast walker: one lookup in the cache for each batch of atoms and the address after it.

use unspool_flow::engine::{
    BasicBlock, Batch, COUNTED, FastWalker, IN_ORDER, PackedOutcomes, SKIPPED, Workspace,
};
use unspool_flow::{Delivery, Depth};

use super::{Position, Walker};

/// A protocol's reader of atoms and addresses. Targets are pointers that suit the execution state.
pub(crate) trait BatchReader {
    type Outcomes: PackedOutcomes;

    /// Whether the decoder can return to its caller between two batches, when the sink is full.
    const CAN_PAUSE: bool;

    /// The next batch, which has an outcome at least, or `None` if something else comes first.
    fn peek(&mut self) -> Option<Batch<Self::Outcomes>>;

    /// Moves past the batch that was peeked last. Gives the cycle count that follows it, for a sink that wants time.
    fn advance(&mut self) -> Option<u32>;
}

/// Why [`Walker::follow`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Followed {
    /// Between batches: there are no more, or the sink is full or wants another delivery.
    All,
    /// Within the batch that was peeked last. So many of its outcomes, and its target, are for the plain walker.
    AllBut(u32),
}

impl Walker {
    /// Whether [`Walker::follow`] may be called: flow is known, and nothing waits to be reported.
    #[inline]
    pub(crate) fn can_follow(&self) -> bool {
        matches!(self.position, Position::At(_))
            && self.async_branch.is_none()
            && self.report.is_idle()
            && self.has_fast_walker()
            && !self.context.is_expired()
    }

    /// The pointer from which [`Walker::follow`] would start, if it may be called.
    pub(crate) fn follows_from(&self) -> Option<u64> {
        match self.position {
            Position::At(here) if self.can_follow() => Some(here),
            _ => None,
        }
    }

    /// The basic block at `pointer`, if it can be read.
    pub(crate) fn basic_block_at(&self, pointer: u64, workspace: &mut Workspace<'_>) -> Option<BasicBlock> {
        let (address, isa) = self.resolve(pointer);
        workspace.basic_block_at(address, isa, &self.rules).ok()
    }

    /// Whether the caller has asked for flow, and not for the plain walker's alone.
    #[inline]
    pub(crate) fn has_fast_walker(&self) -> bool {
        self.depth == Depth::Flow
    }

    /// The bits that no pointer has in the present execution state.
    pub(crate) fn foreign_bits(&self) -> u64 {
        if self.aarch64 { 1 } else { !0 << 32 }
    }

    /// Does what [`Walker::atom`] and [`Walker::address`] would do for each of `batches`.
    #[inline]
    pub(crate) fn follow<B: BatchReader>(
        &mut self,
        batches: &mut B,
        workspace: &mut Workspace<'_>,
    ) -> Followed {
        let delivery = workspace.sink.delivery();
        match delivery {
            Delivery::Counted if !self.rules.return_stack => {
                self.follow_with::<COUNTED, false, B>(batches, delivery, workspace)
            }
            Delivery::Counted => self.follow_with::<COUNTED, true, B>(batches, delivery, workspace),
            Delivery::Skipped => self.follow_with::<SKIPPED, true, B>(batches, delivery, workspace),
            _ => self.follow_with::<IN_ORDER, true, B>(batches, delivery, workspace),
        }
    }

    #[inline(never)]
    fn follow_with<const DELIVERY: u8, const RETURNS: bool, B: BatchReader>(
        &mut self,
        batches: &mut B,
        delivery: Delivery,
        workspace: &mut Workspace<'_>,
    ) -> Followed {
        let Position::At(here) = self.position else { return Followed::All };
        let (address, isa) = self.resolve(here);
        let mut fast =
            FastWalker::<DELIVERY, RETURNS>::new(workspace, &self.rules, &mut self.returns, address, isa);
        let mut followed = Followed::All;
        while let Some(batch) = batches.peek() {
            // Two copies, so that the next lookup does not wait to learn whether this one had a target.
            let result = match batch.target {
                Some(target) => fast.follow(Batch { target: Some(target), ..batch }),
                None => fast.follow(Batch { target: None, ..batch }),
            };
            if let Err(left) = result {
                followed = Followed::AllBut(left);
                break;
            }
            if let Some(cycles) = batches.advance() {
                let time = &mut self.context.time;
                super::count_cycles(time, cycles.into(), self.cycles_are_time);
                fast.report();
                fast.workspace.sink.time(*time);
                if fast.workspace.sink.delivery() != delivery {
                    break;
                }
            }
            if B::CAN_PAUSE && DELIVERY == IN_ORDER && fast.workspace.sink.is_full() {
                break;
            }
        }
        self.position = Position::At(fast.finish());
        followed
    }
}
