//! Which instruction causes an event.

use unspool_flow::engine::{Needs, Straight};
use unspool_flow::{Effect, Marker};

use super::{Goal, Program};
use crate::Erratum;
use crate::signal::Anchor;

/// A straight run, and the events that its last instruction has caused. It causes at most one of each kind.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cause {
    pub(super) straight: Straight,
    /// Whether flow has gone on from it, which that of a branch cannot do until its TIP has come.
    pub(super) is_left: bool,
    caused: u8,
}

const PAGE_TABLE: u8 = 1;
const VIRTUAL_MACHINE: u8 = 2;
const SOFTWARE_WRITE: u8 = 4;
const FAR_BRANCH: u8 = 8;

impl Cause {
    pub(super) fn new(straight: &Straight) -> Cause {
        Cause { straight: *straight, is_left: false, caused: 0 }
    }

    /// Takes the event of `goal` as its own, if it can be.
    pub(super) fn claims(&mut self, goal: Goal, program: &impl Program) -> bool {
        let effect = self.straight.effect;
        let is_far = self.straight.branch_kind().is_some_and(|kind| kind.is_far());
        let (kind, fits) = match goal {
            Goal::Disable(to) => return self.disables(to, program),
            Goal::Event(Anchor::FarBranch(_)) => (FAR_BRANCH, is_far),
            Goal::Event(Anchor::Marked(marker, _)) => {
                let is_marked = effect == Effect::Marked(marker);
                match marker {
                    Marker::PageTable => (PAGE_TABLE, is_marked || is_far),
                    Marker::VirtualMachine => (VIRTUAL_MACHINE, is_marked || is_far),
                    _ => (SOFTWARE_WRITE, is_marked),
                }
            }
            _ => return false,
        };
        let fits = goal.address().map_or(fits, |address| address == self.straight.block.last());
        let claims = fits && self.caused & kind == 0;
        self.caused |= if claims { kind } else { 0 };
        claims
    }

    fn disables(&self, to: Option<u64>, program: &impl Program) -> bool {
        let straight = &self.straight;
        let leaves_range = || straight.target().is_some_and(|target| !program.traces(target));
        straight.exit.needs != Needs::Nothing
            || match to {
                Some(to) => straight.successor(true) == to,
                // Page tables that stop tracing get no PIP.
                None if straight.effect == Effect::Marked(Marker::PageTable) => self.caused == 0,
                None => program.has(Erratum::Skl014) && leaves_range(),
            }
    }
}
