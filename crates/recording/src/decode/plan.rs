//! Cutting the selected streams into jobs.

use std::ops::{Range, RangeInclusive};

use unspool_flow::{Chunk, GapCause, Thread};
use unspool_input::{Fragment, Stream, ThreadSource};
use unspool_sideband::Timeline;

use crate::{Recording, Selection};

/// Larger recordings get larger jobs, so that the plan does not grow with them.
const MOST_CUTS: u64 = 1 << 14;

/// A part of a fragment that one decoder handles: one chunk or more.
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    pub(crate) stream: &'a Stream,
    pub(crate) fragment: &'a Fragment,
    pub(crate) start: u64,
    pub(super) next: Option<Chunk>,
    /// The recording's time at the start, or as near before it as is known.
    pub(super) time: Option<u64>,
}

impl<'a> Job<'a> {
    /// The stream that it is part of.
    pub fn stream(&self) -> &'a Stream {
        self.stream
    }

    /// The fragment that it is part of.
    pub fn fragment(&self) -> &'a Fragment {
        self.fragment
    }

    /// The recording's time at its start, or as near before that as is known.
    pub fn start_time(&self) -> Option<u64> {
        self.time
    }

    /// The same of the job that flow runs on into.
    pub fn end_time(&self) -> Option<u64> {
        Some(self.stream.time_at(self.next?.ticks?))
    }

    /// Where it lies in its stream.
    pub fn offsets(&self) -> Range<u64> {
        self.start..self.next.map_or(self.fragment.offsets().end, |next| next.offset)
    }

    /// How many bytes of trace it has.
    pub fn size(&self) -> u64 {
        self.offsets().end - self.start
    }

    /// Whether flow can run from `earlier` straight into this one.
    pub fn follows(&self, earlier: &Job<'_>) -> bool {
        std::ptr::eq(self.fragment, earlier.fragment) && earlier.offsets().end == self.start
    }

    fn times(&self) -> Option<Range<u64>> {
        let end = self.end_time();
        self.time.map(|start| start..end.filter(|&end| end >= start).unwrap_or(u64::MAX).saturating_add(1))
    }
}

