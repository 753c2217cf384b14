//! From bytes to packets for the walker.

use unspool_flow::engine::{Carry, Consumed, Workspace};
use unspool_flow::{Cache, Code, Decoder, Part, Sink};

use crate::Packet;
use crate::walker::Walker;

pub(crate) struct MtbDecoder {
    part: Part,
    carry: Carry,
    walker: Walker,
}

impl MtbDecoder {
    pub(crate) fn new(part: Part) -> MtbDecoder {
        MtbDecoder { part, carry: Carry::at(part.start), walker: Walker::new(part.events_only) }
    }
}

impl Decoder for MtbDecoder {
    fn push(&mut self, bytes: &[u8], cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) -> usize {
        let workspace = &mut Workspace { cache, code, sink };
        self.carry.push(bytes, |bytes, start| {
            let mut at = 0;
            while let Some(&packet) = bytes[at..].first_chunk() {
                self.walker.packet(Packet::from_bytes(packet), start + at as u64, workspace);
                at += Packet::LEN;
                if workspace.sink.is_full() {
                    return Consumed::StoppedAt(at);
                }
            }
            Consumed::UpTo(at)
        })
    }

    fn lose_trace(&mut self, cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) {
        self.carry.discard();
        self.walker.lose_trace(self.carry.offset(), &mut Workspace { cache, code, sink });
    }

    fn finish(&mut self, cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) {
        self.carry.discard();
        self.walker.finish(self.carry.offset(), &mut Workspace { cache, code, sink });
        self.walker = Walker::new(self.part.events_only);
    }

    fn reset(&mut self) {
        *self = MtbDecoder::new(self.part);
    }

    fn offset(&self) -> u64 {
        self.carry.offset()
    }
}
