//! The steps that a job can play with no knowledge of the frames beneath its own.
//!
//! Both passes run these rules on the same steps. The first has only stand-ins for the frames that were open at the last
//! barrier, so of those the rules may read no more than the region and the inlined calls of the innermost.

use super::frame::{Ending, Entrance, Link, resumes};
use super::steps::{Action, Target, Transfer};
use super::track::{Observer, Track};
use crate::functions::Position;

/// Past so many frames since the last barrier, a call is one too.
pub(super) const MAX_LOCAL_DEPTH: usize = 1 << 12;
/// So many jumps in a row out of the frame at the last barrier are barriers. More are a loop, as in an interpreter.
const MAX_FLOOR_JUMPS: u32 = 16;

/// What waits to be told where flow goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(super) enum Pending {
    /// A branch, and the address after it.
    Branch(Transfer, u64),
    /// Flow did not stop, and is at this address.
    Flow(u64),
    /// The thread was stopped before this address.
    Suspended(u64),
    /// An exception returns, to this address if that is known.
    Returning(Option<u64>),
    /// Tracing is off, and flow may well go on anywhere. If this is known, it was stopped here.
    Away(Option<u64>),
    Abort,
}

impl Pending {
    /// The address at which flow was interrupted, if that is known.
    pub(super) fn expected(self) -> Option<u64> {
        match self {
            Pending::Flow(address) | Pending::Suspended(address) => Some(address),
            Pending::Returning(address) | Pending::Away(address) => address,
            Pending::Branch(..) | Pending::Abort => None,
        }
    }

    pub(super) fn after_leave(transfer: Transfer, next: u64) -> Pending {
        if transfer == Transfer::Trap { Pending::Suspended(next) } else { Pending::Branch(transfer, next) }
    }

