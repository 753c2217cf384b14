//! What the index holds: the frames that span barriers, and what each barrier does.

use std::ops::Range;

use crate::stacks::frame::{Ending, Frame, NodeId, Origin, Untraced};
use crate::stacks::weight::Moment;

/// A frame that is open at some barrier.
#[derive(Clone, Copy, Debug)]
pub(in crate::stacks) struct Node {
    /// `None` for the caller of a stack's outermost frame, until a return shows it.
    pub(in crate::stacks) frame: Option<Frame>,
    pub(in crate::stacks) parent: NodeId,
    /// The address of the return that showed it, if one did.
    pub(in crate::stacks) revealed_at: Option<u64>,
    pub(in crate::stacks) end: Moment,
    pub(in crate::stacks) ending: Ending,
}

/// The life of one stack, from its first frame to its last.
#[derive(Clone, Copy, Debug)]
pub(in crate::stacks) struct StackInfo {
    pub(in crate::stacks) origin: Origin,
    /// Its number among the tasks, if it was ever parked and resumed, or if firmware switched to it.
    pub(in crate::stacks) task: Option<usize>,
    /// The outermost of its frames that is known.
    pub(super) root: NodeId,
}

/// A stack as it was left, from which play can go on.
#[derive(Clone, Copy, Debug)]
pub(in crate::stacks) struct Checkpoint {
    /// Its innermost frame, unless it has none.
    pub(in crate::stacks) top: NodeId,
    pub(in crate::stacks) stack: u32,
    pub(in crate::stacks) left: Moment,
    /// Why time passes until it goes on, unless flow runs straight on.
    pub(in crate::stacks) pause: Option<Untraced>,
    /// Whether it was left on a selected thread and CPU.
    pub(in crate::stacks) was_selected: bool,
    /// The frames before this one have run outside those.
    pub(in crate::stacks) whole_from: NodeId,
}

/// One change of the stack at a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::stacks) enum Edit {
    /// The stack ends before the stop that this start of tracing within the stay ends, so that time is nobody's.
    SkipStop(u32),
    /// The frames that have no node get this one and those after it.
    Number(NodeId),
    Leave(Ending),
    Enter(NodeId),
    /// All frames end.
    End(Ending),
    /// The stack is put aside, for a later [`Edit::Load`].
    Park,
    /// Play goes on from the checkpoint with this index.
    Load(u32),
    /// The barrier has no more edits.
    Done,
}

/// What one thread does in one job without leaving the CPU.
#[derive(Clone, Debug)]
pub(in crate::stacks) struct Stay {
    pub(in crate::stacks) job: u32,
    pub(in crate::stacks) owner: u32,
    pub(in crate::stacks) checkpoint: u32,
    /// Where its edits start.
    pub(in crate::stacks) edits: u32,
    /// Whether its thread and CPU are selected.
    pub(in crate::stacks) is_selected: bool,
    /// The time of its first step.
    pub(in crate::stacks) begin: u64,
    /// From the start of the earliest untraced span that it ends, to past its own end.
    pub(in crate::stacks) times: Range<u64>,
    /// Its instructions, among those of its job.
    pub(in crate::stacks) instructions: Range<u64>,
}

#[derive(Debug, Default)]
pub(in crate::stacks) struct Tables {
    pub(in crate::stacks) nodes: Vec<Node>,
    pub(in crate::stacks) stacks: Vec<StackInfo>,
    pub(in crate::stacks) checkpoints: Vec<Checkpoint>,
    pub(in crate::stacks) edits: Vec<Edit>,
}

impl Tables {
    pub(in crate::stacks) fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id.0 as usize)
    }

    /// The frames from the outermost that is known to `top`.
    pub(in crate::stacks) fn load(&self, top: NodeId, frames: &mut Vec<Frame>) {
        frames.clear();
        let nodes = std::iter::successors(self.node(top), |node| self.node(node.parent));
        frames.extend(nodes.map_while(|node| node.frame));
        frames.reverse();
    }

    pub(super) fn add_node(&mut self, frame: Option<Frame>, parent: NodeId) -> NodeId {
        let node = NodeId(self.nodes.len() as u32);
        let frame = frame.map(|frame| Frame { node, ..frame });
        self.nodes.push(Node {
            frame,
            parent,
            revealed_at: None,
            end: Moment::default(),
            ending: Ending::End,
        });
        node
    }

    pub(super) fn end_node(&mut self, id: NodeId, end: Moment, ending: Ending) {
        let node = &mut self.nodes[id.0 as usize];
        node.end = end;
        node.ending = ending;
    }

    pub(super) fn add_checkpoint(&mut self, checkpoint: Checkpoint) -> u32 {
        self.checkpoints.push(checkpoint);
        self.checkpoints.len() as u32 - 1
    }
}
