//! The files and the cores that a recording comes from.

use std::path::{Path, PathBuf};

use unspool_flow::CodeId;
use unspool_input::{Core, Input, Stream};

use crate::Recording;

impl Recording {
    /// The files that it consists of, and those that its code and names are read from, for a program that must not
    /// write over them. This searches for every binary. Separate debug files, which are all ELF, are not among them.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = self.own_files();
        files.extend(self.modules().filter_map(|module| module.path().ok()).map(Path::to_owned));
        files.extend(self.program.name_files());
        files
    }

    /// The files that it consists of, and the binaries that it has opened so far. They are mapped, so it must not be
    /// used once one of them has been written over.
    pub fn opened_files(&self) -> Vec<PathBuf> {
        let binaries = self.modules().filter_map(|module| Some(module.opened_binary()?.path().to_owned()));
        self.own_files().into_iter().chain(binaries).collect()
    }

    fn own_files(&self) -> Vec<PathBuf> {
        self.path.as_ref().map(|path| Input::files(path, self.kind())).unwrap_or_default()
    }

    /// The kind of Arm core that ran `code`, which decides what some instructions mean.
    pub fn arm_core(&self, code: CodeId) -> Option<Core> {
        let can_run = |stream: &&Stream| stream.dumps().is_none_or(|dumps| dumps.has_view(code));
        self.streams().iter().filter(can_run).find_map(Stream::arm_core)
    }
}
