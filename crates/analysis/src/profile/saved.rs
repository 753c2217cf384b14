//! A profile in a [`Sum`](crate::Sum).

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use unspool_base::Error;

use super::Profile;
use super::sums::FunctionSum;
use crate::functions::{FunctionId, SavedFunctions};
use crate::spread::Histogram;
use crate::stacks::{StackOptions, Weight};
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
        let Profile { catalog, sums, samples, .. } = &mut profile;
        let ids = self.functions.restore(catalog, reopen)?;
        for (id, Cost { own, total, untraced_time, calls, times, instructions }) in self.costs {
            let sum = sums.expect(catalog, ids[id as usize]);
            (sum.own, sum.presence.total, sum.untraced_time, sum.calls) = (own, total, untraced_time, calls);
            (sum.times, sum.instructions) = (times, instructions);
        }
        samples.extend(self.samples.into_iter().map(|(id, count)| (ids[id as usize], count)));
        for (module, total) in self.module_totals {
            let index = sums.module(module);
            sums.modules[index as usize].presence.total = total;
        }
        Ok(profile)
    }
}
