//! Which instructions get an atom: the *waypoints* of PTM (Arm IHI 0035), which are the *P0 instructions* of ETMv4
//! (Arm IHI 0064) and ETE.

use unspool_flow::engine::{Exit, Needs, Rules};
use unspool_flow::{BranchKind, Effect, Instruction, InstructionError, Isa, Marker};
use unspool_isa::{Transfer, transfer};

/// The instructions that are waypoints besides branches, and how branches are traced.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Waypoints {
    pub(crate) instruction_barriers: bool,
    pub(crate) data_barriers: bool,
    pub(crate) waits: bool,
    pub(crate) transaction_starts: bool,
    pub(crate) loads: bool,
    pub(crate) stores: bool,
    /// Whether an indirect branch to the latest open call's return address goes without a target.
    pub(crate) return_stack: bool,
    /// Whether no packet marks a return from an exception, so that the instruction must.
    pub(crate) implicit_exception_returns: bool,
    /// ETMv3: every instruction has an atom, so even a basic block that ends in no branch does.
    pub(crate) every_instruction: bool,
    /// ETMv3: whether each half of a 32-bit T32 instruction has an atom, which is not decoded.
    pub(crate) splits_t32: bool,
}

impl Waypoints {
    fn counts(&self, marker: Marker) -> bool {
        match marker {
            Marker::InstructionBarrier => self.instruction_barriers,
            Marker::DataBarrier => self.data_barriers,
            Marker::Wait => self.waits,
            Marker::TransactionStart => self.transaction_starts,
            _ => false,
        }
    }

    fn counts_transfer(&self, bytes: &[u8], isa: Isa) -> bool {
        match transfer(bytes, isa) {
            Some(Transfer::Load) => self.loads,
            Some(Transfer::Store) => self.stores,
            Some(Transfer::Swap) => true,
            None => false,
        }
    }
}

impl Rules for Waypoints {
    fn options(&self) -> u32 {
        let options = [
            self.instruction_barriers,
            self.data_barriers,
            self.waits,
            self.transaction_starts,
            self.loads,
            self.stores,
            self.return_stack,
            self.implicit_exception_returns,
            self.every_instruction,
            self.splits_t32,
        ];
        options.into_iter().fold(0, |key, option| key << 1 | u32::from(option))
    }

    fn decode(&self, bytes: &[u8], address: u64, isa: Isa) -> Result<Instruction, InstructionError> {
        let mut instruction = unspool_isa::decode(bytes, address, isa)?;
        match instruction.effect {
            Effect::Marked(marker) if !self.counts(marker) => instruction.effect = Effect::None,
            Effect::None if (self.loads || self.stores) && self.counts_transfer(bytes, isa) => {
                instruction.effect = Effect::Marked(Marker::DataTransfer);
            }
            _ => {}
        }
        Ok(instruction)
    }

    fn exit(&self, effect: Effect, _: u64) -> Exit {
        let needs = match effect {
            Effect::Branch { kind: BranchKind::InterruptReturn, .. } if self.implicit_exception_returns => {
                Needs::PlainWalker
            }
            Effect::Branch { conditional, target, .. } => {
                Needs::Waypoint { conditional, indirect: target.is_none() }
            }
            Effect::None if !self.every_instruction => Needs::Nothing,
            _ => Needs::Waypoint { conditional: true, indirect: false },
        };
        let is_call = matches!(effect, Effect::Branch { kind: BranchKind::Call, .. });
        Exit { needs, pushes: is_call && self.return_stack }
    }
}
