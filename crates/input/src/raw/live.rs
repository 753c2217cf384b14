//! Splitting a raw trace into streams while it arrives.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use unspool_base::{Error, Warning};
use unspool_coresight::frames::{Aligner, Deformatter, Framing};
use unspool_flow::{GapCause, TraceProtocol};
use unspool_pt as pt;

use super::sources::{SAMPLE_BYTES, Sources};
use super::{Format, check_start, names_protocol, new_stream, unrecognised};
use crate::open::NAMELESS;
use crate::{Overrides, Stream};

/// No byte waits longer than this for those after it to show how it is to be read, if the bytes so far can tell.
const HOLD: Duration = Duration::from_millis(100);
/// After so long a silence, the framing is taken to be what it most looks like.
const SILENCE: Duration = Duration::from_secs(1);
/// What tells a compressed file or an archive.
const SIGNATURE_BYTES: usize = 512;

/// A raw trace that is read as it comes, in bounded memory. It is recognised as a file would be, from its start.
pub struct LiveInput {
    overrides: Overrides,
    format: Format,
    /// The first bytes, until it is known how to read them.
    start: Vec<u8>,
    reader: Option<Reader>,
    sources: BTreeMap<Option<u8>, Source>,
    stream_count: usize,
    /// The last bytes, while nothing has shown that this is Intel PT.
    before_psb: Option<Vec<u8>>,
    last_bytes: Instant,
    last_flush: Option<Instant>,
}

/// What some bytes of a [`LiveInput`] have brought.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Arrival {
    /// The streams that begin here, with their indices and settings. They hold no bytes.
    pub streams: Vec<Stream>,
    /// More trace of these and of earlier streams.
    pub pieces: Vec<Piece>,
    /// What is wrong with the input.
    pub warnings: Vec<Warning>,
}

/// The next bytes of a stream.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Piece {
    /// The [`Stream::index`].
    pub stream: usize,
    /// The bytes, with any frames removed.
    pub bytes: Vec<u8>,
    /// Why trace is missing after them, if any is.
    pub loss: Option<GapCause>,
}

enum Reader {
    Unframed,
    Framed(Option<Aligner>, Deformatter),
}

#[derive(Default)]
struct Source {
    state: State,
    /// What has not been handed on.
    pieces: Vec<Piece>,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Unrecognised,
    Stream(usize),
    LeftOut,
}

/// How long the bytes in hand can still wait.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    MoreIsComing,
    Held,
    Silent,
    Ended,
}

impl LiveInput {
    /// An input that has no bytes yet. [`Overrides::head`] does not apply to it.
    ///
    /// # Errors
    ///
    /// If the settings contradict each other, or name no core or register.
    pub fn new(overrides: &Overrides) -> Result<LiveInput, Error> {
        Ok(LiveInput {
            overrides: overrides.clone(),
            format: Format::of(overrides)?,
            start: Vec::new(),
            reader: None,
            sources: BTreeMap::new(),
            stream_count: 0,
            before_psb: (!names_protocol(overrides)).then(Vec::new),
            last_bytes: Instant::now(),
            last_flush: None,
        })
    }

