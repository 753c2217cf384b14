//! How the functions of two recordings differ.

use std::cmp::Reverse;
use std::io::{self, Write};

use anyhow::Result;
use serde_json::Value;
use unspool::analysis::{FunctionChange, FunctionCost, Profile, ProfileDiff, select_functions};
use unspool::{TimeUnit, printable_path};

use super::Args;
use crate::args::SortKey;
use crate::report;
use crate::text::costs::{Whole, has_modules, label, unit_cells};
use crate::text::table::{self, Cell};

pub(super) struct Changes<'a> {
    args: &'a Args,
    wholes: [Whole; 2],
    unit: Option<TimeUnit>,
    unit_cells: Vec<Cell>,
    /// Those that are asked for, in order.
    functions: Vec<FunctionChange>,
}

/// A column of the text, and whether it is a time.
type Column = (&'static str, bool, fn(&FunctionCost) -> u64);

const COLUMNS: [Column; 4] = [
    ("self time", true, |cost| cost.own.time),
    ("total time", true, |cost| cost.total.time),
    ("self insns", false, |cost| cost.own.instructions),
    ("calls", false, |cost| cost.calls),
];

impl<'a> Changes<'a> {
    pub(super) fn new(args: &'a Args, profiles: &[Profile; 2]) -> Result<Changes<'a>> {
        let ProfileDiff { mut functions, time_unit: unit, .. } =
            ProfileDiff::between(&profiles[0], &profiles[1]);
        if let Some(pattern) = &args.function {
            let all: Vec<_> = functions.iter().map(|it| it.function.clone()).collect();
            let wanted = select_functions(pattern, &all).map_err(report::no_such_function)?;
            functions = wanted.into_iter().map(|index| functions[index].clone()).collect();
        }
        let wholes = profiles.each_ref().map(Whole::of);
        let mut changes = Changes { args, wholes, unit, unit_cells: unit_cells(unit), functions };
        args.sort.map_or(Ok(()), |key| changes.sort(key))?;
        Ok(changes)
    }

    fn sort(&mut self, key: SortKey) -> Result<()> {
        let all: Vec<_> = self.functions.iter().map(|it| rows(&self.wholes, it)).collect();
        let has = |side: usize, field: &str| {
            all.iter().flat_map(|it| &it[side]).any(|row| table::value(row, field).is_some())
        };
        let is_absent = |side: usize| all.iter().all(|it| it[side].is_none());
        let field = key.field(|field| {
            (0..2).all(|side| is_absent(side) || has(side, field))
                && (self.unit.is_some() || !field.ends_with("time"))
        })?;
        self.functions.sort_by_cached_key(|it| {
            let value = |row: Option<Vec<Cell>>| {
                row.and_then(|row| table::value(&row, field)?.as_f64()).unwrap_or(0.0)
            };
            let [a, b] = rows(&self.wholes, it).map(value);
            (Reverse((b - a).abs().to_bits()), (key == SortKey::Name).then(|| it.name.clone()))
        });
        Ok(())
    }

    pub(super) fn cells(self) -> Vec<Cell> {
        let shown = &self.functions[..table::shown_rows(self.functions.len(), self.args.top())];
        let function = |it: &FunctionChange| {
            let [a, b] = rows(&self.wholes, it).map(|row| row.map(table::object));
            let name = [Cell::json("name", &*it.name), Cell::json("module", &*it.function.module)];
            table::object(name.into_iter().chain([Cell::json("a", a), Cell::json("b", b)]).collect())
        };
        let mut cells = self.unit_cells;
        let [a, b] = self.wholes.map(|whole| table::object(whole.totals()));
        cells.extend([Cell::json("a", a), Cell::json("b", b)]);
        cells.push(Cell::json("functions", Value::from_iter(shown.iter().map(function))));
        cells
    }

    pub(super) fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        table::write_text(&self.totals(), out)?;
        writeln!(out)?;
        let columns = || COLUMNS.iter().filter(|&&(_, is_time, _)| !is_time || self.unit.is_some());
        let is_shown = |it: &&FunctionChange| {
            self.args.function.is_some() || columns().any(|&(.., figure)| it.change(figure) != 0)
        };
        let changed: Vec<_> = self.functions.iter().filter(is_shown).collect();
        if changed.is_empty() {
            return writeln!(out, "No function changed.");
        }
        let has_modules = has_modules(self.functions.iter().map(|it| &it.function));
        let row = |it: &&FunctionChange| {
            let mut row = Vec::new();
            for &(heading, is_time, figure) in columns() {
                let unit = self.unit.filter(|_| is_time);
                row.push(Cell::measure("", heading, unit, it.b.as_ref().map(figure)));
                row.push(Cell::change("change", unit, it.change(figure)));
            }
            let only = match (&it.a, &it.b) {
                (None, _) => " [only in b]",
                (_, None) => " [only in a]",
                _ => "",
            };
            row.push(Cell::text(
                "",
                "function, in b",
                label(self.args.names, &it.name, &it.function, has_modules) + only,
            ));
            row
        };
        let shown = table::shown_rows(changed.len(), self.args.top());
        table::write_text(&Vec::from_iter(changed[..shown].iter().map(row)), out)?;
        table::write_omitted(changed.len() - shown, out)
    }

    /// A row for each side, and one for the change.
    fn totals(&self) -> Vec<Vec<Cell>> {
        let timed = |heading| self.unit.map_or("", |_| heading);
        let columns =
            [(timed("traced time"), self.unit), (timed("untraced"), self.unit), ("instructions", None)];
        let [a, b] = self.wholes.map(|whole| [whole.own.time, whole.untraced_time, whole.own.instructions]);
        let side = |name, figures: [u64; 3], path| {
            let cells = columns
                .iter()
                .zip(figures)
                .map(|(&(heading, unit), it)| Cell::measure("", heading, unit, Some(it)));
            Vec::from_iter(cells.chain([Cell::text(
                "",
                "recording",
                format!("{name}: {}", printable_path(path)),
            )]))
        };
        let changes = (0..3).map(|it: usize| {
            Cell::change(columns[it].0, columns[it].1, i128::from(b[it]) - i128::from(a[it]))
        });
        let paths = &self.args.inputs.paths;
        vec![
            side("a", a, &paths[0]),
            side("b", b, &paths[1]),
            changes.chain([Cell::text("", "recording", "change")]).collect(),
        ]
    }
}

/// Its rows of the two profiles.
fn rows(wholes: &[Whole; 2], change: &FunctionChange) -> [Option<Vec<Cell>>; 2] {
    let costs = [&change.a, &change.b];
    [0, 1].map(|side| costs[side].as_ref().map(|cost| wholes[side].function(&change.name, cost)))
}
