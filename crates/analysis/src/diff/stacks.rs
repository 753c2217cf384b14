//! Two call trees as one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::HashMap;
use unspool_recording::TimeUnit;

use super::functions::pair;
use crate::functions::Function;
use crate::stacks::Weight;
use crate::tree::CallTree;

/// An outline leaves out what changed by less than one part in so many of the largest change.
const FINEST_SHARE: u128 = 100;

/// What each call stack cost on two sides: in two recordings, or in two calls.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StackDiff {
    /// Depth first, with the callees of each in order of name.
    pub stacks: Vec<StackChange>,
    /// What times count, if both sides count the same. Without, stacks are weighed in instructions.
    pub time_unit: Option<TimeUnit>,
}

/// One stack of a [`StackDiff`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StackChange {
    /// Its innermost function, or a marker, as [`Node::function`](crate::Node::function).
    pub function: Function,
    /// The [distinct](crate::distinct_names) name of that.
    pub name: Arc<str>,
    /// The place of the stack without that function.
    pub parent: Option<usize>,
    /// How many callers it has.
    pub depth: usize,
    /// What it cost on the first side.
    pub a: StackCost,
    /// What it cost on the second.
    pub b: StackCost,
}

/// What a stack cost on one side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackCost {
    /// With just this stack.
    pub own: Weight,
    /// With all that it called.
    pub total: Weight,
    /// How often it was entered. Only a comparison of calls counts this.
    pub calls: u64,
}

impl StackDiff {
    /// Compares two trees, with all their threads added up. Functions are paired as in a
    /// [`ProfileDiff`](crate::ProfileDiff).
    #[expect(clippy::mutable_key_type, reason = "what can change in a function is no part of its hash")]
    pub fn between(a: &CallTree, b: &CallTree) -> StackDiff {
        let functions = [a, b].map(|tree| {
            let functions = foldhash::HashSet::from_iter(tree.nodes().map(|node| node.function()));
            Vec::from_iter(functions.into_iter().cloned())
        });
        let pairs = pair(&functions);
        let mut merged = MergedTree::default();
        for (side, tree) in [a, b].into_iter().enumerate() {
            let keyed =
                (0..).zip(&pairs).filter_map(|(key, it)| Some((&functions[side][it.places[side]?], key)));
            let keys: HashMap<_, u32> = keyed.collect();
            let mut places = HashMap::default();
            for node in tree.nodes() {
                let place =
                    merged.child(node.parent().map(|parent| places[&parent.id()]), keys[node.function()]);
                merged.cost(place, side).own += node.weight();
                places.insert(node.id(), place);
            }
        }
        let time_unit = a.time_unit().filter(|&unit| Some(unit) == b.time_unit());
        merged.finish(time_unit, |key| {
            (pairs[key as usize].function.clone(), Arc::clone(&pairs[key as usize].name))
        })
    }

    /// Its time, or else its instructions.
    pub fn weigh(&self, weight: Weight) -> u64 {
        if self.time_unit.is_some() { weight.time } else { weight.instructions }
    }

    /// By how much the stack at a place grew, with all that it called.
    pub fn change(&self, place: usize) -> i128 {
        let StackChange { a, b, .. } = &self.stacks[place];
        i128::from(self.weigh(b.total)) - i128::from(self.weigh(a.total))
    }

    /// The way to the innermost stack that holds over half of the growth of the whole, outermost first. It is empty if the
    /// whole did not grow.
    pub fn cause(&self) -> Vec<usize> {
        let children = self.children();
        let whole: i128 = children[self.stacks.len()].iter().map(|&root| self.change(root)).sum();
        let next = |&place: &usize| {
            let largest =
                children[place].iter().copied().max_by_key(|&child| (self.change(child), Reverse(child)));
            largest.filter(|&child| whole > 0 && 2 * self.change(child) > whole)
        };
        std::iter::successors(next(&self.stacks.len()), next).collect()
    }

