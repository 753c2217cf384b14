//! A timeline for Perfetto.

mod event;
mod messages;

use std::io::{self, Write};
use std::sync::Arc;

use foldhash::HashMap;
use prost::Message;

use self::event::{Argument, EventPacket, INSTANT, Label, SLICE_BEGIN, SLICE_END};
use self::messages::*;
use unspool_analysis::{
    Call, CallEvent, CallEventKind, CallFilter, Calls, Ending, Entrance, Function, Moment, distinct_names,
};
use unspool_recording::{Summary, TimeUnit};

/// Packets are gathered until they are so long together.
const BATCH_BYTES: usize = 64 << 10;

/// How much of a recording goes into a timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimelineLimits {
    /// The shortest calls are dropped until at most so many are left. As many gaps and writes are marked.
    pub slices: u64,
    /// Deeper frames are dropped. More than [`TimelineLimits::MAX_DEPTH`] counts as that.
    pub depth: usize,
}

impl TimelineLimits {
    /// Perfetto garbles slices that nest deeper than 512.
    pub const MAX_DEPTH: usize = 500;
}

impl Default for TimelineLimits {
    fn default() -> Self {
        TimelineLimits { slices: 500_000, depth: TimelineLimits::MAX_DEPTH }
    }
}

/// What [`write_perfetto`] wrote, and what it left out.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TimelineReport {
    /// How many frames became slices.
    pub slices: u64,
    /// How many were dropped for being shorter than `shortest`.
    pub too_short: u64,
    /// The duration that a frame needed, in time or else in instructions.
    pub shortest: u64,
    /// How many were dropped for their depth.
    pub too_deep: u64,
    /// How many gaps and writes were not marked.
    pub unmarked: u64,
    /// What the time axis counts, although Perfetto calls it nanoseconds. If `None`, each thread's instructions.
    pub time_unit: Option<TimeUnit>,
    /// The gaps, and how much was decoded.
    pub summary: Summary,
}

/// Writes a trace for <https://ui.perfetto.dev>, with a track for each thread or task and a slice for each frame.
pub fn write_perfetto(
    calls: &Calls<'_>,
    limits: TimelineLimits,
    mut out: impl Write,
) -> io::Result<TimelineReport> {
    let mut filter = CallFilter::default();
    filter.shortest = calls.threshold(limits.slices);
    filter.depth = limits.depth.min(TimelineLimits::MAX_DEPTH);
    let mut writer = Writer {
        report: TimelineReport {
            shortest: filter.shortest,
            time_unit: calls.time_unit(),
            ..Default::default()
        },
        function_names: &distinct_names(calls.functions()),
        tasks: calls.tasks().collect(),
        has_instructions: calls.has_instructions(),
        has_cycles: calls.has_cycles(),
        marks_left: limits.slices,
        is_described: Vec::new(),
        labels: vec![None; calls.functions().len()],
        names: HashMap::default(),
        categories: HashMap::default(),
        packets: Vec::new(),
    };
    let argument_names =
        (1..).zip(Argument::NAMES).map(|(id, text)| Interned { id, text: text.into() }).collect();
    let interned = Some(InternedData { argument_names, ..InternedData::default() });
    writer.packet(Packet { interned, flags: STATE_CLEARED, ..Packet::default() });
    let left_out = calls.for_each_with(
        filter,
        #[inline(always)]
        |event| -> io::Result<()> {
            writer.event(event);
            if writer.packets.len() >= BATCH_BYTES {
                out.write_all(&writer.packets)?;
                writer.packets.clear();
            }
            Ok(())
        },
    )?;
    out.write_all(&writer.packets)?;
    let (too_short, too_deep) = (left_out.too_short, left_out.too_deep);
    Ok(TimelineReport { too_short, too_deep, summary: left_out.summary, ..writer.report })
}

struct Writer<'a> {
    report: TimelineReport,
    function_names: &'a [Arc<str>],
    /// From task 1 on.
    tasks: Vec<&'a Function>,
    has_instructions: bool,
    has_cycles: bool,
    marks_left: u64,
    /// By track.
    is_described: Vec<bool>,
    /// By function, from its first slice on.
    labels: Vec<Option<Label>>,
    names: HashMap<String, u64>,
    categories: HashMap<String, u64>,
    /// Those that have yet to be written.
    packets: Vec<u8>,
}

