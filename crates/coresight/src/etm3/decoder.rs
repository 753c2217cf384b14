//! ETMv3's flow, in which an exception can cancel the latest instruction: the Can bit of a branch address packet
//! (Arm IHI 0014). So each atom is held until the next packet of flow.

use unspool_flow::engine::Workspace;

use super::data::Transfers;
use super::outline::Outline;
use super::p_header::PHeader;
use super::tokeniser::{Progress, Tokeniser};
use super::{Change, Flow, ISync, Location, Packet, SyncReason, outcomes};
use crate::Config;
use crate::Register::ETMIDR;
use crate::packet_loop::PacketDecoder;
use crate::parse::Parsed;
use crate::walker::{ChunkRange, Inference, Token, Walker, Waypoints};

/// More than the transfers of any instruction. Packets that only count cycles are merged.
const MAX_WAITING: usize = 64;

pub(crate) struct Decoder {
    flow: Flow,
    transfers: Transfers,
    /// The latest atom, with its offset, until it is clear that its instruction completed.
    held: Option<(u64, bool)>,
    /// The packets that came after it, with their offsets and lengths.
    waiting: Vec<(u64, Packet, usize)>,
    /// Whether an atom means no more than that an instruction ran.
    has_plain_atoms: bool,
    tokens: Vec<Token>,
}

impl Decoder {
    pub(crate) fn new(config: &Config, range: ChunkRange) -> Decoder {
        let splits_t32 = config.register(ETMIDR) != 0 && config.field(ETMIDR, 18, 1) == 0;
        let waypoints = Waypoints { every_instruction: true, splits_t32, ..Waypoints::default() };
        let flow = Flow::new(config, waypoints, range);
        Decoder {
            transfers: Transfers::new(flow.options),
            has_plain_atoms: !flow.options.data && !splits_t32,
            flow,
            held: None,
            waiting: Vec::new(),
            tokens: Vec::new(),
        }
    }

    fn instruction(&mut self, passed: bool, workspace: &mut Workspace<'_>) {
        let place = self.flow.walker.instruction(passed, workspace);
        if self.flow.options.data && passed {
            self.transfers.instruction(place, workspace.code);
        }
    }

    /// Acts on the atoms of a P-header at `offset` after the first `done`, of which there is one at least.
    fn atoms(&mut self, bits: u16, count: u8, done: u32, offset: u64, workspace: &mut Workspace<'_>) {
        outcomes(bits >> 1, count - 1)
            .skip(done as usize)
            .for_each(|passed| self.instruction(passed, workspace));
        self.held = Some((offset, bits & 1 != 0));
    }

    /// Gives the fast walker what it can take from `bytes`, which start with `header`.
    fn follow(&mut self, header: PHeader, bytes: &[u8], workspace: &mut Workspace<'_>) -> Progress {
        let mut done = 0;
        // The plain walker ends the basic block that it is in.
        for passed in outcomes(header.bits >> 1, header.count - 1) {
            if self.flow.walker.can_follow() {
                break;
            }
            self.instruction(passed, workspace);
            done += 1;
        }
        let Flow { parser, walker, options, .. } = &mut self.flow;
        let Some(here) = walker.follows_from().and_then(|here| u32::try_from(here).ok()) else {
            return Progress { atoms: done, ..Progress::default() };
        };
        let progress = workspace.with_notes(|outline: &mut Outline, workspace| {
            outline.select(workspace.code.id());
            let read_code = |pointer: u32| walker.basic_block_at(pointer.into(), workspace);
            let cycle_accurate = options.cycle_accurate;
            Tokeniser { parser, cycle_accurate, outline, read_code }.read(bytes, done, here, &mut self.tokens)
        });
        walker.take_tokens(&self.tokens, Inference::AtNextAtom, workspace);
        progress
    }

    /// Acts on the held atom and the packets behind it, and moves on to `offset`.
    fn release(&mut self, offset: u64, workspace: &mut Workspace<'_>) {
        if let Some((offset, passed)) = self.held.take() {
            self.flow.walker.offset = offset;
            self.instruction(passed, workspace);
        }
        for index in 0..self.waiting.len() {
            let (offset, packet, len) = self.waiting[index];
            self.flow.walker.offset = offset;
            self.apply(packet, len, workspace);
        }
        self.waiting.clear();
        self.flow.walker.offset = offset;
    }

    /// Whether the held instruction did not complete after all.
    fn is_cancelled_by(&self, packet: Packet) -> bool {
        let Packet::Branch { target, change: Some(change @ Change { cancels: true, .. }), .. } = packet
        else {
            return false;
        };
        if self.flow.m_profile {
            // Once a return is traced its instruction has completed, and only the unstacking is given up.
            return self.waiting.iter().all(|&(_, packet, _)| packet != Packet::ExceptionReturn);
        }
        // Cortex-R5 sets the flag even where the address shows that it halted past the instruction.
        let is_elsewhere = |pointer| self.flow.walker.contradicts(pointer);
        !(self.flow.halts(change) && target.and_then(Location::pointer).is_some_and(is_elsewhere))
    }

