//! The control-flow graph: a node for each basic block, whose code is read on first use.
//!
//! Stepping through the graph costs about as much as the cache lines that it waits for. So the links that lead from
//! node to node lie close together, and all else is stored apart.

use std::any::TypeId;
use std::hash::BuildHasher;
use std::num::NonZeroU32;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::basic_block::{BasicBlock, PackedBasicBlock};
use super::ids::{BlockId, NodeId};
use super::interworking::pointee;
use super::reserve;
use super::rules::{Exit, Needs, Rules};
use super::shared_code::SharedCode;
use crate::{Block, Code, CodeId, Effect, GapCause, Isa};

/// How many addresses [`Graph::recent`] holds at most.
const MOST_RECENT: usize = 1 << 16;

const SHARED: u32 = 1 << 31;

/// Where flow goes from a node.
#[derive(Clone, Copy, Debug, Default)]
struct Links {
    /// The successors when not taken and when taken.
    next: [NodeId; 2],
    /// `None` until the code has been read.
    exit: Option<Exit>,
    /// Whether an outcome alone decides between the successors.
    is_conditional: bool,
}

#[derive(Clone, Copy, Debug)]
struct Node {
    pointer: u64,
    view: ViewId,
    /// Once it has been read, its index in [`Graph::basic_blocks`], or with [`SHARED`] in [`Graph::shared`].
    basic_block: u32,
    /// The indirect branch that last led here, and the index of its copy for this target.
    reached_by: Option<(NodeId, NonZeroU32)>,
}

/// All that decides the basic block at an address: the code, its mode, and the protocol's rules.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct CodeView {
    code: CodeId,
    isa: Isa,
    rules: TypeId,
    options: u32,
}

impl CodeView {
    #[inline]
    pub(super) fn new<R: Rules>(code: CodeId, isa: Isa, rules: &R) -> CodeView {
        // A32 and T32 branch to one another, so they share a view, in which pointers tell them apart.
        let (_, isa) = pointee(0, isa);
        CodeView { code, isa, rules: TypeId::of::<R>(), options: rules.options() }
    }
}

/// An index into [`Graph::views`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct ViewId(u32);

#[derive(Default)]
pub(crate) struct Graph {
    links: Vec<Links>,
    nodes: Vec<Node>,
    basic_blocks: Vec<PackedBasicBlock>,
    shared: Option<Arc<SharedCode>>,
    /// Each with its number in that, if it has one.
    views: Vec<(CodeView, Option<u32>)>,
    view_ids: HashMap<CodeView, ViewId>,
    latest_view: ViewId,
    by_pointer: HashTable<NodeId>,
    /// Nodes that were looked for lately, by the low bits of their pointers. It spares most searches of `by_pointer`.
    recent: Vec<NodeId>,
    hasher: RandomState,
    /// An indirect branch gets a copy of its node for each target, so that a [`BlockId`] says where it went.
    copy_by_target: HashMap<(NodeId, NodeId), NodeId>,
}

impl Graph {
    pub(super) fn share(&mut self, shared: Option<Arc<SharedCode>>) {
        self.shared = shared;
    }

    pub(super) fn clear(&mut self) {
        self.nodes.clear();
        self.links.clear();
        self.basic_blocks.clear();
        self.views.clear();
        self.view_ids.clear();
        self.by_pointer.clear();
        self.recent.clear();
        self.copy_by_target.clear();
    }

    pub(super) fn bytes(&self) -> usize {
        // A node also has a slot in a hash table, and a counter for each of its two blocks.
        self.nodes.len() * (size_of::<Links>() + size_of::<Node>() + 32)
            + size_of_val(&*self.basic_blocks)
            + self.views.len() * 128
    }

    /// One more than the highest [`BlockId::index`].
    #[inline]
    pub(crate) fn block_count(&self) -> usize {
        self.nodes.len() * 2
    }

    #[inline]
    pub(super) fn node_at(&mut self, view: CodeView, pointer: u64) -> NodeId {
        if self.views.get(self.latest_view.0 as usize).is_none_or(|latest| latest.0 != view) {
            self.select_view(view);
        }
        self.intern(self.latest_view, pointer)
    }

