//! The numbers of a track's rows, and what the label and the detail of a thing in each mean.

use crate::stacks::Untraced;

/// Frames beyond so many have no row.
pub(super) const MAX_DEPTH: usize = 512;

/// The label is a place in [`REASONS`].
pub(super) const UNTRACED: usize = 0;
/// The detail is the value.
pub(super) const WRITES: usize = 1;
pub(super) const INTERRUPTS: usize = 2;
/// The label is a place among the causes that the backdrop has.
pub(super) const GAPS: usize = 3;
/// The label is the track, and the detail is the stream.
pub(super) const RUNS: usize = 4;
/// The same, in the one row that a stream has.
pub(super) const STREAM: usize = 5;
/// This one has the outermost frames. The label is the function, and the detail is the position at the start.
pub(super) const CALLS: usize = 6;

pub(super) const REASONS: [Untraced; 4] =
    [Untraced::Kernel, Untraced::SwitchedOut, Untraced::Paused, Untraced::Parked];

pub(super) fn label_of(reason: Untraced) -> u32 {
    match reason {
        Untraced::Kernel => 0,
        Untraced::SwitchedOut => 1,
        Untraced::Paused => 2,
        Untraced::Parked => 3,
    }
}
