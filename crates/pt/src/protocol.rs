//! Intel PT as a [`TraceProtocol`].

use std::fmt;
use std::ops::{ControlFlow, Range};

use unspool_flow::{
    Cache, Chunk, Code, Depth, Field, Isa, Part, Sink, Trace, TracePacket, TraceProtocol, Value,
};

use crate::{Config, Decoder, Erratum, LastIp, Packet, PacketError, Packets, sync};

/// Trace without branches is one chunk of any size, so packets are read from about this much at a time.
const SPAN_BYTES: u64 = 1 << 20;

impl Config {
    fn with_reference(&self, reference: Option<u64>) -> Config {
        let mut config = self.clone();
        config.timing.reference = reference.unwrap_or(self.timing.reference);
        config
    }

    /// All that reading a PSB+ needs, which leaves out the list of address filters.
    fn for_psb_plus(&self, reference: Option<u64>) -> Config {
        Config { traced_ranges: Vec::new(), ..*self }.with_reference(reference)
    }
}

impl TraceProtocol for Config {
    fn name(&self) -> &'static str {
        "intel-pt"
    }

    fn decoder(&self, part: Part) -> Box<dyn unspool_flow::Decoder> {
        let mut config = self.with_reference(part.reference);
        if part.events_only {
            config.depth = Depth::Events;
        }
        Box::new(Decoder::for_chunk(config, part.start, part.next))
    }

    fn find_chunk(&self, trace: &[u8], offset: u64, reference: Option<u64>) -> Option<Chunk> {
        Config::find_chunk(&self.for_psb_plus(reference), trace, offset)
    }

    fn first_ticks(&self, trace: &[u8], reference: Option<u64>) -> Option<u64> {
        Config::first_ticks(&self.for_psb_plus(reference), trace)
    }

    fn instruction_sets(&self) -> &'static [Isa] {
        &[Isa::X86_16, Isa::X86_32, Isa::X86_64]
    }

    /// A timing packet comes before the packet that it applies to (SDM, "Cycle-Accurate Mode").
    fn stamps_next_branch(&self) -> bool {
        true
    }

    fn settings(&self) -> Vec<(String, String)> {
        let mut settings = Vec::new();
        let mut add = |name: &str, value: String| settings.push((name.to_owned(), value));
        add("return_compression", self.return_compression.to_string());
        if let Some((tsc, crystal)) = self.timing.tsc_per_crystal {
            add("tsc_per_crystal", format!("{tsc}/{crystal}"));
            add("mtc_period", self.timing.mtc_shift.to_string());
        }
        if let Some(ratio) = self.timing.nominal_ratio {
            add("nominal_ratio", ratio.to_string());
        }
        let errata: Vec<_> = self.errata.iter().map(Erratum::name).collect();
        if !errata.is_empty() {
            add("errata", errata.join(","));
        }
        settings
    }

    fn packet_reader(&self) -> Option<Box<dyn unspool_flow::PacketReader>> {
        Some(Box::new(crate::packet_reader::Reader::new(self.errata)))
    }

    fn for_each_packet(
        &self,
        trace: &dyn Trace,
        offsets: Range<u64>,
        visit: &mut dyn FnMut(u64, &dyn TracePacket) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        for span in spans(trace, offsets) {
            let bytes = trace.read(span.clone());
            let mut packets = Packets::with_errata(&bytes, self.errata);
            if packets.sync_forward().is_err() {
                continue;
            }
            let mut last_ip = LastIp::new();
            for (at, packet) in packets {
                if packet == Ok(Packet::Psb) {
                    last_ip = LastIp::new();
                }
                let address = packet.ok().and_then(|packet| last_ip.update(packet.ip()?));
                visit(span.start + at as u64, &ListedPacket { packet, address })?;
            }
        }
        ControlFlow::Continue(())
    }
}

/// Cuts at a PSB about every [`SPAN_BYTES`].
fn spans(trace: &dyn Trace, offsets: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let Range { mut start, end } = offsets;
    let psb_after = move |from: u64| {
        let bytes = trace.read(from..end.min(from + SPAN_BYTES));
        let at = sync::forward(&bytes, 0).ok()?;
        sync::is_certain(&bytes, at).then_some(from + at as u64)
    };
    let ends = offsets.step_by(SPAN_BYTES as usize).skip(1).filter_map(psb_after).chain([end]);
    ends.map(move |end| std::mem::replace(&mut start, end)..end)
}

/// What [`TraceProtocol::for_each_packet`] gives for Intel PT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedPacket {
    /// The packet, or why the bytes are none. After those, the next packet is a PSB.
    pub packet: Result<Packet, PacketError>,
    /// The whole of the address that it holds.
    pub address: Option<u64>,
}

impl fmt::Display for ListedPacket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.packet {
            Ok(packet) => packet.fmt(f),
            Err(error) => write!(f, "error: {error}"),
        }
    }
}

impl TracePacket for ListedPacket {
    fn name(&self) -> &'static str {
        self.packet.as_ref().map_or("error", Packet::name)
    }

    fn fields(&self) -> Vec<Field> {
        let mut fields = Vec::new();
        match &self.packet {
            Ok(packet) => packet.for_each_field(|name, value| fields.push((name, Value::Number(value)))),
            Err(error) => fields.push(("message", Value::Text(error.to_string().into()))),
        }
        fields
    }

    fn is_bad(&self) -> bool {
        self.packet.is_err()
    }

    fn address(&self) -> Option<u64> {
        self.address
    }
}

impl unspool_flow::Decoder for Decoder {
    fn push(&mut self, bytes: &[u8], cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) -> usize {
        Decoder::push(self, bytes, cache, code, sink)
    }

    fn lose_trace(&mut self, cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) {
        Decoder::lose_trace(self, cache, code, sink);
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
