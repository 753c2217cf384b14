//! Blocks or taken branches in time order, with the gaps among them.

use unspool_flow::{Block, Event, Gap, Sink, TakenBranch, Thread, Time};
use unspool_input::Stream;
use unspool_recording::{Listing, Part, Recording, Summary};

use crate::origin::Origin;

/// What a table makes its rows of.
pub(super) trait Flow: Send + Sized {
    fn of_block(block: &Block) -> Option<Self>;

    fn of_event(_: &Event) -> Option<Self> {
        None
    }
}

impl Flow for Block {
    #[inline]
    fn of_block(block: &Block) -> Option<Block> {
        Some(*block)
    }
}

impl Flow for TakenBranch {
    #[inline]
    fn of_block(block: &Block) -> Option<TakenBranch> {
        TakenBranch::of_block(block)
    }

    fn of_event(event: &Event) -> Option<TakenBranch> {
        TakenBranch::of_event(event)
    }
}

pub(super) enum Item<F> {
    Flow(F),
    /// With the name of its cause.
    Gap(&'static str),
}

pub(super) fn for_each<F: Flow, E>(
    recording: &Recording,
    part: Part,
    wants_time: bool,
    mut visit: impl FnMut(Origin, &Item<F>) -> Result<(), E>,
) -> Result<Summary, E> {
    let new_listing = || Collector { wants_time, origin: Origin::default(), items: Vec::new() };
    recording.list_part(part, new_listing, |items| {
        items.iter().try_for_each(|(origin, item)| visit(*origin, item))
    })
}

struct Collector<F> {
    wants_time: bool,
    origin: Origin,
    items: Vec<(Origin, Item<F>)>,
}

impl<F: Flow> Sink for Collector<F> {
    #[inline]
    fn block(&mut self, block: &Block) {
        self.items.extend(F::of_block(block).map(|flow| (self.origin, Item::Flow(flow))));
    }

    fn event(&mut self, event: &Event) {
        self.items.extend(F::of_event(event).map(|flow| (self.origin, Item::Flow(flow))));
    }

    fn gap(&mut self, gap: &Gap) {
        self.items.push((self.origin, Item::Gap(gap.cause.name())));
    }

    fn thread(&mut self, thread: Option<Thread>) {
        self.origin.thread = thread;
    }

    fn wants_time(&self) -> bool {
        self.wants_time
    }

    fn time(&mut self, time: Time) {
        self.origin.time = time.ticks;
    }

    fn can_skip_to(&self, _: Time) -> bool {
        true
    }
}

impl<F: Flow> Listing for Collector<F> {
    type Item = (Origin, Item<F>);

    fn items(&mut self) -> &mut Vec<Self::Item> {
        &mut self.items
    }

    fn start(&mut self, stream: &Stream) {
        (self.origin.stream, self.origin.cpu) = (Some(stream.index() as u32), stream.cpu());
    }
}
