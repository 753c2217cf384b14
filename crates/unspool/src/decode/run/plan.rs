//! Cutting the selected streams into jobs.

use std::ops::{Range, RangeInclusive};

use unspool_flow::Chunk;

use crate::decode::program::{ThreadSource, View};
use crate::decode::stream::Stretch;
use crate::decode::{Recording, Stream};

/// Larger recordings get larger jobs, so that the plan does not grow with them.
const MOST_CUTS: u64 = 1 << 14;

/// A part of a stretch that one decoder handles.
#[derive(Clone, Copy)]
pub(in crate::decode) struct Job<'a> {
    pub(in crate::decode) stream: &'a Stream,
    pub(in crate::decode) stretch: &'a Stretch,
    pub(in crate::decode) start: u64,
    pub(super) next: Option<Chunk>,
    /// The recording's time at the start, or as near before it as is known.
    pub(super) time: Option<u64>,
}

impl Job<'_> {
    pub(in crate::decode) fn offsets(&self) -> Range<u64> {
        self.start..self.next.map_or(self.stretch.offsets().end, |next| next.offset)
    }

    pub(super) fn size(&self) -> u64 {
        self.offsets().end - self.start
    }

    /// Whether flow can run from `earlier` straight into this one.
    pub(super) fn follows(&self, earlier: &Job<'_>) -> bool {
        std::ptr::eq(self.stretch, earlier.stretch) && earlier.offsets().end == self.start
    }

    fn times(&self) -> Option<Range<u64>> {
        let end = self.next.and_then(|next| next.ticks).map(|ticks| self.stream.time_at(ticks));
        self.time.map(|start| start..end.filter(|&end| end >= start).unwrap_or(u64::MAX).saturating_add(1))
    }
}

impl Recording {
    /// The jobs that the selection may match, stream by stream.
    pub(in crate::decode) fn plan(&self) -> Vec<Job<'_>> {
        self.plan_in(self.job_bytes)
    }

    /// The same with jobs of another size.
    pub(super) fn plan_in(&self, job_bytes: u64) -> Vec<Job<'_>> {
        let total: u64 = self.streams().iter().map(Stream::size).sum();
        let mut jobs = Vec::new();
        for stream in self.streams().iter().filter(|stream| self.is_selected(stream)) {
            for stretch in &stream.stretches {
                cut(stream, stretch, job_bytes.max(total / MOST_CUTS), &mut jobs);
            }
        }
        jobs.retain(|job| self.may_match(job));
        self.begin(jobs.iter().map(Job::size).sum());
        jobs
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
        let selection = self.selection();
        let admits_owner = |tid| {
            let thread = self.timeline().thread(tid, 0).map(|thread| thread.id);
            thread.is_none() || selection.admits_thread(thread)
        };
        selection.admits_cpu(stream.cpu)
            && selection.admits_buffer(stream.buffer())
            && selection.admits_trace_id(stream.trace_id)
            && stream.tid.is_none_or(admits_owner)
    }

    fn may_match(&self, job: &Job<'_>) -> bool {
        let (selection, Some(times)) = (self.selection(), job.times()) else { return true };
        if selection
            .time
            .as_ref()
            .is_some_and(|wanted| times.end <= wanted.start || wanted.end <= times.start)
        {
            return false;
        }
        let View::Timeline(ThreadSource::Cpu(cpu)) = job.stream.view else { return true };
        if selection.admits_thread(None) || job.stream.clock.is_none() {
            return true;
        }
        let mut time = times.start;
        while time < times.end {
            let running = self.timeline().running(cpu, time);
            let thread = running.thread.or(running.next);
            if thread.is_none() || selection.admits_thread(thread) {
                return true;
            }
            time = running.until;
        }
        false
    }
}

fn cut<'a>(stream: &'a Stream, stretch: &'a Stretch, size: u64, jobs: &mut Vec<Job<'a>>) {
    let (codec, offsets) = (stream.codec.for_stretch(stretch, true), stretch.offsets());
    let window = |from: u64| {
        let bytes = stretch.bytes_at(from);
        &bytes[..bytes.len().min(size as usize)]
    };
    let time = |ticks: Option<u64>| ticks.map(|ticks| stream.time_at(ticks));
    let first_time = time(codec.first_ticks(window(offsets.start)));
    let mut job = Job { stream, stretch, start: offsets.start, next: None, time: first_time };
    for next in offsets.step_by(size as usize).skip(1).filter_map(|from| codec.find_chunk(window(from), from))
    {
        jobs.push(Job { next: Some(next), ..job });
        (job.start, job.time) = (next.offset, time(next.ticks));
    }
    jobs.push(job);
}
