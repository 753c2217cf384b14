//! Where flow goes on after an exception, a gap, or a time without trace.

use super::lookahead::{Arrival, Future, Upcoming, is_just_past};
use super::resolver::Resolver;
use super::search::Journey;
use crate::functions::{Position, Role};
use crate::stacks::frame::{Ending, Entrance, Origin, is_kernel, links, resumes};
use crate::stacks::local::Pending;
use crate::stacks::steps::{Target, Transfer};

/// What flow that comes to the start of a function with no call turns out to be.
enum Start {
    /// A call that a trap handler has made for the instruction that it replaces, with the address to return to.
    Call(u64),
    /// A signal handler, or a function that untraced code calls back.
    Handler,
    /// Something on another stack, or after flow of which nothing is known.
    Unrelated,
}

impl Resolver<'_> {
    /// Flow is at `address`, and no branch has said so.
    pub(super) fn land(&mut self, target: Target, address: u64, upcoming: Upcoming<'_>) {
        let arrival = Arrival { target, address };
        let pending = self.thread.pending.take();
        if self.track.frames.is_empty() {
            return self.take_up_or_begin(arrival);
        }
        match pending {
            None | Some(Pending::Branch(Transfer::Jump, _)) => {}
            // The callee was not traced.
            Some(Pending::Branch(Transfer::Call | Transfer::StackCall, next)) if next == address => {}
            Some(Pending::Branch(Transfer::Call | Transfer::StackCall, next)) => {
                self.call(target.site, Some(next), Entrance::Call)
            }
            Some(Pending::Branch(transfer, _)) => self.branch(transfer, target, address, upcoming),
            Some(Pending::Abort) => self.indirect_jump(arrival, false, upcoming),
            Some(Pending::Flow(expected)) if expected == address => {}
            Some(pending) => self.resume(arrival, pending, upcoming),
        }
    }

    /// After a gap in the code, reopens the frames that a return shows to be still there.
    fn take_up_or_begin(&mut self, arrival: Arrival) {
        if let Some((before, origin)) = self.thread.before_gap.take()
            && let Some((depth @ 1.., _)) = links(&before).find(|(_, link)| link.returns_to(arrival.address))
        {
            self.begin_with(&before[..depth], origin);
        } else {
            self.begin(arrival.target.site, self.thread.next_origin);
        }
        self.has_execed(0);
    }

    /// Flow comes back from code that was not traced, or from an exception.
    fn resume(&mut self, arrival: Arrival, pending: Pending, upcoming: Upcoming<'_>) {
        let Arrival { target: Target { site, .. }, address } = arrival;
        let top = *self.track.top();
        let expected = pending.expected();
        let is_suspended = matches!(pending, Pending::Suspended(_));
        let is_returning = matches!(pending, Pending::Returning(_));
        if is_returning && self.thread.stack_loaded.is_some() {
            return self.switch_task(arrival, expected, upcoming);
        }
        let is_in_place = site.region == top.region;
        let is_expected = expected.is_some_and(|expected| resumes(expected, address));
        let is_in_kernel = is_kernel(address) && expected.or(top.link.return_to).is_none_or(is_kernel);
        // The driver stops and starts the trace with one `wrmsr`, in two calls of its function.
        let has_trapped = (is_returning || !is_in_kernel)
            && expected.is_some_and(|expected| is_just_past(expected, address))
            && site.position != Position::Entry;
        if is_expected && (is_in_place || is_suspended) || has_trapped && is_in_place {
            return;
        }
        let since = if is_returning { self.thread.exception_began } else { self.stop_time() };
        if !is_kernel(address)
            && (self.has_execed(since) || top.role == Role::Exec && site.position != Position::Inside)
        {
            self.end_before_stop(Ending::Lost, Origin::Start);
            return self.begin(site, Origin::Start);
        }
        // A signal handler has ended, or a function has returned from outside the address filters.
        if let Some(depth) = self.link_returning_to(address) {
            let is_handler = self.track.frames[depth].link.entrance == Entrance::Handler;
            if is_handler || !is_suspended && !is_returning {
                let ending = if depth == self.track.link_start() { Ending::Return } else { Ending::Unwind };
                return self.truncate(depth, ending);
            }
        }

        let is_in_trampoline = top.link.entrance == Entrance::Handler && top.role == Role::Stub;
        let may_start = site.position == Position::Entry
            || site.position == Position::Unknown && !is_in_kernel && (is_suspended || !is_in_place);
        if is_in_trampoline && may_start {
            return self.track.replace(self.track.link_start(), site, &mut self.recorder);
        }
        if is_expected {
            // A handler that was itself interrupted before its first instruction.
            return self.call(site, None, Entrance::Handler);
        }
        if may_start && !self.is_awaited(address) && !matches!(pending, Pending::Flow(_)) {
            match self.classify_start(arrival, pending, &upcoming.future()) {
                Start::Call(return_to) => return self.call(site, Some(return_to), Entrance::Call),
                Start::Handler => return self.call(site, expected, Entrance::Handler),
                Start::Unrelated if is_returning => return self.start_task(site, expected),
                Start::Unrelated => {}
            }
        }

        // Where user code was interrupted, anything may have run since, and a call that is open may be a later one.
        let journey = match pending {
            Pending::Returning(_) => Journey::ExceptionReturn,
            _ if is_in_trampoline => Journey::Jump,
            Pending::Suspended(_) | Pending::Flow(_) if !is_in_kernel => Journey::Unknown,
            _ => Journey::Untraced,
        };
        if self.search(arrival, journey, expected, upcoming) {
            return;
        }
        if journey == Journey::Unknown || journey == Journey::Untraced {
            self.end_before_stop(Ending::Lost, Origin::Lost);
            self.begin(site, Origin::Lost);
        } else {
            self.switch_to_unknown(site, expected);
        }
    }

    fn classify_start(&self, arrival: Arrival, pending: Pending, future: &Future) -> Start {
        let Some(expected) = pending.expected() else { return Start::Handler };
        let function = arrival.target.site.function;
        // Firmware has no signals, so only a return to the interrupted place shows a handler.
        let may_be_signal = !(self.is_firmware && matches!(pending, Pending::Returning(_)));
        if let Some(first) = future.returns.first() {
            let is_to_trampoline = may_be_signal && first.target.site.position != Position::Inside;
            return if is_just_past(expected, first.address) {
                Start::Call(first.address)
            } else if is_to_trampoline || resumes(expected, first.address) {
                Start::Handler
            } else {
                Start::Unrelated
            };
        }
        if future.exception_return.is_some_and(|address| resumes(expected, address)) {
            return Start::Handler;
        }
        // A signal is masked while its handler runs, so this is a window of a trace that is paused and resumed.
        let is_running = links(&self.track.frames).any(|(place, link)| {
            matches!(link.entrance, Entrance::Handler | Entrance::Unseen)
                && self.track.frames[place].function == function
        });
        let is_interrupted_for_good = future.surprise.is_some_and(|next| {
            let site = next.target.site;
            let is_task_switch = matches!(pending, Pending::Returning(_)) && !self.has_sideband;
            is_task_switch
                || !is_kernel(next.address)
                    && (site.position == Position::Inside || site.function == function)
        });
        if is_running
            || is_interrupted_for_good
            || !may_be_signal && arrival.target.site.position == Position::Entry
        {
            Start::Unrelated
        } else {
            Start::Handler
        }
    }

    /// Whether the sideband says that the thread has started another program between a time and now.
    pub(super) fn has_execed(&mut self, since: u64) -> bool {
        let mut has_execed = false;
        while let Some(time) = self.thread.execs.pop_if(|&mut time| time <= self.track.now.time) {
            has_execed |= time >= since;
        }
        has_execed
    }
}
