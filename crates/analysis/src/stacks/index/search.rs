//! Finds the frame that flow goes on in, among those of the running stack and of the parked ones, by where it returns to.

use super::lookahead::{Arrival, Upcoming};
use super::parked::kind_of;
use super::resolver::Resolver;
use crate::functions::Role;
use crate::stacks::frame::{Ending, Entrance, Frame, Link, links};

/// So many frames can begin unseen.
const MAX_INFERRED: usize = 32;
/// An unwinder jumps from within so many calls.
const MAX_UNWINDER_LINKS: usize = 8;

/// How flow has come to an unexpected place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Journey {
    /// By an indirect jump, as in `longjmp`.
    Jump,
    Return,
    ExceptionReturn,
    /// By a return of either kind after firmware has loaded a task's stack pointer, so to just where a task waits.
    Switch,
    /// Through code that was not traced, and that kept to the thread's stack.
    Untraced,
    /// Through anything at all.
    Unknown,
}

/// A link that one of the coming returns ends.
#[derive(Clone, Copy)]
struct Candidate {
    /// Of a parked stack, unless it is the running one.
    ticket: Option<u64>,
    /// The place of its first frame.
    depth: usize,
    kind: u64,
    /// How many of the returns after that one agree with the links beneath it.
    agreeing: usize,
    /// Whether that is all of those links.
    is_proved: bool,
}

enum Choice {
    None,
    One(Candidate),
    /// Unlike stacks fit alike.
    Ambiguous,
}

