//! PTM's flow, which has an atom for each waypoint (Arm IHI 0035).
//!
//! Its packets are those of [`etm3`](crate::etm3).

use unspool_flow::engine::Workspace;

use crate::etm3::{Flow, Packet, outcomes};
use crate::packet_loop::PacketDecoder;
use crate::parse::Parsed;
use crate::walker::{ChunkRange, Inference, MAX_TOKENS, Target, Token, Walker, Waypoints};
use crate::{Config, Register};

pub(crate) struct Decoder {
    flow: Flow,
    tokens: Vec<Token>,
}

impl Decoder {
    pub(crate) fn new(config: &Config, range: ChunkRange) -> Decoder {
        let waypoints = Waypoints {
            instruction_barriers: true,
            // ETMCCER says whether `dmb` and `dsb` are waypoints, and ETMCR whether the return stack is on.
            data_barriers: config.field(Register::ETMCCER, 24, 1) != 0,
            return_stack: config.field(Register::ETMCR, 29, 1) != 0,
            ..Waypoints::default()
        };
        Decoder { flow: Flow::new(config, waypoints, range), tokens: Vec::new() }
    }
}

/// The atoms that a packet has or implies.
fn atoms(packet: Packet) -> Option<(u16, u8)> {
    match packet {
        Packet::Atoms { bits, count, .. } => Some((bits, count)),
        Packet::Branch { change, .. } if change.is_none_or(|change| change.exception == 0) => Some((1, 1)),
        _ => None,
    }
}

impl PacketDecoder for Decoder {
    type Packet = Packet;

    fn parse(&mut self, bytes: &[u8]) -> Parsed<Packet> {
        self.flow.parser.parse(bytes)
    }

    fn packet(&mut self, packet: Packet, offset: u64, len: usize, workspace: &mut Workspace<'_>) {
        let (bits, count) = atoms(packet).filter(|_| self.flow.is_synced()).unwrap_or_default();
        let walker = &mut self.flow.walker;
        walker.offset = offset;
        outcomes(bits, count).for_each(|taken| walker.atom(taken, workspace));
        match packet {
            // No target is to come, so an indirect branch went where the return stack says.
            Packet::Atoms { .. } => walker.infer_target(workspace),
            Packet::WaypointUpdate(Some(last)) => walker.walk_through(last.address.into(), workspace),
            _ => {}
        }
        self.flow.count_cycles(packet, workspace);
        self.flow.apply(packet, len, workspace);
    }

    fn fast_path(&mut self, bytes: &[u8], offset: u64, workspace: &mut Workspace<'_>) -> usize {
        if !self.flow.takes_tokens() {
            return 0;
        }
        let Flow { parser, walker, .. } = &mut self.flow;
        let wants_time = workspace.sink.wants_time();
        let (mut position, mut untimed_cycles) = (0, 0);
        self.tokens.clear();
        while self.tokens.len() < MAX_TOKENS {
            let (rest, offset) = (&bytes[position..], offset + position as u64);
            let mut token =
                if let Some((Packet::Atoms { bits, count, cycles }, len)) = parser.plain_atoms(rest) {
                    position += len;
                    Token { offset, bits: bits.into(), count: count.into(), cycles, target: None }
                } else if let Some(branch) = parser.plain_branch(rest) {
                    position += parser.take_branch(branch);
                    Token {
                        offset,
                        bits: 1,
                        count: 1,
                        cycles: branch.cycles,
                        target: Some(Target::new(branch.pointer.into(), branch.is_whole)),
                    }
                } else {
                    break;
                };
            if !wants_time || token.cycles == Some(0) {
                untimed_cycles += u64::from(token.cycles.take().unwrap_or(0));
            }
            self.tokens.push(token);
        }
        if untimed_cycles > 0 {
            walker.cycles(untimed_cycles, workspace);
        }
        walker.take_tokens(&self.tokens, Inference::AtEndOfPacket, workspace);
        position
    }

    fn break_off(&mut self, offset: u64, _: &mut Workspace<'_>) -> &mut Walker {
        self.flow.break_off(offset)
    }

    fn renew(&mut self, config: &Config, range: ChunkRange) {
        let old = std::mem::replace(self, Decoder::new(config, range));
        self.tokens = old.tokens;
        self.flow.walker.reuse(old.flow.walker);
    }

    fn walker(&self) -> &Walker {
        &self.flow.walker
    }
}
