//! Which table is wanted, with which columns.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema, SchemaRef};
use unspool_analysis::StackOptions;
use unspool_base::{Error, ErrorKind};
use unspool_recording::{Part, Recording, Summary, TimeUnit};

use crate::columns::Heading;
use crate::parts::Parts;
use crate::rows::{blocks, branches, calls, edges, events, functions, instructions, threads};

/// A table of a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Table {
    /// Each call when it ends, with gaps, ptwrites and untraced spans.
    Calls,
    /// What each function cost.
    Functions,
    /// Each edge with its count.
    Edges,
    /// Each taken branch, and each gap.
    Branches,
    /// Each executed block, and each gap.
    Blocks,
    /// Each executed instruction, and each gap.
    Instructions,
    /// Each event, gap and notice of the sideband.
    Events,
    /// The threads that the sideband names.
    Threads,
}

impl Table {
    /// Every table.
    pub const ALL: &[Table] = &[
        Table::Calls,
        Table::Functions,
        Table::Edges,
        Table::Branches,
        Table::Blocks,
        Table::Instructions,
        Table::Events,
        Table::Threads,
    ];

    /// Its name, such as `calls`.
    pub fn name(self) -> &'static str {
        match self {
            Table::Calls => "calls",
            Table::Functions => "functions",
            Table::Edges => "edges",
            Table::Branches => "branches",
            Table::Blocks => "blocks",
            Table::Instructions => "instructions",
            Table::Events => "events",
            Table::Threads => "threads",
        }
    }

    /// Whether its rows are shared among [parts](Query::parts). Otherwise the first part has them all.
    pub fn has_parts(self) -> bool {
        matches!(self, Table::Calls | Table::Branches | Table::Blocks | Table::Instructions)
    }

    /// Whether it is made from call stacks, so that [`Query::with_inlined`] applies.
    pub fn has_stacks(self) -> bool {
        matches!(self, Table::Calls | Table::Functions)
    }

    fn headings(self) -> Vec<Heading> {
        match self {
            Table::Calls => calls::columns().headings(),
            Table::Functions => functions::columns().headings(),
            Table::Edges => edges::columns().headings(),
            Table::Branches => branches::columns().headings(),
            Table::Blocks => blocks::columns().headings(),
            Table::Instructions => instructions::columns().headings(),
            Table::Events => events::columns().headings(),
            Table::Threads => threads::columns().headings(),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Table {
    type Err = Error;

    fn from_str(name: &str) -> Result<Table, Error> {
        Table::ALL.iter().copied().find(|table| table.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names = Vec::from_iter(Table::ALL.iter().map(|table| table.name())).join(", ");
            Error::new(ErrorKind::Usage, format_args!("there is no table {name:?}; choose one of {names}"))
        })
    }
}

/// A table with the columns that are wanted of it. No others are computed.
#[derive(Clone, Debug)]
pub struct Query {
    table: Table,
    fields: Vec<Field>,
    inlined: bool,
}

impl Query {
    /// All columns but those of source files and lines.
    pub fn new(table: Table) -> Query {
        let fields = table.headings().into_iter().filter(|it| !it.is_source).map(|it| it.field).collect();
        Query { table, fields, inlined: false }
    }

    /// All columns, with those of source files and lines.
    pub fn with_source(self) -> Query {
        Query { fields: self.table.headings().into_iter().map(|heading| heading.field).collect(), ..self }
    }

    /// Only these columns, in this order.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Usage`], if the table lacks one or it is named twice.
    pub fn with_columns(self, names: &[impl AsRef<str>]) -> Result<Query, Error> {
        let (all, mut fields) = (self.table.headings(), Vec::new());
        let refuse = |problem| Err(Error::new(ErrorKind::Usage, problem));
        for name in names.iter().map(AsRef::as_ref) {
            let Some(Heading { field, .. }) = all.iter().find(|heading| heading.field.name() == name) else {
                let names = Vec::from_iter(all.iter().map(|heading| &**heading.field.name())).join(", ");
                return refuse(format!("{} has no column {name:?}; choose among {names}", self.table));
            };
            if fields.contains(field) {
                return refuse(format!("the column {name} is named twice; name it once"));
            }
            fields.push(field.clone());
        }
        Ok(Query { fields, ..self })
    }

    /// Whether stacks have a frame for each inlined function.
    pub fn with_inlined(self, inlined: bool) -> Query {
        Query { inlined, ..self }
    }

    /// The table.
    pub fn table(&self) -> Table {
        self.table
    }

    /// The columns, which are the same for every recording. A value that is not known is null.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The columns, and as metadata the recording's `time_unit`: `ns` or `ticks`.
    pub fn schema(&self, recording: &Recording) -> SchemaRef {
        self.schema_in(Some(recording.time_unit()))
    }

    pub(crate) fn schema_in(&self, unit: Option<TimeUnit>) -> SchemaRef {
        let name = |unit| if unit == TimeUnit::Nanoseconds { "ns" } else { "ticks" };
        let metadata = unit.map(|unit| ("time_unit".to_owned(), name(unit).to_owned()));
        Arc::new(
            Schema::new(self.fields.clone()).with_metadata(std::collections::HashMap::from_iter(metadata)),
        )
    }

    /// Decodes the selected trace, and gives `consume` the rows a batch at a time, until it fails.
    ///
    /// Few batches are in memory at once, and they are the same for any number of threads. Each has its own
    /// dictionaries.
    pub fn for_each_batch<E>(
        &self,
        recording: &Recording,
        consume: impl FnMut(RecordBatch) -> Result<(), E>,
    ) -> Result<Summary, E> {
        self.parts(recording).for_each_batch(Part::WHOLE, consume)
    }

    /// For reading the table in parts. For `calls`, this decodes the trace once to find its stacks.
    pub fn parts<'a>(&self, recording: &'a Recording) -> Parts<'a> {
        let mut stacks = StackOptions::default();
        (stacks.time, stacks.inlined) = (true, self.inlined);
        Parts::new(recording, self.table, self.schema(recording), stacks)
    }
}
