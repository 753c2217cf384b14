//! What a decoder reports to.

use crate::{Block, Event, Gap, Path, Paths, Thread};

/// Receives what a decoder finds, in the order in which it happened.
///
/// Only [`Sink::block`] is required. A `Vec<Item>` collects everything, and a [`Tally`](crate::Tally) counts.
#[allow(unused_variables)]
pub trait Sink {
    /// Some instructions ran.
    fn block(&mut self, block: &Block);

    /// Something other than plain flow happened.
    fn event(&mut self, event: &Event) {}

    /// Whether [`Sink::event`] must get every event. Without, a decoder leaves out those that cost it time.
    fn wants_events(&self) -> bool {
        true
    }

    /// Flow was lost for a while.
    fn gap(&mut self, gap: &Gap) {}

    /// What follows ran in another thread.
    fn thread(&mut self, thread: Option<Thread>) {}

    /// Whether to call [`Sink::time`]. Decoding is faster without.
    fn wants_time(&self) -> bool {
        false
    }

    /// What follows happened at `time` or soon after.
    fn time(&mut self, time: Time) {}

    /// Whether a decoder may leave out some of the times before `time`, while blocks do not arrive in order. That is
    /// much faster. The sink still gets the last time before each call of another kind.
    fn can_skip_to(&self, time: Time) -> bool {
        false
    }

    /// Whether the decoder should return to its caller, without consuming more trace.
    fn is_full(&self) -> bool {
        false
    }

    /// How cached blocks should arrive. The answer may change after any call but those for blocks.
    fn delivery(&self) -> Delivery {
        Delivery::InOrder
    }

    /// Some paths ran. Unless a sink takes them whole, which is faster, they go to [`Sink::path`] and their times to
    /// [`Sink::time`].
    fn paths(&mut self, paths: &mut Paths<'_>) {
        paths.deliver(self);
    }

    /// The blocks of a path ran. With a [`BlockMemo`](crate::BlockMemo), work is done once a block.
    fn path(&mut self, path: &Path<'_>) {
        path.blocks().for_each(|block| self.block(&block));
    }

    /// With [`Delivery::Counted`]: a block ran so many times, besides those given to [`Sink::block`].
    fn counted(&mut self, block: &Block, times: u64) {
        (0..times).for_each(|_| self.block(block));
    }

    /// With [`Delivery::Counted`]: blocks were counted just now, and this was the last of them.
    fn counted_up_to(&mut self, block: &Block) {}
}

/// How a [`Sink`] wants the blocks that a decoder finds in its cache. The rest always go to [`Sink::block`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// As they run, through [`Sink::path`].
    InOrder,
    /// As totals, through [`Sink::counted`], which is many times faster. They arrive before the decoder returns,
    /// unless the caller has called [`Cache::defer_counts`](crate::Cache::defer_counts).
    Counted,
    /// Not at all.
    Skipped,
}

/// How much a decoder works out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Depth {
    /// Blocks and events.
    #[default]
    Flow,
    /// The same, a block at a time with no cached paths: the slow reference for [`Depth::Flow`].
    PlainFlow,
    /// Only events. No code is read.
    Events,
}

/// A moment in a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Time {
    /// The trace's clock, such as the TSC, once the trace has given it.
    pub ticks: Option<u64>,
    /// Core cycles since decoding began, if the trace counts them; otherwise 0.
    pub cycles: u64,
}

impl Time {
    /// The moment at `ticks` and `cycles`.
    pub fn new(ticks: Option<u64>, cycles: u64) -> Time {
        Time { ticks, cycles }
    }
}

/// One thing that a decoder found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Item {
    /// Instructions ran.
    Block(Block),
    /// Something else happened.
    Event(Event),
    /// Flow was lost.
    Gap(Gap),
}

impl Sink for Vec<Item> {
    fn block(&mut self, block: &Block) {
        self.push(Item::Block(*block));
    }

    fn event(&mut self, event: &Event) {
        self.push(Item::Event(*event));
    }

    fn gap(&mut self, gap: &Gap) {
        self.push(Item::Gap(*gap));
    }
}
