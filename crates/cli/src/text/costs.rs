//! The rows that `profile` and `diff` have in common.

use unspool::TimeUnit;
use unspool::analysis::{Function, FunctionCost, Profile, SlowCall, Weight};

use super::table::Cell;
use super::{time_range, unit_name};
use crate::args::FullNames;
use crate::report;

/// What a report is weighed in, with a note if that is not time.
pub(crate) fn unit_cells(unit: Option<TimeUnit>) -> Vec<Cell> {
    if unit.is_none() {
        report::no_timing();
    }
    vec![
        Cell::json("weighed_by", if unit.is_some() { "time" } else { "instructions" }),
        Cell::json("time_unit", unit.map(unit_name)),
    ]
}

/// A part's share of a whole: of its time, or else of its instructions.
pub(crate) fn share(heading: &'static str, unit: Option<TimeUnit>, part: Weight, whole: Weight) -> Cell {
    let weigh = |weight: Weight| if unit.is_some() { weight.time } else { weight.instructions };
    Cell::share(heading, weigh(part), weigh(whole))
}

/// A function's name for text, with its module if there are several.
pub(crate) fn label(names: FullNames, name: &str, function: &Function, has_modules: bool) -> String {
    match names.of(name) {
        name if has_modules && !function.module.is_empty() => format!("{name} ({})", function.short_module()),
        name => name.into_owned(),
    }
}

pub(crate) fn has_modules<'a>(functions: impl IntoIterator<Item = &'a Function>) -> bool {
    let mut modules = functions.into_iter().map(|function| &function.module).filter(|it| !it.is_empty());
    modules.next().is_some_and(|first| modules.any(|module| module != first))
}

/// The sums of a profile, which its rows are made by.
#[derive(Clone, Copy)]
pub(crate) struct Whole {
    unit: Option<TimeUnit>,
    has_cycles: bool,
    pub(crate) own: Weight,
    pub(crate) untraced_time: u64,
}

impl Whole {
    pub(crate) fn of(profile: &Profile) -> Whole {
        let modules = profile.modules();
        Whole {
            unit: profile.time_unit(),
            has_cycles: profile.has_cycles(),
            own: modules.iter().fold(Weight::default(), |sum, module| sum + module.own),
            untraced_time: modules.iter().fold(0, |sum, module| sum.saturating_add(module.untraced_time)),
        }
    }

    pub(crate) fn totals(&self) -> Vec<Cell> {
        let mut totals = vec![
            Cell::json("instructions", self.own.instructions),
            Cell::time("time", "", self.unit, self.own.time.saturating_add(self.untraced_time)),
            Cell::time("untraced_time", "", self.unit, self.untraced_time),
        ];
        totals.extend(Cell::cycles("cycles", "", self.has_cycles.then_some(self.own)));
        totals
    }

    pub(crate) fn weights(&self, own: Weight, untraced_time: u64, total: Weight) -> Vec<Cell> {
        let unit = self.unit;
        let mut cells = vec![
            share("self", unit, own, self.own),
            Cell::time("self_time", "self time", unit, own.time),
            Cell::time(
                "untraced_time",
                if self.untraced_time > 0 { "untraced" } else { "" },
                unit,
                untraced_time,
            ),
            Cell::time("total_time", "total time", unit, total.time),
            Cell::count("self_instructions", "self insns", own.instructions),
            Cell::count("total_instructions", "total insns", total.instructions),
        ];
        cells.extend(Cell::cycles("self_cycles", "self cycles", self.has_cycles.then_some(own)));
        cells.push(Cell::json("total_cycles", self.has_cycles.then_some(total.cycles)));
        cells
    }

    /// All but its label.
    pub(crate) fn function(&self, name: &str, cost: &FunctionCost) -> Vec<Cell> {
        let mut row = vec![Cell::json("name", name), Cell::json("module", &*cost.function.module)];
        row.extend(self.weights(cost.own, cost.untraced_time, cost.total));
        row.extend([
            Cell::count("calls", "calls", cost.calls),
            Cell::measure("median", "median", self.unit, cost.durations.map(|spread| spread.median)),
            Cell::measure("p99", "p99", self.unit, cost.durations.map(|spread| spread.p99)),
            Cell::measure("longest", "longest", self.unit, cost.durations.map(|spread| spread.longest)),
        ]);
        row
    }
}

/// One call, with the options that select it.
pub(crate) fn slow_call(call: &SlowCall, unit: Option<TimeUnit>, has_cycles: bool) -> Vec<Cell> {
    let weight = call.weight();
    let window = call.selection();
    // A task can move between the threads of its process.
    let thread = call.thread.map(|thread| match call.task {
        Some(_) => ["--pid".into(), thread.pid.to_string()],
        None => ["--tid".into(), thread.tid.to_string()],
    });
    let times = unit.map(|unit| ["--time".into(), time_range(unit, window.start, window.end)]);
    let arguments: Vec<String> = thread.into_iter().chain(times).flatten().collect();
    let mut row = vec![
        Cell::json("pid", call.thread.map(|thread| thread.pid)),
        Cell::json("tid", call.thread.map(|thread| thread.tid)),
        Cell::json("time", unit.map(|_| call.start.time)),
        Cell::time("duration", "duration", unit, weight.time),
        Cell::count("instructions", "insns", weight.instructions),
    ];
    row.extend(Cell::cycles("cycles", "cycles", has_cycles.then_some(weight)));
    row.extend([
        Cell::count("position", unit.map_or("after insns", |_| ""), call.start.instructions),
        Cell::text("", "zoom in with", arguments.join(" ")),
        Cell::json("arguments", arguments),
    ]);
    row
}
