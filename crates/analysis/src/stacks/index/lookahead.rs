//! What a thread's later barriers say about the stack that it is on now.

use super::summary::{Barrier, StaySummary};
use crate::functions::Position;
use crate::stacks::frame::{Entrance, Frame, is_kernel, resumes};
use crate::stacks::local::Pending;
use crate::stacks::steps::{Action, Target, Transfer};

/// How many barriers are looked at, and how many returns are enough.
const MAX_BARRIERS: usize = 1 << 12;
const MAX_RETURNS: usize = 1 << 8;

/// The barriers of a thread from some point on.
#[derive(Clone, Copy)]
pub(super) struct Upcoming<'a> {
    pub(super) barriers: &'a [Barrier],
    /// The frames that those open.
    pub(super) opened: &'a [Frame],
    /// The thread's later stays, as indices.
    pub(super) later: &'a [usize],
    pub(super) stays: &'a [StaySummary],
    /// What waits for the first of them.
    pub(super) pending: Option<Pending>,
}

/// Flow comes to an address.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    pub(super) target: Target,
    pub(super) address: u64,
}

/// What flow does until it can no longer be followed without knowing the stack.
#[derive(Debug, Default)]
pub(super) struct Future {
    /// The returns from frames that are open now, innermost first.
    pub(super) returns: Vec<Arrival>,
    /// Where flow then went after a stop or an exception, if that was not where it had been.
    pub(super) surprise: Option<Arrival>,
    /// Where it then went by the return from an exception that is open now.
    pub(super) exception_return: Option<u64>,
}

/// A call that has come since the look began.
#[derive(Clone, Copy)]
struct OpenCall {
    return_to: Option<u64>,
    is_exception: bool,
}

#[derive(Default)]
struct Follower {
    future: Future,
    calls: Vec<OpenCall>,
    pending: Option<Pending>,
    /// Whether a jump may have ended any of those calls.
    may_have_unwound: bool,
    /// Set while flow is lost in the kernel: where user code was left.
    left_user_at: Option<u64>,
    has_loaded_stack: bool,
}

impl Upcoming<'_> {
    /// Whether a call that has just been made on another stack leads to a switch or to the thread's end, and does not return.
    pub(super) fn never_returns_to(self, address: u64) -> bool {
        let later = self.later.iter().flat_map(|&index| &self.stays[index].barriers);
        for (count, barrier) in self.barriers.iter().chain(later).enumerate() {
            match barrier.step.action {
                Action::Branch(Transfer::Return | Transfer::StackReturn, _, to) | Action::Land(_, to)
                    if to == address =>
                {
                    return false;
                }
                Action::Branch(Transfer::StackJump | Transfer::StackReturn, ..) => return true,
                _ if count == MAX_BARRIERS => return false,
                _ => {}
            }
        }
        true
    }

    pub(super) fn future(self) -> Future {
        self.future_until_switch(|_| false)
    }

    /// The same up to where firmware may switch to a task that `is_awaited` at the very place where flow would go on.
    pub(super) fn future_until_switch(self, is_awaited: impl Fn(u64) -> bool) -> Future {
        let later =
            self.later.iter().map(|&index| (&self.stays[index].barriers[..], &self.stays[index].opened[..]));
        let mut follower = Follower { pending: self.pending, ..Follower::default() };
        let mut budget = MAX_BARRIERS;
        for (barriers, mut opened) in std::iter::once((self.barriers, self.opened)).chain(later) {
            for barrier in barriers {
                let (own, rest) = opened.split_at(barrier.opened.into());
                opened = rest;
                budget = budget.saturating_sub(1 + own.len() / 16);
                let returns = follower.future.returns.len();
                if budget == 0 || returns == MAX_RETURNS || !follower.follow(barrier, own) {
                    return follower.future;
                }
                if follower.possible_switch(barrier.step.action).is_some_and(&is_awaited) {
                    follower.future.returns.truncate(returns);
                    return follower.future;
                }
            }
        }
        follower.future
    }
}

impl Follower {
    /// Returns whether flow can be followed further.
    fn follow(&mut self, barrier: &Barrier, opened: &[Frame]) -> bool {
        let action = barrier.step.action;
        if let Action::Gap { .. } | Action::Forget | Action::Abort = action {
            return false;
        }
        if let Some(expected) = self.left_user_at {
            return self.wait_for_user(expected, action);
        }
        if self.play(barrier, opened) {
            return true;
        }
        // Whatever the kernel does, as when its driver stops the trace in a switch, it keeps the user's stack.
        let is_from_user =
            |call: &OpenCall| call.is_exception && call.return_to.is_some_and(|to| !is_kernel(to));
        if address_of(action).is_some_and(is_kernel)
            && let Some(place) = self.calls.iter().rposition(is_from_user)
        {
            self.left_user_at = self.calls[place].return_to;
            self.calls.truncate(place);
            self.future.surprise = None;
        }
        self.left_user_at.is_some()
    }

    /// Where the action just played leads, if a task's stack pointer was loaded before it, so that another task may go on there.
    fn possible_switch(&mut self, action: Action) -> Option<u64> {
        match action {
            Action::LoadStack => self.has_loaded_stack = true,
            Action::Branch(Transfer::Return | Transfer::FarReturn, _, address)
            | Action::Land(_, address)
            | Action::Suspend(_, address)
                if self.has_loaded_stack =>
            {
                self.has_loaded_stack = self.calls.iter().any(|call| call.is_exception);
                return Some(address);
            }
            _ => {}
        }
        None
    }

