//! Bytes to packets.

use super::opcode::*;
use super::{Ip, Packet, PacketError};
use crate::{Errata, Erratum, sync};

type Parsed = Result<(Packet, usize), PacketError>;

/// The little that parsing must remember between packets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Parser {
    errata: Errata,
    /// Inside a PEBS block, whether its values are wide. There, some bytes of short TNTs begin a BIP.
    block: Option<bool>,
}

impl Parser {
    pub(crate) fn new(errata: Errata) -> Parser {
        Parser { errata, block: None }
    }

    #[inline]
    pub(crate) fn in_block(&self) -> bool {
        self.block.is_some()
    }

    /// The packet that `bytes` begin with, and its length.
    ///
    /// All that returns a packet is inlined, or every packet would pass through memory.
    #[inline(always)]
    pub(crate) fn parse(&mut self, bytes: &[u8]) -> Parsed {
        use Packet::*;
        let &header = bytes.first().ok_or(PacketError::Truncated)?;
        let (packet, len) = match self.block {
            _ if header & 1 != 0 => self.odd(header, bytes)?,
            _ if header == EXTENDED => self.extended(bytes)?,
            None => return Ok((pad_or_tnt(header), 1)),
            Some(true) if header & 7 == 4 => {
                (Bip { id: header >> 3, payload: field(bytes, 1, 8)?, wide: true }, 9)
            }
            Some(false) if header & 7 == 4 => {
                (Bip { id: header >> 3, payload: field(bytes, 1, 4)?, wide: false }, 5)
            }
            Some(_) => (pad_or_tnt(header), 1),
        };
        match packet {
            Bbp { wide, .. } => self.block = Some(wide),
            _ if self.block.is_none() => {}
            Bip { .. } | Pad | Tsc(_) | Tma { .. } | Mtc(_) | Cyc(_) | Cbr(_) | Fup(_) | Mnt(_) => {}
            ExStop { .. } | Pwre { .. } | Pwrx { .. } => {}
            _ => self.block = None,
        }
        Ok((packet, len))
    }

    #[inline(always)]
    fn odd(self, header: u8, bytes: &[u8]) -> Parsed {
        let with_ip = |packet: fn(Ip) -> Packet| ip(header, bytes).map(|(ip, len)| (packet(ip), len));
        match header & IP_OPCODE_MASK {
            TIP => with_ip(Packet::Tip),
            TIP_PGE => with_ip(Packet::TipPge),
            TIP_PGD => with_ip(Packet::TipPgd),
            FUP => with_ip(Packet::Fup),
            _ if header & CYC_MASK == CYC => self.cyc_or_ovf(bytes),
            _ => match header {
                MTC => Ok((Packet::Mtc(field(bytes, 1, 1)? as u8), 2)),
                TSC => Ok((Packet::Tsc(field(bytes, 1, 7)?), 8)),
                MODE => Ok((mode(field(bytes, 1, 1)?)?, 2)),
                TRIG => trig(bytes),
                _ => Err(PacketError::UnknownOpcode),
            },
        }
    }

    #[inline(always)]
    fn cyc_or_ovf(self, bytes: &[u8]) -> Parsed {
        let (cycles, len) = cyc(bytes)?;
        if bytes[len - 1] == EXTENDED
            && self.errata.has(Erratum::Skd007)
            && field(bytes, len, 1)? == u64::from(OVF)
        {
            return Ok((Packet::Ovf, len + 1));
        }
        Ok((Packet::Cyc(cycles), len))
    }

