//! Which instructions load and store, for traces of data. Only AArch32 cores make those.

use unspool_flow::Isa;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    Load,
    Store,
    Swap,
}

/// What the instruction at the start of `bytes` does to memory. A preload does nothing.
pub(crate) fn transfer(bytes: &[u8], isa: Isa) -> Option<Transfer> {
    let half = u16::from_le_bytes(*bytes.first_chunk()?);
    let word = || bytes.first_chunk().copied().map(u32::from_le_bytes);
    match isa {
        Isa::T32 if half < 0xe800 => narrow(half),
        Isa::T32 => wide(word()?.rotate_left(16)),
        Isa::A32 => a32(word()?),
        _ => None,
    }
}

/// `mcr`, `mrc`, `mcrr` and `mrrc`, whose values ETMv3 traces like those of a store or load with no address.
pub(crate) fn register_transfer(bytes: [u8; 4], isa: Isa) -> Option<Transfer> {
    let word = match (u32::from_le_bytes(bytes), isa) {
        (word, Isa::T32) => Some(word.rotate_left(16)).filter(|word| word >> 29 == 7)?,
        (word, _) => word,
    };
    let moves = word & 0x0f00_0010 == 0x0e00_0010 || word & 0x0fe0_0000 == 0x0c40_0000;
    moves.then_some(if word & 1 << 20 != 0 { Transfer::Load } else { Transfer::Store })
}

fn load_if(loads: bool) -> Option<Transfer> {
    Some(if loads { Transfer::Load } else { Transfer::Store })
}

fn narrow(half: u16) -> Option<Transfer> {
    match half >> 9 {
        // From a literal; with a register offset
        0x24..=0x27 => Some(Transfer::Load),
        0x28..=0x2f => load_if(half >> 9 >= 0x2b),
        // With an immediate offset; `push`, `pop`; `stm`, `ldm`
        0x30..=0x4f | 0x5a | 0x5e | 0x60..=0x67 => load_if(half & 1 << 11 != 0),
        _ => None,
    }
}

fn wide(word: u32) -> Option<Transfer> {
    let (loads, base_is_pc, target_is_pc) =
        (word & 1 << 20 != 0, word >> 16 & 15 == 15, word >> 12 & 15 == 15);
    match word >> 25 {
        // `clrm`, `sg` and `tt` borrow the encodings of transfers that make no sense.
        0x74 if word >> 16 == 0xe89f || word == 0xe97f_e97f || word & 0xfff0_f000 == 0xe840_f000 => None,
        0x74 => load_if(loads),
        // `vscclrm`
        0x76 if base_is_pc && word & 0xffb0_0000 == 0xec90_0000 => None,
        0x76 | 0x7e => coprocessor(word),
        0x7c if word & 0x0110_0000 == 0x0100_0000 => load_if(word & 1 << 21 != 0),
        // Narrow loads of the PC are preloads.
        0x7c if loads && target_is_pc && word & 1 << 22 == 0 => None,
        0x7c => load_if(loads),
        _ => None,
    }
}

fn a32(word: u32) -> Option<Transfer> {
    let loads = word & 1 << 20 != 0;
    let (group, low) = (word >> 25 & 7, word >> 4 & 15);
    if word >> 28 == 15 {
        return match group {
            // Vector structures; `srs`
            0b010 if word & 0x0110_0000 == 0 => load_if(word & 1 << 21 != 0),
            0b100 => load_if(loads),
            0b110 => coprocessor(word),
            _ => None,
        };
    }
    match (group, low) {
        (0b000, 0b1001) => match word >> 23 & 3 {
            0b10 => Some(Transfer::Swap),
            0b11 => load_if(loads),
            _ => None,
        },
        // `ldrd` has its load bit clear.
        (0b000, 0b1011 | 0b1101 | 0b1111) => load_if(loads || low == 0b1101),
        (0b011, _) if low & 1 != 0 => None,
        (0b010..=0b100, _) => load_if(loads),
        (0b110, _) => coprocessor(word),
        _ => None,
    }
}

/// `ldc`, `stc` and their floating-point forms. With no addressing mode, registers move instead.
fn coprocessor(word: u32) -> Option<Transfer> {
    let is_vector_arithmetic = word >> 28 == 15 && matches!(word >> 8 & 15, 8 | 13);
    load_if(word & 1 << 20 != 0).filter(|_| word & 0x01a0_0000 != 0 && !is_vector_arithmetic)
}

#[cfg(test)]
mod tests {
    use capstone::arch::arm::{ArchExtraMode, ArchMode};
    use capstone::prelude::*;

    use super::*;

    fn by_name(mnemonic: &str) -> Option<Transfer> {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| mnemonic.starts_with(prefix));
        match () {
            _ if starts(&["ld", "vld", "vlldm", "fldm", "pop", "vpop", "rfe", "tbb", "tbh"]) => {
                Some(Transfer::Load)
            }
            _ if starts(&["st", "vst", "vlstm", "fstm", "push", "vpush", "srs"]) => Some(Transfer::Store),
            _ => starts(&["swp"]).then_some(Transfer::Swap),
        }
    }

    /// Encodings that later architectures gave a new use, and some that Capstone misreads as cryptography.
    fn is_disputed(isa: Isa, word: u32, mnemonic: &str) -> bool {
        let has_pc_as_base = isa == Isa::T32 && word & 15 == 15;
        let pc_as_target = isa == Isa::T32
            && word >> 28 == 15
            && ["ldrb", "ldrh", "ldrs"].iter().any(|name| mnemonic.starts_with(name));
        pc_as_target
            || has_pc_as_base && ["ldm", "vldm", "fldm", "ldc"].iter().any(|name| mnemonic.starts_with(name))
            || ["ldc2", "stc2", "sha", "aes"].iter().any(|name| mnemonic.starts_with(name))
    }

    #[test]
    fn capstone_finds_the_same_transfers() {
        let mut faults = std::collections::BTreeMap::new();
        for (isa, mode) in [(Isa::A32, ArchMode::Arm), (Isa::T32, ArchMode::Thumb)] {
            for extra in [None, Some(ArchExtraMode::V8)] {
                let capstone =
                    Capstone::new().arm().mode(mode).extra_mode(extra.into_iter()).build().unwrap();
                for word in (0..100_000u32).map(|index| index.wrapping_mul(0x9e37_79b9)) {
                    let bytes = word.to_le_bytes();
                    let Some(text) = capstone.disasm_count(&bytes, 0, 1).ok() else { continue };
                    let Some(mnemonic) = text.first().and_then(|instruction| instruction.mnemonic()) else {
                        continue;
                    };
                    if transfer(&bytes, isa) != by_name(mnemonic) && !is_disputed(isa, word, mnemonic) {
                        faults.insert(format!("{} {mnemonic}", isa.name()), word);
                    }
                }
            }
        }
        assert!(faults.is_empty(), "{faults:x?}");
    }
}
