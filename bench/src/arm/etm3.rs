//! A run as ETMv3 or PTM traces it.

use unspool::coresight::etm3::{Encoder, ISync, InstructionSet, Location, Packet, SyncReason};
use unspool::coresight::{Config, Protocol, Register};

use super::program::Program;
use super::units::{Dice, SYNC_PERIOD};

struct Writer {
    encoder: Encoder,
    /// How many atoms one packet holds.
    most_atoms: u8,
    is_ptm: bool,
    /// The atoms that wait to be packed together, and their cycles.
    bits: u16,
    count: u8,
    cycles: u32,
}

pub fn trace(config: &Config, program: &Program) -> Vec<u8> {
    let is_ptm = config.protocol == Protocol::Ptm;
    let cycle_accurate = config.register(Register::ETMCR) & 0x1000 != 0;
    let most_atoms = match (is_ptm, cycle_accurate) {
        (false, false) => 15,
        (false, true) => 7,
        (true, false) => 5,
        (true, true) => 1,
    };
    let mut writer =
        Writer { encoder: Encoder::new(config), most_atoms, is_ptm, bits: 0, count: 0, cycles: 0 };
    let (mut dice, mut since_sync) = (Dice::default(), 0);
    writer.sync(SyncReason::Enabled, program.entry);
    for step in &program.steps {
        if cycle_accurate {
            writer.cycles += dice.cycles(step.instructions);
        }
        if !is_ptm {
            (1..step.instructions).for_each(|_| writer.atom(true));
        }
        // PTM's branch address stands for its atom.
        if !is_ptm || !step.indirect {
            writer.atom(step.taken);
        }
        if step.indirect {
            writer.flush();
            let cycles = Some(std::mem::take(&mut writer.cycles));
            writer.encoder.write(Packet::Branch { target: location(step.next), change: None, cycles });
        }
        since_sync += step.instructions;
        if since_sync >= SYNC_PERIOD {
            since_sync = 0;
            writer.sync(SyncReason::Periodic, step.next);
        }
    }
    writer.flush();
    writer.encoder.bytes().to_vec()
}

fn location(pointer: u32) -> Option<Location> {
    Some(Location::new(pointer - 1, InstructionSet::T32))
}

impl Writer {
    fn atom(&mut self, passed: bool) {
        self.bits = self.bits << 1 | u16::from(passed);
        self.count += 1;
        // ETMv3's usual packet ends at its first N.
        if self.count == self.most_atoms || !(passed || self.is_ptm) {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.count > 0 {
            let (bits, count) = (std::mem::take(&mut self.bits), std::mem::take(&mut self.count));
            self.encoder.write(Packet::Atoms { bits, count, cycles: Some(std::mem::take(&mut self.cycles)) });
        }
    }

    fn sync(&mut self, reason: SyncReason, pointer: u32) {
        self.flush();
        let mut sync = ISync::default();
        (sync.reason, sync.next) = (reason, location(pointer));
        self.encoder.write(Packet::Sync).write(Packet::ISync(sync));
    }
}
