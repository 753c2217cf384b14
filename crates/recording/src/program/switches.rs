//! Places a CPU's context switches in its trace.
//!
//! The kernel writes the record of a switch out shortly before `__switch_to`, and that of the switch in after it. A
//! decoder's time is only a lower bound, so near those records it asks before each block, and the next thread starts
//! at `__switch_to`. Without the kernel's symbols it starts at its record.

use unspool_flow::Place;
use unspool_input::{Fragment, Resolution, Stream};
use unspool_sideband::Running;

use super::Program;

/// Follows one decoder through the schedule of its CPU.
pub(super) struct Switches<'a> {
    program: &'a Program,
    stream: &'a Stream,
    fragment: &'a Fragment,
    /// The time slice of the thread that runs.
    slice: Option<Running>,
    /// The start of the last slice that was entered at `__switch_to`. The decoder's time may not have reached it.
    entered: u64,
    /// The time at which that was, until flow has moved on.
    entering_at: Option<u64>,
}

impl<'a> Switches<'a> {
    pub(super) fn new(program: &'a Program, stream: &'a Stream, fragment: &'a Fragment) -> Switches<'a> {
        Switches { program, stream, fragment, slice: None, entered: 0, entering_at: None }
    }

    /// All that an answer depends on besides the place.
    pub(super) fn state(&self) -> (Option<Running>, u64, Option<u64>) {
        (self.slice, self.entered, self.entering_at)
    }

    /// Whether `place` is one of those in the kernel whose address makes no difference.
    pub(super) fn is_anywhere(&self, place: &Place) -> bool {
        self.stream.traces_kernel()
            && place.continues
            && place.address.is_some_and(|address| (address as i64) < 0)
            && place.address != self.program.switch_address()
    }

    /// The time slice that `place` belongs to, and the time from which to ask again.
    pub(super) fn locate(&mut self, cpu: u32, time: u64, place: &Place) -> (Running, u64) {
        let switch_to = if self.stream.traces_kernel() { self.program.switch_address() } else { None };
        if place.address != switch_to {
            self.entering_at = None;
        }
        let in_kernel = place.address.map_or(self.stream.is_cpu_wide(), |address| (address as i64) < 0);
        // The driver's NMI stops and starts the trace, and can come in the middle of a switch.
        let is_same_flow = place.continues || self.stream.is_cpu_wide();
        let followed = match self.slice {
            Some(slice) if is_same_flow && in_kernel && switch_to.is_some() => {
                self.follow(cpu, slice, time, place.address == switch_to)
            }
            _ => None,
        };
        let (slice, until) = match followed {
            Some(slice) => (slice, slice.until),
            None => self.look_up(cpu, time.max(self.entered), place.continues),
        };
        self.slice = Some(slice);
        (slice, if switch_to.is_some() { self.earliest_reading(until) } else { until })
    }

    /// Kernel flow keeps its thread up to `__switch_to`. `None` if that must have been missed.
    fn follow(&mut self, cpu: u32, slice: Running, time: u64, is_at_switch: bool) -> Option<Running> {
        if time < self.earliest_reading(slice.until) {
            return Some(slice);
        }
        let next = self.slice_from(cpu, slice.until);
        if next.thread.is_none() || slice.records_lost || time > self.latest_reading(next.since) {
            return None;
        }
        if !is_at_switch || self.entering_at == Some(time) {
            return Some(slice);
        }
        self.entered = next.since;
        self.entering_at = Some(time);
        Some(next)
    }

    /// By time alone. Flow that starts between two time slices belongs to the later, since its time is a lower bound.
    fn look_up(&self, cpu: u32, time: u64, continues: bool) -> (Running, u64) {
        let running = self.program.timeline.running(cpu, time);
        let next = self.slice_from(cpu, time);
        let is_between = running.thread.is_none() && !running.records_lost;
        match self.slice {
            Some(slice) if is_between && (continues || next.thread.is_none() && !next.records_lost) => {
                (slice, running.until)
            }
            _ => (next, next.until),
        }
    }

    /// The time slice at `time`, or the one after if `time` is between two.
    fn slice_from(&self, cpu: u32, time: u64) -> Running {
        let running = self.program.timeline.running(cpu, time);
        if running.thread.is_some() || running.records_lost || running.until == u64::MAX {
            return running;
        }
        self.program.timeline.running(cpu, running.until)
    }

    /// The earliest that a decoder's clock can show when it is `time`.
    fn earliest_reading(&self, time: u64) -> u64 {
        match self.stream.resolution() {
            _ if time == u64::MAX => time,
            Resolution::Period(period) => time.saturating_sub(period),
            Resolution::NextTimestamp => {
                let stamps = self.program.timestamps(self.stream, self.fragment);
                stamps[..stamps.partition_point(|&stamp| stamp <= time)].last().copied().unwrap_or(time)
            }
        }
    }

    /// The latest that it can show while the decoder walks what ran before `time`. A TNT packet can follow a timing
    /// packet that is younger than its branches.
    fn latest_reading(&self, time: u64) -> u64 {
        match self.stream.resolution() {
            Resolution::Period(period) => time.saturating_add(period),
            Resolution::NextTimestamp => time,
        }
    }
}
