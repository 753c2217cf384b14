//! The actions of every block and path that a thread has seen, packed so that they stay in the processor's cache.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use unspool_flow::{Block, BlockMemo, CodeId, Path, PathMemo, Paths};

use super::digester::Digester;
use super::step::{Action, Target};

/// With more packed actions and branches, or more loose blocks, than these, all is forgotten.
const MAX_PACKED: usize = 1 << 23;
const MAX_LOOSE_BLOCKS: usize = 1 << 16;
/// So much of each list of a store is for the latest paths that are not cached.
const PASSING: usize = 1 << 13;

#[derive(Default)]
pub(super) struct Digests {
    pub(super) store: Store,
    paths: PathMemo<Packed>,
    blocks: BlockMemo<Packed>,
    /// Those that came outside a path.
    loose_blocks: HashMap<Block, Packed>,
    /// Where flow has landed.
    targets: HashMap<(CodeId, u64), Target>,
    /// By the number of an M-profile exception.
    handlers: HashMap<u16, Target>,
}

/// A block or a path, whose lists are in a [`Store`].
#[derive(Clone, Copy)]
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
    indices: HashTable<u32>,
    hasher: RandomState,
}

impl Digests {
    pub(super) fn target(&mut self, code: CodeId, address: u64, digester: &mut Digester<'_>) -> Target {
        *self.targets.entry((code, address)).or_insert_with(|| digester.target(code, address))
    }

    pub(super) fn handler(&mut self, code: CodeId, number: u16, digester: &mut Digester<'_>) -> Target {
        *self.handlers.entry(number).or_insert_with(|| digester.handler(code, number))
    }

    pub(super) fn of_block(&mut self, block: &Block, digester: &mut Digester<'_>) -> Packed {
        *self.loose_blocks.entry(*block).or_insert_with(|| self.store.pack(block, digester))
    }

    /// Fills `pieces` with the paths. One that is not cached is valid until the next call, and may be given block by block.
    #[inline]
    pub(super) fn of_paths(
        &mut self,
        paths: &Paths<'_>,
        digester: &mut Digester<'_>,
        pieces: &mut Vec<Packed>,
    ) {
        pieces.clear();
        let Digests { store, blocks, .. } = self;
        let mut passing =
            Packed { first_use: 0, first_branch: Block::MAX_INSTRUCTIONS as u32 + 1, ..Packed::EMPTY };
        for path in paths.iter() {
            if path.is_cached() {
                pieces.push(*self.paths.get(&path, || store.pack_path(&path, blocks, digester)));
            } else {
                store.pack_passing(&path, blocks, digester, &mut passing, pieces);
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
        let branches = (0..PASSING as u16).collect();
        Store {
            uses: vec![(0, 0); PASSING],
            branches,
            actions: Vec::new(),
            indices: HashTable::new(),
            hasher: RandomState::default(),
        }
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
            let Store { actions, indices, hasher, .. } = self;
            let hash_of = |&index: &u32| hasher.hash_one(actions[index as usize]);
            let entry =
                indices.entry(hasher.hash_one(action), |&index| actions[index as usize] == action, hash_of);
            let index = *entry.or_insert(actions.len() as u32).get();
            actions.extend((index as usize == actions.len()).then_some(action));
            self.uses.push((position, index));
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
        let (mut uses, mut branches) = (0, 0);
        let count = |block: &Packed| (uses, branches) = (uses + block.uses, branches + block.branches);
        blocks.for_each(path, |block| self.pack(block, digester), count);
        let (first_use, first_branch) = (self.uses.len() as u32, self.branches.len() as u32);
        let mut whole = Packed { first_use, first_branch, ..Packed::EMPTY };
        self.uses.resize(self.uses.len() + usize::from(uses), (0, 0));
        self.branches.resize(self.branches.len() + usize::from(branches) + 1, 0);
        blocks.for_each(
            path,
            |_| unreachable!("every block is known by now"),
            |block| self.append(&mut whole, block),
        );
        self.branches.pop();
        whole
    }

    /// Packs a path that will not be kept where `room` starts, and moves that on.
    #[inline(never)]
    fn pack_passing(
        &mut self,
        path: &Path<'_>,
        blocks: &mut BlockMemo<Packed>,
        digester: &mut Digester<'_>,
        room: &mut Packed,
        pieces: &mut Vec<Packed>,
    ) {
        let first = pieces.len();
        blocks.for_each(path, |block| self.pack(block, digester), |&block| pieces.push(block));
        let uses: usize = pieces[first..].iter().map(|block| usize::from(block.uses)).sum();
        if room.first_use as usize + uses > PASSING
            || room.first_branch as usize + pieces.len() - first >= PASSING
        {
            return;
        }
        let mut whole = *room;
        pieces.drain(first..).for_each(|block| self.append(&mut whole, &block));
        pieces.push(whole);
        room.first_use += u32::from(whole.uses);
        room.first_branch += u32::from(whole.branches);
    }

    /// Adds a block to a path whose lists have room for it, and for one more branch.
    #[inline(always)]
    fn append(&mut self, whole: &mut Packed, block: &Packed) {
        for index in 0..u32::from(block.uses) {
            let (before, action) = self.uses[(block.first_use + index) as usize];
            let place = whole.first_use + u32::from(whole.uses) + index;
            self.uses[place as usize] = (u32::from(whole.instructions) + before, action);
        }
        whole.instructions += block.instructions;
        self.branches[whole.first_branch as usize + usize::from(whole.branches)] = whole.instructions;
        whole.uses += block.uses;
        whole.branches += block.branches;
        whole.until_halt |= block.until_halt;
        whole.has_next &= block.has_next;
    }
}

impl Packed {
    const EMPTY: Packed = Packed {
        first_use: 0,
        first_branch: 0,
        instructions: 0,
        uses: 0,
        branches: 0,
        until_halt: 0,
        has_next: true,
    };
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
