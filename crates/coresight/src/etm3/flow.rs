//! Gives the walker the packets that mean the same in ETMv3 and PTM.

use unspool_flow::engine::Workspace;
use unspool_flow::{EventKind, ExceptionClass, GapCause, Security};

use super::parser::SYNC;
use super::{Change, ISync, Location, Options, Packet, Parser, SyncReason};
use crate::walker::{ChunkRange, ContextChange, Target, Walker, Waypoints};
use crate::{Config, Profile};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct State {
    context_id: Option<u32>,
    virtual_machine: Option<u32>,
    non_secure: bool,
    hyp: bool,
}

/// A sync after which the trace has not yet restated all that decoding needs.
#[derive(Clone, Copy, Debug)]
struct Syncing {
    offset: u64,
    needs_state: bool,
    needs_vmid: bool,
}

pub(crate) struct Flow {
    pub(crate) parser: Parser,
    pub(crate) walker: Walker,
    pub(crate) options: Options,
    pub(super) m_profile: bool,
    /// `None` until an I-sync has come, since the trace began or was last lost.
    state: Option<State>,
    syncing: Option<Syncing>,
}

impl Flow {
    pub(crate) fn new(config: &Config, waypoints: Waypoints, range: ChunkRange) -> Flow {
        Flow {
            parser: Parser::new(config),
            walker: Walker::new(config, waypoints, range),
            options: Options::new(config),
            m_profile: config.core.profile == Profile::M,
            state: None,
            syncing: None,
        }
    }

    /// Whether packets of flow and data mean anything.
    pub(crate) fn is_synced(&self) -> bool {
        self.state.is_some()
    }

    /// Whether atoms and branch addresses may go to the walker as tokens.
    #[inline]
    pub(crate) fn takes_tokens(&self) -> bool {
        self.is_synced() && self.syncing.is_none() && self.walker.has_fast_walker()
    }

    /// Whether a packet of `len` bytes shows that the trace before it is damaged.
    pub(super) fn is_damage(packet: Packet, len: usize) -> bool {
        matches!(packet, Packet::Bad(_)) || (packet == Packet::Sync && len < SYNC.len())
    }

    pub(super) fn halts(&self, change: Change) -> bool {
        class(change.exception, self.m_profile) == ExceptionClass::DebugHalt
    }

    pub(crate) fn break_off(&mut self, offset: u64) -> &mut Walker {
        self.parser.lose_alignment();
        self.state = None;
        self.syncing = None;
        self.walker.offset = offset;
        &mut self.walker
    }

    /// Reports the cycles of a packet, unless it is an I-sync.
    pub(crate) fn count_cycles(&mut self, packet: Packet, workspace: &mut Workspace<'_>) {
        if !matches!(packet, Packet::ISync(_))
            && let Some(cycles @ 1..) = packet.cycles()
        {
            self.walker.cycles(cycles.into(), workspace);
        }
    }

    /// Does all that a packet of `len` bytes says, except for its cycles, its atoms and its data.
    pub(crate) fn apply(&mut self, packet: Packet, len: usize, workspace: &mut Workspace<'_>) {
        if Flow::is_damage(packet, len) {
            self.state = None;
            self.syncing = None;
            self.walker.lose(GapCause::BadPacket, workspace);
        }
        match (packet, self.state) {
            (Packet::Sync, _) => {
                let offset = self.walker.offset;
                self.syncing = Some(Syncing { offset, needs_state: true, needs_vmid: self.options.vmids });
            }
            (Packet::ISync(sync), _) => self.sync(sync, workspace),
            (Packet::Timestamp { ticks: Some(ticks), .. }, _) => self.walker.timestamp(ticks, workspace),
            (Packet::Trigger, _) => self.walker.event(EventKind::Trigger { sources: 1 }, workspace),
            (Packet::Branch { target: Some(target), change, .. }, Some(state)) => {
                if let Some(change) = change {
                    self.change(change, state, target, workspace);
                }
                // A halted core runs nothing, whatever address the packet has.
                if !change.is_some_and(|change| self.halts(change)) {
                    self.go_to(target, self.parser.gave_whole_address, workspace);
                }
            }
            (Packet::ContextId(id), Some(state)) => {
                self.set_state(State { context_id: Some(id), ..state }, None, workspace);
            }
            (Packet::Vmid(id), Some(state)) => {
                // Only a VMID after the I-sync counts.
                if let Some(syncing) = &mut self.syncing {
                    syncing.needs_vmid &= syncing.needs_state;
                }
                self.set_state(State { virtual_machine: Some(id.into()), ..state }, None, workspace);
            }
            (Packet::ExceptionReturn, Some(_)) => self.walker.exception_return(workspace),
            _ => {}
        }
    }

