//! The P-headers of ETMv3 (Arm IHI 0014), which hold its atoms.

use super::header::ATOM;

/// What a P-header says. The fields are those of [`Packet::Atoms`](super::Packet::Atoms).
#[derive(Clone, Copy)]
pub(super) struct PHeader {
    pub(super) bits: u16,
    pub(super) count: u8,
    /// Only in a cycle-accurate trace.
    pub(super) cycles: u8,
}

/// By whether the trace is cycle-accurate, and then by the header. A branch on the format is too hard to predict.
static BY_HEADER: [[Option<PHeader>; 256]; 2] = {
    let mut table = [[None; 256]; 2];
    let mut header = ATOM as usize;
    while header < 256 {
        table[0][header] = PHeader::decode(header as u8, false);
        table[1][header] = PHeader::decode(header as u8, true);
        header += 2;
    }
    table
};

impl PHeader {
    pub(super) const MAX_ATOMS: u32 = 16;

    /// What a header says; `None` if it is another packet's, or reserved.
    #[inline(always)]
    pub(super) fn of(header: u8, cycle_accurate: bool) -> Option<PHeader> {
        BY_HEADER[usize::from(cycle_accurate)][usize::from(header)]
    }

    const fn decode(header: u8, cycle_accurate: bool) -> Option<PHeader> {
        let (field, flag) = (header >> 2 & 0xf, header >> 6 & 1);
        let pair = (!field & 3) as u16;
        Some(match (cycle_accurate, header) {
            // Format 1: some E atoms, then perhaps an N
            (false, _) if header & 3 == 0 => PHeader::row(field, flag, 0),
            // Format 2: any two atoms
            (_, 0x82 | 0x86 | 0x8a | 0x8e) => PHeader { bits: pair, count: 2, cycles: 1 },
            // Format 0: a cycle
            (true, 0x80) => PHeader::row(0, 0, 1),
            // Format 4: one atom, in no new cycle
            (true, 0x92 | 0x96) => PHeader { bits: pair & 1, count: 1, cycles: 0 },
            // Format 1, with a cycle for each atom
            (true, _) if header & 0x23 == 0 => PHeader::row(field, flag, field + flag),
            // Format 3: some cycles, then perhaps an E
            (true, _) if header & 0x23 == 0x20 => PHeader::row(flag, 0, (field & 7) + 1),
            _ => return None,
        })
    }

    const fn row(passed: u8, failed: u8, cycles: u8) -> PHeader {
        PHeader { bits: ((1 << passed) - 1) << failed, count: passed + failed, cycles }
    }
}
