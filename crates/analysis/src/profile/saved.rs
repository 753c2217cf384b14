//! A profile in a [`Sum`](crate::Sum) or a [`Draft`](crate::Draft).

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use unspool_base::Error;
use unspool_recording::{Part, Recording, Summary};

use super::Profile;
use super::counter::{Counter, LegCosts};
use super::sums::{FunctionSum, Sums};
use crate::functions::{Catalog, FunctionId, SavedFunctions};
use crate::spread::Histogram;
use crate::stacks::{JobsDraft, StackOptions, Weight};
use crate::sum::{Origins, Reopen};
use crate::timing::Timing;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SavedProfile {
    pub(crate) options: StackOptions,
    timing: Timing,
    has_instructions: bool,
    functions: SavedFunctions,
    costs: BTreeMap<FunctionId, Cost>,
    samples: BTreeMap<FunctionId, u64>,
    module_totals: BTreeMap<Arc<str>, Weight>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Cost {
    own: Weight,
    total: Weight,
    untraced_time: u64,
    calls: u64,
    times: Histogram,
    instructions: Histogram,
}

impl Cost {
    fn take(sum: &mut FunctionSum) -> Cost {
        let FunctionSum { own, untraced_time, calls, .. } = *sum;
        let [times, instructions] = [&mut sum.times, &mut sum.instructions].map(std::mem::take);
        Cost { own, total: sum.presence.total, untraced_time, calls, times, instructions }
    }

    fn merge(&mut self, other: Cost) {
        self.own.saturating_add(other.own);
        self.total.saturating_add(other.total);
        self.untraced_time = self.untraced_time.saturating_add(other.untraced_time);
        self.calls = self.calls.saturating_add(other.calls);
        self.times.merge(other.times);
        self.instructions.merge(other.instructions);
    }
}

impl SavedProfile {
    pub(crate) fn of(profile: Profile, origins: &Origins) -> SavedProfile {
        let Profile { options, catalog, timing, mut sums, samples, has_instructions } = profile;
        let ids = Vec::from_iter(sums.functions().map(|(id, _)| id));
        SavedProfile {
            options,
            timing,
            has_instructions,
            functions: SavedFunctions::of(&catalog, origins),
            costs: ids.into_iter().map(|id| (id, Cost::take(sums.function(id)))).collect(),
            samples: samples.into_iter().collect(),
            module_totals: sums
                .modules
                .into_iter()
                .map(|module| (module.name, module.presence.total))
                .collect(),
        }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.costs.keys().chain(self.samples.keys()).all(|&id| self.functions.has(id))
    }

    pub(crate) fn merge(&mut self, other: SavedProfile) {
        self.timing.merge(other.timing);
        self.has_instructions |= other.has_instructions;
        let ids = self.functions.merge(other.functions);
        for (id, cost) in other.costs {
            self.costs.entry(ids[id as usize]).or_default().merge(cost);
        }
        for (id, more) in other.samples {
            let count = self.samples.entry(ids[id as usize]).or_default();
            *count = count.saturating_add(more);
        }
        for (module, total) in other.module_totals {
            self.module_totals.entry(module).or_default().saturating_add(total);
        }
    }

    pub(crate) fn restore(self, reopen: Reopen<'_>) -> Result<Profile, Error> {
        let SavedProfile { timing, has_instructions, .. } = self;
        let mut profile = Profile { timing, has_instructions, ..Profile::new(self.options) };
        let ids = self.functions.restore(&profile.catalog, reopen)?;
        profile.sums = sums_of(&profile.catalog, &ids, self.costs, self.module_totals);
        profile.samples.extend(self.samples.into_iter().map(|(id, count)| (ids[id as usize], count)));
        Ok(profile)
    }
}

/// The functions of `costs` have these `ids` in the catalog.
fn sums_of(
    catalog: &Catalog,
    ids: &[FunctionId],
    costs: BTreeMap<FunctionId, Cost>,
    module_totals: BTreeMap<Arc<str>, Weight>,
) -> Sums {
    let mut sums = Sums::default();
    for (id, Cost { own, total, untraced_time, calls, times, instructions }) in costs {
        let sum = sums.expect(catalog, ids[id as usize]);
        (sum.own, sum.presence.total, sum.untraced_time, sum.calls) = (own, total, untraced_time, calls);
        (sum.times, sum.instructions) = (times, instructions);
    }
    for (module, total) in module_totals {
        let index = sums.module(module);
        sums.modules[index as usize].presence.total = total;
    }
    sums
}

/// The first pass over a part, with the calls that it has seen whole.
#[derive(Serialize, Deserialize)]
pub(crate) struct ProfileDraft {
    counted: SavedProfile,
    jobs: JobsDraft<LegCosts>,
}

impl ProfileDraft {
    pub(crate) fn new(recording: &Recording, options: StackOptions, part: Part) -> (ProfileDraft, Summary) {
        let mut profile = Profile::new(options);
        let catalog = &Arc::clone(&profile.catalog);
        let (jobs, counters, summary) =
            JobsDraft::new(recording, catalog, options, part, || Counter::new(catalog));
        counters.into_iter().for_each(|counter| profile.sums.merge(catalog, counter.sums));
        (ProfileDraft { counted: SavedProfile::of(profile, &Origins::of(recording, 0)), jobs }, summary)
    }

    /// What [`Profile::add`] gives, from the drafts of all parts in order.
    pub(crate) fn join(
        recording: &Recording,
        options: StackOptions,
        drafts: Vec<ProfileDraft>,
    ) -> Result<(Profile, Summary), Error> {
        let mut profile = Profile::new(options);
        let catalog = &Arc::clone(&profile.catalog);
        let (mut all, mut counter) = (JobsDraft::default(), Counter::new(catalog));
        for ProfileDraft { counted, jobs } in drafts {
            let ids = counted.functions.adopt(catalog, recording)?;
            counter.sums.merge(catalog, sums_of(catalog, &ids, counted.costs, counted.module_totals));
            all.append(jobs, &ids);
        }
        let summary = profile.add_after(recording, catalog, all.into_first_pass(recording, vec![counter]));
        Ok((profile, summary))
    }
}
