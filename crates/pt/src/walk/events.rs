//! Coming to the place of an event.

use unspool_flow::engine::{Needs, Straight};
use unspool_flow::{Block, BranchKind};

use super::{Cause, Fault, Goal, Program, Walk};
use crate::Erratum;
use crate::signal::Anchor;

impl Walk {
    /// Meets `goal` if that takes no further instruction. Call it before each [`Walk::run`].
    #[inline]
    pub fn settle(&mut self, goal: &mut Goal, program: &mut impl Program) {
        let needs_branch = matches!(goal, Goal::Outcomes(_) | Goal::Target(_));
        if !goal.is_met() && (!needs_branch || self.cause.is_some()) {
            self.settle_event(goal, program);
        }
    }

    fn settle_event(&mut self, goal: &mut Goal, program: &mut impl Program) {
        if let Some(cause) = &mut self.cause {
            // An event with no place of its own can stand between the event of a branch and its TIP.
            let is_placeless = matches!(goal, Goal::Event(Anchor::Here | Anchor::Before(None, _)));
            if cause.claims(*goal, program) || is_placeless && !cause.is_left {
                return self.meet(goal);
            } else if !cause.is_left {
                return;
            }
            self.cause = None;
        }
        self.work_around_errata(goal, program);
        let Goal::Event(anchor) = goal else { return };
        if anchor.address() == Some(self.address) {
            self.since_anchor = 0;
            if let Anchor::Before(address, _) = anchor {
                *address = None;
            }
        }
        match *anchor {
            Anchor::Here => self.meet(goal),
            Anchor::Before(None, count) if self.since_anchor >= count.into() => {
                self.since_anchor = 0;
                self.meet(goal);
            }
            _ => {}
        }
    }

    fn work_around_errata(&mut self, goal: &mut Goal, program: &mut impl Program) {
        match *goal {
            Goal::Abort(address) => {
                *goal = Goal::before(address);
                if program.has(Erratum::Bdm64) && self.foresee(*goal, program).is_none() {
                    self.address = address;
                }
            }
            Goal::Suspend { at, to } if at == self.address => {
                let is_entry = |next: Straight| {
                    next.block.last() == at && next.branch_kind() == Some(BranchKind::VmEntry)
                };
                let has_run = program.has(Erratum::Skd022) && program.straight_at(at).is_some_and(is_entry);
                *goal = if has_run { Goal::Disable(to) } else { Goal::before(at) };
            }
            _ => {}
        }
    }

    /// Runs the straight run at [`Walk::address`], or as much of it as comes before `goal`, and gives what ran.
    ///
    /// `None` means that all ran, and that the last instruction has met the goal and is [`Walk::waiting`].
    #[inline]
    pub fn run(
        &mut self,
        straight: &Straight,
        goal: &mut Goal,
        program: &impl Program,
    ) -> Result<Option<Block>, Fault> {
        let all = straight.block.instruction_count();
        let count = match *goal {
            Goal::Disable(Some(to)) => straight.position_of(to),
            Goal::Event(Anchor::Before(None, count)) => usize::from(count).checked_sub(self.since_anchor),
            _ => goal.address().and_then(|address| straight.position_of(address)),
        };
        let disables = matches!(goal, Goal::Disable(_));
        if let Some(block) = count.filter(|&count| count < all).and_then(|count| straight.prefix(count)) {
            (self.address, self.since_anchor) = (block.end(), self.since_anchor + block.instruction_count());
            if disables {
                self.meet(goal);
            }
            return Ok(Some(block));
        }
        self.since_anchor += all;
        if goal.follows_instruction() {
            let mut cause = Cause::new(straight);
            if cause.claims(*goal, program) {
                // What stops tracing is never left, so a call out of the traced range pushes nothing.
                cause.is_left = !disables && straight.exit.needs == Needs::Nothing;
                self.address = if cause.is_left { straight.successor(true) } else { straight.block.last() };
                self.cause = Some(cause);
                self.meet(goal);
                return Ok(cause.is_left.then(|| straight.executed(true, Some(self.address))));
            }
        }
        // A count is evidence for each round of a loop, and is itself a bound.
        if matches!(goal, Goal::Event(Anchor::Before(None, _))) {
            self.renew_guard();
        }
        let taken = self.follow(straight.into(), goal)?;
        Ok(Some(straight.executed(taken, Some(self.address))))
    }

    /// The straight run whose last instruction caused the latest event, until a goal comes that it does not meet.
    pub fn cause(&self) -> Option<&Straight> {
        self.cause.as_ref().map(|cause| &cause.straight)
    }

    /// The same, if flow has not left it: it stopped tracing, or is for [`Walk::follow`] once its events are over.
    pub fn waiting(&self) -> Option<&Straight> {
        self.cause.as_ref().filter(|cause| !cause.is_left).map(|cause| &cause.straight)
    }

    /// Takes that.
    pub fn take_waiting(&mut self) -> Option<Straight> {
        self.cause.take_if(|cause| !cause.is_left).map(|cause| cause.straight)
    }

    /// This walk as it will be at the place of an event, unless it cannot get there.
    pub fn foresee(&self, mut goal: Goal, program: &mut impl Program) -> Option<Walk> {
        let mut walk = self.clone();
        loop {
            walk.settle(&mut goal, program);
            if goal.is_met() {
                return Some(walk);
            }
            let straight = program.straight_at(walk.address)?;
            walk.run(&straight, &mut goal, program).ok()?;
        }
    }
}
