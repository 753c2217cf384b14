//! DWARF's line tables, merged. Every row of an address is kept, since coverage needs them all.

use std::sync::Arc;

use foldhash::HashMap;
use gimli::{Dwarf, LineProgramHeader, Unit};
use unspool_base::printable;

use super::Files;
use super::sections::Reader;
use crate::binary::{LineRow, SourceLine};

/// Units can share a table, so a small file can describe far more rows than it holds.
const MAX_ROWS: usize = 1 << 26;

/// A [`LineRow`] in half the room, with an address for its position.
#[derive(Clone, Copy)]
struct Row {
    start: u64,
    /// No real row comes near the limit, at which a damaged one is cut.
    size: u32,
    /// An index into [`LineTable::files`].
    file: u32,
    line: u32,
    is_statement: bool,
}

#[derive(Default)]
pub(crate) struct LineTable {
    /// In order. At each address, rows of no size come first.
    rows: Vec<Row>,
    /// Each name once, though every unit names the headers that it includes.
    files: Vec<Arc<str>>,
}

impl LineTable {
    /// A damaged unit costs only its own rows.
    pub(super) fn read(files: &Files) -> LineTable {
        let dwarf = &files.dwarf();
        let mut table = LineTable::default();
        let mut file_indices = HashMap::default();
        let mut headers = dwarf.units();
        for header in files.own.pass(std::iter::from_fn(|| headers.next().ok()?)) {
            if let Ok(unit) = dwarf.unit(header)
                && !repeats_table(&unit)
            {
                table.add_unit(dwarf, &unit, &mut file_indices);
            }
        }
        table.rows.sort_by_key(|row| (row.start, row.size > 0));
        table
    }

    pub(crate) fn omission(&self) -> Option<&'static str> {
        (self.rows.len() >= MAX_ROWS)
            .then_some("its line tables have more than 2^26 rows, and the rest are left out")
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = LineRow> {
        self.rows.iter().map(|row| LineRow {
            start: row.start,
            size: row.size.into(),
            source: self.source_of(row),
            is_statement: row.is_statement,
        })
    }

    pub(crate) fn find(&self, address: u64) -> Option<SourceLine> {
        let row = self.rows[..self.rows.partition_point(|row| row.start <= address)].last()?;
        (address - row.start < row.size.into()).then(|| self.source_of(row))
    }

    fn source_of(&self, row: &Row) -> SourceLine {
        SourceLine { file: Arc::clone(&self.files[row.file as usize]), line: row.line }
    }

    fn add_unit(
        &mut self,
        dwarf: &Dwarf<Reader>,
        unit: &Unit<Reader>,
        file_indices: &mut HashMap<Arc<str>, u32>,
    ) {
        let Some(mut program) = unit.line_program.clone().map(|program| program.rows()) else { return };
        let mut files = HashMap::default();
        // A row ends where the next of its sequence starts (DWARF 5, section 6.2).
        let mut open: Option<Row> = None;
        let mut sequence_start = None;
        while self.rows.len() < MAX_ROWS
            && let Ok(Some((header, row))) = program.next_row()
        {
            let start = row.address();
            let size = |open: Row| start.saturating_sub(open.start).try_into().unwrap_or(u32::MAX);
            self.rows.extend(open.take().map(|open| Row { size: size(open), ..open }));
            // A linker moves the description of the code that it discards to address 0.
            let is_linked = *sequence_start.get_or_insert(start) != 0;
            if is_linked && row.end_sequence() {
                // Rows at the very end have no code: what lies there is another function's.
                while self.rows.pop_if(|last| last.start == start && last.size == 0).is_some() {}
            } else if is_linked {
                let index = row.file_index();
                let file = *files.entry(index).or_insert_with(|| {
                    let name = file_name(dwarf, unit, header, index)?;
                    Some(*file_indices.entry(name).or_insert_with_key(|name| {
                        self.files.push(Arc::clone(name));
                        self.files.len() as u32 - 1
                    }))
                });
                let line = row.line().and_then(|line| u32::try_from(line.get()).ok());
                let is_statement = row.is_stmt();
                open = file.zip(line).map(|(file, line)| Row { start, size: 0, file, line, is_statement });
            }
            if row.end_sequence() {
                sequence_start = None;
            }
        }
    }
}

/// A type unit, and a partial unit such as `dwz` makes, refer to the table of a compilation unit.
fn repeats_table(unit: &Unit<Reader>) -> bool {
    matches!(unit.entries().next_dfs(), Ok(Some((_, root))) if matches!(root.tag(), gimli::DW_TAG_partial_unit | gimli::DW_TAG_type_unit))
}

/// The path that the compiler was given, joined to the directory that it ran in.
pub(super) fn file_name(
    dwarf: &Dwarf<Reader>,
    unit: &Unit<Reader>,
    header: &LineProgramHeader<Reader>,
    index: u64,
) -> Option<Arc<str>> {
    let file = header.file(index)?;
    let directory = if file.directory_index() == 0 { None } else { file.directory(header) };
    let directory = directory.and_then(|directory| dwarf.attr_string(unit, directory).ok());
    let name = dwarf.attr_string(unit, file.path_name()).ok()?;
    let mut path = String::new();
    for part in unit.comp_dir.iter().chain(&directory).chain([&name]) {
        let part = part.to_string_lossy();
        if part.starts_with('/') {
            path.clear();
        } else if !path.is_empty() && !path.ends_with('/') {
            path.push('/');
        }
        path.push_str(&part);
    }
    Some(printable(path).into())
}
