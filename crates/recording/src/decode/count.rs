//! Counting, in which jobs can run in any order.

use unspool_base::{JobQueue, on_threads};
use unspool_flow::{Cache, CacheGroup, Seam, Tally};

use super::cycle_counter::CycleCounter;
use super::plan::Job;
use super::running_job::RunningJob;
use super::summary::{PartialSummary, Summary};
use crate::{Part, Recording};

/// The result of [`Recording::count`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Counts {
    /// How often each block and each edge ran.
    pub tally: Tally,
    /// The gaps, and how much was decoded.
    pub summary: Summary,
}

/// What has been counted of some jobs.
#[derive(Default)]
pub(super) struct PartialCounts {
    pub(super) tally: Tally,
    pub(super) cycles: u64,
    summary: PartialSummary,
    seams: Vec<(usize, Seam)>,
}

impl PartialCounts {
    pub(super) fn merge(mut self, other: PartialCounts) -> PartialCounts {
        self.tally.merge(other.tally);
        self.summary.merge(other.summary);
        self.cycles = self.cycles.saturating_add(other.cycles);
        self.seams.extend(other.seams);
        self
    }

    pub(super) fn finish(self) -> Counts {
        Counts { tally: self.tally, summary: self.summary.finish() }
    }
}

impl Recording {
    /// Counts the selected blocks and edges. This is the fastest way to decode.
    pub fn count(&self) -> Counts {
        self.count_all(&self.plan_for_counting(), false).finish()
    }

    /// The same for a part of the jobs. The blocks of all parts add up, but an edge from one to the next may be in neither.
    pub fn count_part(&self, part: Part) -> Counts {
        let jobs = self.plan_for_counting();
        self.count_all(&jobs[part.of(jobs.len())], false).finish()
    }

    /// Larger jobs than for a listing: no output waits in memory, and finding each cut costs a page fault.
    pub(super) fn plan_for_counting(&self) -> Vec<Job<'_>> {
        self.plan_in(self.job_bytes * 4)
    }

    /// Counts the blocks of some jobs and, if `wants_cycles`, the cycles that they took.
    pub(super) fn count_all(&self, jobs: &[Job<'_>], wants_cycles: bool) -> PartialCounts {
        let queue = JobQueue::new(jobs.len(), self.thread_count(jobs));
        let caches = CacheGroup::new(queue.threads());
        let work = |thread| {
            self.count_jobs(jobs, std::iter::from_fn(|| queue.next(thread)), caches.cache(), wants_cycles)
        };
        let parts = on_threads(queue.threads(), work);
        let mut counts = parts.into_iter().reduce(PartialCounts::merge).unwrap_or_default();
        let mut seams = std::mem::take(&mut counts.seams);
        seams.sort_unstable_by_key(|&(job, _)| job);
        for adjacent in seams.chunk_by(|&(earlier, _), &(later, _)| jobs[later].follows(&jobs[earlier])) {
            counts.tally.join(adjacent.iter().map(|&(_, seam)| seam));
        }
        counts
    }

    fn count_jobs(
        &self,
        jobs: &[Job<'_>],
        indices: impl Iterator<Item = usize>,
        mut cache: Cache,
        wants_cycles: bool,
    ) -> PartialCounts {
        let mut counts = PartialCounts::default();
        cache.defer_counts();
        for index in indices {
            let mut running = RunningJob::new(self, jobs[index]);
            if wants_cycles {
                let mut counter = CycleCounter::new(&mut counts.tally, self.selection());
                running.run(&mut cache, &mut counts.summary, &mut counter);
                counts.cycles = counts.cycles.saturating_add(counter.finish());
            } else {
                running.run(&mut cache, &mut counts.summary, &mut counts.tally);
            }
            counts.seams.push((index, counts.tally.take_seam()));
        }
        cache.into_tally(&mut counts.tally);
        counts
    }
}
