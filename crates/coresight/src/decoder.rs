//! The decoder of one source's stream, whatever its protocol.

use std::fmt;

use unspool_flow::engine::{Carry, Workspace};
use unspool_flow::{Cache, Chunk, Code, Sink};

use crate::packet_loop::SourceDecoder;
use crate::unsupported::Unsupported;
use crate::walker::ChunkRange;
use crate::{Config, Protocol, etm3, etm4, itm, ptm, stm};

/// Decodes the trace of one source, without frames, as it arrives.
///
/// Any way of cutting the trace into pieces gives the same results.
pub struct Decoder {
    config: Config,
    range: ChunkRange,
    carry: Carry,
    source: Box<dyn SourceDecoder>,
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
        let range = ChunkRange { start, end: next.map(|next| next.offset) };
        let source: Box<dyn SourceDecoder> = match config.protocol {
            Protocol::Etm4 | Protocol::Ete => Box::new(etm4::Decoder::new(&config, range)),
            Protocol::Etm3 => Box::new(etm3::Decoder::new(&config, range)),
            Protocol::Ptm => Box::new(ptm::Decoder::new(&config, range)),
            Protocol::Itm => Box::new(itm::Decoder::new(&config)),
            Protocol::Stm => Box::new(stm::Decoder::new(&config)),
            Protocol::Etm4Data => Box::new(Unsupported::new(config.protocol)),
        };
        Decoder { config, range, carry: Carry::at(range.start), source }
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
        self.carry.push(bytes, |bytes, offset| self.source.decode(bytes, offset, &mut workspace))
    }

    /// Says that trace is missing between the bytes so far and the next. That is reported as a gap, and
    /// decoding goes on at the next sync point.
    pub fn lose_trace(&mut self, cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) {
        self.carry.discard();
        self.source.lose_trace(self.carry.offset(), &mut Workspace { cache, code, sink });
    }

    /// Says that a live input has fallen silent. An ITM that has sent no local timestamp then waits for none.
    pub fn stall(&mut self, cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) {
        self.source.stall(&mut Workspace { cache, code, sink });
    }

    /// Says that the trace has ended, and reports what was waiting for more. Speculation that was never
    /// committed is dropped, but for that of an M-profile core which commits only by tracing on. Further bytes are a new trace, which owes nothing to this one but that its
    /// offsets go on.
    pub fn finish(&mut self, cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) {
        self.carry.discard();
        self.source.finish(self.carry.offset(), &mut Workspace { cache, code, sink });
        if !self.is_done() {
            // No chunk before this one reports the start of a new trace.
            self.source.reset(&self.config, ChunkRange { start: 0, ..self.range });
        }
    }

    /// Returns to the state in which it was made, and reports nothing.
    pub fn reset(&mut self) {
        self.carry.restart_at(self.range.start);
        self.source.reset(&self.config, self.range);
    }

    /// Whether the decoder of a chunk has reported all of it.
    pub fn is_done(&self) -> bool {
        self.source.is_done()
    }

    /// The offset in the stream of the next byte to push.
    pub fn offset(&self) -> u64 {
        self.carry.offset()
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").field("config", &self.config).field("offset", &self.offset()).finish()
    }
}
