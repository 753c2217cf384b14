//! The stacks of a leg, from the frame at the last barrier up.

use super::trie::{Cursor, MAX_NODES, Trie};
use crate::functions::FunctionId;
use crate::stacks::Weight;

/// The stacks of the legs of a job.
#[derive(Default)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct LegStacks {
    /// Where those of each leg end.
    ends: Vec<u32>,
    stacks: Vec<LegStack>,
}

#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct LegStack {
    /// The number of an earlier stack of the leg, counted from 1; or 0 for the frames beneath the leg's.
    pub(super) parent: u32,
    pub(super) function: FunctionId,
    /// With all that it calls.
    pub(super) total: Weight,
}

impl LegStacks {
    pub(super) fn of_leg(&self, leg: u32) -> &[LegStack] {
        let start = leg.checked_sub(1).map_or(0, |earlier| self.ends[earlier as usize]);
        &self.stacks[start as usize..self.ends[leg as usize] as usize]
    }

    /// Gives up the room that it does not need, and returns how many bytes it takes.
    pub(super) fn finish(&mut self) -> usize {
        self.stacks.shrink_to_fit();
        size_of_val(&*self.stacks) + size_of_val(&*self.ends)
    }
}

#[cfg(feature = "sums")]
impl crate::stacks::Renumber for LegStacks {
    fn renumber(&mut self, new_id: &impl Fn(FunctionId) -> FunctionId) {
        self.stacks.iter_mut().for_each(|stack| stack.function = new_id(stack.function));
    }
}

/// Finds them. All legs share one trie, whose root stands for the frames beneath.
pub(super) struct LegBuilder {
    /// A node's weight is its total in the leg so far.
    trie: Trie,
    pub(super) cursor: Cursor,
    /// The nodes that the leg has had, each after its parent; and by node, its place in that list plus one, or 0.
    entered: Vec<u32>,
    numbers: Vec<u32>,
}

impl LegBuilder {
    pub(super) fn new(truncated: FunctionId) -> LegBuilder {
        let trie = Trie::new(truncated);
        LegBuilder { trie, cursor: Cursor::at(Trie::ROOT), entered: Vec::new(), numbers: vec![0] }
    }

    #[inline(always)]
    pub(super) fn enter(&mut self, function: FunctionId) {
        self.trie.descend(&mut self.cursor, function, Trie::child);
        self.note(self.cursor.node);
    }

    #[inline(always)]
    fn note(&mut self, node: u32) {
        if self.numbers.get(node as usize).is_none_or(|&number| number == 0) {
            self.numbers.resize(self.trie.nodes.len(), 0);
            self.entered.push(node);
            self.numbers[node as usize] = self.entered.len() as u32;
        }
    }

    #[inline(always)]
    pub(super) fn leave(&mut self, total: Weight) {
        let node = &mut self.trie.nodes[self.cursor.node as usize];
        node.weight.wrapping_add(total);
        self.cursor.ascend_to(node.parent);
    }

    /// Adds a frame that is no call on top of a node of the leg.
    pub(super) fn add(&mut self, parent: u32, function: FunctionId, total: Weight) {
        let node = self.trie.child(parent, function);
        self.note(node);
        self.trie.nodes[node as usize].weight.wrapping_add(total);
    }

    /// Moves the leg's stacks to those of the job, and returns its number there. No frame may be open.
    pub(super) fn end(&mut self, job: &mut LegStacks) -> u32 {
        job.stacks.extend(self.entered.iter().map(|&node| {
            let node = &mut self.trie.nodes[node as usize];
            let parent = self.numbers[node.parent as usize];
            LegStack { parent, function: node.function, total: std::mem::take(&mut node.weight) }
        }));
        self.entered.drain(..).for_each(|node| self.numbers[node as usize] = 0);
        if self.trie.nodes.len() > MAX_NODES / 8 {
            *self = LegBuilder::new(self.trie.truncated);
        }
        job.ends.push(job.stacks.len() as u32);
        job.ends.len() as u32 - 1
    }
}
