//! Makes steps of the exception trace of a DWT, which tells when handlers start and end and nothing of the code.

use unspool_flow::{Block, CodeId, Dwt, Event, Gap, Sink, Time};

use super::sink::StepperSink;
use super::step::{Action, Target, Transfer};

/// The number that stands for no exception.
const THREAD_MODE: u16 = 0;
/// So many packets may come before one shows Thread mode. Any handler that they have not shown is taken to be inactive.
const MAX_EARLY: usize = 1 << 10;

/// What a job knows of the active exceptions.
#[derive(Default)]
pub(super) struct Exceptions {
    /// Outermost first, from Thread mode on. Empty until the packets have shown which were active before them.
    active: Vec<u16>,
    /// Those packets.
    early: Vec<(Option<Time>, Dwt)>,
    /// A local timestamp that has yet to be passed on, and whether it dates the next event.
    time: Option<Time>,
    is_fresh: bool,
    /// Whether packets of exception trace have had local timestamps.
    is_timed: bool,
    /// Whether one has since come without, and was left out.
    has_undated: bool,
    code: Option<CodeId>,
    /// Whether any was in the selected time.
    pub(super) is_seen: bool,
}

/// [`Exceptions`] during one turn.
pub(super) struct ExceptionSink<'s, 't, 'a> {
    pub(super) known: &'s mut Exceptions,
    pub(super) steps: &'s mut StepperSink<'t, 'a>,
}

impl ExceptionSink<'_, '_, '_> {
    /// No more packets come that could show what was active before the early ones.
    pub(super) fn finish(&mut self) {
        self.play_early();
        self.pass_time();
    }

    /// A timestamp that has dated no exception still moves the stack's time on, and with it a selection.
    fn pass_time(&mut self) {
        let known = &mut *self.known;
        if let Some(time) =
            known.time.take().filter(|_| known.is_timed && !known.has_undated && known.early.is_empty())
        {
            self.steps.time(time);
        }
    }

    fn add(&mut self, time: Option<Time>, packet: Dwt) {
        // Thread mode is neither entered nor left, so such a packet is damaged.
        if matches!(packet, Dwt::ExceptionEntry(THREAD_MODE) | Dwt::ExceptionExit(THREAD_MODE)) {
            self.play_early();
            return self.forget();
        }
        if !self.known.active.is_empty() && !self.play(time, packet) {
            self.forget();
        }
        if self.known.active.is_empty() {
            self.known.early.push((time, packet));
            if packet == Dwt::ExceptionReturn(THREAD_MODE) || self.known.early.len() == MAX_EARLY {
                self.play_early();
            }
        }
    }

    fn play_early(&mut self) {
        let early = std::mem::take(&mut self.known.early);
        let mut rest = &early[..];
        while let Some(&(time, _)) = rest.first() {
            self.forget();
            let (active, count) = active_before(rest.iter().map(|&(_, packet)| packet));
            time.into_iter().for_each(|time| self.steps.time(time));
            self.known.active = active;
            let land = Action::Land(self.innermost(), 0);
            self.steps.stepper.push_event(land);
            rest[..count].iter().for_each(|&(time, packet)| _ = self.play(time, packet));
            rest = &rest[count..];
        }
    }

    /// Returns false, and does nothing, if the packet shows that others are missing.
    fn play(&mut self, time: Option<Time>, packet: Dwt) -> bool {
        let active = &mut self.known.active;
        let transfer = match packet {
            Dwt::ExceptionEntry(number) if !active.contains(&number) => {
                active.push(number);
                Some(Transfer::Trap)
            }
            Dwt::ExceptionExit(number) if active.last() == Some(&number) => {
                active.pop();
                Some(Transfer::FarReturn)
            }
            Dwt::ExceptionReturn(number) if active.last() == Some(&number) => None,
            _ => return false,
        };
        time.into_iter().for_each(|time| self.steps.time(time));
        self.known.is_seen |= self.steps.stepper.is_in_window();
        if let Some(transfer) = transfer {
            let branch = Action::Branch(transfer, self.innermost(), 0);
            self.steps.stepper.push_event(branch);
            self.steps.hand_over();
        }
        true
    }

    fn innermost(&mut self) -> Target {
        let code = self.known.code.expect("a packet has come");
        let number = self.known.active.last().copied().unwrap_or(THREAD_MODE);
        self.steps.digests.handler(code, number, self.steps.digester)
    }

    fn forget(&mut self) {
        if !std::mem::take(&mut self.known.active).is_empty() {
            self.steps.stepper.push_event(Action::Forget);
        }
    }
}

/// The exceptions that were active before some packets, and how many of those agree with one another: one at least.
fn active_before(packets: impl Iterator<Item = Dwt>) -> (Vec<u16>, usize) {
    // Innermost first, and whether the last of them is still active.
    let (mut before, mut is_in_last) = (Vec::new(), false);
    let (mut entered, mut ended) = (Vec::new(), Vec::new());
    let mut count = 0;
    for packet in packets {
        let (Some(number), is_exit) = (packet.exception(), matches!(packet, Dwt::ExceptionExit(_))) else {
            break;
        };
        let innermost = entered.last().or(before.last().filter(|_| is_in_last)).copied();
        match packet {
            Dwt::ExceptionEntry(_)
                if entered.contains(&number) || is_in_last && before.last() == Some(&number) =>
            {
                break;
            }
            Dwt::ExceptionEntry(_) => entered.push(number),
            _ if innermost == Some(number) => {
                if is_exit && entered.pop().is_none() {
                    is_in_last = false;
                }
            }
            // An exception that has run since cannot have been active all along.
            _ if innermost.is_some() || ended.contains(&number) => break,
            _ => {
                before.push(number);
                is_in_last = !is_exit;
            }
        }
        ended.extend(is_exit.then_some(number));
        count += 1;
    }
    if before.last() != Some(&THREAD_MODE) {
        before.push(THREAD_MODE);
    }
    before.reverse();
    (before, count)
}

impl Sink for ExceptionSink<'_, '_, '_> {
    fn block(&mut self, _: &Block) {}

    fn event(&mut self, event: &Event) {
        let is_dated = std::mem::take(&mut self.known.is_fresh);
        let Some(packet) = event.kind.dwt().filter(|packet| packet.exception().is_some()) else { return };
        self.known.code = Some(event.code);
        if self.known.is_timed && !is_dated {
            // Its timestamp is lost, and the one before would give a handler a wrong duration.
            self.known.has_undated = true;
            return;
        }
        let starts_time = is_dated && !std::mem::replace(&mut self.known.is_timed, true);
        if std::mem::take(&mut self.known.has_undated) || starts_time {
            self.play_early();
            self.forget();
        }
        let time = self.known.time.take_if(|_| is_dated);
        self.add(time, packet);
    }

    fn gap(&mut self, gap: &Gap) {
        self.finish();
        self.known.active.clear();
        self.known.has_undated = false;
        self.steps.gap(gap);
    }

    fn wants_time(&self) -> bool {
        self.steps.wants_time()
    }

    fn time(&mut self, time: Time) {
        // Global timestamps, which count no cycles, are too coarse for a handler's duration.
        self.known.is_fresh = time.ticks.is_some() && time.cycles > 0;
        if self.known.is_fresh {
            self.pass_time();
            self.known.time = Some(Time::new(time.ticks, 0));
        }
    }

    fn is_full(&self) -> bool {
        self.steps.is_full
    }
}
