//! What every command does around its own work: opening the input, showing progress, and ending.

use std::fmt;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use unspool::{GapCause, InputKind, Options, Protocol, Recording, Summary};

use crate::args::{Input, Reading};
use crate::wire::Wire;
use crate::{messages, report};

/// An error in the arguments, which gives the exit status 2.
#[derive(Debug)]
pub(crate) struct Usage(pub(crate) String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

pub(crate) type Output = BufWriter<StdoutLock<'static>>;

/// Runs `write` on standard output.
pub(crate) fn print<T>(write: impl FnOnce(&mut Output) -> io::Result<T>) -> Result<T> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    write(&mut out).and_then(|value| out.flush().map(|()| value)).context("cannot write the output")
}

pub(crate) struct Session {
    pub(crate) recording: Recording,
    strict: bool,
    /// Whether it is an error if most of a raw trace does not fit its code.
    checks_code: bool,
}

impl Session {
    pub(crate) fn open(input: &Input) -> Result<Session> {
        Session::open_path(&input.path, &input.reading)
    }

    pub(crate) fn open_path(path: &Path, reading: &Reading) -> Result<Session> {
        Session::read(path, Wire::open(path, reading.baud)?, reading, reading.options(), true)
    }

    /// Reads to its end the `wire` that `path` has turned out to be, or else opens `path`.
    pub(crate) fn read(
        path: &Path,
        wire: Option<Wire>,
        reading: &Reading,
        options: Options,
        needs_code: bool,
    ) -> Result<Session> {
        let recording = match wire {
            Some(wire) => Recording::read(wire, &options)?,
            None if path == Path::new("-") => Recording::read(io::stdin().lock(), &options)?,
            None => Recording::open(path, &options)?,
        };
        let mut session = Session::of(recording, reading.strict);
        session.checks_code = needs_code && !reading.allow_mismatch;
        if session.checks_code {
            session.recording.check_code().map_err(Session::wrong_code)?;
        }
        let mut selection = options.selection;
        selection.time = reading.selection(session.recording.time_unit()).time;
        session.recording.select(selection);
        Ok(session)
    }

    pub(crate) fn of(recording: Recording, strict: bool) -> Session {
        recording.warnings().iter().for_each(report::warning);
        Session::quietly(recording, strict, false)
    }

    /// For a recording whose warnings have been given.
    pub(crate) fn quietly(recording: Recording, strict: bool, checks_code: bool) -> Session {
        Session { recording, strict, checks_code }
    }

    pub(crate) fn wrong_code(error: unspool::Error) -> anyhow::Error {
        let message = format!("{error}, or pass --allow-mismatch to decode what fits");
        unspool::Error::new(error.kind(), message).into()
    }

    /// Runs `decode`, with a progress bar if it takes long and someone is watching.
    pub(crate) fn with_progress<T>(&self, decode: impl FnOnce() -> T) -> T {
        if !io::stderr().is_terminal() || messages::is_captured() {
            return decode();
        }
        let (sender, ended) = mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(move || show_progress(&self.recording, &ended));
            // Dropping it ends the bar, on a panic too.
            let _sender = sender;
            decode()
        })
    }

    /// As [`print`], for output that is written while decoding goes on. On a terminal, that output takes the
    /// place of the progress bar.
    pub(crate) fn print_while_decoding<T>(
        &self,
        write: impl FnOnce(&mut Output) -> io::Result<T>,
    ) -> Result<T> {
        if io::stdout().is_terminal() { print(write) } else { self.with_progress(|| print(write)) }
    }

    /// Reports what was left out and the gaps, and gives the exit status.
    pub(crate) fn end(&self, summary: &Summary, has_results: bool) -> Result<ExitCode> {
        report::omissions(&self.recording, summary);
        report::gaps(&self.recording, summary);
        if self.may_be_misconfigured(summary) {
            report::note(
                "a raw Arm trace also looks damaged if its configuration is wrong; \
                 name the core with --core, and give the trace unit's registers with --reg",
            );
        }
        if self.checks_code {
            self.recording.check_fit(summary).map_err(Session::wrong_code)?;
        }
        if !has_results {
            bail!("nothing could be decoded: {}", report::why_nothing(&self.recording, summary));
        }
        Ok(self.status(!summary.gaps.is_empty()))
    }

    /// Nothing in a raw Arm trace says how its packets are laid out.
    fn may_be_misconfigured(&self, summary: &Summary) -> bool {
        self.recording.kind() == InputKind::Raw
            && summary.gaps.iter().any(|total| {
                let protocol = self.recording.streams()[total.stream].protocol();
                matches!(protocol, Protocol::CoreSight(protocol) if protocol.traces_instructions())
                    && matches!(total.first.cause, GapCause::BadPacket | GapCause::MisplacedPacket(_))
            })
    }

    pub(crate) fn status(&self, has_gaps: bool) -> ExitCode {
        ExitCode::from(if self.strict && has_gaps { 3 } else { 0 })
    }
}

/// Draws a bar, from half a second on, until the sender of `ended` is dropped.
fn show_progress(recording: &Recording, ended: &Receiver<()>) {
    let outlasts =
        |millis| ended.recv_timeout(Duration::from_millis(millis)) == Err(RecvTimeoutError::Timeout);
    if !outlasts(500) {
        return;
    }
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} of trace, {eta} left");
    let bar = ProgressBar::new(0).with_style(style.expect("the template is valid"));
    while outlasts(100) {
        let (done, planned) = recording.progress();
        bar.set_length(planned);
        bar.set_position(done);
    }
    bar.finish_and_clear();
}
