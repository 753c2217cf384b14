//! The streams of a perf.data file with CoreSight trace.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use unspool_base::{Error, Warning};
use unspool_coresight::Hypervisor;
use unspool_coresight::frames::Framing;

use super::{CoreSight, Owner, PerfData, PidRegister, Piece, TraceUnit};
use crate::demux::{self, FramedTrace, SourceTrace};
use crate::{Overrides, Stream, ThreadSource};

/// KVM's function that enters a guest. No other `eret` leads into a guest's EL0 from the host.
const GUEST_ENTRY: &str = "__guest_enter";

/// A stream for each CPU, or for each thread on each CPU. A shared sink puts a CPU's trace in any CPU's buffer.
pub(super) fn streams(
    data: &PerfData,
    units: &CoreSight,
    overrides: &Overrides,
    kernel_function: &dyn Fn(&str) -> Option<Range<u64>>,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Stream>, Error> {
    let mut pieces: Vec<_> =
        data.areas.iter().flat_map(|area| area.pieces.iter().map(|piece| (area.owner, piece))).collect();
    pieces.sort_by_key(|(_, piece)| (piece.time, piece.range.start));
    let buffers = pieces.iter().map(|(_, piece)| FramedTrace {
        may_slip: false,
        bytes: piece.bytes.clone(),
        range: piece.range.clone(),
        framing: if piece.unformatted { Framing::Unformatted } else { Framing::Memory },
    });
    let parts = demux::split(&buffers.collect::<Vec<_>>(), overrides.jobs)?;

    let is_hypervisor = data.kernel && units.units.iter().any(|unit| unit.pid == Some(PidRegister::Vmid));
    let guest_entry = if is_hypervisor { kernel_function(GUEST_ENTRY) } else { None };
    let mut sorter = Sorter {
        data,
        units,
        overrides,
        guest_entry,
        streams: BTreeMap::new(),
        unknown_ids: BTreeSet::new(),
    };
    for (rank, (&(owner, piece), parts)) in (0..).zip(pieces.iter().zip(parts)) {
        sorter.add(owner, piece, &parts, rank)?;
    }
    warnings.extend(demux::unknown_sources(sorter.unknown_ids, "the recording"));
    Ok(sorter.streams.into_values().collect())
}

/// Sorts the sources in each piece into their streams.
struct Sorter<'a> {
    data: &'a PerfData,
    units: &'a CoreSight,
    overrides: &'a Overrides,
    guest_entry: Option<Range<u64>>,
    /// By thread and CPU.
    streams: BTreeMap<(Option<u32>, u32), Stream>,
    unknown_ids: BTreeSet<u8>,
}

impl Sorter<'_> {
    fn add(&mut self, owner: Owner, piece: &Piece, parts: &[SourceTrace], rank: u64) -> Result<(), Error> {
        let (cpu, tid) = match owner {
            Owner::Cpu(cpu) => (Some(cpu), None),
            Owner::Thread(tid) => (piece.cpu, Some(tid)),
        };
        let units = self.units;
        let own_unit = cpu.and_then(|cpu| units.unit_of_cpu(cpu)).or(units.units.first());
        if piece.lost_before {
            self.lose_trace(tid, cpu, piece);
        }
        if let Some(unit) = own_unit
            && parts.is_empty()
            && piece.lost_after
        {
            self.stream(tid, unit)?.lose_trace();
        }
        for part in parts {
            let Some(unit) = part.id.map_or(own_unit, |id| units.unit_of_trace_id(id, cpu)) else {
                self.unknown_ids.extend(part.id);
                continue;
            };
            let stream = self.stream(tid, unit)?;
            if piece.lost_before {
                stream.lose_trace();
            }
            // An AUX record ends all the trace that its sink had taken.
            let since = match stream.fragments().last() {
                Some(last) if last.time < piece.time => last.time.unwrap_or(last.since),
                Some(last) => last.since,
                None => 0,
            };
            let has_timestamps = stream.config().is_some_and(unspool_coresight::Config::has_timestamps);
            part.append_to(stream, |fragment| {
                piece.describe(fragment);
                fragment.since = since;
                fragment.rank = (!has_timestamps).then_some(rank);
                if cpu != Some(unit.cpu) {
                    fragment.thread = None;
                }
            });
        }
        if piece.lost_after {
            self.lose_trace(tid, cpu, piece);
        }
        Ok(())
    }

    /// A sink that loses trace loses that of every CPU which writes to it.
    fn lose_trace(&mut self, tid: Option<u32>, cpu: Option<u32>, piece: &Piece) {
        let sink_of = |cpu| self.units.unit_of_cpu(cpu).map(|unit| unit.sink);
        let sink = cpu.and_then(sink_of);
        for (&(_, other), stream) in self.streams.range_mut((tid, 0)..=(tid, u32::MAX)) {
            let may_share_sink = !piece.unformatted && (sink.is_none() || sink == sink_of(other));
            if cpu == Some(other) || may_share_sink {
                stream.lose_trace();
            }
        }
    }

    fn stream(&mut self, tid: Option<u32>, unit: &TraceUnit) -> Result<&mut Stream, Error> {
        let entry = match self.streams.entry((tid, unit.cpu)) {
            Entry::Occupied(entry) => return Ok(entry.into_mut()),
            Entry::Vacant(entry) => entry,
        };
        let (data, cpu) = (self.data, unit.cpu);
        let mut config = unit.config.clone();
        if unit.pid == Some(PidRegister::Vmid) {
            config.hypervisor = if data.kernel { Hypervisor::Traced } else { Hypervisor::Untraced };
            config.guest_entry = self.guest_entry.clone().unwrap_or_default();
        }
        let source = match (tid, unit.pid) {
            (Some(tid), _) => ThreadSource::Thread(tid),
            (None, Some(PidRegister::ContextId)) => ThreadSource::ContextId,
            (None, Some(PidRegister::Vmid)) => ThreadSource::VirtualMachineId,
            (None, None) => ThreadSource::Cpu(cpu),
        };
        let name = tid.map_or(format!("cpu {cpu}"), |tid| format!("thread {tid} on cpu {cpu}"));
        let mut stream =
            Stream::new(name, self.overrides.apply(config)?).with_cpu(cpu).with_thread_source(source);
        stream.trace_id = Some(unit.config.trace_id());
        stream.traces_kernel = data.kernel;
        stream.has_timed_records = data.has_times;
        if unit.virtual_timestamps {
            stream.clock = data.clock;
        }
        Ok(entry.insert(stream))
    }
}