impl Resolver<'_> {
    /// Goes on in the frame that fits, and returns whether there is one. The running stack, if it is left, was
    /// `interrupted_at` an address or else stops in a call.
    pub(super) fn search(
        &mut self,
        arrival: Arrival,
        journey: Journey,
        interrupted_at: Option<u64>,
        upcoming: Upcoming<'_>,
    ) -> bool {
        let is_branch = matches!(journey, Journey::Jump | Journey::Return);
        let journey = if is_branch && self.leave_cleaned_up_frame() { Journey::Jump } else { journey };
        // Flow returns to each of these in turn. It may have come to the first by a return too.
        let mut path = vec![arrival];
        let is_awaited = |address| self.is_awaited(address) || interrupted_at == Some(address);
        path.extend(upcoming.future_until_switch(is_awaited).returns);
        let most_inferred = if journey == Journey::Switch { 1 } else { MAX_INFERRED };
        for count in 0..path.len().min(most_inferred) {
            match self.choose(&path[..=count], &path[count + 1..], journey, interrupted_at) {
                Choice::None => continue,
                Choice::Ambiguous => self.switch_to_unknown(arrival.target.site, interrupted_at),
                Choice::One(candidate) => {
                    if let Some(ticket) = candidate.ticket {
                        let parked = self.parked.take(ticket);
                        self.park(interrupted_at);
                        self.resume_parked(parked);
                    }
                    self.go_on_in(candidate.depth, &path[..=count], journey);
                }
            }
            return true;
        }
        !matches!(journey, Journey::Unknown | Journey::Switch) && self.unwind_by_function(&path, journey)
    }

    /// Whether the returns before the next possible switch of tasks are those of the running stack.
    pub(super) fn may_run_on(&self, upcoming: Upcoming<'_>) -> bool {
        judge(None, 0, &self.track.frames, &upcoming.future_until_switch(|_| true).returns).is_some()
    }

    /// If flow comes from an unwinder, ends the function that called it. In a recursion, nothing else tells that
    /// function's frame from the next.
    fn leave_cleaned_up_frame(&mut self) -> bool {
        let frames = &self.track.frames;
        let unwinder = links(frames)
            .take(MAX_UNWINDER_LINKS)
            .take_while(|(_, link)| link.entrance == Entrance::Call)
            .find(|&(depth, _)| link_frames(frames, depth).any(|(_, frame)| frame.role == Role::Unwinder));
        let Some((caller @ 1.., _)) = unwinder.and_then(|(depth, _)| links(&frames[..depth]).next()) else {
            return false;
        };
        self.truncate(caller, Ending::Unwind);
        true
    }

    /// Among the links that return to the last of `inner`, the one beneath which the stack best fits `outer`.
    fn choose(
        &self,
        inner: &[Arrival],
        outer: &[Arrival],
        journey: Journey,
        interrupted_at: Option<u64>,
    ) -> Choice {
        let address = inner[inner.len() - 1].address;
        let mut candidates = Vec::new();
        let native = self.thread.native_ticket;
        let in_native = native.into_iter().flat_map(|ticket| self.parked.one_waiting_at(ticket, address));
        for resumption in self.parked.waiting_at(self.thread.space, address).chain(in_native) {
            if journey == Journey::Switch && self.parked.would_unwind(resumption) {
                continue;
            }
            let frames = &self.parked.frames(resumption.ticket)[..resumption.depth];
            candidates.extend(judge(Some(resumption.ticket), resumption.kind, frames, outer));
        }
        let frames = &self.track.frames;
        let is_uninterrupted = journey == Journey::Switch && interrupted_at == Some(address);
        let mut own = is_uninterrupted.then(|| judge(None, 0, frames, outer)).flatten();
        for (depth, _) in links(frames).filter(|&(depth, link)| depth > 0 && link.returns_to(address)) {
            let may_go_on = match inner {
                _ if journey == Journey::Unknown => false,
                _ if journey == Journey::Switch => interrupted_at.is_none(),
                [_] => true,
                _ if journey == Journey::Untraced => true,
                // A jump goes to a frame that is open, or is a tail call. A return leaves its own frame.
                [first, _] if depth == self.track.link_start() => {
                    journey != Journey::Return || { first.target.site.region == self.track.top().region }
                }
                [first, _] => {
                    link_frames(frames, depth).any(|(_, frame)| frame.region == first.target.site.region)
                }
                _ => false,
            };
            // In a recursion, the nearest frame is taken unless later returns speak for another.
            if may_go_on
                && let Some(candidate) = judge(None, 0, &frames[..depth], outer)
                && own.is_none_or(|nearer| candidate.agreeing > nearer.agreeing)
            {
                own = Some(candidate);
            }
        }
        if let Some(own) = own {
            let kind = if candidates.is_empty() { 0 } else { kind_of(&frames[..own.depth]) };
            candidates.push(Candidate { kind, ..own });
        }

        // Of stacks that are alike, the one that has waited longest goes on, as under a fair scheduler.
        let most = candidates.iter().map(|candidate| candidate.agreeing).max();
        candidates.retain(|candidate| Some(candidate.agreeing) == most);
        // Each thread that runs fibers waits in its scheduler, and it is the fibers that move.
        if native.is_some() && candidates.iter().any(|candidate| candidate.ticket == native) {
            candidates.retain(|it| {
                it.ticket == native || !it.ticket.is_some_and(|ticket| self.parked.is_native(ticket))
            });
        }
        candidates.sort_by_key(|candidate| (!candidate.is_proved, candidate.ticket.unwrap_or(u64::MAX)));
        match candidates[..] {
            [] => Choice::None,
            [first, ..] if first.is_proved || candidates.iter().all(|other| other.kind == first.kind) => {
                Choice::One(first)
            }
            _ => Choice::Ambiguous,
        }
    }

    /// The link at `depth` returns to the last of `path`, and flow is at the first.
    fn go_on_in(&mut self, depth: usize, path: &[Arrival], journey: Journey) {
        let ending = if journey == Journey::Untraced { Ending::Untraced } else { Ending::Unwind };
        let [inner @ .., function, _] = path else {
            let is_innermost = self.track.frames.len() > depth && depth == self.track.link_start();
            return self.truncate(
                depth,
                if is_innermost && journey != Journey::Untraced { Ending::Return } else { ending },
            );
        };
        let site = function.target.site;
        let link_end = depth + link_frames(&self.track.frames, depth).count();
        let found = link_frames(&self.track.frames, depth).find(|(_, frame)| frame.region == site.region);
        match found.map(|(place, _)| place) {
            Some(place) => self.truncate(self.track.depth_with_inlined(place), ending),
            None if link_end == depth => {
                self.infer(
                    site,
                    Link { return_to: Some(path[path.len() - 1].address), entrance: Entrance::Call },
                );
            }
            None => {
                self.truncate(link_end, ending);
                self.track.jump(site, &mut self.recorder);
            }
        }
        for (index, callee) in inner.iter().enumerate().rev() {
            self.infer(
                callee.target.site,
                Link { return_to: Some(path[index + 1].address), entrance: Entrance::Call },
            );
        }
    }

    /// With no return address to go by, goes on in the nearest frame of the function that does not rule it out.
    fn unwind_by_function(&mut self, path: &[Arrival], journey: Journey) -> bool {
        let region = path[0].target.site.region;
        let end = if journey == Journey::Return { self.track.link_start() } else { self.track.frames.len() };
        let fits = |frame: &Frame| {
            let may_return_anywhere = path.len() == 1 || frame.link.entrance != Entrance::Call;
            frame.region == region
                && frame.inlined_depth == 0
                && (may_return_anywhere || frame.link.returns_to(path[1].address))
        };
        let Some(place) = self.track.frames[..end].iter().rposition(fits) else { return false };
        self.truncate(
            self.track.depth_with_inlined(place),
            if journey == Journey::Untraced { Ending::Untraced } else { Ending::Unwind },
        );
        true
    }
}

/// How well `frames` fit the returns that are to end them, unless one of those goes elsewhere.
fn judge(ticket: Option<u64>, kind: u64, frames: &[Frame], returns: &[Arrival]) -> Option<Candidate> {
    let mut agreeing = 0;
    let mut is_proved = true;
    for (_, link) in links(frames).take_while(|(_, link)| link.return_to.is_some()) {
        match returns.get(agreeing) {
            Some(arrival) if link.returns_to(arrival.address) => agreeing += 1,
            // A handler returns through a trampoline.
            Some(_) if link.entrance == Entrance::Call => return None,
            _ => {
                is_proved = false;
                break;
            }
        }
    }
    Some(Candidate { ticket, depth: frames.len(), kind, agreeing, is_proved })
}

/// The frames of the link that starts at `depth`, with their places.
fn link_frames(frames: &[Frame], depth: usize) -> impl Iterator<Item = (usize, &Frame)> {
    (depth..).zip(&frames[depth..]).take_while(move |&(place, frame)| place == depth || frame.link_depth > 0)
}
