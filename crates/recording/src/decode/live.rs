//! Decoding a raw trace while it arrives.

use unspool_base::{Error, Warning};
use unspool_flow::{Cache, Decoder, GapCause, PacketReader, Part, Time, TracePacket};
use unspool_input::{Arrival, InputKind, LiveInput, Piece};

use super::entries::{Collector, Entry};
use super::filter::{Filter, ThreadAndTime};
use super::listing::Listing;
use super::plan::Job;
use super::summary::{PartialSummary, Summary};
use crate::program::{StreamCode, Versions};
use crate::{Options, PacketEntry, Recording};

/// How much trace is decoded before its items are handed on, which bounds their memory.
const STEP_BYTES: usize = 1 << 10;

/// A raw trace that is decoded as its bytes come, on the calling thread and in bounded memory.
///
/// Each stream gives what it would from a file. The streams take turns in the order in which their bytes came.
///
/// ```
/// use unspool_flow::{EventKind, Item};
/// use unspool_input::Protocol;
/// use unspool_recording::{LiveRecording, Options};
///
/// let mut options = Options::default();
/// options.protocol = Protocol::from_name("itm");
/// let (mut live, mut text) = (LiveRecording::new(&options)?, Vec::new());
/// let mut print = |entry: &unspool_recording::Entry| {
///     if let Item::Event(event) = entry.item && let EventKind::SoftwareWrite { value, .. } = event.kind {
///         text.push(value as u8);
///     }
///     Ok::<(), unspool_base::Error>(())
/// };
/// live.push(b"\x01o\x01")?.for_each_event(&mut print)?;
/// live.push(b"k")?.for_each_event(&mut print)?;
/// live.finish()?.for_each_event(&mut print)?;
/// assert_eq!(text, b"ok");
/// # Ok::<(), unspool_base::Error>(())
/// ```
pub struct LiveRecording {
    recording: Recording,
    input: LiveInput,
    progress: Progress,
}

struct Progress {
    /// By stream.
    decoders: Vec<Option<Decoding>>,
    readers: Vec<Option<Box<dyn PacketReader>>>,
    cache: Cache,
    summary: PartialSummary,
}

/// How far one stream has come.
struct Decoding {
    decoder: Box<dyn Decoder>,
    position: ThreadAndTime,
    /// The cause of the latest loss.
    lost_as: GapCause,
}

/// The trace that has just come. It is lost unless one of these methods reads it, and it must be the same each time.
#[must_use]
pub struct NewTrace<'a> {
    recording: &'a Recording,
    progress: &'a mut Progress,
    pieces: Vec<Piece>,
    warnings: Vec<Warning>,
    /// What follows the pieces, if the input has stalled or ended.
    last_step: Option<Step<'static>>,
}

impl LiveRecording {
    /// One that has its code, and no trace yet.
    ///
    /// # Errors
    ///
    /// If the options contradict each other, or name code that cannot be used.
    pub fn new(options: &Options) -> Result<LiveRecording, Error> {
        let input = LiveInput::new(&options.overrides())?;
        let recording = Recording::builder(options).build_as(Some(InputKind::Raw))?;
        let progress = Progress {
            decoders: Vec::new(),
            readers: Vec::new(),
            cache: Cache::new(),
            summary: PartialSummary::default(),
        };
        Ok(LiveRecording { recording, input, progress })
    }

    /// Takes the next bytes. Some are held back for a tenth of a second, so call it that often while nothing comes,
    /// with none.
    ///
    /// # Errors
    ///
    /// If the input is a compressed file or an archive.
    pub fn push(&mut self, bytes: &[u8]) -> Result<NewTrace<'_>, Error> {
        let arrival = self.input.push(bytes)?;
        Ok(self.take(arrival, bytes.is_empty().then_some(Step::Stall)))
    }

    /// Says that the input has ended, and gives all that was held back.
    ///
    /// # Errors
    ///
    /// If it was empty, or no trace of a kind that is known.
    pub fn finish(&mut self) -> Result<NewTrace<'_>, Error> {
        let arrival = self.input.finish()?;
        Ok(self.take(arrival, Some(Step::End)))
    }

    /// The code and the streams so far. The streams hold only their first bytes.
    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// What decoding has come across so far.
    pub fn summary(&self) -> Summary {
        self.progress.summary.finish()
    }

    /// As [`LiveRecording::recording`], for when no more will come.
    pub fn into_recording(self) -> Recording {
        self.recording
    }

    fn take(&mut self, arrival: Arrival, last_step: Option<Step<'static>>) -> NewTrace<'_> {
        let Arrival { mut streams, mut pieces, mut warnings, .. } = arrival;
        for stream in &mut streams {
            // They show what kind of time it has.
            let first_bytes = pieces.iter().find(|piece| piece.stream == stream.index());
            stream.push(first_bytes.map(|piece| piece.bytes.clone()).unwrap_or_default());
        }
        if !streams.is_empty() {
            warnings.extend(self.recording.add_streams(streams));
        }
        if let Some(Step::End) = last_step {
            warnings.extend(self.recording.unused_options());
        }
        let recording = &self.recording;
        self.progress.decoders.resize_with(recording.streams().len(), || None);
        self.progress.readers.resize_with(recording.streams().len(), || None);
        pieces.retain(|piece| recording.is_selected(&recording.streams()[piece.stream]));
        for piece in &pieces {
            self.progress.summary.add_bytes(&recording.streams()[piece.stream], piece.bytes.len() as u64);
        }
        NewTrace { recording, progress: &mut self.progress, pieces, warnings, last_step }
    }
}

