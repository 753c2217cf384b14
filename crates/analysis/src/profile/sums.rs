//! Adds up costs by function and module.
//!
//! A frame is counted when it ends. All that it took is then added to its function's own cost, and taken from that of
//! its parent. So sums can be negative while frames are open.

use std::sync::Arc;

use foldhash::HashMap;

use crate::functions::{Catalog, FunctionId, Functions};
use crate::spread::Histogram;
use crate::stacks::{STAND_IN, Weight};

#[derive(Debug)]
pub(super) struct Sums {
    pub(super) names: Functions,
    /// By [`place`].
    functions: Vec<FunctionSum>,
    pub(super) modules: Vec<ModuleSum>,
    module_indices: HashMap<Arc<str>, u32>,
    /// The functions that have had a frame since totals were last taken.
    entered: Vec<FunctionId>,
}

/// The fields that every call needs come first.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub(super) struct FunctionSum {
    pub(super) own: Weight,
    pub(super) presence: Presence,
    pub(super) calls: u64,
    pub(super) module: u32,
    /// Whether it has been on any stack, and whether it is in [`Sums::entered`].
    is_known: bool,
    is_entered: bool,
    pub(super) times: Histogram,
    pub(super) instructions: Histogram,
    pub(super) untraced_time: u64,
}

#[derive(Debug)]
pub(super) struct ModuleSum {
    pub(super) name: Arc<str>,
    pub(super) presence: Presence,
}

/// How long a function or a module has been on a stack. Only the outermost of its frames counts.
#[derive(Debug, Default)]
pub(super) struct Presence {
    pub(super) total: Weight,
    frames: u32,
}

/// A part of the total of a function, or of its module.
#[derive(Clone, Copy)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Total {
    /// The function, with [`Total::MODULE`] and [`Total::HIGH`].
    key: u32,
    /// Half of the bits of the instructions, the time and the cycles.
    weight: [u32; 3],
}

impl Total {
    const MODULE: u32 = 1 << 31;
    /// Marks the upper half, which is nearly always 0 and then left out.
    const HIGH: u32 = 1 << 30;

    fn push(totals: &mut Vec<Total>, key: u32, weight: Weight) {
        let fields = [weight.instructions, weight.time, weight.cycles];
        for (key, weight) in
            [(key, fields.map(|it| it as u32)), (key | Total::HIGH, fields.map(|it| (it >> 32) as u32))]
        {
            totals.extend((weight != [0; 3]).then_some(Total { key, weight }));
        }
    }

    pub(super) fn function(self) -> FunctionId {
        self.key & !(Total::MODULE | Total::HIGH)
    }

    #[cfg(feature = "sums")]
    pub(super) fn set_function(&mut self, id: FunctionId) {
        self.key = self.key & (Total::MODULE | Total::HIGH) | id;
    }

    fn weight(self) -> Weight {
        let shift = if self.key & Total::HIGH == 0 { 0 } else { 32 };
        let [instructions, time, cycles] = self.weight.map(|half| u64::from(half) << shift);
        Weight { instructions, time, cycles }
    }
}

impl Presence {
    #[inline(always)]
    fn enter(&mut self, weight: Weight) {
        self.add_if_absent(weight);
        self.frames += 1;
    }

    #[inline(always)]
    fn leave(&mut self, weight: Weight) {
        self.frames -= 1;
        self.add_if_absent(weight);
    }

    #[inline(always)]
    fn add_if_absent(&mut self, weight: Weight) {
        if self.frames == 0 {
            self.total.wrapping_add(weight);
        }
    }
}

impl FunctionSum {
    #[inline(always)]
    pub(super) fn add_duration(&mut self, call: Weight) {
        self.times.add(call.time);
        self.instructions.add(call.instructions);
    }
}

/// [`STAND_IN`] has the first place.
#[inline(always)]
fn place(function: FunctionId) -> usize {
    function.wrapping_sub(STAND_IN) as usize
}

/// Moves `weight` from the own cost of `parent` to that of a function. Gives that function's sum, and the presence of
/// its module unless that is the parent's, which is present already.
#[inline(always)]
fn move_weight<'a>(
    functions: &'a mut [FunctionSum],
    modules: &'a mut [ModuleSum],
    id: FunctionId,
    parent: FunctionId,
    weight: Weight,
) -> (&'a mut FunctionSum, Option<&'a mut Presence>) {
    let parent = &mut functions[place(parent)];
    parent.own.wrapping_sub(weight);
    let parent_module = parent.module;
    let sum = &mut functions[place(id)];
    sum.own.wrapping_add(weight);
    let module = (sum.module != parent_module).then(|| &mut modules[sum.module as usize].presence);
    (sum, module)
}

