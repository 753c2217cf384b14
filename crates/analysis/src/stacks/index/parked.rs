//! The stacks that wait for flow to come back: those of fibers, goroutines and RTOS tasks.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::stack::Stack;
use crate::stacks::frame::Frame;

/// Past so many stacks, the one that has waited longest is given up.
const MAX_PARKED: usize = 1 << 16;
/// A stack is resumed in one of so many of its innermost links. The others are a scheduler's.
const MAX_LINKS: usize = 32;
/// How many unlike stacks that wait at one address are told apart.
const MAX_KINDS: usize = 256;

pub(super) struct Parked {
    pub(super) ticket: u64,
    pub(super) stack: Stack,
    pub(super) frames: Vec<Frame>,
    pub(super) checkpoint: u32,
    /// The edit that left it.
    pub(super) edit: usize,
    /// Whether an exception stopped it, and not a call.
    is_interrupted: bool,
    keys: Vec<Key>,
}

/// A place at which a parked stack can go on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Resumption {
    /// Counts up with each stack that is parked.
    pub(super) ticket: u64,
    /// How many of its frames stay.
    pub(super) depth: usize,
    /// Equal for stacks whose frames that stay are alike.
    pub(super) kind: u64,
}

/// The address space, the address, the kind and the ticket.
type Key = (u64, u64, u64, u64);

#[derive(Default)]
pub(super) struct ParkedStacks {
    stacks: BTreeMap<u64, Parked>,
    depths: BTreeMap<Key, usize>,
    next_ticket: u64,
}

impl ParkedStacks {
    /// `interrupted_at` is where its innermost frame stopped, if that was not at a call. Gives its ticket.
    pub(super) fn park(
        &mut self,
        space: u64,
        stack: Stack,
        frames: Vec<Frame>,
        interrupted_at: Option<u64>,
        checkpoint: u32,
        edit: usize,
    ) -> u64 {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        let mut places = Vec::new();
        let mut kind = 0;
        for (depth, frame) in frames.iter().enumerate().filter(|(_, frame)| frame.link_depth == 0) {
            places.extend(frame.link.return_to.map(|address| (address, kind, depth)));
            kind = next_kind(kind, frame);
        }
        places.extend(interrupted_at.map(|address| (address, kind, frames.len())));
        let mut keys = Vec::new();
        for (address, kind, depth) in places.into_iter().rev().take(MAX_LINKS) {
            keys.push((space, address, kind, ticket));
            self.depths.insert((space, address, kind, ticket), depth);
        }
        let is_interrupted = interrupted_at.is_some();
        self.stacks.insert(ticket, Parked { ticket, stack, frames, checkpoint, edit, is_interrupted, keys });
        if self.stacks.len() > MAX_PARKED
            && let Some(&oldest) = self.stacks.keys().next()
        {
            self.take(oldest);
        }
        ticket
    }

    /// Of each kind of stack that waits at an address, the one that has waited longest.
    pub(super) fn waiting_at(&self, space: u64, address: u64) -> impl Iterator<Item = Resumption> {
        let first_from = move |kind| {
            let (&(_, _, kind, ticket), &depth) =
                self.depths.range((space, address, kind, 0)..=(space, address, u64::MAX, u64::MAX)).next()?;
            Some(Resumption { ticket, depth, kind })
        };
        std::iter::successors(first_from(0), move |last| first_from(last.kind.checked_add(1)?))
            .take(MAX_KINDS)
    }

    /// The places at which one stack waits at an address, if it is still parked.
    pub(super) fn one_waiting_at(&self, ticket: u64, address: u64) -> impl Iterator<Item = Resumption> {
        let keys = self.stacks.get(&ticket).into_iter().flat_map(|parked| &parked.keys);
        keys.filter(move |key| key.1 == address).map(move |key| Resumption {
            ticket,
            depth: self.depths[key],
            kind: key.2,
        })
    }

    /// Whether an exception stopped a stack, and it would go on elsewhere than there.
    pub(super) fn would_unwind(&self, resumption: Resumption) -> bool {
        let parked = &self.stacks[&resumption.ticket];
        parked.is_interrupted && resumption.depth < parked.frames.len()
    }

    pub(super) fn is_native(&self, ticket: u64) -> bool {
        self.stacks[&ticket].stack.is_native
    }

    pub(super) fn frames(&self, ticket: u64) -> &[Frame] {
        &self.stacks[&ticket].frames
    }

    /// Any stack of an address space that could go on.
    pub(super) fn take_any(&mut self, space: u64) -> Option<Parked> {
        let (&(.., ticket), _) =
            self.depths.range((space, 0, 0, 0)..).next().filter(|(key, _)| key.0 == space)?;
        Some(self.take(ticket))
    }

    pub(super) fn take(&mut self, ticket: u64) -> Parked {
        let parked = self.stacks.remove(&ticket).expect("a ticket is used once");
        for key in &parked.keys {
            self.depths.remove(key);
        }
        parked
    }
}

/// The [`Resumption::kind`] of some frames.
pub(super) fn kind_of(frames: &[Frame]) -> u64 {
    frames.iter().filter(|frame| frame.link_depth == 0).fold(0, next_kind)
}

fn next_kind(kind: u64, frame: &Frame) -> u64 {
    FixedState::default().hash_one((kind, frame.link.return_to))
}
