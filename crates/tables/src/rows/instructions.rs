//! The table `instructions`.

use arrow_schema::SchemaRef;
use foldhash::HashMap;
use unspool_flow::Block;
use unspool_recording::{Part, Recording, Summary};

use super::flow::{self, Item};
use super::maker::Maker;
use crate::batcher::Consume;
use crate::columns::Columns;
use crate::names::Name;
use crate::origin::Head;
use crate::places::{PlaceId, Places};

/// The instructions of no more blocks than this are kept. An indirect branch makes a block for each target.
const MOST_BLOCKS: usize = 1 << 19;

pub(crate) struct Row {
    head: Head,
    instruction: Option<Instruction>,
    cause: Option<Name>,
}

#[derive(Clone, Copy)]
struct Instruction {
    place: Option<PlaceId>,
    isa: Name,
    size: u32,
    text: Option<Name>,
}

pub(crate) fn columns() -> Columns<Row, Places> {
    Columns::<Row, Places>::new()
        .head(|row| &row.head)
        .place("address", "", |row, places| Some(&places[row.instruction?.place?]))
        .name("isa", |row, _| Some(row.instruction?.isa))
        .u32("size", |row, _| Some(row.instruction?.size))
        .name("text", |row, _| row.instruction?.text)
        .name("cause", |row, _| row.cause)
}

pub(crate) fn make<E>(
    recording: &Recording,
    part: Part,
    schema: SchemaRef,
    consume: Consume<'_, E>,
) -> Result<Summary, E> {
    let mut maker = Maker::new(recording, columns(), schema);
    let mut known = HashMap::default();
    let wants_time = maker.wants("time") || maker.wants("comm");
    let summary = flow::for_each(recording, part, wants_time, |origin, item| {
        match item {
            Item::Flow(block) => {
                let head = maker.head("instruction", origin);
                let instructions = known.entry(*block).or_insert_with(|| instructions(&mut maker, block));
                let row = |&instruction| Row { head, instruction: Some(instruction), cause: None };
                maker.batcher.rows.extend(instructions.iter().map(row));
            }
            Item::Gap(cause) => {
                let (head, cause) = (maker.head("gap", origin), Some(maker.batcher.names.constant(cause)));
                maker.batcher.rows.push(Row { head, instruction: None, cause });
            }
        }
        if maker.flush_if_full(consume)? || known.len() >= MOST_BLOCKS {
            known.clear();
        }
        Ok(())
    })?;
    maker.flush(consume).map(|()| summary)
}

fn instructions(maker: &mut Maker<'_, Row>, block: &Block) -> Box<[Instruction]> {
    let isa = maker.batcher.names.constant(block.isa().name());
    let mut texts = maker.wants("text").then(|| maker.recording.disassemble(block)).into_iter().flatten();
    let ends = block.addresses().skip(1).chain([block.end()]);
    let instruction = |(address, end): (u64, u64)| Instruction {
        place: maker.place(block.code(), Some(address)),
        isa,
        size: end.wrapping_sub(address) as u32,
        text: texts.next().map(|it| maker.batcher.names.of(&it.text)),
    };
    block.addresses().zip(ends).map(instruction).collect()
}
