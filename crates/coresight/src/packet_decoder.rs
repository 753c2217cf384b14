//! The loop that the decoders of all protocols share.

use unspool_flow::GapCause;
use unspool_flow::engine::Workspace;

use crate::carry::Consumed;
use crate::decoder::StreamDecoder;
use crate::packet::Parsed;
use crate::walk::Walker;

/// A decoder that takes one packet after another.
pub(crate) trait PacketDecoder: Send {
    type Packet;

    fn parse(&mut self, bytes: &[u8]) -> Parsed<Self::Packet>;

    /// Acts on a packet of `len` bytes at `offset`.
    fn packet(&mut self, packet: Self::Packet, offset: u64, len: usize, workspace: &mut Workspace<'_>);

    /// Acts on bytes at `offset` that the parser passed over on the way to a sync point.
    fn skipped(&mut self, _bytes: &[u8], _offset: u64, _: &mut Workspace<'_>) {}

    /// Takes what it can from the start of `bytes`, which are not empty, in a faster way, and returns how much that was.
    fn shortcut(&mut self, _bytes: &[u8], _offset: u64, _: &mut Workspace<'_>) -> usize {
        0
    }

    /// The trace breaks off at `offset`: reports what was waiting for more, and forgets what may change.
    fn break_off(&mut self, offset: u64, workspace: &mut Workspace<'_>) -> &mut Walker;

    fn walker(&self) -> &Walker;
}

impl<D: PacketDecoder> StreamDecoder for D {
    fn decode(&mut self, bytes: &[u8], start: u64, workspace: &mut Workspace<'_>) -> Consumed {
        let mut position = 0;
        while position < bytes.len() {
            if workspace.sink.is_full() || self.is_done() {
                return Consumed::Stopped(position);
            }
            let (rest, offset) = (&bytes[position..], start + position as u64);
            position += match self.shortcut(rest, offset, workspace) {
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
        Consumed::Whole(position)
    }

    fn lose_trace(&mut self, offset: u64, workspace: &mut Workspace<'_>) {
        self.break_off(offset, workspace).lose(GapCause::LostTrace, workspace);
    }

    fn finish(&mut self, offset: u64, workspace: &mut Workspace<'_>) {
        self.break_off(offset, workspace).finish(workspace);
    }

    fn is_done(&self) -> bool {
        self.walker().is_done()
    }
}
