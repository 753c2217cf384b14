//! An opened recording.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use unspool_base::{Warning, thread_count};
use unspool_flow::CodeId;
use unspool_input::{InputKind, Stream};
use unspool_sideband::Timeline;

use crate::Job;
use crate::program::Program;
use crate::{CodeFile, Location, Module, Options, Selection};

/// Small enough that the listing of one job fits in memory many times over.
const JOB_BYTES: u64 = 64 << 10;
const MAX_JOB_BYTES: u64 = 1 << 30;

/// Trace, with all that is known of the code and the threads that made it.
///
/// Opening reads the sideband and leaves the trace in its file. Binaries are opened when flow first enters them.
pub struct Recording {
    kind: InputKind,
    pub(crate) path: Option<PathBuf>,
    streams: Arc<Vec<Stream>>,
    pub(crate) program: Arc<Program>,
    time_unit: TimeUnit,
    facts: Vec<(&'static str, String)>,
    warnings: Vec<Warning>,
    options: Options,
    pub(crate) job_bytes: u64,
    done: AtomicU64,
    planned: AtomicU64,
    pub(crate) is_cancelled: AtomicBool,
}

/// What the times of a recording count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum TimeUnit {
    /// Nanoseconds: of perf's clock, or by [`Options::clock`].
    Nanoseconds,
    /// Ticks of the trace's own clock, whose rate the recording does not give.
    Ticks,
}

impl Recording {
    pub(crate) fn new(
        kind: InputKind,
        path: Option<PathBuf>,
        streams: Vec<Stream>,
        program: Program,
        facts: Vec<(&'static str, String)>,
        warnings: Vec<Warning>,
        options: Options,
    ) -> Recording {
        let has_clock = streams.iter().any(|stream| stream.clock().is_some());
        Recording {
            kind,
            path,
            streams: Arc::new(streams),
            program: Arc::new(program),
            time_unit: if has_clock { TimeUnit::Nanoseconds } else { TimeUnit::Ticks },
            facts,
            warnings,
            options,
            job_bytes: JOB_BYTES,
            done: AtomicU64::new(0),
            planned: AtomicU64::new(0),
            is_cancelled: AtomicBool::new(false),
        }
    }

    /// Adds streams that have just begun, and gives the warnings that they draw.
    pub(crate) fn add_streams(&mut self, mut streams: Vec<Stream>) -> Vec<Warning> {
        streams.iter_mut().for_each(|stream| stream.settle_time(self.options.clock));
        if self.options.clock.is_some() {
            self.time_unit = TimeUnit::Nanoseconds;
        }
        let warnings = self.program.foreign_files(&streams);
        let unshared = Arc::get_mut(&mut self.streams).zip(Arc::get_mut(&mut self.program));
        let (own, program) = unshared.expect("a live recording is in no Arc, and so has no other selection");
        own.extend(streams);
        program.expect_streams(own);
        warnings
    }

    /// The warnings for options that apply to none of the streams, if there are any of those.
    pub(crate) fn unused_options(&self) -> Vec<Warning> {
        if self.streams.is_empty() {
            return Vec::new();
        }
        crate::builder::unused_options(self.kind, &self.streams, &self.options, self.program.has_sideband())
    }

    pub(crate) fn has_dumped_code(&self) -> bool {
        self.options.code.iter().any(|file| matches!(file, CodeFile::Raw { .. }))
    }

    /// What kind of file it came from.
    pub fn kind(&self) -> InputKind {
        self.kind
    }

    /// Every stream, selected or not.
    pub fn streams(&self) -> &[Stream] {
        &self.streams
    }

    /// The sideband, which is empty for a snapshot or a raw trace.
    pub fn timeline(&self) -> &Timeline {
        &self.program.timeline
    }

    /// What its times count.
    pub fn time_unit(&self) -> TimeUnit {
        self.time_unit
    }

    /// What it says of the machine and the recorder, as names and values for people to read.
    pub fn facts(&self) -> &[(&'static str, String)] {
        &self.facts
    }

    /// What is wrong with it, a sentence each, with the remedy.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The names and source lines that a limit has kept out so far, a sentence for each binary and limit. They are
    /// read on first use, so ask after the work.
    pub fn omissions(&self) -> Vec<Warning> {
        self.program.omissions()
    }

    /// The part that is decoded.
    pub fn selection(&self) -> &Selection {
        &self.options.selection
    }

    /// Selects another part.
    pub fn select(&mut self, selection: Selection) {
        self.options.selection = selection;
    }

    /// The same trace and binaries with another selection. It has its own progress, and is cancelled by itself.
    pub fn with_selection(self: &Arc<Self>, selection: Selection) -> Recording {
        Recording {
            kind: self.kind,
            path: self.path.clone(),
            streams: Arc::clone(&self.streams),
            program: Arc::clone(&self.program),
            time_unit: self.time_unit,
            facts: self.facts.clone(),
            warnings: self.warnings.clone(),
            options: Options { selection, ..self.options.clone() },
            job_bytes: self.job_bytes,
            done: AtomicU64::new(0),
            planned: AtomicU64::new(0),
            is_cancelled: AtomicBool::new(false),
        }
    }

    /// Sets how much trace one job takes, from 64 KiB by default. Smaller jobs make a selection of packets finer, and
    /// cost time.
    pub fn set_job_bytes(&mut self, bytes: u64) {
        self.job_bytes = bytes.clamp(1, MAX_JOB_BYTES);
    }

    /// Everything that code was mapped from.
    pub fn modules(&self) -> impl Iterator<Item = Module<'_>> {
        self.program.modules()
    }

    /// The module with this [`Module::index`].
    pub fn module(&self, index: usize) -> Option<Module<'_>> {
        self.program.module(index)
    }

