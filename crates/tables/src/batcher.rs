//! Gathers rows, and makes the wanted columns of them a batch at a time.

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;

use crate::columns::{Column, Columns};
use crate::names::Names;

/// Few enough to stay in the processor's cache while each column is made.
const BATCH_ROWS: usize = 1 << 14;

pub(crate) type Consume<'a, E> = &'a mut dyn FnMut(RecordBatch) -> Result<(), E>;

pub(crate) struct Batcher<R, C> {
    schema: SchemaRef,
    columns: Vec<Column<R, C>>,
    pub(crate) rows: Vec<R>,
    pub(crate) names: Names,
}

impl<R, C> Batcher<R, C> {
    /// For those of `columns` that `schema` has.
    pub(crate) fn new(Columns(mut columns): Columns<R, C>, schema: SchemaRef) -> Self {
        let place = |column: &Column<R, C>| schema.fields().find(column.heading.field.name()).map(|it| it.0);
        columns.retain(|column| place(column).is_some());
        columns.sort_by_key(place);
        Batcher { schema, columns, rows: Vec::new(), names: Names::default() }
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.rows.len() >= BATCH_ROWS
    }

    /// Takes the rows away.
    pub(crate) fn take(&mut self, shared: &C) -> RecordBatch {
        let Batcher { schema, columns, rows, names } = self;
        let arrays = columns.iter().map(|column| (column.make)(rows, shared, names)).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        rows.clear();
        RecordBatch::try_new_with_options(schema.clone(), arrays, &options)
            .expect("the schema is made of the columns")
    }

    /// Passes on the rows, if there are any.
    pub(crate) fn flush<E>(&mut self, shared: &C, consume: Consume<'_, E>) -> Result<(), E> {
        if self.rows.is_empty() { Ok(()) } else { consume(self.take(shared)) }
    }
}
