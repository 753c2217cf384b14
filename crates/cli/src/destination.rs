//! Where output goes: a file that is replaced whole or not at all, or else a pipe or a device.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use atomic_write_file::AtomicWriteFile;
use same_file::Handle;
use unspool::{CodeFile, Recording};

use crate::args::Inputs;
use crate::session::Usage;

/// How ELF files, perf.data and jitdumps begin. No export begins so, and such a file may be an input of this one.
const INPUT_MAGICS: [&[u8]; 4] = [b"\x7fELF", b"PERFILE2", b"DTiJ", b"JiTD"];

pub(crate) struct Destination {
    path: PathBuf,
    /// The regular file that is there now.
    existing: Option<Handle>,
    target: Target,
}

enum Target {
    /// Standard output, a pipe or a device.
    Direct(Box<dyn Write + Send>),
    File(AtomicWriteFile),
}

impl Destination {
    pub(crate) fn is_terminal(path: &Path) -> bool {
        path == Path::new("-") && io::stdout().is_terminal()
    }

    /// Comes before decoding, so that a bad name costs no time.
    pub(crate) fn open(path: &Path, inputs: &Inputs) -> Result<Destination> {
        let is_stdout = path == Path::new("-");
        let existing = if is_stdout { None } else { regular_file(path) };
        if let Some(existing) = &existing
            && is_input(path, existing, inputs)
        {
            bail!(refusal(path));
        }
        // Standard output can be a file to append to, and go by a name such as /dev/stdout.
        let target = if is_stdout || (existing.is_some() && existing == Handle::stdout().ok()) {
            Target::Direct(Box::new(io::stdout()))
        } else {
            Target::open(path).with_context(|| failure(path))?
        };
        Ok(Destination { path: path.to_owned(), existing, target })
    }

    /// Fails if the file that would be replaced is one of the recording's.
    pub(crate) fn refuse_if_part_of(&self, recording: &Recording) -> Result<()> {
        if self.existing.is_some() && recording.files().iter().any(|path| regular_file(path) == self.existing)
        {
            bail!(refusal(&self.path));
        }
        Ok(())
    }

    pub(crate) fn write<T>(
        &mut self,
        write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<T>,
    ) -> Result<T> {
        let target: &mut (dyn Write + Send) = match &mut self.target {
            Target::Direct(direct) => direct,
            Target::File(file) => file,
        };
        let mut out = BufWriter::with_capacity(64 << 10, target);
        write(&mut out).and_then(|value| out.flush().map(|()| value)).with_context(|| failure(&self.path))
    }

    pub(crate) fn finish(self) -> Result<()> {
        match self.target {
            Target::Direct(_) => Ok(()),
            Target::File(file) => file.commit().with_context(|| failure(&self.path)),
        }
    }
}

impl Target {
    fn open(path: &Path) -> io::Result<Target> {
        match File::options().write(true).open(path) {
            // Through a symbolic link, it is the file that is replaced.
            Ok(file) if file.metadata()?.is_file() => {
                AtomicWriteFile::open(path.canonicalize()?).map(Target::File)
            }
            Ok(other) => Ok(Target::Direct(Box::new(other))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                AtomicWriteFile::open(path).map(Target::File)
            }
            Err(error) => Err(error),
        }
    }
}

/// Opening anything else, such as a FIFO, could block.
fn regular_file(path: &Path) -> Option<Handle> {
    path.is_file().then(|| Handle::from_path(path).ok())?
}

fn is_input(path: &Path, file: &Handle, inputs: &Inputs) -> bool {
    let mut start = Vec::new();
    let has_magic = file.as_file().take(8).read_to_end(&mut start).is_ok()
        && INPUT_MAGICS.iter().any(|magic| start.starts_with(magic));
    let holds_it = |input: &PathBuf| match input.to_str() {
        Some("-") => Handle::stdin().is_ok_and(|stdin| stdin == *file),
        _ if input.is_dir() => (fs::canonicalize(path).ok().zip(fs::canonicalize(input).ok()))
            .is_some_and(|(path, input)| path.starts_with(input)),
        _ => regular_file(input).as_ref() == Some(file),
    };
    let options = inputs.reading.options();
    let kernel = [&options.kallsyms, &options.vmlinux, &options.kcore].into_iter().flatten();
    let code = options.code.iter().filter_map(|file| match file {
        CodeFile::Elf { path, .. } | CodeFile::Hex { path } | CodeFile::Raw { path, .. } => Some(path),
        _ => None,
    });
    has_magic || inputs.paths.iter().chain(kernel).chain(code).any(holds_it)
}

fn refusal(path: &Path) -> Usage {
    Usage(format!(
        "{} is a recording, a binary or part of an input, and is never overwritten; give -o another name",
        path.display()
    ))
}

fn failure(path: &Path) -> String {
    match path.to_str() {
        Some("-") => "cannot write the output".into(),
        _ => format!("cannot write {}", path.display()),
    }
}