    /// Whether any code is known of. Without, there are only events.
    pub fn has_code(&self) -> bool {
        self.program.has_sideband() || self.modules().next().is_some()
    }

    /// What lies at `address`, given the `code` of the block, event or gap that it belongs to.
    pub fn locate(&self, code: CodeId, address: u64) -> Option<Location<'_>> {
        self.program.locate(code, address)
    }

    /// What lies at `address` in a process, or else in any, at a time, or else at any. There is nothing where that
    /// leaves a choice of different code. A time counts only if the trace has the sideband's clock.
    pub fn locate_in(&self, pid: Option<u32>, time: Option<u64>, address: u64) -> Option<Location<'_>> {
        let time = time.filter(|_| self.time_unit == TimeUnit::Nanoseconds);
        let mut found =
            self.program.codes_of(pid, time).into_iter().filter_map(|code| self.locate(code, address));
        let place = |location: Location<'_>| (location.module().index(), location.position());
        found.next().filter(|&first| found.all(|other| place(other) == place(first)))
    }

    /// Copies the code at `address` into `buffer`, and returns how many bytes there were.
    pub fn read_code(&self, code: CodeId, address: u64, buffer: &mut [u8]) -> usize {
        self.program.read(code, address, buffer)
    }

    /// The bytes of trace decoded so far, and those that the latest pass has to decode. Any thread may ask.
    pub fn progress(&self) -> (u64, u64) {
        (self.done.load(Ordering::Relaxed), self.planned.load(Ordering::Relaxed))
    }

    pub(crate) fn begin(&self, bytes: u64) {
        self.done.store(0, Ordering::Relaxed);
        self.planned.store(bytes, Ordering::Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) {
        self.done.fetch_add(bytes, Ordering::Relaxed);
    }

    /// How many threads to use for some jobs.
    ///
    /// Each thread spends time and memory on learning the code, while the time that one more saves falls with the square
    /// of their number. So the most that are of use grow with the root of the work: 8 for 8 MB, and 90 for 1 GB.
    pub fn thread_count<'a>(&self, jobs: impl IntoIterator<Item = &'a Job<'a>>) -> usize {
        let (count, bytes) =
            jobs.into_iter().fold((0, 0), |(count, bytes), job| (count + 1, bytes + job.size()));
        let useful = (bytes / self.job_bytes / 2).isqrt().max(2);
        thread_count(self.options.jobs, useful.min(count) as usize)
    }
}

impl std::fmt::Debug for Recording {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recording")
            .field("kind", &self.kind)
            .field("streams", &self.streams)
            .finish_non_exhaustive()
    }
}
