//! What a picture is asked for by, and what it holds.

use std::ops::Range;

use super::call::CallPlace;
use crate::stacks::Untraced;

/// A part of the axis, and how finely it is to be seen.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct View {
    /// The part.
    pub span: Range<f64>,
    /// What is shorter than about this is merged with its neighbours. Below 1, what happens within one unit of time is
    /// spread over that by its instruction counts.
    pub grain: f64,
    /// The [numbers](crate::TrackInfo::number) of the tracks that are wanted, if not all.
    pub tracks: Option<Vec<usize>>,
    /// The depths whose calls are wanted.
    pub depths: Range<usize>,
    /// The most bytes of trace that may be decoded. The grain is made as coarse as that takes.
    pub budget: u64,
}

impl View {
    /// Of all tracks and depths, whatever that costs.
    pub fn new(span: Range<f64>, grain: f64) -> View {
        View { span, grain, tracks: None, depths: 0..usize::MAX, budget: u64::MAX }
    }
}

/// What a [`View`] shows. Each row is in order, and none is empty.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Picture {
    /// The true grain, which is a power of two.
    pub grain: f64,
    /// Whether the budget has made that coarser than it would be.
    pub is_coarse: bool,
    /// Each with the number of its track.
    pub rows: Vec<(usize, Lane, Vec<Bar>)>,
    /// The runs in each stream, by its index.
    pub streams: Vec<(usize, Vec<Bar>)>,
    /// By track, if the trace counts cycles.
    pub ipc: Vec<(usize, Vec<IpcBar>)>,
}

/// What a row of a track holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Lane {
    /// The frames that have so many around them.
    Calls(usize),
    /// Untraced time; with no timing, where others ran.
    Untraced,
    /// Values that the program wrote into the trace.
    Writes,
    /// Interrupts and exceptions, whether or not their handlers were traced.
    Interrupts,
    /// The places at which flow was lost.
    Gaps,
    /// The times for which the track stayed in one stream. Each begins with a switch, or with the end of a gap.
    Runs,
}

/// One thing in a row, or all those that are shorter than the grain and start in the same stretch of that length.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Bar {
    /// From the start of the first to the end of the last.
    pub span: Range<f64>,
    /// How many they are.
    pub count: u64,
    /// Where the longest lies.
    pub longest: Range<f64>,
    /// How long that one is, in whole units. With no timing, a call counts only the instructions of its own track.
    pub duration: u64,
    /// What that one is.
    pub subject: Subject,
}

/// A thing in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// A frame, with the place of its function among [`Explorer::functions`](crate::Explorer::functions).
    Call(usize, CallPlace),
    /// Untraced time.
    Untraced(Untraced),
    /// A value that the program wrote.
    Write(u64),
    /// An interrupt or an exception.
    Interrupt,
    /// A gap, with the [name](unspool_flow::GapCause::name) of its cause.
    Gap(&'static str),
    /// A run.
    Run {
        /// The number of its track.
        track: usize,
        /// The index of its stream.
        stream: usize,
    },
}

/// What a track did between two calls or returns, or between several that are closer than the grain.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IpcBar {
    /// From the first to the last.
    pub span: Range<f64>,
    /// The instructions.
    pub instructions: u64,
    /// The cycles that those took.
    pub cycles: u64,
}
