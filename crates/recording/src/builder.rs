//! Putting a recording together from its parts.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use unspool_base::{Error, Warning, WarningKind};
use unspool_input::{Input, InputKind, Stream, Streams, UnusedOptions};
use unspool_sideband::{Role, Source};
use unspool_symbols::Binary;

use crate::places::places;
use crate::program::{Program, Sources};
use crate::{Options, Recording};

/// Makes a [`Recording`] of an input, of the caller's own streams, code and sideband, or of both.
#[must_use]
pub struct RecordingBuilder<'a> {
    options: Options,
    input: Option<Input>,
    streams: Vec<Stream>,
    sources: Sources<'a>,
    files: Vec<(Vec<u8>, Arc<Binary>)>,
    code: Vec<(Arc<Binary>, u64)>,
}

impl Recording {
    /// Opens a perf.data file or directory, an Arm snapshot directory, or a raw trace.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Recording, Error> {
        Recording::builder(options).input(Input::open(path)?).build()
    }

    /// Reads a perf.data file or a raw trace to its end, by way of a temporary file.
    pub fn read(reader: impl Read, options: &Options) -> Result<Recording, Error> {
        Recording::builder(options).input(Input::read(reader)?).build()
    }

    /// Starts a recording that has the caller's own streams, code or sideband.
    pub fn builder<'a>(options: &Options) -> RecordingBuilder<'a> {
        RecordingBuilder::new(options)
    }
}

impl<'a> RecordingBuilder<'a> {
    fn new(options: &Options) -> RecordingBuilder<'a> {
        RecordingBuilder {
            options: options.clone(),
            input: None,
            streams: Vec::new(),
            sources: Vec::new(),
            files: Vec::new(),
            code: Vec::new(),
        }
    }

    /// Takes the streams and the sideband of a perf.data file, a snapshot or a raw trace, in place of any earlier
    /// input's.
    pub fn input(mut self, input: Input) -> Self {
        self.input = Some(input);
        self
    }

    /// Adds a stream, after those of the input. It has its own settings, so options such as [`Options::resync`] do
    /// not apply to it.
    pub fn stream(mut self, mut stream: Stream) -> Self {
        stream.join_small_pieces();
        self.streams.push(stream);
        self
    }

    /// Adds a source of threads and mappings. Of records with one time, the input's come first.
    pub fn sideband(mut self, source: impl Source + 'a, role: Role) -> Self {
        self.sources.push((Box::new(source), role));
        self
    }

    /// Gives the contents of the file that the sideband maps by this path, so that it is not searched for.
    ///
    /// A mapping's offset is a position in `binary`. If the recording has build ids for the path, `binary` must have
    /// one of them.
    pub fn file(mut self, path: impl Into<Vec<u8>>, binary: Arc<Binary>) -> Self {
        self.files.push((path.into(), binary));
        self
    }

    /// Maps code in every process and at all times, as [`Options::code`] does, with `bias` added to its addresses.
    /// Those of bare bytes start at 0.
    pub fn code(mut self, binary: Arc<Binary>, bias: u64) -> Self {
        self.code.push((binary, bias));
        self
    }

    /// Reads all the sideband, and opens no binary that it need not check.
    ///
    /// # Errors
    ///
    /// If the input is no trace, or if code that the caller gave cannot be used or is another build than ran.
    pub fn build(self) -> Result<Recording, Error> {
        self.build_as(None)
    }

    /// The same, for streams that are yet to come from an input of this kind.
    pub(crate) fn build_as(self, awaited: Option<InputKind>) -> Result<Recording, Error> {
        let RecordingBuilder { options, input, streams: own_streams, sources, files, code } = self;
        let perf_data = input.as_ref().and_then(Input::perf_data);
        let mut code_warnings = Vec::new();
        let mut program = if perf_data.is_some() || !sources.is_empty() {
            Program::with_sideband(perf_data, sources, places(input.as_ref(), &options)?, &mut code_warnings)?
        } else {
            Program::default()
        };
        let overrides = options.overrides();
        let Streams { mut streams, facts, mut warnings, .. } = match &input {
            Some(input) => {
                input.streams(&overrides, &program.timeline, &|name| program.kernel_function(name))?
            }
            None => Streams::default(),
        };
        warnings.append(&mut code_warnings);
        if perf_data.is_none() {
            streams.iter_mut().for_each(|stream| stream.settle_time(options.clock));
        }
        streams.extend(own_streams);

        for path in input.iter().filter_map(Input::snapshot).flat_map(|snapshot| &snapshot.missing_dumps) {
            program.add_missing_dump(path);
        }
        for dumps in streams.iter().filter_map(Stream::dumps) {
            program.add_dumps(dumps);
        }
        for (path, binary) in files {
            if !program.supply(&path, &binary)? {
                let path = path.escape_ascii();
                let message =
                    format_args!("`RecordingBuilder::file` gives the path {path}, which no sideband maps");
                warnings.push(Warning::new(WarningKind::UnusedOption, message));
            }
        }
        for file in &options.code {
            program.map_file(file)?;
        }
        for (binary, bias) in code {
            program.map_binary(binary, bias)?;
        }

        let kind = input.as_ref().map(Input::kind).or(awaited).unwrap_or(InputKind::Memory);
        if !streams.is_empty() {
            warnings.extend(program.foreign_files(&streams));
            warnings.extend(unused_options(kind, &streams, &options, program.has_sideband()));
        }
        streams.retain(|stream| !stream.is_empty());
        if kind == InputKind::Memory && streams.is_empty() {
            warnings.push(Warning::new(
                WarningKind::NoFlow,
                "there is no trace; give an input, or push some to a stream",
            ));
        }
        let streams: Vec<_> =
            streams.into_iter().enumerate().map(|(index, stream)| stream.with_index(index)).collect();
        program.expect_streams(&streams);
        let path = input.as_ref().and_then(Input::path).map(ToOwned::to_owned);
        Ok(Recording::new(kind, path, streams, program, facts, warnings, options))
    }
}

