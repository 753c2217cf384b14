//! A run as ETMv4 traces it, with speculation and cycle counts if the registers ask for them.

use unspool::coresight::etm4::TraceBuilder;
use unspool::coresight::{Config, Register};

use super::program::{Program, Step};
use super::units::{Dice, SYNC_PERIOD};

/// One conditional branch in so many is mispredicted.
const MISPREDICTS: u32 = 16;
/// A cycle count comes once so many cycles have passed. Linux's default is 256.
const THRESHOLD: u32 = 16;

struct Writer {
    trace: TraceBuilder,
    dice: Dice,
    max_speculation: u32,
    /// Atoms that wait to be packed together.
    atoms: String,
    uncommitted: u32,
}

pub fn trace(config: &Config, program: &Program) -> Vec<u8> {
    let counts_cycles = config.register(Register::TRCCONFIGR) & 0x10 != 0;
    let mut writer = Writer {
        trace: TraceBuilder::new(config),
        dice: Dice::default(),
        max_speculation: config.register(Register::TRCIDR8),
        atoms: String::new(),
        uncommitted: 0,
    };
    writer.trace.start(program.entry.into());
    let (mut cycles, mut since_sync) = (0, 0);
    for step in &program.steps {
        writer.step(step);
        cycles += writer.dice.cycles(step.instructions);
        if counts_cycles && cycles >= THRESHOLD {
            let commit = std::mem::take(&mut writer.uncommitted);
            writer.packets().cycle_count(std::mem::take(&mut cycles), commit);
        }
        since_sync += step.instructions;
        if since_sync >= SYNC_PERIOD {
            since_sync = 0;
            writer.commit_all_but(0);
            writer.packets().sync(0).address_with_context(step.next.into());
        }
    }
    writer.commit_all_but(0);
    writer.packets().build()
}

impl Writer {
    fn step(&mut self, step: &Step) {
        let mispredicts = self.max_speculation > 0 && step.conditional && self.dice.below(MISPREDICTS) == 0;
        self.atom(step.taken != mispredicts);
        if mispredicts {
            self.stray();
            self.packets().mispredict();
        }
        if step.indirect {
            self.packets().address(step.next.into());
        }
        // A core that runs far ahead commits as it retires, long before it must.
        if self.uncommitted > 4 && self.dice.below(4) == 0 {
            let left = self.dice.below(4);
            self.commit_all_but(left);
        }
    }

    /// Goes some way down a wrong path, and cancels that.
    fn stray(&mut self) {
        let count = self.dice.below(self.max_speculation.min(4));
        for _ in 0..count {
            let taken = self.dice.below(2) == 0;
            self.atom(taken);
        }
        if count > 0 {
            self.packets().cancel(count);
            self.uncommitted -= count;
        }
    }

    fn atom(&mut self, taken: bool) {
        self.atoms.push(if taken { 'E' } else { 'N' });
        self.uncommitted = (self.uncommitted + 1).min(self.max_speculation);
    }

    fn commit_all_but(&mut self, left: u32) {
        let count = self.uncommitted - left;
        if count > 0 {
            self.packets().commit(count);
            self.uncommitted = left;
        }
    }

    fn packets(&mut self) -> &mut TraceBuilder {
        self.trace.atoms(&self.atoms);
        self.atoms.clear();
        &mut self.trace
    }
}
