//! The table `threads`.

use arrow_schema::SchemaRef;
use unspool_flow::Thread;
use unspool_recording::{Recording, Summary};

use crate::batcher::{Batcher, Consume};
use crate::columns::Columns;
use crate::names::Name;

pub(crate) struct Row {
    thread: Thread,
    comm: Option<Name>,
}

pub(crate) fn columns() -> Columns<Row, ()> {
    Columns::<Row, ()>::new()
        .u32("pid", |row, _| Some(row.thread.pid))
        .u32("tid", |row, _| Some(row.thread.tid))
        .name("comm", |row, _| row.comm)
}

pub(crate) fn make<E>(
    recording: &Recording,
    schema: SchemaRef,
    consume: Consume<'_, E>,
) -> Result<Summary, E> {
    let mut batcher = Batcher::new(columns(), schema);
    for thread in recording.timeline().threads().filter(|it| recording.selection().admits_thread(Some(it.id)))
    {
        let comm = thread.name.map(|name| batcher.names.of(name));
        batcher.rows.push(Row { thread: thread.id, comm });
    }
    batcher.flush(&(), consume).map(|()| Summary::default())
}
