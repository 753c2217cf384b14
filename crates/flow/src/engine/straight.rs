//! Reading a straight run of instructions from the code.

use super::pointer;
use crate::{Block, Branch, BranchKind, Code, CodeId, Effect, GapCause, Instruction, InstructionError, Isa};

/// How a trace protocol relates to instructions.
pub trait Rules {
    /// Differs between any two sets of rules that could give different answers.
    fn key(&self) -> u32;

    /// Decodes the instruction that `bytes` start with.
    fn decode(&self, bytes: &[u8], address: u64, isa: Isa) -> Result<Instruction, InstructionError>;

    /// How flow leaves an instruction with this effect that ends at `end`.
    fn exit(&self, effect: Effect, end: u64) -> Exit;
}

/// How flow leaves a straight run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    /// What the trace must say.
    pub needs: Needs,
    /// Whether the run's end goes on the return stack, unless its branch falls through.
    pub pushes: bool,
}

/// What the trace must say for flow to leave a straight run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    /// Nothing: flow goes to the branch's target, or straight on.
    Nothing,
    /// Whether the branch was taken.
    Outcome,
    /// The target.
    Target,
    /// "Taken" for the address on top of the return stack, or else the target. Either pops the stack.
    OutcomeOrTarget,
    /// An outcome, even if the branch is always taken. A target belongs to the outcome just before it.
    ///
    /// A computed branch that is taken and gets no target pops the return stack, before it pushes. After any
    /// other, a target repeats what the code says.
    Waypoint {
        /// Whether "not taken" is possible.
        conditional: bool,
        /// Whether only the trace can tell the target.
        computed: bool,
    },
    /// Something that no cached path can do: the plain walker takes this run.
    PlainWalker,
}

/// Instructions up to the next branch or marker, before the trace has said how they end.
#[derive(Clone, Copy, Debug)]
pub struct Straight {
    /// The instructions, without their branch.
    pub block: Block,
    /// What the last one does.
    pub effect: Effect,
    /// How flow leaves.
    pub exit: Exit,
    switches_isa: bool,
}

/// A [`Straight`] without its place, in half the room.
#[derive(Clone, Copy)]
pub(super) struct Body {
    lengths: [u64; 2],
    size: u16,
    count: u8,
    effect: Effect,
    exit: Exit,
    switches_isa: bool,
}

impl Body {
    /// `start` is an empty block.
    #[inline]
    pub(super) fn at(&self, start: Block) -> Straight {
        let Body { lengths, size, count, effect, exit, switches_isa } = *self;
        Straight { block: start.with_instructions((lengths, size, count)), effect, exit, switches_isa }
    }
}

impl Straight {
    /// One instruction by itself, for code that must not be read ahead.
    pub fn single(
        address: u64,
        isa: Isa,
        code: CodeId,
        instruction: Instruction,
        rules: &dyn Rules,
    ) -> Straight {
        let Instruction { len, effect, switches_isa, .. } = instruction;
        let mut block = Block::empty(address, isa, code);
        block.append(len);
        Straight { block, effect, exit: rules.exit(effect, block.end()), switches_isa }
    }

    pub(super) fn body(&self) -> Body {
        let (lengths, size, count) = self.block.instructions();
        Body { lengths, size, count, effect: self.effect, exit: self.exit, switches_isa: self.switches_isa }
    }

    /// Stops early where the code is missing or bad, and fails only if that is at once.
    pub(super) fn read(
        mut block: Block,
        code: &mut dyn Code,
        rules: &dyn Rules,
    ) -> Result<Straight, GapCause> {
        let mut buffer = [0; 96];
        let (mut filled, mut at) = (0, 0);
        let (mut effect, mut switches_isa) = (Effect::None, false);
        // How many instructions the block holds when the latest `it` stops applying.
        let mut predicated_until = 0;
        while effect == Effect::None && block.instruction_count() < Block::MAX_INSTRUCTIONS {
            let decoded = match at < filled {
                true => rules.decode(&buffer[at..filled], block.end(), block.isa()),
                false => Err(InstructionError::Truncated),
            };
            let cause = match decoded {
                Ok(instruction) => {
                    if instruction.predicates > 0 {
                        let until = block.instruction_count() + 1 + usize::from(instruction.predicates);
                        if until > Block::MAX_INSTRUCTIONS {
                            // The next run would not know that it starts under a condition.
                            break;
                        }
                        predicated_until = until;
                    }
                    block.append(instruction.len);
                    at += usize::from(instruction.len);
                    (effect, switches_isa) = (instruction.effect, instruction.switches_isa);
                    continue;
                }
                Err(InstructionError::Truncated) => {
                    // A source may stop at the end of a page or mapping, in the middle of an instruction.
                    buffer.copy_within(at..filled, 0);
                    (filled, at) = (filled - at, 0);
                    let room = &mut buffer[filled..];
                    let added = code.read(block.end().wrapping_add(filled as u64), room).min(room.len());
                    filled += added;
                    if added > 0 {
                        continue;
                    }
                    GapCause::MissingCode
                }
                Err(_) => GapCause::BadInstruction,
            };
            if block.instruction_count() == 0 {
                return Err(cause);
            }
            break;
        }
        if let Effect::Branch { conditional, .. } = &mut effect {
            *conditional |= block.instruction_count() <= predicated_until;
        }
        Ok(Straight { block, effect, exit: rules.exit(effect, block.end()), switches_isa })
    }

    /// What its branch is for, if it has one.
    #[inline]
    pub fn branch_kind(&self) -> Option<BranchKind> {
        match self.effect {
            Effect::Branch { kind, .. } => Some(kind),
            _ => None,
        }
    }

    /// The target of its branch, if the code gives it.
    #[inline]
    pub fn target(&self) -> Option<u64> {
        match self.effect {
            Effect::Branch { target, .. } => target,
            _ => None,
        }
    }

    /// Where flow goes if the branch, should there be one with a known target, is `taken` or not.
    #[inline]
    pub fn successor(&self, taken: bool) -> u64 {
        self.target().filter(|_| taken).unwrap_or(self.block.end())
    }

    /// [`Straight::successor`] as a [pointer](fn@pointer).
    #[inline]
    pub fn successor_pointer(&self, taken: bool) -> u64 {
        pointer(self.successor(taken), self.block.isa()) ^ u64::from(taken && self.switches_isa)
    }

    /// The executed block, given how its branch went.
    #[inline]
    pub fn executed(&self, taken: bool, to: Option<u64>) -> Block {
        let Effect::Branch { kind, conditional, target } = self.effect else { return self.block };
        let (from, indirect) = (self.block.last(), target.is_none());
        self.block.with_branch(Branch { from, to, kind, conditional, indirect, taken: taken || !conditional })
    }

    /// How many of its instructions come before the one at `address`, if it has that one.
    #[inline]
    pub fn position_of(&self, address: u64) -> Option<usize> {
        let inside =
            address.wrapping_sub(self.block.start()) < self.block.end().wrapping_sub(self.block.start());
        inside.then(|| self.block.addresses().position(|start| start == address)).flatten()
    }

    /// The executed block of its first `count` instructions, which are fewer than all; `None` for none.
    pub fn prefix(&self, count: usize) -> Option<Block> {
        (count > 0).then(|| self.block.prefix(count))
    }
}
