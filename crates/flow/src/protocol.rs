//! What a trace protocol implements, so that recordings and analyses need not know which one it is.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::ops::{ControlFlow, Range};

use crate::{Cache, Chunk, Code, Field, GapCause, Isa, Sink};

/// A trace protocol, with the settings of one trace unit.
///
/// A name and a decoder are enough for a recording, with its threads, profiles and exports. The other methods add
/// decoding on several cores, and listings of packets.
#[allow(unused_variables)]
pub trait TraceProtocol: Any + fmt::Debug + Send + Sync {
    /// The name used in listings, such as `etmv4`.
    fn name(&self) -> &'static str;

    /// A decoder for a part of a stream.
    fn decoder(&self, part: Part) -> Box<dyn Decoder>;

    /// The first chunk that starts within `trace`, which starts at `offset` of its stream. `reference` is as in
    /// [`Part::reference`].
    fn find_chunk(&self, trace: &[u8], offset: u64, reference: Option<u64>) -> Option<Chunk> {
        None
    }

    /// The first time that a decoder reports from `trace`, if that comes soon.
    fn first_ticks(&self, trace: &[u8], reference: Option<u64>) -> Option<u64> {
        None
    }

    /// The instruction sets whose flow it can trace. A protocol of software messages has none.
    fn instruction_sets(&self) -> &'static [Isa];

    /// Whether a time that a decoder reports is that of the next branch that takes trace, and not of the last.
    fn stamps_next_branch(&self) -> bool {
        false
    }

    /// The likely reason for a gap in such trace, and what to do about it.
    fn remedy(&self, cause: GapCause) -> &'static str {
        cause.remedy()
    }

    /// The settings, as names and values for people to read.
    fn settings(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    /// A reader of the packets of a stream, for listings. Its offsets count from 0.
    fn packet_reader(&self) -> Option<Box<dyn PacketReader>> {
        None
    }

    /// Calls `visit` with the offset of each packet at `offsets` and the packet, until it breaks. The offsets start at
    /// the start of a stream or of a chunk. By default, the [`TraceProtocol::packet_reader`] does it.
    fn for_each_packet(
        &self,
        trace: &dyn Trace,
        offsets: Range<u64>,
        visit: &mut dyn FnMut(u64, &dyn TracePacket) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        const PIECE_BYTES: u64 = 4 << 10;
        let Some(mut reader) = self.packet_reader() else { return ControlFlow::Continue(()) };
        let mut flow = ControlFlow::Continue(());
        for start in offsets.clone().step_by(PIECE_BYTES as usize) {
            let end = offsets.end.min(start + PIECE_BYTES);
            let pass = &mut |offset, packet: &dyn TracePacket| {
                if flow.is_continue() {
                    flow = visit(offsets.start + offset, packet);
                }
            };
            reader.push(&trace.read(start..end), pass);
            if end == offsets.end {
                reader.finish(pass);
            }
            flow?;
        }
        flow
    }
}

/// Splits one stream into packets as its bytes arrive. Any way of cutting them into pieces gives the same packets.
pub trait PacketReader: Send {
    /// Calls `visit` with the offset of each packet that `bytes` complete, and the packet.
    fn push(&mut self, bytes: &[u8], visit: &mut dyn FnMut(u64, &dyn TracePacket));

    /// Says that the trace ends or breaks off here, and calls `visit` with what is left.
    fn finish(&mut self, visit: &mut dyn FnMut(u64, &dyn TracePacket));
}

/// What one [`Decoder`] is to decode. The default is the flow of a whole stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part {
    /// The offset of the first byte: 0, or that of a chunk.
    pub start: u64,
    /// The chunk at which to stop.
    pub next: Option<Chunk>,
    /// A reading of the trace's clock from near the trace, for a protocol whose timestamps lack their top bits.
    pub reference: Option<u64>,
    /// The time that the stream has reached before this part, for trace that only counts time from packet to packet.
    pub elapsed: Option<u64>,
    /// Whether to report only events, and read no code.
    pub events_only: bool,
}

/// Decodes one stream as its bytes arrive. Any way of cutting them into pieces gives the same results.
pub trait Decoder: Send {
    /// Decodes `bytes`, which follow those taken before, and returns how many it took: all, unless
    /// [`Sink::is_full`] or [`Decoder::is_done`]. Push the rest again.
    fn push(&mut self, bytes: &[u8], cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) -> usize;

    /// Says that trace is missing before the next bytes. That makes a gap, which lasts until a sync point.
    fn lose_trace(&mut self, cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink);

    /// Says that a live input has fallen silent. What waits only in case a later packet dates it is then reported.
    fn stall(&mut self, _cache: &mut Cache, _code: &mut dyn Code, _sink: &mut dyn Sink) {}

    /// Says that the trace has ended, and reports what was held back. Further bytes are a new trace, which owes
    /// nothing to this one but that its offsets go on. A decoder that [is done](Decoder::is_done) stays so.
    fn finish(&mut self, cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink);

    /// Returns to the state in which it was made, and reports nothing.
    fn reset(&mut self);

    /// The offset in the stream of the next byte to push.
    fn offset(&self) -> u64;

    /// Whether it has reached [`Part::next`], and ignores further bytes.
    fn is_done(&self) -> bool {
        false
    }
}

/// The bytes of a stream, which need not lie together in memory.
pub trait Trace {
    /// The bytes at `offsets`, or as many of the first as there are.
    fn read(&self, offsets: Range<u64>) -> Cow<'_, [u8]>;
}

/// A packet, as listings need it. `Display` gives its name and fields.
pub trait TracePacket: Any + fmt::Display {
    /// The name used in listings.
    fn name(&self) -> &'static str;

    /// Its values, by name.
    fn fields(&self) -> Vec<Field>;

    /// Whether it stands for bytes that are no packet.
    fn is_bad(&self) -> bool {
        false
    }

    /// The whole of an address that it holds only a part of.
    fn address(&self) -> Option<u64> {
        None
    }
}
