//! The decoder of one source's stream, whatever its protocol.

use std::fmt;

use unspool_flow::engine::Workspace;
use unspool_flow::{Cache, Chunk, Code, Sink};

use crate::carry::{Carry, Consumed};
use crate::unsupported::Unsupported;
use crate::walk::Span;
use crate::{Config, Protocol, etm3, etm4, itm, ptm, stm};

/// What the decoder of each protocol does.
pub(crate) trait StreamDecoder: Send {
    /// Decodes the whole packets of `bytes`, which lie at `offset`. Stops early if the sink is full or the
    /// chunk is done.
    fn decode(&mut self, bytes: &[u8], offset: u64, workspace: &mut Workspace<'_>) -> Consumed;

    /// Trace is missing at `offset`.
    fn lose_trace(&mut self, offset: u64, workspace: &mut Workspace<'_>);

    /// The trace ends at `offset`.
    fn finish(&mut self, offset: u64, workspace: &mut Workspace<'_>);

    /// Whether all that belongs to the chunk has been reported.
    fn is_done(&self) -> bool {
        false
    }
}

/// Decodes the trace of one source, without frames, as it arrives.
///
/// Any way of cutting the trace into pieces gives the same results.
pub struct Decoder {
    config: Config,
    span: Span,
    carry: Carry,
    stream: Box<dyn StreamDecoder>,
}

impl Decoder {
    /// A decoder at the start of a stream. Flow begins at the first sync point.
    pub fn new(config: Config) -> Decoder {
        Decoder::for_chunk(config, 0, None)
    }

    /// A decoder for the chunk of a stream from the offset `start` up to `next`, which [`Config::find_chunk`] gave;
    /// the first chunk starts at 0, and the last has no next. The chunks' results, in order, are those of one
    /// pass, except that each counts cycles from 0.
    ///
    /// Push the stream from `start` on, past `next`, until [`Decoder::is_done`] or the stream ends. A chunk
    /// takes over a few packets after its sync point, once the trace has given its context, time and address.
    pub fn for_chunk(config: Config, start: u64, next: Option<Chunk>) -> Decoder {
        Decoder::for_span(config, Span { start, end: next.map(|next| next.offset) })
    }

    fn for_span(config: Config, span: Span) -> Decoder {
        let stream: Box<dyn StreamDecoder> = match config.protocol {
            Protocol::Etm4 | Protocol::Ete => Box::new(etm4::Decoder::new(&config, span)),
            Protocol::Etm3 => Box::new(etm3::Decoder::new(&config, span)),
            Protocol::Ptm => Box::new(ptm::Decoder::new(&config, span)),
            Protocol::Itm => Box::new(itm::Decoder::new(&config)),
            Protocol::Stm => Box::new(stm::Decoder::new(&config)),
            Protocol::Etm4Data => Box::new(Unsupported::new(config.protocol)),
        };
        Decoder { config, span, carry: Carry::at(span.start), stream }
    }

    /// Decodes `bytes`, which follow those taken before, and returns how many it took: all, unless
    /// [`Sink::is_full`] or [`Decoder::is_done`].
    pub fn push(
        &mut self,
        bytes: &[u8],
        cache: &mut Cache,
        code: &mut dyn Code,
        sink: &mut dyn Sink,
    ) -> usize {
        let mut workspace = Workspace { cache, code, sink };
        self.carry.push(bytes, |bytes, offset| self.stream.decode(bytes, offset, &mut workspace))
    }

    /// Says that trace is missing between the bytes so far and the next. That is reported as a gap, and
    /// decoding goes on at the next sync point.
    pub fn lose_trace(&mut self, cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) {
        self.carry.discard();
        self.stream.lose_trace(self.carry.end(), &mut Workspace { cache, code, sink });
    }

    /// Says that the trace has ended, and reports what was waiting for more. Speculation that was never
    /// committed is dropped. Bytes pushed later are a new trace, whose offsets go on from this one's.
    pub fn finish(&mut self, cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) {
        self.carry.discard();
        self.stream.finish(self.carry.end(), &mut Workspace { cache, code, sink });
    }

    /// Returns to the state in which it was made, and reports nothing.
    pub fn reset(&mut self) {
        *self = Decoder::for_span(self.config.clone(), self.span);
    }

    /// Whether the decoder of a chunk has reported all of it.
    pub fn is_done(&self) -> bool {
        self.stream.is_done()
    }

    /// The offset in the stream of the next byte to push.
    pub fn offset(&self) -> u64 {
        self.carry.end()
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").field("config", &self.config).field("offset", &self.offset()).finish()
    }
}
