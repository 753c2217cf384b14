//! Turns what a trace says of flow into blocks, events and gaps, alike for every protocol.
//!
//! A protocol's decoder sets [`Walker::offset`] for each packet, and calls the method for what it says.
//! Places in the code are *pointers*: addresses with bit 0 set for T32.

mod fast;
mod plain;
mod report;
mod rules;
mod tokens;

use unspool_flow::engine::{ContextTracker, GapTracker, ReturnStack, Workspace, pointee};
use unspool_flow::{
    Depth, Event, EventKind, Evidence, ExceptionClass, GapCause, Isa, Place, Resync, Security, Time,
};

use crate::{Config, Profile, Protocol};
pub(crate) use fast::{BatchReader, Followed};
use report::{Message, Report};
pub(crate) use rules::Waypoints;
pub(crate) use tokens::{Inference, MAX_TOKENS, Target, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Position {
    Unknown,
    /// The pointer to the next instruction.
    At(u64),
    /// The indirect branch at `from` was taken. Its `link` goes on the return stack once its target is known.
    Branched {
        from: u64,
        link: Option<u64>,
    },
}

/// What flow needs before it can resume, beside an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wait {
    Nothing,
    /// The trace did not fit the code, for this cause. Older trace may follow newer here, so the address that
    /// compressed ones build on is in doubt.
    WholeAddress(GapCause),
    SyncPoint,
}

/// An exception or a failed transaction has left `from`, and the trace has not yet said where to.
#[derive(Clone, Copy, Debug)]
struct AsyncBranch {
    from: Option<u64>,
}

/// What a context packet says. What it leaves out stays as it was.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ContextChange {
    pub(crate) context_id: Option<u32>,
    pub(crate) virtual_machine: Option<u32>,
    pub(crate) exception_level: Option<u8>,
    pub(crate) security: Option<Security>,
    pub(crate) aarch64: bool,
}

/// The part of a stream whose results a decoder reports.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ChunkRange {
    pub(crate) start: u64,
    pub(crate) end: Option<u64>,
}

#[derive(Debug)]
pub(crate) struct Walker {
    /// The offset of the packet at hand.
    pub(crate) offset: u64,
    rules: Waypoints,
    resync: Resync,
    /// Whether a mismatch is most likely a seam in the trace. An application core with ETMv4 or ETE runs a kernel that
    /// patches itself, and the addresses after such a mismatch are sound.
    suspects_seams: bool,
    depth: Depth,

    position: Position,
    aarch64: bool,
    returns: ReturnStack,
    async_branch: Option<AsyncBranch>,
    /// Whether the last of the enable and disable events was an enable.
    enabled: bool,
    gap: GapTracker,
    wait: Wait,

    context: ContextTracker,
    /// As [`Config::cycles_are_time`].
    pub(crate) cycles_are_time: bool,
    report: Report,
    /// The offset of the next chunk.
    end: Option<u64>,
    done: bool,
}

impl Walker {
    pub(crate) fn new(config: &Config, rules: Waypoints, range: ChunkRange) -> Walker {
        let mut report = Report::default();
        report.muted = range.start > 0;
        let mut context = ContextTracker::default();
        context.time.ticks = config.elapsed;
        Walker {
            offset: range.start,
            rules,
            resync: config.resync,
            suspects_seams: config.core.profile != Profile::A
                || !matches!(config.protocol, Protocol::Etm4 | Protocol::Ete),
            depth: config.depth,
            position: Position::Unknown,
            aarch64: false,
            returns: ReturnStack::new(),
            async_branch: None,
            enabled: false,
            gap: GapTracker::default(),
            context,
            cycles_are_time: config.cycles_are_time || config.elapsed.is_some(),
            wait: Wait::Nothing,
            report,
            end: range.end,
            done: false,
        }
    }

    /// Takes over the memory of `old`.
    pub(crate) fn reuse(&mut self, old: Walker) {
        self.report.reuse(old.report);
    }

    /// Whether all that belongs to the range has been reported.
    pub(crate) fn is_done(&self) -> bool {
        self.done
    }

