//! Decodes jobs in parallel, each with no knowledge of the others.

use std::sync::atomic::{AtomicUsize, Ordering};

use unspool_base::{JobQueue, on_threads};
use unspool_recording::{Job, Summary};

use super::summary::{StaySummary, Summariser};
use super::{Index, MAX_SIZE};
use crate::stacks::legs::{LegObserver, SKETCH_BYTES, Sketch};
use crate::stacks::steps::{StepWorker, enough_if};

/// How an index gets its first pass.
pub(crate) enum FirstPass<O: LegObserver> {
    /// By decoding, with sketches for as many of the jobs as fit in about `room` bytes.
    Due { room: usize },
    /// From other processes, with a summary for each job.
    #[cfg_attr(not(feature = "sums"), expect(dead_code))]
    Done(Vec<JobSummary>, Sketched<O>),
}

impl<O: LegObserver> Default for FirstPass<O> {
    fn default() -> FirstPass<O> {
        FirstPass::Due { room: SKETCH_BYTES }
    }
}

#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct JobSummary {
    pub(super) stays: Vec<StaySummary>,
    pub(super) first_time: Option<u64>,
    /// Its gaps name code by ids that hold only in the process that decoded it.
    #[cfg_attr(feature = "sums", serde(skip))]
    pub(super) summary: Summary,
}

/// What observers have made of the first pass.
pub(crate) struct Sketched<O: LegObserver> {
    pub(in crate::stacks) observers: Vec<O>,
    /// By job. The observers have seen just the jobs that have one.
    pub(in crate::stacks) sketches: Vec<Option<Sketch<O::Aside>>>,
}

impl<'a> Index<'a> {
    /// Gives `None` if the summaries are past the limit.
    pub(super) fn summarise<O: LegObserver>(
        &self,
        jobs: &[Job<'a>],
        room: usize,
        new_observer: impl Fn() -> O + Sync,
    ) -> Option<(Vec<JobSummary>, Sketched<O>)> {
        let can_sketch = !self.options.inlined && self.recording.selection().time.is_none();
        self.recording.expect_jobs(jobs);
        let queue = JobQueue::new(jobs.len(), self.recording.thread_count(jobs));
        let (size, sketched) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let shares = on_threads(queue.threads(), |thread| {
            let mut worker = StepWorker::new(self.source());
            let mut summariser = Summariser::new(self.source(), new_observer());
            let mut share = Vec::new();
            while let Some(number) = queue.next(thread) {
                let job = jobs[number];
                let has_room = can_sketch && sketched.load(Ordering::Relaxed) < room;
                summariser.sketch =
                    (has_room && self.recording.is_selected(job.stream())).then(Sketch::default);
                let mut steps = worker.start(job);
                let mut is_too_large = false;
                worker.turn(&mut steps, |steps| {
                    summariser.play(steps);
                    if let more @ 1.. = std::mem::take(&mut summariser.size) {
                        is_too_large = size.fetch_add(more, Ordering::Relaxed) + more > MAX_SIZE;
                    }
                    enough_if(is_too_large)
                });
                if is_too_large {
                    return None;
                }
                let mut sketch = summariser.sketch.take();
                sketched.fetch_add(sketch.as_mut().map_or(0, Sketch::finish::<O>), Ordering::Relaxed);
                let stays = std::mem::take(&mut summariser.stays);
                let summary = JobSummary { stays, first_time: steps.first_time(), summary: steps.summary() };
                share.push((number, (summary, sketch)));
            }
            Some((share, summariser.watchers.observer))
        });
        let (shares, observers): (Vec<_>, _) = shares.into_iter().collect::<Option<_>>()?;
        let mut jobs: Vec<_> = shares.into_iter().flatten().collect();
        jobs.sort_unstable_by_key(|&(number, _)| number);
        let (summaries, sketches) = jobs.into_iter().map(|(_, job)| job).unzip();
        Some((summaries, Sketched { observers, sketches }))
    }
}
