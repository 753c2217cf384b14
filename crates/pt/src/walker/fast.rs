//! The fast walker: it makes tokens of a stretch of trace, works out their times, and has the engine follow them.

use unspool_flow::engine::{Outcomes, TokenCount, TokenWalk, Tokens, Workspace};
use unspool_flow::{Delivery, Time};

use super::{Tracing, Walker};
use crate::packet::{self, MTC, Parser};
use crate::tokenise::{self, End, Request, TimingPacket, Tokeniser};
use crate::{Clock, LastIp, Packet};

/// Tokens past a refusal are wasted, so a stretch starts with so many bytes after one, and then grows.
const FIRST_STRETCH: usize = 64;

/// The outcomes of a TNT that the fast walker has left for the plain one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Leftover {
    /// The index of the packet after which they are due.
    pub(crate) start: usize,
    pub(crate) outcomes: Outcomes,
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
        let mut tokeniser = self.tokeniser.take().unwrap_or_else(Tokeniser::new);
        let reached = self.follow_stretches(&mut tokeniser, bytes, at, last_ip, clock, workspace);
        self.tokeniser = Some(tokeniser);
        reached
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
            let (tokens, timings) = tokeniser.parts();
            let earlier = (!timings.is_empty()).then(|| clock.clone());
            if let Some(earlier) = &earlier
                && let Some((place, len)) =
                    self.stamp(tokens, timings, &bytes[at..], (earlier, clock), workspace)
            {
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
                let timed_clock = earlier.map(|earlier| {
                    *clock = earlier;
                    &mut *clock
                });
                (end, leftover) = pass_over(&bytes[at..], used, last_ip, timed_clock);
            }
            last_ip.base = end.last_ip;
            if !timings.is_empty() {
                self.context.time = clock.now();
            }
            if end.is_disabled {
                self.tracing = Tracing::Off;
            }
            if stop.is_some() || !end.is_final {
                self.stretch = (2 * end.len).clamp(FIRST_STRETCH, tokenise::MAX_BYTES);
            }
            if end.is_final || self.context.is_expired() || workspace.sink.is_full() {
                let leftover = leftover.map(|leftover| Leftover { start: at + leftover.start, ..leftover });
                return (at + end.len, leftover);
            }
            at += end.len;
        }
    }

    /// Runs the clock through the timing packets, and stamps the tokens for a sink that wants time. If flow must
    /// pause at one of those packets, this gives its place and the index after it.
    fn stamp(
        &self,
        tokens: &mut Tokens,
        timings: &[TimingPacket],
        bytes: &[u8],
        (earlier, clock): (&Clock, &mut Clock),
        workspace: &Workspace<'_>,
    ) -> Option<(TokenCount, usize)> {
        let sink = &*workspace.sink;
        let until = self.context.current().until;
        let is_expired = |time: Time| until.is_some() && time.ticks >= until;
        let reported = sink.wants_time().then_some(self.context.time);
        let pause = run_clock(clock, tokens, timings, bytes, reported, is_expired);
        if reported.is_none() || sink.delivery() == Delivery::InOrder || sink.can_skip_to(clock.now()) {
            return pause;
        }
        *clock = earlier.clone();
        tokens.forget_stamps();
        run_clock(clock, tokens, timings, bytes, reported, |time| is_expired(time) || !sink.can_skip_to(time))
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

/// Takes the timing packets up to the first at whose time flow `pauses`, and gives its place and the index after it. Each time
/// that differs from the one `reported` before it becomes a stamp.
#[inline(always)]
fn run_clock(
    clock: &mut Clock,
    tokens: &mut Tokens,
    timings: &[TimingPacket],
    bytes: &[u8],
    mut reported: Option<Time>,
    pauses: impl Fn(Time) -> bool,
) -> Option<(TokenCount, usize)> {
    for timing in timings {
        let packet = &bytes[timing.start.into()..];
        let len = if packet[0] == MTC {
            clock.mtc(packet[1]);
            2
        } else {
            let (cycles, len) = packet::cyc(packet).expect("the tokeniser has read it");
            clock.cyc(cycles);
            len
        };
        let now = clock.now();
        if let Some(reported) = reported.as_mut().filter(|reported| **reported != now) {
            *reported = now;
            tokens.stamp(timing.place, now);
        }
        if pauses(now) {
            return Some((timing.place, usize::from(timing.start) + len));
        }
    }
    None
}

/// Parses the packets of the tokens that were `used`, to find where the plain walker goes on.
#[cold]
fn pass_over(
    bytes: &[u8],
    mut used: TokenCount,
    last_ip: &mut LastIp,
    mut clock: Option<&mut Clock>,
) -> (End, Option<Leftover>) {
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
            _ => clock.iter_mut().for_each(|clock| clock.update(&packet)),
        }
        leftover.start = at;
        at += len;
    }
    let end = End { len: at, last_ip: last_ip.base, is_disabled, is_final: true };
    (end, Some(leftover).filter(|leftover| !leftover.outcomes.is_empty()))
}
