//! The one kind of packet: two words.

use std::fmt;

use unspool_flow::engine::{Carry, Consumed};
use unspool_flow::{Field, PacketReader, TracePacket, Value};

/// A change of flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet {
    /// The branch. With `is_exception`, the address to return to, or EXC_RETURN for the second half of a return.
    pub source: u32,
    /// Where flow went. For the first half of a return from an exception, EXC_RETURN.
    pub destination: u32,
    /// The A bit: no branch caused it.
    pub is_exception: bool,
    /// The S bit: this is the first packet since tracing started.
    pub starts_trace: bool,
}

impl Packet {
    /// Its size in bytes.
    pub const LEN: usize = 8;

    /// The packet of a taken branch.
    pub fn branch(source: u32, destination: u32) -> Packet {
        Packet { source, destination, is_exception: false, starts_trace: false }
    }

    /// The packet of an exception that will return to `source`.
    pub fn exception(source: u32, destination: u32) -> Packet {
        Packet { is_exception: true, ..Packet::branch(source, destination) }
    }

    /// Reads one as it lies in RAM.
    pub fn from_bytes(bytes: [u8; Packet::LEN]) -> Packet {
        let words = u64::from_le_bytes(bytes);
        let (first, second) = (words as u32, (words >> 32) as u32);
        Packet {
            source: first & !1,
            destination: second & !1,
            is_exception: first & 1 != 0,
            starts_trace: second & 1 != 0,
        }
    }

    /// As it lies in RAM.
    pub fn to_bytes(self) -> [u8; Packet::LEN] {
        let (first, second) =
            (self.source | u32::from(self.is_exception), self.destination | u32::from(self.starts_trace));
        (u64::from(second) << 32 | u64::from(first)).to_le_bytes()
    }

    /// Whether it is memory that the MTB has not written. No code lies at address 0, which holds the stack pointer.
    pub(crate) fn is_unwritten(self) -> bool {
        self.to_bytes() == [0; Packet::LEN]
    }
}

impl TracePacket for Packet {
    fn name(&self) -> &'static str {
        match self {
            _ if self.is_unwritten() => "unwritten",
            Packet { is_exception: true, .. } => "exception",
            _ => "branch",
        }
    }

    fn fields(&self) -> Vec<Field> {
        let ends =
            [("from", self.source), ("to", self.destination)].map(|(name, it)| (name, Value::Hex(it.into())));
        let start = self.starts_trace.then_some(("starts_trace", Value::Flag(true)));
        if self.is_unwritten() { Vec::new() } else { ends.into_iter().chain(start).collect() }
    }
}

impl fmt::Display for Packet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        self.fields().iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

#[derive(Default)]
pub(crate) struct Reader(Carry);

impl PacketReader for Reader {
    fn push(&mut self, bytes: &[u8], visit: &mut dyn FnMut(u64, &dyn TracePacket)) {
        self.0.push(bytes, |bytes, start| {
            let packets = bytes.as_chunks().0;
            for (offset, &packet) in (start..).step_by(Packet::LEN).zip(packets) {
                visit(offset, &Packet::from_bytes(packet));
            }
            Consumed::UpTo(packets.len() * Packet::LEN)
        });
    }

    fn finish(&mut self, _: &mut dyn FnMut(u64, &dyn TracePacket)) {
        self.0.discard();
    }
}