impl Default for Sums {
    fn default() -> Sums {
        Sums {
            names: Functions::default(),
            functions: vec![FunctionSum { module: u32::MAX, ..FunctionSum::default() }],
            modules: Vec::new(),
            module_indices: HashMap::default(),
            entered: Vec::new(),
        }
    }
}

impl Sums {
    /// The sum of a function that has been [expected](Sums::expect), or of [`STAND_IN`].
    #[inline(always)]
    pub(super) fn function(&mut self, id: FunctionId) -> &mut FunctionSum {
        &mut self.functions[place(id)]
    }

    /// The sum of a function that is about to have a frame.
    #[inline(always)]
    pub(super) fn expect(&mut self, catalog: &Catalog, id: FunctionId) -> &mut FunctionSum {
        if !self.functions.get(place(id)).is_some_and(|sum| sum.is_entered) {
            self.add_entered(catalog, id);
        }
        self.function(id)
    }

    #[cold]
    fn add_entered(&mut self, catalog: &Catalog, id: FunctionId) {
        if !self.functions.get(place(id)).is_some_and(|sum| sum.is_known) {
            let name = Arc::clone(&self.names.get(catalog, id).module);
            let module = self.module(name);
            self.functions.resize_with(self.functions.len().max(place(id) + 1), FunctionSum::default);
            *self.function(id) = FunctionSum { module, is_known: true, ..FunctionSum::default() };
        }
        self.function(id).is_entered = true;
        self.entered.push(id);
    }

    pub(super) fn module(&mut self, name: Arc<str>) -> u32 {
        *self.module_indices.entry(name).or_insert_with_key(|name| {
            self.modules.push(ModuleSum { name: Arc::clone(name), presence: Presence::default() });
            self.modules.len() as u32 - 1
        })
    }

    /// A function gets a frame on top of one of `parent`, and `weight` is counted as if that had ended.
    #[inline(always)]
    pub(super) fn enter(&mut self, catalog: &Catalog, id: FunctionId, parent: FunctionId, weight: Weight) {
        self.expect(catalog, id);
        let Sums { functions, modules, .. } = self;
        let (sum, module) = move_weight(functions, modules, id, parent, weight);
        sum.presence.enter(weight);
        module.into_iter().for_each(|module| module.enter(weight));
    }

    /// That frame ends, having taken `weight`.
    #[inline(always)]
    pub(super) fn leave(&mut self, id: FunctionId, parent: FunctionId, weight: Weight) -> &mut FunctionSum {
        let Sums { functions, modules, .. } = self;
        let (sum, module) = move_weight(functions, modules, id, parent, weight);
        sum.presence.leave(weight);
        module.into_iter().for_each(|module| module.leave(weight));
        sum
    }

    /// Moves all totals to a list. Nothing may have a frame.
    pub(super) fn take_totals(&mut self, totals: &mut Vec<Total>) {
        for id in self.entered.drain(..) {
            let sum = &mut self.functions[place(id)];
            sum.is_entered = false;
            Total::push(totals, id, std::mem::take(&mut sum.presence.total));
            let module = &mut self.modules[sum.module as usize];
            Total::push(totals, id | Total::MODULE, std::mem::take(&mut module.presence.total));
        }
    }

    /// Adds such a list, but for the functions and modules that have a frame.
    pub(super) fn add_totals(&mut self, catalog: &Catalog, totals: &[Total]) {
        for total in totals {
            let id = total.function();
            let module = self.expect(catalog, id).module as usize;
            let presence = match total.key & Total::MODULE {
                0 => &mut self.function(id).presence,
                _ => &mut self.modules[module].presence,
            };
            presence.add_if_absent(total.weight());
        }
    }

    /// The functions that were on any stack.
    pub(super) fn functions(&self) -> impl Iterator<Item = (FunctionId, &FunctionSum)> {
        (0..).zip(&self.functions[1..]).filter(|(_, sum)| sum.is_known)
    }

    pub(super) fn merge(&mut self, catalog: &Catalog, other: Sums) {
        for (id, more) in (0..).zip(other.functions.into_iter().skip(1)).filter(|(_, sum)| sum.is_known) {
            let sum = self.expect(catalog, id);
            sum.own += more.own;
            sum.untraced_time = sum.untraced_time.saturating_add(more.untraced_time);
            sum.presence.total += more.presence.total;
            sum.calls += more.calls;
            sum.times.merge(more.times);
            sum.instructions.merge(more.instructions);
        }
        for module in other.modules {
            let index = self.module(module.name);
            self.modules[index as usize].presence.total += module.presence.total;
        }
    }
}