    fn sync(&mut self, sync: ISync, workspace: &mut Workspace<'_>) {
        match sync.reason {
            SyncReason::Periodic => {}
            SyncReason::Overflow => self.walker.overflow(workspace),
            SyncReason::Enabled | SyncReason::DebugExit => self.walker.restart(workspace),
        }
        // These passed with tracing off, so they come between the disable and the enable.
        if let Some(cycles @ 1..) = sync.cycles {
            self.walker.cycles(cycles.into(), workspace);
        }
        self.walker.sync(workspace);
        self.walker.forget_returns();
        if let Some(syncing) = &mut self.syncing {
            syncing.needs_state = false;
        }
        let ISync { context_id, non_secure, hyp, .. } = sync;
        // A VMID that the trace will not restate is unknown to a chunk that starts here.
        let virtual_machine = match self.state {
            Some(state) if self.options.vmids => state.virtual_machine,
            _ => None,
        };
        let first = sync.in_progress.or(sync.next);
        self.set_state(State { context_id, virtual_machine, non_secure, hyp }, first, workspace);
        if let Some(pointer) = first.and_then(Location::pointer) {
            self.walker.sync_address(pointer, workspace);
        }
        if let Some(first) = first {
            self.go_to(first, true, workspace);
        }
    }

    fn change(&mut self, change: Change, state: State, target: Location, workspace: &mut Workspace<'_>) {
        let Change { exception, non_secure, hyp, .. } = change;
        if exception != 0 {
            self.walker.exception(class(exception, self.m_profile), exception, None, workspace);
        }
        self.set_state(State { non_secure, hyp, ..state }, Some(target), workspace);
    }

    fn set_state(&mut self, state: State, next: Option<Location>, workspace: &mut Workspace<'_>) {
        if self.state.replace(state) != Some(state) {
            let change = ContextChange {
                context_id: state.context_id,
                virtual_machine: state.virtual_machine,
                exception_level: state.hyp.then_some(2),
                security: Some(if state.non_secure { Security::NonSecure } else { Security::Secure }),
                aarch64: false,
            };
            self.walker.forget_context();
            self.walker.context(change, next.and_then(Location::pointer), workspace);
        }
    }

    pub(super) fn go_to(&mut self, location: Location, is_whole: bool, workspace: &mut Workspace<'_>) {
        let Some(pointer) = location.pointer() else {
            return self.walker.lose(GapCause::Unsupported("Java bytecode"), workspace);
        };
        self.walker.address(Target::new(pointer, is_whole), workspace);
        let has_time = self.parser.restated_time || !self.options.timestamps;
        if let Some(syncing) =
            self.syncing.take_if(|syncing| has_time && !syncing.needs_state && !syncing.needs_vmid)
        {
            self.walker.hand_over(syncing.offset, workspace);
        }
    }
}

/// What the exception number of a branch address packet stands for (Arm IHI 0014).
fn class(number: u16, m_profile: bool) -> ExceptionClass {
    use ExceptionClass::*;
    match (m_profile, number) {
        (false, 1) => DebugHalt,
        (false, 2 | 10) | (true, 11) => Call,
        (false, 3) | (_, 9) => Trap,
        (false, 4) => SystemError,
        (false, 8) | (true, 17) => Reset,
        (false, 11) => InstructionFault,
        (false, 12) => DataFault,
        (false, 14) | (true, 1..=8 | 24..) => Irq,
        (false, 15) => Fiq,
        (true, 10) => Nmi,
        (true, 12) => Breakpoint,
        (true, 13) => MemManage,
        (true, 14) => PendSv,
        (true, 15) => SysTick,
        (true, 19) => HardFault,
        (true, 21) => BusFault,
        _ => Other,
    }
}
