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

/// An action within a block or a path.
#[derive(Clone, Copy, Default)]
pub(super) struct Use {
    /// How many instructions precede it.
    pub(super) position: u32,
    action: u32,
}

#[derive(Default)]
pub(super) struct Store {
    uses: Vec<Use>,
    /// For each branch of a path that takes trace, how many instructions there are up to and with it.
    branches: Vec<u16>,
    actions: Vec<Action>,
    indices: HashMap<Action, u32>,
}

impl Digests {
    pub(super) fn target(&mut self, code: CodeId, address: u64, digester: &mut Digester<'_>) -> Target {
        self.make_room();
        *self.targets.entry((code, address)).or_insert_with(|| digester.target(code, address))
    }

    /// Valid until the next call.
    pub(super) fn of_block(&mut self, block: &Block, digester: &mut Digester<'_>) -> Packed {
        self.make_room();
        *self.loose_blocks.entry(*block).or_insert_with(|| self.store.pack(block, digester))
    }

    /// Fills `pieces` with the cached paths, and the blocks of the others. They are valid until the next call.
    #[inline]
    pub(super) fn of_paths(&mut self, paths: &Paths<'_>, digester: &mut Digester<'_>, pieces: &mut Vec<Packed>) {
        self.make_room();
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

    #[inline]
    fn make_room(&mut self) {
        if self.store.uses.len() + self.store.branches.len() / 4 > MAX_PACKED
            || self.loose_blocks.len() + self.targets.len() > MAX_LOOSE_BLOCKS
        {
            self.forget();
        }
    }

    #[cold]
    fn forget(&mut self) {
        *self = Digests::default();
    }
}

impl Store {
    /// The uses of a piece, and all those after them.
    #[inline(always)]
    pub(super) fn uses_from(&self, packed: Packed) -> &[Use] {
        &self.uses[packed.first_use as usize..]
    }

    #[inline]
    pub(super) fn uses(&self, packed: Packed) -> &[Use] {
        &self.uses_from(packed)[..packed.uses.into()]
    }

    #[inline(always)]
    pub(super) fn action(&self, used: Use) -> Action {
        self.actions[used.action as usize]
    }

    /// How many instructions a piece has up to and with one of its branches that take trace.
    #[inline(always)]
    pub(super) fn until_branch(&self, packed: Packed, index: u32) -> u32 {
        // A piece ends with its last such branch, so that is not stored.
        let is_last = index + 1 == packed.branches.into();
        if is_last { packed.instructions } else { self.branches[(packed.first_branch + index) as usize] }.into()
    }

    #[inline(never)]
    fn pack(&mut self, block: &Block, digester: &mut Digester<'_>) -> Packed {
        let digest = digester.digest(block);
        let packed = Packed {
            first_use: self.uses.len() as u32,
            first_branch: 0,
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
            self.uses.push(Use { position, action });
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
                self.uses.push(self.uses[index as usize].after(whole.instructions.into()));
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

impl Use {
    /// The same with so many more instructions before it.
    #[inline(always)]
    pub(super) fn after(self, instructions: u32) -> Use {
        Use { position: self.position + instructions, ..self }
    }
}
