//! An annotated function as JSON.

use serde_json::Value;
use unspool::analysis::{
    AnnotatedFunction, AnnotatedInstruction, AnnotatedLine, Loop, SourceTexts, TargetCount,
};

use super::Measures;
use crate::text::table::{Cell, object};
use crate::text::{place_cells, rounded};

fn list<T>(name: &'static str, items: &[T], mut cells: impl FnMut(&T) -> Vec<Cell>) -> Cell {
    Cell::json(name, Value::from_iter(items.iter().map(|item| object(cells(item)))))
}

pub(super) fn function(
    it: &AnnotatedFunction,
    name: &str,
    measures: Measures,
    texts: &mut SourceTexts,
) -> Value {
    let line = |line: &AnnotatedLine| {
        let mut cells = vec![
            Cell::json("file", &*line.source.file),
            Cell::json("line", line.source.line),
            Cell::json("text", texts.line(&line.source)),
            Cell::json("count", line.count),
            Cell::json("self_instructions", line.own.instructions),
        ];
        cells.extend(measures.cells(line.own));
        cells
    };
    let a_loop = |found: &Loop| {
        let mut cells = place_cells(&it.instructions[found.header].place);
        cells.extend([
            Cell::json("iterations", found.iterations),
            Cell::json("entries", found.entries),
            Cell::json("trips", found.trips().map(rounded)),
        ]);
        cells
    };
    let mut cells = vec![
        Cell::json("name", name),
        Cell::json("module", &*it.function.module),
        Cell::json("self_instructions", it.own.instructions),
    ];
    cells.extend(measures.cells(it.own));
    cells.extend([
        list("lines", &it.lines, line),
        list("loops", &it.loops, a_loop),
        list("instructions", &it.instructions, |it| instruction(it, measures)),
    ]);
    object(cells).into()
}

fn instruction(it: &AnnotatedInstruction, measures: Measures) -> Vec<Cell> {
    let target = |target: &TargetCount| {
        let mut cells = place_cells(&target.place);
        cells.push(Cell::json("count", target.count));
        cells
    };
    let branch = it.branch.as_ref();
    let mut cells = place_cells(&it.place);
    cells.extend([
        Cell::json("size", it.size),
        Cell::json("text", &*it.text),
        Cell::json("count", it.own.instructions),
    ]);
    cells.extend(measures.cells(it.own));
    cells.extend([
        Cell::json("taken", branch.map(|branch| branch.taken)),
        Cell::json("not_taken", branch.map(|branch| branch.not_taken)),
        list("targets", branch.map_or(&[], |branch| &branch.targets), target),
    ]);
    cells
}
