//! What flow does to a stack.

use unspool_flow::Thread;

use crate::functions::Site;
use crate::stacks::chains::ChainId;
use crate::stacks::frame::Untraced;
use crate::stacks::weight::Moment;

/// Something that may change the stack. All instructions since the step before ran in the innermost frame.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(in crate::stacks) struct Step {
    pub(in crate::stacks) action: Action,
    /// Instructions and cycles count from the start of the job.
    pub(in crate::stacks) at: Moment,
}

/// The inlined calls that an instruction lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(in crate::stacks) struct Inlining {
    pub(in crate::stacks) chain: ChainId,
    /// A bit for each that is entered at this instruction, with the outermost lowest.
    pub(in crate::stacks) entries: u32,
}

/// What is known of the instruction that flow comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(in crate::stacks) struct Target {
    pub(in crate::stacks) site: Site,
    pub(in crate::stacks) inlining: Inlining,
}

/// How a branch moves flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(in crate::stacks) enum Transfer {
    Call,
    /// A call from a block that loads the stack pointer.
    StackCall,
    /// A system call or a trap.
    Trap,
    /// A direct jump, or running on into the next symbol.
    Jump,
    IndirectJump,
    /// An indirect jump from a block that loads the stack pointer.
    StackJump,
    Return,
    /// A return from a block that loads the stack pointer from memory.
    StackReturn,
    /// A return from an exception or a system call.
    FarReturn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(in crate::stacks) enum Action {
    /// A *stay* begins: what one thread does in one job without leaving the CPU or its stack.
    Begin(Option<Thread>),
    /// The same, for the thread of the stay that has just ended.
    BeginNext,
    /// It ends. Flow is about to reach `next`, or has stopped for a reason, if either is known.
    End {
        next: Option<u64>,
        stop: Option<Untraced>,
    },
    /// A branch. The address is the one to return to after a call or a trap, and otherwise that of the target.
    Branch(Transfer, Target, u64),
    /// A branch whose target is that of the next [`Action::Land`], and the address after it.
    Leave(Transfer, u64),
    /// The next instruction, where the previous one does not tell.
    Land(Target, u64),
    /// An exception comes before the instruction at the address.
    Suspend(Target, u64),
    /// Its handler starts.
    Handle(Target),
    ExceptionReturn,
    /// Firmware loads a task's stack pointer, so the coming return may be to another task that waits at the same place.
    LoadStack,
    /// Tracing stops.
    Disable,
    /// It starts again. No traced instruction ran in the time since the step before.
    Enable(Untraced),
    /// A transaction is undone.
    Abort,
    /// What follows has nothing to do with the stack so far.
    Forget,
    /// The next instruction is in other inlined calls of the same function, or is the entry of one.
    Inlined(Inlining),
    /// Flow is lost; the text names the cause.
    Gap {
        /// No sum shows it.
        #[cfg_attr(feature = "sums", serde(skip))]
        cause: &'static str,
        is_in_code: bool,
        loses_packets: bool,
    },
    Write(u64),
    /// The stamp enters or leaves the selected time.
    WindowEdge,
}

impl Action {
    /// Whether it can change the frames, or what their next change means.
    #[inline]
    pub(in crate::stacks) fn is_for_stack(&self) -> bool {
        !matches!(
            self,
            Action::Begin(_) | Action::BeginNext | Action::Enable(_) | Action::Write(_) | Action::WindowEdge
        )
    }

    /// Where flow is after it, if it says.
    pub(in crate::stacks) fn landing(&self) -> Option<Target> {
        match *self {
            Action::Branch(_, target, _) | Action::Land(target, _) => Some(target),
            _ => None,
        }
    }
}
