//! The hot loop: TNTs and the IP packet after them make a run, which is one lookup in the cache.

use unspool_flow::engine::{COUNTED, Coded, Follower, IN_ORDER, Outcomes, Run, SKIPPED, Workspace};
use unspool_flow::{CodeId, Context, Delivery, Place, Time};

use super::scan::{self, ShortTnts, Window, word};
use super::stream::Stream;
use crate::Clock;
use crate::packet::{self, EXTENDED, LONG_TNT, MTC, PAD, TIP, TIP_PGD};
use crate::walk::Walk;

/// A run with which the code does not simply agree: a deferred TIP, missing code or damage.
#[derive(Clone, Copy, Debug)]
pub(super) struct Refused {
    pub(super) start: usize,
    pub(super) used_outcomes: u32,
}

/// Follows `bytes` from `at` to the first packet of another kind, and returns the index reached. A refused run
/// ends at that index.
pub(super) fn follow(
    stream: &mut Stream,
    bytes: &[u8],
    at: usize,
    workspace: &mut Workspace<'_>,
) -> (usize, Option<Refused>) {
    let starts_run = |&header: &u8| header & 1 == 0 && header != EXTENDED || header & 0x1f == TIP;
    match bytes.get(at..at + size_of::<Window>()) {
        Some([EXTENDED, LONG_TNT, ..]) => {}
        Some([header, ..]) if starts_run(header) => {}
        _ => return (at, None),
    }
    let follow = match (workspace.sink.delivery(), stream.walker.needs_time(workspace)) {
        (Delivery::Counted, false) if !stream.walker.rules.return_compression => {
            follow_runs::<COUNTED, false, false>
        }
        (Delivery::Counted, false) => follow_runs::<COUNTED, true, false>,
        (Delivery::Counted, true) => follow_runs::<COUNTED, true, true>,
        (Delivery::Skipped, false) => follow_runs::<SKIPPED, true, false>,
        (Delivery::Skipped, true) => follow_runs::<SKIPPED, true, true>,
        (_, false) => follow_runs::<IN_ORDER, true, false>,
        (_, true) => follow_runs::<IN_ORDER, true, true>,
    };
    follow(stream, bytes, at, workspace)
}

#[inline(never)]
fn follow_runs<const DELIVERY: u8, const RETURNS: bool, const TIMED: bool>(
    stream: &mut Stream,
    bytes: &[u8],
    at: usize,
    workspace: &mut Workspace<'_>,
) -> (usize, Option<Refused>) {
    let Stream { binder, clock, walker, .. } = stream;
    let setting = &mut Setting {
        delivery: workspace.sink.delivery(),
        wants_time: TIMED && workspace.sink.wants_time(),
        takes_pauses: !TIMED && !workspace.sink.wants_events(),
        exits_by_filter: walker.exits_by_filter(),
        code: workspace.code.id(),
        context: walker.context,
        place: walker.place(),
        time: &mut walker.time,
        clock,
    };
    let Walk { address, returns, .. } = &mut walker.walk;
    let follower = Follower::new(workspace, &walker.rules, returns, *address, walker.isa);
    let mut reader = Reader::<DELIVERY, RETURNS, TIMED> {
        follower,
        bytes,
        at,
        last_ip: binder.last_ip.base,
        start: at,
        gathered: Outcomes::EMPTY,
        tracing: Tracing::Unproven,
    };

    let Err(Stop(refused)) = reader.run(setting);
    let refused = refused.or_else(|| reader.flush().err().and_then(|Stop(refused)| refused));
    let Reader { follower, at, last_ip, tracing, .. } = reader;
    let address = follower.finish();
    binder.last_ip.base = last_ip;
    match tracing {
        Tracing::Unproven => return (at, refused),
        Tracing::On => walker.confirm(),
        Tracing::Off => walker.stop_silently(),
    }
    walker.walk.enter(address);
    (at, refused)
}

/// What the loop needs only now and then.
struct Setting<'a> {
    delivery: Delivery,
    wants_time: bool,
    /// Whether tracing may stop and start with no word to the sink.
    takes_pauses: bool,
    exits_by_filter: bool,
    code: CodeId,
    context: Context,
    place: Place,
    time: &'a mut Time,
    clock: &'a mut Clock,
}

