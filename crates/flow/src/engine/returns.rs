//! The processor's stack of return addresses, which lets a trace leave out the targets of returns.

use std::hint::select_unpredictable;

/// Holds the newest [`ReturnStack::DEPTH`] addresses, and drops the oldest.
///
/// That is the stack of the Intel SDM, volume 3C, "Indirect Transfer Compression for Returns (RET)". Arm's trace units
/// have shallower ones, for which a deeper one gives the same results.
#[derive(Clone, Debug)]
pub struct ReturnStack {
    /// [`ReturnStack::NO_ADDRESS`] marks the bottom, so there is no length to keep. There is room on either side, so
    /// that a path can read and write all its slots without asking how many it uses.
    slots: [u64; SLOTS],
    /// From [`LOWEST`] to [`HIGHEST`].
    top: u8,
}

/// How many addresses a path can return to that were on the stack at its start.
pub(super) const CALLERS: usize = 5;
/// How many open calls a path's entry has room for.
pub(super) const INLINE_PUSHES: usize = 6;
/// Open calls that one path may hold; well under the depth of the stack.
pub(super) const MAX_PUSHES: usize = 24;

const SLOTS: usize = 256 + CALLERS + INLINE_PUSHES;
const LOWEST: u8 = ReturnStack::DEPTH as u8;
const HIGHEST: u8 = u8::MAX - MAX_PUSHES as u8;

/// What a cached path needs of the stack, and what it does to it.
///
/// The plain way is to replay each pop and push. Their net effect is some pops and then some pushes, and the loss of
/// the oldest addresses when the path was at its deepest.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed(2))]
pub(super) struct StackEffect {
    /// What the stack must hold, newest first.
    callers: [u64; CALLERS],
    /// The first of the addresses that it pushes.
    pushed: [u64; INLINE_PUSHES],
    /// How many of `callers` matter.
    known: u8,
    // These are distances from the top at its start, modulo 256.
    /// Where its first open call goes.
    first: u8,
    /// Where the top ends.
    top: u8,
    /// The slot that falls off the bottom at its deepest call.
    dropped: u8,
}

impl StackEffect {
    /// For a path that has read the newest `known` addresses of `stack` and popped `pops`, leaves the calls `pushed`
    /// open, and gets `peak` above its start.
    #[inline]
    pub(super) fn new(stack: &ReturnStack, known: u8, pops: u8, pushed: &[u64], peak: u8) -> StackEffect {
        StackEffect {
            callers: std::array::from_fn(|depth| stack.peek(depth)),
            pushed: std::array::from_fn(|index| pushed.get(index).copied().unwrap_or(0)),
            known,
            first: 1u8.wrapping_sub(pops),
            top: (pushed.len() as u8).wrapping_sub(pops),
            dropped: peak.wrapping_sub(ReturnStack::DEPTH as u8),
        }
    }
}

impl ReturnStack {
    /// How many addresses it holds.
    pub const DEPTH: usize = 64;
    /// Stands for the top of an empty stack. No code runs there.
    pub(super) const NO_ADDRESS: u64 = u64::MAX;

    /// An empty stack.
    pub fn new() -> ReturnStack {
        ReturnStack { slots: [Self::NO_ADDRESS; SLOTS], top: LOWEST }
    }

    /// Empties it.
    #[inline]
    pub fn clear(&mut self) {
        self.top = LOWEST;
        self.slots[slot(LOWEST)] = Self::NO_ADDRESS;
    }

    /// Adds an address.
    #[inline]
    pub fn push(&mut self, address: u64) {
        self.top += 1;
        self.slots[slot(self.top)] = address;
        self.slots[slot(self.top - LOWEST)] = Self::NO_ADDRESS;
        self.keep_room();
    }

    /// Removes the newest address.
    #[inline]
    pub fn pop(&mut self) -> Option<u64> {
        let address = Some(self.peek(0)).filter(|&address| address != Self::NO_ADDRESS)?;
        self.top -= 1;
        Some(address)
    }

    /// The address beneath `depth` newer ones, of which none may be the bottom. `depth` is less than [`CALLERS`].
    #[inline(always)]
    pub(super) fn peek(&self, depth: usize) -> u64 {
        self.slots[slot(self.top) - depth]
    }

    /// Whether it holds the callers that a path returns to.
    ///
    /// The plain algorithm compares `known` addresses. That number is unpredictable, so this finds
    /// the first of all that differs.
    #[inline(always)]
    pub(super) fn fits(&self, effect: &StackEffect) -> bool {
        let same = (0..CALLERS).rev().fold(CALLERS, |same, depth| {
            select_unpredictable({ effect.callers }[depth] == self.peek(depth), same, depth)
        });
        same >= effect.known.into()
    }

    /// Does all that a path does, which has the open calls `more` beyond those in its effect.
    #[inline(always)]
    pub(super) fn apply(&mut self, effect: &StackEffect, more: &[u64]) {
        let first = slot(self.top.wrapping_add(effect.first));
        self.slots[first..][..INLINE_PUSHES].copy_from_slice(&{ effect.pushed });
        for (slot, &address) in self.slots[first + INLINE_PUSHES..].iter_mut().zip(more) {
            *slot = address;
        }
        self.slots[slot(self.top.wrapping_add(effect.dropped))] = Self::NO_ADDRESS;
        self.top = self.top.wrapping_add(effect.top);
        self.keep_room();
    }

    #[inline(always)]
    fn keep_room(&mut self) {
        if self.top > HIGHEST {
            self.move_down();
        }
    }

    #[cold]
    fn move_down(&mut self) {
        self.slots.copy_within(slot(self.top - LOWEST)..=slot(self.top), slot(LOWEST));
        self.top = 2 * LOWEST;
    }
}

#[inline(always)]
fn slot(level: u8) -> usize {
    usize::from(level) + CALLERS
}

impl Default for ReturnStack {
    fn default() -> ReturnStack {
        ReturnStack::new()
    }
}
