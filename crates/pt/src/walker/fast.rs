//! The fast walker: it makes tokens of a stretch of trace, works out their times, and has the engine follow them.

use unspool_flow::engine::{Outcomes, TokenCount, TokenWalk, Tokens, Workspace};
use unspool_flow::{Delivery, Time};

use super::{Tracing, Walker};
use crate::packet::Parser;
use crate::tokenise::{self, End, Request, Timings, Tokeniser};
use crate::{Clock, LastIp, Packet};

/// Tokens past a refusal are wasted, and a sink can be full long before the last. So a stretch has so many bytes at
/// first, and grows while neither happens.
pub(super) const FIRST_STRETCH: usize = 64;

/// The outcomes of a TNT that the fast walker has left for the plain one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Leftover {
    /// The index of the packet after which they are due.
    pub(crate) start: usize,
    pub(crate) outcomes: Outcomes,
}

/// How time passes in a stretch.
struct Times {
    /// The clock before it.
    start: Clock,
    /// The place of the timing packet at which flow must pause, and the index after it.
    pause: Option<(TokenCount, usize)>,
    /// The time before its last token, unless the tokens have stamps.
    of_last_token: Option<Time>,
}

impl Walker {
    /// Follows `bytes` from `at` to the first packet that is for the plain walker, and returns the index reached.
    #[inline]
    pub(crate) fn follow(
        &mut self,
        bytes: &[u8],
        at: usize,
        last_ip: &mut LastIp,
        clock: &mut Clock,
        workspace: &mut Workspace<'_>,
    ) -> (usize, Option<Leftover>) {
        if !tokenise::can_start(&bytes[at..]) {
            return (at, None);
        }
        workspace.with_notes(|tokeniser, workspace| {
            self.follow_stretches(tokeniser, bytes, at, last_ip, clock, workspace)
        })
    }

    fn follow_stretches(
        &mut self,
        tokeniser: &mut Tokeniser,
        bytes: &[u8],
        mut at: usize,
        last_ip: &mut LastIp,
        clock: &mut Clock,
        workspace: &mut Workspace<'_>,
    ) -> (usize, Option<Leftover>) {
        let is_timed = self.context.needs_time(workspace);
        let sink = &*workspace.sink;
        let takes_disables = !is_timed
            && !sink.wants_events()
            && sink.delivery() != Delivery::InOrder
            && workspace.code.is_fixed();
        loop {
            let request = Request {
                bytes: self.stretch,
                last_ip: last_ip.base,
                address: self.walk.address,
                is_timed,
                may_defer: self.has_deferred,
                takes_disables,
                exits_by_filter: self.exits_by_filter(),
            };
            let mut end = tokeniser.read(&bytes[at..], request);
            let (tokens, timings) = tokeniser.parts(&bytes[at..]);
            let times = (!timings.is_empty()).then(|| self.pass_time(tokens, timings, clock, workspace));
            if let Some((place, len)) = times.as_ref().and_then(|times| times.pause) {
                end = End {
                    len,
                    last_ip: tokens.truncate(place).unwrap_or(last_ip.base),
                    is_final: false,
                    ..end
                };
            }

            let stop = self.follow_tokens(tokens, workspace);
            let mut leftover = None;
            if let Some(used) = stop {
                (end, leftover) = pass_over(&bytes[at..], used, last_ip);
            }
            if let Some(times) = times {
                self.settle_time(times, stop.map(|_| timings.before(end.len)), clock, workspace);
            }
            last_ip.base = end.last_ip;
            if end.is_disabled {
                self.tracing = Tracing::Off;
            }
            let is_full = workspace.sink.is_full();
            if stop.is_some() || !end.is_final || is_full {
                let wanted = if is_full { end.len / 2 } else { end.len + end.len / 2 };
                self.stretch = wanted.clamp(FIRST_STRETCH, tokenise::MAX_BYTES);
            }
            if end.is_final || self.context.is_expired() || is_full {
                workspace.report_counted();
                let leftover = leftover.map(|leftover| Leftover { start: at + leftover.start, ..leftover });
                return (at + end.len, leftover);
            }
            at += end.len;
        }
    }

