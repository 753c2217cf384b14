//! Comparisons: of two recordings, and of two calls in one.

mod calls;
mod flow;
mod functions;
mod stacks;

pub(crate) use calls::compare;
pub use calls::{CallDiff, ComparedCalls, NothingToCompare};
pub use flow::{FlowDiff, FlowOptions, FlowOutcome, ThreadDiff, ThreadSide};
pub use functions::{FunctionChange, ProfileDiff};
pub use stacks::{StackChange, StackCost, StackDiff};
