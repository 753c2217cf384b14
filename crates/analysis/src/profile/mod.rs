//! The cost of each function and module.

mod counter;
#[cfg(feature = "sums")]
mod saved;
mod sums;

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use unspool_recording::{Recording, Summary, TimeUnit};

use self::counter::Counter;
#[cfg(feature = "sums")]
pub(crate) use self::saved::{ProfileDraft, SavedProfile};
use self::sums::{ModuleSum, Sums};
use crate::functions::{Catalog, Function, FunctionId, Functions, Namer};
use crate::samples::{SLEEP, Samples};
use crate::spread::Spread;
use crate::stacks::{Excerpt, FirstPass, Index, StackOptions, Weight};
use crate::timing::Timing;

/// What each function and module cost, summed over any number of recordings.
///
/// ```
/// use unspool::analysis::{Profile, StackOptions};
/// use unspool::{Options, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let mut options = Options::default();
/// options.symfs = Some("samples/x86-64/symfs".into());
/// let mut profile = Profile::new(StackOptions::default());
/// profile.add(&Recording::open("samples/x86-64/perf.data", &options)?);
///
/// let hottest = &profile.functions()[0];
/// assert_eq!((&*hottest.function.name, hottest.calls), ("selection_sort", 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Profile {
    options: StackOptions,
    catalog: Arc<Catalog>,
    timing: Timing,
    sums: Sums,
    samples: HashMap<FunctionId, u64>,
    has_instructions: bool,
}

/// A function's part of a [`Profile`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionCost {
    /// The function.
    pub function: Function,
    /// What ran in the function itself. The time is that in which it was traced.
    pub own: Weight,
    /// The time in which it was the innermost frame and nothing was traced, for an [`Untraced`](crate::Untraced) reason.
    pub untraced_time: u64,
    /// What ran while it was on the stack, once however deep it recursed. The time is elapsed time.
    pub total: Weight,
    /// How often it was seen to be entered.
    pub calls: u64,
    /// Of the calls seen from start to end: their time if the profile has a [unit](Profile::time_unit) for that, and
    /// otherwise their instructions.
    pub durations: Option<Spread>,
    /// How many of a DWT's PC samples fell in it.
    pub samples: u64,
}

/// A module's part of a [`Profile`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModuleCost {
    /// As [`Function::module`].
    pub module: Arc<str>,
    /// What ran in the module itself.
    pub own: Weight,
    /// As [`FunctionCost::untraced_time`].
    pub untraced_time: u64,
    /// What ran while any of its functions was on the stack.
    pub total: Weight,
    /// As [`FunctionCost::samples`].
    pub samples: u64,
}

impl Profile {
    /// A profile of nothing.
    pub fn new(options: StackOptions) -> Profile {
        Profile {
            options,
            catalog: Arc::default(),
            timing: Timing::default(),
            sums: Sums::default(),
            samples: HashMap::default(),
            has_instructions: false,
        }
    }

    /// Decodes the selected trace, and adds its costs.
    pub fn add(&mut self, recording: &Recording) -> Summary {
        self.add_after(recording, &Arc::clone(&self.catalog), FirstPass::default())
    }

