//! The table `branches`.

use arrow_schema::SchemaRef;
use unspool_flow::TakenBranch;
use unspool_recording::{Part, Recording, Summary};

use super::flow::{self, Item};
use super::maker::Maker;
use crate::batcher::Consume;
use crate::columns::Columns;
use crate::names::Name;
use crate::origin::Head;
use crate::places::{PlaceId, Places};

pub(crate) struct Row {
    head: Head,
    from: Option<PlaceId>,
    to: Option<PlaceId>,
    cause: Option<Name>,
}

pub(crate) fn columns() -> Columns<Row, Places> {
    Columns::<Row, Places>::new()
        .head(|row| &row.head)
        .place("from", "from_", |row, places| Some(&places[row.from?]))
        .place("to", "to_", |row, places| Some(&places[row.to?]))
        .name("cause", |row, _| row.cause)
}

pub(crate) fn make<E>(
    recording: &Recording,
    part: Part,
    schema: SchemaRef,
    consume: Consume<'_, E>,
) -> Result<Summary, E> {
    let mut maker = Maker::new(recording, columns(), schema);
    let wants_time = maker.wants("time") || maker.wants("comm");
    let summary = flow::for_each(recording, part, wants_time, |origin, item| {
        let row = match *item {
            Item::Flow(TakenBranch { kind, code, from, to, .. }) => {
                let (from, to) = (maker.place(code, from), maker.place(code, to));
                Row { head: maker.head(kind, origin), from, to, cause: None }
            }
            Item::Gap(cause) => {
                let cause = Some(maker.batcher.names.constant(cause));
                Row { head: maker.head("gap", origin), from: None, to: None, cause }
            }
        };
        maker.batcher.rows.push(row);
        maker.flush_if_full(consume).map(drop)
    })?;
    maker.flush(consume).map(|()| summary)
}
