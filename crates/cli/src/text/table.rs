//! A report with one row for each thing, as aligned text or as JSON.

use std::io::{self, Write};

use indicatif::HumanCount;
use serde_json::{Map, Value};
use unspool::TimeUnit;
use unspool::analysis::Weight;

use super::{duration, rounded};

/// A value under its JSON name. It is left out of the text if it has no heading, and out of JSON if it has no name.
#[derive(Clone)]
pub(crate) struct Cell {
    name: &'static str,
    heading: &'static str,
    json: Value,
    text: String,
}

impl Cell {
    pub(crate) fn count(name: &'static str, heading: &'static str, count: u64) -> Cell {
        Cell::measure(name, heading, None, Some(count))
    }

    /// Time if there is a unit, and otherwise a count.
    pub(crate) fn measure(
        name: &'static str,
        heading: &'static str,
        unit: Option<TimeUnit>,
        value: Option<u64>,
    ) -> Cell {
        let text = |value| unit.map_or_else(|| HumanCount(value).to_string(), |unit| duration(unit, value));
        Cell { name, heading, json: value.into(), text: value.map_or_else(|| "-".into(), text) }
    }

    /// The cycles of `weight` and its instructions per cycle. They are null, and not in the text, if there is none.
    pub(crate) fn cycles(name: &'static str, heading: &'static str, weight: Option<Weight>) -> [Cell; 2] {
        let ipc = weight.and_then(Weight::ipc);
        let text = ipc.map_or_else(|| "-".into(), |ipc| format!("{ipc:.2}"));
        [
            Cell::measure(name, weight.map_or("", |_| heading), None, weight.map(|weight| weight.cycles)),
            Cell { name: "ipc", heading: weight.map_or("", |_| "IPC"), json: ipc.map(rounded).into(), text },
        ]
    }

    /// Time under a heading, and null with none if there is no unit.
    pub(crate) fn time(name: &'static str, heading: &'static str, unit: Option<TimeUnit>, time: u64) -> Cell {
        Cell::measure(name, unit.map_or("", |_| heading), unit, unit.map(|_| time))
    }

    /// A [measure](Cell::measure) with its sign, for text alone.
    pub(crate) fn change(heading: &'static str, unit: Option<TimeUnit>, change: i128) -> Cell {
        let size = Cell::measure("", heading, unit, change.unsigned_abs().try_into().ok());
        match change {
            0 => size.shown_as("0"),
            _ => Cell { text: format!("{}{}", if change < 0 { '-' } else { '+' }, size.text), ..size },
        }
    }

    pub(crate) fn counts_instructions(&self) -> bool {
        matches!(self.name, "instructions" | "position")
    }

    pub(crate) fn shown_as(self, text: &str) -> Cell {
        Cell { text: text.into(), ..self }
    }

    pub(crate) fn share(heading: &'static str, part: u64, whole: u64) -> Cell {
        Cell::text("", heading, format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64))
    }

    pub(crate) fn text(name: &'static str, heading: &'static str, text: impl Into<String>) -> Cell {
        let text = text.into();
        Cell { name, heading, json: text.as_str().into(), text }
    }

    pub(crate) fn json(name: &'static str, value: impl Into<Value>) -> Cell {
        Cell { name, heading: "", json: value.into(), text: String::new() }
    }
}

/// The value of a row under a JSON name, unless it is null.
pub(crate) fn value<'a>(row: &'a [Cell], name: &str) -> Option<&'a Value> {
    row.iter().find(|cell| cell.name == name).map(|cell| &cell.json).filter(|value| !value.is_null())
}

pub(crate) fn object(cells: Vec<Cell>) -> Map<String, Value> {
    cells.into_iter().filter(|cell| !cell.name.is_empty()).map(|cell| (cell.name.into(), cell.json)).collect()
}

/// The last column, which holds names of any length, is aligned to the left.
pub(crate) fn write_text(rows: &[Vec<Cell>], out: &mut (impl Write + ?Sized)) -> io::Result<()> {
    let shown = |row: &'_ Vec<Cell>| {
        row.iter()
            .filter(|cell| !cell.heading.is_empty())
            .map(|cell| (cell.heading, cell.text.clone()))
            .unzip()
    };
    let (headings, texts): (Vec<Vec<&str>>, Vec<Vec<String>>) = rows.iter().map(shown).unzip();
    let headings = headings.first().map(|row| row.iter().map(|&heading| heading.to_owned()).collect());
    let lines: Vec<Vec<String>> = headings.into_iter().chain(texts).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..lines.first().map_or(0, |line| line.len() - 1)).map(width).collect();
    for line in &lines {
        let figures: String =
            line.iter().zip(&widths).map(|(text, width)| format!("{text:>width$}  ")).collect();
        writeln!(out, "{}", (figures + &line[widths.len()]).trim_end())?;
    }
    Ok(())
}

/// How many of so many rows `--top` leaves.
pub(crate) fn shown_rows(all: usize, top: usize) -> usize {
    if top == 0 { all } else { top.min(all) }
}

pub(crate) fn write_omitted(count: usize, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
    if count == 0 { Ok(()) } else { writeln!(out, "and {count} more; --top 0 shows all") }
}
