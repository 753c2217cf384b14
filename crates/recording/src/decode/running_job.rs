//! A job in progress, which any thread can take further.

use unspool_flow::{Cache, Chunk, Code, Decoder, Sink, Time, Trace};

use super::filter::{Filter, ThreadAndTime};
use super::plan::Job;
use super::summary::PartialSummary;
use crate::Recording;
use crate::program::fit::Fit;
use crate::program::scan::{Resumption, part_of};
use crate::program::{StreamCode, Versions};

pub(super) struct RunningJob<'a> {
    recording: &'a Recording,
    pub(super) job: Job<'a>,
    decoder: Box<dyn Decoder>,
    code: StreamCode<'a>,
    offset: u64,
    pub(super) position: ThreadAndTime,
    /// Whether the sink gets what is not selected, too.
    pub(super) passes_all: bool,
}

impl<'a> RunningJob<'a> {
    pub(super) fn new(recording: &'a Recording, job: Job<'a>) -> RunningJob<'a> {
        // A decoder takes offset 0 for the start of a trace, so it counts from the start of the fragment.
        let base = job.fragment.offsets().start;
        let mut part = part_of(job.fragment);
        part.start = job.start - base;
        part.next = job.next.map(|next| Chunk::new(next.offset - base, next.ticks));
        part.events_only = !recording.has_code();
        let fit = Fit::of(&recording.program, job.stream, job.fragment);
        RunningJob {
            recording,
            job,
            decoder: job.stream.trace_protocol().decoder(part),
            code: StreamCode::new(&recording.program, job.stream, job.fragment, Versions::Fitting(fit)),
            offset: job.start,
            passes_all: false,
            position: ThreadAndTime { thread: None, time: Time::new(job.time, 0) },
        }
    }

    /// Decodes no more than the first `size` bytes, as if the trace ended there.
    pub(super) fn run_start(
        mut self,
        size: u64,
        cache: &mut Cache,
        summary: &mut PartialSummary,
        sink: &mut impl Sink,
    ) {
        let bytes = self.job.fragment.read(self.offset..self.offset + size);
        let filter = &mut Filter::new(self.recording, &self.job, &mut self.position, summary, sink);
        self.decoder.push(&bytes, cache, &mut self.code, filter);
        self.decoder.finish(cache, &mut self.code, filter);
    }

    /// Decodes until the sink is full, and returns whether the job is finished.
    pub(super) fn run(
        &mut self,
        cache: &mut Cache,
        summary: &mut PartialSummary,
        sink: &mut impl Sink,
    ) -> bool {
        let RunningJob { recording, job, decoder, code, offset, position, passes_all } = self;
        let filter = &mut Filter::new(recording, job, position, summary, sink);
        filter.passes_all = *passes_all;
        while !decoder.is_done() {
            recording.stop_if_cancelled();
            let bytes = code.trace_at(*offset);
            if bytes.is_empty() {
                decoder.finish(cache, code, filter);
                // The last job reports the loss, though the one before can read this far too.
                if let (Some(cause), None) = (job.fragment.loss, job.next) {
                    filter.loss(cause, code.id(), Resumption::after(job.stream, job.fragment));
                }
                break;
            }
            *offset += decoder.push(bytes, cache, code, filter) as u64;
            if filter.is_full() && !decoder.is_done() {
                return false;
            }
        }
        job.fragment.release(job.offsets());
        summary.add_bytes(job.stream, job.size());
        recording.advance(job.size());
        true
    }
}