    fn select_view(&mut self, view: CodeView) {
        self.latest_view = *self.view_ids.entry(view).or_insert_with(|| {
            self.views.push((view, self.shared.as_ref().and_then(|shared| shared.number_of(view))));
            ViewId(self.views.len() as u32 - 1)
        });
    }

    /// The node that a branch from `node` to `pointer` leads to.
    #[inline]
    pub(super) fn target_node(&mut self, node: NodeId, pointer: u64) -> NodeId {
        self.intern(self.nodes[node.index()].view, pointer)
    }

    #[inline]
    fn intern(&mut self, view: ViewId, pointer: u64) -> NodeId {
        let id = self.recent.get(self.recent_place(pointer)).copied().unwrap_or(NodeId::UNKNOWN);
        match self.nodes.get(id.index()) {
            Some(node) if node.pointer == pointer && node.view == view => id,
            _ => self.search(view, pointer),
        }
    }

    #[inline]
    fn recent_place(&self, pointer: u64) -> usize {
        (pointer >> 2 ^ pointer >> 14) as usize & self.recent.len().wrapping_sub(1)
    }

    fn search(&mut self, view: ViewId, pointer: u64) -> NodeId {
        let id = self.find_or_add(view, pointer);
        if self.recent.len() < (2 * self.nodes.len()).min(MOST_RECENT) {
            self.recent = vec![NodeId::UNKNOWN; (8 * self.nodes.len()).next_power_of_two().min(MOST_RECENT)];
        }
        let place = self.recent_place(pointer);
        self.recent[place] = id;
        id
    }

    #[inline]
    fn find_or_add(&mut self, view: ViewId, pointer: u64) -> NodeId {
        let hash = self.hasher.hash_one((pointer, view));
        let is_wanted = |id: &NodeId| {
            let node = &self.nodes[id.index()];
            node.pointer == pointer && node.view == view
        };
        self.by_pointer.find(hash, is_wanted).copied().unwrap_or_else(|| self.add(hash, view, pointer))
    }

    fn add(&mut self, hash: u64, view: ViewId, pointer: u64) -> NodeId {
        let id = NodeId::new(self.nodes.len());
        self.push(Links::default(), Node { pointer, view, basic_block: 0, reached_by: None });
        let rehash = |id: &NodeId| {
            let node = &self.nodes[id.index()];
            self.hasher.hash_one((node.pointer, node.view))
        };
        self.by_pointer.insert_unique(hash, id, rehash);
        id
    }

    fn push(&mut self, links: Links, node: Node) {
        reserve(&mut self.links, 1);
        reserve(&mut self.nodes, 1);
        self.links.push(links);
        self.nodes.push(node);
    }

    /// The block in which the indirect branch of `node` leads to `target`.
    #[inline]
    pub(super) fn block_to(&mut self, node: NodeId, target: NodeId) -> BlockId {
        match self.nodes.get(target.index()).and_then(|target| target.reached_by) {
            Some((branch, copy)) if branch == node => BlockId::new(NodeId::new(copy.get() as usize), true),
            _ => self.find_block_to(node, target),
        }
    }

    fn find_block_to(&mut self, node: NodeId, target: NodeId) -> BlockId {
        let new = NodeId::new(self.nodes.len());
        let copy = *self.copy_by_target.entry((node, target)).or_insert(new);
        if copy == new {
            let mut links = self.links[node.index()];
            links.next[1] = target;
            self.push(links, self.nodes[node.index()]);
        }
        if let Some(target) = self.nodes.get_mut(target.index()) {
            target.reached_by = NonZeroU32::new(copy.index() as u32).map(|copy| (node, copy));
        }
        BlockId::new(copy, true)
    }

    /// The successors of a node that has been read and ends in a direct conditional jump.
    #[inline]
    pub(super) fn conditional_successors(&self, node: NodeId) -> Option<&[NodeId; 2]> {
        self.links.get(node.index()).filter(|links| links.is_conditional).map(|links| &links.next)
    }