/// What the packets taken so far say.
#[derive(Clone, Copy)]
enum Tracing {
    Unproven,
    On,
    Off,
}

/// The plain walker must go on from here.
struct Stop(Option<Refused>);

const STOP: Stop = Stop(None);

/// Every method is inlined, so that the fields stay in registers.
struct Reader<'a, 'w, const DELIVERY: u8, const RETURNS: bool, const TIMED: bool> {
    follower: Follower<'a, 'w, DELIVERY, RETURNS>,
    bytes: &'a [u8],
    at: usize,
    last_ip: u64,
    /// Where the run in hand starts.
    start: usize,
    /// Its outcomes, if they come from more than one word of trace.
    gathered: Outcomes,
    tracing: Tracing,
}

impl<'a, const DELIVERY: u8, const RETURNS: bool, const TIMED: bool>
    Reader<'a, '_, DELIVERY, RETURNS, TIMED>
{
    #[inline(always)]
    fn run(&mut self, setting: &mut Setting<'_>) -> Result<std::convert::Infallible, Stop> {
        loop {
            // Most runs lie within a word, and are looked up as they stand in the trace.
            let window = self.window()?;
            let (tnts, mut len) = ShortTnts::at(word(window));
            if window[len % 16] == PAD {
                len += scan::pads(&window[8..]);
            }
            let rest = &window[len.min(24)..];
            (self.start, self.at) = (self.at, self.at + len);
            if rest[0] & 0x1f == TIP {
                self.tip(tnts, rest)?;
            } else if !RETURNS && tnts.are_eight() {
                self.take(tnts, None)?;
            } else if rest[0] & 0x1f == TIP_PGD && setting.takes_pauses {
                self.pause(tnts, rest, setting)?;
            } else {
                self.gather(tnts, rest, setting)?;
            }
            self.check_sink()?;
        }
    }

    /// Reads on to the end of a run that has other packets in it.
    #[inline(always)]
    fn gather(&mut self, tnts: ShortTnts, mut rest: &'a [u8], setting: &mut Setting<'_>) -> Result<(), Stop> {
        self.gathered = tnts.outcomes();
        loop {
            match rest[0] {
                PAD => self.at += scan::pads(rest),
                EXTENDED => {
                    let marked = word(rest) >> 16;
                    if rest[1] != LONG_TNT || marked == 0 {
                        return Err(STOP);
                    }
                    self.append(Outcomes::from_marked(marked))?;
                    self.at += 8;
                }
                header if header & 1 == 0 => {}
                header if header & 0x1f == TIP => {
                    let outcomes = std::mem::replace(&mut self.gathered, Outcomes::EMPTY);
                    return self.tip(outcomes, rest);
                }
                header if header & 0x1f == TIP_PGD && setting.takes_pauses => {
                    let outcomes = std::mem::replace(&mut self.gathered, Outcomes::EMPTY);
                    return self.pause(outcomes, rest, setting);
                }
                _ => self.timing(rest, setting)?,
            }
            if self.gathered.is_empty() {
                return Ok(());
            }
            let window = self.window()?;
            let (tnts, len) = ShortTnts::at(word(window));
            self.append(tnts.outcomes())?;
            (self.at, rest) = (self.at + len, &window[len % 16..]);
        }
    }

    #[inline(always)]
    fn window(&self) -> Result<&'a Window, Stop> {
        self.bytes.get(self.at..).and_then(<[u8]>::first_chunk).ok_or(STOP)
    }

    /// Adds the outcomes of the packets at `self.at`, having made room.
    #[inline(always)]
    fn append(&mut self, outcomes: Outcomes) -> Result<(), Stop> {
        let count = outcomes.len();
        if self.gathered.len() + count > Outcomes::CAPACITY {
            self.flush()?;
            self.check_sink()?;
        }
        self.gathered.append(outcomes.marked() ^ 1 << count, count);
        Ok(())
    }

    #[inline(always)]
    fn tip(&mut self, outcomes: impl Coded, packet: &[u8]) -> Result<(), Stop> {
        let Some((target, len)) = scan::ip(packet, self.last_ip) else { return self.stop_after(outcomes) };
        self.at += len;
        self.take(outcomes, Some(target))?;
        self.last_ip = target;
        Ok(())
    }

    /// Takes a TIP.PGD, and the TIP.PGE after it if that leads back into the same code.
    #[inline(always)]
    fn pause(&mut self, outcomes: impl Coded, packet: &[u8], setting: &mut Setting<'_>) -> Result<(), Stop> {
        let (to, len) = match scan::ip(packet, self.last_ip) {
            Some((to, len)) => (Some(to), len),
            None if packet[0] == TIP_PGD && !setting.exits_by_filter => (None, 1),
            None => return self.stop_after(outcomes),
        };
        // A refused run ends before this packet, which the plain walker then reads for itself.
        self.tracing = Tracing::On;
        self.follower.leave(outcomes, to).map_err(|left| self.refusal(outcomes, left))?;
        (self.last_ip, self.at, self.tracing) = (to.unwrap_or(self.last_ip), self.at + len, Tracing::Off);

        let (address, len) = scan::enable(&self.bytes[self.at..], self.last_ip).ok_or(STOP)?;
        setting.place.address = Some(address);
        let code = &mut *self.follower.workspace.code;
        if code.locate(&setting.place) != setting.context || code.id() != setting.code {
            return Err(STOP);
        }
        self.follower.enter(address);
        (self.last_ip, self.at, self.tracing) = (address, self.at + len, Tracing::On);
        Ok(())
    }

    #[inline(always)]
    fn timing(&mut self, packet: &[u8], setting: &mut Setting<'_>) -> Result<(), Stop> {
        let (cycles, len) = match packet[0] {
            MTC => (None, 2),
            // A CYC that ends like the start of an OVF may be erratum SKD007.
            header if header & 3 == 3 => match packet::cyc(packet) {
                Ok((cycles, len)) if packet[len - 1] != EXTENDED => (Some(cycles), len),
                _ => return Err(STOP),
            },
            _ => return Err(STOP),
        };
        if !TIMED {
            self.at += len;
            return Ok(());
        }
        self.flush()?;
        self.at += len;
        match cycles {
            Some(cycles) => setting.clock.cyc(cycles),
            None => setting.clock.mtc(packet[1]),
        }
        let now = setting.clock.now();
        if std::mem::replace(setting.time, now) != now && setting.wants_time {
            self.follower.report();
            let sink = &mut *self.follower.workspace.sink;
            sink.time(now);
            if sink.delivery() != setting.delivery || sink.is_full() {
                return Err(STOP);
            }
        }
        if setting.context.until.is_some() && now.ticks >= setting.context.until { Err(STOP) } else { Ok(()) }
    }

    /// Follows what has been gathered, which ends at `self.at`.
    #[inline(always)]
    fn flush(&mut self) -> Result<(), Stop> {
        let outcomes = std::mem::replace(&mut self.gathered, Outcomes::EMPTY);
        if !outcomes.is_empty() {
            self.take(outcomes, None)?;
        }
        self.start = self.at;
        Ok(())
    }

    #[inline(always)]
    fn take(&mut self, outcomes: impl Coded, target: Option<u64>) -> Result<(), Stop> {
        self.tracing = Tracing::On;
        self.follower.follow(Run { outcomes, target }).map_err(|left| self.refusal(outcomes, left))
    }

    #[inline(always)]
    fn stop_after(&mut self, outcomes: impl Coded) -> Result<(), Stop> {
        self.gathered = outcomes.outcomes();
        Err(STOP)
    }

    #[inline(always)]
    fn refusal(&self, outcomes: impl Coded, left: u32) -> Stop {
        Stop(Some(Refused { start: self.start, used_outcomes: outcomes.outcomes().len() - left }))
    }

    #[inline(always)]
    fn check_sink(&self) -> Result<(), Stop> {
        if DELIVERY == IN_ORDER && self.follower.workspace.sink.is_full() { Err(STOP) } else { Ok(()) }
    }
}
