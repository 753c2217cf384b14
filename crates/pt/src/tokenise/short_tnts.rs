//! Short TNTs and PADs, several at a time.

use crate::packet::pads_and_tnts;

pub(super) const EACH_BYTE: u64 = u64::MAX / 0xff;

/// The short TNTs and PADs that a word of trace starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ShortTnts {
    /// Their outcomes, oldest highest, and the number of those.
    pub(super) bits: u64,
    pub(super) count: u32,
    pub(super) len: usize,
    /// The byte after them.
    pub(super) next: u8,
}

impl ShortTnts {
    /// The last byte of the word is left for the packet after them.
    pub(super) const MOST: usize = 7;

    #[inline(always)]
    pub(super) fn at(word: u64) -> ShortTnts {
        let (tnts, len) = pads_and_tnts(word | 1 << (8 * ShortTnts::MOST));
        let (bits, count) = unpack(tnts);
        ShortTnts { bits, count, len, next: (word >> (8 * len)) as u8 }
    }
}

/// By the first byte of a packet: the outcomes of a short TNT and their number, or else none.
static SHORT_TNTS: [(u8, u8); 256] = {
    let mut table = [(0, 0); 256];
    let mut header = 4;
    while header < 256 {
        let count = (header as u8).ilog2() - 1;
        table[header] = ((header as u8 >> 1) ^ 1 << count, count as u8);
        header += 2;
    }
    table
};

/// The outcomes of some short TNTs and PADs, oldest highest, and their number.
///
/// The plain algorithm is the loop at the end, over all the bytes. But a processor fills each TNT before it starts
/// another, so nearly always all but the last are full: `1tttttt0`, with six outcomes. Those are packed at once, by
/// closing the holes between neighbours in three rounds:
///
/// ```text
/// 00aaaaaa 00bbbbbb 00cccccc 00dddddd ...   6 outcomes in every 8 bits
/// 0000aaaa aabbbbbb 0000cccc ccdddddd ...   12 in every 16
/// 00000000 aaaaaabb bbbbcccc ccdddddd ...   24 in every 32, and then 48 in 64
/// ```
#[inline(always)]
fn unpack(tnts: u64) -> (u64, u32) {
    let full_tnts = ((!tnts & (EACH_BYTE * 0x80)) | (1 << 63)).trailing_zeros() / 8;
    let in_8 = (tnts.swap_bytes() >> 1) & (EACH_BYTE * 0x3f);
    let in_16 = ((in_8 & 0xff00_ff00_ff00_ff00) >> 2) | (in_8 & 0x00ff_00ff_00ff_00ff);
    let in_32 = ((in_16 & 0xffff_0000_ffff_0000) >> 4) | (in_16 & 0x0000_ffff_0000_ffff);
    let in_64 = ((in_32 >> 32) << 24) | (in_32 & 0xffff_ffff);

    let (mut bits, mut count) = (in_64 >> (48 - 6 * full_tnts), 6 * full_tnts);
    let mut rest = tnts >> (8 * full_tnts);
    loop {
        let (more, len) = SHORT_TNTS[usize::from(rest as u8)];
        bits = bits << len | u64::from(more);
        count += u32::from(len);
        rest >>= 8;
        if rest == 0 {
            return (bits, count);
        }
    }
}
