//! The table `edges`.

use arrow_schema::SchemaRef;
use unspool_recording::{MergeEdges, Recording, Summary};

use super::maker::Maker;
use crate::batcher::Consume;
use crate::columns::Columns;
use crate::places::{PlaceId, Places};

pub(crate) struct Row {
    count: u64,
    from: Option<PlaceId>,
    to: Option<PlaceId>,
}

pub(crate) fn columns() -> Columns<Row, Places> {
    Columns::<Row, Places>::new()
        .u64("count", |row, _| Some(row.count))
        .place("from", "from_", |row, places| Some(&places[row.from?]))
        .place("to", "to_", |row, places| Some(&places[row.to?]))
}

pub(crate) fn make<E>(
    recording: &Recording,
    schema: SchemaRef,
    consume: Consume<'_, E>,
) -> Result<Summary, E> {
    let mut maker = Maker::new(recording, columns(), schema);
    let counts = recording.count();
    for edge in recording.merged_edges(&counts.tally, MergeEdges::ByModule) {
        let [from, to] = [edge.from, edge.to].map(|address| maker.place(edge.code, Some(address)));
        maker.batcher.rows.push(Row { count: edge.count, from, to });
        maker.flush_if_full(consume)?;
    }
    maker.flush(consume).map(|()| counts.summary)
}
