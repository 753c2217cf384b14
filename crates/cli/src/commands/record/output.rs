//! Where a recording goes. perf writes it elsewhere, and it gets its name only once it is whole.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use unspool::input::perf::{self, PerfData};

use crate::session::Usage;

pub(super) struct Output {
    path: PathBuf,
    /// Where an earlier recording of that name goes, as with perf.
    older: PathBuf,
    /// Beside the output, so that a rename reaches it.
    scratch: TempDir,
}

impl Output {
    /// Comes before recording, so that a bad name costs no run.
    pub(super) fn reserve(path: &Path) -> Result<Output> {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name().filter(|name| *name != "-"))
        else {
            bail!(Usage(format!("{} cannot hold a recording; give -o the name of a file", path.display())));
        };
        let (path, mut older) = (directory.join(name), directory.join(name).into_os_string());
        older.push(".old");
        check(&path, older.as_ref())?;
        let scratch = tempfile::Builder::new().prefix(".unspool-").tempdir_in(directory);
        let scratch = scratch.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Output { path, older: older.into(), scratch })
    }

    /// Where the recording is until then.
    pub(super) fn draft(&self) -> PathBuf {
        self.scratch.path().join("perf.data")
    }

    /// Gives the draft its name. Returns where an earlier recording of that name is now.
    pub(super) fn commit(self) -> Result<Option<PathBuf>> {
        self.rename().with_context(|| {
            let draft = self.draft();
            _ = self.scratch.keep();
            format!("the recording is left at {}", draft.display())
        })
    }

    fn rename(&self) -> Result<Option<PathBuf>> {
        let is_taken = check(&self.path, &self.older)?;
        if is_taken {
            if self.older.symlink_metadata().is_ok() {
                fs::rename(&self.older, self.scratch.path().join("oldest"))?;
            }
            fs::rename(&self.path, &self.older)?;
        } else if self.path.exists() {
            // A directory cannot be renamed over the empty file.
            fs::remove_file(&self.path)?;
        }
        fs::rename(self.draft(), &self.path)?;
        Ok(is_taken.then(|| self.older.clone()))
    }
}

/// Refuses to move or remove anything but a recording. Returns whether there is one at `path`.
fn check(path: &Path, older: &Path) -> Result<bool> {
    let is_free = |path: &Path| path.symlink_metadata().map_or(true, |it| it.is_file() && it.len() == 0);
    if is_free(path) {
        return Ok(false);
    }
    match [path, older].into_iter().find(|path| !is_free(path) && !is_recording(path).unwrap_or(false)) {
        Some(other) => bail!(Usage(format!(
            "{} is in the way, and is no recording that this user can read; move it, or give -o another name",
            other.display()
        ))),
        None => Ok(true),
    }
}

/// A directory is one only if it holds nothing else.
fn is_recording(path: &Path) -> io::Result<bool> {
    if path.is_dir() {
        for entry in path.read_dir()? {
            let name = entry?.file_name();
            if ![perf::DATA_FILE, perf::KCORE_DIRECTORY, perf::SYMFS_DIRECTORY].iter().any(|own| name == *own)
            {
                return Ok(false);
            }
        }
    }
    let (file, mut start) = (perf::data_file(path), Vec::new());
    if file.is_file() {
        File::open(file)?.take(16).read_to_end(&mut start)?;
    }
    Ok(PerfData::recognises(&start))
}
