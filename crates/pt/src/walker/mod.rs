//! Turns signals into blocks, events and gaps.
//!
//! The plain walker gives the [`Walk`] one signal at a time, and makes gaps of what does not fit. It is the reference
//! for the [`fast`] walker, which reads branch packets for itself.

mod branches;
mod events;
mod fast;
mod guests;
mod plain;

use unspool_flow::engine::{ContextTracker, GapTracker, Outcomes, Workspace};
use unspool_flow::{Event, EventKind, GapCause, Isa, Resync};

pub(crate) use self::fast::Leftover;
use self::guests::Guest;
use crate::signal::{Signal, Status};
use crate::walk::{Goal, PtRules, Walk};
use crate::{Config, Depth};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tracing {
    Off,
    /// On, and [`Walk::address`] is the next instruction.
    Followed,
    /// On, at an unknown address.
    Lost,
}

#[derive(Debug)]
pub(crate) struct Walker {
    pub(crate) config: Config,
    pub(crate) context: ContextTracker,
    rules: PtRules,
    walk: Walk,
    isa: Isa,
    tracing: Tracing,
    /// The offset of the signal in hand.
    offset: u64,
    /// The address of the last instruction that was reported.
    last_executed: u64,

    /// Outcomes of branches after the indirect one whose TIP comes next (SDM, "Deferred TIPs").
    deferred: Outcomes,
    /// The same once that TIP has come, until the events that come with it have taken effect.
    after_target: Outcomes,
    /// Whether a TIP has been deferred since the last PSB. Then the outcomes that follow a TIP may lie before it.
    defers_tips: bool,
    /// The same since decoding began.
    has_deferred: bool,
    /// Whether only a FUP says that tracing is on, which errata BDM70 and APL12 make doubtful.
    unconfirmed: bool,
    /// Events that follow the next far branch.
    after_branch: Vec<Event>,
    gap: GapTracker,
    /// Whether only a PSB ends the open gap.
    awaits_sync: bool,
    /// The guest that is being passed over.
    guest: Option<Guest>,

    /// About how many bytes the fast walker takes next.
    stretch: usize,
}

impl Walker {
    pub(crate) fn new(config: Config) -> Walker {
        Walker {
            rules: PtRules { return_compression: config.return_compression },
            config,
            walk: Walk::default(),
            isa: Isa::X86_64,
            context: ContextTracker::default(),
            tracing: Tracing::Off,
            offset: 0,
            last_executed: 0,

            deferred: Outcomes::EMPTY,
            after_target: Outcomes::EMPTY,
            defers_tips: false,
            has_deferred: false,
            unconfirmed: false,
            after_branch: Vec::new(),
            gap: GapTracker::default(),
            awaits_sync: false,
            guest: None,

            stretch: fast::FIRST_STRETCH,
        }
    }

    pub(crate) fn reset(&mut self) {
        self.after_branch.clear();
        let after_branch = std::mem::take(&mut self.after_branch);
        *self =
            Walker { after_branch, stretch: self.stretch, ..Walker::new(std::mem::take(&mut self.config)) };
    }

    #[inline]
    pub(crate) fn can_follow(&self) -> bool {
        self.tracing == Tracing::Followed
            && self.config.depth == Depth::Flow
            && self.deferred.is_empty()
            && self.after_branch.is_empty()
            && self.walk.cause().is_none()
            && !self.context.is_expired()
    }

    /// Says that a branch packet has come, which proves that tracing is on.
    #[inline]
    fn confirm(&mut self) {
        self.unconfirmed = false;
    }

    #[inline]
    pub(crate) fn signal(&mut self, offset: u64, signal: Signal, workspace: &mut Workspace<'_>) {
        self.offset = offset;
        if !self.deferred.is_empty() && !matches!(signal, Signal::Target(_) | Signal::Event(..)) {
            self.abandon_deferral(signal != Signal::Overflow, workspace);
        }
        if self.config.skip_guests && self.guest_signal(&signal, workspace) {
            return;
        }
        match signal {
            Signal::Outcomes(outcomes) => self.outcomes(outcomes, workspace),
            Signal::Target(to) => self.target(to, workspace),
            Signal::Disable(to) => self.disable(to, workspace),
            Signal::Interrupt { from, to, disables } => self.interrupt(from, to, disables, workspace),
            Signal::Enable(address) => self.enable(address, workspace),
            Signal::Event(kind, binding) => self.bind_event(kind, binding, workspace),
            Signal::Sync(status) => self.sync(&status, workspace),
            Signal::Overflow => self.overflow(workspace),
            Signal::Resume(address) => {
                self.resume(address, workspace);
                self.unconfirmed = true;
            }
            Signal::Damage(cause) => self.lose(cause, workspace),
        }
    }

