//! Reads QEMU's log of each instruction and exception.

use anyhow::{Context, Result, bail};
use unspool_isa::{Effect, Instruction, Isa};
use unspool_symbols::Binary;

/// Time is invented: an instruction takes one cycle, and an exception's entry or exit so many.
const STACKING_CYCLES: u64 = 12;

pub(super) enum Step {
    Instruction {
        pc: u32,
        instruction: Instruction,
        store: Option<Store>,
    },
    /// An exception is taken. It has no address to return to if it is chained to the one before.
    Entry {
        number: u16,
        return_to: Option<u32>,
    },
    /// The instruction before has ended a handler.
    Exit,
}

pub(super) struct Store {
    pub(super) address: u32,
    pub(super) value: u32,
    pub(super) size: u8,
}

impl Step {
    pub(super) fn cycles(&self) -> u64 {
        if let Step::Instruction { .. } = self { 1 } else { STACKING_CYCLES }
    }
}

pub(super) fn read(log: &str, firmware: &Binary) -> Result<Vec<Step>> {
    let (mut steps, mut registers, mut next_pc) = (Vec::new(), Vec::new(), None);
    for line in log.lines() {
        if line.starts_with("R0") || line.starts_with("R1") {
            for register in line.split(' ') {
                registers.push(u32::from_str_radix(register.split_once('=').context("no register")?.1, 16)?);
            }
        } else if line.starts_with("XPSR") {
            steps.push(instruction(&std::mem::take(&mut registers), firmware)?);
            next_pc = None;
        } else if line.starts_with("Stopped execution") || line.starts_with("cpu_io_recompile") {
            // The instruction that was just logged has not run.
            let Some(Step::Instruction { pc, .. }) = steps.pop() else { bail!("no instruction was logged") };
            next_pc = Some(pc);
        } else if let Some(handler) = line.strip_prefix("...loaded new PC 0x") {
            next_pc = Some(u32::from_str_radix(handler, 16)? & !1);
        } else if line.starts_with("Exception return") {
            steps.push(Step::Exit);
        } else if let Some(number) = line.strip_prefix("...taking pending nonsecure exception ") {
            let return_to = match (next_pc.take(), steps.last()) {
                (Some(pc), _) => Some(pc),
                (_, Some(Step::Exit)) => None,
                (_, last) => {
                    Some(last.and_then(fall_through).context("the interrupted place is not logged")?)
                }
            };
            steps.push(Step::Entry { number: number.parse()?, return_to });
        }
    }
    Ok(steps)
}

fn fall_through(step: &Step) -> Option<u32> {
    let Step::Instruction { pc, instruction, .. } = step else { return None };
    (!matches!(instruction.effect, Effect::Branch { .. })).then_some(pc + u32::from(instruction.len))
}

fn instruction(registers: &[u32], firmware: &Binary) -> Result<Step> {
    let pc = *registers.get(15).context("too few registers")?;
    let bytes = firmware.bytes_at(firmware.position_of(pc.into()).context("this is not the firmware's log")?);
    let instruction = unspool_isa::decode(bytes, pc.into(), Isa::T32).ok().context("no instruction")?;
    Ok(Step::Instruction { pc, instruction, store: store(bytes, registers) })
}

/// Only the forms with an immediate offset that the firmware uses: STR (T1 and T3) and STRB (T1).
fn store(bytes: &[u8], registers: &[u32]) -> Option<Store> {
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    let (base, offset, source, size) = match word & 0xffff {
        0x6000..0x6800 => (word >> 3 & 7, (word >> 6 & 31) * 4, word & 7, 4),
        0x7000..0x7800 => (word >> 3 & 7, word >> 6 & 31, word & 7, 1),
        0xf8c0..0xf8d0 => (word & 15, word >> 16 & 0xfff, word >> 28, 4),
        _ => return None,
    };
    Some(Store { address: registers[base as usize] + offset, value: registers[source as usize], size })
}