    /// Gives the node's successors and exit, having read its code if that has not been done. A failure is not
    /// cached, since the code may yet be supplied.
    #[inline]
    pub(super) fn visit(
        &mut self,
        node: NodeId,
        code: &mut dyn Code,
        rules: &dyn Rules,
    ) -> Result<([NodeId; 2], Exit), GapCause> {
        match self.links[node.index()] {
            Links { next, exit: Some(exit), .. } => Ok((next, exit)),
            _ => self.read(node, code, rules),
        }
    }

    #[cold]
    fn read(
        &mut self,
        id: NodeId,
        code: &mut dyn Code,
        rules: &dyn Rules,
    ) -> Result<([NodeId; 2], Exit), GapCause> {
        self.nodes[id.index()].basic_block = self.store_basic_block(id, code, rules)?;
        let basic_block = self.basic_block(id);
        let exit = basic_block.exit;
        // What follows an unconditional jump or a return mostly never runs, so no node is made for it.
        let falls_through = match basic_block.effect {
            Effect::Branch { conditional, .. } => conditional || exit.pushes,
            _ => true,
        };
        let view = self.nodes[id.index()].view;
        let not_taken =
            if falls_through { self.find_or_add(view, basic_block.successor_pointer(false)) } else { id };
        let taken = match basic_block.target() {
            Some(_) => self.find_or_add(view, basic_block.successor_pointer(true)),
            None => not_taken,
        };
        let next = [not_taken, taken];
        let is_conditional = !exit.pushes
            && matches!(exit.needs, Needs::Outcome | Needs::Waypoint { conditional: true, indirect: false });
        self.links[id.index()] = Links { next, exit: Some(exit), is_conditional };
        Ok((next, exit))
    }

    /// Gives the value for [`Node::basic_block`].
    fn store_basic_block(
        &mut self,
        id: NodeId,
        code: &mut dyn Code,
        rules: &dyn Rules,
    ) -> Result<u32, GapCause> {
        let (Node { pointer, view, .. }, start) = (self.nodes[id.index()], self.empty_block(id));
        let mut read = || BasicBlock::read(start, code, rules).map(|basic_block| basic_block.pack());
        if let (Some(shared), (_, Some(view))) = (&self.shared, self.views[view.0 as usize])
            && let Some(index) = shared.find_or_read((view, pointer), &mut read)?
        {
            return Ok(index | SHARED);
        }
        reserve(&mut self.basic_blocks, 1);
        self.basic_blocks.push(read()?);
        Ok(self.basic_blocks.len() as u32 - 1)
    }

    /// Where the node starts, in which code and instruction set.
    #[inline]
    pub(super) fn empty_block(&self, node: NodeId) -> Block {
        let view = self.view(node);
        let (address, isa) = pointee(self.pointer(node), view.isa);
        Block::empty(address, isa, view.code)
    }

    /// The node must have been visited.
    #[inline]
    pub(super) fn basic_block(&self, node: NodeId) -> BasicBlock {
        let packed = match (self.nodes[node.index()].basic_block, &self.shared) {
            (index @ SHARED.., Some(shared)) => shared.basic_block(index - SHARED),
            (index, _) => &self.basic_blocks[index as usize],
        };
        packed.unpack(self.empty_block(node))
    }

    #[inline]
    pub(super) fn view(&self, node: NodeId) -> &CodeView {
        &self.views[self.nodes[node.index()].view.0 as usize].0
    }

    #[inline]
    pub(super) fn pointer(&self, node: NodeId) -> u64 {
        self.nodes[node.index()].pointer
    }

    /// Whether the trace says anything of the block's branch.
    #[inline]
    pub(super) fn is_traced(&self, id: BlockId) -> bool {
        self.links[id.node().index()].exit.is_some_and(|exit| exit.needs != Needs::Nothing)
    }

    #[inline]
    pub(crate) fn block(&self, id: BlockId) -> Block {
        let basic_block = self.basic_block(id.node());
        let next = self.links[id.node().index()].next[usize::from(id.is_taken())];
        let isa = basic_block.instructions.isa();
        let to = self.nodes.get(next.index()).map(|next| pointee(next.pointer, isa).0);
        basic_block.executed(id.is_taken(), to)
    }
}