/// What a decoder is told.
#[derive(Clone, Copy)]
enum Step<'a> {
    Bytes(&'a [u8]),
    Loss(GapCause),
    Stall,
    End,
}

impl<'a> NewTrace<'a> {
    /// The code and the streams so far.
    pub fn recording(&self) -> &'a Recording {
        self.recording
    }

    /// What has just turned out to be wrong with the input.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// As [`Recording::list`], with one listing.
    pub fn list<L: Listing, E>(
        self,
        mut listing: L,
        mut consume: impl FnMut(&[L::Item]) -> Result<(), E>,
    ) -> Result<(), E> {
        let NewTrace { recording, progress: Progress { decoders, cache, summary, .. }, .. } = self;
        for (index, step) in steps(recording, &self.pieces, self.last_step) {
            let stream = &recording.streams()[index];
            let Decoding { decoder, position, lost_as } = decoders[index].get_or_insert_with(|| {
                let mut part = Part::default();
                part.events_only = !recording.has_code();
                let position = ThreadAndTime { thread: None, time: Time::default() };
                Decoding {
                    decoder: stream.trace_protocol().decoder(part),
                    position,
                    lost_as: GapCause::LostTrace,
                }
            });
            listing.start(stream);
            listing.thread(position.thread);
            if listing.wants_time() {
                listing.time(position.time);
            }
            if let Step::Loss(cause) = step {
                *lost_as = cause;
            }
            let job = Job { stream, fragment: &stream.fragments()[0], start: 0, next: None, time: None };
            let code = &mut StreamCode::new(&recording.program, stream, job.fragment, Versions::All);
            let filter = &mut Filter::new(recording, &job, position, summary, &mut listing);
            filter.lost_as = *lost_as;
            match step {
                Step::Bytes(mut bytes) => {
                    while let taken @ 1.. = decoder.push(bytes, cache, code, filter) {
                        bytes = &bytes[taken..];
                    }
                }
                Step::Loss(_) => decoder.lose_trace(cache, code, filter),
                Step::Stall => decoder.stall(cache, code, filter),
                Step::End => decoder.finish(cache, code, filter),
            }
            listing.pause();
            consume(listing.items())?;
            listing.items().clear();
        }
        Ok(())
    }

    /// As [`Recording::for_each_event`].
    pub fn for_each_event<E>(self, mut visit: impl FnMut(&Entry) -> Result<(), E>) -> Result<(), E> {
        self.list(Collector::of_events(), |entries| entries.iter().try_for_each(&mut visit))
    }

    /// As [`Recording::for_each_packet`].
    pub fn for_each_packet<E>(
        self,
        mut visit: impl FnMut(PacketEntry<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut entries = Vec::new();
        for (index, step) in steps(self.recording, &self.pieces, self.last_step) {
            let (stream, reader) = (&self.recording.streams()[index], &mut self.progress.readers[index]);
            *reader = reader.take().or_else(|| stream.trace_protocol().packet_reader());
            let add = &mut |offset, packet: &dyn TracePacket| {
                entries.push(PacketEntry::new(stream, offset, packet))
            };
            match (reader, step) {
                (Some(reader), Step::Bytes(bytes)) => reader.push(bytes, add),
                (Some(reader), Step::Loss(_) | Step::End) => reader.finish(add),
                _ => {}
            }
            entries.drain(..).try_for_each(&mut visit)?;
        }
        Ok(())
    }
}

/// Each step, with the index of its stream.
fn steps<'a>(
    recording: &'a Recording,
    pieces: &'a [Piece],
    last_step: Option<Step<'a>>,
) -> impl Iterator<Item = (usize, Step<'a>)> {
    let of_pieces = pieces.iter().flat_map(|piece| {
        let steps = piece.bytes.chunks(STEP_BYTES).map(Step::Bytes).chain(piece.loss.map(Step::Loss));
        steps.map(|step| (piece.stream, step))
    });
    let selected = recording.streams().iter().filter(|stream| recording.is_selected(stream));
    of_pieces.chain(selected.filter_map(move |stream| Some((stream.index(), last_step?))))
}

impl std::fmt::Debug for LiveRecording {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LiveRecording").field("recording", &self.recording).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for NewTrace<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NewTrace").field("pieces", &self.pieces.len()).finish_non_exhaustive()
    }
}