    /// Withdraws the held instruction with all that it did.
    fn cancel(&mut self) {
        self.held = None;
        self.waiting.retain(|(_, packet, _)| {
            use Packet::*;
            !matches!(
                packet,
                ExceptionReturn | Data { .. } | ValueNotTraced(_) | Placeholder { .. } | StoreFailed
            )
        });
    }

    fn wait(&mut self, packet: Packet, offset: u64, len: usize, workspace: &mut Workspace<'_>) {
        let idle = |packet| matches!(packet, Packet::Atoms { .. } | Packet::CycleCount(_));
        if let Some((_, last, _)) = self.waiting.last_mut().filter(|(_, last, _)| idle(*last) && idle(packet))
            && let Some(sum) = last.cycles().unwrap_or(0).checked_add(packet.cycles().unwrap_or(0))
        {
            *last = Packet::CycleCount(sum);
        } else if packet != Packet::Ignore {
            self.waiting.push((offset, packet, len));
        }
        if self.held.is_none() || self.waiting.len() == MAX_WAITING {
            self.release(offset, workspace);
        }
    }

    fn apply(&mut self, packet: Packet, len: usize, workspace: &mut Workspace<'_>) {
        self.flow.count_cycles(packet, workspace);
        let resumes = matches!(packet, Packet::ISync(ISync { reason, .. }) if reason != SyncReason::Periodic);
        if resumes || Flow::is_damage(packet, len) {
            self.transfers.forget(&mut self.flow.walker, workspace);
        }
        self.flow.apply(packet, len, workspace);
        match packet {
            Packet::ISync(ISync { in_progress: Some(_), next: Some(next), .. }) => {
                self.instruction(true, workspace);
                if next.pointer().is_some_and(|pointer| self.flow.walker.contradicts(pointer)) {
                    self.flow.walker.restart(workspace);
                }
                self.flow.go_to(next, true, workspace);
            }
            _ if self.flow.is_synced() => self.transfers.packet(packet, &mut self.flow.walker, workspace),
            _ => {}
        }
    }
}

impl PacketDecoder for Decoder {
    type Packet = Packet;

    fn parse(&mut self, bytes: &[u8]) -> Parsed<Packet> {
        self.flow.parser.parse(bytes)
    }

    fn packet(&mut self, packet: Packet, offset: u64, len: usize, workspace: &mut Workspace<'_>) {
        match packet {
            Packet::Atoms { bits, count: count @ 1.., .. } if self.flow.is_synced() => {
                self.release(offset, workspace);
                self.flow.count_cycles(packet, workspace);
                self.atoms(bits, count, 0, offset, workspace);
            }
            _ if Flow::is_damage(packet, len)
                || matches!(packet, Packet::Branch { .. } | Packet::ISync(_)) =>
            {
                if self.is_cancelled_by(packet) {
                    self.cancel();
                }
                self.release(offset, workspace);
                self.apply(packet, len, workspace);
            }
            _ => self.wait(packet, offset, len, workspace),
        }
    }

    fn fast_path(&mut self, bytes: &[u8], offset: u64, workspace: &mut Workspace<'_>) -> usize {
        let cycle_accurate = self.flow.options.cycle_accurate;
        let p_header = |byte| PHeader::of(byte, cycle_accurate).filter(|header| header.count > 0);
        let Some(header) = p_header(bytes[0]) else { return 0 };
        // Each cycle that is reported ends a block.
        if !self.has_plain_atoms
            || !self.flow.takes_tokens()
            || (cycle_accurate && workspace.sink.wants_time())
        {
            return 0;
        }
        self.release(offset, workspace);
        // A sync may have been waiting.
        if !self.flow.takes_tokens() {
            return 0;
        }
        let Progress { mut position, atoms, mut cycles } = self.follow(header, bytes, workspace);
        if atoms > 0
            && let Some(header) = p_header(bytes[position])
        {
            self.flow.walker.offset = offset + position as u64;
            self.atoms(header.bits, header.count, atoms, self.flow.walker.offset, workspace);
            cycles += u64::from(header.cycles);
            position += 1;
        }
        if cycle_accurate {
            self.flow.walker.cycles(cycles, workspace);
        }
        position
    }

    fn break_off(&mut self, offset: u64, workspace: &mut Workspace<'_>) -> &mut Walker {
        self.release(offset, workspace);
        self.transfers.forget(&mut self.flow.walker, workspace);
        self.flow.break_off(offset)
    }

    fn renew(&mut self, config: &Config, range: ChunkRange) {
        let mut old = std::mem::replace(self, Decoder::new(config, range));
        old.waiting.clear();
        self.waiting = old.waiting;
        self.tokens = old.tokens;
        self.transfers.reuse(old.transfers);
        self.flow.walker.reuse(old.flow.walker);
    }

    fn walker(&self) -> &Walker {
        &self.flow.walker
    }
}
