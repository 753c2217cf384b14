//! Rebuilds call stacks. A trace has no stack pointer, so this is inference from branches.
//!
//! 1. [`steps`] reduces the flow of a job to what can change a stack, and gives each step its time.
//! 2. [`local`] plays the steps that need no more than the job itself, such as a call and its return. Every other step
//!    is a *barrier*.
//! 3. [`index`] does that for all jobs in parallel, keeping only the barriers and the frames that are open at them. One
//!    thread then settles each barrier, and may look ahead to do so.
//! 4. [`replay`] decodes any job again, from its true stack and with the barriers settled, and tells an [`Observer`].
//!    [`in_order`] does so in the order of time. With [`legs`], most of that is done in the first pass instead. An
//!    [`excerpt`] plays any part, whatever is selected.

mod chains;
mod excerpt;
mod frame;
mod in_order;
mod index;
mod legs;
mod local;
mod player;
mod positions;
mod replay;
mod seek;
mod steps;
mod track;
mod weight;

use unspool_flow::Isa;
use unspool_input::Stream;
use unspool_recording::Recording;

pub use excerpt::Watch;
pub(crate) use excerpt::{Excerpt, Seats};
pub use frame::{Ending, Entrance, Untraced};
pub(crate) use frame::{Frame, NodeId, Origin};
pub(crate) use index::{FirstPass, Index};
#[cfg(feature = "sums")]
pub(crate) use index::{JobsDraft, Renumber};
#[cfg(test)]
pub(crate) use legs::SKETCH_BYTES;
pub(crate) use legs::{LegObserver, STAND_IN};
pub(crate) use positions::Positions;
pub(crate) use seek::StackAt;
pub(crate) use steps::CallInstruction;
pub(crate) use track::{Mark, Observer, Resumed, Span, Track};
pub use weight::{Moment, Weight};

/// What stacks are to hold besides functions and instruction counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct StackOptions {
    /// A frame for each inlined function, from DWARF.
    pub inlined: bool,
    /// Time and cycles, where the trace has any.
    pub time: bool,
    /// The instruction of each call, for [`Call::site`](crate::Call::site).
    pub call_sites: bool,
    /// In a [`CallTree`](crate::CallTree), threads of one name share their stacks, and have no ids. That saves room for
    /// many threads or recordings.
    pub threads_by_name: bool,
}

/// Whether it is Arm trace with no sideband, so that only flow can tell what switches stacks.
fn is_firmware(recording: &Recording) -> bool {
    let has_t32 = |stream: &Stream| stream.trace_protocol().instruction_sets().contains(&Isa::T32);
    recording.timeline().threads().next().is_none() && recording.streams().iter().any(has_t32)
}