    /// A sync point.
    pub(crate) fn sync(&mut self, workspace: &mut Workspace<'_>) {
        // A chunk that never took over leaves all its trace to the one before.
        self.done |= self.report.muted && self.end.is_some_and(|end| self.offset >= end);
        self.wait = Wait::Nothing;
        if self.gap.cause() != Some(GapCause::Guest) {
            self.end_gap(None, workspace);
            self.event(EventKind::Sync, workspace);
        }
    }

    /// Says that a decoder which began at the sync point at `sync_offset` now knows all that this one does, so
    /// that one chunk can end here and the next begin. Call it just after [`Walker::address`].
    pub(crate) fn hand_over(&mut self, sync_offset: u64, workspace: &mut Workspace<'_>) {
        if self.wait != Wait::Nothing {
            // The address was ignored, so only the next sync point brings the two into step.
            return;
        }
        self.done |= self.end.is_some_and(|end| sync_offset >= end);
        if self.report.muted {
            self.context.time.cycles = 0;
        }
        self.report.muted = self.done;
        self.locate(self.next_address(), true, workspace);
        if self.context.current().thread.is_some() {
            // The next chunk's sink has not heard of it.
            self.report.push(Message::Thread(self.context.current().thread), workspace.sink);
        }
    }

    /// Empties the return stack, as the trace unit does at a sync point.
    pub(crate) fn forget_returns(&mut self) {
        self.returns.clear();
    }

    /// Forgets the context, which the trace is about to give afresh.
    pub(crate) fn forget_context(&mut self) {
        self.context.place = Place::default();
    }

    /// Whether the code says that flow is elsewhere than at `pointer`.
    pub(crate) fn contradicts(&self, pointer: u64) -> bool {
        matches!(self.position, Position::At(here) if self.resolve(here) != self.resolve(pointer))
            && self.async_branch.is_none()
    }

    /// The address of the branch whose target is yet to come.
    pub(crate) fn open_branch(&self) -> Option<u64> {
        match self.position {
            Position::Branched { from, .. } => Some(from),
            _ => None,
        }
    }

    /// Flow goes on at `target`: that of a branch or an exception, or where tracing starts.
    pub(crate) fn address(&mut self, target: Target, workspace: &mut Workspace<'_>) {
        let pointer = target.pointer();
        let (address, _) = self.resolve(pointer);
        if self.contradicts(pointer) {
            self.mismatch(Evidence::Outcome, Evidence::Address(address), workspace);
        }
        match (self.wait, target) {
            (Wait::SyncPoint, _) => return,
            (Wait::WholeAddress(cause), Target::Compressed(_)) => return self.lose(cause, workspace),
            _ => self.wait = Wait::Nothing,
        }
        self.report.close(Some(address), workspace.sink);
        let before = std::mem::replace(&mut self.position, Position::At(pointer));
        if let Position::Branched { link: Some(link), .. } = before {
            self.returns.push(link);
        }
        self.end_gap(Some(address), workspace);
        let async_branch = self.async_branch.take();
        if let Some(AsyncBranch { from }) = async_branch {
            self.event_at(from, EventKind::AsyncBranch { to: Some(address) }, workspace);
        }
        if before == Position::Unknown || async_branch.is_some() {
            self.locate(Some(address), false, workspace);
        }
        if !std::mem::replace(&mut self.enabled, true) {
            self.event(EventKind::Enable, workspace);
        }
    }

    /// As [`Walker::address`], for the one that a sync point restates. A chunk starts from that whatever came before,
    /// so flow resumes there even if it shows a fault.
    pub(crate) fn sync_address(&mut self, pointer: u64, workspace: &mut Workspace<'_>) {
        self.address(Target::Whole(pointer), workspace);
        if std::mem::replace(&mut self.wait, Wait::Nothing) != Wait::Nothing {
            self.address(Target::Whole(pointer), workspace);
        }
    }

