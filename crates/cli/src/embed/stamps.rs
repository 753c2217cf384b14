//! Tells when a file of a recording that stays open has been written over. Reading its mapping could then end the process.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use unspool::{Error, ErrorKind, Recording};

/// The files as they were when they were first seen to be open.
#[derive(Debug, Default)]
pub(super) struct Stamps(Mutex<HashMap<PathBuf, Metadata>>);

impl Stamps {
    pub(super) fn note(&self, recording: &Recording) {
        let mut stamps = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for path in recording.opened_files() {
            if !stamps.contains_key(&path)
                && let Ok(metadata) = fs::metadata(&path)
                && metadata.is_file()
            {
                stamps.insert(path, metadata);
            }
        }
    }

    /// A file that has been removed, or replaced by another, stays as it was for those who have it open.
    pub(super) fn check(&self) -> Result<(), Error> {
        for (path, then) in &*self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            if let Ok(now) = fs::metadata(path)
                && (now.dev(), now.ino()) == (then.dev(), then.ino())
                && (now.len(), now.modified().ok()) != (then.len(), then.modified().ok())
            {
                let problem = format_args!("{} has changed; open the recording again", path.display());
                return Err(Error::new(ErrorKind::Io(io::ErrorKind::Other), problem));
            }
        }
        Ok(())
    }
}
