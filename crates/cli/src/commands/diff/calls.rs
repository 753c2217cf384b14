//! A function's slowest call against a median one.

use std::io::{self, Write};
use std::ops::Range;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use foldhash::HashMap;
use indicatif::HumanCount;
use serde_json::Value;
use unspool::analysis::{CallDiff, ComparedCalls, NothingToCompare, StackChange, StackCost, StackDiff};

use super::{Args, Format};
use crate::args::Measure;
use crate::destination::Destination;
use crate::report;
use crate::session::Session;
use crate::text::costs::{has_modules, label, slow_call, unit_cells};
use crate::text::duration;
use crate::text::table::{self, Cell};

/// A longer way to the cause is shown by so many frames at each end.
const FRAMES_AT_ENDS: usize = 4;

pub(super) fn run(
    args: &Args,
    session: &Session,
    pattern: &str,
    destination: &mut Destination,
) -> Result<ExitCode> {
    let found =
        session.with_progress(|| CallDiff::find(&session.recording, pattern, args.frames.options(true)));
    let status = session.end(&found.summary, found.summary.has_flow)?;
    let mut calls = found.calls.map_err(|error| match error {
        NothingToCompare::NoSuchFunction(error) => report::no_such_function(error),
        other => {
            anyhow!("{pattern} has no median call: {other}; `unspool calls --function` shows what there is")
        }
    })?;
    let units = unit_cells(found.time_unit);
    if args.weight == Some(Measure::Instructions) {
        calls.stacks.time_unit = None;
    }
    let report = Report { args, calls: &calls, diff: &calls.stacks, has_cycles: found.has_cycles };
    destination.write(|out| match args.format() {
        Format::Text => report.write_text(out),
        Format::Json => writeln!(out, "{:#}", report.json(units)),
        _ => args.write_picture(&calls.stacks, out),
    })?;
    Ok(status)
}

/// The frames of a way that are left out.
fn middle(length: usize) -> Range<usize> {
    if length > 2 * FRAMES_AT_ENDS + 1 { FRAMES_AT_ENDS..length - FRAMES_AT_ENDS } else { 0..0 }
}

struct Report<'a> {
    args: &'a Args,
    calls: &'a ComparedCalls,
    diff: &'a StackDiff,
    has_cycles: bool,
}

