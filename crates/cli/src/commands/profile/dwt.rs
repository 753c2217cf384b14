//! The rows of a profile that has PC samples or exception trace, and no instructions.

use std::cmp::Reverse;

use unspool::TimeUnit;
use unspool::analysis::{FunctionCost, ModuleCost, Profile, Weight};

use super::Table;
use crate::args::ReportFormat;
use crate::report;
use crate::text::costs::Whole;
use crate::text::table::Cell;
use crate::text::unit_name;

/// The sums of such a profile, which its rows are made by.
pub(super) struct Sums {
    samples: u64,
    unit: Option<TimeUnit>,
    time: u64,
}

/// What is known of a function, a module or a line.
pub(super) struct Row {
    /// What names it in JSON, and then in text.
    pub(super) names: Vec<Cell>,
    pub(super) samples: u64,
    /// Its own and total weight, if exception trace shows it to run.
    pub(super) weights: Option<(Weight, Weight)>,
    pub(super) calls: Vec<Cell>,
}

impl Row {
    pub(super) fn of_function(names: Vec<Cell>, cost: &FunctionCost, unit: Option<TimeUnit>) -> Row {
        let is_handler = cost.calls > 0 || cost.total.time > 0;
        let spread = cost.durations.filter(|_| unit.is_some());
        let duration = |name, value| Cell::measure(name, unit.map_or("", |_| name), unit, value);
        let calls = vec![
            Cell::measure("calls", "calls", None, is_handler.then_some(cost.calls)),
            duration("median", spread.map(|spread| spread.median)),
            duration("p99", spread.map(|spread| spread.p99)),
            duration("longest", spread.map(|spread| spread.longest)),
        ];
        Row { names, samples: cost.samples, weights: is_handler.then_some((cost.own, cost.total)), calls }
    }

    pub(super) fn of_module(names: Vec<Cell>, cost: &ModuleCost) -> Row {
        let weights = (cost.total.time > 0).then_some((cost.own, cost.total));
        Row { names, samples: cost.samples, weights, calls: Vec::new() }
    }
}

impl Sums {
    pub(super) fn of(profile: &Profile) -> Sums {
        Sums { samples: profile.samples(), unit: profile.time_unit(), time: Whole::of(profile).own.time }
    }

    pub(super) fn of_samples(samples: u64) -> Sums {
        Sums { samples, unit: None, time: 0 }
    }

    pub(super) fn totals(&self) -> Vec<Cell> {
        let measure = if self.samples > 0 { "samples" } else { self.unit.map_or("calls", |_| "time") };
        vec![
            Cell::json("weighed_by", measure),
            Cell::json("time_unit", self.unit.map(unit_name)),
            Cell::json("samples", self.samples),
            Cell::time("time", "", self.unit, self.time),
        ]
    }

    /// In text, samples and handlers have a table each: a handler's time holds that of the functions which it calls.
    pub(super) fn tables(&self, name: &'static str, mut rows: Vec<Row>, format: ReportFormat) -> Vec<Table> {
        if self.unit.is_none() && rows.iter().any(|row| row.weights.is_some()) {
            report::no_local_timestamps();
        }
        let handlers = rows.iter().filter(|row| row.weights.is_some());
        let handlers =
            Vec::from_iter(handlers.map(|row| [self.handler_cells(row), row.names.clone()].concat()));
        rows.sort_by_key(|row| Reverse(row.samples));
        if format == ReportFormat::Json {
            let cells =
                |row: &Row| [row.names.clone(), self.sample_cells(row), self.handler_cells(row)].concat();
            return vec![(name, rows.iter().map(cells).collect())];
        }
        let sampled = rows.iter().filter(|row| row.samples > 0);
        let sampled = Vec::from_iter(sampled.map(|row| [self.sample_cells(row), row.names.clone()].concat()));
        [sampled, handlers].into_iter().filter(|rows| !rows.is_empty()).map(|rows| (name, rows)).collect()
    }

    fn sample_cells(&self, row: &Row) -> Vec<Cell> {
        vec![Cell::share("self", row.samples, self.samples), Cell::count("samples", "samples", row.samples)]
    }

    fn handler_cells(&self, row: &Row) -> Vec<Cell> {
        let heading = |heading| self.unit.map_or("", |_| heading);
        let (own, total) = row.weights.filter(|_| self.unit.is_some()).unzip();
        let times = vec![
            Cell::share(heading("self"), own.map_or(0, |own| own.time), self.time),
            Cell::measure("self_time", heading("self time"), self.unit, own.map(|own| own.time)),
            Cell::measure("total_time", heading("total time"), self.unit, total.map(|total| total.time)),
        ];
        [times, row.calls.clone()].concat()
    }
}
