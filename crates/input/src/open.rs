//! Recognising an input.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use unspool_base::{Bytes, Error, ErrorKind};
use unspool_sideband::Timeline;

use crate::perf::{self, PerfData};
use crate::snapshot::Snapshot;
use crate::{Overrides, Streams, raw};

/// What kind of file a recording came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputKind {
    /// What `perf record` or simpleperf wrote.
    PerfData,
    /// A directory in Arm's debug snapshot format.
    Snapshot,
    /// Trace alone.
    Raw,
    /// None: the caller gave its streams.
    Memory,
}

impl InputKind {
    /// The name used in listings.
    pub fn name(self) -> &'static str {
        match self {
            InputKind::PerfData => "perf.data",
            InputKind::Snapshot => "snapshot",
            InputKind::Raw => "raw",
            InputKind::Memory => "memory",
        }
    }
}

/// A perf.data file, an Arm snapshot or a raw trace, whose trace stays where it is.
pub struct Input {
    path: Option<PathBuf>,
    content: Content,
}

enum Content {
    Perf(Box<PerfData>),
    Snapshot(Snapshot),
    Raw(Bytes),
}

/// Names an input with no path in messages.
pub(crate) const NAMELESS: &str = "the input";

impl Input {
    /// Opens a perf.data file or directory, an Arm snapshot directory, or a raw trace.
    pub fn open(path: impl AsRef<Path>) -> Result<Input, Error> {
        let path = path.as_ref();
        let unreadable = |error| Error::unreadable(path, error);
        let unrecognised = |problem| Err(Error::in_file(ErrorKind::Unrecognised, path, problem));
        let metadata = path.metadata().map_err(unreadable)?;
        let file = perf::data_file(path);
        let content = match Bytes::map_path(&file) {
            Ok(bytes) if PerfData::recognises(&bytes) => recognise(path, bytes)?,
            _ if Snapshot::is_at(path) => Content::Snapshot(Snapshot::open(path)?),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                // In a directory that cannot be searched, nothing is known to exist.
                return Err(Error::unreadable(if file.exists() { &file } else { path }, error));
            }
            _ if metadata.is_dir() => {
                return unrecognised(
                    "this directory holds neither perf's `data` nor Arm's `snapshot.ini`; name a file in it",
                );
            }
            bytes if metadata.is_file() => Content::Raw(bytes.map_err(unreadable)?),
            _ if is_pipe(&metadata) => recognise(path, spool(path, File::open(path).map_err(unreadable)?)?)?,
            _ => return unrecognised("this is a device or a socket; copy the trace into a file"),
        };
        Ok(Input { path: Some(path.to_owned()), content })
    }

    /// Reads a perf.data file or a raw trace to its end, by way of a temporary file.
    pub fn read(reader: impl Read) -> Result<Input, Error> {
        Input::from_bytes(spool(Path::new(NAMELESS), reader)?)
    }

    /// A perf.data file or a raw trace that is in memory.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Input, Error> {
        Ok(Input { path: None, content: recognise(Path::new(NAMELESS), bytes.into())? })
    }

    /// What kind of file it is.
    pub fn kind(&self) -> InputKind {
        match self.content {
            Content::Perf(_) => InputKind::PerfData,
            Content::Snapshot(_) => InputKind::Snapshot,
            Content::Raw(_) => InputKind::Raw,
        }
    }

    /// The path that it was opened by.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Its records and header, if it is a perf.data file.
    pub fn perf_data(&self) -> Option<&PerfData> {
        if let Content::Perf(data) = &self.content { Some(data) } else { None }
    }

    /// Its devices and dumps, if it is a snapshot.
    pub fn snapshot(&self) -> Option<&Snapshot> {
        if let Content::Snapshot(snapshot) = &self.content { Some(snapshot) } else { None }
    }

    /// Its streams, with any frames removed.
    ///
    /// Some settings depend on the traced system. `timeline` says where the files of address filters were mapped, and
    /// `kernel_function` gives the addresses of a function of the kernel, if they are known.
    pub fn streams(
        &self,
        overrides: &Overrides,
        timeline: &Timeline,
        kernel_function: &dyn Fn(&str) -> Option<Range<u64>>,
    ) -> Result<Streams, Error> {
        match &self.content {
            Content::Perf(data) => data.trace_streams(overrides, timeline, kernel_function),
            Content::Snapshot(snapshot) => snapshot.trace_streams(overrides),
            Content::Raw(bytes) => raw::streams(self.path().unwrap_or(Path::new(NAMELESS)), bytes, overrides),
        }
    }

    /// The files that make up the input of this kind at `path`.
    pub fn files(path: &Path, kind: InputKind) -> Vec<PathBuf> {
        if kind == InputKind::Snapshot {
            return Snapshot::files(path);
        }
        let file = perf::data_file(path);
        let mut files = Vec::new();
        if let Some(directory) = perf::kcore_directory(&file) {
            files.extend(["kcore", "kallsyms", "modules"].map(|name| directory.join(name)));
        }
        files.push(file);
        files
    }
}

impl std::fmt::Debug for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Input").field("kind", &self.kind()).field("path", &self.path).finish()
    }
}

fn recognise(name: &Path, bytes: Bytes) -> Result<Content, Error> {
    if !PerfData::recognises(&bytes) {
        return Ok(Content::Raw(bytes));
    }
    let data = PerfData::parse(bytes).map_err(|error| Error::in_file(error.kind(), name, error))?;
    Ok(Content::Perf(Box::new(data)))
}

fn spool(name: &Path, mut reader: impl Read) -> Result<Bytes, Error> {
    let spooled = Bytes::spool(|file| io::copy(&mut reader, file));
    spooled.map(|(bytes, _)| bytes).map_err(|error| Error::unreadable(name, error))
}

/// A shell's `<(command)` gives one.
fn is_pipe(metadata: &std::fs::Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::FileTypeExt::is_fifo(&metadata.file_type());
    #[cfg(not(unix))]
    return !metadata.is_file();
}