    /// Takes the next bytes. Some are held back for a tenth of a second, so call it that often while nothing comes,
    /// with none.
    ///
    /// # Errors
    ///
    /// If the input is a compressed file or an archive.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Arrival, Error> {
        let now = Instant::now();
        if !bytes.is_empty() {
            self.last_bytes = now;
        } else if self.last_flush.is_none() {
            return Ok(Arrival::default());
        }
        let is_due = now - *self.last_flush.get_or_insert(now) >= HOLD;
        if is_due {
            self.last_flush = Some(now);
        }
        let urgency = if is_due { Urgency::Held } else { Urgency::MoreIsComing };
        self.take(bytes, if now - self.last_bytes >= SILENCE { Urgency::Silent } else { urgency })
    }

    /// Says that the input has ended, and gives all that was held back.
    ///
    /// # Errors
    ///
    /// If it was empty, or no trace of a kind that is known.
    pub fn finish(&mut self) -> Result<Arrival, Error> {
        let arrival = self.take(&[], Urgency::Ended)?;
        if self.before_psb.is_some() { Err(unrecognised(Path::new(NAMELESS))) } else { Ok(arrival) }
    }

    fn take(&mut self, bytes: &[u8], urgency: Urgency) -> Result<Arrival, Error> {
        if let Some(recent) = &mut self.before_psb {
            recent.drain(..recent.len().saturating_sub(pt::sync::PSB.len()));
            recent.extend_from_slice(bytes);
            self.before_psb.take_if(|recent| pt::sync::forward(recent, 0).is_ok());
        }
        if self.reader.is_some() {
            self.split(bytes, urgency);
        } else {
            self.start.extend_from_slice(bytes);
            self.reader = self.choose_reader(urgency)?;
            if self.reader.is_some() {
                let start = std::mem::take(&mut self.start);
                self.split(&start, urgency);
            }
        }
        Ok(self.hand_on(urgency))
    }

    fn choose_reader(&self, urgency: Urgency) -> Result<Option<Reader>, Error> {
        let needed = if matches!(self.format, Format::Unframed(_)) { SIGNATURE_BYTES } else { SAMPLE_BYTES };
        let has_enough = self.start.len() >= needed;
        if !has_enough && urgency == Urgency::MoreIsComing {
            return Ok(None);
        }
        check_start(Path::new(NAMELESS), &self.start)?;
        let framing = match (&self.format, self.overrides.framing) {
            (Format::Unframed(_), _) => Framing::Unformatted,
            (_, Some(framing)) => framing,
            (Format::CoreSight(sources), None) => match sources.framing(&self.start) {
                verdict if verdict.is_sure || has_enough || urgency >= Urgency::Silent => verdict.value,
                _ => return Ok(None),
            },
        };
        Ok(Some(match framing {
            Framing::Unformatted => Reader::Unframed,
            _ => {
                Reader::Framed((framing == Framing::Memory).then(Aligner::default), Deformatter::new(framing))
            }
        }))
    }

    fn split(&mut self, bytes: &[u8], urgency: Urgency) {
        let sources = &mut self.sources;
        let Some(Reader::Framed(aligner, deformatter)) = &mut self.reader else {
            return sources.entry(None).or_default().add(bytes);
        };
        let (mut bytes, mut frames) = (bytes, Vec::new());
        if let Some(aligner) = aligner {
            aligner.push(bytes, &mut frames);
            if urgency > Urgency::MoreIsComing {
                aligner.flush(&mut frames);
            }
            bytes = &frames;
        }
        while !bytes.is_empty() {
            let progress =
                deformatter.push(bytes, |id, bytes| sources.entry(Some(id)).or_default().add(bytes));
            bytes = &bytes[progress.consumed..];
            if let Some(loss) = progress.loss {
                sources.values_mut().for_each(|source| source.lose(loss.cause));
            }
        }
    }

    fn hand_on(&mut self, urgency: Urgency) -> Arrival {
        let (mut arrival, mut left_out) = (Arrival::default(), Vec::new());
        for (&id, source) in &mut self.sources {
            if let State::Unrecognised = source.state {
                let protocol = match &self.format {
                    Format::Unframed(protocol) => Some(Some(protocol.clone())),
                    Format::CoreSight(sources) => source.recognise(id, sources, urgency),
                };
                match protocol {
                    None => continue,
                    Some(None) => {
                        left_out.extend(id);
                        source.state = State::LeftOut;
                    }
                    Some(Some(protocol)) => {
                        let stream = new_stream(id, protocol).with_index(self.stream_count);
                        arrival.streams.push(stream);
                        source.state = State::Stream(self.stream_count);
                        self.stream_count += 1;
                    }
                }
            }
            let pieces = source.pieces.drain(..);
            if let State::Stream(stream) = source.state {
                arrival.pieces.extend(pieces.map(|piece| Piece { stream, ..piece }));
            }
        }
        if let Format::CoreSight(sources) = &self.format {
            arrival.warnings.extend(sources.left_out(left_out));
        }
        arrival
    }
}

impl std::fmt::Debug for LiveInput {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LiveInput").field("streams", &self.stream_count).finish_non_exhaustive()
    }
}

impl Source {
    fn add(&mut self, bytes: &[u8]) {
        match self.pieces.last_mut() {
            _ if bytes.is_empty() => {}
            Some(last) if last.loss.is_none() => last.bytes.extend_from_slice(bytes),
            _ => self.pieces.push(Piece { bytes: bytes.to_vec(), ..Piece::default() }),
        }
    }

    fn lose(&mut self, cause: GapCause) {
        match self.pieces.last_mut() {
            Some(last) => _ = last.loss.get_or_insert(cause),
            None => self.pieces.push(Piece { loss: Some(cause), ..Piece::default() }),
        }
    }

    /// Its protocol or that it has none, unless that can wait for more bytes.
    fn recognise(
        &self,
        id: Option<u8>,
        sources: &Sources,
        urgency: Urgency,
    ) -> Option<Option<Arc<dyn TraceProtocol>>> {
        let has_enough = self.pieces.iter().map(|piece| piece.bytes.len()).sum::<usize>() >= SAMPLE_BYTES;
        if !has_enough && urgency == Urgency::MoreIsComing {
            return None;
        }
        let sample: Vec<u8> =
            self.pieces.iter().flat_map(|piece| &piece.bytes).copied().take(SAMPLE_BYTES).collect();
        let verdict = sources.config(id, &sample);
        let is_final = verdict.is_sure || has_enough || urgency == Urgency::Ended;
        is_final.then(|| verdict.value.map(|config| Arc::new(config) as _))
    }
}
