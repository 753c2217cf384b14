//! The table `calls`.

use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use foldhash::HashMap;
use unspool_analysis::{
    CallEvent, CallEventKind, CallSite, Calls, Ending, Entrance, StackOptions, Untraced, Weight,
    distinct_names,
};
use unspool_flow::Thread;
use unspool_recording::{Part, Recording, Summary};

use crate::batcher::{Batcher, Consume};
use crate::columns::Columns;
use crate::keyed::Key;
use crate::names::{Name, Names};
use crate::places::{PlaceId, Places};

/// Rows are small, and refer to what they share.
#[derive(Default)]
pub(crate) struct Row {
    /// The id of a call, or the value of a ptwrite.
    number: u64,
    parent_id: u64,
    time: u64,
    position: u64,
    weight: Weight,
    depth: u32,
    /// Places among [`Shared::classes`], [`Shared::labels`] and [`Shared::functions`]. What is no call has function 0.
    class: u32,
    label: u32,
    function: u32,
    site: Option<PlaceId>,
    has_duration: bool,
    is_write: bool,
}

/// What a row is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Class {
    Call(Entrance, Ending),
    Gap(&'static str),
    Write,
    Untraced(Untraced),
}

/// The same as it is shown.
#[derive(Default)]
struct ClassNames {
    kind: Option<Name>,
    entrance: Option<Name>,
    ending: Option<Name>,
    is_inferred: Option<bool>,
    cause: Option<Name>,
    reason: Option<Name>,
}

/// Whose a row is.
struct Label {
    thread: Option<Thread>,
    /// Of the thread, or else of the stream.
    name: Option<Name>,
    task: Option<(u32, Name)>,
}

pub(crate) struct Shared {
    has_time: bool,
    has_instructions: bool,
    has_cycles: bool,
    /// Whether there has been a ptwrite.
    has_values: bool,
    classes: Vec<ClassNames>,
    labels: Vec<Label>,
    /// Each one's name and module.
    functions: Vec<Option<[Name; 2]>>,
    sites: Places,
}

impl Row {
    #[inline]
    fn of_call<T>(&self, value: T) -> Option<T> {
        (self.function != 0).then_some(value)
    }
}

impl Class {
    fn names(self, names: &mut Names) -> ClassNames {
        let (mut name, none) = (|text| Some(names.of(text)), ClassNames::default());
        match self {
            Class::Call(entrance, ending) => ClassNames {
                kind: name("call"),
                entrance: name(entrance.name()),
                ending: name(ending.name()),
                is_inferred: Some(entrance.is_inferred()),
                ..none
            },
            Class::Gap(cause) => ClassNames { kind: name("gap"), cause: name(cause), ..none },
            Class::Write => ClassNames { kind: name("ptwrite"), ..none },
            Class::Untraced(reason) => {
                ClassNames { kind: name("untraced"), reason: name(reason.name()), ..none }
            }
        }
    }
}

impl Shared {
    fn class(&self, &key: &u32) -> &ClassNames {
        &self.classes[key as usize]
    }

    fn label(&self, &key: &u32) -> &Label {
        &self.labels[key as usize]
    }
}

