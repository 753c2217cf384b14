//! The table `blocks`.

use arrow_schema::SchemaRef;
use unspool_flow::Block;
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
    block: Option<Ran>,
    cause: Option<Name>,
}

#[derive(Clone, Copy)]
struct Ran {
    start: Option<PlaceId>,
    end: u64,
    instructions: u32,
    isa: Name,
    /// Its kind, and whether it was taken if that is known.
    branch: Option<(Name, Option<bool>)>,
    to: Option<u64>,
}

pub(crate) fn columns() -> Columns<Row, Places> {
    Columns::<Row, Places>::new()
        .head(|row| &row.head)
        .place("address", "", |row, places| Some(&places[row.block?.start?]))
        .u64("end", |row, _| Some(row.block?.end))
        .u64("instructions", |row, _| Some(row.block?.instructions.into()))
        .name("isa", |row, _| Some(row.block?.isa))
        .name("branch", |row, _| Some(row.block?.branch?.0))
        .flag("taken", |row, _| row.block?.branch?.1)
        .u64("to", |row, _| row.block?.to)
        .name("cause", |row, _| row.cause)
}

pub(crate) fn make<E>(
    recording: &Recording,
    part: Part,
    schema: SchemaRef,
    consume: Consume<'_, E>,
) -> Result<Summary, E> {
    let mut maker = Maker::new(recording, columns(), schema);
    // Times can cut blocks, and the rows must not depend on the columns.
    let summary = flow::for_each(recording, part, true, |origin, item| {
        let row = match item {
            Item::Flow(block) => {
                Row { head: maker.head("block", origin), block: Some(ran(&mut maker, block)), cause: None }
            }
            Item::Gap(cause) => {
                let cause = Some(maker.batcher.names.constant(cause));
                Row { head: maker.head("gap", origin), block: None, cause }
            }
        };
        maker.batcher.rows.push(row);
        maker.flush_if_full(consume).map(drop)
    })?;
    maker.flush(consume).map(|()| summary)
}

#[inline]
fn ran(maker: &mut Maker<'_, Row>, block: &Block) -> Ran {
    let start = maker.place(block.code(), Some(block.start()));
    let names = &mut maker.batcher.names;
    let branch = block.branch().map(|branch| {
        (names.constant(branch.name()), Some(branch.taken).filter(|&taken| taken || branch.to.is_some()))
    });
    Ran {
        start,
        end: block.end(),
        instructions: block.instruction_count() as u32,
        isa: names.constant(block.isa().name()),
        branch,
        to: block.branch().and_then(|branch| branch.to),
    }
}
