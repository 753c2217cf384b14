//! The loop that the decoders of all protocols share.

use unspool_flow::GapCause;
use unspool_flow::engine::{Consumed, Workspace};

use crate::Config;
use crate::parse::Parsed;
use crate::walker::{ChunkRange, Walker};

/// What [`Decoder`](crate::Decoder) needs of the decoder of each protocol.
pub(crate) trait SourceDecoder: Send {
    /// Decodes the whole packets of `bytes`, which lie at `offset`. Stops early if the sink is full or the
    /// chunk is done.
    fn decode(&mut self, bytes: &[u8], offset: u64, workspace: &mut Workspace<'_>) -> Consumed;

    /// Trace is missing at `offset`.
    fn lose_trace(&mut self, offset: u64, workspace: &mut Workspace<'_>);

    /// No more trace comes for now.
    fn stall(&mut self, _: &mut Workspace<'_>) {}

    /// The trace ends at `offset`.
    fn finish(&mut self, offset: u64, workspace: &mut Workspace<'_>);

    /// Becomes a new decoder, with no allocation.
    fn reset(&mut self, config: &Config, range: ChunkRange);

    /// Whether all that belongs to the chunk has been reported.
    fn is_done(&self) -> bool {
        false
    }
}

/// A decoder that takes one packet after another.
pub(crate) trait PacketDecoder: Send {
    type Packet;

    fn parse(&mut self, bytes: &[u8]) -> Parsed<Self::Packet>;

    /// Acts on a packet of `len` bytes at `offset`.
    fn packet(&mut self, packet: Self::Packet, offset: u64, len: usize, workspace: &mut Workspace<'_>);

    /// Acts on bytes at `offset` that the parser passed over on the way to a sync point.
    fn skipped(&mut self, _bytes: &[u8], _offset: u64, _: &mut Workspace<'_>) {}

    /// Gives the fast walker what it can take from `bytes`, which are not empty, and returns how many that was.
    fn fast_path(&mut self, _bytes: &[u8], _offset: u64, _: &mut Workspace<'_>) -> usize {
        0
    }

    /// No more trace comes for now.
    fn stall(&mut self, _: &mut Workspace<'_>) {}

    /// The trace is about to end.
    fn end(&mut self, _: &mut Workspace<'_>) {}

    /// The trace breaks off at `offset`: reports what was waiting for more, and forgets what may change.
    fn break_off(&mut self, offset: u64, workspace: &mut Workspace<'_>) -> &mut Walker;

    /// Becomes a new decoder. Its lists keep their memory, so that a fuzzer's warm runs allocate nothing.
    fn renew(&mut self, config: &Config, range: ChunkRange);

    fn walker(&self) -> &Walker;
}

impl<D: PacketDecoder> SourceDecoder for D {
    fn decode(&mut self, bytes: &[u8], start: u64, workspace: &mut Workspace<'_>) -> Consumed {
        let mut position = 0;
        while position < bytes.len() {
            if workspace.sink.is_full() || self.is_done() {
                return Consumed::StoppedAt(position);
            }
            let (rest, offset) = (&bytes[position..], start + position as u64);
            position += match self.fast_path(rest, offset, workspace) {
                0 => match self.parse(rest) {
                    Parsed::Incomplete => break,
                    Parsed::Skipped(len) => {
                        self.skipped(&rest[..len], offset, workspace);
                        len
                    }
                    Parsed::Packet(packet, len) => {
                        self.packet(packet, offset, len, workspace);
                        len
                    }
                },
                len => len,
            };
        }
        Consumed::UpTo(position)
    }

    fn lose_trace(&mut self, offset: u64, workspace: &mut Workspace<'_>) {
        self.break_off(offset, workspace).lose(GapCause::LostTrace, workspace);
    }

    fn stall(&mut self, workspace: &mut Workspace<'_>) {
        PacketDecoder::stall(self, workspace);
    }

    fn finish(&mut self, offset: u64, workspace: &mut Workspace<'_>) {
        self.end(workspace);
        self.break_off(offset, workspace).finish(workspace);
    }

    fn reset(&mut self, config: &Config, range: ChunkRange) {
        self.renew(config, range);
    }

    fn is_done(&self) -> bool {
        self.walker().is_done()
    }
}