pub(crate) fn columns() -> Columns<Row, Shared> {
    let class = Key::new(|row: &Row| row.class);
    Columns::<Row, Shared>::new()
        .by(&class, |columns| columns.name("kind", |key, shared| shared.class(key).kind))
        .u64("id", |row, _| row.of_call(row.number))
        .u64("parent_id", |row, _| Some(row.parent_id).filter(|&id| id != 0))
        .u32("depth", |row, _| Some(row.depth))
        .by(&Key::new(|row: &Row| row.function), |columns| {
            columns
                .name("function", |&key, shared| Some(shared.functions[key as usize]?[0]))
                .name("module", |&key, shared| Some(shared.functions[key as usize]?[1]))
        })
        .u64("time", |row, _| Some(row.time))
        .only_if(|shared| shared.has_time)
        .u64("duration", |row, _| row.has_duration.then_some(row.weight.time))
        .u64("position", |row, _| Some(row.position))
        .only_if(|shared| shared.has_instructions)
        .u64("instructions", |row, _| row.of_call(row.weight.instructions))
        .only_if(|shared| shared.has_instructions)
        .u64("cycles", |row, _| row.of_call(row.weight.cycles))
        .only_if(|shared| shared.has_cycles)
        .ratio("ipc", |row, _| row.weight.ipc())
        .only_if(|shared| shared.has_cycles)
        .by(&Key::new(|row: &Row| row.label), |columns| {
            columns
                .u32("pid", |key, shared| Some(shared.label(key).thread?.pid))
                .u32("tid", |key, shared| Some(shared.label(key).thread?.tid))
                .name("comm", |key, shared| shared.label(key).thread.and(shared.label(key).name))
                .name("stream", |key, shared| {
                    shared.label(key).name.filter(|_| shared.label(key).thread.is_none())
                })
                .u32("task", |key, shared| Some(shared.label(key).task?.0))
                .name("task_name", |key, shared| Some(shared.label(key).task?.1))
        })
        .by(&class, |columns| {
            columns
                .name("entrance", |key, shared| shared.class(key).entrance)
                .name("ending", |key, shared| shared.class(key).ending)
                .flag("inferred", |key, shared| shared.class(key).is_inferred)
        })
        .by(&Key::new(|row: &Row| PlaceId::key(row.site)), |columns| {
            columns.place("call_site", "call_site_", |&key, shared| shared.sites.of_key(key))
        })
        .by(&class, |columns| {
            columns
                .name("cause", |key, shared| shared.class(key).cause)
                .name("reason", |key, shared| shared.class(key).reason)
        })
        .u64("value", |row, _| row.is_write.then_some(row.number))
        .only_if(|shared| shared.has_values)
}

/// Finds the stacks, with what the columns of `schema` need.
pub(crate) fn find<'a>(recording: &'a Recording, mut options: StackOptions, schema: &Schema) -> Calls<'a> {
    options.call_sites = schema.fields().iter().any(|field| field.name().starts_with("call_site"));
    Calls::new(recording, options)
}

pub(crate) fn make<E>(
    recording: &Recording,
    calls: &Calls<'_>,
    part: Part,
    schema: SchemaRef,
    consume: Consume<'_, E>,
) -> Result<Summary, E> {
    let (mut maker, mut has_calls) = (Maker::new(recording, calls, schema), false);
    let mut summary = calls.for_each_in_part(
        part,
        #[inline(always)]
        |event| {
            has_calls |= matches!(event.kind, CallEventKind::Leave(..));
            maker.add(event);
            if maker.batcher.is_full() { maker.batcher.flush(&maker.shared, consume) } else { Ok(()) }
        },
    )?;
    // A call can be open in a selection in which no instruction runs.
    summary.has_flow |= has_calls;
    // The first part's summary is of all.
    if part.is_first() && !part.is_last() && !summary.has_flow {
        let stop_at_call = |event: &CallEvent<'_>| match event.kind {
            CallEventKind::Leave(..) => Err(()),
            _ => Ok(()),
        };
        summary.has_flow = calls.for_each(stop_at_call).is_err();
    }
    maker.batcher.flush(&maker.shared, consume).map(|()| summary)
}

struct Maker<'a> {
    recording: &'a Recording,
    calls: &'a Calls<'a>,
    batcher: Batcher<Row, Shared>,
    shared: Shared,
    /// From task 1 on.
    tasks: Vec<Name>,
    /// By call site, once it has been looked up.
    sites: Vec<Option<PlaceId>>,
    classes: HashMap<Class, u32>,
    /// Those of calls, by entrance and ending. Each has fewer than 16 kinds.
    call_classes: [[Option<u32>; 16]; 16],
    labels: HashMap<Labelled, u32>,
    last_label: Option<(Labelled, u32)>,
}

/// A track, and the thread that runs it.
type Labelled = (usize, Option<Thread>);