impl Report<'_> {
    /// The median call, and then the slowest.
    fn call_rows(&self) -> [Vec<Cell>; 2] {
        [("median", &self.calls.median), ("slowest", &self.calls.slowest)].map(|(which, call)| {
            let mut row = vec![Cell::text("", "call", which)];
            row.extend(slow_call(call, self.diff.time_unit, self.has_cycles));
            row
        })
    }

    /// The stacks that `--top` leaves, and so many `more`.
    fn shown(&self, more: usize) -> Vec<usize> {
        match self.args.top() {
            0 => (0..self.diff.stacks.len()).collect(),
            top => self.diff.outline(top.saturating_add(more)),
        }
    }

    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_verdict(out)?;
        writeln!(out)?;
        table::write_text(&self.call_rows(), out)?;
        writeln!(out)?;
        self.write_tree(out)
    }

    /// A long way to the cause is cut short where nothing that is shown branches off, so that its end fits the screen.
    fn write_tree(&self, out: &mut dyn Write) -> io::Result<()> {
        let (diff, cause) = (self.diff, self.diff.cause());
        let middle =
            cause.get(1..).filter(|_| self.args.top() > 0).map_or(&[][..], |way| &way[middle(way.len())]);
        let shown = self.shown(middle.len());
        let mut callees = HashMap::<usize, usize>::default();
        shown
            .iter()
            .filter_map(|&place| diff.stacks[place].parent)
            .for_each(|it| *callees.entry(it).or_default() += 1);
        let is_cut = |place: &usize| middle.contains(place) && callees.get(place) == Some(&1);
        let has_modules = has_modules(diff.stacks.iter().map(|stack| &stack.function));
        let (mut indents, mut rows) = (HashMap::<usize, usize>::default(), Vec::new());
        for run in shown.chunk_by(|one, next| is_cut(one) && is_cut(next)) {
            let StackChange { function, name, parent, .. } = &diff.stacks[run[0]];
            let indent = parent.map_or(0, |parent| indents[&parent] + 1);
            indents.extend(run.iter().map(|&place| (place, indent)));
            let mut text = "  ".repeat(indent) + &label(self.args.names, name, function, has_modules);
            if run.len() > 1 {
                text += &format!(" > ... ({} frames)", run.len());
            }
            rows.push(self.row(run[0], text));
        }
        table::write_text(&rows, out)?;
        table::write_omitted(diff.stacks.len() - shown.len(), out)
    }

    fn row(&self, place: usize, text: String) -> Vec<Cell> {
        let (diff, StackChange { a, b, .. }) = (self.diff, &self.diff.stacks[place]);
        let measure = |heading, cost: &StackCost| {
            let total = Some(diff.weigh(cost.total)).filter(|&total| total > 0 || cost.calls > 0);
            Cell::measure("", heading, diff.time_unit, total)
        };
        let both = |heading, [a, b]: [u64; 2]| {
            Cell::text("", heading, format!("{} -> {}", HumanCount(a), HumanCount(b)))
        };
        vec![
            Cell::change("change", diff.time_unit, diff.change(place)),
            measure("median", a),
            measure("slowest", b),
            both(diff.time_unit.map_or("", |_| "insns"), [a, b].map(|cost| cost.total.instructions)),
            both("calls", [a.calls, b.calls]),
            Cell::text("", "function", text),
        ]
    }

    fn write_verdict(&self, out: &mut dyn Write) -> io::Result<()> {
        let (diff, cause) = (self.diff, self.diff.cause());
        let name = |&place: &usize| self.args.names.of(&diff.stacks[place].name);
        let function = self.args.names.of(&self.calls.function.name);
        let count = HumanCount(self.calls.call_count);
        let (Some(&root), Some(&last)) = (cause.first(), cause.last()) else {
            return writeln!(
                out,
                "The slowest of {count} calls of {function} took no longer than a median one."
            );
        };
        let extra = u64::try_from(diff.change(root)).unwrap_or(u64::MAX);
        let extra = match diff.time_unit {
            Some(unit) => duration(unit, extra),
            None => format!("{} instructions", HumanCount(extra)),
        };
        writeln!(out, "The slowest of {count} calls of {function} took {extra} more than a median one.")?;
        // Others can have got faster, so that one stack grows by more than the whole.
        let share = |change: i128| (100 * change / diff.change(root)).min(100);
        if last == root {
            let [a, b] =
                [diff.stacks[root].a, diff.stacks[root].b].map(|cost| i128::from(diff.weigh(cost.own)));
            return match share(b - a) {
                share @ 50.. => {
                    writeln!(out, "{share}% of that is in its own code, which `unspool annotate` shows.")
                }
                _ => writeln!(out, "That is spread out: no one callee has over half of it."),
            };
        }
        let mut way: Vec<_> = cause[1..].iter().map(name).collect();
        let cut = middle(way.len());
        if !cut.is_empty() {
            way.splice(cut, ["...".into()]);
        }
        writeln!(out, "{}% of that is in {}.", share(diff.change(last)), way.join(" > "))?;
        let is_call = |place: &&usize| !diff.stacks[**place].function.module.is_empty();
        match cause
            .iter()
            .filter(is_call)
            .find(|&&place| diff.stacks[place].a.calls != diff.stacks[place].b.calls)
        {
            Some(place) => {
                let StackChange { a, b, parent, .. } = &diff.stacks[*place];
                let times = |calls| match calls {
                    0 => "never".into(),
                    1 => "once".into(),
                    calls => format!("{} times", HumanCount(calls)),
                };
                let (caller, callee) = (name(&parent.unwrap_or(root)), name(place));
                writeln!(
                    out,
                    "{caller} calls {callee} {} in the slowest, and {} in the median.",
                    times(b.calls),
                    times(a.calls)
                )
            }
            None => Ok(()),
        }
    }

    fn json(&self, mut cells: Vec<Cell>) -> Value {
        let (diff, shown, unit) = (self.diff, self.shown(0), self.diff.time_unit);
        let cost = |cost: &StackCost| {
            table::object(vec![
                Cell::json("calls", cost.calls),
                Cell::time("self_time", "", unit, cost.own.time),
                Cell::time("total_time", "", unit, cost.total.time),
                Cell::json("self_instructions", cost.own.instructions),
                Cell::json("total_instructions", cost.total.instructions),
                Cell::json("total_cycles", self.has_cycles.then_some(cost.total.cycles)),
            ])
        };
        let stack = |&place: &usize| {
            let stack = &diff.stacks[place];
            table::object(vec![
                Cell::json("id", place),
                Cell::json("parent_id", stack.parent),
                Cell::json("depth", stack.depth),
                Cell::json("name", &*stack.name),
                Cell::json("module", &*stack.function.module),
                Cell::json("a", cost(&stack.a)),
                Cell::json("b", cost(&stack.b)),
            ])
        };
        let [a, b] = self.call_rows().map(table::object);
        cells.extend([
            Cell::json("name", &*self.calls.function.name),
            Cell::json("module", &*self.calls.function.module),
            Cell::json("calls", self.calls.call_count),
            Cell::json("a", a),
            Cell::json("b", b),
            Cell::json(
                "cause",
                Value::from_iter(diff.cause().into_iter().map(|place| &*diff.stacks[place].name)),
            ),
            Cell::json("stacks", Value::from_iter(shown.iter().map(stack))),
        ]);
        table::object(cells).into()
    }
}
