//! What the commands that list trace share. They read a file at once, and a raw trace from a [`Wire`] as it comes.

use std::io::{self, Write};
use std::num::NonZeroU64;
use std::process::ExitCode;

use anyhow::{Context, Result};
use unspool::{EventOrNotice, Listing, LiveRecording, NewTrace, Options, PacketEntry, Recording, Summary};

use crate::args::Input;
use crate::report;
use crate::session::{Output, Session, print};
use crate::wire::Wire;

/// Whether the code is the wrong one is first asked after so much of a live trace.
const LEAST_JUDGED_BYTES: u64 = 64 << 10;

/// All of the trace, or what has just come of it.
pub(crate) enum Part<'a> {
    Whole(&'a Recording, &'a mut Summary),
    New(NewTrace<'a>),
}

impl<'a> Part<'a> {
    pub(crate) fn recording(&self) -> &'a Recording {
        match self {
            Part::Whole(recording, _) => recording,
            Part::New(trace) => trace.recording(),
        }
    }

    pub(crate) fn list<L: Listing>(
        self,
        new_listing: impl Fn() -> L + Sync,
        consume: impl FnMut(&[L::Item]) -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Part::Whole(recording, summary) => recording.list(new_listing, consume).map(|it| *summary = it),
            Part::New(trace) => trace.list(new_listing(), consume),
        }
    }

    /// Prints a listing of text, or only its `last` lines.
    pub(crate) fn print<L: Listing<Item = u8>>(
        self,
        last: Option<NonZeroU64>,
        new_listing: impl Fn() -> L + Sync,
        out: &mut Output,
    ) -> io::Result<()> {
        let write = |text: &[u8]| out.write_all(text);
        match (self, last) {
            (Part::Whole(recording, summary), Some(lines)) => recording
                .list_last(lines.get(), |&byte| byte == b'\n', new_listing, write)
                .map(|it| *summary = it),
            (part, _) => part.list(new_listing, write),
        }
    }

    pub(crate) fn for_each_event(
        self,
        mut visit: impl FnMut(EventOrNotice<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Part::Whole(recording, summary) => {
                recording.for_each_event_and_notice(visit).map(|it| *summary = it)
            }
            Part::New(trace) => trace.for_each_event(|entry| visit(EventOrNotice::Event(entry))),
        }
    }

    pub(crate) fn for_each_packet(
        self,
        mut visit: impl FnMut(PacketEntry<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Part::Whole(recording, _) => recording.for_each_packet(visit),
            Part::New(trace) => trace.for_each_packet(&mut visit),
        }
    }
}

/// How a command reads its input.
pub(crate) struct Lister<'a> {
    input: &'a Input,
    pub(crate) options: Options,
    /// Whether what it prints depends on the code being right.
    pub(crate) needs_code: bool,
    /// Whether it can print nothing before the input has ended.
    pub(crate) needs_end: bool,
}

impl<'a> Lister<'a> {
    pub(crate) fn new(input: &'a Input) -> Lister<'a> {
        let options = input.reading.options();
        let needs_end = options.head.is_some() || input.reading.time.is_some();
        Lister { input, options, needs_code: true, needs_end }
    }

    /// Has `write` print each part of the trace.
    pub(crate) fn run(
        self,
        mut write: impl FnMut(Part<'_>, &mut Output) -> io::Result<()>,
    ) -> Result<(Session, Summary)> {
        let Input { path, reading } = self.input;
        let mut wire = Wire::open(path, reading.baud)?;
        if let (Some(wire), false) = (&mut wire, self.needs_end)
            && !wire.starts_perf_data().context(UNREADABLE)?
        {
            return self.run_live(wire, write);
        }
        let session = Session::read(path, wire, reading, self.options, self.needs_code)?;
        let mut summary = Summary::default();
        session.print_while_decoding(|out| write(Part::Whole(&session.recording, &mut summary), out))?;
        Ok((session, summary))
    }

    fn run_live(
        self,
        wire: &mut Wire,
        mut write: impl FnMut(Part<'_>, &mut Output) -> io::Result<()>,
    ) -> Result<(Session, Summary)> {
        let reading = &self.input.reading;
        let mut live = LiveRecording::new(&self.options)?;
        live.recording().warnings().iter().for_each(report::warning);
        let checks_code = self.needs_code && !reading.allow_mismatch;
        let mut has_ended = false;
        while !has_ended {
            let bytes = wire.next().context(UNREADABLE)?;
            has_ended = bytes.is_none();
            let trace = match bytes {
                Some(bytes) => live.push(&bytes)?,
                None => live.finish()?,
            };
            trace.warnings().iter().for_each(report::warning);
            print(|out| write(Part::New(trace), out))?;
            let summary = live.summary();
            if checks_code && summary.trace_bytes >= LEAST_JUDGED_BYTES {
                live.recording().check_fit(&summary).map_err(Session::wrong_code)?;
            }
        }
        let summary = live.summary();
        Ok((Session::quietly(live.into_recording(), reading.strict, checks_code), summary))
    }
}

const UNREADABLE: &str = "cannot read the input";

/// Has `write` print a listing of flow, which is its `last` lines if that is given, and ends.
pub(crate) fn list_flow(
    input: &Input,
    last: Option<NonZeroU64>,
    write: impl FnMut(Part<'_>, &mut Output) -> io::Result<()>,
) -> Result<ExitCode> {
    let mut lister = Lister::new(input);
    lister.needs_end |= last.is_some();
    let (session, summary) = lister.run(write)?;
    session.end(&summary, summary.has_flow)
}
