//! Trace with nothing around it.

mod live;
mod sources;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use unspool_base::{Bytes, Error, ErrorKind};
use unspool_coresight::Config;
use unspool_flow::TraceProtocol;
use unspool_pt as pt;

use crate::demux::{self, FramedTrace};
use crate::{Overrides, Protocol, Stream, Streams, archive, protocol};
pub use live::{Arrival, LiveInput, Piece};
use sources::{SAMPLE_BYTES, Sources};

/// How a raw trace is to be read.
enum Format {
    Unframed(Arc<dyn TraceProtocol>),
    CoreSight(Box<Sources>),
}

impl Format {
    fn of(overrides: &Overrides) -> Result<Format, Error> {
        let usage = |problem: &dyn std::fmt::Display| Error::new(ErrorKind::Usage, problem);
        let preset =
            || overrides.core.as_deref().map(Config::preset).transpose().map_err(|error| usage(&error));
        let coresight =
            |named, preset| Ok(Format::CoreSight(Box::new(Sources::new(named, preset, overrides)?)));
        match overrides.protocol {
            Some(Protocol::CoreSight(protocol)) => coresight(Some(protocol), preset()?),
            None if names_protocol(overrides) => coresight(None, preset()?),
            Some(Protocol::IntelPt) if overrides.core.is_some() => {
                Err(usage(&"`Options::core` names an Arm core; for Intel PT, give `Options::cpu_model`"))
            }
            named => {
                let name = named.unwrap_or(Protocol::IntelPt).name();
                let protocol = protocol::unframed(name, overrides);
                protocol
                    .map(Format::Unframed)
                    .ok_or_else(|| usage(&format_args!("no protocol is called {name}")))
            }
        }
    }
}

fn names_protocol(overrides: &Overrides) -> bool {
    overrides.protocol.is_some()
        || overrides.messages_only
        || overrides.core.is_some()
        || !overrides.id_protocols.is_empty()
}

pub(crate) fn streams(path: &Path, bytes: &Bytes, overrides: &Overrides) -> Result<Streams, Error> {
    check_start(path, bytes)?;
    let format = Format::of(overrides)?;
    let bytes = match overrides.head {
        Some(head) => unroll(path, bytes, head)?,
        None => bytes.clone(),
    };
    match format {
        Format::CoreSight(sources) => framed(bytes, &sources, overrides),
        Format::Unframed(_) if !names_protocol(overrides) && pt::sync::forward(&bytes, 0).is_err() => {
            Err(unrecognised(path))
        }
        Format::Unframed(protocol) => {
            let mut stream = new_stream(None, protocol);
            stream.push(bytes);
            Ok(Streams { streams: vec![stream], ..Streams::default() })
        }
    }
}

/// Refuses what is plainly no trace.
fn check_start(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    if bytes.is_empty() {
        let problem = "this is empty; check the command that recorded or copied it";
        return Err(Error::in_file(ErrorKind::NoTrace, path, problem));
    }
    archive::problem(bytes).map_or(Ok(()), |problem| Err(Error::in_file(ErrorKind::Packed, path, problem)))
}

fn unrecognised(path: &Path) -> Error {
    let problem = "this is no perf.data file, and has no Intel PT sync point; if it is Arm trace, give \
                   `Options::core` or `Options::protocol`";
    Error::in_file(ErrorKind::Unrecognised, path, problem)
}

/// The bytes of a ring buffer, from the oldest, which is at `head`.
fn unroll(path: &Path, bytes: &Bytes, head: u64) -> Result<Bytes, Error> {
    let Some((newer, older)) = usize::try_from(head).ok().and_then(|head| bytes.split_at_checked(head))
    else {
        let problem = format_args!(
            "`Options::head` is {head:#x}, past the end at {:#x}; give the write pointer's distance from the \
             buffer's start, without its flags",
            bytes.len()
        );
        return Err(Error::in_file(ErrorKind::Usage, path, problem));
    };
    let spooled = Bytes::spool(|file| [older, newer].iter().try_for_each(|part| file.write_all(part)));
    spooled.map(|(bytes, ())| bytes).map_err(|error| Error::unreadable(path, error))
}

fn new_stream(id: Option<u8>, protocol: Arc<dyn TraceProtocol>) -> Stream {
    let name = id.map_or("the trace".into(), |id| format!("ID {id:#04x}"));
    let mut stream = Stream::with_shared_protocol(name, protocol);
    stream.trace_id = id;
    stream
}

fn framed(bytes: Bytes, sources: &Sources, overrides: &Overrides) -> Result<Streams, Error> {
    let framing = overrides.framing.unwrap_or_else(|| sources.framing(&bytes).value);
    let mut result = Streams { facts: vec![("framing", framing.name().into())], ..Streams::default() };
    let buffer = FramedTrace { range: 0..bytes.len(), bytes, framing, may_slip: true };
    let mut left_out = Vec::new();
    for part in demux::split(&[buffer], overrides.jobs)?.iter().flatten() {
        let Some(config) = sources.config(part.id, &part.sample(SAMPLE_BYTES)).value else {
            left_out.extend(part.id);
            continue;
        };
        let mut stream = new_stream(part.id, Arc::new(config));
        part.append_to(&mut stream, |_| {});
        result.streams.push(stream);
    }
    result.warnings.extend(sources.left_out(left_out));
    Ok(result)
}
