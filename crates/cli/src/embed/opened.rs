//! One recording, which stays open for any number of questions.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use unspool::analysis::Profile;
use unspool::tables::Table;
use unspool::{Part, Recording, Summary};

use super::stamps::Stamps;
use super::{ProfileReport, line, parse};
use crate::args::Reading;
use crate::commands::export::{self, Source, tables};
use crate::commands::{backtrace, info, profile, stats};
use crate::report;
use crate::session::Session;

/// A recording.
#[derive(Debug)]
pub struct Opened {
    path: PathBuf,
    recording: Arc<Recording>,
    stamps: Arc<Stamps>,
}

/// A selection of one, which is [cancelled](Recording::cancel) by itself. Its reports are the command's JSON.
pub struct Selected {
    pub(super) session: Session,
    path: PathBuf,
    options: Vec<OsString>,
    stamps: Arc<Stamps>,
}

impl Opened {
    /// Opens a file or a directory with the options that all commands share.
    pub fn new(path: &Path, options: &[OsString]) -> Result<Opened> {
        let reading: Reading = parse(options)?;
        // Reading a device or a socket would take Ctrl-C for itself.
        let session = Session::read(path, None, &reading, reading.options(), true)?;
        let stamps = Arc::new(Stamps::default());
        stamps.note(&session.recording);
        Ok(Opened { path: path.to_owned(), recording: Arc::new(session.recording), stamps })
    }

    /// The recording, for what reads none of its files.
    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// Lends it for reading its binaries, unless one of its files has been written over.
    pub fn look_up<T>(&self, read: impl FnOnce(&Recording) -> T) -> Result<T> {
        self.stamps.check()?;
        let result = read(&self.recording);
        self.stamps.note(&self.recording);
        Ok(result)
    }

    /// Fails if [`Opened::new`] would not take these options.
    pub fn check_options(options: &[OsString]) -> Result<()> {
        parse::<Reading>(options).map(drop)
    }

    /// `options` are those that it was opened with, but for those that select.
    pub fn select(&self, options: &[OsString]) -> Result<Selected> {
        self.stamps.check()?;
        let reading: Reading = parse(options)?;
        let recording = self.recording.with_selection(reading.selection(self.recording.time_unit()));
        let session = Session::quietly(recording, reading.strict, !reading.allow_mismatch);
        Ok(Selected {
            session,
            path: self.path.clone(),
            options: options.to_vec(),
            stamps: Arc::clone(&self.stamps),
        })
    }
}

impl Drop for Selected {
    fn drop(&mut self) {
        self.stamps.note(self.recording());
    }
}

impl Selected {
    /// Fails if a file that it has open has been written over. [`Opened::select`] has checked that too.
    pub fn check_files(&self) -> Result<()> {
        self.stamps.note(self.recording());
        Ok(self.stamps.check()?)
    }

    /// The recording with this selection.
    pub fn recording(&self) -> &Recording {
        &self.session.recording
    }

    fn line(&self, words: &[OsString]) -> Vec<OsString> {
        line(words, &self.options, &[&self.path])
    }

    /// `unspool info`
    pub fn info(&self) -> String {
        info::to_json(self.recording()).to_string()
    }

    /// `unspool stats`
    pub fn stats(&self) -> Result<String> {
        let totals = self.recording().totals();
        stats::end(&self.session, &totals)?;
        Ok(stats::to_json(self.recording(), &totals).to_string())
    }

    /// `unspool backtrace`
    pub fn backtrace(&self, words: &[OsString]) -> Result<String> {
        let (found, _) = backtrace::find(&parse(&self.line(words))?, &self.session)?;
        Ok(backtrace::to_json(&found).to_string())
    }

    /// `unspool profile`, whose `words` have `--function` and `--slowest`.
    pub fn slowest(&self, words: &[OsString]) -> Result<String> {
        profile::print_slowest(
            &parse(&self.line(&[words, &["--format=json".into()]].concat()))?,
            &self.session,
        )
    }

    /// `unspool profile`
    pub fn profile(&self, words: &[OsString]) -> Result<ProfileReport> {
        let line = self.line(words);
        let mut profile = Profile::new(parse::<profile::Args>(&line)?.stack_options());
        let summary = profile.add(self.recording());
        self.session.end(&summary, summary.has_flow)?;
        ProfileReport::of(&profile, &line)
    }

    /// `unspool export`
    pub fn export(&self, words: &[OsString]) -> Result<()> {
        export::write(&parse(&self.line(words))?, Source::Open(&self.session)).map(drop)
    }

    /// Reports the gaps of a table, and fails if nothing could be decoded.
    pub fn end_table(&self, table: Table, summary: &Summary) -> Result<()> {
        self.stamps.note(self.recording());
        self.session.end(summary, tables::is_decoded(table, self.recording(), summary)).map(drop)
    }

    /// Reports the gaps of a part of one. The first says why nothing could be decoded in any, if that is so.
    pub fn end_part(&self, table: Table, part: Part, summary: &Summary) -> Result<Option<&'static str>> {
        self.session.end(summary, true)?;
        let recording = self.recording();
        if !part.is_first() || tables::is_decoded(table, recording, summary) {
            return Ok(None);
        }
        // The summary of `calls` is of all parts.
        if part.is_last() || table == Table::Calls {
            return Ok(Some(report::why_nothing(recording, summary)));
        }
        let whole = recording.count().summary;
        Ok((!whole.has_flow).then(|| report::why_nothing(recording, &whole)))
    }
}