    /// Tracing was off, or what it said was withdrawn: flow resumes at the next address.
    pub(crate) fn restart(&mut self, workspace: &mut Workspace<'_>) {
        self.report.close(None, workspace.sink);
        self.end_gap(None, workspace);
        let async_branch = self.async_branch.take();
        if std::mem::take(&mut self.enabled) {
            let to = if async_branch.is_some() { None } else { self.next_address() };
            let disable = EventKind::Disable { to, asynchronous: async_branch.is_some() };
            self.event_at(async_branch.and_then(|async_branch| async_branch.from), disable, workspace);
        }
        self.position = Position::Unknown;
        self.returns.clear();
    }

    /// An exception is taken. The instructions up to `return_to`, if the trace gives that, ran first.
    pub(crate) fn exception(
        &mut self,
        class: ExceptionClass,
        number: u16,
        return_to: Option<u64>,
        workspace: &mut Workspace<'_>,
    ) {
        let return_to = return_to.filter(|_| !matches!(self.wait, Wait::WholeAddress(_)));
        let return_address = return_to.map(|pointer| self.resolve(pointer).0);
        if self.async_branch.is_none()
            && let Some(address) = return_address
        {
            self.walk_to(address, workspace);
        }
        let from = return_address.or(self.next_address());
        self.begin_async_branch(from, EventKind::Exception { class, number }, workspace);
    }

    /// Reports an event after which flow goes on somewhere else.
    pub(crate) fn begin_async_branch(
        &mut self,
        from: Option<u64>,
        kind: EventKind,
        workspace: &mut Workspace<'_>,
    ) {
        self.report.close(None, workspace.sink);
        self.end_gap(None, workspace);
        if let Some(earlier) = self.async_branch.replace(AsyncBranch { from }) {
            self.event_at(earlier.from, EventKind::AsyncBranch { to: None }, workspace);
        }
        if self.next_address() != from || from.is_none() {
            self.position = Position::Unknown;
        }
        self.event_at(from, kind, workspace);
    }

    /// The latest branch returned from an exception.
    pub(crate) fn exception_return(&mut self, workspace: &mut Workspace<'_>) {
        self.report.mark_exception_return();
        self.event(EventKind::ExceptionReturn, workspace);
    }

    /// The context changes. `next` points to where flow goes on, if the same packet says so.
    pub(crate) fn context(
        &mut self,
        change: ContextChange,
        next: Option<u64>,
        workspace: &mut Workspace<'_>,
    ) {
        self.aarch64 = change.aarch64;
        let place = &mut self.context.place;
        place.context_id = change.context_id.or(place.context_id);
        place.virtual_machine = change.virtual_machine.map(u64::from).or(place.virtual_machine);
        place.exception_level = change.exception_level.or(place.exception_level);
        place.security = change.security.or(place.security);
        let kind = EventKind::Context {
            context_id: place.context_id,
            virtual_machine: place.virtual_machine.map(|id| id as u32),
            exception_level: place.exception_level,
            security: place.security,
        };
        let address = next.map(|pointer| self.resolve(pointer).0).or(self.next_address());
        self.locate(address, self.position != Position::Unknown, workspace);
        self.event_at(address, kind, workspace);
    }

    /// A guest runs, in the host's thread that `virtual_machine` names. The gap lasts until the host's next address.
    pub(crate) fn enter_guest(&mut self, virtual_machine: Option<u32>, workspace: &mut Workspace<'_>) {
        let wait = self.wait;
        self.lose(GapCause::Guest, workspace);
        self.wait = wait;
        self.context.place.virtual_machine =
            virtual_machine.map(u64::from).or(self.context.place.virtual_machine);
        self.locate(None, false, workspace);
    }

    /// The trace's clock shows `ticks`.
    pub(crate) fn timestamp(&mut self, ticks: u64, workspace: &mut Workspace<'_>) {
        if self.cycles_are_time {
            return;
        }
        self.context.time.ticks = Some(ticks);
        self.report_time(workspace);
        self.locate_if_due(workspace);
    }

    /// So many cycles have passed.
    pub(crate) fn cycles(&mut self, cycles: u64, workspace: &mut Workspace<'_>) {
        count_cycles(&mut self.context.time, cycles, self.cycles_are_time);
        self.report_time(workspace);
    }

