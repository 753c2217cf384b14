//! The packets of "Debug ITM and DWT Packet Protocol", in the Armv7-M manual (Arm DDI 0403) and that of Armv8-M.

use crate::parse::{Cursor, Fault, Fields, Parsed};
use unspool_flow::{Dwt, Field};

/// One packet of an ITM, or of the DWT that sends through it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Packet {
    /// A packet starts after this one, and ports are on page 0.
    Sync,
    /// Packets were dropped.
    Overflow,
    /// Software wrote to a stimulus port.
    Software {
        /// The port within its page, from 0 to 31.
        port: u8,
        /// The value.
        value: u32,
        /// Its size in bytes: 1, 2 or 4.
        size: u8,
    },
    /// The DWT reports something.
    Hardware {
        /// What: 0 counters, 1 an exception, 2 a sample of the PC, 8 to 23 watchpoints.
        source: u8,
        /// The value.
        value: u32,
        /// Its size in bytes: 1, 2 or 4.
        size: u8,
    },
    /// When the packets before it were made.
    LocalTimestamp {
        /// Ticks of the ITM's own clock since the last one.
        delta: u32,
        /// Bit 0: this packet was delayed. Bit 1: the stamped one was.
        delay: u8,
    },
    /// The low bits of the system's clock.
    GlobalTimestampLow {
        /// The bits.
        bits: u32,
        /// How many: 7, 14, 21 or 26.
        width: u8,
        /// Whether the high bits have changed, and follow.
        wrapped: bool,
        /// Whether the core's clock has changed.
        clock_changed: bool,
    },
    /// The system's clock from bit 26 up.
    GlobalTimestampHigh(u64),
    /// With `hardware` false, the page of 32 ports that later writes go to.
    Extension {
        /// The value.
        value: u32,
        /// Whether it concerns hardware sources.
        hardware: bool,
    },
    /// Bytes that start no packet here, by the first of them.
    Bad(u8),
}

pub(super) const GLOBAL_LOW_BITS: u32 = 26;

impl Packet {
    /// Whether real hardware often sends it. Nearly any bytes parse as ITM, but a DWT has few kinds of packet, and few
    /// ITMs have a second page of ports.
    pub fn is_usual(&self) -> bool {
        match *self {
            // Counters, exceptions, PC samples and watchpoints.
            Packet::Hardware { source, size, .. } => {
                matches!((source, size), (0 | 3, 1) | (1, 2) | (2, 1 | 4) | (8..=23, _))
            }
            Packet::Extension { .. } | Packet::Bad(_) => false,
            _ => true,
        }
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Packet::Sync => "sync",
            Packet::Overflow => "overflow",
            Packet::Software { .. } => "software",
            Packet::Hardware { .. } => "hardware",
            Packet::LocalTimestamp { .. } => "local-timestamp",
            Packet::GlobalTimestampLow { .. } => "global-timestamp-low",
            Packet::GlobalTimestampHigh(_) => "global-timestamp-high",
            Packet::Extension { .. } => "extension",
            Packet::Bad(_) => "bad",
        }
    }

    pub(crate) fn fields(&self) -> Vec<Field> {
        let mut fields = Fields(Vec::new());
        match *self {
            Packet::Sync | Packet::Overflow => &mut fields,
            Packet::Software { port, value, size } => {
                fields.number("port", port).hex("value", value).number("size", size)
            }
            Packet::Hardware { source, value, size } => {
                fields.number("source", source).hex("value", value).number("size", size);
                fields.some(Dwt::new(source, value, size), |fields, dwt| {
                    dwt.for_each_field(|name, value| _ = fields.add(name, value));
                    fields
                })
            }
            Packet::LocalTimestamp { delta, delay } => fields.number("delta", delta).number("delay", delay),
            Packet::GlobalTimestampLow { bits, width, wrapped, clock_changed } => fields
                .hex("bits", bits)
                .number("width", width)
                .flag("wrapped", wrapped)
                .flag("clock_changed", clock_changed),
            Packet::GlobalTimestampHigh(bits) => fields.hex("bits", bits),
            Packet::Extension { value, hardware } => fields.hex("value", value).flag("hardware", hardware),
            Packet::Bad(header) => fields.hex("header", header),
        };
        fields.0
    }
}

const OVERFLOW: u8 = 0x70;
const GLOBAL_TIMESTAMP_1: u8 = 0x94;
const GLOBAL_TIMESTAMP_2: u8 = 0xb4;
pub(super) const SYNC_ZEROS: usize = 5;

/// Reads a packet wherever `bytes` start, since many an ITM never sends a sync.
pub(crate) fn parse(bytes: &[u8]) -> Parsed<Packet> {
    let zeros = bytes.iter().take(SYNC_ZEROS + 1).take_while(|&&byte| byte == 0).count();
    let mut cursor = Cursor::new(bytes);
    match (zeros, bytes.get(zeros)) {
        (0, _) => match packet(&mut cursor) {
            Ok(packet) => Parsed::Packet(packet, cursor.used()),
            Err(Fault::Incomplete) => Parsed::Incomplete,
            Err(Fault::Bad) => Parsed::Packet(Packet::Bad(bytes[0]), 1),
        },
        _ if zeros > SYNC_ZEROS => Parsed::Skipped(1),
        (_, None) => Parsed::Incomplete,
        // With too few zeros, the others were read as a payload by a parser that was out of step until now.
        (_, Some(0x80)) => Parsed::Packet(Packet::Sync, zeros + 1),
        _ => Parsed::Packet(Packet::Bad(0), zeros),
    }
}

fn packet(cursor: &mut Cursor<'_>) -> Result<Packet, Fault> {
    let header = cursor.byte()?;
    let (field, is_hardware) = (header >> 4 & 7, header & 4 != 0);
    Ok(match header {
        // A source packet, whose low bits give its size
        _ if header & 3 != 0 => {
            let size = 1 << ((header & 3) - 1);
            let value = cursor.little_endian(size.into())? as u32;
            match is_hardware {
                true => Packet::Hardware { source: header >> 3, value, size },
                false => Packet::Software { port: header >> 3, value, size },
            }
        }
        OVERFLOW => Packet::Overflow,
        GLOBAL_TIMESTAMP_1 => {
            let (bits, width) = cursor.continued_strictly(28)?;
            Packet::GlobalTimestampLow {
                bits: bits as u32 & ((1 << GLOBAL_LOW_BITS) - 1),
                width: width.min(GLOBAL_LOW_BITS) as u8,
                wrapped: bits >> 27 & 1 != 0,
                clock_changed: bits >> 26 & 1 != 0,
            }
        }
        GLOBAL_TIMESTAMP_2 => Packet::GlobalTimestampHigh(cursor.continued_strictly(42)?.0),
        // Local timestamp, formats 2 and 1
        _ if header & 0x8f == 0 => Packet::LocalTimestamp { delta: field.into(), delay: 0 },
        _ if header & 0xcf == 0xc0 => {
            Packet::LocalTimestamp { delta: cursor.continued_strictly(28)?.0 as u32, delay: field & 3 }
        }
        _ if header & 8 != 0 => {
            let high = if header & 0x80 != 0 { cursor.continued(29)?.0 as u32 } else { 0 };
            Packet::Extension { value: high << 3 | u32::from(field), hardware: is_hardware }
        }
        _ => return Err(Fault::Bad),
    })
}
