//! Jumps, and returns that do not simply match their call.

use super::lookahead::{Arrival, Upcoming};
use super::resolver::Resolver;
use super::search::Journey;
use crate::functions::{Position, Role, Site};
use crate::stacks::frame::{Ending, Entrance, Frame, Link, Origin, links};
use crate::stacks::local::Pending;
use crate::stacks::steps::{Target, Transfer};

/// How many callers returns may reveal below one stack.
const MAX_REVEALED: u32 = 1 << 16;

impl Resolver<'_> {
    pub(super) fn branch(
        &mut self,
        transfer: Transfer,
        target: Target,
        address: u64,
        upcoming: Upcoming<'_>,
    ) {
        let arrival = Arrival { target, address };
        match transfer {
            // As when a goroutine enters its scheduler, and is free to go on in any thread.
            Transfer::StackCall if upcoming.never_returns_to(address) => {
                self.thread.stack.is_native = false;
                self.start_task(target.site, None);
            }
            Transfer::Call | Transfer::StackCall => self.call(target.site, Some(address), Entrance::Call),
            Transfer::Trap => self.call(target.site, Some(address), Entrance::Exception),
            Transfer::Jump => self.track.jump(target.site, &mut self.recorder),
            Transfer::IndirectJump | Transfer::StackJump => {
                self.indirect_jump(arrival, transfer == Transfer::StackJump, upcoming);
            }
            Transfer::Return if self.returns_on_task_stack() => self.switch_task(arrival, None, upcoming),
            Transfer::Return => self.return_to(arrival, upcoming),
            Transfer::StackReturn => self.return_on_loaded_stack(arrival, upcoming),
            Transfer::FarReturn if self.innermost_exception().is_none() => {
                if self.has_execed(self.thread.stack.began.stamp) {
                    self.end(Ending::Lost, Origin::Start);
                    self.begin(target.site, Origin::Start);
                } else if !(self.is_firmware && self.return_without_exception(arrival, upcoming)) {
                    // The trace began in the handler.
                    self.reveal_within_limit(arrival);
                }
                self.thread.exception_left = Some(self.track.now.instructions);
            }
            Transfer::FarReturn => {
                self.leave_exception();
                self.land(target, address, upcoming);
            }
        }
    }

    pub(super) fn indirect_jump(&mut self, arrival: Arrival, loads_stack: bool, upcoming: Upcoming<'_>) {
        let site = arrival.target.site;
        let top = *self.track.top();
        let is_to_stub = site.role.is_stub();
        let may_be_entry = site.position == Position::Entry
            || site.position == Position::Unknown && self.link_returning_to(arrival.address).is_none();
        if site.region == top.region {
            return;
        }
        let is_in_link =
            self.track.frames[self.track.link_start()..].iter().any(|frame| frame.region == site.region);
        if is_to_stub || may_be_entry && (top.role.is_stub() || !loads_stack) || is_in_link && !loads_stack {
            self.track.jump(site, &mut self.recorder);
        } else if site.position == Position::Entry {
            self.start_task_or_jump(site, upcoming);
        } else if !self.search(arrival, Journey::Jump, None, upcoming) {
            if top.role.is_stub() || may_be_entry {
                self.track.jump(site, &mut self.recorder);
            } else {
                self.switch_to_unknown(site, None);
            }
        }
    }

    /// As in `swapcontext`. It says nothing of this stack's callers, even if it looks like a return to one.
    fn return_on_loaded_stack(&mut self, arrival: Arrival, upcoming: Upcoming<'_>) {
        let site = arrival.target.site;
        let is_known = self.is_awaited(arrival.address) || self.link_returning_to(arrival.address).is_some();
        match site.position {
            Position::Entry if !is_known => self.start_task_or_jump(site, upcoming),
            // With no symbols, only a return can tell the start of a fiber from a place in an open frame.
            Position::Unknown if !is_known && upcoming.future().returns.is_empty() => {
                self.switch_to_unknown(site, None)
            }
            _ if self.search(arrival, Journey::Return, None, upcoming) => {}
            _ if site.region == self.track.top().region => {}
            _ => self.switch_to_unknown(site, None),
        }
    }

    fn return_to(&mut self, arrival: Arrival, upcoming: Upcoming<'_>) {
        let Arrival { target: Target { site, .. }, address } = arrival;
        let Frame { link, region, .. } = *self.track.top();
        let first = self.track.link_start();
        if link.entrance == Entrance::Exception {
            // M-profile handlers return as functions do.
            self.leave_exception();
            return self.land(arrival.target, address, upcoming);
        }
        if let Some((marker, hidden)) = self.thread.stack.truncated
            && first == marker + 1
        {
            if hidden == 1 {
                return self.truncate(marker, Ending::Return);
            }
            self.thread.stack.truncated = Some((marker, hidden - 1));
            self.truncate(first, Ending::Return);
            return self.infer(site, Link::UNKNOWN);
        }
        if self.link_returning_to(address) == Some(first) {
            return self.truncate(first, Ending::Return);
        }
        match (link.entrance, site.position) {
            (Entrance::Handler, Position::Entry | Position::Unknown) => {
                // This is the trampoline that ends a signal. It still has to take flow back.
                self.truncate(first, Ending::Return);
                self.track.call(Site { role: Role::Stub, ..site }, link, &mut self.recorder);
            }
            // As when a fiber's function ends, or Linux starts a thread.
            (_, Position::Entry) if first == 0 => self.track.jump(site, &mut self.recorder),
            (_, Position::Entry) if self.link_returning_to(address).is_none() => {
                self.start_task_or_jump(site, upcoming);
            }
            _ if first == 0 => {
                // A fiber's function can end in a tail call of the switch.
                let may_switch = self.thread.stack.is_whole && self.is_awaited(address);
                if !(may_switch && self.search(arrival, Journey::Return, None, upcoming)) {
                    self.reveal_within_limit(arrival);
                }
            }
            _ if self.search(arrival, Journey::Return, None, upcoming) => {}
            // A return that a routine has forged for itself.
            _ if site.region == region && site.position == Position::Inside => {}
            _ => self.switch_to_unknown(site, None),
        }
    }

    /// Flow comes to the start of a function with no call. That is a tail call if the function returns as one.
    fn start_task_or_jump(&mut self, site: Site, upcoming: Upcoming<'_>) {
        let next_return = upcoming.future().returns.first().map(|arrival| arrival.address);
        if next_return.is_some() && next_return == self.track.top().link.return_to {
            self.track.jump(site, &mut self.recorder);
        } else {
            self.start_task(site, None);
        }
    }

    /// Flow goes on at the start of a function, on a new stack.
    pub(super) fn start_task(&mut self, site: Site, interrupted_at: Option<u64>) {
        // A loader jumps to its program from the outermost frame, to which nothing can return.
        let is_native =
            self.thread.stack.is_native && interrupted_at.is_none() && self.track.link_start() == 0;
        self.park(interrupted_at);
        self.begin_with(&[], Origin::Start);
        self.thread.stack.is_native = is_native;
        self.thread.stack.is_whole = true;
        if self.is_firmware {
            self.number_task();
        }
        self.track.push(Frame::new(site, Link::UNKNOWN, Entrance::Task, self.track.now), &mut self.recorder);
    }

    /// Flow goes on in a stack of which nothing is known.
    pub(super) fn switch_to_unknown(&mut self, site: Site, interrupted_at: Option<u64>) {
        self.park(interrupted_at);
        self.begin(site, Origin::Lost);
        if self.is_firmware {
            self.number_task();
        }
    }

    fn reveal_within_limit(&mut self, arrival: Arrival) {
        if self.thread.stack.revealed < MAX_REVEALED {
            return self.reveal(arrival.target.site, arrival.address);
        }
        self.has_truncated = true;
        self.end(Ending::Lost, Origin::Lost);
        self.begin(arrival.target.site, Origin::Lost);
    }

    /// Whether a parked stack can go on at `address`.
    pub(super) fn is_awaited(&self, address: u64) -> bool {
        self.parked.waiting_at(self.thread.space, address).next().is_some()
    }

    /// The place of the first frame of the innermost link that is to return to `address`.
    pub(super) fn link_returning_to(&self, address: u64) -> Option<usize> {
        links(&self.track.frames).find(|(_, link)| link.returns_to(address)).map(|(place, _)| place)
    }

    pub(super) fn innermost_exception(&self) -> Option<(usize, Link)> {
        let find = |entrance| links(&self.track.frames).find(|(_, link)| link.entrance == entrance);
        find(Entrance::Exception).or_else(|| find(Entrance::Handler))
    }

    pub(super) fn leave_exception(&mut self) {
        self.thread.exception_left = Some(self.track.now.instructions);
        match self.innermost_exception() {
            Some((place, link)) if place > 0 => {
                self.thread.exception_began = self.track.frames[place].start.stamp;
                self.truncate(place, Ending::Return);
                self.thread.pending = Some(Pending::Returning(link.return_to));
            }
            _ => self.end(Ending::Return, Origin::Start),
        }
    }
}
