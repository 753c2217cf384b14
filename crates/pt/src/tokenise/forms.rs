//! What the first byte of a packet says, as a table.

use crate::packet::{CYC, CYC_MASK, EXTENDED, IP_OPCODE_MASK, MTC, OVF, TIP, TIP_PGD, TIP_PGE};

/// How to take a packet without a branch on its kind.
#[derive(Clone, Copy)]
pub(super) struct Form {
    /// The bits of the last IP that it replaces (SDM, "IP Compression").
    address_bits: u64,
    /// How many bits of that are copies of the highest that the packet has.
    sign_bits: u8,
    /// 0 for a PAD or a short TNT, which the next round takes, and for an IP packet with no address.
    pub(super) len: u8,
    pub(super) is_tip: bool,
    pub(super) is_timing: bool,
    /// Whether it takes more than this table to read it.
    pub(super) is_rare: bool,
    /// All ones for a CYC with a second byte.
    cyc_mask: u16,
}

impl Form {
    /// The last IP after this packet, whose other bytes `payload` starts with.
    #[inline(always)]
    pub(super) fn address(&self, payload: u64, last_ip: u64) -> u64 {
        let sign_extended = ((payload << self.sign_bits) as i64 >> self.sign_bits) as u64;
        last_ip & !self.address_bits | sign_extended & self.address_bits
    }

    /// Whether it is a CYC with a third byte, or one whose second may start an OVF (erratum SKD007).
    #[inline(always)]
    pub(super) fn continues(&self, payload: u64) -> bool {
        let rest = payload as u16 & self.cyc_mask;
        (rest & 1 != 0) | (rest == u16::from_le_bytes([EXTENDED, OVF]))
    }

    const fn of(header: u8) -> Form {
        const NOTHING: Form = Form {
            address_bits: 0,
            sign_bits: 0,
            len: 0,
            is_tip: false,
            is_timing: false,
            is_rare: false,
            cyc_mask: 0,
        };
        const RARE: Form = Form { is_rare: true, ..NOTHING };
        match header {
            EXTENDED => RARE,
            _ if header & 1 == 0 => NOTHING,
            MTC => Form { len: 2, is_timing: true, ..NOTHING },
            _ if header & CYC_MASK == CYC && header & 4 == 0 => Form { len: 1, is_timing: true, ..NOTHING },
            _ if header & CYC_MASK == CYC => Form { len: 2, is_timing: true, cyc_mask: u16::MAX, ..NOTHING },
            _ if !matches!(header & IP_OPCODE_MASK, TIP | TIP_PGD | TIP_PGE) => RARE,
            _ => {
                let (address_bits, sign_bits) = match header >> 5 {
                    1 => (0xffff, 0),
                    2 => (0xffff_ffff, 0),
                    3 => (u64::MAX, 16),
                    4 => ((1 << 48) - 1, 0),
                    6 => (u64::MAX, 0),
                    _ => return RARE,
                };
                let is_tip = header & IP_OPCODE_MASK == TIP;
                Form {
                    address_bits,
                    sign_bits,
                    len: ip_packet_len(header) as u8,
                    is_tip,
                    is_rare: !is_tip,
                    ..NOTHING
                }
            }
        }
    }
}

/// The length of an IP packet whose form is not reserved. This is quicker than the table, for which one must wait.
#[inline(always)]
pub(super) const fn ip_packet_len(header: u8) -> usize {
    // A digit for each value of IPBytes, from the right.
    0x0907_7531 >> (header >> 3 & 0x1c) & 0xf
}

pub(super) static FORMS: [Form; 256] = {
    let mut forms = [Form::of(0); 256];
    let mut header = 0;
    while header < 256 {
        forms[header] = Form::of(header as u8);
        header += 1;
    }
    forms
};
