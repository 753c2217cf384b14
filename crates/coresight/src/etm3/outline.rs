//! As much of the control-flow graph as it takes to find the last atom of each basic block.

use std::hint::select_unpredictable;

use foldhash::HashMap;
use unspool_flow::engine::BasicBlock;
use unspool_flow::{Block, CodeId, Effect};

use crate::walker::Token;

/// Beyond this, it starts again. That bounds it to about 10 MiB.
const MAX_NODES: usize = 1 << 17;

/// An index into [`Outline::nodes`], or one of two ways that lead to no node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct NodeId(u32);

impl NodeId {
    /// Flow goes to the address that the trace gives.
    pub(super) const INDIRECT: NodeId = NodeId(u32::MAX);
    /// The code does not allow the atom, or is unusual.
    const PLAIN_WALKER: NodeId = NodeId(u32::MAX - 1);
}

/// A basic block.
#[derive(Clone, Copy)]
struct Node {
    pointer: u32,
    /// [`UNREAD`] until the code has been read.
    instructions: u32,
    /// Where flow goes if the last atom is N, and if it is E.
    next: [NodeId; 2],
}

/// More than there are ever atoms at hand, so that one comparison finds both.
const UNREAD: u32 = u64::BITS + 1;

/// The state of [`Outline::walk`].
pub(super) struct Walk {
    pub(super) node: NodeId,
    /// The atoms at hand, with the newest in bit 0. Higher bits are stale.
    pub(super) bits: u64,
    pub(super) count: u32,
    pub(super) kept: Token,
}

/// Why [`Outline::walk`] stopped.
#[derive(PartialEq, Eq)]
pub(super) enum Stop {
    /// It needs more atoms, or an address.
    NeedsMore,
    /// It needs the code of its node, which is at this pointer.
    Unread(u32),
    TokenIsFull,
    /// The next basic block is for the plain walker.
    Misfit,
}

/// It is kept in the cache, so that the decoders of all chunks share it.
#[derive(Default)]
pub(super) struct Outline {
    nodes: Vec<Node>,
    /// By the number of their code, and their pointer.
    by_pointer: HashMap<(u32, u32), NodeId>,
    numbers: HashMap<CodeId, u32>,
    /// The number of the code that runs.
    code: u32,
}

impl Outline {
    /// Selects the code that runs, having forgotten all if that is too much.
    pub(super) fn select(&mut self, code: CodeId) {
        if self.nodes.len() > MAX_NODES {
            *self = Outline::default();
        }
        let next = self.numbers.len() as u32;
        self.code = *self.numbers.entry(code).or_insert(next);
    }

    /// Goes through basic blocks for as long as their atoms are at hand, all but the newest `held`, and keeps the last
    /// atom of each. It takes an indirect branch only with the very last atom.
    ///
    /// Each step waits for the one before, so this is apart from its caller to have the registers to itself.
    #[inline(never)]
    pub(super) fn walk(&self, walk: &mut Walk, held: u32) -> Stop {
        let Walk { node: mut id, bits, mut count, kept: Token { bits: mut kept, count: mut kept_count, .. } } =
            *walk;
        let stop = loop {
            let Some(&node) = self.nodes.get(id.0 as usize) else { break Stop::NeedsMore };
            if node.instructions + held > count {
                let is_wanted = node.instructions == UNREAD && count > held;
                break if is_wanted { Stop::Unread(node.pointer) } else { Stop::NeedsMore };
            }
            if kept_count == Token::MAX_ATOMS {
                break Stop::TokenIsFull;
            }
            let left = count - node.instructions;
            let taken = bits >> left & 1 != 0;
            let next = select_unpredictable(taken, node.next[1], node.next[0]);
            if next == NodeId::PLAIN_WALKER || (next == NodeId::INDIRECT) & (left > 0) {
                break Stop::Misfit;
            }
            (id, count) = (next, left);
            kept = kept << 1 | u32::from(taken);
            kept_count += 1;
        };
        (walk.node, walk.count, walk.kept.bits, walk.kept.count) = (id, count, kept, kept_count);
        stop
    }

    #[inline]
    pub(super) fn node_at(&mut self, pointer: u32) -> NodeId {
        *self.by_pointer.entry((self.code, pointer)).or_insert_with(|| {
            self.nodes.push(Node { pointer, instructions: UNREAD, next: [NodeId::PLAIN_WALKER; 2] });
            NodeId(self.nodes.len() as u32 - 1)
        })
    }

    /// Fills in a node from its code.
    #[cold]
    pub(super) fn learn(&mut self, id: NodeId, basic_block: &BasicBlock) {
        let instructions = basic_block.instructions.instruction_count();
        let next = [false, true].map(|taken| match basic_block.effect {
            Effect::Branch { conditional: false, .. } if !taken => NodeId::PLAIN_WALKER,
            Effect::Branch { target: None, .. } if taken => NodeId::INDIRECT,
            // It may end where the code did, and be longer when it is next read.
            Effect::None if instructions < Block::MAX_INSTRUCTIONS => NodeId::PLAIN_WALKER,
            _ => u32::try_from(basic_block.successor_pointer(taken))
                .map_or(NodeId::PLAIN_WALKER, |pointer| self.node_at(pointer)),
        });
        let node = &mut self.nodes[id.0 as usize];
        (node.instructions, node.next) = (instructions as u32, next);
    }
}
