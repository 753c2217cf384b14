//! Distinct stacks, within limits of depth and number.

use foldhash::HashMap;

use crate::functions::{FunctionId, Functions};
use crate::stacks::Weight;

/// In a deeper stack, only the innermost frame follows these.
pub(super) const MAX_DEPTH: u32 = 512;
/// Further stacks keep only their innermost frame.
pub(super) const MAX_NODES: usize = 1 << 21;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stored {
    pub(super) parent: u32,
    /// The children of the root are threads, and have their numbers here.
    pub(super) function: FunctionId,
    /// Last time, the node that was entered next after this one was entered, and after it was left.
    pub(super) followers: [u32; 2],
    pub(super) weight: Weight,
}

#[derive(Debug)]
pub(super) struct Trie {
    /// Each after its parent.
    pub(super) nodes: Vec<Stored>,
    depths: Vec<u32>,
    children: HashMap<(u32, FunctionId), u32>,
    /// What stands for frames that are left out.
    pub(super) truncated: FunctionId,
    pub(super) is_too_deep: bool,
    pub(super) is_full: bool,
}

/// A node, and how it was reached.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub(super) node: u32,
    /// The node that was entered or left last, and which of its followers that selects.
    latest: (u32, usize),
}

impl Cursor {
    pub(super) fn at(node: u32) -> Cursor {
        Cursor { node, latest: (node, 0) }
    }

    #[inline(always)]
    pub(super) fn ascend_to(&mut self, parent: u32) {
        *self = Cursor { node: parent, latest: (self.node, 1) };
    }
}

impl Trie {
    pub(super) const ROOT: u32 = 0;

    pub(super) fn new(truncated: FunctionId) -> Trie {
        Trie {
            nodes: vec![Stored::default()],
            depths: vec![0],
            children: HashMap::default(),
            truncated,
            is_too_deep: false,
            is_full: false,
        }
    }

    pub(super) fn child(&mut self, parent: u32, function: FunctionId) -> u32 {
        *self.children.entry((parent, function)).or_insert_with(|| {
            self.depths.push(self.depths[parent as usize] + 1);
            self.nodes.push(Stored { parent, function, ..Stored::default() });
            self.nodes.len() as u32 - 1
        })
    }

    /// Moves to the child for a function, which `find` gives if it must be searched for.
    #[inline(always)]
    pub(super) fn descend(
        &mut self,
        cursor: &mut Cursor,
        function: FunctionId,
        find: impl FnOnce(&mut Trie, u32, FunctionId) -> u32,
    ) {
        // Calls mostly come in the order that they came in before, which spares hashing.
        let (latest, follower) = cursor.latest;
        let mut child = self.nodes[latest as usize].followers[follower];
        let guessed = &self.nodes[child as usize];
        if (guessed.parent, guessed.function) != (cursor.node, function) || child == Trie::ROOT {
            child = find(self, cursor.node, function);
            self.nodes[latest as usize].followers[follower] = child;
        }
        *cursor = Cursor::at(child);
    }

    /// As [`Trie::child`], within the limits. With no room, the function goes just below the node of its `thread`.
    pub(super) fn bounded_child(&mut self, parent: u32, function: FunctionId, thread: u32) -> u32 {
        if let Some(&child) = self.children.get(&(parent, function)) {
            return child;
        }
        let depth = self.depths[parent as usize];
        self.is_full |= self.nodes.len() >= MAX_NODES;
        self.is_too_deep |= depth >= MAX_DEPTH;
        let parent = if self.nodes.len() >= MAX_NODES {
            self.child(thread, self.truncated)
        } else if depth == MAX_DEPTH && function != self.truncated {
            self.child(parent, self.truncated)
        } else if depth > MAX_DEPTH + 1 {
            self.nodes[parent as usize].parent
        } else {
            parent
        };
        self.child(parent, function)
    }

    /// The stacks that hold a chosen function, each from the outermost such frame on.
    pub(super) fn calls_of(&self, is_chosen: &[bool]) -> Trie {
        let mut kept = Trie::new(self.truncated);
        // For each node, its place there or else that of its thread, and whether it is kept.
        let mut places = vec![(Trie::ROOT, false)];
        for node in &self.nodes[1..] {
            let (parent, is_inside) = places[node.parent as usize];
            places.push(if node.parent == Trie::ROOT {
                (kept.child(Trie::ROOT, node.function), false)
            } else if is_inside || is_chosen[node.function as usize] {
                let place = kept.child(parent, node.function);
                kept.nodes[place as usize].weight += node.weight;
                (place, true)
            } else {
                (parent, false)
            });
        }
        kept
    }

    /// Adds the stacks of `other`, in an order that depends on them alone. `number` gives those of its threads here.
    pub(super) fn graft(&mut self, other: &Trie, number: impl Fn(u32) -> u32, functions: &Functions) {
        self.is_full |= other.is_full;
        self.is_too_deep |= other.is_too_deep;
        let mut by_name: Vec<usize> = (0..functions.as_slice().len()).collect();
        by_name.sort_by_key(|&id| &functions.as_slice()[id]);
        let mut ranks = vec![0; by_name.len()];
        (0..).zip(by_name).for_each(|(rank, id)| ranks[id] = rank);

        let mut order: Vec<u32> = (1..other.nodes.len() as u32).collect();
        order.sort_unstable_by_key(|&node| other.depths[node as usize]);
        // For each node of the other, its place here and that of its thread.
        let mut places = vec![(Trie::ROOT, Trie::ROOT); other.nodes.len()];
        let mut visits = vec![0; other.nodes.len()];
        let mut visited = 0;
        for level in order.chunk_by_mut(|&a, &b| other.depths[a as usize] == other.depths[b as usize]) {
            level.sort_by_cached_key(|&node| {
                let Stored { parent, function, .. } = other.nodes[node as usize];
                (
                    visits[parent as usize],
                    if parent == Trie::ROOT { function } else { ranks[function as usize] },
                )
            });
            for &node in &*level {
                let Stored { parent, function, weight, .. } = other.nodes[node as usize];
                let (place, thread) = places[parent as usize];
                places[node as usize] = if parent == Trie::ROOT {
                    let thread = self.child(Trie::ROOT, number(function));
                    (thread, thread)
                } else {
                    (self.bounded_child(place, function, thread), thread)
                };
                self.nodes[places[node as usize].0 as usize].weight += weight;
                visited += 1;
                visits[node as usize] = visited;
            }
        }
    }
}
