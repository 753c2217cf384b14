//! The rows of a function's callers and callees.

use anyhow::Result;
use unspool::analysis::{CallEdge, CallGraph, distinct_names, select_functions};

use super::{Args, Report};
use crate::text::costs::{has_modules, label, unit_cells};
use crate::text::table::Cell;
use crate::{batch, report};

pub(super) fn report(args: &Args, pattern: &str) -> Result<Report> {
    let mut graph = CallGraph::new(args.frames.options(true));
    let status = batch::decode_each(&args.inputs, |session| {
        Ok(session.with_progress(|| graph.add(&session.recording)))
    })?;
    let (functions, edges, unit) = (graph.functions(), graph.edges(), graph.time_unit());
    let wanted = select_functions(pattern, functions).map_err(report::no_such_function)?;
    let (names, has_modules) = (distinct_names(functions), has_modules(functions));
    let label = |index: Option<usize>| match index {
        Some(index) => label(args.names, &names[index], &functions[index], has_modules),
        None => "[no known caller]".into(),
    };
    // Exception trace has none.
    let has_instructions = edges.iter().any(|edge| edge.total.instructions > 0);
    let row = |edge: &CallEdge, heading, own: usize, other: Option<usize>| {
        let text = match wanted.len() {
            1 => label(other),
            _ => format!("{} > {}", label(edge.caller), label(Some(edge.callee))),
        };
        vec![
            Cell::json("function", &*names[own]),
            Cell::json("function_module", &*functions[own].module),
            Cell::json("name", other.map(|other| &*names[other])),
            Cell::json("module", other.map(|other| &*functions[other].module)),
            Cell::time("total_time", "total time", unit, edge.total.time),
            Cell::measure(
                "total_instructions",
                if has_instructions { "total insns" } else { "" },
                None,
                has_instructions.then_some(edge.total.instructions),
            ),
            Cell::json("total_cycles", graph.has_cycles().then_some(edge.total.cycles)),
            Cell::count("calls", "calls", edge.calls),
            Cell::text("", heading, text),
        ]
    };
    let is_wanted = |index: &usize| wanted.binary_search(index).is_ok();
    let mut tables = Vec::new();
    if args.callers {
        let edges = edges.iter().filter(|edge| is_wanted(&edge.callee));
        tables.push(("callers", edges.map(|edge| row(edge, "caller", edge.callee, edge.caller)).collect()));
    }
    if args.callees {
        let row =
            |edge: &CallEdge| Some(row(edge, "callee", edge.caller.filter(is_wanted)?, Some(edge.callee)));
        tables.push(("callees", edges.iter().filter_map(row).collect()));
    }
    Ok(Report { totals: unit_cells(unit), tables, status })
}
