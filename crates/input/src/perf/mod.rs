//! perf.data, as written by Linux perf and Android's simpleperf.
//!
//! Opening reads each record's header once and leaves the trace where it is in the file. The trace of each
//! AUXTRACE record becomes one or more [`Piece`]s of an [`AuxArea`]. [`Input::streams`](crate::Input::streams) then joins
//! the pieces that continue one another into the [`Fragment`](crate::Fragment)s of a [`Stream`](crate::Stream).
//!
//! The header and perf's own records are described in Linux's `tools/perf/Documentation/perf.data-file-format.txt`, and
//! the kernel's records in perf_event_open(2).

mod areas;
mod bpf;
mod buffers;
mod coresight;
mod coresight_streams;
mod cursor;
mod events;
mod features;
mod header;
mod inflate;
mod overlap;
mod problem;
mod pt;
mod pt_streams;
mod records;
mod sample;
mod scan;
mod sideband;
mod split;
mod streams;
mod technology;

use std::path::{Path, PathBuf};

pub use bpf::BpfFunction;
pub use buffers::{AuxArea, Owner, Piece};
pub use coresight::{CoreSight, PidRegister, TraceUnit};
pub use features::{BuildId, Machine};
pub use problem::{PerfError, PerfWarning};
pub use pt::{AddressFilter, PtSettings};
pub use technology::Technology;
use unspool_base::Bytes;
use unspool_sideband::{Clock, Role, Session, Source, Timeline};

use self::scan::Scan;
use self::sideband::Sideband;

/// The files in a directory that `perf record --kcore` wrote.
/// In a recording that is a directory: the file of records.
pub const DATA_FILE: &str = "data";
/// Beside that, the kernel's code and names.
pub const KCORE_DIRECTORY: &str = "kcore_dir";
/// Beside that, the binaries at their recorded paths, as `unspool record --bundle` copies them.
pub const SYMFS_DIRECTORY: &str = "symfs";

/// The file that holds the records, if `path` is a recording: a file, or a directory that `--kcore` made.
pub fn data_file(path: &Path) -> PathBuf {
    if path.is_dir() { path.join(DATA_FILE) } else { path.to_owned() }
}

/// The directory with the `kcore`, `kallsyms` and `modules` that belong to a [`data_file`].
pub fn kcore_directory(file: &Path) -> Option<PathBuf> {
    beside(file, KCORE_DIRECTORY)
}

/// The directory with the binaries that belong to a [`data_file`].
pub fn symfs_directory(file: &Path) -> Option<PathBuf> {
    beside(file, SYMFS_DIRECTORY)
}

fn beside(file: &Path, directory: &str) -> Option<PathBuf> {
    Some(file.with_file_name(directory)).filter(|path| file.ends_with(DATA_FILE) && path.is_dir())
}

/// An opened recording.
#[non_exhaustive]
pub struct PerfData {
    /// What made the trace.
    pub technology: Technology,
    /// In order of CPU or thread. None is empty, but there may be none.
    pub areas: Vec<AuxArea>,
    /// From the TSC, or Arm's virtual counter, to the sideband's nanoseconds.
    pub clock: Option<Clock>,
    /// Whether sideband records have times. If not, all of them apply at time 0.
    pub has_times: bool,
    /// Whether those times are `CLOCK_MONOTONIC`, as with `perf record -k mono`.
    pub is_monotonic: bool,
    /// Whether kernel code was traced.
    pub kernel: bool,
    /// Whether user code was traced.
    pub user: bool,
    /// What the header says of the machine.
    pub machine: Machine,
    /// The header's build ids. The timeline's files carry these too.
    pub build_ids: Vec<BuildId>,
    /// The machine code of the BPF programs in the header.
    pub bpf_functions: Vec<BpfFunction>,
    /// What is wrong with the file.
    pub warnings: Vec<PerfWarning>,
    sideband: Sideband,
}

impl PerfData {
    /// Whether bytes begin as any version of perf.data does.
    pub fn recognises(bytes: &[u8]) -> bool {
        header::has_magic(bytes)
    }

    /// Reads bytes that it [`recognises`](PerfData::recognises), in file or pipe format.
    pub fn parse(bytes: Bytes) -> Result<PerfData, PerfError> {
        let mut scan = Scan::of(bytes)?;
        let (technology, pmu) = scan.technology()?;
        let areas = areas::assemble(&technology, scan.buffers, scan.aux, scan.is_cut, &mut scan.warnings)?;
        let event = scan.events.of_pmu(pmu);
        let pt_clock = match &technology {
            Technology::IntelPt(settings) => settings.clock,
            Technology::CoreSight(_) => None,
        };
        Ok(PerfData {
            technology,
            areas,
            clock: scan.clock.or(pt_clock),
            has_times: scan.index.iter().any(|entry| entry.time != 0),
            is_monotonic: event.is_some_and(|event| event.is_monotonic()),
            kernel: event.is_none_or(|event| event.includes_kernel()),
            user: event.is_none_or(|event| event.includes_user()),
            machine: scan.features.machine,
            build_ids: scan.features.build_ids,
            bpf_functions: scan.features.bpf_functions,
            warnings: scan.warnings,
            sideband: Sideband::new(scan.file, scan.inflated, scan.events, scan.index),
        })
    }

    /// The records in time order, for a session that has other sources too.
    pub fn sideband(&self) -> impl Source + '_ {
        self.sideband.source(&self.build_ids)
    }

    /// Builds the timeline of this recording alone.
    pub fn timeline(&self) -> Timeline {
        let mut session = Session::new();
        session.add(self.sideband(), Role::Primary);
        session.finish()
    }
}
