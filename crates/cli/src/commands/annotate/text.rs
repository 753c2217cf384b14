//! An annotated function as text: its source, and then its instructions under their lines.

use std::io::{self, Write};

use indicatif::HumanCount;
use unspool::analysis::{AnnotatedFunction, AnnotatedInstruction, Loop, SourceTexts, Weight};
use unspool::{BranchKind, SourceLine};

use super::Measures;
use crate::text::costs::share;
use crate::text::duration;
use crate::text::table::{self, Cell};

/// So many lines with no code are shown between two that have some. More are left out.
const MOST_CONTEXT: u32 = 6;
const MOST_TARGETS: usize = 8;

pub(super) fn write(
    function: &AnnotatedFunction,
    name: &str,
    measures: Measures,
    texts: &mut SourceTexts,
    out: &mut impl Write,
) -> io::Result<()> {
    let own = function.own;
    write!(out, "{name} ({})", function.function.short_module())?;
    if own.instructions == 0 {
        write!(out, " never ran")?;
    } else {
        write!(out, ": {}", counted(own.instructions, "instruction", "instructions"))?;
        measures.unit.map_or(Ok(()), |unit| write!(out, ", {}", duration(unit, own.time)))?;
        own.ipc().map_or(Ok(()), |ipc| write!(out, ", {} cycles, {ipc:.2} IPC", HumanCount(own.cycles)))?;
        write!(out, ", without its callees")?;
    }
    writeln!(out)?;
    let mut writer = Writer { function, measures, texts };
    for rows in [writer.source(), writer.disassembly()].iter().filter(|rows| !rows.is_empty()) {
        writeln!(out)?;
        table::write_text(rows, out)?;
    }
    Ok(())
}

struct Writer<'a> {
    function: &'a AnnotatedFunction,
    measures: Measures,
    texts: &'a mut SourceTexts,
}

/// The two tables differ in their last heading, and in whether a row can have several instructions.
#[derive(Clone, Copy, PartialEq)]
enum Table {
    Source,
    Disassembly,
}

impl Writer<'_> {
    /// `figures` are a count and a cost.
    fn row(&self, table: Table, figures: Option<(u64, Weight)>, text: String) -> Vec<Cell> {
        let (count, own) = figures.unwrap_or_default();
        let is_source = table == Table::Source;
        let mut row = vec![
            share("self", self.measures.unit, own, self.function.own),
            Cell::count("", "count", count),
            Cell::count("", if is_source { "insns" } else { "" }, own.instructions),
        ];
        row.extend(self.measures.cells(own));
        if count == 0 {
            let blank = |(column, cell): (usize, Cell)| {
                cell.shown_as(if column == 1 && figures.is_some() { "never" } else { "" })
            };
            row = row.into_iter().enumerate().map(blank).collect();
        }
        row.push(Cell::text("", if is_source { "source" } else { "disassembly" }, text));
        row
    }

    fn source(&mut self) -> Vec<Vec<Cell>> {
        let mut rows = Vec::new();
        for lines in self.function.lines.chunk_by(|one, next| one.source.file == next.source.file) {
            let file = &lines[0].source.file;
            let width = lines[lines.len() - 1].source.line.to_string().len();
            rows.push(self.row(Table::Source, None, file.to_string()));
            let mut previous = lines[0].source.line;
            for line in lines {
                let between = previous.saturating_add(1)..line.source.line;
                previous = line.source.line;
                if between.len() > MOST_CONTEXT as usize {
                    rows.push(self.row(Table::Source, None, "...".into()));
                } else {
                    for number in between {
                        let Some(text) = self.texts.line(&SourceLine::new(file.clone(), number)) else {
                            break;
                        };
                        rows.push(self.row(Table::Source, None, format!("{number:>width$}  {text}")));
                    }
                }
                let text =
                    format!("{previous:>width$}  {}", self.texts.line(&line.source).unwrap_or_default());
                rows.push(self.row(Table::Source, Some((line.count, line.own)), text));
            }
        }
        rows
    }

    fn disassembly(&mut self) -> Vec<Vec<Cell>> {
        let mut rows = Vec::new();
        let mut loops = self.function.loops.iter().peekable();
        let mut previous: Option<&AnnotatedInstruction> = None;
        for (index, instruction) in self.function.instructions.iter().enumerate() {
            let place = &instruction.place;
            let mut notes = Vec::new();
            let end = previous.map(|it| it.place.shown_address().wrapping_add(it.size as u64));
            let starts_symbol = matches!(place.symbol, Some((_, 0)));
            if end.is_some_and(|end| end != place.shown_address() || starts_symbol) {
                notes.push(format!("{place}:"));
            }
            if let Some(source) = &place.source
                && previous.is_none_or(|previous| previous.place.source != place.source)
            {
                let file = source.file.rsplit('/').next().unwrap_or_default();
                let text = self.texts.line(source).unwrap_or_default();
                notes.push(format!("{file}:{}  {}", source.line, text.trim_start()));
            }
            notes.extend(
                loops.next_if(|it| it.header == index).map(|it| format!("  ; {}", describe_loop(it))),
            );
            rows.extend(notes.into_iter().map(|note| self.row(Table::Disassembly, None, note)));

            let mut text = format!("  {:x}  {}", place.shown_address(), instruction.text);
            if let Some(branch) = instruction.branch.as_ref().filter(|branch| branch.is_conditional) {
                let [taken, all] = [branch.taken, branch.taken + branch.not_taken].map(HumanCount);
                text += &format!("  ; taken {taken} of {all}");
            }
            rows.push(self.row(
                Table::Disassembly,
                Some((instruction.own.instructions, instruction.own)),
                text,
            ));
            rows.extend(targets(instruction).into_iter().map(|it| self.row(Table::Disassembly, None, it)));
            previous = Some(instruction);
        }
        rows
    }
}

fn counted(count: u64, one: &str, several: &str) -> String {
    format!("{} {}", HumanCount(count), if count == 1 { one } else { several })
}

fn describe_loop(it: &Loop) -> String {
    let iterations = counted(it.iterations, "iteration", "iterations");
    match it.entries.zip(it.trips()) {
        Some((1, _)) => format!("loop: 1 entry, {iterations}"),
        Some((entries, trips)) => {
            format!("loop: {} entries, {iterations}, {trips:.1} trips on average", HumanCount(entries))
        }
        None => format!("loop: {iterations}; trips unknown, as flow came in or left unseen"),
    }
}

/// Those of a return are its callers, which `profile` lists.
fn targets(instruction: &AnnotatedInstruction) -> Vec<String> {
    let branch = instruction.branch.as_ref().filter(|branch| branch.kind != BranchKind::Return);
    let targets = branch.map_or(&[][..], |branch| &branch.targets);
    let shown = targets.iter().take(MOST_TARGETS);
    let mut lines: Vec<_> =
        shown.map(|it| format!("    ; {} to {}", HumanCount(it.count), it.place)).collect();
    if let Some(rest @ [_, ..]) = targets.get(MOST_TARGETS..) {
        let count = HumanCount(rest.iter().map(|target| target.count).sum());
        lines.push(format!(
            "    ; {count} to {}",
            counted(rest.len() as u64, "other target", "other targets")
        ));
    }
    lines
}
