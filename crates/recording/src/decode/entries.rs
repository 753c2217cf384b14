//! The plain loop over a recording.

use unspool_flow::{Block, Cache, Delivery, Event, Gap, Item, Sink, Thread, Time};
use unspool_input::Stream;

use super::listing::Listing;
use super::merge::Merge;
use super::pool::Pool;
use super::summary::Summary;
use super::worker::Worker;
use crate::Recording;

/// A block, an event or a gap, with where and when it happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// What happened.
    pub item: Item,
    /// The [`Stream::index`] of the trace that tells it.
    pub stream: usize,
    /// The thread, if it is known.
    pub thread: Option<Thread>,
    /// The latest time that the trace gave before it, in the recording's [`TimeUnit`](crate::TimeUnit).
    pub time: Option<u64>,
}

/// The iterator of [`Recording::entries`].
pub struct Entries<'a> {
    pool: Pool<'a, Entry>,
    merge: Merge<Entry>,
    worker: Worker<Collector>,
    /// In reverse.
    ready: Vec<Entry>,
}

#[derive(Default)]
pub(super) struct Collector {
    skips_blocks: bool,
    entries: Vec<Entry>,
    stream: usize,
    thread: Option<Thread>,
    time: Option<u64>,
}

impl Recording {
    /// The selected blocks, events and gaps in time order, decoded on the calling thread as they are asked for.
    pub fn entries(&self) -> Entries<'_> {
        let pool = Pool::new(self);
        Entries {
            merge: Merge::new(&pool),
            pool,
            worker: Worker::new(Collector::default(), Cache::new()),
            ready: Vec::new(),
        }
    }

    /// Calls `visit` with the same entries but for the blocks, decoded on all cores, until it fails.
    pub fn for_each_event<E>(&self, mut visit: impl FnMut(&Entry) -> Result<(), E>) -> Result<Summary, E> {
        self.list(Collector::of_events, |entries| entries.iter().try_for_each(&mut visit))
    }
}

impl Entries<'_> {
    /// What decoding has come across so far, which can be a little ahead of the last entry.
    pub fn summary(&self) -> Summary {
        self.worker.summary.finish()
    }
}

impl Iterator for Entries<'_> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        if self.ready.is_empty() {
            self.ready.extend(self.merge.next(&self.pool, &mut self.worker)?.0.iter().rev());
        }
        self.ready.pop()
    }
}

impl std::fmt::Debug for Entries<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Entries").finish_non_exhaustive()
    }
}

impl Collector {
    pub(super) fn of_events() -> Collector {
        Collector { skips_blocks: true, ..Collector::default() }
    }

    fn add(&mut self, item: Item) {
        self.entries.push(Entry { item, stream: self.stream, thread: self.thread, time: self.time });
    }
}

impl Sink for Collector {
    fn block(&mut self, block: &Block) {
        if !self.skips_blocks {
            self.add(Item::Block(*block));
        }
    }

    fn delivery(&self) -> Delivery {
        if self.skips_blocks { Delivery::Skipped } else { Delivery::InOrder }
    }

    fn event(&mut self, event: &Event) {
        self.add(Item::Event(*event));
    }

    fn gap(&mut self, gap: &Gap) {
        self.add(Item::Gap(*gap));
    }

    fn thread(&mut self, thread: Option<Thread>) {
        self.thread = thread;
    }

    fn wants_time(&self) -> bool {
        true
    }

    fn time(&mut self, time: Time) {
        self.time = time.ticks;
    }

    fn can_skip_to(&self, _: Time) -> bool {
        true
    }
}

impl Listing for Collector {
    type Item = Entry;

    fn items(&mut self) -> &mut Vec<Entry> {
        &mut self.entries
    }

    fn start(&mut self, stream: &Stream) {
        self.stream = stream.index();
    }
}
