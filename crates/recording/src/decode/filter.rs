//! What stands between a decoder and the caller's sink.

use unspool_flow::{Block, CodeId, Delivery, Event, Gap, GapCause, Path, Paths, Sink, Thread, Time};
use unspool_input::{Fragment, Stream};

use super::plan::Job;
use super::summary::PartialSummary;
use crate::Recording;
use crate::program::scan::Resumption;

/// The thread and the time that a job has reached, with the time in the recording's unit.
#[derive(Clone, Copy)]
pub(super) struct ThreadAndTime {
    pub(super) thread: Option<Thread>,
    pub(super) time: Time,
}

/// Converts times and offsets, applies the selection, and notes what the summary needs.
pub(super) struct Filter<'a, S> {
    recording: &'a Recording,
    stream: &'a Stream,
    fragment: &'a Fragment,
    /// The offset in the stream from which the decoder counts.
    base: u64,
    /// The time that the job's instructions have before its first timestamp.
    start_time: Option<u64>,
    position: &'a mut ThreadAndTime,
    summary: &'a mut PartialSummary,
    sink: &'a mut S,
    sink_wants_time: bool,
    is_stream_selected: bool,
    selected: bool,
    /// Whether the sink gets what is not selected, too.
    pub(super) passes_all: bool,
    /// The cause of the latest loss that the decoder was told of.
    pub(super) lost_as: GapCause,
}

impl<'a, S: Sink> Filter<'a, S> {
    pub(super) fn new(
        recording: &'a Recording,
        job: &Job<'a>,
        position: &'a mut ThreadAndTime,
        summary: &'a mut PartialSummary,
        sink: &'a mut S,
    ) -> Self {
        let sink_wants_time = sink.wants_time();
        let mut filter = Filter {
            recording,
            stream: job.stream,
            fragment: job.fragment,
            base: job.fragment.offsets().start,
            start_time: job.time.filter(|_| !job.stream.trace_protocol().instruction_sets().is_empty()),
            position,
            summary,
            sink,
            sink_wants_time,
            is_stream_selected: recording.is_selected(job.stream),
            selected: false,
            passes_all: false,
            lost_as: GapCause::LostTrace,
        };
        filter.select();
        filter
    }

    #[inline]
    fn select(&mut self) {
        let selection = self.recording.selection();
        self.selected = self.is_stream_selected
            && selection.admits_thread(self.position.thread)
            && selection.admits_time(self.position.time.ticks);
    }

    #[inline]
    fn convert(&self, time: Time) -> Time {
        // Cycle counts can come before the first timestamp.
        let unchanged = || self.start_time.filter(|&start| self.position.time.ticks == Some(start));
        Time::new(time.ticks.map(|ticks| self.stream.time_at(ticks)).or_else(unchanged), time.cycles)
    }

    /// Whether no edge of the selected time lies between now and a later time.
    #[inline]
    fn is_on_same_side(&self, later: Time) -> bool {
        self.recording.selection().time.as_ref().is_none_or(|wanted| {
            let side = |time: Time| time.ticks.map(|ticks| (ticks >= wanted.start, ticks >= wanted.end));
            side(self.position.time) == side(later)
        })
    }

    /// Reports the trace that is missing after the fragment, with all that cannot be decoded after that.
    pub(super) fn loss(&mut self, cause: GapCause, code: CodeId, resumption: Resumption) {
        let mut gap = Gap::new(cause, self.fragment.offsets().end, None, code);
        gap.end_offset = resumption.offset;
        gap.time = self.position.time.ticks;
        self.report_gap(gap, resumption.time);
    }

    /// Passes on a gap that ends at the time `end`, if it may hide any of the selection.
    fn report_gap(&mut self, mut gap: Gap, end: Option<u64>) {
        let times = gap.time.unwrap_or(0)..=end.unwrap_or(u64::MAX);
        let selection = self.recording.selection();
        let is_in_time = selection
            .time
            .as_ref()
            .is_none_or(|wanted| wanted.start <= *times.end() && *times.start() < wanted.end);
        let is_own = is_in_time && selection.admits_thread(self.position.thread);
        let hidden = if is_in_time && !is_own {
            self.recording.selected_thread_in(self.stream, gap.cause, times)
        } else {
            None
        };
        if !self.sink_wants_time {
            gap.time = None;
        }
        if self.is_stream_selected && (is_own || hidden.is_some()) {
            self.summary.add_gap(self.recording, self.stream, &gap);
        }
        if is_own || self.passes_all {
            self.sink.gap(&gap);
        } else if hidden.is_some() {
            self.sink.thread(hidden);
            self.sink.gap(&gap);
            self.sink.thread(self.position.thread);
        }
    }
}

impl<S: Sink> Sink for Filter<'_, S> {
    fn block(&mut self, block: &Block) {
        self.summary.has_flow |= self.selected;
        if self.selected || self.passes_all {
            self.sink.block(block);
        }
    }

    fn event(&mut self, event: &Event) {
        self.summary.events += u64::from(self.selected);
        if self.selected || self.passes_all {
            let mut event = *event;
            event.offset += self.base;
            self.sink.event(&event);
        }
    }

    fn gap(&mut self, gap: &Gap) {
        let mut gap = *gap;
        gap.cause = if gap.cause == GapCause::LostTrace {
            self.lost_as
        } else {
            self.recording.program.cause_of(&gap)
        };
        gap.offset += self.base;
        gap.end_offset += self.base;
        gap.time = gap.time.map(|ticks| self.stream.time_at(ticks));
        self.report_gap(gap, self.position.time.ticks);
    }

    fn thread(&mut self, thread: Option<Thread>) {
        self.position.thread = thread;
        self.select();
        self.sink.thread(thread);
    }

    fn wants_time(&self) -> bool {
        // The times of a gap say which threads it may hide.
        let selection = self.recording.selection();
        self.sink_wants_time || selection.time.is_some() || !selection.admits_thread(None)
    }

    fn time(&mut self, time: Time) {
        self.position.time = self.convert(time);
        if self.recording.selection().time.is_some() {
            self.select();
        }
        if self.sink_wants_time {
            self.sink.time(self.position.time);
        }
    }

    fn can_skip_to(&self, time: Time) -> bool {
        let time = self.convert(time);
        self.is_on_same_side(time) && (!self.sink_wants_time || self.sink.can_skip_to(time))
    }

    fn is_full(&self) -> bool {
        self.sink.is_full()
    }

    fn delivery(&self) -> Delivery {
        if self.selected || self.passes_all { self.sink.delivery() } else { Delivery::Skipped }
    }

    fn paths(&mut self, paths: &mut Paths<'_>) {
        if let Some(last) = paths.stamps.last().map(|stamp| self.convert(stamp.time)) {
            if !self.is_on_same_side(last) {
                return paths.deliver(self);
            }
            if !self.sink_wants_time {
                paths.stamps = &mut [];
            }
            paths.stamps.iter_mut().for_each(|stamp| stamp.time = self.convert(stamp.time));
            self.position.time = last;
        }
        self.summary.has_flow |= self.selected;
        self.sink.paths(paths);
    }

    fn path(&mut self, path: &Path<'_>) {
        self.summary.has_flow |= self.selected;
        self.sink.path(path);
    }

    fn counted(&mut self, block: &Block, times: u64) {
        self.sink.counted(block, times);
    }

    fn counted_up_to(&mut self, block: &Block) {
        self.summary.has_flow |= self.selected;
        self.sink.counted_up_to(block);
    }
}