    /// Ends all that precedes the PSB at `offset`. What follows depends on nothing from before.
    pub(crate) fn reach_sync(&mut self, offset: u64, status: &Status, workspace: &mut Workspace<'_>) {
        self.offset = offset;
        if !self.deferred.is_empty() {
            self.abandon_deferral(true, workspace);
        }
        match status.address {
            Some(_)
                if self.tracing == Tracing::Followed
                    && status.mode.is_some_and(|(isa, _)| isa != self.isa) =>
            {
                self.lose(
                    GapCause::MisplacedPacket("a PSB+ in another mode than the flow before it"),
                    workspace,
                );
            }
            Some(address) => _ = self.proceed_to(Goal::before(address), workspace),
            None if self.tracing == Tracing::Followed && !self.unconfirmed => {
                self.lose(GapCause::MisplacedPacket("tracing stopped with no TIP.PGD"), workspace);
            }
            None => {}
        }
        self.release_after_branch(workspace);
        self.awaits_sync = false;
        self.close_gap(status.address, workspace);
    }

    fn sync(&mut self, status: &Status, workspace: &mut Workspace<'_>) {
        self.reach_sync(self.offset, status, workspace);
        // No return is compressed against a call from before the PSB.
        self.walk.returns.clear();
        self.defers_tips = false;
        self.unconfirmed = true;
        self.isa = status.mode.map_or(self.isa, |(isa, _)| isa);
        let place = &mut self.context.place;
        place.page_table = status.page_table.map(|(cr3, _)| cr3).or(place.page_table);
        place.virtual_machine = status.virtual_machine.or(place.virtual_machine);
        match status.address {
            Some(address) if self.tracing == Tracing::Followed => {
                self.walk.jump_to(address);
                self.context.locate(Some(address), true, workspace);
            }
            Some(address) => self.resume(address, workspace),
            None => {
                self.tracing = Tracing::Off;
                self.context.locate(None, false, workspace);
            }
        }
        self.emit(status.address, EventKind::Sync, workspace);
    }

    fn enable(&mut self, address: u64, workspace: &mut Workspace<'_>) {
        if self.tracing == Tracing::Followed && !self.unconfirmed {
            self.lose(GapCause::MisplacedPacket("a TIP.PGE while tracing is on"), workspace);
        }
        self.release_after_branch(workspace);
        self.resume(address, workspace);
        self.confirm();
        self.emit(Some(address), EventKind::Enable, workspace);
    }

    fn overflow(&mut self, workspace: &mut Workspace<'_>) {
        self.close_gap(None, workspace);
        self.emit(self.known_address(), EventKind::Overflow, workspace);
        self.open_gap(GapCause::Overflow, workspace);
        self.suspect_guest();
        // Tracing counts as off until a FUP or a TIP.PGE gives an address (SDM, "Internal Buffer Overflow").
        self.tracing = Tracing::Off;
    }

    /// The packets from `offset` on cannot be read.
    pub(crate) fn lose_packets(&mut self, offset: u64, cause: GapCause, workspace: &mut Workspace<'_>) {
        self.offset = offset;
        // A reader must hear of this cause even if flow was already lost for another.
        if self.gap.cause().is_some_and(|open| open != cause) {
            self.awaits_sync = false;
            self.close_gap(None, workspace);
        }
        self.lose(cause, workspace);
        self.awaits_sync = true;
    }

    pub(crate) fn finish(&mut self, offset: u64, workspace: &mut Workspace<'_>) {
        self.offset = offset;
        self.awaits_sync = false;
        if !self.deferred.is_empty() {
            self.abandon_deferral(false, workspace);
        }
        self.release_after_branch(workspace);
        self.close_gap(None, workspace);
        self.tracing = Tracing::Off;
        self.guest = None;
    }

    /// Loses flow, and begins a gap unless one is open.
    #[cold]
    fn lose(&mut self, cause: GapCause, workspace: &mut Workspace<'_>) {
        self.open_gap(cause, workspace);
        self.awaits_sync |= self.config.resync == Resync::SyncPoint || self.defers_tips;
        self.tracing = Tracing::Lost;
    }

    fn open_gap(&mut self, cause: GapCause, workspace: &mut Workspace<'_>) {
        self.forget_flow(workspace);
        self.gap.begin(cause, self.offset, self.known_address(), self.context.time, workspace);
    }

    fn forget_flow(&mut self, workspace: &mut Workspace<'_>) {
        self.release_after_branch(workspace);
        self.walk.returns.clear();
        self.deferred = Outcomes::EMPTY;
        self.after_target = Outcomes::EMPTY;
    }

    #[inline]
    fn close_gap(&mut self, resume_address: Option<u64>, workspace: &mut Workspace<'_>) {
        if !self.awaits_sync
            && let Some(gap) = self.gap.end(self.offset, resume_address)
        {
            workspace.sink.gap(&gap);
        }
    }

    /// Resumes flow at an address that the trace gives, if that is allowed yet.
    fn resume(&mut self, address: u64, workspace: &mut Workspace<'_>) {
        self.close_gap(Some(address), workspace);
        let follows = self.gap.open().is_none() && self.config.depth != Depth::Events;
        self.tracing = if follows { Tracing::Followed } else { Tracing::Lost };
        self.walk.jump_to(address);
        self.context.locate(Some(address), false, workspace);
    }

    fn known_address(&self) -> Option<u64> {
        (self.tracing == Tracing::Followed).then_some(self.walk.address)
    }

    #[inline]
    fn emit(&mut self, address: Option<u64>, kind: EventKind, workspace: &mut Workspace<'_>) {
        self.report(Event::new(self.offset, address, workspace.code.id(), kind), workspace);
    }
}
