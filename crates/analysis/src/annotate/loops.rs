//! Finds the natural loops among the edges that ran. A backward jump need not close a loop, and a loop need not end in one.

use unspool_flow::BranchKind;

use super::{AnnotatedInstruction, Loop};

/// How often one instruction of a function jumped to another, by their places in its listing.
#[derive(Clone, Copy)]
pub(super) struct Jump {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) count: u64,
}

/// The instructions that ran, with edges as `(other instruction, count)`.
struct Graph {
    successors: Vec<Vec<(usize, u64)>>,
    predecessors: Vec<Vec<(usize, u64)>>,
    /// How often each is seen to be left, for any place.
    departures: Vec<u64>,
}

pub(super) fn find(instructions: &[AnnotatedInstruction], jumps: &[Jump]) -> Vec<Loop> {
    let count = |index: usize| instructions[index].own.instructions;
    let graph = Graph::new(instructions, jumps);
    let dominators = Dominators::new(&graph, (0..instructions.len()).filter(|&index| count(index) > 0));
    let mut loops = Vec::new();
    // The header of the last loop that each instruction was found in.
    let mut marks = vec![usize::MAX; instructions.len()];
    for header in 0..instructions.len() {
        let is_inside = |&&(from, _): &&(usize, u64)| dominators.dominates(header, from);
        let back_edges: Vec<_> = graph.predecessors[header].iter().filter(is_inside).collect();
        if back_edges.is_empty() {
            continue;
        }
        let mut body: Vec<_> = back_edges.iter().map(|&&(from, _)| from).collect();
        let mut is_whole = graph.departures[header] == count(header);
        marks[header] = header;
        while let Some(index) = body.pop() {
            if std::mem::replace(&mut marks[index], header) != header {
                let edges =
                    graph.predecessors[index].iter().filter(|it| dominators.have_one_root(it.0, header));
                is_whole &= edges.clone().map(|&(_, count)| count).sum::<u64>() == count(index)
                    && graph.departures[index] == count(index);
                body.extend(edges.map(|&(from, _)| from));
            }
        }
        let entries = count(header).saturating_sub(back_edges.iter().map(|&&(_, count)| count).sum());
        loops.push(Loop {
            header,
            iterations: count(header),
            entries: (is_whole && entries > 0).then_some(entries),
        });
    }
    loops
}

impl Graph {
    fn new(instructions: &[AnnotatedInstruction], jumps: &[Jump]) -> Graph {
        let size = instructions.len();
        let mut graph = Graph {
            successors: vec![Vec::new(); size],
            predecessors: vec![Vec::new(); size],
            departures: vec![0; size],
        };
        jumps.iter().for_each(|&jump| graph.add(jump));
        for (from, instruction) in instructions.iter().enumerate() {
            let (left, stayed) = match &instruction.branch {
                Some(branch) if matches!(branch.kind, BranchKind::Jump | BranchKind::Return) => {
                    (branch.taken, branch.not_taken)
                }
                _ => (0, instruction.own.instructions),
            };
            graph.departures[from] = left;
            let end = instruction.place.shown_address().wrapping_add(instruction.size as u64);
            let Some(next) = instructions.get(from + 1).filter(|next| next.place.shown_address() == end)
            else {
                continue;
            };
            // A call need not return, so only the runs of the next instruction that no jump explains are its edge.
            let jumped: u64 = graph.predecessors[from + 1].iter().map(|&(_, count)| count).sum();
            let count = stayed.min(next.own.instructions.saturating_sub(jumped));
            graph.departures[from] += count;
            graph.add(Jump { from, to: from + 1, count });
        }
        graph
    }

    fn add(&mut self, Jump { from, to, count }: Jump) {
        if count > 0 {
            self.successors[from].push((to, count));
            self.predecessors[to].push((from, count));
        }
    }
}

/// By the iterative method of Cooper, Harvey and Kennedy. Each instruction that no earlier root reaches is a root, as a
/// landing pad is, and edges between the trees of different roots are left out.
struct Dominators {
    roots: Vec<Option<usize>>,
    /// Numbers in postorder, so that a dominator has a higher one.
    numbers: Vec<usize>,
    parents: Vec<Option<usize>>,
}

impl Dominators {
    fn new(graph: &Graph, ran: impl Iterator<Item = usize>) -> Dominators {
        let size = graph.successors.len();
        let mut tree =
            Dominators { roots: vec![None; size], numbers: vec![0; size], parents: vec![None; size] };
        let mut postorder = Vec::new();
        for root in ran {
            if tree.roots[root].is_some() {
                continue;
            }
            (tree.roots[root], tree.parents[root]) = (Some(root), Some(root));
            let mut stack = vec![(root, graph.successors[root].iter())];
            while let Some((index, successors)) = stack.last_mut() {
                if let Some(&(next, _)) = successors.find(|&&(next, _)| tree.roots[next].is_none()) {
                    tree.roots[next] = Some(root);
                    stack.push((next, graph.successors[next].iter()));
                } else {
                    tree.numbers[*index] = postorder.len();
                    postorder.push(*index);
                    stack.pop();
                }
            }
        }
        postorder.retain(|&index| tree.roots[index] != Some(index));
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &index in postorder.iter().rev() {
                let known = graph.predecessors[index].iter().map(|&(from, _)| from);
                let known =
                    known.filter(|&from| tree.parents[from].is_some() && tree.have_one_root(from, index));
                let parent = known.reduce(|one, other| tree.common(one, other));
                has_changed |= std::mem::replace(&mut tree.parents[index], parent) != parent;
            }
        }
        tree
    }

    fn have_one_root(&self, one: usize, other: usize) -> bool {
        self.roots[one].is_some() && self.roots[one] == self.roots[other]
    }

    /// The nearest that dominates two instructions of one root.
    fn common(&self, mut one: usize, mut other: usize) -> usize {
        while one != other {
            let lower = if self.numbers[one] < self.numbers[other] { &mut one } else { &mut other };
            *lower = self.parents[*lower].expect("a dominator is settled before what it dominates");
        }
        one
    }

    fn dominates(&self, header: usize, index: usize) -> bool {
        self.have_one_root(header, index)
            && self.numbers[header] >= self.numbers[index]
            && self.common(header, index) == header
    }
}
