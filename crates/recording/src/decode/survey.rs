//! Which modules ran, in a time that does not grow with the trace.

use unspool_flow::{Cache, Tally};

use super::plan::Job;
use super::running_job::RunningJob;
use super::summary::PartialSummary;
use crate::{Module, Recording};

/// Of a larger trace, about this many jobs' worth is decoded: 32 MiB.
const MOST_JOBS: u64 = 512;

impl Recording {
    /// Whether the selected trace enters each of [`Recording::modules`], be its code found or missing.
    ///
    /// Of more than 32 MiB of trace, only a sample of that size is decoded. The answer is then `None` for a module
    /// that the sample does not enter, as it is for a snapshot's missing dump, and for trace with no instructions.
    pub fn modules_that_ran(&self) -> Vec<Option<bool>> {
        let jobs = self.plan();
        let size: u64 = jobs.iter().map(Job::size).sum();
        let step = size.div_ceil(MOST_JOBS * self.job_bytes).max(1);
        let mut tally = Tally::new();
        let mut summary = PartialSummary::default();
        let mut cache = Cache::new();
        cache.defer_counts();
        for job in jobs.iter().step_by(step as usize) {
            RunningJob::new(self, *job).run(&mut cache, &mut summary, &mut tally);
            tally.break_flow();
        }
        cache.flush_counts(&mut tally);

        let is_placed = |module: Module<'_>| self.program.has_sideband() || module.path().is_ok();
        let is_complete = step == 1 && self.traces_instructions();
        let mut ran: Vec<_> =
            self.modules().map(|it| (is_complete && is_placed(it)).then_some(false)).collect();
        let ends =
            tally.blocks().flat_map(|(block, _)| [block.start(), block.last()].map(|it| (block.code(), it)));
        let with_flow = ends.filter_map(|(code, address)| Some(self.locate(code, address)?.module().index()));
        for module in with_flow.chain(summary.finish().gaps.iter().filter_map(|total| total.module)) {
            ran[module] = Some(true);
        }
        ran
    }
}