impl Writer<'_> {
    #[inline(always)]
    fn event(&mut self, event: &CallEvent<'_>) {
        match &event.kind {
            CallEventKind::Enter(call) => self.enter(event, call),
            CallEventKind::Leave(call, ending) => self.leave(event, call, *ending),
            _ => self.mark(event),
        }
    }

    fn enter(&mut self, event: &CallEvent<'_>, call: &Call<'_>) {
        let label = self.labels[call.function_index].unwrap_or_else(|| {
            let label = self.label(&self.function_names[call.function_index], call.function.short_module());
            *self.labels[call.function_index].insert(label)
        });
        let entrance = (call.entrance != Entrance::Call).then(|| call.entrance.name());
        self.begin(SLICE_BEGIN, event, call.start, Some(label)).word(Argument::Entrance, entrance).end();
    }

    fn leave(&mut self, event: &CallEvent<'_>, call: &Call<'_>, ending: Ending) {
        let weight = event.now - call.start;
        let cycles = self.has_cycles.then_some(weight.cycles);
        let instructions = self.has_instructions.then_some(weight.instructions);
        self.report.slices += 1;
        self.begin(SLICE_END, event, event.now, None)
            .number(Argument::Instructions, instructions)
            .number(Argument::Cycles, cycles)
            .word(Argument::Ending, (ending != Ending::Return).then(|| ending.name()))
            .end();
    }

    #[cold]
    fn mark(&mut self, event: &CallEvent<'_>) {
        match event.kind {
            CallEventKind::Untraced(reason, time) => {
                let label = Some(self.label(&format!("[untraced: {}]", reason.name()), "untraced"));
                self.begin(SLICE_BEGIN, event, event.now, label)
                    .word(Argument::Reason, Some(reason.name()))
                    .end();
                let mut end = event.now;
                end.time += time;
                self.begin(SLICE_END, event, end, None).end();
                self.report.slices += 1;
            }
            _ if self.marks_left == 0 => self.report.unmarked += 1,
            CallEventKind::Gap(cause) => self.instant(event, "gap").word(Argument::Cause, Some(cause)).end(),
            CallEventKind::Write(value) => {
                self.instant(event, "ptwrite").number(Argument::Value, Some(value)).end()
            }
            _ => {}
        }
    }

    fn instant(&mut self, event: &CallEvent<'_>, name: &str) -> EventPacket<'_> {
        self.marks_left -= 1;
        let label = self.label(name, "trace");
        self.begin(INSTANT, event, event.now, Some(label))
    }

    #[inline(always)]
    fn begin(&mut self, kind: u64, on: &CallEvent<'_>, at: Moment, label: Option<Label>) -> EventPacket<'_> {
        if self.is_described.get(on.track) != Some(&true) {
            self.describe(on);
        }
        let time =
            if self.report.time_unit.is_some() { at.time.min(i64::MAX as u64) } else { at.instructions };
        EventPacket::begin(&mut self.packets, kind, track_id(on), time, label)
    }

    #[cold]
    fn describe(&mut self, event: &CallEvent<'_>) {
        self.is_described.resize(self.is_described.len().max(event.track + 1), false);
        self.is_described[event.track] = true;
        let (id, name) = (track_id(event), event.thread_name.map(String::from));
        let mut descriptor = TrackDescriptor { id, ..TrackDescriptor::default() };
        // Each CPU has an idle thread, and all have the id 0.
        match (event.task, event.thread.filter(|thread| thread.tid != 0)) {
            (Some(task), _) => {
                let owner = name.map(|name| name + " ").unwrap_or_default();
                descriptor.name = Some(format!("{} ({owner}task {task})", self.tasks[task - 1].name));
            }
            (None, Some(thread)) => {
                if thread.pid == thread.tid {
                    let process = Some(ProcessDescriptor { pid: thread.pid, name: name.clone() });
                    let track = Some(TrackDescriptor { id: id + 1, process, ..TrackDescriptor::default() });
                    self.packet(Packet { track, ..Packet::default() });
                }
                descriptor.thread = Some(ThreadDescriptor { pid: thread.pid, tid: thread.tid, name });
            }
            (None, None) => descriptor.name = name.or(Some("trace".into())),
        }
        self.packet(Packet { track: Some(descriptor), ..Packet::default() });
    }

    /// Interns whichever of the two is new.
    #[cold]
    fn label(&mut self, name: &str, category: &str) -> Label {
        let mut new = InternedData::default();
        let label = Label {
            name: intern(&mut self.names, name, &mut new.names),
            category: intern(&mut self.categories, category, &mut new.categories),
        };
        if new.encoded_len() > 0 {
            self.packet(Packet { interned: Some(new), flags: NEEDS_STATE, ..Packet::default() });
        }
        label
    }

    fn packet(&mut self, packet: Packet) {
        self.packets.extend(Trace { packet: Packet { sequence: SEQUENCE, ..packet } }.encode_to_vec());
    }
}

/// The ids of threads are odd. The even number after each is for its process.
fn track_id(event: &CallEvent<'_>) -> u64 {
    2 * event.track as u64 + 1
}

fn intern(ids: &mut HashMap<String, u64>, text: &str, new: &mut Vec<Interned>) -> u64 {
    ids.get(text).copied().unwrap_or_else(|| {
        let id = ids.len() as u64 + 1;
        ids.insert(text.into(), id);
        new.push(Interned { id, text: text.into() });
        id
    })
}
