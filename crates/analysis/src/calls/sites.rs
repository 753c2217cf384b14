//! The call instructions that ran. A frame knows only the address that it returns to, and not in which code.

use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashMap;
use unspool_base::on_threads;
use unspool_flow::{BranchKind, Cache, CodeId, Tally};

use crate::functions::{FunctionId, Namer};
use crate::stacks::Index;

/// A call instruction. [`Recording::locate`](unspool_recording::Recording::locate) names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallSite {
    /// The code that it is in.
    pub code: CodeId,
    /// Its address.
    pub address: u64,
}

#[derive(Debug, Default)]
pub(super) struct CallSites {
    pub(super) all: Vec<CallSite>,
    /// By return address: a place in `all` for each different instruction before it, with the function of that.
    by_return: HashMap<u64, Vec<(u32, FunctionId)>>,
}

impl CallSites {
    pub(super) fn of(index: &Index<'_>) -> CallSites {
        let mut namer = Namer::new(index.recording, &index.catalog);
        let place = |site: CallSite| {
            let location = index.recording.locate(site.code, site.address);
            (site.address, location.map(|location| (location.module().index(), location.position())))
        };
        let mut sites = CallSites::default();
        for (site, return_address) in calls_that_ran(index) {
            let function = namer.site(site.code, site.address).function;
            let known = sites.by_return.entry(return_address).or_default();
            // Each version of an address space has its own code, and most have the same instruction.
            if !known.iter().any(|it| it.1 == function && place(sites.all[it.0 as usize]) == place(site)) {
                known.push((sites.all.len() as u32, function));
                sites.all.push(site);
            }
        }
        sites
    }

    /// Where processes had different calls before the address, the calling function must tell which it was.
    pub(super) fn find(&self, return_address: u64, caller: Option<FunctionId>) -> Option<u32> {
        let known = self.by_return.get(&return_address)?;
        let mut fitting = known.iter().filter(|&&(_, function)| known.len() == 1 || Some(function) == caller);
        fitting.next().filter(|_| fitting.next().is_none()).map(|&(site, _)| site)
    }
}

/// Each with its return address, from all trace that the stacks were found in.
fn calls_that_ran(index: &Index<'_>) -> Vec<(CallSite, u64)> {
    index.recording.expect_jobs(&index.jobs);
    let next = AtomicUsize::new(0);
    let tallies = on_threads(index.recording.thread_count(&index.jobs), |_| {
        let (mut tally, mut cache) = (Tally::new(), Cache::new());
        cache.defer_counts();
        while let Some(&job) = index.jobs.get(next.fetch_add(1, Ordering::Relaxed)) {
            index.recording.job_decoder(job).run(&mut cache, &mut tally);
            tally.break_flow();
        }
        cache.flush_counts(&mut tally);
        tally
    });
    let calls = tallies.iter().flat_map(Tally::blocks).filter_map(|(block, _)| {
        let call =
            block.branch().filter(|branch| matches!(branch.kind, BranchKind::Call | BranchKind::FarCall))?;
        Some((CallSite { code: block.code(), address: call.from }, block.end()))
    });
    calls.collect()
}
