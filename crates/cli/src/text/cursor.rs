//! Writing into room that is already there, for listings that are too long for `fmt` or even for a growing `Vec`.
//!
//! Short texts are copied whole from arrays of a fixed size, which takes no call of `memcpy`. What follows then
//! overwrites the surplus.

use std::io::{self, Write};

/// Enough for all numbers, words and blanks of a line, and for the surplus of the last copy.
const FIXED_ROOM: usize = 1024;
const SHORT: usize = 48;
const EIGHT_DIGITS: u64 = 100_000_000;

/// Lines that have yet to be written out.
#[derive(Default)]
pub(crate) struct Batch {
    room: Vec<u8>,
    len: usize,
}

impl Batch {
    /// `snippets` is the length of all [`Snippet`]s that `write` puts.
    #[inline(always)]
    pub(crate) fn append(&mut self, snippets: usize, write: impl FnOnce(&mut Cursor<'_>)) {
        let needed = self.len + snippets + FIXED_ROOM;
        if self.room.len() < needed {
            self.room.resize(needed, 0);
        }
        let mut cursor = Cursor::new(&mut self.room[self.len..]);
        write(&mut cursor);
        self.len += cursor.len;
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn write_to(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.room[..std::mem::take(&mut self.len)])
    }
}

/// A text that many lines have.
#[derive(Clone)]
pub(crate) struct Snippet {
    start: [u8; SHORT],
    whole: Box<[u8]>,
}

impl Snippet {
    pub(crate) fn new(text: impl AsRef<[u8]>) -> Snippet {
        let text = text.as_ref();
        Snippet { start: std::array::from_fn(|at| text.get(at).copied().unwrap_or(0)), whole: text.into() }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.whole.len()
    }
}

pub(crate) struct Cursor<'a> {
    room: &'a mut [u8],
    len: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub(super) fn new(room: &'a mut [u8]) -> Self {
        Cursor { room, len: 0 }
    }

    #[inline(always)]
    pub(super) fn written(self) -> &'a [u8] {
        &self.room[..self.len]
    }

    #[inline(always)]
    pub(crate) fn put(&mut self, text: &str) -> &mut Self {
        self.put_first(text.as_bytes(), text.len())
    }

    /// The first `count` of `bytes`.
    #[inline(always)]
    pub(crate) fn put_first(&mut self, bytes: &[u8], count: usize) -> &mut Self {
        self.room[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += count;
        self
    }

    #[inline(always)]
    pub(crate) fn snippet(&mut self, snippet: &Snippet) -> &mut Self {
        match snippet.len() {
            len @ ..=SHORT => self.put_first(&snippet.start, len),
            len => self.put_first(&snippet.whole, len),
        }
    }

    #[inline(always)]
    pub(crate) fn decimal(&mut self, value: u64) -> &mut Self {
        if value < EIGHT_DIGITS {
            let (digits, count) = significant_digits(value);
            return self.put_first(&digits, count);
        }
        let (high, low) = (value / EIGHT_DIGITS, value % EIGHT_DIGITS);
        if high < EIGHT_DIGITS {
            let (digits, count) = significant_digits(high);
            self.put_first(&digits, count);
        } else {
            self.put(itoa::Buffer::new().format(high));
        }
        self.digits(low, 8)
    }

    /// With leading zeros. `value` has no more than `count` digits, and those are 8 at most.
    #[inline(always)]
    pub(crate) fn digits(&mut self, value: u64, count: usize) -> &mut Self {
        self.put_first(&as_text(eight_digits(value) >> (8 * (8 - count))), count)
    }

    /// At the end of a column of up to 16 characters, and after one space at least.
    #[inline(always)]
    pub(crate) fn right_aligned(&mut self, width: usize, value: u64) -> &mut Self {
        let blanks = |digits: usize| width.saturating_sub(digits).max(1);
        if value < EIGHT_DIGITS {
            let (digits, count) = significant_digits(value);
            self.put_first(&[b' '; 16], blanks(count)).put_first(&digits, count)
        } else {
            self.put_first(&[b' '; 16], blanks(value.ilog10() as usize + 1)).decimal(value)
        }
    }
}

/// A digit in each byte, the first in the lowest. This splits 12345678 into 1234 and 5678, both of those into 12, 34, 56
/// and 78, and all four of those again. Each multiplication and shift divides every part, by 100 and then by 10.
#[inline(always)]
fn eight_digits(value: u64) -> u64 {
    let fours = (value / 10_000) | (value % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x0000_007f_0000_007f;
    let twos = hundreds | (fours - 100 * hundreds) << 16;
    let tens = (twos * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (twos - 10 * tens) << 8
}

/// Those of a value with up to eight, and their number.
#[inline(always)]
fn significant_digits(value: u64) -> ([u8; 8], usize) {
    let digits = eight_digits(value);
    // The last digit stays, even if it is 0.
    let zeros = (digits | 1 << 56).trailing_zeros() / 8;
    (as_text(digits >> (8 * zeros)), 8 - zeros as usize)
}

#[inline(always)]
fn as_text(digits: u64) -> [u8; 8] {
    (digits | u64::from_le_bytes([b'0'; 8])).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_those_of_format() {
        let edges = (0..20).flat_map(|power| [10_u64.pow(power) - 1, 10_u64.pow(power)]);
        for value in (0..10_000).map(|half| half * 10_001).chain(edges).chain([u64::MAX]) {
            let mut room = [0; 80];
            let mut cursor = Cursor::new(&mut room);
            cursor.decimal(value).right_aligned(10, value).digits(value % 1000, 3);
            assert_eq!(cursor.written(), format!("{value} {value:>9}{:03}", value % 1000).as_bytes());
        }
    }
}
