//! Each CoreSight protocol as a [`TraceProtocol`].

use unspool_flow::{Cache, Chunk, Code, Depth, Field, GapCause, Isa, Part, Sink, TracePacket, TraceProtocol};

use crate::{Config, Decoder, PacketKind, PacketReader, Register};

impl TraceProtocol for Config {
    fn name(&self) -> &'static str {
        self.protocol.name()
    }

    fn decoder(&self, part: Part) -> Box<dyn unspool_flow::Decoder> {
        let mut config = self.clone();
        config.elapsed = part.elapsed;
        if part.events_only {
            config.depth = Depth::Events;
        }
        Box::new(Decoder::for_chunk(config, part.start, part.next))
    }

    fn find_chunk(&self, trace: &[u8], offset: u64, _: Option<u64>) -> Option<Chunk> {
        Config::find_chunk(self, trace, offset)
    }

    fn first_ticks(&self, trace: &[u8], _: Option<u64>) -> Option<u64> {
        Config::first_ticks(self, trace)
    }

    fn instruction_sets(&self) -> &'static [Isa] {
        if self.protocol.traces_instructions() { &[Isa::A64, Isa::A32, Isa::T32] } else { &[] }
    }

    fn remedy(&self, cause: GapCause) -> &'static str {
        crate::remedy::of(self, cause).unwrap_or(cause.remedy())
    }

    fn settings(&self) -> Vec<(String, String)> {
        let set = Register::ALL.iter().filter(|&&register| self.register(register) != 0);
        set.map(|&register| (register.name().to_owned(), format!("{:#x}", self.register(register)))).collect()
    }

    fn packet_reader(&self) -> Option<Box<dyn unspool_flow::PacketReader>> {
        Some(Box::new(PacketReader::new(self)))
    }
}

impl unspool_flow::PacketReader for PacketReader {
    fn push(&mut self, bytes: &[u8], visit: &mut dyn FnMut(u64, &dyn TracePacket)) {
        PacketReader::push(self, bytes, |packet| visit(packet.offset, &packet.kind));
    }

    fn finish(&mut self, visit: &mut dyn FnMut(u64, &dyn TracePacket)) {
        PacketReader::finish(self, |packet| visit(packet.offset, &packet.kind));
    }
}

impl TracePacket for PacketKind {
    fn name(&self) -> &'static str {
        PacketKind::name(self)
    }

    fn fields(&self) -> Vec<Field> {
        PacketKind::fields(self)
    }

    fn is_bad(&self) -> bool {
        PacketKind::is_bad(self)
    }
}

impl unspool_flow::Decoder for Decoder {
    fn push(&mut self, bytes: &[u8], cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) -> usize {
        Decoder::push(self, bytes, cache, code, sink)
    }

    fn lose_trace(&mut self, cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) {
        Decoder::lose_trace(self, cache, code, sink);
    }

    fn stall(&mut self, cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) {
        Decoder::stall(self, cache, code, sink);
    }

    fn finish(&mut self, cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) {
        Decoder::finish(self, cache, code, sink);
    }

    fn reset(&mut self) {
        Decoder::reset(self);
    }

    fn offset(&self) -> u64 {
        Decoder::offset(self)
    }

    fn is_done(&self) -> bool {
        Decoder::is_done(self)
    }
}
