//! Gathers rows, and makes the wanted columns of them a batch at a time.

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;

use crate::columns::{Column, Columns, Source};
use crate::keyed::{Groups, Key};
use crate::names::Names;

/// Few enough to stay in the processor's cache while each column is made.
const BATCH_ROWS: usize = 1 << 14;

pub(crate) type Consume<'a, E> = &'a mut dyn FnMut(RecordBatch) -> Result<(), E>;

pub(crate) struct Batcher<R, C> {
    schema: SchemaRef,
    /// Each with its last array whose values were all the same.
    columns: Vec<(Source<R, C>, Option<ArrayRef>)>,
    room_for_keys: Vec<u32>,
    pub(crate) rows: Vec<R>,
    pub(crate) names: Names,
}

impl<R, C> Batcher<R, C> {
    /// For those of `columns` that `schema` has.
    pub(crate) fn new(Columns(mut columns): Columns<R, C>, schema: SchemaRef) -> Self {
        let place = |column: &Column<R, C>| schema.fields().find(column.heading.field.name()).map(|it| it.0);
        columns.retain(|column| place(column).is_some());
        columns.sort_by_key(place);
        let columns = columns.into_iter().map(|column| (column.source, None)).collect();
        Batcher { schema, columns, room_for_keys: Vec::new(), rows: Vec::new(), names: Names::default() }
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.rows.len() >= BATCH_ROWS
    }

    /// Takes the rows away.
    pub(crate) fn take(&mut self, shared: &C) -> RecordBatch {
        let Batcher { schema, columns, room_for_keys, rows, names } = self;
        let mut grouped = Vec::<(Key<R>, Groups)>::new();
        let arrays = Vec::from_iter(columns.iter_mut().map(|(source, last)| match source {
            Source::Rows(make) => make(rows, shared, names),
            Source::Keys(key, make) => {
                let place = grouped.iter().position(|(other, _)| other == key).unwrap_or_else(|| {
                    grouped.push((key.clone(), key.group(rows, room_for_keys)));
                    grouped.len() - 1
                });
                let groups = &grouped[place].1;
                groups.spread(&make(&groups.keys, shared, names), last)
            }
        }));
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
