//! Elements that wait to be committed or cancelled.
//!
//! A trace unit may be TRCIDR8.MAXSPEC P0 elements ahead of what is certain (Arm IHI 0064, the Commit, Cancel,
//! Mispredict and Discard elements).

use std::collections::VecDeque;

use super::Atoms;
use super::element::Element;
use super::features::MAX_SPECULATION;
use crate::walker::{MAX_TOKENS, Token};

/// Bounds what damaged trace can pile up behind an element that is never committed.
const MAX_ENTRIES: usize = 4096;
/// With more entries than this, they are not made tokens. So tokens never stand for [`MAX_ENTRIES`].
const MAX_LENT: usize = 256;
const _: () = assert!(MAX_LENT + MAX_TOKENS + MAX_SPECULATION as usize + 1 < MAX_ENTRIES);

#[derive(Clone, Copy, Debug)]
struct Entry {
    offset: u64,
    element: Element,
    is_p0: bool,
}

/// A packet speaks of more speculative elements than there are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Overrun;

#[derive(Debug, Default)]
pub(super) struct Speculation {
    max_depth: u32,
    entries: VecDeque<Entry>,
    /// The uncommitted P0 elements among the entries.
    depth: u32,
    /// The uncommitted P0 elements from before decoding began. They are older than all entries.
    unseen: u32,
    /// The committed P0 elements among the entries, which are the oldest.
    committed: u32,
}

impl Speculation {
    pub(super) fn new(max_depth: u32) -> Speculation {
        Speculation { max_depth, ..Speculation::default() }
    }

    /// Takes over the memory of `old`.
    pub(super) fn reuse(&mut self, mut old: Speculation) {
        old.entries.clear();
        self.entries = old.entries;
    }

    /// Adds an element. A core that is at its greatest depth commits the oldest without saying so.
    pub(super) fn push(&mut self, offset: u64, element: Element, is_p0: bool) {
        self.entries.push_back(Entry { offset, element, is_p0 });
        self.depth += u32::from(is_p0);
        if self.depth + self.unseen > self.max_depth || self.entries.len() > MAX_ENTRIES {
            self.commit_up_to(1);
        }
    }

    /// The trace states the depth.
    pub(super) fn set_depth(&mut self, depth: u32) {
        let depth = depth.min(self.max_depth);
        self.commit_up_to((self.depth + self.unseen).saturating_sub(depth));
        self.unseen = depth - self.depth;
    }

    pub(super) fn commit(&mut self, count: u32) -> Result<(), Overrun> {
        if self.commit_up_to(count) == count { Ok(()) } else { Err(Overrun) }
    }

    pub(super) fn commit_all(&mut self) {
        self.commit_up_to(u32::MAX);
    }

    fn commit_up_to(&mut self, count: u32) -> u32 {
        let unseen = count.min(self.unseen);
        let seen = (count - unseen).min(self.depth);
        self.unseen -= unseen;
        self.depth -= seen;
        self.committed += seen;
        unseen + seen
    }

    /// Withdraws the newest `count` P0 elements, and what depends on them.
    pub(super) fn cancel(&mut self, count: u32) -> Result<(), Overrun> {
        let (mut left, mut first) = (count, self.entries.len());
        while left > 0 && first > 0 {
            first -= 1;
            left -= u32::from(self.entries[first].is_p0);
        }
        self.remove_from(first, |element| !element.outlives_speculation());
        self.depth -= count - left;
        let unseen = self.unseen;
        self.unseen = unseen.saturating_sub(left);
        if left <= unseen { Ok(()) } else { Err(Overrun) }
    }

    /// Withdraws all that is not committed.
    pub(super) fn discard(&mut self) {
        self.remove_from(0, |element| !element.outlives_speculation());
        self.depth = 0;
        self.unseen = 0;
    }

    /// Inverts the newest atom, which voids the addresses after it.
    pub(super) fn mispredict(&mut self) -> Result<(), Overrun> {
        let newest = self.entries.iter().rposition(|entry| matches!(entry.element, Element::Atom(_)));
        match newest.map(|index| &mut self.entries[index].element) {
            Some(Element::Atom(taken)) => *taken = !*taken,
            _ if self.unseen == 0 => return Err(Overrun),
            _ => {}
        }
        let first = newest.unwrap_or(0);
        for entry in self.entries.range_mut(first..) {
            if let Element::Address(_, Some(context)) = entry.element {
                entry.element = Element::Context(context);
            }
        }
        self.remove_from(first, |element| matches!(element, Element::Address(..)));
        Ok(())
    }

    /// The oldest element and its offset, if nothing can withdraw it any more. All such must be taken before
    /// anything is withdrawn.
    pub(super) fn take_committed(&mut self) -> Option<(u64, Element)> {
        let oldest = *self.entries.front()?;
        if self.committed == 0 && (oldest.is_p0 || self.unseen > 0) {
            return None;
        }
        self.committed -= u32::from(oldest.is_p0);
        self.entries.pop_front();
        Some((oldest.offset, oldest.element))
    }

    /// Empties the queue into `tokens` and gives its depth, if it holds only atoms, and addresses with none of the
    /// `foreign_bits`.
    pub(super) fn lend(&mut self, tokens: &mut Vec<Token>, foreign_bits: u64) -> Option<u32> {
        if self.unseen > 0 || self.entries.len() > MAX_LENT {
            return None;
        }
        tokens.clear();
        for &Entry { offset, element, .. } in &self.entries {
            let empty = Token { offset, ..Token::default() };
            tokens.push(match element {
                Element::Atom(taken) => Token { bits: taken.into(), count: 1, ..empty },
                Element::Address(target, None) if target.pointer() & foreign_bits == 0 => {
                    Token { target: Some(target), ..empty }
                }
                _ => return None,
            });
        }
        self.entries.clear();
        Some(std::mem::take(&mut self.depth))
    }

    /// Adds tokens that are not committed.
    pub(super) fn take_back(&mut self, tokens: &[Token]) {
        for &Token { offset, bits, count, target, .. } in tokens {
            Atoms::new(bits, count).iter().for_each(|taken| self.push(offset, Element::Atom(taken), true));
            if let Some(target) = target {
                self.push(offset, Element::Address(target, None), false);
            }
        }
    }

    fn remove_from(&mut self, first: usize, unwanted: impl Fn(&Element) -> bool) {
        let mut kept = first;
        for index in first..self.entries.len() {
            if !unwanted(&self.entries[index].element) {
                self.entries.swap(kept, index);
                kept += 1;
            }
        }
        self.entries.truncate(kept);
    }
}
