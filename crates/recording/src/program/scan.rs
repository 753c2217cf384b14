//! What a fragment shows when it is decoded without code.

use unspool_flow::{Block, Cache, Event, Image, Part, Sink, Time, Trace};
use unspool_input::{Fragment, Stream};

use super::Program;

/// Where decoding can go on after a loss.
pub(crate) struct Resumption {
    /// In the stream.
    pub(crate) offset: u64,
    /// The recording's time there, if the trace gives it.
    pub(crate) time: Option<u64>,
}

impl Resumption {
    /// The first sync point after `fragment`, or else the next loss or the end of the stream.
    pub(crate) fn after(stream: &Stream, fragment: &Fragment) -> Resumption {
        let mut offset = fragment.offsets().end;
        for later in &stream.fragments()[fragment.index + 1..] {
            let mut first = FirstEvent(None);
            scan(stream, later, &mut first);
            if let Some(within) = first.0 {
                let offset = later.offsets().start + within;
                let bytes = later.read(offset..offset + SYNC_REACH);
                let ticks = stream.trace_protocol().first_ticks(&bytes, later.reference);
                return Resumption { offset, time: ticks.map(|ticks| stream.time_at(ticks)) };
            }
            offset = later.offsets().end;
            if later.loss.is_some() {
                break;
            }
        }
        Resumption { offset, time: None }
    }
}

impl Program {
    /// Every time that a fragment states, in order. The first call reads the whole fragment.
    pub(super) fn timestamps(&self, stream: &Stream, fragment: &Fragment) -> &[u64] {
        self.memo(stream, fragment).timestamps.get_or_init(|| {
            let mut ticks = AllTicks(Vec::new());
            scan(stream, fragment, &mut ticks);
            let mut times: Vec<u64> = ticks.0.into_iter().map(|ticks| stream.time_at(ticks)).collect();
            times.sort_unstable();
            times
        })
    }
}

/// What a decoder of the flow of all of `fragment` is given.
pub(crate) fn part_of(fragment: &Fragment) -> Part {
    let mut part = Part::default();
    part.reference = fragment.reference;
    part.elapsed = fragment.elapsed;
    part
}

fn scan(stream: &Stream, fragment: &Fragment, sink: &mut dyn Sink) {
    let mut part = part_of(fragment);
    part.events_only = true;
    let mut decoder = stream.trace_protocol().decoder(part);
    let mut cache = Cache::new();
    let mut code = Image::new();
    let mut offsets = fragment.offsets();
    while !offsets.is_empty() && !sink.is_full() {
        offsets.start += decoder.push(fragment.bytes_at(offsets.start), &mut cache, &mut code, sink) as u64;
    }
}

/// A sync point gives its time within so many bytes.
const SYNC_REACH: u64 = 4 << 10;

/// A decoder reports nothing before its first sync point.
struct FirstEvent(Option<u64>);

impl Sink for FirstEvent {
    fn block(&mut self, _: &Block) {}

    fn event(&mut self, event: &Event) {
        self.0.get_or_insert(event.offset);
    }

    fn is_full(&self) -> bool {
        self.0.is_some()
    }
}

struct AllTicks(Vec<u64>);

impl Sink for AllTicks {
    fn block(&mut self, _: &Block) {}

    fn wants_time(&self) -> bool {
        true
    }

    fn time(&mut self, time: Time) {
        if time.ticks != self.0.last().copied() {
            self.0.extend(time.ticks);
        }
    }
}
