//! Turns what a decoder reports into actions.

use std::ops::ControlFlow;

use unspool_flow::{
    Block, Event, EventKind, ExceptionClass, Gap, Paths, Sink, Thread, Time, TransactionStep,
};

use super::clock::TimeUse;
use super::digester::{Digester, next_of};
use super::digests::{Digests, Packed};
use super::pending::Steps;
use super::step::Action;
use super::stepper::Stepper;

/// Steps are given up when there are about so many, which are still in the processor's first cache.
const HANDFUL: usize = 128;

/// Takes steps whose moments are final, and says whether the turn is over.
pub(super) type Consumer<'t> = dyn FnMut(Steps<'_>) -> ControlFlow<()> + 't;

/// A [`Stepper`] during one turn.
pub(super) struct StepperSink<'t, 'a> {
    pub(super) stepper: &'t mut Stepper<'a>,
    pub(super) digests: &'t mut Digests,
    pub(super) digester: &'t mut Digester<'a>,
    pub(super) pieces: &'t mut Vec<Packed>,
    pub(super) consume: &'t mut Consumer<'t>,
    /// How many steps were left waiting when some were last given up.
    pub(super) waiting: usize,
    pub(super) is_full: bool,
}

impl StepperSink<'_, '_> {
    #[inline]
    pub(super) fn hand_over(&mut self) {
        // Steps that wait are moved each time, so handfuls grow with them.
        if self.stepper.len() >= 2 * self.waiting + HANDFUL {
            self.is_full |= self.stepper.drain(&self.digests.store, &mut *self.consume).is_break();
            self.waiting = self.stepper.len();
        }
        if self.digests.is_full() {
            self.stepper.do_without(&self.digests.store);
            *self.digests = Digests::default();
        }
    }

    /// Says where flow is, unless the last block has.
    #[inline]
    fn land(&mut self, first: impl FnOnce() -> Option<Block>) {
        if self.stepper.next.is_none()
            && let Some(block) = first()
        {
            let target = self.digests.target(block.code(), block.start(), self.digester);
            self.stepper.start();
            self.stepper.push(Action::Land(target, block.start()));
        }
    }

    fn suspend(&mut self, event: &Event) {
        if let Some(address) = event.address {
            let target = self.digests.target(event.code, address, self.digester);
            self.stepper.push_event(Action::Suspend(target, address));
        }
        self.stepper.is_suspended = true;
    }
}

impl Sink for StepperSink<'_, '_> {
    fn block(&mut self, block: &Block) {
        self.land(|| Some(*block));
        let packed = self.digests.of_block(block, self.digester);
        self.stepper.add_block(packed, next_of(block), &self.digests.store);
        self.hand_over();
    }

    fn paths(&mut self, paths: &mut Paths<'_>) {
        self.digests.of_paths(paths, self.digester, self.pieces);
        let is_plain =
            self.pieces.iter().fold(true, |all, piece| all & piece.has_next & (piece.until_halt == 0));
        if !is_plain || paths.stamps.last().is_some_and(|last| self.stepper.has_window_edge_before(last.time))
        {
            return paths.deliver(self);
        }
        let (first, stamps) =
            paths.stamps.split_at(paths.stamps.iter().take_while(|it| it.branches == 0).count());
        first.iter().for_each(|stamp| self.stepper.report(stamp.time));
        self.land(|| paths.iter().next()?.blocks().next());
        self.stepper.add_pieces(self.pieces, stamps, &self.digests.store);
        self.stepper.next = Some(paths.next_address());
        self.hand_over();
    }

    fn event(&mut self, event: &Event) {
        self.hand_over();
        match event.kind {
            EventKind::PtWrite { value, .. } | EventKind::Instrumentation { value, .. } => {
                return self.stepper.push_event(Action::Write(value));
            }
            // The time of a sync point is that of its address.
            EventKind::Sync if event.address.is_some() => {
                self.stepper.start();
                return self.stepper.read_due();
            }
            EventKind::Exception { class: ExceptionClass::Reset, .. } | EventKind::UnknownPath { .. } => {
                self.stepper.push_event(Action::Forget);
            }
            EventKind::Exception { .. } => self.suspend(event),
            EventKind::AsyncBranch { to } => {
                self.suspend(event);
                // Flow that goes on where it stopped has no handler, as in a replay (Cortex-R8 TRM, 11.5.13).
                if let Some(to) = to
                    && Some(to) != event.address
                {
                    let target = self.digester.entry(event.code, to);
                    self.stepper.push_event(Action::Handle(target));
                }
            }
            EventKind::Disable { .. } if self.stepper.is_stopped() => {}
            EventKind::Disable { asynchronous, .. } => {
                if asynchronous {
                    self.suspend(event);
                }
                self.stepper.disable();
            }
            EventKind::ExceptionReturn => self.stepper.push_event(Action::ExceptionReturn),
            EventKind::Transaction(TransactionStep::Abort) => self.stepper.push_event(Action::Abort),
            EventKind::Enable => self.stepper.start(),
            _ => return,
        }
        self.stepper.next = None;
    }

    fn gap(&mut self, gap: &Gap) {
        self.hand_over();
        let cause = gap.cause;
        self.stepper.gap(Action::Gap {
            cause: cause.name(),
            is_in_code: cause.depends_on_code(),
            loses_packets: cause.loses_packets(),
        });
    }

    fn thread(&mut self, thread: Option<Thread>) {
        self.stepper.switch_to(thread);
    }

    fn wants_time(&self) -> bool {
        self.stepper.timing != TimeUse::None
    }

    fn time(&mut self, time: Time) {
        self.stepper.report(time);
        self.hand_over();
    }

    fn is_full(&self) -> bool {
        self.is_full
    }
}
