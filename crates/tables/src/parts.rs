//! Decodes the rows of a table.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use unspool_analysis::{Calls, StackOptions};
use unspool_recording::{Part, Recording, Summary};

use crate::Table;
use crate::rows::{blocks, branches, calls, edges, events, functions, instructions, threads};

/// A table of one recording, with what all its parts share. [`Query::parts`](crate::Query::parts) gives one.
///
/// Keep it for all the parts that a process reads. Several threads can read them at once, and in any order.
#[derive(Debug)]
pub struct Parts<'a> {
    recording: &'a Recording,
    table: Table,
    schema: SchemaRef,
    stacks: StackOptions,
    calls: Option<Calls<'a>>,
}

impl<'a> Parts<'a> {
    pub(crate) fn new(
        recording: &'a Recording,
        table: Table,
        schema: SchemaRef,
        stacks: StackOptions,
    ) -> Self {
        let calls = (table == Table::Calls).then(|| calls::find(recording, stacks, &schema));
        Parts { recording, table, schema, stacks, calls }
    }

    /// As [`Query::for_each_batch`](crate::Query::for_each_batch), for a part of the rows. Each is in just one part, and
    /// is the same there as in the whole table.
    pub fn for_each_batch<E>(
        &self,
        part: Part,
        mut consume: impl FnMut(RecordBatch) -> Result<(), E>,
    ) -> Result<Summary, E> {
        if !self.table.has_parts() && !part.is_first() {
            return Ok(Summary::default());
        }
        let (recording, schema, consume) = (self.recording, self.schema.clone(), &mut consume);
        match self.table {
            Table::Calls => {
                calls::make(recording, self.calls.as_ref().expect("they were found"), part, schema, consume)
            }
            Table::Functions => functions::make(recording, self.stacks, schema, consume),
            Table::Edges => edges::make(recording, schema, consume),
            Table::Branches => branches::make(recording, part, schema, consume),
            Table::Blocks => blocks::make(recording, part, schema, consume),
            Table::Instructions => instructions::make(recording, part, schema, consume),
            Table::Events => events::make(recording, schema, consume),
            Table::Threads => threads::make(recording, schema, consume),
        }
    }
}