    #[inline(always)]
    fn extended(self, bytes: &[u8]) -> Parsed {
        let opcode = field(bytes, 1, 1)? as u8;
        let fup = opcode & WITH_FUP != 0;
        match opcode {
            PSB if bytes.first_chunk() == Some(&sync::PSB) => Ok((Packet::Psb, sync::PSB.len())),
            PSB if sync::PSB.starts_with(bytes) => Err(PacketError::Truncated),
            PSB => Err(PacketError::BadPayload),
            PSB_END => Ok((Packet::PsbEnd, 2)),
            OVF => Ok((Packet::Ovf, 2)),
            TRACE_STOP => Ok((Packet::TraceStop, 2)),
            LONG_TNT => {
                let with_stop_bit = field(bytes, 2, 6)?;
                let count = with_stop_bit.checked_ilog2().ok_or(PacketError::BadPayload)?;
                Ok((Packet::Tnt { bits: with_stop_bit ^ 1 << count, count: count as u8, long: true }, 8))
            }
            PIP => sized(bytes, 6, |bits| Packet::Pip { cr3: bits >> 1 << 5, non_root: bits & 1 != 0 }),
            VMCS => sized(bytes, 5, |page| Packet::Vmcs(page << 12)),
            CBR => sized(bytes, 2, |bits| Packet::Cbr(bits as u8)),
            TMA => self.tma(bytes),
            MWAIT => {
                sized(bytes, 8, |bits| Packet::Mwait { hints: bits as u32, extensions: (bits >> 32) as u32 })
            }
            // The SDM and Intel's own encoder disagree on the bit for `hardware`; the other is reserved in each.
            PWRE => sized(bytes, 2, |bits| Packet::Pwre {
                state: nibble(bits, 3),
                substate: nibble(bits, 2),
                hardware: bits & 0x88 != 0,
            }),
            PWRX => sized(bytes, 5, |bits| Packet::Pwrx {
                last: nibble(bits, 1),
                deepest: nibble(bits, 0),
                reasons: nibble(bits, 2),
            }),
            CFE => sized(bytes, 2, |bits| Packet::Cfe {
                kind: bits as u8 & 0x1f,
                vector: (bits >> 8) as u8,
                fup: bits & 0x80 != 0,
            }),
            EVD => {
                Ok((Packet::Evd { kind: field(bytes, 2, 1)? as u8 & 0x3f, payload: field(bytes, 3, 8)? }, 11))
            }
            BBP => sized(bytes, 1, |bits| Packet::Bbp { kind: bits as u8 & 0x1f, wide: bits & 0x80 == 0 }),
            _ if opcode == MNT[0] && field(bytes, 2, 1)? == MNT[1].into() => {
                Ok((Packet::Mnt(field(bytes, 3, 8)?), 11))
            }
            _ if opcode & !WITH_FUP == EXSTOP => Ok((Packet::ExStop { fup }, 2)),
            _ if opcode & !WITH_FUP == BEP => Ok((Packet::Bep { fup }, 2)),
            _ if opcode & 0x1f == PTW => match opcode >> 5 & 3 {
                0 => sized(bytes, 4, |payload| Packet::Ptw { payload, wide: false, fup }),
                1 => sized(bytes, 8, |payload| Packet::Ptw { payload, wide: true, fup }),
                _ => Err(PacketError::BadPayload),
            },
            _ => Err(PacketError::UnknownOpcode),
        }
    }

    #[inline(always)]
    fn tma(self, bytes: &[u8]) -> Parsed {
        const RESERVED: u64 = 0xfe_00ff_0000;
        match field(bytes, 2, 5)? {
            bits if bits & RESERVED == 0 => {
                Ok((Packet::Tma { ctc: bits as u16, fast_counter: (bits >> 24) as u16 }, 7))
            }
            _ if self.errata.has(Erratum::Skz84) => field(bytes, 7, 1).map(|_| (Packet::CorruptTma, 8)),
            _ => Err(PacketError::BadPayload),
        }
    }
}

/// The little-endian number in `size` bytes from `at`.
#[inline(always)]
fn field(bytes: &[u8], at: usize, size: usize) -> Result<u64, PacketError> {
    let field = bytes.get(at..at + size).ok_or(PacketError::Truncated)?;
    let mut word = [0; 8];
    word[..size].copy_from_slice(field);
    Ok(u64::from_le_bytes(word))
}

