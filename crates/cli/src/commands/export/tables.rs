//! The formats that hold a table.

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use unspool::tables::{Query, Table, write_csv, write_parquet};
use unspool::{Recording, Summary};

use super::format::Format;
use super::pending::Export;
use crate::session::Usage;

const HEADING: &str = "Tables";

#[derive(clap::Args)]
#[group(id = "tables")]
pub(super) struct TableArgs {
    /// parquet and csv: the table to write
    #[arg(long, value_name = "NAME", ignore_case = true, help_heading = HEADING)]
    #[arg(value_parser = PossibleValuesParser::new(Table::ALL.iter().map(|it| it.name())).try_map(|it| it.parse::<Table>()))]
    table: Option<Table>,
    /// Only these columns of it, as a list with commas
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "table", help_heading = HEADING)]
    columns: Vec<String>,
    /// Add the columns of source files and lines
    #[arg(long, requires = "table", conflicts_with = "columns", help_heading = HEADING)]
    source: bool,
}

impl TableArgs {
    /// The table, if `format` holds one.
    pub(super) fn query(&self, format: Format, inlined: bool) -> Result<Option<Query>> {
        let problem = match (self.table, format.is_table()) {
            (None, false) => return Ok(None),
            (Some(_), false) => format!("--table does not apply to {format}; write a .parquet or .csv file"),
            (None, true) => {
                let names = Vec::from_iter(Table::ALL.iter().map(|table| table.name()));
                format!("{format} holds one table; give --table one of {}", names.join(", "))
            }
            (Some(table), true) => {
                let columns = (!self.columns.is_empty()).then_some(&self.columns[..]);
                return query(table, columns, self.source, inlined).map(Some);
            }
        };
        Err(Usage(problem).into())
    }
}

/// A table as `--table`, `--columns`, `--source` and `--inlined` ask for it.
pub fn query(table: Table, columns: Option<&[String]>, source: bool, inlined: bool) -> Result<Query> {
    if inlined && !table.has_stacks() {
        return Err(Usage(format!("--inlined does not apply to {table}; leave it out")).into());
    }
    let query = Query::new(table).with_inlined(inlined);
    Ok(match columns {
        Some(columns) => query.with_columns(columns)?,
        None if source => query.with_source(),
        None => query,
    })
}

/// Whether a table that came with this summary is of a recording that could be decoded.
pub(crate) fn is_decoded(table: Table, recording: &Recording, summary: &Summary) -> bool {
    match table {
        Table::Threads => true,
        // Listing events passes over instructions.
        Table::Events => summary.events > 0 || recording.count().summary.has_flow,
        _ => summary.has_flow,
    }
}

pub(super) fn write(export: &mut Export<'_>, format: Format) -> Result<()> {
    let query = export.args.tables.query(format, export.args.stacks.frames.inlined)?;
    let query = query.expect("the format holds a table");
    export.decode(|recording, destination| {
        let mut summary = destination.write(|out| match format {
            Format::Csv => write_csv(&query, recording, out),
            _ => write_parquet(&query, recording, out),
        })?;
        summary.has_flow = is_decoded(query.table(), recording, &summary);
        Ok(summary)
    })
}
