//! The table `events`, which has a column for each field of any kind of event.

use arrow_schema::SchemaRef;
use unspool_flow::{CodeId, Item, Value};
use unspool_recording::{DwtNames, Entry, EventOrNotice, NoticeEntry, Recording, Summary};

use super::maker::Maker;
use crate::batcher::Consume;
use crate::columns::Columns;
use crate::names::Name;
use crate::origin::{Head, Origin};
use crate::places::{Place, Places};

const NUMBERS: &[&str] = &[
    "offset",
    "trace_bytes",
    "resume_address",
    "to",
    "to_file_address",
    "value",
    "size",
    "root",
    "id",
    "ratio",
    "hints",
    "extensions",
    "state",
    "substate",
    "last",
    "deepest",
    "reasons",
    "vector",
    "fault_address",
    "exit_reason",
    "exit_qualification",
    "sources",
    "group",
    "index",
    "number",
    "context_id",
    "virtual_machine",
    "exception_level",
    "instructions",
    "master",
    "channel",
    "bits",
    "source",
    "location",
    "comparator",
    "variable_offset",
    "ticks",
    "parent_pid",
    "parent_tid",
    "count",
];
const TEXTS: &[&str] = &[
    "cause",
    "message",
    "isa",
    "step",
    "class",
    "security",
    "dwt",
    "exception",
    "handler",
    "counters",
    "variable",
    "possible_variable",
];
const FLAGS: &[&str] = &["asynchronous", "interruptible", "guest", "hardware", "marked", "preempted"];

pub(crate) struct Row {
    head: Head,
    place: Option<Place>,
    /// Each with its place in [`NUMBERS`], [`TEXTS`] or [`FLAGS`].
    fields: Vec<(usize, Field)>,
}

#[derive(Clone, Copy)]
enum Field {
    Number(u64),
    Text(Name),
    Flag(bool),
}

impl Row {
    fn field<T>(&self, place: usize, get: impl Fn(Field) -> Option<T>) -> Option<T> {
        self.fields.iter().filter(|field| field.0 == place).find_map(|field| get(field.1))
    }
}

pub(crate) fn columns() -> Columns<Row, Places> {
    let mut columns =
        Columns::<Row, Places>::new().head(|row| &row.head).place("address", "", |row, _| row.place.as_ref());
    for (place, name) in TEXTS.iter().enumerate() {
        let text = |field| if let Field::Text(text) = field { Some(text) } else { None };
        columns = columns.name(name, move |row, _| row.field(place, text));
    }
    for (place, name) in NUMBERS.iter().enumerate() {
        let number = |field| if let Field::Number(number) = field { Some(number) } else { None };
        columns = columns.u64(name, move |row, _| row.field(place, number));
    }
    for (place, name) in FLAGS.iter().enumerate() {
        let flag = |field| if let Field::Flag(flag) = field { Some(flag) } else { None };
        columns = columns.flag(name, move |row, _| row.field(place, flag));
    }
    columns
}

pub(crate) fn make<E>(
    recording: &Recording,
    schema: SchemaRef,
    consume: Consume<'_, E>,
) -> Result<Summary, E> {
    let (mut maker, mut dwt) = (Maker::new(recording, columns(), schema), DwtNames::new(recording));
    let summary = recording.for_each_event_and_notice(|next| {
        let row = match next {
            EventOrNotice::Event(entry) => of_entry(&mut maker, &mut dwt, entry),
            EventOrNotice::Notice(entry) => Some(of_notice(&mut maker, &entry)),
        };
        maker.batcher.rows.extend(row);
        maker.flush_if_full(consume).map(drop)
    })?;
    maker.flush(consume).map(|()| summary)
}

fn of_entry(maker: &mut Maker<'_, Row>, dwt: &mut DwtNames<'_>, entry: &Entry) -> Option<Row> {
    let (recording, Entry { thread, time, .. }) = (maker.recording, *entry);
    let stream = &recording.streams()[entry.stream];
    let origin = Origin { stream: Some(entry.stream as u32), cpu: stream.cpu(), thread, time };
    match entry.item {
        Item::Event(event) => {
            let mut row = at(maker, event.kind.name(), origin, event.code, event.address);
            let mut add = |name, value| add(maker, &mut row, name, value);
            add("offset", Value::Number(event.offset));
            event.kind.for_each_field(|name, value| {
                if let ("to", &Value::Hex(to)) = (name, &value)
                    && let Some(address) = recording.locate(event.code, to).and_then(|it| it.file_address())
                {
                    add("to_file_address", Value::Hex(address));
                }
                add(name, value);
            });
            dwt.for_each_field(stream, &event, add);
            Some(row)
        }
        Item::Gap(gap) => {
            let mut row = at(maker, "gap", origin, gap.code, gap.address);
            let mut add = |name, value| add(maker, &mut row, name, value);
            add("cause", Value::Text(gap.cause.name().into()));
            add("message", Value::Text(gap.cause.to_string().into()));
            add("offset", Value::Number(gap.offset));
            add("trace_bytes", Value::Number(gap.trace_bytes()));
            gap.resume_address.into_iter().for_each(|address| add("resume_address", Value::Hex(address)));
            Some(row)
        }
        _ => None,
    }
}

fn of_notice(maker: &mut Maker<'_, Row>, entry: &NoticeEntry<'_>) -> Row {
    let origin =
        Origin { stream: None, cpu: entry.notice.cpu(), thread: entry.notice.thread(), time: entry.time() };
    let mut row = Row { head: maker.head(entry.name(), origin), place: None, fields: Vec::new() };
    entry.for_each_field(|name, value| match (name, value) {
        ("address", Value::Hex(address)) => row.place.get_or_insert_default().address = address,
        ("module", Value::Text(module)) => {
            row.place.get_or_insert_default().module = Some(maker.batcher.names.of(&module));
        }
        (_, value) => add(maker, &mut row, name, value),
    });
    row
}

fn at(
    maker: &mut Maker<'_, Row>,
    kind: &'static str,
    origin: Origin,
    code: CodeId,
    address: Option<u64>,
) -> Row {
    let place = maker.place(code, address).map(|id| maker.places[id]);
    Row { head: maker.head(kind, origin), place, fields: Vec::new() }
}

fn add(maker: &mut Maker<'_, Row>, row: &mut Row, name: &str, value: Value) {
    let (names, field) = match value {
        Value::Number(number) | Value::Hex(number) => (NUMBERS, Field::Number(number)),
        Value::Flag(flag) => (FLAGS, Field::Flag(flag)),
        text => (TEXTS, Field::Text(maker.batcher.names.of(&text.to_string()))),
    };
    let place = names.iter().position(|&known| known == name);
    debug_assert!(place.is_some(), "the field {name} has no column");
    row.fields.extend(place.map(|place| (place, field)));
}
