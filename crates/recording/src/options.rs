//! What the caller can say about a recording.

use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;

use unspool_flow::{Resync, Thread};
use unspool_input::{CpuModel, Framing, Overrides, Protocol};

/// Where to find code, what a raw trace cannot say for itself, and what to decode. A perf.data file read on the
/// machine that made it needs only the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Code to map. Later files hide earlier ones, and all hide what the recording maps.
    pub code: Vec<CodeFile>,
    /// The directory that stands for the recorded machine's root.
    pub symfs: Option<PathBuf>,
    /// perf's build-id cache, if not `$PERF_BUILDID_DIR` or `~/.debug`.
    pub buildid_dir: Option<PathBuf>,
    /// The kernel image.
    pub vmlinux: Option<PathBuf>,
    /// A copy of the recorded machine's `/proc/kallsyms`.
    pub kallsyms: Option<PathBuf>,
    /// The recorded kernel's memory: a copy that perf made, or `/proc/kcore` during the boot that recorded.
    pub kcore: Option<PathBuf>,
    /// The protocol of a raw trace, where it cannot be recognised.
    pub protocol: Option<Protocol>,
    /// The processor that made an Intel PT trace, for its errata.
    pub cpu_model: Option<CpuModel>,
    /// The address filters that an Intel PT trace was recorded with.
    pub traced_ranges: Vec<RangeInclusive<u64>>,
    /// The Arm core that made a raw trace, such as `cortex-m7`, for the usual values of its registers.
    pub core: Option<String>,
    /// Registers of an Arm trace unit, as `NAME=VALUE`. They override the core's, and the recording's.
    pub registers: Vec<String>,
    /// The framing of a raw Arm trace, where it cannot be recognised.
    pub framing: Option<Framing>,
    /// The rate in hertz of the timestamps of a raw trace or a snapshot, or of its cycle counts if it has only those.
    pub clock: Option<NonZeroU64>,
    /// The protocols of some trace IDs of a raw Arm trace, where they are not recognised.
    pub id_protocols: Vec<(u8, unspool_coresight::Protocol)>,
    /// For a raw trace from a ring buffer that wrapped: the offset of the write pointer, where the oldest byte is.
    pub head: Option<u64>,
    /// Where to go on after flow was lost.
    pub resync: Resync,
    /// What to report.
    pub selection: Selection,
    /// The most threads that decode; by default, one for each core. Results are the same for any number.
    pub jobs: Option<NonZeroUsize>,
}

impl Options {
    /// Those that bear on reading an input.
    pub(crate) fn overrides(&self) -> Overrides {
        let mut overrides = Overrides::default();
        overrides.protocol = self.protocol;
        overrides.messages_only = self.selection.messages_only;
        overrides.cpu_model = self.cpu_model;
        overrides.traced_ranges = self.traced_ranges.clone();
        overrides.core = self.core.clone();
        overrides.registers = self.registers.clone();
        overrides.framing = self.framing;
        overrides.id_protocols = self.id_protocols.clone();
        overrides.head = self.head;
        overrides.trace_ids = self.selection.trace_ids.clone();
        overrides.resync = self.resync;
        overrides.jobs = self.jobs;
        overrides
    }
}

/// A file of code, and where it was in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CodeFile {
    /// The loadable segments of an ELF file.
    Elf {
        /// The file.
        path: PathBuf,
        /// What to add to the segments' addresses.
        bias: u64,
    },
    /// The records of an Intel HEX file, at their own addresses.
    Hex {
        /// The file.
        path: PathBuf,
    },
    /// Bare bytes.
    Raw {
        /// The file.
        path: PathBuf,
        /// Where in it they start.
        offset: u64,
        /// How many there are, if not the rest of the file.
        size: Option<u64>,
        /// The address of the first.
        address: u64,
    },
}

/// The part of a recording to report. An empty list admits everything.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Processes.
    pub pids: Vec<u32>,
    /// Threads.
    pub tids: Vec<u32>,
    /// CPUs.
    pub cpus: Vec<u32>,
    /// Times, in the recording's [`TimeUnit`](crate::TimeUnit).
    pub time: Option<Range<u64>>,
    /// Buffers of an Arm snapshot, by name.
    pub buffers: Vec<String>,
    /// CoreSight trace IDs.
    pub trace_ids: Vec<u8>,
    /// Whether to leave out the streams that trace instructions, and keep those of messages, such as an ITM's. A raw
    /// trace then needs no protocol to be named.
    pub messages_only: bool,
}

impl Selection {
    /// Whether it admits a thread. An unknown one is admitted only if all are.
    pub fn admits_thread(&self, thread: Option<Thread>) -> bool {
        admits(&self.pids, thread.map(|thread| thread.pid))
            && admits(&self.tids, thread.map(|thread| thread.tid))
    }

    /// Whether it admits a CPU, likewise.
    pub fn admits_cpu(&self, cpu: Option<u32>) -> bool {
        admits(&self.cpus, cpu)
    }

    /// Whether it admits a time, likewise.
    pub fn admits_time(&self, time: Option<u64>) -> bool {
        self.time.as_ref().is_none_or(|range| time.is_some_and(|time| range.contains(&time)))
    }

    pub(crate) fn admits_trace_id(&self, id: Option<u8>) -> bool {
        admits(&self.trace_ids, id)
    }

    pub(crate) fn admits_buffer(&self, name: Option<&str>) -> bool {
        self.buffers.is_empty()
            || name.is_some_and(|name| self.buffers.iter().any(|it| it.trim().eq_ignore_ascii_case(name)))
    }
}

fn admits<T: PartialEq>(wanted: &[T], value: Option<T>) -> bool {
    wanted.is_empty() || value.is_some_and(|value| wanted.contains(&value))
}