    /// At most so many of the stacks that changed the most, with their callers: depth first, and with the callees that
    /// grew the most first. Changes of under 1% of the largest are left out.
    pub fn outline(&self, most: usize) -> Vec<usize> {
        let children = self.children();
        // Changes can cancel out in a caller, so a stack is as notable as the most notable in it.
        let mut sizes: Vec<_> =
            (0..self.stacks.len()).map(|place| self.change(place).unsigned_abs()).collect();
        for (place, stack) in self.stacks.iter().enumerate().rev() {
            stack.parent.inspect(|&parent| sizes[parent] = sizes[parent].max(sizes[place]));
        }
        let least = sizes.iter().max().map_or(0, |largest| largest / FINEST_SHARE).max(1);
        let ranked = |&place: &usize| (sizes[place], Reverse(place));
        let mut candidates: BinaryHeap<_> = children[self.stacks.len()].iter().map(ranked).collect();
        let mut is_shown = vec![false; self.stacks.len()];
        for _ in 0..most {
            let Some((_, Reverse(place))) = candidates.pop() else { break };
            is_shown[place] = true;
            candidates.extend(children[place].iter().map(ranked).filter(|&(size, _)| size >= least));
        }
        let (mut outline, mut pending) = (Vec::new(), vec![self.stacks.len()]);
        while let Some(place) = pending.pop() {
            outline.extend(Some(place).filter(|&place| place < self.stacks.len()));
            let first = pending.len();
            pending.extend(children[place].iter().filter(|&&child| is_shown[child]));
            pending[first..].sort_by_key(|&child| (self.change(child), Reverse(child)));
        }
        outline
    }

    /// The callees of each stack, and then the outermost stacks.
    fn children(&self) -> Vec<Vec<usize>> {
        let mut children = vec![Vec::new(); self.stacks.len() + 1];
        for (place, stack) in self.stacks.iter().enumerate() {
            children[stack.parent.unwrap_or(self.stacks.len())].push(place);
        }
        children
    }
}

/// A [`StackDiff`] in the making, whose functions are numbers.
#[derive(Default)]
pub(super) struct MergedTree {
    /// Each after its parent.
    nodes: Vec<(Edge, [StackCost; 2])>,
    places: HashMap<Edge, u32>,
}

/// A parent and a function.
type Edge = (Option<u32>, u32);

impl MergedTree {
    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn find(&self, parent: Option<u32>, function: u32) -> Option<u32> {
        self.places.get(&(parent, function)).copied()
    }

    pub(super) fn child(&mut self, parent: Option<u32>, function: u32) -> u32 {
        *self.places.entry((parent, function)).or_insert_with_key(|&edge| {
            self.nodes.push((edge, Default::default()));
            self.nodes.len() as u32 - 1
        })
    }

    pub(super) fn cost(&mut self, node: u32, side: usize) -> &mut StackCost {
        &mut self.nodes[node as usize].1[side]
    }

    pub(super) fn functions(&self) -> impl Iterator<Item = u32> {
        self.nodes.iter().map(|&((_, function), _)| function)
    }

    pub(super) fn finish(
        mut self,
        time_unit: Option<TimeUnit>,
        name: impl Fn(u32) -> (Function, Arc<str>),
    ) -> StackDiff {
        let size = self.nodes.len();
        let mut children = vec![Vec::new(); size + 1];
        for node in (0..size).rev() {
            let ((parent, function), costs) = &mut self.nodes[node];
            let totals = costs.each_mut().map(|cost| {
                cost.total += cost.own;
                cost.total
            });
            let (parent, (function, name)) = (parent.map_or(size, |parent| parent as usize), name(*function));
            children[parent].push((name, function, node));
            if let Some((_, costs)) = self.nodes.get_mut(parent) {
                costs.iter_mut().zip(totals).for_each(|(cost, total)| cost.total += total);
            }
        }
        children.iter_mut().for_each(|children| children.sort_unstable_by(|one, other| other.cmp(one)));
        let mut stacks = Vec::<StackChange>::new();
        let mut pending: Vec<_> = children[size].drain(..).map(|root| (root, None)).collect();
        while let Some(((name, function, node), parent)) = pending.pop() {
            pending.extend(children[node].drain(..).map(|child| (child, Some(stacks.len()))));
            let [a, b] = self.nodes[node].1;
            let depth = parent.map_or(0, |parent: usize| stacks[parent].depth + 1);
            stacks.push(StackChange { function, name, parent, depth, a, b });
        }
        StackDiff { stacks, time_unit }
    }
}
