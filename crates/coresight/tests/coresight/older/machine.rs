//! A core that runs a random program of A32 and T32 code, and an ETMv3 or PTM that traces it.

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use unspool_coresight::etm3::{Change, Encoder, Packet, SyncReason};
use unspool_coresight::{Config, Protocol, Register};

use super::script::{a32, at, change, state};
use crate::support::{IRQ, Recording, t32};

const BASE: u32 = 0x1000;
/// Of each instruction set.
const INSTRUCTIONS: u32 = 48;
const THUMB_BASE: u32 = BASE + 4 * INSTRUCTIONS;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) seed: u8,
    pub(crate) core: &'static str,
    pub(crate) cycle_accurate: bool,
    pub(crate) return_stack: bool,
    pub(crate) broadcast: bool,
    /// Whether to use what OpenCSD reads otherwise: it overlooks some cancels, and compresses the address of a
    /// branch against that of a waypoint update.
    pub(crate) disputed: bool,
}

pub(crate) fn options() -> impl Strategy<Value = Options> {
    let core = prop::sample::select(&["cortex-a7", "cortex-r5", "cortex-m4", "cortex-a9", "cortex-a15"][..]);
    (any::<u8>(), core, any::<[bool; 3]>()).prop_map(
        |(seed, core, [cycle_accurate, return_stack, broadcast])| Options {
            seed,
            core,
            cycle_accurate,
            return_stack,
            broadcast,
            disputed: true,
        },
    )
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Conditional(u32),
    Call(u32),
    ComputedCall,
    Return,
}

struct Machine {
    random: TestRng,
    options: Options,
    is_ptm: bool,
    encoder: Encoder,
    /// Atoms that are not yet written.
    atoms: (u16, u8),
    kinds: Vec<Kind>,
    pointer: u32,
    calls: Vec<u32>,
    /// How many of the calls the trace unit remembers.
    remembered: usize,
    context_id: u32,
    addresses: Vec<u64>,
    timestamps: Vec<u64>,
}

fn pointer_to(index: u32) -> u32 {
    index.checked_sub(INSTRUCTIONS).map_or(BASE + 4 * index, |index| THUMB_BASE + 2 * index + 1)
}

impl Machine {
    fn below(&mut self, limit: u32) -> u32 {
        self.random.next_u32() % limit
    }

    fn anywhere(&mut self) -> u32 {
        pointer_to(self.below(2 * INSTRUCTIONS))
    }

    fn assemble(&mut self) -> Vec<u8> {
        let mut code = Vec::new();
        for index in 0..2 * INSTRUCTIONS {
            let target = index - index % INSTRUCTIONS + self.below(INSTRUCTIONS);
            let (distance, to) = (target as i32 - index as i32, pointer_to(target));
            let is_last = index % INSTRUCTIONS == INSTRUCTIONS - 1;
            let (kind, wide, narrow) = match if is_last { 0 } else { self.below(12) } {
                0 | 1 => (Kind::Return, a32::BX_LR, t32::BX_LR),
                2 => (Kind::ComputedCall, a32::BLX_R0, 0x4780),
                3 if index < INSTRUCTIONS => (Kind::Call(to), a32::bl(distance), 0),
                4 | 5 => (Kind::Conditional(to), a32::b_ne(distance), 0xd100 | (distance - 2) as u16 & 0xff),
                _ => (Kind::Plain, a32::NOP, t32::NOP),
            };
            self.kinds.push(kind);
            match index < INSTRUCTIONS {
                true => code.extend(wide.to_le_bytes()),
                false => code.extend(narrow.to_le_bytes()),
            }
        }
        code
    }

    fn cycles(&mut self) -> Option<u32> {
        self.options.cycle_accurate.then(|| self.below(40))
    }

    fn flush(&mut self) {
        if let (bits, count @ 1..) = std::mem::take(&mut self.atoms) {
            let cycles = self.cycles();
            self.encoder.write(Packet::Atoms { bits, count, cycles });
        }
    }

    fn write(&mut self, packet: Packet) {
        self.flush();
        self.encoder.write(packet);
    }

    fn atom(&mut self, passed: bool) {
        if self.atoms.1 == 16 {
            self.flush();
        }
        self.atoms = (self.atoms.0 << 1 | u16::from(passed), self.atoms.1 + 1);
    }

    fn branch(&mut self, change: Option<Change>) {
        let cycles = self.cycles();
        self.write(Packet::Branch { target: at(self.pointer), change, cycles });
    }

