//! Points in the life of a stack, and what lies between two.

use std::ops::{Add, AddAssign, Sub};

/// What something cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Weight {
    /// Instructions, exactly.
    pub instructions: u64,
    /// Time in the recording's [`TimeUnit`](unspool_recording::TimeUnit), or 0 without timing.
    pub time: u64,
    /// The core's cycles while tracing was on, or 0 if the trace counts none.
    pub cycles: u64,
}

impl Weight {
    /// Sums that wrap can be negative for a while.
    #[inline(always)]
    pub(crate) fn wrapping_add(&mut self, other: Weight) {
        self.instructions = self.instructions.wrapping_add(other.instructions);
        self.time = self.time.wrapping_add(other.time);
        self.cycles = self.cycles.wrapping_add(other.cycles);
    }

    #[inline(always)]
    pub(crate) fn wrapping_sub(&mut self, other: Weight) {
        self.instructions = self.instructions.wrapping_sub(other.instructions);
        self.time = self.time.wrapping_sub(other.time);
        self.cycles = self.cycles.wrapping_sub(other.cycles);
    }

    #[cfg(feature = "sums")]
    pub(crate) fn saturating_add(&mut self, other: Weight) {
        self.instructions = self.instructions.saturating_add(other.instructions);
        self.time = self.time.saturating_add(other.time);
        self.cycles = self.cycles.saturating_add(other.cycles);
    }

    /// Instructions per cycle, if there are any cycles.
    pub fn ipc(self) -> Option<f64> {
        (self.cycles > 0).then(|| self.instructions as f64 / self.cycles as f64)
    }
}

impl Add for Weight {
    type Output = Weight;

    #[inline]
    fn add(self, other: Weight) -> Weight {
        Weight {
            instructions: self.instructions + other.instructions,
            time: self.time.saturating_add(other.time),
            cycles: self.cycles.saturating_add(other.cycles),
        }
    }
}

impl AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, other: Weight) {
        *self = *self + other;
    }
}

impl Sub for Weight {
    type Output = Weight;

    #[inline]
    fn sub(self, other: Weight) -> Weight {
        Weight {
            instructions: self.instructions.saturating_sub(other.instructions),
            time: self.time.saturating_sub(other.time),
            cycles: self.cycles.saturating_sub(other.cycles),
        }
    }
}

/// A point in the life of a thread or a task. It is the same whatever is selected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Moment {
    /// How many instructions it has run in the recording. A task counts on from the thread that started it.
    pub instructions: u64,
    /// The time, interpolated between the trace's stamps by instruction count; 0 without timing.
    pub time: u64,
    /// The latest of those stamps, by which a [`Selection`](unspool_recording::Selection) goes.
    pub stamp: u64,
    /// How many cycles its instructions have taken, interpolated likewise.
    pub cycles: u64,
}

impl Moment {
    #[inline(always)]
    fn weight(self) -> Weight {
        Weight { instructions: self.instructions, time: self.time, cycles: self.cycles }
    }

    /// The same as `self - other`, but negative if `other` is later.
    #[inline(always)]
    pub(crate) fn wrapping_since(self, other: Moment) -> Weight {
        let mut weight = self.weight();
        weight.wrapping_sub(other.weight());
        weight
    }
}

/// The time is elapsed time, traced or not.
impl Sub for Moment {
    type Output = Weight;

    #[inline]
    fn sub(self, earlier: Moment) -> Weight {
        self.weight() - earlier.weight()
    }
}

/// Turns the moments of a job, which count from its start, into those of a stack.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Offset {
    instructions: u64,
    cycles: u64,
    /// The clocks of two CPUs can differ a little, and a stack's time never goes back.
    least_time: u64,
}

impl Offset {
    /// For a stack that was left at `left`, and goes on at the moment `in_job`.
    pub(super) fn new(left: Moment, in_job: Moment) -> Offset {
        Offset {
            instructions: left.instructions.wrapping_sub(in_job.instructions),
            cycles: left.cycles.wrapping_sub(in_job.cycles),
            least_time: left.time,
        }
    }

    /// Whether it changes a time of the job.
    pub(super) fn delays(self, time: u64) -> bool {
        time < self.least_time
    }

    #[inline]
    pub(super) fn apply(self, in_job: Moment) -> Moment {
        Moment {
            instructions: in_job.instructions.wrapping_add(self.instructions),
            time: in_job.time.max(self.least_time),
            stamp: in_job.stamp,
            cycles: in_job.cycles.wrapping_add(self.cycles),
        }
    }
}
