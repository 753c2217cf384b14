//! Collects the steps of a job into stays, and charges time where it was spent.

use std::ops::Range;

use unspool_flow::{Stamp, Thread, Time};
use unspool_input::{Stream, ThreadSource};
use unspool_recording::{Job, Recording};

use super::clock::{Clock, TimeUse};
use super::digests::{Branches, Packed, Store};
use super::pending::{Pending, Steps};
use super::step::{Action, Transfer};
use crate::stacks::frame::Untraced;

/// What a job keeps from turn to turn.
pub(super) struct Stepper<'a> {
    recording: &'a Recording,
    job: Job<'a>,
    pub(super) timing: TimeUse,
    stamps_next_branch: bool,
    pub(super) window: Option<Range<u64>>,
    steps: Pending,
    /// How many instructions have run, and how many of the steps come before that point.
    position: u64,
    count: usize,
    /// The next instruction, or `None` if the next block must say where flow is.
    pub(super) next: Option<u64>,
    thread: Option<Thread>,
    is_in_stay: bool,
    /// Whether an exception or a system call came after the last instruction.
    pub(super) is_suspended: bool,
    /// Set while no instructions are traced.
    stop: Option<Stop>,
    /// The latest time that the decoder has reported. It is never interpolated.
    stamp: Clock,
    pub(super) first_time: Option<u64>,
    time: Clock,
    cycles: Clock,
    /// The cycles that passed while tracing was off.
    stopped_cycles: u64,
    due: Option<Due>,
    /// The step at which tracing started again, while the time of that is yet to come.
    unstamped_start: Option<usize>,
}

/// The readings since the last branch that took trace. The last is that of the next such branch.
#[derive(Clone, Copy)]
struct Due {
    first: Time,
    last: Time,
    /// The instruction count at which they were reported.
    position: u64,
}

struct Stop {
    reason: Untraced,
    time: u64,
    stamp: u64,
    /// Whether the trace has given a time since.
    has_stamp: bool,
}