    /// Runs the clock through a stretch, or to the first time in it at which flow must pause. A sink that takes its
    /// blocks in order gets the times from the tokens.
    fn pass_time(
        &self,
        tokens: &mut Tokens,
        timings: Timings<'_>,
        clock: &mut Clock,
        workspace: &Workspace<'_>,
    ) -> Times {
        let sink = &*workspace.sink;
        let until = self.context.current().until;
        let is_expired = |time: Time| until.is_some() && time.ticks >= until;
        let (start, wants_time) = (clock.clone(), sink.wants_time());
        if wants_time && sink.delivery() == Delivery::InOrder {
            let mut reported = self.context.time;
            let pause = timings.run_until(clock, |place, now| {
                if std::mem::replace(&mut reported, now) != now {
                    tokens.stamp(place, now);
                }
                is_expired(now)
            });
            return Times { start, pause, of_last_token: None };
        }
        let pauses = |time| is_expired(time) || wants_time && !sink.can_skip_to(time);
        let of_last_token = timings.run_in_two(tokens.end(), clock);
        if !pauses(clock.now()) {
            return Times { start, pause: None, of_last_token: Some(of_last_token) };
        }
        *clock = start.clone();
        let pause = timings.run_until(clock, |_, now| pauses(now));
        let (place, len) = pause.unwrap_or((tokens.end(), usize::MAX));
        Times { of_last_token: Some(timings.before(len).run_in_two(place, &mut start.clone())), start, pause }
    }

    /// Brings the time to the end of what was followed, which has only the timing packets `passed` if it has stopped early.
    fn settle_time(
        &mut self,
        times: Times,
        passed: Option<Timings<'_>>,
        clock: &mut Clock,
        workspace: &mut Workspace<'_>,
    ) {
        if let Some(passed) = passed {
            *clock = times.start;
            passed.run(clock);
        }
        let Some(of_last_token) = times.of_last_token else {
            self.context.time = clock.now();
            return;
        };
        self.context.set_time(passed.map_or(of_last_token, |_| clock.now()), workspace);
        if workspace.sink.wants_time() {
            workspace.report_counted();
        }
        self.context.set_time(clock.now(), workspace);
    }

    /// Gives the place from which the tokens are for the plain walker, if any are.
    fn follow_tokens(&mut self, tokens: &mut Tokens, workspace: &mut Workspace<'_>) -> Option<TokenCount> {
        let walk = TokenWalk {
            rules: &self.rules,
            returns: &mut self.walk.returns,
            pushes: self.rules.return_compression,
            address: self.walk.address,
            isa: self.isa,
        };
        let followed = workspace.follow_tokens(tokens, walk);
        if let Some(next) = followed.next {
            self.confirm();
            self.walk.jump_to(next);
            self.defers_tips |= followed.has_deferred;
        }
        followed.stop
    }
}

/// Parses the packets of the tokens that were `used`, to find where the plain walker goes on.
#[cold]
fn pass_over(bytes: &[u8], mut used: TokenCount, last_ip: &mut LastIp) -> (End, Option<Leftover>) {
    let (mut at, mut is_disabled) = (0, false);
    let mut leftover = Leftover { start: 0, outcomes: Outcomes::EMPTY };
    while used != TokenCount::default() {
        let (packet, len) =
            Parser::new(Default::default()).parse(&bytes[at..]).expect("the tokeniser has read it");
        match packet {
            Packet::Tnt { bits, count, .. } if count > 0 => {
                let taken = used.outcomes.min(count.into());
                used.outcomes -= taken;
                leftover.outcomes =
                    Outcomes::new(bits, count.into()).newest(u32::from(count) - u32::from(taken));
            }
            Packet::Tip(ip) | Packet::TipPgd(ip) | Packet::TipPge(ip) => {
                last_ip.update(ip);
                used.targets -= 1;
                is_disabled = matches!(packet, Packet::TipPgd(_));
            }
            _ => {}
        }
        leftover.start = at;
        at += len;
    }
    let end = End { len: at, last_ip: last_ip.base, is_disabled, is_final: true };
    (end, Some(leftover).filter(|leftover| !leftover.outcomes.is_empty()))
}
