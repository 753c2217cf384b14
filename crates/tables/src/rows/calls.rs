//! The table `calls`.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use foldhash::HashMap;
use unspool_analysis::{
    Call, CallEvent, CallEventKind, CallSite, Calls, Ending, StackOptions, Weight, distinct_names,
};
use unspool_flow::Thread;
use unspool_recording::{Part, Recording, Summary};

use crate::batcher::{Batcher, Consume};
use crate::columns::Columns;
use crate::names::{Name, Names};
use crate::places::{PlaceId, Places};

/// Every column reads every row, so rows are small, and refer to what they share.
pub(crate) struct Row {
    time: u64,
    position: u64,
    parent_id: u64,
    depth: u32,
    /// A place among [`Shared::labels`].
    label: u32,
    kind: Name,
    detail: Detail,
}

enum Detail {
    Call(Frame),
    Gap { cause: Name },
    Write { value: u64 },
    Untraced { reason: Name, duration: u64 },
}

struct Frame {
    id: u64,
    weight: Weight,
    function: Name,
    module: Name,
    entrance: Name,
    ending: Name,
    site: Option<PlaceId>,
    is_inferred: bool,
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
    labels: Vec<Label>,
    sites: Places,
}

impl Row {
    #[inline]
    fn frame(&self) -> Option<&Frame> {
        if let Detail::Call(frame) = &self.detail { Some(frame) } else { None }
    }
}

impl Shared {
    #[inline]
    fn label(&self, row: &Row) -> &Label {
        &self.labels[row.label as usize]
    }
}

pub(crate) fn columns() -> Columns<Row, Shared> {
    Columns::<Row, Shared>::new()
        .name("kind", |row, _| Some(row.kind))
        .u64("id", |row, _| Some(row.frame()?.id))
        .u64("parent_id", |row, _| Some(row.parent_id).filter(|&id| id != 0))
        .u32("depth", |row, _| Some(row.depth))
        .name("function", |row, _| Some(row.frame()?.function))
        .name("module", |row, _| Some(row.frame()?.module))
        .u64("time", |row, shared| shared.has_time.then_some(row.time))
        .u64("duration", |row, shared| match &row.detail {
            Detail::Call(frame) => shared.has_time.then_some(frame.weight.time),
            Detail::Untraced { duration, .. } => Some(*duration),
            _ => None,
        })
        .u64("position", |row, shared| shared.has_instructions.then_some(row.position))
        .u64("instructions", |row, shared| {
            shared.has_instructions.then_some(row.frame()?.weight.instructions)
        })
        .u64("cycles", |row, shared| shared.has_cycles.then_some(row.frame()?.weight.cycles))
        .ratio("ipc", |row, _| row.frame()?.weight.ipc())
        .u32("pid", |row, shared| Some(shared.label(row).thread?.pid))
        .u32("tid", |row, shared| Some(shared.label(row).thread?.tid))
        .name("comm", |row, shared| shared.label(row).thread.and(shared.label(row).name))
        .name("stream", |row, shared| shared.label(row).name.filter(|_| shared.label(row).thread.is_none()))
        .u32("task", |row, shared| Some(shared.label(row).task?.0))
        .name("task_name", |row, shared| Some(shared.label(row).task?.1))
        .name("entrance", |row, _| Some(row.frame()?.entrance))
        .name("ending", |row, _| Some(row.frame()?.ending))
        .flag("inferred", |row, _| Some(row.frame()?.is_inferred))
        .place("call_site", "call_site_", |row, shared| Some(&shared.sites[row.frame()?.site?]))
        .name("cause", |row, _| if let Detail::Gap { cause } = row.detail { Some(cause) } else { None })
        .name(
            "reason",
            |row, _| if let Detail::Untraced { reason, .. } = row.detail { Some(reason) } else { None },
        )
        .u64("value", |row, _| if let Detail::Write { value } = row.detail { Some(value) } else { None })
}

pub(crate) fn make<E>(
    recording: &Recording,
    options: StackOptions,
    part: Part,
    schema: SchemaRef,
    consume: Consume<'_, E>,
) -> Result<Summary, E> {
    let mut calls = Calls::new(recording, options);
    if schema.fields().iter().any(|field| field.name().starts_with("call_site")) {
        calls.find_call_sites();
    }
    let (mut maker, mut has_calls) = (Maker::new(recording, &calls, schema), false);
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
    maker.batcher.flush(&maker.shared, consume).map(|()| summary)
}

struct Maker<'a> {
    recording: &'a Recording,
    calls: &'a Calls<'a>,
    batcher: Batcher<Row, Shared>,
    shared: Shared,
    /// By function: its name and its module.
    functions: Vec<[Name; 2]>,
    /// From task 1 on.
    tasks: Vec<Name>,
    /// By call site, once it has been looked up.
    sites: Vec<Option<PlaceId>>,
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
        let shared = Shared {
            has_time: calls.time_unit().is_some(),
            has_instructions: calls.has_instructions(),
            has_cycles: calls.has_cycles(),
            labels: Vec::new(),
            sites: Places::new(&schema),
        };
        let mut batcher = Batcher::new(columns(), schema);
        let names = &mut batcher.names;
        let named = calls.functions().iter().zip(distinct);
        Maker {
            recording,
            calls,
            shared,
            functions: named.map(|(function, name)| [names.of(&name), names.of(&function.module)]).collect(),
            tasks: calls.tasks().map(|function| names.of(&function.name)).collect(),
            sites: vec![None; calls.call_sites().len()],
            labels: HashMap::default(),
            last_label: None,
            batcher,
        }
    }

    /// A call gets its row when it ends.
    #[inline(always)]
    fn add(&mut self, event: &CallEvent<'_>) {
        let names: &mut Names = &mut self.batcher.names;
        let (kind, start, detail) = match &event.kind {
            CallEventKind::Leave(call, ending) => {
                ("call", call.start, Detail::Call(self.frame(event, call, *ending)))
            }
            CallEventKind::Gap(cause) => ("gap", event.now, Detail::Gap { cause: names.constant(cause) }),
            &CallEventKind::Write(value) => ("ptwrite", event.now, Detail::Write { value }),
            &CallEventKind::Untraced(reason, duration) => {
                ("untraced", event.now, Detail::Untraced { reason: names.constant(reason.name()), duration })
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
            kind: self.batcher.names.constant(kind),
            detail,
        });
    }

    #[inline(always)]
    fn frame(&mut self, event: &CallEvent<'_>, call: &Call<'_>, ending: Ending) -> Frame {
        let names = &mut self.batcher.names;
        let site = call.site.map(|site| {
            *self.sites[site].get_or_insert_with(|| {
                let CallSite { code, address, .. } = self.calls.call_sites()[site];
                self.shared.sites.id(self.recording, names, code, address)
            })
        });
        let [function, module] = self.functions[call.function_index];
        Frame {
            id: call.id,
            weight: event.now - call.start,
            function,
            module,
            entrance: names.constant(call.entrance.name()),
            ending: names.constant(ending.name()),
            site,
            is_inferred: call.entrance.is_inferred(),
        }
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