    /// What follows has no time, until the next count of cycles.
    pub(crate) fn suspend_time(&mut self, workspace: &mut Workspace<'_>) {
        if workspace.sink.wants_time() {
            self.report.push(Message::Time(Time::new(None, self.context.time.cycles)), workspace.sink);
        }
    }

    /// Reports an event at the next instruction.
    pub(crate) fn event(&mut self, kind: EventKind, workspace: &mut Workspace<'_>) {
        self.event_at(self.next_address(), kind, workspace);
    }

    /// Reports an event at `address`.
    pub(crate) fn event_at(&mut self, address: Option<u64>, kind: EventKind, workspace: &mut Workspace<'_>) {
        let event = Event::new(self.offset, address, workspace.code.id(), kind);
        self.report.push(Message::Event(event), workspace.sink);
    }

    /// The trace unit dropped trace.
    pub(crate) fn overflow(&mut self, workspace: &mut Workspace<'_>) {
        self.report.close(None, workspace.sink);
        self.end_gap(None, workspace);
        self.event(EventKind::Overflow, workspace);
        self.lose(GapCause::Overflow, workspace);
    }

    /// Flow is lost. A gap that is open ends here, so that each cause is reported.
    pub(crate) fn lose(&mut self, cause: GapCause, workspace: &mut Workspace<'_>) {
        self.report.close(None, workspace.sink);
        if self.gap.cause() != Some(cause) {
            self.end_gap(None, workspace);
            let address = match self.position {
                Position::Branched { from, .. } => Some(from),
                _ => self.next_address(),
            };
            self.gap.begin(cause, self.offset, address, self.context.time, workspace);
        }
        self.position = Position::Unknown;
        self.async_branch = None;
        self.returns.clear();
        self.wait = match cause {
            _ if self.resync == Resync::SyncPoint => Wait::SyncPoint,
            GapCause::Mismatch { .. } | GapCause::BadInstruction if self.suspects_seams => {
                Wait::WholeAddress(cause)
            }
            _ => self.wait,
        };
    }

    /// The trace ends at [`Walker::offset`].
    pub(crate) fn finish(&mut self, workspace: &mut Workspace<'_>) {
        self.report.close(None, workspace.sink);
        self.end_gap(None, workspace);
        self.position = Position::Unknown;
        self.async_branch = None;
        self.enabled = false;
        self.returns.clear();
    }

    fn mismatch(&mut self, expected: Evidence, found: Evidence, workspace: &mut Workspace<'_>) {
        self.lose(GapCause::Mismatch { expected, found }, workspace);
    }

    fn end_gap(&mut self, resume_address: Option<u64>, workspace: &mut Workspace<'_>) {
        if let Some(gap) = self.gap.end(self.offset, resume_address) {
            self.report.push(Message::Gap(gap), workspace.sink);
        }
    }

    fn report_time(&mut self, workspace: &mut Workspace<'_>) {
        if workspace.sink.wants_time() {
            self.report.push(Message::Time(self.context.time), workspace.sink);
        }
    }

    fn locate_if_due(&mut self, workspace: &mut Workspace<'_>) {
        if self.context.is_expired() {
            self.locate(self.next_address(), self.position != Position::Unknown, workspace);
        }
    }

    fn locate(&mut self, address: Option<u64>, continues: bool, workspace: &mut Workspace<'_>) {
        if self.context.locate_unreported(address, continues, workspace.code) {
            self.report.push(Message::Thread(self.context.current().thread), workspace.sink);
        }
    }

    /// The address and instruction set that a pointer stands for in the present execution state.
    fn resolve(&self, pointer: u64) -> (u64, Isa) {
        if self.aarch64 { (pointer & !1, Isa::A64) } else { pointee(pointer & u64::from(u32::MAX), Isa::A32) }
    }

    fn next_address(&self) -> Option<u64> {
        match self.position {
            Position::At(pointer) => Some(self.resolve(pointer).0),
            _ => None,
        }
    }
}

#[inline(always)]
fn count_cycles(time: &mut Time, cycles: u64, cycles_are_time: bool) {
    time.cycles = time.cycles.wrapping_add(cycles);
    if cycles_are_time {
        time.ticks = Some(time.ticks.unwrap_or(0).saturating_add(cycles));
    }
}