/// An extended packet with a payload of `size` bytes.
#[inline(always)]
fn sized(bytes: &[u8], size: usize, packet: impl FnOnce(u64) -> Packet) -> Parsed {
    Ok((packet(field(bytes, 2, size)?), 2 + size))
}

#[inline]
fn nibble(bits: u64, index: u32) -> u8 {
    (bits >> (4 * index)) as u8 & 0xf
}

/// The PADs and short TNTs that eight bytes outside a block start with, and how many they are.
///
/// The plain algorithm takes bytes while `byte & 1 == 0 && byte != EXTENDED`. This tests all eight at once, and leaves
/// each answer in bit 0 of its byte.
#[inline(always)]
pub(crate) fn pads_and_tnts(bytes: u64) -> (u64, usize) {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    // Subtracting 1 from a zero byte sets its top bit. The borrow can mark later bytes wrongly, but never the first.
    let others = bytes ^ (EACH_BYTE * u64::from(EXTENDED));
    let extended = (others.wrapping_sub(EACH_BYTE) & !others) >> 7;
    let ends = (bytes | extended) & EACH_BYTE;
    let before_first_end = !ends & ends.wrapping_sub(1);
    (bytes & before_first_end, ends.trailing_zeros() as usize / 8)
}

#[inline(always)]
pub(crate) fn pad_or_tnt(header: u8) -> Packet {
    let with_stop_bit = header >> 1;
    match with_stop_bit.checked_ilog2() {
        Some(count) => {
            Packet::Tnt { bits: (with_stop_bit ^ 1 << count).into(), count: count as u8, long: false }
        }
        None => Packet::Pad,
    }
}

/// By the IPBytes field (SDM, "IP Compression"). Doing without the branch here, as the tokeniser does, was no faster.
#[inline(always)]
fn ip(header: u8, bytes: &[u8]) -> Result<(Ip, usize), PacketError> {
    Ok(match header >> 5 {
        0 => (Ip::Suppressed, 1),
        1 => (Ip::Low16(field(bytes, 1, 2)? as u16), 3),
        2 => (Ip::Low32(field(bytes, 1, 4)? as u32), 5),
        3 => (Ip::SignExtended48(field(bytes, 1, 6)?), 7),
        4 => (Ip::Low48(field(bytes, 1, 6)?), 7),
        6 => (Ip::Full(field(bytes, 1, 8)?), 9),
        _ => return Err(PacketError::BadPayload),
    })
}

/// The count and the length of the CYC that `bytes` begin with.
#[inline]
pub(crate) fn cyc(bytes: &[u8]) -> Result<(u64, usize), PacketError> {
    let (mut cycles, mut more, mut len) = (u64::from(bytes[0] >> 3), bytes[0] & 4 != 0, 1);
    while more {
        let (byte, shift) = (field(bytes, len, 1)?, 7 * len as u32 - 2);
        if (byte >> 1).leading_zeros() < shift || shift >= u64::BITS {
            return Err(PacketError::BadPayload);
        }
        cycles |= byte >> 1 << shift;
        more = byte & 1 != 0;
        len += 1;
    }
    Ok((cycles, len))
}

#[inline(always)]
fn mode(bits: u64) -> Result<Packet, PacketError> {
    let bit = |index: u32| bits >> index & 1 != 0;
    match bits >> 5 {
        0 => Ok(Packet::ModeExec { cs_l: bit(0), cs_d: bit(1), interrupts: bit(2) }),
        1 => Ok(Packet::ModeTsx { in_transaction: bit(0), abort: bit(1) }),
        _ => Err(PacketError::BadPayload),
    }
}

#[inline(always)]
fn trig(bytes: &[u8]) -> Parsed {
    let (flags, sources) = (field(bytes, 1, 1)?, field(bytes, 2, 1)? as u8);
    let instructions = if flags & 0x40 != 0 { Some(field(bytes, 3, 2)? as u16) } else { None };
    let packet = Packet::Trig { sources, instructions, multiple: flags & 0x20 != 0, fup: flags & 0x80 != 0 };
    Ok((packet, if instructions.is_some() { 5 } else { 3 }))
}
