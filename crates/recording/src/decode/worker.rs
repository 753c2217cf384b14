//! A turn: one thread takes a job further until its listing has made enough items.

use unspool_flow::{Block, Cache, Delivery, Event, EventKind, Gap, Path, Sink, Thread, Time};

use super::listing::{Listing, Order};
use super::running_job::RunningJob;
use super::summary::PartialSummary;

/// The bytes of items after which a turn ends: few enough to be still in the processor's cache when written.
const TURN_BYTES: usize = 256 << 10;
/// The reader holds an output of each stream, so turns are shorter where there are very many, but not below a floor.
const MOST_HELD_BYTES: usize = 256 << 20;
const LEAST_TURN_BYTES: usize = 4 << 10;

/// The items of one turn.
pub(super) struct Output<T> {
    pub(super) items: Vec<T>,
    /// Pairs of an index into `items` and the time of the items from there on. The first index is 0.
    pub(super) marks: Vec<(usize, u64)>,
}

impl<T> Output<T> {
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.items) + size_of_val(&*self.marks)
    }
}

impl<T> Default for Output<T> {
    fn default() -> Self {
        Output { items: Vec::new(), marks: Vec::new() }
    }
}

/// What one thread keeps from turn to turn.
pub(super) struct Worker<L> {
    pub(super) listing: L,
    pub(super) summary: PartialSummary,
    cache: Cache,
}

impl<L: Listing> Worker<L> {
    pub(super) fn new(listing: L, cache: Cache) -> Self {
        Worker { listing, summary: PartialSummary::default(), cache }
    }

    /// Refills `output` from `running`, and returns whether that is finished. So many `streams` are being listed.
    pub(super) fn turn(
        &mut self,
        running: &mut RunningJob<'_>,
        streams: usize,
        output: &mut Output<L::Item>,
    ) -> bool {
        let Worker { listing, summary, cache } = self;
        let position = running.position;
        let wants_time = listing.wants_time();
        listing.start(running.job.stream);
        listing.thread(position.thread);
        if wants_time {
            listing.time(position.time);
        }
        let time = position.time.ticks.or(running.job.time).or(running.job.fragment.rank).unwrap_or(0);
        output.marks.clear();
        output.marks.push((0, time));
        let order = (streams > 1).then(|| listing.order());
        let room = (MOST_HELD_BYTES / streams).clamp(LEAST_TURN_BYTES, TURN_BYTES);
        let made = listing.items().len();
        let mut marks = TimeMarks { listing, marks: &mut output.marks, order, wants_time, time, made, room };
        let finished = running.run(cache, summary, &mut marks);
        listing.pause();
        output.items.clear();
        std::mem::swap(&mut output.items, listing.items());
        finished
    }
}

/// Notes the time of a listing's items, and says when there are enough of them.
struct TimeMarks<'a, L> {
    listing: &'a mut L,
    marks: &'a mut Vec<(usize, u64)>,
    /// `None` if there is only one stream.
    order: Option<Order>,
    wants_time: bool,
    time: u64,
    /// How many items there are.
    made: usize,
    /// The bytes of items at which the turn ends.
    room: usize,
}

impl<L: Listing> TimeMarks<'_, L> {
    #[inline]
    fn pass(&mut self, call: impl FnOnce(&mut L)) {
        call(self.listing);
        self.made = self.listing.items().len();
    }

    #[inline]
    fn mark(&mut self) {
        self.marks.pop_if(|&mut (start, _)| start == self.made);
        self.marks.push((self.made, self.time));
    }
}

impl<L: Listing> Sink for TimeMarks<'_, L> {
    fn block(&mut self, block: &Block) {
        self.pass(|listing| listing.block(block));
    }

    fn path(&mut self, path: &Path<'_>) {
        self.pass(|listing| listing.path(path));
    }

    fn event(&mut self, event: &Event) {
        // The same thread may be back after a time slice on another CPU.
        if event.kind == EventKind::Enable && self.order == Some(Order::Thread) {
            self.pass(L::pause);
            self.mark();
        }
        self.pass(|listing| listing.event(event));
    }

    fn gap(&mut self, gap: &Gap) {
        self.pass(|listing| listing.gap(gap));
    }

    fn thread(&mut self, thread: Option<Thread>) {
        self.pass(L::pause);
        if self.order.is_some() {
            self.mark();
        }
        self.pass(|listing| listing.thread(thread));
    }

    fn wants_time(&self) -> bool {
        self.wants_time || self.order.is_some()
    }

    fn time(&mut self, time: Time) {
        self.time = time.ticks.unwrap_or(self.time);
        // Arm gives the time at which a time slice begins only after its first events.
        let opens_slice = || self.marks.last().is_some_and(|&(start, _)| start == self.made);
        if self.order.is_some_and(|order| order == Order::Time || opens_slice()) {
            self.mark();
        }
        if self.wants_time {
            self.pass(|listing| listing.time(time));
        }
    }

    fn can_skip_to(&self, time: Time) -> bool {
        !self.wants_time || self.listing.can_skip_to(time)
    }

    fn is_full(&self) -> bool {
        self.made * size_of::<L::Item>() >= self.room
    }

    /// Never `Counted`: counts have no order, so they could not be merged by time.
    fn delivery(&self) -> Delivery {
        if self.listing.delivery() == Delivery::Skipped { Delivery::Skipped } else { Delivery::InOrder }
    }
}
