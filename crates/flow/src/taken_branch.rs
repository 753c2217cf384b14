//! Every way in which flow leaves the sequence of instructions, as one kind of row.

use crate::block::Block;
use crate::code::CodeId;
use crate::event::{Event, EventKind};

/// A taken branch, an interrupt, or the start of tracing: what perf calls a branch sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TakenBranch {
    /// The name used in listings: `jcc`, `interrupt`, `enable`, or a [`BranchKind::name`](crate::BranchKind::name).
    pub kind: &'static str,
    /// The code that the addresses refer to.
    pub code: CodeId,
    /// The branch, or the instruction that was interrupted.
    pub from: Option<u64>,
    /// Where flow went.
    pub to: Option<u64>,
}

impl TakenBranch {
    /// The branch that ends a block, if it was taken.
    pub fn of_block(block: &Block) -> Option<TakenBranch> {
        let branch = block.branch().filter(|branch| branch.taken)?;
        Some(TakenBranch { kind: branch.name(), code: block.code(), from: Some(branch.from), to: branch.to })
    }

    /// What an event does to flow, if no instruction accounts for that.
    pub fn of_event(event: &Event) -> Option<TakenBranch> {
        let (kind, from, to) = match event.kind {
            EventKind::Enable => ("enable", None, event.address),
            EventKind::AsyncBranch { to } | EventKind::Disable { to, asynchronous: true } => {
                ("interrupt", event.address, to)
            }
            _ => return None,
        };
        Some(TakenBranch { kind, code: event.code, from, to })
    }
}
