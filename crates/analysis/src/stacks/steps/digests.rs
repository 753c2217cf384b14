//! The actions of every block and path that a thread has seen, packed so that they stay in the processor's cache.

use foldhash::HashMap;
use unspool_flow::{Block, BlockMemo, CodeId, Path, PathMemo, Paths};

use super::digester::Digester;
use super::step::{Action, Target};

/// With more packed actions and branches, or more loose blocks, than these, all is forgotten.
const MAX_PACKED: usize = 1 << 23;
const MAX_LOOSE_BLOCKS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Digests {
    pub(super) store: Store,
    paths: PathMemo<Packed>,
    blocks: BlockMemo<Packed>,
    /// Those that came outside a path.
    loose_blocks: HashMap<Block, Packed>,
    /// Where flow has landed.
    targets: HashMap<(CodeId, u64), Target>,
}

/// A block or a path, whose lists are in a [`Store`].
#[derive(Clone, Copy, Default)]
pub(super) struct Packed {
    first_use: u32,
    first_branch: u32,
    pub(super) instructions: u16,
    pub(super) uses: u16,
    /// How many of its branches take trace.
    pub(super) branches: u16,
    /// How many instructions a block has up to and with its first halt, or 0 if it has none. For a path, not 0 if any
    /// of its blocks has one.
    pub(super) until_halt: u8,
    /// Whether each block says where flow goes on.
    pub(super) has_next: bool,
}

pub(super) struct Store {
    /// How many instructions of the block or path precede an action, and its index.
    uses: Vec<(u32, u32)>,
    /// For each branch of a path that takes trace, how many instructions there are up to and with it. A block's
    /// is its last instruction, so blocks share the first entries, each of which is its own index.
    branches: Vec<u16>,
    actions: Vec<Action>,
    indices: HashMap<Action, u32>,
}

impl Digests {
    pub(super) fn target(&mut self, code: CodeId, address: u64, digester: &mut Digester<'_>) -> Target {
        *self.targets.entry((code, address)).or_insert_with(|| digester.target(code, address))
    }

    pub(super) fn of_block(&mut self, block: &Block, digester: &mut Digester<'_>) -> Packed {
        *self.loose_blocks.entry(*block).or_insert_with(|| self.store.pack(block, digester))
    }

    /// Fills `pieces` with the cached paths, and the blocks of the others.
    #[inline]
    pub(super) fn of_paths(
        &mut self,
        paths: &Paths<'_>,
        digester: &mut Digester<'_>,
        pieces: &mut Vec<Packed>,
    ) {
        pieces.clear();
        let Digests { store, blocks, .. } = self;
        for path in paths.iter() {
            if path.is_cached() {
                pieces.push(*self.paths.get(&path, || store.pack_path(&path, blocks, digester)));
            } else {
                blocks.for_each(&path, |block| store.pack(block, digester), |&block| pieces.push(block));
            }
        }
    }

    /// Whether it is time to start afresh.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.store.uses.len() + self.store.branches.len() / 4 > MAX_PACKED
            || self.loose_blocks.len() + self.targets.len() > MAX_LOOSE_BLOCKS
    }
}

impl Default for Store {
    fn default() -> Store {
        let branches = (0..=Block::MAX_INSTRUCTIONS as u16).collect();
        Store { uses: Vec::new(), branches, actions: Vec::new(), indices: HashMap::default() }
    }
}

impl Store {
    /// The uses of a piece, and all those after them.
    #[inline(always)]
    pub(super) fn uses_from(&self, packed: Packed) -> &[(u32, u32)] {
        &self.uses[packed.first_use as usize..]
    }

    #[inline(always)]
    pub(super) fn actions(&self) -> &[Action] {
        &self.actions
    }

    #[inline(never)]
    fn pack(&mut self, block: &Block, digester: &mut Digester<'_>) -> Packed {
        let digest = digester.digest(block);
        let packed = Packed {
            first_use: self.uses.len() as u32,
            first_branch: block.instruction_count() as u32,
            instructions: block.instruction_count() as u16,
            uses: digest.actions.len() as u16,
            branches: block.branch().is_some_and(|branch| branch.conditional || branch.indirect).into(),
            until_halt: digest.until_halt.unwrap_or(0) as u8,
            has_next: digest.has_next,
        };
        for (position, action) in digest.actions {
            let action = *self.indices.entry(action).or_insert_with(|| {
                self.actions.push(action);
                self.actions.len() as u32 - 1
            });
            self.uses.push((position, action));
        }
        packed
    }

    #[inline(never)]
    fn pack_path(
        &mut self,
        path: &Path<'_>,
        blocks: &mut BlockMemo<Packed>,
        digester: &mut Digester<'_>,
    ) -> Packed {
        // New blocks go into the store first, so that the path's actions lie together.
        blocks.for_each(path, |block| self.pack(block, digester), |_| {});
        let mut whole = Packed {
            first_use: self.uses.len() as u32,
            first_branch: self.branches.len() as u32,
            has_next: true,
            ..Packed::default()
        };
        let append = |part: &Packed| {
            for index in part.first_use..part.first_use + u32::from(part.uses) {
                let (before, action) = self.uses[index as usize];
                self.uses.push((u32::from(whole.instructions) + before, action));
            }
            whole.instructions += part.instructions;
            if part.branches > 0 {
                self.branches.push(whole.instructions);
            }
            whole.uses += part.uses;
            whole.branches += part.branches;
            whole.until_halt |= part.until_halt;
            whole.has_next &= part.has_next;
        };
        blocks.for_each(path, |_| unreachable!("every block is known by now"), append);
        whole
    }
}

/// Finds the branches that take trace in some pieces, in order.
pub(super) struct Branches<'a> {
    store: &'a Store,
    /// From the piece in hand on, with the instructions and the branches before that.
    pieces: &'a [Packed],
    position: u64,
    branches: u32,
}

impl<'a> Branches<'a> {
    /// The pieces run from the instruction count `position` on.
    pub(super) fn new(pieces: &'a [Packed], position: u64, store: &'a Store) -> Branches<'a> {
        Branches { store, pieces, position, branches: 0 }
    }

    /// The instruction count just after the branch with this number, which is not less than the last one's.
    #[inline(always)]
    pub(super) fn position_of(&mut self, number: u32) -> u64 {
        while let Some((piece, later)) = self.pieces.split_first() {
            let index = number - self.branches;
            if index < piece.branches.into() {
                return self.position + u64::from(self.store.branches[(piece.first_branch + index) as usize]);
            }
            self.position += u64::from(piece.instructions);
            self.branches += u32::from(piece.branches);
            self.pieces = later;
        }
        self.position
    }
}