    /// `catalog` is the profile's own.
    fn add_after<'a>(
        &mut self,
        recording: &Recording,
        catalog: &'a Arc<Catalog>,
        first_pass: FirstPass<Counter<'a>>,
    ) -> Summary {
        let new_counter = || Counter::new(catalog);
        let (index, counters, mut summary) = if self.options.inlined {
            let index = Index::new(recording, catalog, self.options);
            let (counters, summary) = index.replay_whole_calls(new_counter);
            (index, counters, summary)
        } else {
            Index::observe(recording, catalog, self.options, first_pass, new_counter)
        };
        for counter in counters {
            self.sums.merge(&self.catalog, counter.sums);
        }
        self.timing.add(&index, &summary);
        self.has_instructions |= index.has_instructions && summary.has_flow;

        let samples = Samples::count(recording);
        self.add_samples(recording, &samples);
        summary.has_flow |= !samples.counts.is_empty();
        if index.has_instructions {
            summary.merge(samples.summary);
        }
        summary
    }

    /// That of an excerpt, unless it is given up.
    pub(crate) fn of_excerpt(excerpt: &Excerpt<'_, '_>) -> Option<Profile> {
        let Index { catalog, options, .. } = excerpt.index;
        let mut sums = Sums::default();
        for counter in excerpt.play_whole_calls(|| Counter::new(catalog))? {
            sums.merge(catalog, counter.sums);
        }
        Some(Profile {
            options: *options,
            catalog: Arc::clone(catalog),
            timing: Timing::of(excerpt.index),
            sums,
            samples: HashMap::default(),
            has_instructions: excerpt.index.has_instructions,
        })
    }

    fn add_samples(&mut self, recording: &Recording, samples: &Samples) {
        let mut namer = Namer::new(recording, &self.catalog);
        for (&place, count) in &samples.counts {
            let id = match place {
                Some((code, address)) => {
                    let inlined =
                        self.options.inlined.then(|| namer.inlined_at(code, address).pop()).flatten();
                    inlined.map_or_else(|| namer.site(code, address).function, |call| call.function)
                }
                None => self.catalog.id(SLEEP, ""),
            };
            *self.samples.entry(id).or_default() += count;
        }
    }

    /// Whether [`Weight::instructions`] counts anything. If not, the profile is of PC samples and exception trace.
    pub fn has_instructions(&self) -> bool {
        self.has_instructions
    }

    /// How many PC samples there are.
    pub fn samples(&self) -> u64 {
        self.samples.values().sum()
    }

    /// Whether [`Weight::cycles`] counts anything: time was asked for, and every recording counts cycles.
    pub fn has_cycles(&self) -> bool {
        self.timing.has_cycles()
    }

    /// What [`Weight::time`] counts, unless time was not asked for or some recording has none.
    pub fn time_unit(&self) -> Option<TimeUnit> {
        self.timing.unit()
    }

    /// The functions that were on any stack or sampled, those with the most time, instructions or else samples of their
    /// own first.
    pub fn functions(&self) -> Vec<FunctionCost> {
        let (mut costs, mut samples) = (Vec::new(), self.samples.clone());
        for (id, sum) in self.sums.functions() {
            costs.push(FunctionCost {
                function: self.sums.names[id].clone(),
                own: self.timing.usable(sum.own),
                untraced_time: self.time_unit().map_or(0, |_| sum.untraced_time),
                total: self.timing.usable(sum.presence.total),
                calls: sum.calls,
                durations: if self.time_unit().is_some() { &sum.times } else { &sum.instructions }.spread(),
                samples: samples.remove(&id).unwrap_or(0),
            });
        }
        let mut names = Functions::default();
        costs.extend(samples.into_iter().map(|(id, samples)| {
            let function = names.get(&self.catalog, id).clone();
            let (own, total) = Default::default();
            FunctionCost { function, own, untraced_time: 0, total, calls: 0, durations: None, samples }
        }));
        costs.sort_by(|a, b| {
            (rank(a.own, a.samples), &a.function).cmp(&(rank(b.own, b.samples), &b.function))
        });
        costs
    }

    /// The modules, in the same order.
    pub fn modules(&self) -> Vec<ModuleCost> {
        let without_own = |ModuleSum { name, presence }: &ModuleSum| ModuleCost {
            module: Arc::clone(name),
            own: Weight::default(),
            untraced_time: 0,
            total: self.timing.usable(presence.total),
            samples: 0,
        };
        let mut costs: Vec<_> = self.sums.modules.iter().map(without_own).collect();
        for (_, function) in self.sums.functions() {
            let cost = &mut costs[function.module as usize];
            cost.own += self.timing.usable(function.own);
            cost.untraced_time =
                cost.untraced_time.saturating_add(self.time_unit().map_or(0, |_| function.untraced_time));
        }
        let mut names = Functions::default();
        for (&id, &samples) in &self.samples {
            let function = names.get(&self.catalog, id);
            match costs.iter_mut().find(|cost| cost.module == function.module) {
                Some(cost) => cost.samples += samples,
                None => {
                    let (module, (own, total)) = (Arc::clone(&function.module), Default::default());
                    costs.push(ModuleCost { module, own, untraced_time: 0, total, samples });
                }
            }
        }
        costs.sort_by(|a, b| (rank(a.own, a.samples), &a.module).cmp(&(rank(b.own, b.samples), &b.module)));
        costs
    }
}

fn rank(weight: Weight, samples: u64) -> impl Ord {
    Reverse((weight.time, weight.instructions, samples))
}

#[cfg(test)]
mod tests {
    use unspool_input::Stream;
    use unspool_recording::Options;
    use unspool_symbols::Binary;
    use unspool_testkit::pt::Scenario;

    use super::*;
    use crate::stacks::SKETCH_BYTES;

    #[test]
    fn jobs_whose_sketches_do_not_fit_are_decoded_again() {
        let run = Scenario { sync_every: 40, timing: true, ..Scenario::random(3) }.run();
        let mut stream = Stream::new("cpu", run.config);
        stream.push(run.trace);
        let binary = Binary::with_functions("program".as_ref(), run.code.into(), [("f", 0..50)]);
        let mut recording =
            Recording::builder(&Options::default()).stream(stream).code(binary, run.address).build().unwrap();
        recording.set_job_bytes(200);
        let decoded = |room| {
            let mut profile = Profile::new(StackOptions { time: true, ..StackOptions::default() });
            let summary =
                profile.add_after(&recording, &Arc::clone(&profile.catalog), FirstPass::Due { room });
            (format!("{:?} {summary:?}", profile.functions()), recording.progress().1)
        };
        let [(none, all_bytes), (some, bytes_again), (all, _)] = [0, 1, SKETCH_BYTES].map(decoded);
        assert!(0 < bytes_again && bytes_again < all_bytes);
        assert_eq!((&some, &all), (&none, &none));
    }
}
