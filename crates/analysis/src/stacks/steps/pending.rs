//! Steps in the form in which they are made: a list for each of their parts, and a number for each action.

use super::digests::{Packed, Store};
use super::step::{Action, Step};
use crate::stacks::weight::Moment;

/// So many uses of each piece are copied without asking how many it has.
const USUAL: usize = 6;

/// An action, and the instruction count at which it happens.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placed {
    pub(super) position: u64,
    /// An index into a [`Store`], or with [`OWN`] into [`Pending::own`].
    action: u32,
}

const OWN: u32 = 1 << 31;

/// The steps that a job has made and not given up.
#[derive(Debug, Default)]
pub(super) struct Pending {
    pub(super) placed: Vec<Placed>,
    /// The actions that are in no store.
    own: Vec<Action>,
}

impl Pending {
    pub(super) fn push(&mut self, action: Action, position: u64) {
        self.placed.push(Placed { position, action: self.own.len() as u32 | OWN });
        self.own.push(action);
    }

    /// Adds the actions of pieces that run from `position` on, and returns where they end.
    #[inline(always)]
    pub(super) fn push_pieces(&mut self, pieces: &[Packed], mut position: u64, store: &Store) -> u64 {
        for &piece in pieces {
            let place =
                |&(before, action): &(u32, u32)| Placed { position: position + u64::from(before), action };
            let (uses, count) = (store.uses_from(piece), usize::from(piece.uses));
            match uses.first_chunk::<USUAL>() {
                Some(usual) if count <= USUAL => {
                    let len = self.placed.len() + count;
                    self.placed.extend(usual.iter().map(place));
                    self.placed.truncate(len);
                }
                _ => self.placed.extend(uses[..count].iter().map(place)),
            }
            position += u64::from(piece.instructions);
        }
        position
    }

    /// How many steps come before `position`, given that the first `count` do.
    #[inline(always)]
    pub(super) fn count_before(&self, position: u64, mut count: usize) -> usize {
        // Counting among the next few takes no branch on how many there are.
        while let Some(few) = self.placed[count..].first_chunk::<3>() {
            let more = few.iter().filter(|step| step.position < position).count();
            count += more;
            if more < few.len() {
                return count;
            }
        }
        count + self.placed[count..].iter().filter(|step| step.position < position).count()
    }

    pub(super) fn last_action<'a>(&'a self, store: &'a Store) -> Option<&'a Action> {
        self.placed.last().map(|step| action(store.actions(), &self.own, step.action))
    }

    /// Those steps for which there are times, cycles and stamps.
    #[inline]
    pub(super) fn first<'a>(
        &'a self,
        count: usize,
        [times, cycles, stamps]: [&'a [u64]; 3],
        store: &'a Store,
    ) -> Steps<'a> {
        let (placed, actions, own) = (&self.placed[..count], store.actions(), &self.own[..]);
        Steps {
            placed,
            times: &times[..count],
            cycles: &cycles[..count],
            stamps: &stamps[..count],
            actions,
            own,
        }
    }

    /// Drops the first `count` steps.
    #[inline]
    pub(super) fn forget(&mut self, count: usize) {
        self.placed.drain(..count);
        if !self.own.is_empty() {
            self.keep_actions(&[]);
        }
    }

    /// Keeps the steps' own actions alone, and makes own ones of those in `stored`. The steps can then do without that.
    pub(super) fn keep_actions(&mut self, stored: &[Action]) {
        let earlier = self.own.len();
        for step in self.placed.iter_mut().filter(|step| step.action & OWN != 0 || !stored.is_empty()) {
            self.own.push(*action(stored, &self.own, step.action));
            step.action = (self.own.len() - earlier - 1) as u32 | OWN;
        }
        self.own.drain(..earlier);
    }
}

#[inline(always)]
fn action<'a>(stored: &'a [Action], own: &'a [Action], index: u32) -> &'a Action {
    stored.get(index as usize).unwrap_or_else(|| &own[(index & !OWN) as usize])
}

/// Steps whose moments are final.
#[derive(Clone, Copy)]
pub(in crate::stacks) struct Steps<'a> {
    placed: &'a [Placed],
    times: &'a [u64],
    cycles: &'a [u64],
    stamps: &'a [u64],
    actions: &'a [Action],
    own: &'a [Action],
}

impl<'a> Steps<'a> {
    /// Those from the one at `start` on.
    #[inline(always)]
    pub(in crate::stacks) fn from(self, start: usize) -> Steps<'a> {
        let placed = &self.placed[start..];
        let part = |values: &'a [u64]| &values[start..][..placed.len()];
        Steps {
            placed,
            times: part(self.times),
            cycles: part(self.cycles),
            stamps: part(self.stamps),
            ..self
        }
    }

    #[inline(always)]
    pub(in crate::stacks) fn len(self) -> usize {
        self.placed.len()
    }

    /// Whether any has cycles.
    pub(in crate::stacks) fn has_cycles(self) -> bool {
        self.cycles.last().is_some_and(|&cycles| cycles > 0)
    }

    /// The action of one, if that is the action of a block. Those of events are not.
    #[inline(always)]
    pub(in crate::stacks) fn stored_action(self, index: usize) -> Option<&'a Action> {
        self.actions.get(self.placed[index].action as usize)
    }

    /// The moment of one, which has no cycles without `CYCLES`.
    #[inline(always)]
    pub(in crate::stacks) fn moment<const CYCLES: bool>(self, index: usize) -> Moment {
        Moment {
            instructions: self.placed[index].position,
            time: self.times[index],
            stamp: self.stamps[index],
            cycles: if CYCLES { self.cycles[index] } else { 0 },
        }
    }

    #[inline(always)]
    pub(in crate::stacks) fn get(self, index: usize) -> Step {
        Step {
            action: *action(self.actions, self.own, self.placed[index].action),
            at: self.moment::<true>(index),
        }
    }

    #[inline(always)]
    pub(in crate::stacks) fn iter(self) -> impl ExactSizeIterator<Item = Step> {
        let steps = self.from(0);
        (0..steps.len()).map(move |index| steps.get(index))
    }
}
