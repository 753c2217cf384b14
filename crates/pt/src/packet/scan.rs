//! Reading trace a word at a time.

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
