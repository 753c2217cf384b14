//! A core and its trace unit, which run a random program. They know what ran without any decoder.

use unspool_coresight::Register;
use unspool_coresight::etm4::TraceBuilder;
use unspool_flow::{BranchKind, Effect, Isa};

use crate::support::{IRQ, Recording, a64, core, t32};

const BASE: u64 = 0x1000;
/// A program has a part of so many words for each of its instruction sets.
const WORDS: u64 = 64;
const MAX_SPECULATION: u32 = 12;
const RETURN_STACK_DEPTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    AArch64,
    /// A32 and T32, calling each other.
    AArch32,
    Microcontroller,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) seed: u64,
    pub(crate) kind: Kind,
    pub(crate) return_stack: bool,
    pub(crate) broadcast: bool,
    pub(crate) speculates: bool,
    pub(crate) timestamps: bool,
    pub(crate) counts_cycles: bool,
    /// Whether to do what OpenCSD 1.3 gets wrong: a sync point amid speculation, and a call that pops.
    pub(crate) unusual: bool,
}

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }

    fn one_in(&mut self, chances: u64) -> bool {
        self.below(chances) == 0
    }
}

fn parts(kind: Kind) -> &'static [Isa] {
    match kind {
        Kind::AArch64 => &[Isa::A64],
        Kind::AArch32 => &[Isa::A32, Isa::T32],
        Kind::Microcontroller => &[Isa::T32],
    }
}

/// The instruction, or two of T32, for a word that is `near` words before one of its own part, and `far` words
/// before one of the other part.
fn word(isa: Isa, choice: u64, near: i32, far: Option<i32>) -> u32 {
    let a32 = |opcode: u32, words: i32| opcode << 24 | (words - 2) as u32 & 0xff_ffff;
    let pair = |first: u16, second: u16| u32::from(second) << 16 | u32::from(first);
    let call = |opcode: u16, words: i32| {
        let halves = (words - 1) * 2;
        pair(0xf000 | (halves >> 11) as u16 & 0x7ff, opcode | halves as u16 & 0x7ff)
    };
    let short = (near * 2 - 3) as u16;
    let choices = match isa {
        Isa::A64 => {
            use a64::*;
            [BR, NOP, b_ne(near), b_ne(near), b(near), bl(near), bl(near), BLR, RET, RET, ISB]
        }
        Isa::A32 => {
            let (bx, blx) = (0xe12f_ff10, a32(0xfa, far.unwrap()));
            let (b_ne, bl_ne, bx_ne) = (a32(0x1a, near), a32(0x1b, near), 0x112f_ff1e);
            [
                bx,
                0xe320_f000,
                b_ne,
                bl_ne,
                a32(0xea, near),
                a32(0xeb, near),
                blx,
                bx | 0x20,
                bx | 14,
                bx_ne,
                0xf57f_f06f,
            ]
        }
        _ => {
            use t32::*;
            let (b, bl) = (0xe000 | short & 0x7ff, call(0xf800, near));
            let blx = far.map_or(bl, |far| call(0xe800, far));
            let [bx, nop, b_ne, always, blx_register, ret] =
                [0x4700, NOP, 0xd100 | short & 0xff, b, 0x4780, BX_LR].map(|second| pair(NOP, second));
            [
                bx,
                nop,
                b_ne,
                pair(IT_EQ, b),
                always,
                bl,
                blx,
                blx_register,
                ret,
                pair(IT_EQ, BX_LR),
                pair(0xf3bf, 0x8f6f),
            ]
        }
    };
    choices[choice as usize]
}

fn program(kind: Kind, dice: &mut Dice) -> Vec<u8> {
    let mut code = Vec::new();
    for (part, &isa) in parts(kind).iter().enumerate() {
        let straight = 0..[0, 36][dice.below(2) as usize];
        for index in 0..WORDS {
            let near = dice.below(WORDS) as i32 - index as i32;
            let far = (kind == Kind::AArch32).then_some(near + if part == 0 { 1 } else { -1 } * WORDS as i32);
            let choice = match index {
                _ if index == WORDS - 1 => 0,
                _ if straight.contains(&index) || dice.one_in(3) => 1,
                _ => dice.below(11),
            };
            code.extend(word(isa, choice, near, far).to_le_bytes());
        }
    }
    code
}

struct Machine {
    options: Options,
    dice: Dice,
    code: Vec<u8>,
    trace: TraceBuilder,
    /// Atoms that wait to be packed together.
    atoms: String,
    /// With bit 0 set for T32, like every address here.
    next: u64,
    calls: Vec<u64>,
    return_stack: Vec<u64>,
    uncommitted: u32,
    addresses: Vec<u64>,
    timestamps: Vec<u64>,
}

pub(crate) fn record(options: Options, waypoints: usize) -> Recording {
    let mut config =
        core(if options.kind == Kind::Microcontroller { "cortex-m7" } else { "cortex-a53" }, &[]);
    let flags = [
        (3, options.broadcast),
        (4, options.counts_cycles),
        (11, options.timestamps),
        (12, options.return_stack),
    ];
    config.set(Register::TRCCONFIGR, flags.iter().map(|&(bit, set)| u32::from(set) << bit).sum());
    config.set(Register::TRCIDR8, if options.speculates { MAX_SPECULATION } else { 0 });

    let mut dice = Dice(options.seed);
    let mut machine = Machine {
        options,
        code: program(options.kind, &mut dice),
        dice,
        trace: TraceBuilder::new(&config),
        atoms: String::new(),
        next: 0,
        calls: Vec::new(),
        return_stack: Vec::new(),
        uncommitted: 0,
        addresses: Vec::new(),
        timestamps: Vec::new(),
    };
    machine.next = machine.anywhere();
    machine.trace.in_state(0, options.kind == Kind::AArch64).start(machine.next);
    (0..waypoints).for_each(|_| machine.run_to_waypoint());
    machine.commit(machine.uncommitted);
    let trace = machine.packets().build();
    let Machine { code, addresses, timestamps, .. } = machine;
    Recording { config, code, trace, addresses, timestamps }
}