impl std::fmt::Debug for RecordingBuilder<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("RecordingBuilder");
        fields.field("input", &self.input).field("streams", &self.streams).finish_non_exhaustive()
    }
}

pub(crate) fn unused_options(
    kind: InputKind,
    streams: &[Stream],
    options: &Options,
    has_sideband: bool,
) -> Vec<Warning> {
    let mut unused = UnusedOptions::new(kind, streams, &options.overrides());
    let finding = [
        ("Options::symfs", options.symfs.is_some()),
        ("Options::buildid_dir", options.buildid_dir.is_some()),
        ("Options::vmlinux", options.vmlinux.is_some()),
        ("Options::kallsyms", options.kallsyms.is_some()),
        ("Options::kcore", options.kcore.is_some()),
    ];
    unused.check(
        has_sideband,
        "perf.data files, so map code with `CodeFile::Elf` or `CodeFile::Raw`",
        &finding,
    );

    let has_no_clock = matches!(kind, InputKind::Raw | InputKind::Snapshot);
    unused.check(has_no_clock, "raw traces and snapshots", &[("Options::clock", options.clock.is_some())]);

    let selection = &options.selection;
    let is_arm = streams.iter().any(|stream| stream.arm_core().is_some());
    unused.check(is_arm, "Arm trace", &[("Selection::trace_ids", !selection.trace_ids.is_empty())]);
    let threads =
        [("Selection::pids", !selection.pids.is_empty()), ("Selection::tids", !selection.tids.is_empty())];
    unused.check(has_sideband || kind == InputKind::Memory, "perf.data files", &threads);
    let cpus = [("Selection::cpus", !selection.cpus.is_empty())];
    unused.check(kind != InputKind::Raw, "perf.data files and snapshots", &cpus);
    let buffers = [("Selection::buffers", !selection.buffers.is_empty())];
    unused.check(kind == InputKind::Snapshot, "snapshots", &buffers);
    unused.into_warnings()
}
