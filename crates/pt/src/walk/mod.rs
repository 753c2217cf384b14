//! Which instructions a trace says ran, and between which of them each event falls.
//!
//! A [`Walk`] takes one straight run at a time towards a [`Goal`], and keeps no code. So the caller sets the pace:
//! [`Decoder`](crate::Decoder) runs on to the goal and turns a [`Fault`] into a gap, while the libipt layer comes
//! back for each block or instruction and turns it into an error code. This module serves unspool's own crates, and
//! changes with them in any release.

mod cause;
mod events;
mod goal;
mod rules;

use std::hint::select_unpredictable;

use unspool_flow::Block;
use unspool_flow::engine::{Exit, Needs, ReturnStack, Straight, WalkGuard};

use self::cause::Cause;
pub use self::goal::Goal;
pub use self::rules::PtRules;
use crate::Erratum;

/// The traced program, and how it was traced.
pub trait Program {
    /// Some or all of the straight run at `address`, to look ahead at.
    fn straight_at(&mut self, address: u64) -> Option<Straight>;

    /// Whether to work around a fault of the processor.
    fn has(&self, erratum: Erratum) -> bool;

    /// Whether the address filters let `address` be traced.
    fn traces(&self, address: u64) -> bool;
}

/// The last instruction of a straight run, as far as it decides where flow goes.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    /// Its address.
    pub address: u64,
    /// The address just past it.
    pub end: u64,
    /// Its target if it is a direct branch, or else its end.
    pub successor: u64,
    /// What the trace must say of it.
    pub exit: Exit,
    /// How many instructions ran, with it.
    pub count: u8,
}

impl From<&Straight> for Turn {
    #[inline]
    fn from(straight: &Straight) -> Turn {
        let Straight { block, exit, .. } = *straight;
        let count = block.instruction_count() as u8;
        Turn { address: block.last(), end: block.end(), successor: straight.successor(true), exit, count }
    }
}

/// Why flow cannot leave an instruction. The walk stays at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The branch needs what the goal does not have.
    Mismatch,
    /// The branch needs a target and the goal has outcomes, as when a processor defers a TIP.
    TargetIsLate,
    /// The target was suppressed. It is used up.
    NoTarget,
    /// The outcome for a return was "not taken". It is used up.
    ReturnNotTaken,
    /// The outcome for a return found the return stack empty. It is used up.
    UnknownCaller,
    /// The code runs on and on with no branch that the trace would show.
    EndlessWalk,
}

/// A place in the flow.
#[derive(Clone, Debug, Default)]
pub struct Walk {
    /// The next instruction, or the one that has run and not been left.
    pub address: u64,
    /// The calls that are open.
    pub returns: ReturnStack,
    /// Bounds the way to each goal.
    guard: WalkGuard,
    /// Instructions in a straight line that the guard has not counted.
    unguarded: u8,
    /// Instructions since the place that a TRIG counts from.
    since_anchor: usize,
    /// The last instruction, if it has caused an event.
    cause: Option<Cause>,
}

impl Walk {
    /// Goes on at an address that the trace gives.
    #[inline]
    pub fn enter(&mut self, address: u64) {
        (self.address, self.since_anchor, self.cause) = (address, 0, None);
        self.renew_guard();
    }

    /// Leaves an instruction that has run and causes no event, by as much of `goal` as that takes. Returns whether
    /// it was taken.
    #[inline(always)]
    pub fn follow(&mut self, turn: Turn, goal: &mut Goal) -> Result<bool, Fault> {
        self.address = turn.address;
        // Each test here is a branch that the processor must predict, so the commonest comes first.
        if turn.exit.needs == Needs::Outcome {
            let Goal::Outcomes(outcomes) = goal else { return Err(Fault::Mismatch) };
            let taken = outcomes.pop() == Some(true);
            self.pass_evidence(select_unpredictable(taken, turn.successor, turn.end), goal);
            return Ok(taken);
        }
        if turn.exit.needs == Needs::Nothing {
            self.check_length(turn)?;
            self.address = turn.successor;
        } else {
            let to = self.computed_target(turn.exit.needs == Needs::OutcomeOrTarget, goal)?;
            self.pass_evidence(to, goal);
        }
        if turn.exit.pushes {
            self.returns.push(turn.end);
        }
        Ok(true)
    }

    #[inline(always)]
    fn computed_target(&mut self, returns: bool, goal: &mut Goal) -> Result<u64, Fault> {
        match goal {
            Goal::Outcomes(outcomes) if returns => match outcomes.pop() {
                Some(true) => self.returns.pop().ok_or(Fault::UnknownCaller),
                _ => Err(Fault::ReturnNotTaken),
            },
            Goal::Outcomes(_) => Err(Fault::TargetIsLate),
            &mut Goal::Target(to) => {
                *goal = Goal::MET;
                let to = to.ok_or(Fault::NoTarget)?;
                if returns {
                    self.returns.pop();
                }
                Ok(to)
            }
            _ => Err(Fault::Mismatch),
        }
    }

    /// The guard counts each jump and each blockful of instructions, however finely the caller cuts the code.
    #[inline(always)]
    fn check_length(&mut self, turn: Turn) -> Result<(), Fault> {
        const BLOCKFUL: u8 = Block::MAX_INSTRUCTIONS as u8;
        let (jumps, unguarded) = (turn.successor != turn.end, self.unguarded + turn.count);
        self.unguarded = if jumps { 0 } else { unguarded % BLOCKFUL };
        if jumps || unguarded >= BLOCKFUL {
            self.guard.enter(turn.address).map_err(|_| Fault::EndlessWalk)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn pass_evidence(&mut self, to: u64, goal: &Goal) {
        (self.address, self.since_anchor, self.unguarded) = (to, 0, 0);
        if goal.is_met() { self.renew_guard() } else { self.guard.restart() }
    }

    fn meet(&mut self, goal: &mut Goal) {
        *goal = Goal::MET;
        self.renew_guard();
    }

    #[inline(always)]
    fn renew_guard(&mut self) {
        (self.guard, self.unguarded) = (WalkGuard::new(), 0);
    }
}
