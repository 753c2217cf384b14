//! How often each block and each edge ran.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::{Block, CodeId, Delivery, Event, Gap, Sink};

/// A [`Sink`] that counts blocks and edges, by the decoders' fastest path.
///
/// It is complete whenever a decoder returns, unless the caller has called
/// [`Cache::defer_counts`](crate::Cache::defer_counts).
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Dense, since a block is large and fresh memory is slow.
    blocks: IndexMap<Block, Count, RandomState>,
    seam: Seam,
}

#[derive(Clone, Copy, Debug, Default)]
struct Count {
    ran: u64,
    /// How often flow broke off before the block's successor ran.
    cut_off: u64,
}

/// A branch, and the instruction that ran next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Edge {
    /// The address of the branch, taken or not.
    pub from: u64,
    /// The address of the next instruction.
    pub to: u64,
    /// The code that the branch was read from.
    pub code: CodeId,
    /// How often.
    pub count: u64,
}

/// How a part of a stream begins and ends. Its last branch makes an edge only if the next part's first
/// instruction follows it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seam {
    /// Whether a block came before any break in flow; `None` until either has.
    opens_with_flow: Option<bool>,
    last: Option<Block>,
}

impl Tally {
    /// A tally of nothing.
    pub fn new() -> Tally {
        Tally::default()
    }

    pub(crate) fn reserve(&mut self, blocks: usize) {
        self.blocks.reserve_exact(blocks);
    }

    /// Each distinct block with how often it ran, in no order.
    pub fn blocks(&self) -> impl Iterator<Item = (&Block, u64)> {
        self.blocks.iter().filter(|(_, count)| count.ran > 0).map(|(block, count)| (block, count.ran))
    }

    /// Each distinct edge, sorted. None spans a disable, an asynchronous branch or a gap, and the last
    /// branch of a trace makes none.
    pub fn edges(&self) -> Vec<Edge> {
        let edge = |(block, count): (&Block, &Count)| {
            let branch = block.branch()?;
            let cut_off = count.cut_off + u64::from(self.seam.last.as_ref() == Some(block));
            let count = count.ran.checked_sub(cut_off).filter(|&count| count > 0)?;
            Some(Edge { from: branch.from, to: branch.to?, code: block.code(), count })
        };
        let mut edges = Vec::with_capacity(self.blocks.len());
        edges.extend(self.blocks.iter().filter_map(edge));
        edges.sort_unstable_by_key(|edge| (edge.from, edge.to, edge.code));
        edges.dedup_by(|later, kept| {
            let same = (later.from, later.to, later.code) == (kept.from, kept.to, kept.code);
            kept.count += if same { later.count } else { 0 };
            same
        });
        edges
    }

    /// Says that the next block is not the successor of the last: another trace begins, or blocks are left out.
    pub fn break_flow(&mut self) {
        self.seam.opens_with_flow.get_or_insert(false);
        if let Some(block) = self.seam.last.take().filter(|block| block.branch().is_some()) {
            self.blocks.entry(block).or_default().cut_off += 1;
        }
    }

    /// Ends a part of a stream whose parts are counted in any order, by any tallies.
    pub fn take_seam(&mut self) -> Seam {
        std::mem::take(&mut self.seam)
    }

    /// Settles the edges between the parts of one stream, given all their seams in order.
    pub fn join(&mut self, seams: impl IntoIterator<Item = Seam>) {
        self.break_flow();
        for seam in seams {
            let Some(opens_with_flow) = seam.opens_with_flow else { continue };
            if !opens_with_flow {
                self.break_flow();
            }
            self.seam.last = seam.last;
        }
        self.break_flow();
    }

    /// Adds the counts of another tally.
    pub fn merge(&mut self, mut other: Tally) {
        other.break_flow();
        if self.blocks.len() < other.blocks.len() {
            std::mem::swap(&mut self.blocks, &mut other.blocks);
        }
        for (block, count) in other.blocks {
            let total = self.blocks.entry(block).or_default();
            total.ran += count.ran;
            total.cut_off += count.cut_off;
        }
    }
}

impl Sink for Tally {
    fn block(&mut self, block: &Block) {
        self.counted(block, 1);
        self.counted_up_to(block);
    }

    fn event(&mut self, event: &Event) {
        if event.kind.breaks_flow() {
            self.break_flow();
        }
    }

    fn gap(&mut self, _: &Gap) {
        self.break_flow();
    }

    fn delivery(&self) -> Delivery {
        Delivery::Counted
    }

    fn counted(&mut self, block: &Block, times: u64) {
        self.blocks.entry(*block).or_default().ran += times;
    }

    fn counted_up_to(&mut self, block: &Block) {
        self.seam.opens_with_flow.get_or_insert(true);
        self.seam.last = Some(*block);
    }
}
