//! Reduces the flow of a job to steps: all that can change a stack, each with its moment.

mod clock;
mod digester;
mod digests;
mod exceptions;
mod pending;
mod sink;
mod step;
mod stepper;

use std::ops::{ControlFlow, Range};
use std::sync::{Mutex, PoisonError};

use foldhash::HashSet;
use unspool_flow::{Cache, CacheGroup};
use unspool_recording::{Job, JobDecoder, Recording, Summary};

pub(super) use self::clock::TimeUse;
pub(crate) use self::digester::CallInstruction;
use self::digester::Digester;
use self::digests::{Digests, Packed};
use self::exceptions::{ExceptionSink, Exceptions};
pub(super) use self::pending::Steps;
use self::sink::StepperSink;
pub(super) use self::step::{Action, Inlining, Step, Target, Transfer};
use self::stepper::Stepper;
pub(super) use self::stepper::was_switched_out;
use super::chains::Chains;
use crate::functions::Catalog;

/// What all threads need to make steps.
#[derive(Clone, Copy)]
pub(super) struct StepSource<'a> {
    pub(super) recording: &'a Recording,
    pub(super) catalog: &'a Catalog,
    pub(super) chains: &'a Chains,
    pub(super) learnt: &'a Mutex<Vec<Learnt>>,
    pub(super) caches: &'a CacheGroup,
    /// Where to put those that are seen, if they are wanted.
    pub(super) calls: Option<&'a Mutex<HashSet<CallInstruction>>>,
    pub(super) has_inlined: bool,
    pub(super) timing: TimeUse,
    /// Without any, exception trace makes the stacks.
    pub(super) has_instructions: bool,
}

/// What one thread keeps from job to job.
pub(super) struct StepWorker<'a> {
    source: StepSource<'a>,
    digester: Digester<'a>,
    learnt: Learnt,
    pieces: Vec<Packed>,
}

/// What a thread has learnt of the code, which a thread of the next pass takes over.
#[derive(Default)]
pub(super) struct Learnt {
    cache: Cache,
    digests: Digests,
}

impl Drop for StepWorker<'_> {
    fn drop(&mut self) {
        self.source
            .learnt
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(std::mem::take(&mut self.learnt));
        if let Some((all, own)) = self.source.calls.zip(self.digester.calls.take()) {
            all.lock().unwrap_or_else(PoisonError::into_inner).extend(own);
        }
    }
}

/// A job whose steps are being made.
pub(super) struct JobSteps<'a> {
    decoder: JobDecoder<'a>,
    stepper: Stepper<'a>,
    exceptions: Option<Box<Exceptions>>,
}

impl<'a> StepWorker<'a> {
    pub(super) fn new(source: StepSource<'a>) -> StepWorker<'a> {
        let learnt = source.learnt.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let learnt =
            learnt.unwrap_or_else(|| Learnt { cache: source.caches.cache(), digests: Digests::default() });
        StepWorker { source, digester: Digester::new(source), learnt, pieces: Vec::new() }
    }

    pub(super) fn start(&self, job: Job<'a>) -> JobSteps<'a> {
        let recording = self.source.recording;
        JobSteps {
            decoder: recording.job_decoder(job),
            stepper: Stepper::new(recording, job, self.source.timing),
            exceptions: (!self.source.has_instructions).then(Box::default),
        }
    }

    /// The same with a window of time in place of the recording's selection.
    pub(super) fn start_within(&self, job: Job<'a>, window: Option<Range<u64>>) -> JobSteps<'a> {
        let mut steps = self.start(job);
        steps.stepper.window = window;
        steps
    }

    /// Gives `consume` steps until it has had enough, and a few more. Returns whether those were the last.
    pub(super) fn turn(
        &mut self,
        job: &mut JobSteps<'a>,
        mut consume: impl FnMut(Steps<'_>) -> ControlFlow<()>,
    ) -> bool {
        let mut sink = StepperSink {
            waiting: job.stepper.len(),
            stepper: &mut job.stepper,
            digests: &mut self.learnt.digests,
            digester: &mut self.digester,
            pieces: &mut self.pieces,
            consume: &mut consume,
            is_full: false,
        };
        let is_finished = match &mut job.exceptions {
            None => job.decoder.run(&mut self.learnt.cache, &mut sink),
            Some(known) => {
                let mut sink = ExceptionSink { known, steps: &mut sink };
                job.decoder.run(&mut self.learnt.cache, &mut sink).then(|| sink.finish()).is_some()
            }
        };
        let store = &self.learnt.digests.store;
        if is_finished {
            job.stepper.finish();
            _ = job.stepper.drain(store, consume);
        } else {
            // Another thread may take the next turn.
            job.stepper.do_without(store);
        }
        is_finished
    }
}

/// What a consumer of steps answers.
pub(super) fn enough_if(has_enough: bool) -> ControlFlow<()> {
    if has_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

impl JobSteps<'_> {
    pub(super) fn summary(&self) -> Summary {
        let mut summary = self.decoder.summary();
        summary.has_flow |= self.exceptions.as_ref().is_some_and(|exceptions| exceptions.is_seen);
        summary
    }

    /// The first time that the job has given.
    pub(super) fn first_time(&self) -> Option<u64> {
        self.stepper.first_time
    }
}