impl Recording {
    /// The jobs that the selection may match, stream by stream.
    pub(crate) fn plan(&self) -> Vec<Job<'_>> {
        self.plan_in(self.job_bytes)
    }

    /// The same with jobs of another size.
    pub(super) fn plan_in(&self, job_bytes: u64) -> Vec<Job<'_>> {
        let jobs = self.cut_into_jobs(self.selection(), job_bytes, |_| true);
        self.begin(jobs.iter().map(Job::size).sum());
        jobs
    }

    /// The jobs of a listing of which only the end is wanted. They grow with their distance from the end of their
    /// fragment, since finding each cut costs a page fault.
    pub(super) fn plan_for_end(&self) -> Vec<Job<'_>> {
        // With a selection, the end can be anywhere.
        let is_all = self.selection().time.is_none() && self.selection().admits_thread(None);
        let has_four_bits = |distance: usize| distance >> distance.trailing_zeros().min(31) < 16;
        self.cut_into_jobs(self.selection(), self.job_bytes, |distance| !is_all || has_four_bits(distance))
    }

    /// The jobs that a selection may match, stream by stream. The cuts between them depend on the trace alone.
    pub fn jobs(&self, selection: &Selection) -> Vec<Job<'_>> {
        let jobs = self.cut_into_jobs(selection, self.job_bytes, |_| true);
        // Looking for the cuts has brought most of the trace into memory.
        let firsts = jobs.iter().filter(|job| job.start == job.fragment.offsets().start);
        firsts.for_each(|job| job.fragment.release(job.fragment.offsets()));
        jobs
    }

    /// `keeps` says whether to cut at so many times `job_bytes` before the end of a fragment.
    fn cut_into_jobs(
        &self,
        selection: &Selection,
        job_bytes: u64,
        keeps: impl Fn(usize) -> bool,
    ) -> Vec<Job<'_>> {
        let total: u64 = self.streams().iter().map(Stream::size).sum();
        let mut jobs = Vec::new();
        for stream in self.streams().iter().filter(|stream| self.admits_stream(selection, stream)) {
            for fragment in stream.fragments() {
                cut(self.timeline(), stream, fragment, job_bytes.max(total / MOST_CUTS), &keeps, &mut jobs);
            }
        }
        jobs.retain(|job| self.may_match(selection, job));
        jobs
    }

    /// How many jobs the selected trace is cut into. No more threads than that can decode it.
    pub fn job_count(&self) -> usize {
        self.plan().len()
    }

    /// The times of the first and the last of the places where the selected trace is cut into jobs. All but a
    /// little of the trace lies between them.
    pub fn sync_times(&self) -> Option<RangeInclusive<u64>> {
        let jobs = self.plan();
        let times = || jobs.iter().filter_map(|job| job.time);
        Some(times().min()?..=times().max()?)
    }

    /// Whether the selection may admit any of a stream.
    pub fn is_selected(&self, stream: &Stream) -> bool {
        self.admits_stream(self.selection(), stream)
    }

    /// Whether the selection may admit any of a job, which can be of another selection.
    pub fn is_job_selected(&self, job: &Job<'_>) -> bool {
        self.is_selected(job.stream) && self.may_match(self.selection(), job)
    }

    fn admits_stream(&self, selection: &Selection, stream: &Stream) -> bool {
        let admits_owner = |tid| {
            let thread = self.timeline().thread(tid, 0).map(|thread| thread.id);
            thread.is_none() || selection.admits_thread(thread)
        };
        selection.admits_cpu(stream.cpu())
            && selection.admits_buffer(stream.buffer())
            && selection.admits_trace_id(stream.trace_id())
            && (!selection.messages_only || stream.trace_protocol().instruction_sets().is_empty())
            && stream.tid().is_none_or(admits_owner)
    }

    fn may_match(&self, selection: &Selection, job: &Job<'_>) -> bool {
        let Some(times) = job.times() else { return true };
        if selection
            .time
            .as_ref()
            .is_some_and(|wanted| times.end <= wanted.start || wanted.end <= times.start)
        {
            return false;
        }
        let ThreadSource::Cpu(cpu) = job.stream.thread_source() else { return true };
        if selection.admits_thread(None) || job.stream.sideband_clock().is_none() {
            return true;
        }
        let is_unknown_or_selected =
            |thread: Option<Thread>| thread.is_none() || selection.admits_thread(thread);
        self.threads_on(cpu, times.start..=times.end - 1).any(is_unknown_or_selected)
    }

    /// A selected thread that may have run in a gap of `stream`, though another ran when it began.
    pub(super) fn selected_thread_in(
        &self,
        stream: &Stream,
        cause: GapCause,
        times: RangeInclusive<u64>,
    ) -> Option<Thread> {
        let is_selected = |thread: &Thread| self.selection().admits_thread(Some(*thread));
        let any_selected = || self.timeline().threads().map(|thread| thread.id).find(is_selected);
        let may_hide_any = cause.loses_packets() || cause == GapCause::UnknownThread;
        match stream.thread_source() {
            ThreadSource::Cpu(cpu) if stream.sideband_clock().is_some() && *times.end() != u64::MAX => {
                self.threads_on(cpu, times).find_map(|thread| match thread {
                    Some(thread) if is_selected(&thread) => Some(thread),
                    None if may_hide_any => any_selected(),
                    _ => None,
                })
            }
            ThreadSource::Thread(_) => None,
            _ if may_hide_any => any_selected(),
            _ => None,
        }
    }

    /// The threads whose flow a decoder can report between two times, with `None` where that is not known.
    fn threads_on(&self, cpu: u32, times: RangeInclusive<u64>) -> impl Iterator<Item = Option<Thread>> {
        let timeline = self.timeline();
        let first = timeline.running(cpu, *times.start());
        let slices = std::iter::successors(Some(first), move |slice| {
            (slice.until <= *times.end() && slice.until != u64::MAX)
                .then(|| timeline.running(cpu, slice.until))
        });
        slices.map(|slice| if slice.records_lost { None } else { slice.thread.or(slice.next) })
    }
}

fn cut<'a>(
    timeline: &Timeline,
    stream: &'a Stream,
    fragment: &'a Fragment,
    size: u64,
    keeps: impl Fn(usize) -> bool,
    jobs: &mut Vec<Job<'a>>,
) {
    let protocol = stream.trace_protocol();
    let offsets = fragment.offsets();
    let window = |from: u64| {
        let bytes = fragment.bytes_at(from);
        &bytes[..bytes.len().min(size as usize)]
    };
    let time = |ticks: Option<u64>| ticks.map(|ticks| stream.time_at(ticks));
    let first_time = time(protocol.first_ticks(window(offsets.start), fragment.reference));
    let mut job = Job { stream, fragment, start: offsets.start, next: None, time: first_time };
    let end = offsets.end;
    let chunks = offsets
        .step_by(size as usize)
        .skip(1)
        .filter(|from| keeps(((end - from) / size) as usize))
        .filter_map(|from| protocol.find_chunk(window(from), from, fragment.reference));
    for next in chunks.filter(|chunk| !is_inside_switch(timeline, stream, time(chunk.ticks))) {
        jobs.push(Job { next: Some(next), ..job });
        job.start = next.offset;
        job.time = time(next.ticks);
    }
    jobs.push(job);
}

/// Between a switch out and a switch in, only the flow so far tells whether `__switch_to` has run.
fn is_inside_switch(timeline: &Timeline, stream: &Stream, time: Option<u64>) -> bool {
    let (ThreadSource::Cpu(cpu), Some(time)) = (stream.thread_source(), time) else { return false };
    let running = timeline.running(cpu, time);
    stream.traces_kernel()
        && stream.sideband_clock().is_some()
        && running.thread.is_none()
        && running.next.is_some()
}
