//! The trace units, and the time and mispredictions that are invented for them.

use anyhow::Result;
use unspool::coresight::{Config, Protocol};

use super::program::Program;
use super::{etm3, etm4};

/// A sync point comes after about this many instructions: some 4 KiB of trace, as Linux sets it.
pub const SYNC_PERIOD: u32 = 20_000;

pub struct Unit {
    pub name: &'static str,
    pub core: &'static str,
    /// What differs from the core's preset.
    pub registers: &'static [&'static str],
}

pub const UNITS: &[Unit] = &[
    Unit { name: "ETMv4, speculating by one", core: "cortex-m7", registers: &[] },
    Unit { name: "ETMv4, speculating by 16", core: "cortex-r7", registers: &["TRCIDR8=16"] },
    Unit { name: "ETMv4 with cycle counts", core: "cortex-m33", registers: &["TRCCONFIGR=0x10"] },
    Unit { name: "ETMv4 with both", core: "cortex-m7", registers: &["TRCCONFIGR=0x10"] },
    Unit { name: "ETMv3, plain", core: "cortex-m4", registers: &[] },
    Unit { name: "ETMv3, cycle-accurate", core: "cortex-a7", registers: &["ETMCR=0x1000"] },
    Unit { name: "PTM, plain", core: "cortex-a15", registers: &[] },
    Unit { name: "PTM, cycle-accurate", core: "cortex-a15", registers: &["ETMCR=0x1000"] },
];

impl Unit {
    pub fn config(&self) -> Result<Config> {
        let mut config = Config::preset(self.core)?;
        self.registers.iter().try_for_each(|register| config.assign(register).map(drop))?;
        Ok(config)
    }

    pub fn trace(&self, program: &Program) -> Result<Vec<u8>> {
        let config = self.config()?;
        Ok(match config.protocol {
            Protocol::Etm3 | Protocol::Ptm => etm3::trace(&config, program),
            _ => etm4::trace(&config, program),
        })
    }
}

/// Numbers that are the same in every run.
#[derive(Default)]
pub struct Dice(u64);

impl Dice {
    pub fn below(&mut self, limit: u32) -> u32 {
        // Knuth's multiplier for MMIX
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as u32 % limit
    }

    /// The cycles of so many instructions: one each, and now and then a stall.
    pub fn cycles(&mut self, instructions: u32) -> u32 {
        instructions + if self.below(4) == 0 { self.below(24) } else { 0 }
    }
}
