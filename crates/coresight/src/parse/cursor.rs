//! Reading the fields that the packets of several protocols are made of.

/// Why bytes give no packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Incomplete,
    Bad,
}

/// A place in the bytes of one packet.
pub(crate) struct Cursor<'a> {
    bytes: &'a [u8],
    used: usize,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Cursor<'a> {
        Cursor { bytes, used: 0 }
    }

    pub(crate) fn used(&self) -> usize {
        self.used
    }

    /// The bytes that are not yet read.
    pub(crate) fn rest(&self) -> &'a [u8] {
        &self.bytes[self.used..]
    }

    /// Passes over so many of [`Cursor::rest`].
    pub(crate) fn skip(&mut self, len: usize) {
        self.used += len;
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8, Fault> {
        let byte = *self.bytes.get(self.used).ok_or(Fault::Incomplete)?;
        self.used += 1;
        Ok(byte)
    }

    pub(crate) fn little_endian(&mut self, len: usize) -> Result<u64, Fault> {
        (0..len).try_fold(0, |value, index| Ok(value | u64::from(self.byte()?) << (index * 8)))
    }

    /// Reads a number in bytes of seven bits and a continuation bit, and gives it with its width in bits.
    /// The byte that can complete `max_width` bits is the last, and may use all eight.
    #[inline]
    pub(crate) fn continued(&mut self, max_width: u32) -> Result<(u64, u32), Fault> {
        let (mut value, mut width) = (0, 0);
        while max_width - width > 8 {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << width;
            width += 7;
            if byte & 0x80 == 0 {
                return Ok((value, width));
            }
        }
        Ok(((value | u64::from(self.byte()?) << width) & low_bits(max_width), max_width))
    }

    /// As [`Cursor::continued`], where the continuation bit of even the longest form must be clear.
    #[inline]
    pub(crate) fn continued_strictly(&mut self, max_width: u32) -> Result<(u64, u32), Fault> {
        let (bits, width) = self.continued(max_width + 1)?;
        if bits >> max_width != 0 { Err(Fault::Bad) } else { Ok((bits, width.min(max_width))) }
    }

    /// The rest of an alignment sync. Its zeros can be too few, if a packet that was cut short has taken some.
    pub(crate) fn end_of_sync(&mut self) -> Result<(), Fault> {
        loop {
            match self.byte()? {
                0x00 => {}
                0x80 => return Ok(()),
                _ => return Err(Fault::Bad),
            }
        }
    }
}

/// A value of which packets give only the low bits that changed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Compressed {
    value: u64,
    known_width: u32,
}

impl Compressed {
    /// Replaces the low `width` bits, and gives the value with 0 for any bit that is still unknown.
    pub(crate) fn update(&mut self, bits: u64, width: u32) -> u64 {
        self.value = self.value & !low_bits(width) | bits;
        self.known_width = self.known_width.max(width);
        self.value
    }

    /// The value, once a packet has given `width` bits of it.
    pub(crate) fn known(&self, width: u32) -> Option<u64> {
        (self.known_width >= width).then_some(self.value)
    }
}

fn low_bits(width: u32) -> u64 {
    !u64::MAX.unbounded_shl(width)
}

/// Each bit of the value is the XOR of the code's bits from there up. Doubling the shift does all 64 in six rounds.
pub(crate) fn from_gray(code: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(code, |value, shift| value ^ value >> shift)
}
