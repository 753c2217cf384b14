//! Makes tokens of Atom and Address packets, and resolves the speculation and cycle counts among them.
//!
//! The rules are those of [`Speculation`](super::speculation::Speculation), for a queue that holds only atoms and
//! addresses. Any packet that breaks them is left to that.

use super::batches::address_at;
use super::features::Features;
use super::header::*;
use super::parser::{RetainedState, resolution};
use super::{Atoms, Packet};
use crate::parse::Cursor;
use crate::walker::{MAX_TOKENS, Token};

pub(super) struct Tokeniser<'a> {
    pub(super) features: &'a Features,
    pub(super) tokens: &'a mut Vec<Token>,
    /// How many of the newest atoms are not committed.
    pub(super) depth: u32,
    /// The bits that no pointer has in the present execution state.
    pub(super) foreign_bits: u64,
    /// The sum of the cycle counts, if the sink wants no time. Otherwise each becomes a token.
    pub(super) untimed_cycles: Option<u64>,
    /// Whether a packet has committed or withdrawn anything.
    pub(super) has_resolved: bool,
}

impl Tokeniser<'_> {
    /// Takes the packets that `bytes` start with, which lie at `start`, and returns how many bytes those have.
    #[inline]
    pub(super) fn read(&mut self, bytes: &[u8], start: u64, retained: &mut RetainedState) -> usize {
        let limit = self.tokens.len() + MAX_TOKENS;
        let (mut position, mut addresses) = (0, retained.addresses);
        while let Some(&header) = bytes.get(position)
            && self.tokens.len() < limit
        {
            let offset = start + position as u64;
            if header >= ATOM {
                self.atoms(Atoms::of_header(header), offset);
                position += 1;
            } else if header >= ADDRESS {
                let Some((address, len)) = address_at(&bytes[position..], &addresses, self.foreign_bits)
                else {
                    break;
                };
                addresses.push(address);
                self.tokens.push(Token { offset, target: Some(address.target(len)), ..Token::default() });
                position += len;
            } else {
                let mut cursor = Cursor::new(&bytes[position + 1..]);
                let packet = resolution(header, &mut cursor, self.features, retained.threshold);
                if packet.ok().and_then(|packet| self.resolve(packet, offset)).is_none() {
                    break;
                }
                position += 1 + cursor.used();
            }
        }
        retained.addresses = addresses;
        position
    }

    #[inline(always)]
    fn atoms(&mut self, Atoms { bits, count }: Atoms, offset: u64) {
        self.tokens.push(Token { offset, bits, count, ..Token::default() });
        self.depth = self.depth_with(count);
    }

    /// A core that is at its greatest depth commits the oldest without saying so.
    #[inline(always)]
    fn depth_with(&self, atoms: u32) -> u32 {
        (self.depth + atoms).min(self.features.max_speculation)
    }

    /// Acts on a packet, or else does nothing and gives `None`.
    #[inline(always)]
    fn resolve(&mut self, packet: Packet, offset: u64) -> Option<()> {
        match packet {
            Packet::Commit(count) => self.commit(count)?,
            Packet::CycleCount { cycles, commit } => {
                self.commit(commit)?;
                match &mut self.untimed_cycles {
                    Some(sum) => *sum = sum.wrapping_add(cycles.unwrap_or(0).into()),
                    None if cycles.is_some() => {
                        let committed = self.split_committed();
                        self.tokens.insert(committed, Token { offset, cycles, ..Token::default() });
                    }
                    None => {}
                }
            }
            Packet::Cancel { atoms, count, mispredict } => {
                let depth = self.depth_with(atoms.count).checked_sub(count)?;
                if mispredict && depth == 0 {
                    return None;
                }
                if atoms.count > 0 {
                    self.atoms(atoms, offset);
                }
                self.cancel(count);
                if mispredict {
                    self.mispredict();
                }
                self.depth = depth;
            }
            _ => return None,
        }
        self.has_resolved |= packet.resolves_speculation();
        Some(())
    }

    #[inline(always)]
    fn commit(&mut self, count: u32) -> Option<()> {
        // A core that does not speculate may still say that it commits.
        if self.features.max_speculation > 0 {
            self.depth = self.depth.checked_sub(count)?;
        }
        Some(())
    }

    /// Withdraws the newest `count` atoms, and the addresses after them.
    fn cancel(&mut self, mut count: u32) {
        while count > 0
            && let Some(newest) = self.tokens.last_mut()
        {
            count -= newest.split_off(count.min(newest.count)).count;
            if newest.count == 0 {
                self.tokens.pop();
            }
        }
    }

    /// Inverts the newest atom, which voids the addresses after it.
    fn mispredict(&mut self) {
        while self.tokens.pop_if(|newest| newest.count == 0).is_some() {}
        if let Some(newest) = self.tokens.last_mut() {
            newest.bits ^= 1;
        }
    }

    /// Makes the oldest speculative atom start a token, and returns how many tokens come before it.
    pub(super) fn split_committed(&mut self) -> usize {
        let (mut index, mut left) = (self.tokens.len(), self.depth);
        while left > 0 {
            let token = &mut self.tokens[index - 1];
            if token.count > left {
                let speculative = token.split_off(left);
                self.tokens.insert(index, speculative);
                break;
            }
            left -= token.count;
            index -= 1;
        }
        index
    }
}