    fn wait_for_user(&mut self, expected: u64, action: Action) -> bool {
        let Some(address) = address_of(action).filter(|&address| !is_kernel(address)) else { return true };
        self.left_user_at = None;
        self.pending = matches!(action, Action::Suspend(..)).then_some(Pending::Suspended(address));
        resumes(expected, address)
    }

    fn play(&mut self, barrier: &Barrier, opened: &[Frame]) -> bool {
        for frame in opened.iter().filter(|frame| frame.link_depth == 0) {
            self.call(frame.link.return_to, frame.link.entrance == Entrance::Exception);
        }
        let pending = barrier.pending.or(self.pending.take());
        self.pending = match barrier.step.action {
            Action::Branch(transfer, target, address) => {
                return self.branch(transfer, Arrival { target, address });
            }
            Action::Land(target, address) => return self.land(pending, Arrival { target, address }),
            Action::Leave(Transfer::FarReturn, _) => match self.leave_exception() {
                Some(call) => Some(Pending::Returning(call.return_to)),
                None => return false,
            },
            Action::Leave(transfer, next) => Some(Pending::after_leave(transfer, next)),
            Action::Suspend(target, address) => {
                if !self.land(pending, Arrival { target, address }) {
                    return false;
                }
                Some(Pending::Suspended(address))
            }
            Action::Handle(_) => {
                self.call(pending.and_then(Pending::expected), true);
                None
            }
            Action::Disable => Some(Pending::after_disable(pending)),
            Action::End { next, .. } => pending.or(next.map(Pending::Flow)),
            // An M-profile handler's return has no address, and only this shows what it was.
            Action::ExceptionReturn if matches!(pending, Some(Pending::Branch(Transfer::Return, _))) => {
                match self.leave_exception() {
                    Some(call) => Some(Pending::Returning(call.return_to)),
                    None => return false,
                }
            }
            _ => pending,
        };
        true
    }

    fn call(&mut self, return_to: Option<u64>, is_exception: bool) {
        self.calls.push(OpenCall { return_to, is_exception });
    }

    fn leave_exception(&mut self) -> Option<OpenCall> {
        let place = self.calls.iter().rposition(|call| call.is_exception)?;
        self.calls.drain(place..).next()
    }

    fn branch(&mut self, transfer: Transfer, arrival: Arrival) -> bool {
        let address = arrival.address;
        match transfer {
            Transfer::Call | Transfer::StackCall | Transfer::Trap => {
                self.call(Some(address), transfer == Transfer::Trap)
            }
            Transfer::Jump => {}
            Transfer::StackReturn => return false,
            Transfer::IndirectJump if arrival.target.site.position == Position::Entry => {}
            Transfer::IndirectJump | Transfer::StackJump => {
                // A jump to a return address may be a switch to another task that waits there.
                let is_return_address = self.calls.iter().any(|call| call.return_to == Some(address));
                self.may_have_unwound = true;
                return transfer == Transfer::IndirectJump && !is_return_address;
            }
            Transfer::Return if self.calls.last().is_some_and(|call| call.is_exception) => {
                return self.branch(Transfer::FarReturn, arrival);
            }
            Transfer::Return => match self.calls.iter().rposition(|call| call.return_to == Some(address)) {
                Some(place) if place + 1 == self.calls.len() || self.may_have_unwound => {
                    self.calls.truncate(place)
                }
                None if self.calls.is_empty() => self.future.returns.push(arrival),
                _ => return false,
            },
            Transfer::FarReturn => {
                let Some(call) = self.leave_exception() else {
                    self.future.exception_return = Some(address);
                    return false;
                };
                return self.land(Some(Pending::Returning(call.return_to)), arrival);
            }
        }
        true
    }

    fn land(&mut self, pending: Option<Pending>, arrival: Arrival) -> bool {
        match pending {
            None => true,
            Some(Pending::Branch(Transfer::Call | Transfer::StackCall, next)) => {
                next == arrival.address || self.branch(Transfer::Call, Arrival { address: next, ..arrival })
            }
            Some(Pending::Branch(transfer, _)) => self.branch(transfer, arrival),
            Some(pending) => match pending.expected() {
                Some(expected)
                    if resumes(expected, arrival.address) || is_just_past(expected, arrival.address) =>
                {
                    true
                }
                Some(_) => {
                    self.future.surprise = Some(arrival);
                    false
                }
                None => self.calls.pop().is_some_and(|call| call.return_to == Some(arrival.address)),
            },
        }
    }
}

fn address_of(action: Action) -> Option<u64> {
    match action {
        Action::Branch(_, _, address) | Action::Land(_, address) | Action::Suspend(_, address) => {
            Some(address)
        }
        _ => None,
    }
}

/// Whether flow at `address` has skipped no more than the instruction at `expected`, which a trap handler has played
/// for it. An x86 instruction has at most 15 bytes.
pub(super) fn is_just_past(expected: u64, address: u64) -> bool {
    (1..=15).contains(&address.wrapping_sub(expected))
}
