//! Reading the commonest packets a word at a time, with no branch on what they hold.

use std::hint::select_unpredictable;

use super::{IP_OPCODE_MASK, TIP_PGE};

#[inline(always)]
pub(crate) fn word(bytes: &[u8]) -> u64 {
    bytes.first_chunk().map_or(0, |&word| u64::from_le_bytes(word))
}

/// How many PADs the bytes start with, up to 16.
#[inline(always)]
pub(crate) fn pads(bytes: &[u8]) -> usize {
    bytes.first_chunk().map_or(0, |&words| u128::from_le_bytes(words).trailing_zeros() as usize / 8)
}

/// How many PADs the bytes start with, but for a few at their very end.
#[inline(always)]
pub(crate) fn all_pads(bytes: &[u8]) -> usize {
    let mut count = 0;
    loop {
        let more = pads(&bytes[count..]);
        count += more;
        if more < 16 {
            return count;
        }
    }
}

/// The address and the length of an IP packet, unless its address is suppressed or of a reserved form.
///
/// [`LastIp::update`](crate::LastIp::update) is the plain algorithm. Here a table replaces its unpredictable branch.
#[inline(always)]
pub(crate) fn ip(packet: &[u8], last_ip: u64) -> Option<(u64, usize)> {
    const LOW_48: u64 = (1 << 48) - 1;
    /// By IPBytes: the bits that the packet gives, and its length.
    static FORMS: [(u64, usize); 8] =
        [(0, 0), (0xffff, 3), (0xffff_ffff, 5), (LOW_48, 7), (LOW_48, 7), (0, 0), (u64::MAX, 9), (0, 0)];
    let (form, payload) = (usize::from(packet[0] >> 5), word(&packet[1..]));
    let (mask, len) = FORMS[form];
    let high = select_unpredictable(form == 3, ((payload << 16) as i64 >> 16) as u64, last_ip);
    (len > 0).then_some(((high & !mask) | (payload & mask), len))
}

/// The address of the TIP.PGE that `bytes` start with, and its length with the PADs on either side.
#[inline(always)]
pub(crate) fn enable(bytes: &[u8], last_ip: u64) -> Option<(u64, usize)> {
    let window = bytes.first_chunk::<48>()?;
    let before = pads(window);
    if window[before] & IP_OPCODE_MASK != TIP_PGE {
        return None;
    }
    let (address, len) = ip(&window[before..], last_ip)?;
    Some((address, before + len + word(&window[before + len..]).trailing_zeros() as usize / 8))
}
