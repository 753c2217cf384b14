//! Answers drawn from decoded flow, alike for every protocol.

#[cfg(feature = "disassembly")]
mod annotate;
mod backtrace;
mod block_costs;
mod call_graph;
mod call_groups;
mod calls;
mod coverage;
mod diff;
#[cfg(feature = "sums")]
mod draft;
mod execution;
mod explore;
mod functions;
mod hot_lines;
mod place;
mod profile;
mod samples;
mod slowest;
mod sources;
mod spread;
mod stacks;
#[cfg(feature = "sums")]
mod sum;
mod timing;
mod tree;
mod whole_calls;

#[cfg(feature = "disassembly")]
pub use annotate::{
    AnnotatedFunction, AnnotatedInstruction, AnnotatedLine, Annotations, BranchCounts, Loop, TargetCount,
};
pub use backtrace::{Backtrace, BacktraceFrame, Backtraces};
pub use call_graph::{CallEdge, CallGraph};
pub use calls::{Call, CallEvent, CallEventKind, CallFilter, CallReport, CallSite, Calls, Folded};
pub use coverage::{BranchCoverage, Coverage, FileCoverage, FunctionCoverage};
pub use diff::{
    CallDiff, ComparedCalls, FlowDiff, FlowOptions, FlowOutcome, FunctionChange, NothingToCompare,
    ProfileDiff, StackChange, StackCost, StackDiff, ThreadDiff, ThreadSide,
};
#[cfg(feature = "sums")]
pub use draft::Draft;
pub use execution::{ExecutedBinary, Execution, Exit, FileBlock};
pub use explore::{
    Bar, CallPlace, DurationBin, Durations, ExploredCall, Explorer, IpcBar, Lane, Picture, Subject,
    TrackInfo, View,
};
#[cfg(feature = "disassembly")]
pub use explore::{CallStep, CallSteps, RanInstruction};
pub use functions::{
    Function, FunctionsAt, InlinedFunction, NoSuchFunction, distinct_names, functions_at, functions_in,
    select_functions, short_name,
};
pub use hot_lines::{LineCost, LineOptions, LineProfile};
pub use place::CodePlace;
pub use profile::{FunctionCost, ModuleCost, Profile};
pub use slowest::{SlowCall, SlowestCalls};
pub use sources::{SourceMap, SourceTexts};
pub use spread::Spread;
pub use stacks::{Ending, Entrance, Moment, StackOptions, Untraced, Watch, Weight};
#[cfg(feature = "sums")]
pub use sum::{Reopen, Sum};
pub use tree::{CallTree, Node};
