//! The jobs of a listing, in the order in which they are needed.

use std::collections::BTreeSet;

use unspool_base::{Prefetcher, Producer};
use unspool_flow::CacheGroup;

use super::listing::Listing;
use super::plan::Job;
use super::running_job::RunningJob;
use super::summary::PartialSummary;
use super::worker::{Output, Worker};
use crate::Recording;

pub(super) struct Pool<'a, T> {
    recording: &'a Recording,
    /// With the time that each cannot precede, in order of that.
    pub(super) jobs: Vec<(u64, Job<'a>)>,
    pub(super) threads: usize,
    pub(super) caches: CacheGroup,
    /// How many have jobs.
    streams: usize,
    prefetcher: Prefetcher<Box<RunningJob<'a>>, Output<T>>,
}

/// Gives each job of a plan the time that its items cannot precede, and sorts them by that and then by stream.
pub(super) fn in_time_order(plan: Vec<Job<'_>>) -> Vec<(u64, Job<'_>)> {
    let mut jobs: Vec<(u64, Job<'_>)> = Vec::new();
    for job in plan {
        let earlier = jobs.last().filter(|(_, earlier)| earlier.stream.index() == job.stream.index());
        let time = earlier.map_or(0, |&(time, _)| time).max(job.time.or(job.fragment.rank).unwrap_or(0));
        jobs.push((time, job));
    }
    jobs.sort_by_key(|&(time, _)| time);
    jobs
}

impl<'a, T> Pool<'a, T> {
    /// One for all the selected trace.
    pub(super) fn new(recording: &'a Recording) -> Self {
        Pool::with_jobs(recording, in_time_order(recording.plan()))
    }

    /// One for some of the jobs that [`in_time_order`] gives.
    pub(super) fn with_jobs(recording: &'a Recording, jobs: Vec<(u64, Job<'a>)>) -> Self {
        let streams = jobs.iter().map(|(_, job)| job.stream.index()).collect::<BTreeSet<_>>().len();
        let threads = recording.thread_count(jobs.iter().map(|(_, job)| job));
        Pool {
            recording,
            prefetcher: Prefetcher::new(jobs.len(), threads),
            jobs,
            threads,
            caches: CacheGroup::new(threads),
            streams,
        }
    }

    /// The next output of a job in exchange for a used one, or `None` after its last. The reader works meanwhile.
    pub(super) fn next_output<L>(
        &self,
        job: usize,
        used: Output<T>,
        worker: &mut Worker<L>,
    ) -> Option<Output<T>>
    where
        L: Listing<Item = T>,
    {
        self.prefetcher.next_batch(job, used, &mut PoolWorker { pool: self, worker })
    }

    /// Works until the pool is closed.
    pub(super) fn help<L: Listing<Item = T>>(&self, mut worker: Worker<L>) -> PartialSummary {
        self.prefetcher.help(&mut PoolWorker { pool: self, worker: &mut worker });
        worker.summary
    }

    /// Closes the pool when it is dropped.
    pub(super) fn closer(&self) -> impl Drop {
        self.prefetcher.closer()
    }
}

struct PoolWorker<'p, 'a, L: Listing> {
    pool: &'p Pool<'a, L::Item>,
    worker: &'p mut Worker<L>,
}

impl<'a, L: Listing> Producer for PoolWorker<'_, 'a, L> {
    type Paused = Box<RunningJob<'a>>;
    type Batch = Output<L::Item>;

    fn turn(
        &mut self,
        job: usize,
        paused: Option<Self::Paused>,
        output: &mut Self::Batch,
    ) -> Option<Self::Paused> {
        let pool = self.pool;
        let mut running =
            paused.unwrap_or_else(|| Box::new(RunningJob::new(pool.recording, pool.jobs[job].1)));
        let is_finished = self.worker.turn(&mut running, pool.streams, output);
        // Many small outputs must not each keep the room of a full one.
        if output.items.len() < output.items.capacity() / 4 {
            output.items.shrink_to_fit();
        }
        (!is_finished).then_some(running)
    }

    fn bytes(output: &Self::Batch) -> usize {
        output.bytes()
    }
}
