//! A frame, and the ways in which it begins and ends.

use super::chains::ChainId;
use super::weight::Moment;
use crate::functions::{FunctionId, Position, Role, Site};

/// How a frame began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Entrance {
    /// By a call, perhaps through a stub.
    Call,
    /// By a jump from its parent.
    TailCall,
    /// By an interrupt, a fault or a system call.
    Exception,
    /// With no call while tracing was off, as a signal handler does. This is inferred.
    Handler,
    /// As the first function of a new stack, such as a fiber's.
    Task,
    /// At the entry of a function that is inlined into its parent.
    Inlined,
    /// Further on in such a function, whose code the compiler has mixed with other code.
    Continued,
    /// Unseen, before the trace began, in a gap or while tracing was off. The frame is inferred from code that ran in it.
    Unseen,
}

impl Entrance {
    /// The name used in listings.
    pub fn name(self) -> &'static str {
        match self {
            Entrance::Call => "call",
            Entrance::TailCall => "tail-call",
            Entrance::Exception => "exception",
            Entrance::Handler => "handler",
            Entrance::Task => "task",
            Entrance::Inlined => "inlined",
            Entrance::Continued => "continued",
            Entrance::Unseen => "unseen",
        }
    }

    /// Whether the trace does not show it.
    pub fn is_inferred(self) -> bool {
        matches!(self, Entrance::Handler | Entrance::Unseen)
    }
}

/// How a frame ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    /// By a return, its own or its tail call's.
    Return,
    /// By a jump to a function that took its place, as with a stub.
    Jump,
    /// Flow went on in a caller, as after `longjmp` or an exception.
    Unwind,
    /// Unseen: a gap began.
    Gap,
    /// Unseen: flow went on in another stack and never came back, or this one grew too deep.
    Lost,
    /// Unseen: it returned while tracing was off.
    Untraced,
    /// Unseen: the trace ended.
    End,
}

impl Ending {
    /// The name used in listings.
    pub fn name(self) -> &'static str {
        match self {
            Ending::Return => "return",
            Ending::Jump => "jump",
            Ending::Unwind => "unwind",
            Ending::Gap => "gap",
            Ending::Lost => "lost",
            Ending::Untraced => "untraced",
            Ending::End => "end",
        }
    }

    /// Whether the function may have run on.
    pub fn is_unseen(self) -> bool {
        !matches!(self, Ending::Return | Ending::Jump | Ending::Unwind)
    }
}

/// Why time passed in a frame while none of its stack's instructions were traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Untraced {
    /// A system call, an interrupt or a fault led into a kernel that is not traced.
    Kernel,
    /// The thread was off its CPU for some of the time, asleep or preempted.
    SwitchedOut,
    /// The recorder stopped the trace, or flow left its address filters.
    Paused,
    /// The thread ran another fiber, goroutine or task.
    Parked,
}

impl Untraced {
    /// The name used in listings.
    pub fn name(self) -> &'static str {
        match self {
            Untraced::Kernel => "kernel",
            Untraced::SwitchedOut => "switched-out",
            Untraced::Paused => "paused",
            Untraced::Parked => "parked",
        }
    }
}

/// Why the callers of a stack's outermost frame are unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The trace, the program or the task began.
    #[default]
    Start,
    Gap,
    Lost,
}

/// The place of a frame in the index. Frames that begin and end between two barriers have none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct NodeId(pub(super) u32);

impl NodeId {
    pub(super) const NONE: NodeId = NodeId(u32::MAX);

    /// Its place among the nodes, which is past the last for a frame that has none.
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a function shares with those that it tail-calls or has inlined, since one return ends them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Link {
    pub(super) return_to: Option<u64>,
    /// How the first of them began.
    pub(super) entrance: Entrance,
}

impl Link {
    /// That of an outermost frame.
    pub(super) const UNKNOWN: Link = Link { return_to: None, entrance: Entrance::Unseen };

    /// A system call that a signal has interrupted may start again.
    pub(super) fn returns_to(self, address: u64) -> bool {
        match (self.return_to, self.entrance) {
            (Some(expected), Entrance::Handler) => resumes(expected, address),
            (expected, _) => expected == Some(address),
        }
    }
}

/// Whether flow at `address` takes up what was stopped before `expected`. A system call that starts again does so up to
/// 4 bytes earlier.
pub(super) fn resumes(expected: u64, address: u64) -> bool {
    expected.wrapping_sub(address) <= 4
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Frame {
    pub(crate) function: FunctionId,
    pub(crate) entrance: Entrance,
    pub(crate) start: Moment,
    pub(crate) node: NodeId,
    /// The inlined calls that lead to it from the frame that is not inlined.
    pub(crate) chain: ChainId,
    /// How many those are.
    pub(crate) inlined_depth: u8,
    /// The [`Site::region`] and the role of the frame that is not inlined.
    pub(super) region: FunctionId,
    pub(super) role: Role,
    pub(super) link: Link,
    /// How many frames beneath it have the same link.
    pub(super) link_depth: u16,
}

impl Frame {
    /// The first frame of a link.
    #[inline]
    pub(super) fn new(site: Site, link: Link, entrance: Entrance, start: Moment) -> Frame {
        Frame {
            function: site.function,
            entrance,
            start,
            node: NodeId::NONE,
            chain: ChainId::EMPTY,
            inlined_depth: 0,
            region: site.region,
            role: site.role,
            link,
            link_depth: 0,
        }
    }

    /// The same as the next frame of the link of `parent`.
    #[inline]
    pub(super) fn linked_to(self, parent: &Frame) -> Frame {
        Frame { link: parent.link, link_depth: parent.link_depth + 1, ..self }
    }

    /// The address in its caller that it returns to, and whether an exception stopped the caller before that.
    pub(crate) fn return_address(&self) -> Option<(u64, bool)> {
        let address = self.link.return_to.filter(|_| self.link_depth == 0)?;
        Some((address, self.link.entrance != Entrance::Call))
    }

    /// Some place in its function.
    pub(super) fn site(&self) -> Site {
        Site { function: self.function, region: self.region, position: Position::Inside, role: self.role }
    }

    /// Whether it is a retpoline or a return thunk, which stands for one branch and is no call.
    #[inline]
    pub(crate) fn is_thunk(&self) -> bool {
        self.role == Role::Thunk && self.entrance != Entrance::Unseen
    }

    /// Whether the trace shows its function to be entered.
    #[inline]
    pub(crate) fn is_call(&self) -> bool {
        !matches!(self.entrance, Entrance::Unseen | Entrance::Continued) && self.role != Role::Thunk
    }
}

/// How many frames a return address is looked for in.
pub(super) const SEARCH_DEPTH: usize = 256;

/// The innermost links of some frames, each with the place of its first frame, innermost first.
pub(super) fn links(frames: &[Frame]) -> impl Iterator<Item = (usize, Link)> {
    let firsts = frames.iter().enumerate().rev().filter(|(_, frame)| frame.link_depth == 0);
    firsts.map(|(place, frame)| (place, frame.link)).take(SEARCH_DEPTH)
}

/// Linux keeps to the upper half of the address space.
pub(super) fn is_kernel(address: u64) -> bool {
    (address as i64) < 0
}
