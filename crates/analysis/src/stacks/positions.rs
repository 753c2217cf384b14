//! Stamps for a trace that has no timing: the instructions of all selected stays, counted in order from 1.

use std::ops::Range;

use super::frame::NodeId;
use super::index::Index;
use super::steps::{Action, Step};
use super::weight::Moment;

#[derive(Debug)]
pub(crate) struct Positions {
    /// By stay: the stamp of its first step.
    firsts: Vec<u64>,
}

impl Positions {
    /// Also clears the stamps that the index has, so that those lie in no window.
    pub(crate) fn of(index: &mut Index<'_>) -> Positions {
        let mut firsts = vec![0; index.stays.len()];
        let mut next = 1;
        for &number in &index.order {
            let stay = &index.stays[number];
            firsts[number] = next;
            next += u64::from(stay.is_selected) * (stay.instructions.end - stay.instructions.start);
        }
        index.tables.checkpoints.iter_mut().for_each(|checkpoint| checkpoint.left.stamp = 0);
        Positions { firsts }
    }

    /// Gives a frame that spans stays the stamps of its start and its end.
    pub(crate) fn stamp_node(index: &mut Index<'_>, node: NodeId, stamps: Range<u64>) {
        let node = &mut index.tables.nodes[node.index()];
        node.frame.iter_mut().for_each(|frame| frame.start.stamp = stamps.start);
        node.end.stamp = stamps.end;
    }

    /// From the stamp of a stay's first step to past that of its last.
    pub(super) fn of_stay(&self, index: &Index<'_>, stay: usize) -> Range<u64> {
        let Range { start, end } = index.stays[stay].instructions;
        self.firsts[stay]..self.firsts[stay] + (end - start) + 1
    }
}

/// Stamps the steps of one job, and adds those for the edges of a window.
pub(super) struct Stamper<'a> {
    firsts: std::slice::Iter<'a, u64>,
    edges: [u64; 2],
    last: Moment,
}

impl<'a> Stamper<'a> {
    pub(super) fn new(positions: &'a Positions, first_stay: usize, window: Option<&Range<u64>>) -> Self {
        let edges = window.map_or([0; 2], |window| [window.start, window.end]);
        Stamper { firsts: positions.firsts[first_stay..].iter(), edges, last: Moment::default() }
    }

    pub(super) fn push(&mut self, mut step: Step, steps: &mut Vec<Step>) {
        if let Action::Begin(_) | Action::BeginNext = step.action {
            self.last = Moment { stamp: self.firsts.next().copied().unwrap_or_default(), ..step.at };
        }
        let last = self.last;
        let ran = step.at.instructions.saturating_sub(last.instructions);
        step.at.stamp = last.stamp + ran;
        for stamp in self.edges.into_iter().filter(|&edge| last.stamp < edge && edge <= step.at.stamp) {
            let part = stamp - last.stamp;
            let cycles = u128::from((step.at - last).cycles) * u128::from(part) / u128::from(ran);
            let (instructions, cycles) = (last.instructions + part, last.cycles + cycles as u64);
            steps.push(Step {
                action: Action::WindowEdge,
                at: Moment { instructions, cycles, stamp, ..step.at },
            });
        }
        self.last = step.at;
        steps.push(step);
    }
}