    fn sync(&mut self, reason: SyncReason) {
        self.write(Packet::Sync);
        let mut sync = state(reason, self.pointer);
        sync.context_id = Some(self.context_id);
        self.write(Packet::ISync(sync));
        self.remembered = 0;
        self.timestamp();
    }

    fn timestamp(&mut self) {
        let ticks =
            self.timestamps.last().copied().unwrap_or(0x1234_5678_9abc) + 1 + u64::from(self.below(500));
        self.timestamps.push(ticks);
        self.write(Packet::Timestamp { ticks: Some(ticks), cycles: None });
    }

    fn kind(&self) -> Kind {
        let index = if self.pointer & 1 == 0 {
            (self.pointer - BASE) / 4
        } else {
            INSTRUCTIONS + (self.pointer - THUMB_BASE) / 2
        };
        self.kinds[index as usize]
    }

    /// Runs one instruction, and says whether it was a waypoint.
    fn step(&mut self) -> bool {
        let (kind, next) = (self.kind(), self.pointer + if self.pointer & 1 == 0 { 4 } else { 2 });
        self.addresses.push((self.pointer & !1).into());
        let (target, needs_address) = match kind {
            Kind::Plain => (None, false),
            Kind::Conditional(to) => ((self.below(2) == 0).then_some(to), self.options.broadcast),
            Kind::Call(to) => (Some(to), self.options.broadcast),
            Kind::ComputedCall => (Some(self.anywhere()), true),
            Kind::Return if self.remembered > 0 => {
                self.remembered -= 1;
                (self.calls.pop(), false)
            }
            Kind::Return => (Some(self.calls.pop().unwrap_or_else(|| self.anywhere())), true),
        };
        if matches!(kind, Kind::Call(_) | Kind::ComputedCall) {
            self.calls.push(next);
            self.remembered =
                (self.remembered + usize::from(self.is_ptm && self.options.return_stack)).min(15);
        }
        self.pointer = target.unwrap_or(next);
        let has_address = target.is_some() && needs_address;
        if !self.is_ptm || (kind != Kind::Plain && !has_address) {
            self.atom(target.is_some() || kind == Kind::Plain);
        }
        if has_address {
            self.branch(None);
        }
        kind != Kind::Plain
    }

    fn interrupt(&mut self, after_waypoint: bool) {
        if self.is_ptm && !after_waypoint {
            let last = self.pointer - if self.pointer & 1 == 0 { 4 } else { 2 };
            self.write(Packet::WaypointUpdate(at(last)));
        }
        let cancels =
            self.options.disputed && !self.is_ptm && self.kind() == Kind::Plain && self.below(2) == 0;
        if cancels {
            self.atom(true);
        }
        self.pointer = self.anywhere();
        self.branch(change(IRQ, cancels));
    }
}

pub(crate) fn record(options: Options) -> Recording {
    let mut config = Config::preset(options.core).unwrap();
    let is_ptm = config.protocol == Protocol::Ptm;
    let flags = [(options.cycle_accurate, 12), (options.return_stack && is_ptm, 29), (options.broadcast, 8)];
    config.set(Register::ETMCR, flags.iter().fold(0x1000_c000, |all, &(on, bit)| all | u32::from(on) << bit));
    // OpenCSD wants to be told that there is a return stack, which the first PTMs do not say.
    config.set(Register::ETMCCER, config.register(Register::ETMCCER) | 1 << 23);
    let mut machine = Machine {
        random: TestRng::from_seed(RngAlgorithm::ChaCha, &[options.seed; 32]),
        options,
        is_ptm,
        encoder: Encoder::new(&config),
        atoms: (0, 0),
        kinds: Vec::new(),
        pointer: BASE,
        calls: Vec::new(),
        remembered: 0,
        context_id: 1,
        addresses: Vec::new(),
        timestamps: Vec::new(),
    };
    let code = machine.assemble();
    machine.sync(SyncReason::Enabled);
    loop {
        let after_waypoint = machine.step();
        match machine.below(80) {
            _ if after_waypoint && machine.addresses.len() > 1000 => break,
            0 if after_waypoint || options.disputed => machine.interrupt(after_waypoint),
            1 if after_waypoint => machine.sync(SyncReason::Periodic),
            2 => machine.timestamp(),
            3 if after_waypoint => {
                machine.context_id += 1;
                machine.write(Packet::ContextId(machine.context_id));
            }
            _ => {}
        }
    }
    machine.flush();
    let Machine { encoder, addresses, timestamps, .. } = machine;
    Recording { config, code, trace: encoder.bytes().to_vec(), addresses, timestamps }
}