impl Machine {
    fn anywhere(&mut self) -> u64 {
        let parts = parts(self.options.kind);
        let word = self.dice.below(parts.len() as u64 * WORDS);
        BASE + word * 4 + u64::from(parts[(word / WORDS) as usize] == Isa::T32)
    }

    fn packets(&mut self) -> &mut TraceBuilder {
        self.trace.atoms(&std::mem::take(&mut self.atoms))
    }

    fn run_to_waypoint(&mut self) {
        let mut predicated = false;
        loop {
            if !predicated && self.dice.one_in(60) {
                return self.interrupt();
            }
            let (address, thumb) = (self.next & !1, self.next & 1);
            let isa = if thumb == 1 { Isa::T32 } else { parts(self.options.kind)[0] };
            let instruction =
                unspool_isa::decode(&self.code[(address - BASE) as usize..], address, isa).unwrap();
            self.addresses.push(address);
            self.next += u64::from(instruction.len);
            match instruction.effect {
                Effect::None => predicated = instruction.predicates > 0,
                Effect::Branch { conditional, .. } if (conditional || predicated) && self.dice.one_in(2) => {
                    break self.atom(false);
                }
                Effect::Branch { kind, target, .. } => {
                    break self.branch(
                        kind,
                        target.map(|target| target | thumb ^ u64::from(instruction.switches_isa)),
                    );
                }
                _ => break self.atom(true),
            }
        }
        self.add_noise();
    }

    fn branch(&mut self, kind: BranchKind, direct: Option<u64>) {
        let link = self.next;
        self.atom(true);
        let caller = (kind == BranchKind::Return && !self.dice.one_in(8)).then(|| self.calls.pop()).flatten();
        self.next = direct.or(caller).unwrap_or_else(|| self.anywhere());
        if direct.is_none()
            && self.return_stack.last() == Some(&self.next)
            && (self.options.unusual || kind != BranchKind::Call)
        {
            self.return_stack.pop();
        } else if direct.is_none() || self.options.broadcast {
            let target = self.next;
            self.packets().address(target);
        }
        if kind == BranchKind::Call {
            self.calls.push(link);
            if self.options.return_stack {
                self.return_stack.push(link);
                self.return_stack.drain(..self.return_stack.len().saturating_sub(RETURN_STACK_DEPTH));
            }
        }
    }

    fn atom(&mut self, taken: bool) {
        let mispredicts = self.options.speculates && self.dice.one_in(6);
        self.atoms.push(if taken != mispredicts { 'E' } else { 'N' });
        self.speculate();
        if mispredicts {
            self.stray();
            self.packets().mispredict();
        }
    }

    /// Counts a new P0 element.
    fn speculate(&mut self) {
        self.uncommitted =
            (self.uncommitted + 1).min(if self.options.speculates { MAX_SPECULATION } else { 0 });
    }

    fn commit(&mut self, count: u32) {
        if count > 0 {
            self.packets().commit(count);
            self.uncommitted -= count;
        }
    }

    /// Goes down a wrong path, and cancels it.
    fn stray(&mut self) {
        self.commit(self.uncommitted.saturating_sub(MAX_SPECULATION - 3));
        let target = self.anywhere();
        self.packets().atoms("NE").address(target).atoms("E").cancel(3);
    }

    fn interrupt(&mut self) {
        let (from, handler) = (self.next, self.anywhere());
        self.packets().exception(IRQ, from);
        self.speculate();
        if self.dice.one_in(2) {
            self.trace.address(handler);
            self.next = handler;
        } else {
            let thread = (self.options.kind != Kind::Microcontroller).then(|| self.dice.below(3) as u32);
            self.trace.trace_on().with_ids(thread, None).address_with_context(from);
            self.return_stack.clear();
        }
    }

    /// What a trace unit may add after any waypoint.
    fn add_noise(&mut self) {
        let (next, uncommitted) = (self.next, self.uncommitted);
        let syncs = self.dice.one_in(40) && (self.options.unusual || uncommitted == 0);
        if syncs {
            self.packets().sync(uncommitted).address_with_context(next);
            self.return_stack.clear();
        }
        if self.options.timestamps && (syncs || self.dice.one_in(30)) {
            let ticks = self.timestamps.last().unwrap_or(&0) + 1 + self.dice.below(1000);
            self.timestamps.push(ticks);
            self.packets().timestamp(ticks);
        }
        if self.options.speculates && self.dice.one_in(4) {
            let count = self.dice.below(u64::from(uncommitted) + 1);
            self.commit(count as u32);
        }
        if self.options.counts_cycles && self.dice.one_in(4) {
            let (cycles, commit) = (self.dice.below(300), self.dice.below(u64::from(self.uncommitted) + 1));
            self.packets().cycle_count(cycles as u32, commit as u32);
            self.uncommitted -= commit as u32;
        }
        if self.options.speculates && self.dice.one_in(10) {
            self.stray();
        }
    }
}