    pub(super) fn after_disable(before: Option<Pending>) -> Pending {
        match before {
            None | Some(Pending::Flow(_) | Pending::Branch(Transfer::Jump, _)) => Pending::Away(None),
            Some(Pending::Returning(address)) => Pending::Away(address),
            Some(other) => other,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Local {
    /// The place of the innermost real frame at the last barrier. It is `None`, and every step is a barrier, until a
    /// step has said where flow is.
    floor: Option<usize>,
    pub(super) pending: Option<Pending>,
    floor_jumps: u32,
    /// The instruction count at the last return from an exception, which Arm's trace reports twice.
    exception_left: Option<u64>,
}

impl Local {
    /// Plays a step and returns true, unless it is a barrier.
    #[inline(always)]
    pub(super) fn play(
        &mut self,
        action: &Action,
        track: &mut Track<'_>,
        observer: &mut impl Observer,
    ) -> bool {
        let Some(floor) = self.floor else { return false };
        match *action {
            Action::Branch(Transfer::Call, target, return_to) => {
                call(target, return_to, Entrance::Call, floor, track, observer)
            }
            Action::Branch(Transfer::Return, target, address) => {
                return_to(target, address, Entrance::Call, floor, track, observer)
            }
            _ => self.play_rare(action, floor, track, observer),
        }
    }

    /// Goes on after a barrier. If that [lands](Action::landing), the track must be in its target's function.
    pub(super) fn restart(&mut self, barrier: &Action, track: &Track<'_>) {
        self.floor = barrier.landing().map(|_| track.real_top());
        self.pending = None;
        let is_jump = matches!(barrier, Action::Branch(Transfer::Jump | Transfer::IndirectJump, ..));
        self.floor_jumps = if is_jump { self.floor_jumps.saturating_add(1) } else { 0 };
    }

    #[inline(never)]
    fn play_rare(
        &mut self,
        action: &Action,
        floor: usize,
        track: &mut Track<'_>,
        observer: &mut impl Observer,
    ) -> bool {
        match (*action, self.pending) {
            (Action::Inlined(inlining), _) => track.run_into(inlining, observer),
            (Action::Branch(Transfer::Trap, target, next), _) => {
                return call(target, next, Entrance::Exception, floor, track, observer);
            }
            (Action::Branch(Transfer::FarReturn, target, address), _) => {
                let has_returned = return_to(target, address, Entrance::Exception, floor, track, observer);
                self.exception_left = has_returned.then_some(track.now.instructions);
                return has_returned;
            }
            (Action::Branch(transfer @ (Transfer::Jump | Transfer::IndirectJump), target, _), _) => {
                return self.jump(transfer, target, floor, track, observer);
            }
            (Action::Leave(transfer, next), _) if transfer != Transfer::FarReturn => {
                self.pending = Some(Pending::after_leave(transfer, next));
            }
            (Action::Suspend(_, address), None) => self.pending = Some(Pending::Suspended(address)),
            (Action::Handle(target), Some(Pending::Suspended(address))) => {
                if !call(target, address, Entrance::Exception, floor, track, observer) {
                    return false;
                }
                self.pending = None;
            }
            (Action::Disable, pending) => self.pending = Some(Pending::after_disable(pending)),
            (Action::ExceptionReturn, _) => return self.exception_left == Some(track.now.instructions),
            (Action::Land(target, address), pending) => {
                let is_in_place = match pending {
                    None => true,
                    Some(Pending::Suspended(expected)) => resumes(expected, address),
                    // The callee was not traced.
                    Some(Pending::Branch(Transfer::Call, next)) => next == address,
                    _ => false,
                };
                if is_in_place && track.top().region == target.site.region {
                    track.inline(target.inlining, observer);
                } else if pending != Some(Pending::Away(None))
                    || !return_to(target, address, Entrance::Call, floor, track, observer)
                {
                    return false;
                }
                self.pending = None;
            }
            _ => return false,
        }
        true
    }

    fn jump(
        &self,
        transfer: Transfer,
        target: Target,
        floor: usize,
        track: &mut Track<'_>,
        observer: &mut impl Observer,
    ) -> bool {
        let site = target.site;
        let first = track.link_start();
        let is_own_link = first > floor;
        if !is_own_link && self.floor_jumps < MAX_FLOOR_JUMPS {
            return false;
        }
        let is_from_stub = track.real_top() > floor && track.top().role.is_stub();
        let is_known = || track.frames[first.max(floor)..].iter().any(|frame| frame.region == site.region);
        // Any other indirect jump can be a `longjmp`.
        let stays_in_link = transfer == Transfer::Jump
            || site.position == Position::Entry
            || site.role.is_stub()
            || if site.position == Position::Unknown { is_from_stub } else { is_known() };
        if !stays_in_link {
            return false;
        }
        if is_own_link {
            track.jump(site, observer);
        } else {
            track.truncate(track.depth_with_inlined(floor), Ending::Jump, observer);
            if site.position != Position::Inside || track.top().region != site.region {
                track.tail_call(site, observer);
            }
        }
        track.inline(target.inlining, observer);
        true
    }
}

#[inline(always)]
fn call(
    target: Target,
    return_to: u64,
    entrance: Entrance,
    floor: usize,
    track: &mut Track<'_>,
    observer: &mut impl Observer,
) -> bool {
    if track.frames.len() - floor > MAX_LOCAL_DEPTH {
        return false;
    }
    track.call(target.site, Link { return_to: Some(return_to), entrance }, observer);
    track.inline(target.inlining, observer);
    true
}

/// Ends the innermost link, if it began above the floor by `entrance`, and is to return here.
#[inline(always)]
fn return_to(
    target: Target,
    address: u64,
    entrance: Entrance,
    floor: usize,
    track: &mut Track<'_>,
    observer: &mut impl Observer,
) -> bool {
    let first = track.link_start();
    let link = Link { return_to: Some(address), entrance };
    if first <= floor || track.top().link != link || track.frames[first - 1].region != target.site.region {
        return false;
    }
    track.truncate(first, Ending::Return, observer);
    // Flow had already run into the instruction that an exception came before.
    if entrance == Entrance::Call {
        track.run_into(target.inlining, observer);
    } else {
        track.inline(target.inlining, observer);
    }
    true
}
