//! Adds up the cycles in which the selected instructions ran.

use unspool_flow::{Block, Delivery, Event, EventKind, Gap, Sink, Tally, Thread, Time};

use crate::Selection;

/// Counts the cycles of one job, and passes its flow on to a tally.
///
/// The cycle counter of Intel PT also runs while tracing is disabled, and a gap is reported only at its end. So cycles
/// are pending until what follows shows whether they passed in flow.
pub(super) struct CycleCounter<'a> {
    tally: &'a mut Tally,
    selection: &'a Selection,
    thread: Option<Thread>,
    /// The reading of the cycle counter at the latest time.
    reading: u64,
    /// Whether the job's first sync point has passed.
    has_begun: bool,
    /// Whether there has been a block since flow last stopped.
    is_flowing: bool,
    pending: u64,
    counted: u64,
}

impl<'a> CycleCounter<'a> {
    pub(super) fn new(tally: &'a mut Tally, selection: &'a Selection) -> Self {
        CycleCounter {
            tally,
            selection,
            thread: None,
            reading: 0,
            has_begun: false,
            is_flowing: false,
            pending: 0,
            counted: 0,
        }
    }

    /// The cycles of the job.
    pub(super) fn finish(mut self) -> u64 {
        self.end_flow();
        self.counted
    }

    #[inline]
    fn flow(&mut self) {
        self.has_begun = true;
        self.is_flowing = true;
        self.counted = self.counted.saturating_add(std::mem::take(&mut self.pending));
    }

    /// The last cycles count though no block follows them: an Arm cycle count comes after its instructions.
    fn end_flow(&mut self) {
        if self.is_flowing {
            self.flow();
        }
        self.discard();
    }

    fn discard(&mut self) {
        self.is_flowing = false;
        self.pending = 0;
    }
}

impl Sink for CycleCounter<'_> {
    fn block(&mut self, block: &Block) {
        self.flow();
        self.tally.block(block);
    }

    fn event(&mut self, event: &Event) {
        match event.kind {
            EventKind::Disable { .. } => self.end_flow(),
            EventKind::Enable | EventKind::Overflow => self.discard(),
            // A CYC in the PSB+ at which a job starts is for the job before, which reads that PSB+ too.
            EventKind::Sync if !self.has_begun => {
                self.has_begun = true;
                self.discard();
            }
            _ => {}
        }
        self.tally.event(event);
    }

    fn gap(&mut self, gap: &Gap) {
        self.discard();
        self.tally.gap(gap);
    }

    fn thread(&mut self, thread: Option<Thread>) {
        self.thread = thread;
    }

    fn wants_time(&self) -> bool {
        true
    }

    fn time(&mut self, time: Time) {
        if self.selection.admits_thread(self.thread) && self.selection.admits_time(time.ticks) {
            self.pending = self.pending.saturating_add(time.cycles.wrapping_sub(self.reading));
        } else {
            // Events that are not selected never arrive: neither the first sync point, nor an enable.
            self.has_begun = true;
            if !self.is_flowing {
                self.pending = 0;
            }
        }
        self.reading = time.cycles;
    }

    /// The decoder's sink pauses at each edge of the selected time.
    fn can_skip_to(&self, _: Time) -> bool {
        true
    }

    fn delivery(&self) -> Delivery {
        self.tally.delivery()
    }

    fn counted(&mut self, block: &Block, times: u64) {
        self.tally.counted(block, times);
    }

    fn counted_up_to(&mut self, block: &Block) {
        self.flow();
        self.tally.counted_up_to(block);
    }
}