impl<'a> Stepper<'a> {
    pub(super) fn new(recording: &'a Recording, job: Job<'a>, timing: TimeUse) -> Stepper<'a> {
        let first_time = if timing == TimeUse::None { None } else { job.start_time() };
        let stamp = first_time.unwrap_or(0);
        let mut time = Clock::at(stamp);
        time.is_running = first_time.is_some() && timing == TimeUse::Interpolated;
        Stepper {
            recording,
            job,
            timing,
            stamps_next_branch: job.stream().trace_protocol().stamps_next_branch(),
            window: recording.selection().time.clone(),
            steps: Pending::default(),
            position: 0,
            count: 0,
            next: None,
            thread: None,
            is_in_stay: false,
            is_suspended: false,
            stop: Some(Stop { reason: Untraced::Paused, time: stamp, stamp, has_stamp: true }),
            stamp: Clock::at(stamp),
            first_time,
            time,
            cycles: Clock::default(),
            stopped_cycles: 0,
            due: None,
            unstamped_start: None,
        }
    }

    /// How many steps it holds.
    pub(super) fn len(&self) -> usize {
        self.count
    }

    /// Gives up the steps whose moments are final.
    pub(super) fn drain<T>(&mut self, store: &Store, consume: impl FnOnce(Steps<'_>) -> T) -> T {
        let count = self.time.settled(&self.steps.placed).min(self.cycles.settled(&self.steps.placed));
        self.stamp.fill(count);
        let clocks = [&mut self.time, &mut self.cycles, &mut self.stamp];
        let result =
            consume(self.steps.first(count, clocks.each_ref().map(|clock| &clock.values[..]), store));
        self.steps.forget(count);
        clocks.into_iter().for_each(|clock| _ = clock.values.drain(..count));
        self.count -= count;
        self.unstamped_start = self.unstamped_start.and_then(|index| index.checked_sub(count));
        result
    }

    /// Copies what the steps that it holds need of a store.
    pub(super) fn do_without(&mut self, store: &Store) {
        self.steps.keep_actions(store.actions());
    }

    /// The job has ended.
    pub(super) fn finish(&mut self) {
        self.read_due();
        if let Some(end) = self.job.end_time()
            && self.timing == TimeUse::Interpolated
            && self.stop.is_none()
        {
            self.read_time(end);
        }
        self.end_stay();
        self.time.hold(self.position, self.count);
        self.cycles.hold(self.position, self.count);
    }

    pub(super) fn push(&mut self, action: Action) {
        self.steps.push(action, self.position);
        self.count += 1;
    }

    /// Makes a step for something that is no branch.
    pub(super) fn push_event(&mut self, action: Action) {
        self.start();
        self.read_due();
        self.push(action);
    }

    /// Something is traced, so a stay must have begun and time must run.
    pub(super) fn start(&mut self) {
        if let Some(stop) = &self.stop {
            let (reason, has_stamp) = (stop.reason, stop.has_stamp);
            if self.may_have_moved(stop.time) {
                self.end_stay();
            }
            self.stop = None;
            if !has_stamp && !self.stamps_next_branch {
                self.unstamped_start = Some(self.count);
            }
            if self.is_in_stay {
                self.push(Action::Enable(reason));
            }
        }
        if !self.is_in_stay {
            self.is_in_stay = true;
            self.push(Action::Begin(self.thread));
        }
    }

    /// Whether the thread can have run in another stream since a time.
    fn may_have_moved(&self, since: u64) -> bool {
        let stream = self.job.stream();
        was_switched_out(self.recording, stream, since..self.time.value).unwrap_or_else(|| {
            self.thread.is_some() && stream.tid().is_none() && self.recording.streams().len() > 1
        })
    }

    fn end_stay(&mut self) {
        if !std::mem::take(&mut self.is_in_stay) {
            return;
        }
        if let Some(stop) = &self.stop {
            // The stay has ended when tracing stopped.
            self.time.hold(self.position, self.count);
            self.time.values.push(stop.time);
            self.stamp.fill(self.count);
            self.stamp.values.push(stop.stamp);
        }
        let next = self.next.take();
        self.push(Action::End { next, stop: self.stop.as_ref().map(|stop| stop.reason) });
    }

    /// Whether the stream and the latest stamp are selected.
    pub(super) fn is_in_window(&self) -> bool {
        self.recording.is_selected(self.job.stream())
            && self.window.as_ref().is_none_or(|window| window.contains(&self.stamp.value))
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stop.is_some()
    }

    pub(super) fn switch_to(&mut self, thread: Option<Thread>) {
        if thread != self.thread {
            self.end_stay();
            self.thread = thread;
            self.next = None;
        }
    }

    pub(super) fn disable(&mut self) {
        self.push_event(Action::Disable);
        let is_in_kernel = self.is_suspended && !self.job.stream().traces_kernel();
        self.stop(if is_in_kernel { Untraced::Kernel } else { Untraced::Paused });
    }

    pub(super) fn gap(&mut self, gap: Action) {
        // A reading that is due can be from the far end of the gap.
        let due = self.due.take();
        self.push_event(gap);
        self.stop(Untraced::Paused);
        if let Some(Due { last: time, .. }) = due {
            self.stamp.set(self.time.value, self.count);
            self.report(time);
        }
    }

    fn stop(&mut self, reason: Untraced) {
        self.stop = Some(Stop { reason, time: self.time.value, stamp: self.stamp.value, has_stamp: false });
        self.next = None;
    }

    /// Whether the stamp enters or leaves the selected time on its way to `time`.
    #[inline]
    pub(super) fn has_window_edge_before(&self, time: Time) -> bool {
        self.window.as_ref().zip(time.ticks).is_some_and(|(window, ticks)| {
            [window.start, window.end].iter().any(|&edge| (self.stamp.value < edge) != (ticks < edge))
        })
    }

    pub(super) fn report(&mut self, time: Time) {
        let is_new = time.ticks.is_some_and(|ticks| ticks != self.stamp.value || self.first_time.is_none());
        let earlier_stamp = self.stamp.value;
        self.note_stamp(time);
        let stamp = self.stamp.value;
        if let Some(stop) = self.stop.as_mut().filter(|_| self.timing != TimeUse::Stamps) {
            self.stopped_cycles = time.cycles.saturating_sub(self.cycles.value);
            if is_new {
                stop.has_stamp = true;
                self.unstamped_start = None;
                self.time.hold(self.position, self.count);
                self.time.read(stamp, self.position, &self.steps.placed, self.count);
            }
            return;
        }
        if self.is_in_stay
            && self.stop.is_none()
            && self
                .window
                .as_ref()
                .is_some_and(|window| window.contains(&earlier_stamp) != window.contains(&stamp))
        {
            self.push(Action::WindowEdge);
        }
        self.note_reading(time);
    }

    #[inline(always)]
    fn note_stamp(&mut self, time: Time) {
        self.stamp.set(time.ticks.unwrap_or(self.stamp.value), self.count);
        self.first_time = self.first_time.or(time.ticks);
        if self.timing == TimeUse::Stamps {
            self.time.set(self.time.value.max(self.stamp.value), self.count);
        }
    }

    #[inline(always)]
    fn note_reading(&mut self, time: Time) {
        if self.timing == TimeUse::Stamps {
            return;
        } else if !self.stamps_next_branch {
            return self.read(time);
        }
        let first = Due { first: time, last: time, position: self.position };
        self.due.get_or_insert(first).last = time;
    }

    pub(super) fn read_due(&mut self) {
        let Some(due) = self.due.take() else { return };
        // Of several readings between two branches, the first comes before the instructions between them have ended.
        if due.first != due.last {
            let steps = &self.steps.placed[..self.count];
            let count =
                steps.iter().rposition(|step| step.position <= due.position).map_or(0, |last| last + 1);
            let cycles = due.first.cycles.saturating_sub(self.stopped_cycles);
            self.time.read_earlier(due.first.ticks.unwrap_or(0), due.position, steps, count);
            self.cycles.read_earlier(cycles, due.position, steps, count);
        }
        self.read(due.last);
    }

    /// The same at a halt, which is where the time since the last reading has passed.
    fn read_due_at_halt(&mut self) {
        if let Some(due) = self.due.take() {
            self.time.hold(self.position, self.count);
            self.read(due.last);
        }
    }

    /// The counters have these values after the instructions so far.
    #[inline(always)]
    fn read(&mut self, time: Time) {
        if let Some(ticks) = time.ticks
            && (ticks > self.time.value || !self.time.is_running)
        {
            self.read_time(ticks);
        }
        let cycles = time.cycles.saturating_sub(self.stopped_cycles);
        if cycles > self.cycles.value {
            self.cycles.read(cycles, self.position, &self.steps.placed, self.count);
        }
    }

    #[inline(always)]
    fn read_time(&mut self, ticks: u64) {
        // Arm gives the time at which tracing starts after the fact, and nothing tells how long the stop took of it.
        if let Some(start) = self.unstamped_start.take()
            && start >= self.time.settled(&self.steps.placed[..self.count])
        {
            self.time.set(self.time.value.max(ticks), start);
            self.time.hold(self.position, self.count);
        }
        self.time.read(ticks, self.position, &self.steps.placed, self.count);
    }

    /// Adds a block, after which flow goes on at `next` if the block's digest says so.
    pub(super) fn add_block(&mut self, block: Packed, next: Option<u64>, store: &Store) {
        let end = self.steps.push_pieces(&[block], self.position, store);
        // The reading that is due belongs to the first halt or branch that takes trace.
        if block.until_halt > 0 {
            self.run_to(self.position + u64::from(block.until_halt));
            self.read_due_at_halt();
        } else if block.branches > 0 && self.due.is_some() {
            self.run_to(end);
            self.read_due();
        }
        (self.position, self.count) = (end, self.steps.placed.len());
        self.next = next.filter(|_| block.has_next);
        self.is_suspended = self.next.is_none()
            && matches!(self.steps.last_action(store), Some(Action::Leave(Transfer::Trap, _)));
    }

    /// The same for pieces that neither halt nor lose their way, with the stamps after their first branch. No edge of
    /// the selected time lies among those.
    #[inline]
    pub(super) fn add_pieces(&mut self, pieces: &[Packed], mut stamps: &[Stamp], store: &Store) {
        let mut branches = Branches::new(pieces, self.position, store);
        let end = self.steps.push_pieces(pieces, self.position, store);
        if self.due.is_some() {
            self.run_to(branches.position_of(0));
            self.read_due();
        }
        while let Some(stamp) = stamps.split_off_first() {
            let before = branches.position_of(stamp.branches - 1);
            self.run_to(before + 1);
            self.position = before;
            self.note_stamp(stamp.time);
            let is_last = stamps.first().is_none_or(|next| next.branches != stamp.branches);
            // A shortcut for what follows it: one reading between two branches.
            if is_last
                && self.due.is_none()
                && self.timing == TimeUse::Interpolated
                && self.stamps_next_branch
            {
                self.run_to(branches.position_of(stamp.branches));
                self.read(stamp.time);
                continue;
            }
            self.note_reading(stamp.time);
            if is_last {
                self.run_to(branches.position_of(stamp.branches));
                self.read_due();
            }
        }
        (self.position, self.count) = (end, self.steps.placed.len());
        self.is_suspended = false;
    }

    /// Goes on to an instruction count, with the steps before it.
    #[inline(always)]
    fn run_to(&mut self, position: u64) {
        self.count = self.steps.count_before(position, self.count);
        self.position = position;
    }
}

/// Whether a CPU changed threads between two times, if the sideband can tell.
pub(in crate::stacks) fn was_switched_out(
    recording: &Recording,
    stream: &Stream,
    times: Range<u64>,
) -> Option<bool> {
    let (ThreadSource::Cpu(cpu), Some(_)) = (stream.thread_source(), stream.sideband_clock()) else {
        return None;
    };
    Some(recording.timeline().running(cpu, times.end).since > times.start)
}
