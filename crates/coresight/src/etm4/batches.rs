//! The reader for a core that neither speculates nor counts cycles: batches straight from the bytes.

use unspool_flow::engine::{Batch, Outcomes, PackedOutcomes};

use super::address::{Form, History, word};
use super::header::ADDRESS;
use super::{Address, Atoms};
use crate::walker::BatchReader;

/// Up to eight packets of atoms, as they lie in the trace.
#[derive(Clone, Copy)]
pub(super) struct AtomPackets(u64);

impl AtomPackets {
    /// Those that `bytes` start with, and their number. Only one may be an Atom Format 6 packet, which has up to 24
    /// atoms, so that all fit in an [`Outcomes`].
    ///
    /// The plain algorithm takes bytes while `header >= ATOM`, and stops before the second with `header & 0x1f < 0x15`,
    /// which is Format 6. This does each test on all eight bytes at once, and leaves the answer in bit 0 of each.
    #[inline(always)]
    fn at(bytes: u64) -> (AtomPackets, usize) {
        const EACH_BYTE: u64 = u64::MAX / 0xff;
        // Bits 7 and 6 are not both set.
        let not_atoms = (!(bytes & bytes << 1) >> 7) & EACH_BYTE;
        // Adding 0x0b to the low five bits does not carry into bit 5.
        let format_6 = (!((bytes & (EACH_BYTE * 0x1f)) + EACH_BYTE * 0x0b) >> 5) & EACH_BYTE;
        let format_6_but_first = format_6 & format_6.wrapping_sub(1);
        let ends = not_atoms | format_6_but_first;
        let before_first_end = !ends & ends.wrapping_sub(1);
        (AtomPackets(bytes & before_first_end), ends.trailing_zeros() as usize / 8)
    }
}

impl PackedOutcomes for AtomPackets {
    #[inline(always)]
    fn raw(self) -> Option<u64> {
        Some(self.0)
    }

    fn unpack(self) -> Outcomes {
        let mut outcomes = Outcomes::EMPTY;
        let headers = self.0.to_le_bytes().into_iter().take_while(|&header| header != 0);
        headers.for_each(|header| Atoms::of_header(header).append_to(&mut outcomes));
        outcomes
    }
}

/// Reads Atom and Address packets as batches.
pub(super) struct FlowPackets<'a> {
    bytes: &'a [u8],
    /// Where the next batch starts.
    pub(super) start: usize,
    pub(super) addresses: History,
    /// The bits that no pointer has in the present execution state.
    foreign_bits: u64,
    /// Of the batch that was peeked.
    atoms_end: usize,
    end: usize,
    target: Option<Address>,
}

impl<'a> FlowPackets<'a> {
    pub(super) fn new(bytes: &'a [u8], addresses: History, foreign_bits: u64) -> Self {
        FlowPackets { bytes, start: 0, addresses, foreign_bits, atoms_end: 0, end: 0, target: None }
    }

    /// Finds the first of the last `left` atoms of the peeked batch: the index of its packet, and its index there.
    pub(super) fn locate_atoms(&self, left: u32) -> (usize, u32) {
        let (mut position, mut count) = (self.atoms_end, 0);
        while count < left {
            position -= 1;
            count += Atoms::of_header(self.bytes[position]).count;
        }
        (position, count - left)
    }
}

/// The Address packet that `bytes` start with and its length, unless its pointer has any of the `foreign_bits`.
#[inline(always)]
pub(super) fn address_at(bytes: &[u8], addresses: &History, foreign_bits: u64) -> Option<(Address, usize)> {
    let (&header, payload) = bytes.split_first()?;
    if header >> 4 != ADDRESS >> 4 {
        return None;
    }
    let (address, len) = addresses.read(Form::of_header(header)?, payload)?;
    (address.pointer & foreign_bits == 0).then_some((address, len + 1))
}

impl BatchReader for FlowPackets<'_> {
    type Outcomes = AtomPackets;

    const CAN_PAUSE: bool = true;

    #[inline(always)]
    fn peek(&mut self) -> Option<Batch<AtomPackets>> {
        let (outcomes, len) = AtomPackets::at(word(self.bytes.get(self.start..)?));
        if len == 0 {
            return None;
        }
        let position = self.start + len;
        let address = address_at(self.bytes.get(position..)?, &self.addresses, self.foreign_bits);
        self.atoms_end = position;
        self.end = position + address.map_or(0, |(_, len)| len);
        self.target = address.map(|(address, _)| address);
        Some(Batch { outcomes, target: self.target.map(|target| target.pointer) })
    }

    #[inline(always)]
    fn advance(&mut self) -> Option<u32> {
        self.start = self.end;
        if let Some(target) = self.target {
            self.addresses.push(target);
        }
        None
    }
}
