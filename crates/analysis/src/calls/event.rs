//! What is reported of calls.

use unspool_flow::Thread;

use crate::functions::Function;
use crate::stacks::{Ending, Entrance, Moment, Untraced, Weight};

/// A change in the stack of a thread, or a mark on its way.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallEvent<'a> {
    /// What happens.
    pub kind: CallEventKind<'a>,
    /// Numbers the threads and tasks from 0, with a stream standing in for a thread that is unknown.
    pub track: usize,
    /// Numbers from 1 the stacks that are parked and resumed: fibers, goroutines and the tasks of an RTOS. Each has a
    /// track of its own, whichever threads run it.
    pub task: Option<usize>,
    /// The thread, if it is known.
    pub thread: Option<Thread>,
    /// The name of the thread; or, if that is unknown and there are several streams, of the stream.
    pub thread_name: Option<&'a str>,
    /// When.
    pub now: Moment,
    /// How many frames are around it.
    pub depth: usize,
    /// The [`Call::id`] of the innermost of those.
    pub parent_id: Option<u64>,
    /// If it stands for several, by [`CallFilter::fold`](crate::CallFilter::fold). A frame then enters with the
    /// first, and leaves with the last.
    pub folded: Option<&'a Folded>,
}

/// The sums of calls, untraced spans or writes that are reported as one.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Folded {
    /// How many they are.
    pub count: u64,
    /// What they cost together.
    pub weight: Weight,
    /// The duration of the longest: in time, or else in instructions.
    pub longest: u64,
}

/// What a [`CallEvent`] reports. Each frame that enters also leaves, and the frames of a track nest.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum CallEventKind<'a> {
    /// A frame begins.
    Enter(Call<'a>),
    /// It ends.
    Leave(Call<'a>, Ending),
    /// Flow was lost, for the cause with this [name](unspool_flow::GapCause::name). All frames have left.
    Gap(&'static str),
    /// The program wrote this value into the trace, with `ptwrite` or `trcit`.
    Write(u64),
    /// So much time passes in the innermost frame with nothing traced.
    Untraced(Untraced, u64),
}

/// A frame.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    /// Numbers the frames from 1, in the order in which they begin.
    pub id: u64,
    /// What runs in it.
    pub function: &'a Function,
    /// Its place among [`Calls::functions`](crate::Calls::functions).
    pub function_index: usize,
    /// How it began.
    pub entrance: Entrance,
    /// When.
    pub start: Moment,
    /// The place of its call instruction among [`Calls::call_sites`](crate::Calls::call_sites), if it began by one.
    pub site: Option<usize>,
}
