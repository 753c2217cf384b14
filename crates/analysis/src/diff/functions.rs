//! Which function of one recording is which of another, and how each changed.

use std::cmp::Reverse;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use unspool_recording::TimeUnit;
use unspool_symbols::signature;

use crate::functions::{Function, distinct_names};
use crate::profile::{FunctionCost, Profile};

/// How the cost of each function changed from one profile to another.
///
/// ```
/// use unspool::analysis::{Profile, ProfileDiff, StackOptions};
/// use unspool::{Options, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let [mut a, mut b] = [(); 2].map(|()| Profile::new(StackOptions::default()));
/// for (profile, sample) in [(&mut a, "samples/x86-64"), (&mut b, "samples/aarch64")] {
///     let mut options = Options::default();
///     options.symfs = Some(format!("{sample}/symfs").into());
///     profile.add(&Recording::open(format!("{sample}/perf.data"), &options)?);
/// }
/// assert_eq!(&*ProfileDiff::between(&a, &b).functions[0].name, "selection_sort");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProfileDiff {
    /// Those whose own time, or else own instructions, changed the most come first.
    pub functions: Vec<FunctionChange>,
    /// What times count, if both profiles count the same.
    pub time_unit: Option<TimeUnit>,
}

/// One function in two profiles.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionChange {
    /// The function as the second has it, or else as the first does.
    pub function: Function,
    /// Its [distinct](distinct_names) name.
    pub name: Arc<str>,
    /// Its cost in the first, if it ran there.
    pub a: Option<FunctionCost>,
    /// Its cost in the second.
    pub b: Option<FunctionCost>,
}

impl FunctionChange {
    /// By how much a figure grew. It is 0 where the function did not run.
    pub fn change(&self, figure: impl Fn(&FunctionCost) -> u64) -> i128 {
        let [a, b] = [&self.a, &self.b].map(|cost| i128::from(cost.as_ref().map_or(0, &figure)));
        b - a
    }
}

impl ProfileDiff {
    /// Compares two profiles. A function is found again in another build, and in a binary that has moved or been renamed.
    pub fn between(a: &Profile, b: &Profile) -> ProfileDiff {
        let time_unit = a.time_unit().filter(|&unit| Some(unit) == b.time_unit());
        let costs = [a, b].map(Profile::functions);
        let functions =
            costs.each_ref().map(|costs| Vec::from_iter(costs.iter().map(|it| it.function.clone())));
        let change = |pair: Pair| {
            let [a, b] = [0, 1].map(|side| pair.places[side].map(|place| costs[side][place].clone()));
            FunctionChange { function: pair.function, name: pair.name, a, b }
        };
        let mut functions: Vec<_> = pair(&functions).into_iter().map(change).collect();
        functions.sort_by_cached_key(|it| {
            let time = time_unit.map(|_| it.change(|cost| cost.own.time).abs());
            (Reverse((time, it.change(|cost| cost.own.instructions).abs())), it.function.clone())
        });
        ProfileDiff { functions, time_unit }
    }
}

/// A function, with its places in two lists.
pub(super) struct Pair {
    pub(super) function: Function,
    pub(super) name: Arc<str>,
    pub(super) places: [Option<usize>; 2],
}

/// Every function of two lists once.
pub(super) fn pair(sides: &[Vec<Function>; 2]) -> Vec<Pair> {
    let mut pairing = Pairing { sides, partners: sides.each_ref().map(|side| vec![None; side.len()]) };
    pairing.join(|function| Some(function.clone()));
    if pairing.partners.iter().all(|side| side.contains(&None)) {
        let modules = pairing.module_keys();
        let module = |function: &Function| modules.get(&function.module).copied();
        let linkage = |it: &Function| Some((module(it)?, it.linkage_name().to_owned()));
        pairing.join(linkage);
        // Static functions.
        let file = |it: &Function| Some(it.source()?.file.rsplit('/').next()?.to_owned());
        pairing.join(|it| Some((linkage(it)?, file(it)?)));
        // Rust's linkage names have a hash, which changes from build to build.
        pairing.join(|it| Some((module(it)?, Arc::clone(&it.name), signature(it.linkage_name()))));
    }
    let [of_a, of_b] = pairing.partners;
    let in_b = of_b.into_iter().enumerate().map(|(b, a)| ([a, Some(b)], sides[1][b].clone()));
    let only_in_a =
        (0..of_a.len()).filter(|&a| of_a[a].is_none()).map(|a| ([Some(a), None], sides[0][a].clone()));
    let (places, functions): (Vec<_>, Vec<_>) = in_b.chain(only_in_a).unzip();
    let named = distinct_names(&functions).into_iter().zip(functions);
    named.zip(places).map(|((name, function), places)| Pair { function, name, places }).collect()
}

struct Pairing<'a> {
    sides: &'a [Vec<Function>; 2],
    /// For each function, its place on the other side.
    partners: [Vec<Option<usize>>; 2],
}

impl<'a> Pairing<'a> {
    /// Pairs the functions that are the only ones of their sides with some key.
    fn join<K: Hash + Eq>(&mut self, key: impl Fn(&Function) -> Option<K>) {
        let mut groups = HashMap::<K, [Vec<usize>; 2]>::default();
        for (side, functions) in self.sides.iter().enumerate() {
            let keyed = functions.iter().enumerate().filter_map(|(place, it)| Some((key(it)?, place)));
            keyed.for_each(|(key, place)| groups.entry(key).or_default()[side].push(place));
        }
        for [a, b] in groups.values() {
            if let (&[a], &[b]) = (&a[..], &b[..])
                && self.partners[0][a].or(self.partners[1][b]).is_none()
            {
                (self.partners[0][a], self.partners[1][b]) = (Some(b), Some(a));
            }
        }
    }

    /// What the modules that may be two builds of one thing have in common: their path, or else their file's name, or
    /// else that the other side has nothing like them. A module in which no function has moved is one build, and has none.
    fn module_keys(&self) -> HashMap<Arc<str>, &'a str> {
        let [a, b] = self.sides;
        let has_moved = |(a, b): (&'a Function, &Option<usize>)| {
            (a.address() != self.sides[1][(*b)?].address()).then_some(&*a.module)
        };
        let rebuilt: HashSet<&str> = a.iter().zip(&self.partners[0]).filter_map(has_moved).collect();
        let paired = a.iter().zip(&self.partners[0]).filter(|(_, partner)| partner.is_some());
        let shared: HashSet<&str> = paired.map(|(function, _)| &*function.module).collect();
        let names = [a, b].map(|side| HashSet::from_iter(side.iter().map(Function::short_module)));
        let key = |function: &'a Function| {
            let key = match function.short_module() {
                _ if shared.contains(&*function.module) => *rebuilt.get(&*function.module)?,
                name if names.iter().all(|names| names.contains(name)) => name,
                _ => "",
            };
            Some((Arc::clone(&function.module), key))
        };
        a.iter().chain(b).filter_map(key).collect()
    }
}
