//! How often each line ran.
//!
//! A line's code can be in several pieces, which one pass through it runs in turn, and in several copies, of
//! which a pass runs one. So a copy counts as its busiest piece, and the copies add up.

use foldhash::HashMap;

use super::Coverage;
use crate::ExecutedBinary;
use unspool_symbols::{LineRow, SourceLine};

/// A line within one function.
#[derive(Default)]
struct Line {
    /// The count of its busiest statement, if it starts any.
    statements: Option<u64>,
    /// The count of each copy, by the calls that it was inlined through.
    copies: HashMap<Vec<Option<SourceLine>>, u64>,
}

impl Line {
    fn count(&self) -> u64 {
        match self.statements {
            // An optimiser moves instructions out of a line that never runs, but not the start of its statement.
            Some(count) if count == 0 || self.copies.len() < 2 => count,
            statements => statements.unwrap_or(0).max(self.copies.values().sum()),
        }
    }
}

/// Adds every line that has code. Most of a large binary's never run, so only those that did get a [`Line`].
pub(super) fn add(executed: &ExecutedBinary, coverage: &mut Coverage) {
    let count_of = |row: &LineRow| executed.count_at(executed.address_of(row.start));
    let function_of = |row: &LineRow| executed.binary.symbol(row.start).map(|symbol| symbol.index);
    let mut lines = HashMap::<SourceLine, HashMap<_, Line>>::default();
    for row in executed.binary.unsorted_line_rows() {
        let count @ 1.. = count_of(&row) else { continue };
        let line = lines.entry(row.source.clone()).or_default().entry(function_of(&row)).or_default();
        // The frames at a row of no size are those of another row.
        if row.size > 0 {
            let callers = executed.binary.inlined_frames(row.start).into_iter().skip(1);
            let copy = line.copies.entry(callers.map(|frame| frame.source).collect()).or_default();
            *copy = count.max(*copy);
        }
    }
    for row in executed.binary.unsorted_line_rows() {
        coverage.file(&row.source.file).lines.entry(row.source.line).or_default();
        if row.is_statement
            && let Some(line) = lines.get_mut(&row.source).and_then(|it| it.get_mut(&function_of(&row)))
        {
            line.statements = line.statements.max(Some(count_of(&row)));
        }
    }
    for (source, functions) in lines {
        let count: u64 = functions.values().map(Line::count).sum();
        *coverage.file(&source.file).lines.entry(source.line).or_default() += count;
    }
}
