//! Executed instructions, a basic block at a time.

use std::hash::{Hash, Hasher};

use crate::{BranchKind, CodeId, Isa};

/// Instructions that ran one after another, of which only the last can be a branch.
///
/// A block also ends at an event, and after [`Block::MAX_INSTRUCTIONS`]. It is never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    start: u64,
    /// Four bits an instruction, so that listing addresses needs no second look at the code.
    lengths: [u64; 2],
    code: CodeId,
    size: u16,
    count: u8,
    isa: Isa,
    branch: Option<Branch>,
}

/// An executed branch instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Branch {
    /// The address of the instruction.
    pub from: u64,
    /// Where flow went: the next instruction if the branch was not taken. `None` if the trace does not say.
    pub to: Option<u64>,
    /// What the branch is for.
    pub kind: BranchKind,
    /// Whether it could have fallen through.
    pub conditional: bool,
    /// Whether its target is computed at run time.
    pub indirect: bool,
    /// False if it fell through, or is conditional and its outcome is unknown.
    pub taken: bool,
}

impl Branch {
    /// The name used in listings: `jcc` for a conditional jump, or else that of its kind.
    #[inline]
    pub fn name(&self) -> &'static str {
        if self.conditional && self.kind == BranchKind::Jump { "jcc" } else { self.kind.name() }
    }
}

/// These fields are enough to tell nearly all blocks apart.
impl Hash for Block {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let to = self.branch.and_then(|branch| branch.to).unwrap_or(self.count.into());
        (self.start, to, self.code).hash(state);
    }
}

impl Block {
    /// The most instructions in a block.
    pub const MAX_INSTRUCTIONS: usize = 32;

    pub(crate) fn empty(start: u64, isa: Isa, code: CodeId) -> Block {
        Block { start, lengths: [0; 2], code, size: 0, count: 0, isa, branch: None }
    }

    #[inline]
    pub(crate) fn append(&mut self, len: u8) {
        let index = usize::from(self.count);
        self.lengths[index / 16] |= u64::from(len) << (index % 16 * 4);
        self.count += 1;
        self.size += u16::from(len);
    }

    /// The lengths of its instructions, their sum and their number.
    pub(crate) fn lengths(&self) -> ([u64; 2], u16, u8) {
        (self.lengths, self.size, self.count)
    }

    #[inline]
    pub(crate) fn with_lengths(self, (lengths, size, count): ([u64; 2], u16, u8)) -> Block {
        Block { lengths, size, count, ..self }
    }

    #[inline]
    pub(crate) fn with_branch(self, branch: Branch) -> Block {
        Block { branch: Some(branch), ..self }
    }

    /// The first `count` instructions, without a branch.
    pub(crate) fn prefix(&self, count: usize) -> Block {
        let mut prefix = Block::empty(self.start, self.isa, self.code);
        (0..count).for_each(|index| prefix.append(self.length(index)));
        prefix
    }

    #[inline]
    fn length(&self, index: usize) -> u8 {
        (self.lengths[index / 16 % 2] >> (index % 16 * 4)) as u8 & 0xf
    }

    /// The address of the first instruction.
    #[inline]
    pub fn start(&self) -> u64 {
        self.start
    }

    /// The address just past the last instruction.
    #[inline]
    pub fn end(&self) -> u64 {
        self.start.wrapping_add(self.size.into())
    }

    /// The address of the last instruction.
    #[inline]
    pub fn last(&self) -> u64 {
        self.end().wrapping_sub(self.length(self.instruction_count().saturating_sub(1)).into())
    }

    /// How many instructions ran.
    #[inline]
    pub fn instruction_count(&self) -> usize {
        self.count.into()
    }

    /// The address of each instruction, in order.
    #[inline]
    pub fn addresses(&self) -> impl ExactSizeIterator<Item = u64> + use<> {
        let (block, mut next) = (*self, self.start);
        (0..self.instruction_count()).map(move |index| {
            let address = next;
            next = address.wrapping_add(block.length(index).into());
            address
        })
    }

    /// The instruction set of all its instructions.
    #[inline]
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The code that it was read from.
    #[inline]
    pub fn code(&self) -> CodeId {
        self.code
    }

    /// The last instruction, if that is a branch.
    #[inline]
    pub fn branch(&self) -> Option<&Branch> {
        self.branch.as_ref()
    }
}