impl<'a> Maker<'a> {
    fn new(recording: &'a Recording, calls: &'a Calls<'a>, schema: SchemaRef) -> Maker<'a> {
        // Telling namesakes apart can take DWARF.
        let distinct = match schema.fields().find("function") {
            Some(_) => distinct_names(calls.functions()),
            None => calls.functions().iter().map(|function| Arc::clone(&function.name)).collect(),
        };
        let sites = Places::new(&schema);
        let mut batcher = Batcher::new(columns(), schema);
        let names = &mut batcher.names;
        let named = calls.functions().iter().zip(distinct);
        let functions = named.map(|(function, name)| Some([names.of(&name), names.of(&function.module)]));
        let shared = Shared {
            has_time: calls.time_unit().is_some(),
            has_instructions: calls.has_instructions(),
            has_cycles: calls.has_cycles(),
            has_values: false,
            classes: Vec::new(),
            labels: Vec::new(),
            functions: [None].into_iter().chain(functions).collect(),
            sites,
        };
        Maker {
            recording,
            calls,
            shared,
            tasks: calls.tasks().map(|function| names.of(&function.name)).collect(),
            sites: vec![None; calls.call_sites().len()],
            classes: HashMap::default(),
            call_classes: Default::default(),
            labels: HashMap::default(),
            last_label: None,
            batcher,
        }
    }

    /// A call gets its row when it ends.
    #[inline(always)]
    fn add(&mut self, event: &CallEvent<'_>) {
        let (start, row) = match event.kind {
            CallEventKind::Leave(call, ending) => {
                let row = Row {
                    number: call.id,
                    weight: event.now - call.start,
                    class: self.class_of_call(call.entrance, ending),
                    function: call.function_index as u32 + 1,
                    site: call.site.map(|site| self.sites[site].unwrap_or_else(|| self.look_up(site))),
                    has_duration: self.shared.has_time,
                    ..Row::default()
                };
                (call.start, row)
            }
            CallEventKind::Gap(cause) => (event.now, self.row(Class::Gap(cause))),
            CallEventKind::Write(number) => {
                self.shared.has_values = true;
                (event.now, Row { number, is_write: true, ..self.row(Class::Write) })
            }
            CallEventKind::Untraced(reason, time) => {
                let mut row = Row { has_duration: true, ..self.row(Class::Untraced(reason)) };
                row.weight.time = time;
                (event.now, row)
            }
            _ => return,
        };
        let label = match self.last_label {
            Some((labelled, label)) if labelled == (event.track, event.thread) => label,
            _ => self.relabel(*event),
        };
        self.batcher.rows.push(Row {
            time: start.time,
            position: start.instructions,
            parent_id: event.parent_id.unwrap_or(0),
            depth: event.depth as u32,
            label,
            ..row
        });
    }

    #[inline(always)]
    fn class_of_call(&mut self, entrance: Entrance, ending: Ending) -> u32 {
        self.call_classes[entrance as usize][ending as usize].unwrap_or_else(|| {
            let class = self.row(Class::Call(entrance, ending)).class;
            *self.call_classes[entrance as usize][ending as usize].insert(class)
        })
    }

    /// One that has only its class.
    #[inline(never)]
    fn row(&mut self, class: Class) -> Row {
        let class = *self.classes.entry(class).or_insert_with(|| {
            self.shared.classes.push(class.names(&mut self.batcher.names));
            self.shared.classes.len() as u32 - 1
        });
        Row { class, ..Row::default() }
    }

    #[cold]
    fn look_up(&mut self, site: usize) -> PlaceId {
        let CallSite { code, address, .. } = self.calls.call_sites()[site];
        *self.sites[site].insert(self.shared.sites.id(self.recording, &mut self.batcher.names, code, address))
    }

    #[cold]
    fn relabel(&mut self, event: CallEvent<'_>) -> u32 {
        let labelled = (event.track, event.thread);
        let label = *self.labels.entry(labelled).or_insert_with(|| {
            self.shared.labels.push(Label {
                thread: event.thread,
                name: event.thread_name.map(|name| self.batcher.names.of(name)),
                task: event.task.map(|task| (task as u32, self.tasks[task - 1])),
            });
            self.shared.labels.len() as u32 - 1
        });
        self.last_label = Some((labelled, label));
        label
    }
}
