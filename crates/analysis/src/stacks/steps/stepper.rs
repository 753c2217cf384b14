//! Collects the steps of a job into stays, and charges time where it was spent.

use std::ops::Range;

use unspool_flow::{Stamp, Thread, Time};
use unspool_input::{Stream, ThreadSource};
use unspool_recording::{Job, Recording};

use super::clock::{Clock, TimeUse};
use super::digests::{Packed, Store, Use};
use super::run::Run;
use super::step::{Action, Step, Transfer};
use crate::stacks::frame::Untraced;
use crate::stacks::weight::Moment;

/// What a job keeps from turn to turn.
pub(super) struct Stepper<'a> {
    recording: &'a Recording,
    job: Job<'a>,
    pub(super) timing: TimeUse,
    stamps_next_branch: bool,
    window: Option<Range<u64>>,
    pub(super) steps: Vec<Step>,
    /// How many instructions have run.
    position: u64,
    /// The next instruction, or `None` if the next block must say where flow is.
    pub(super) next: Option<u64>,
    thread: Option<Thread>,
    is_in_stay: bool,
    /// Whether an exception or a system call came after the last instruction.
    pub(super) is_suspended: bool,
    /// Set while no instructions are traced.
    stop: Option<Stop>,
    /// The latest time that the decoder has reported.
    stamp: u64,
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
        let mut time = Clock::default();
        time.value = stamp;
        time.is_running = first_time.is_some() && timing == TimeUse::Interpolated;
        Stepper {
            recording,
            job,
            timing,
            stamps_next_branch: job.stream().trace_protocol().stamps_next_branch(),
            window: recording.selection().time.clone(),
            steps: Vec::new(),
            position: 0,
            next: None,
            thread: None,
            is_in_stay: false,
            is_suspended: false,
            stop: Some(Stop { reason: Untraced::Paused, time: stamp, stamp, has_stamp: true }),
            stamp,
            first_time,
            time,
            cycles: Clock::default(),
            stopped_cycles: 0,
            due: None,
            unstamped_start: None,
        }
    }

    /// Gives up the steps whose moments are final.
    pub(super) fn drain<T>(&mut self, consume: impl FnOnce(&[Step]) -> T) -> T {
        let count = self.time.settled(&self.steps).min(self.cycles.settled(&self.steps));
        let result = consume(&self.steps[..count]);
        self.steps.drain(..count);
        self.time.forget(count);
        self.cycles.forget(count);
        self.unstamped_start = self.unstamped_start.and_then(|index| index.checked_sub(count));
        result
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
        self.time.hold(self.position, self.steps.len());
        self.cycles.hold(self.position, self.steps.len());
    }

    #[inline]
    fn now(&self) -> Moment {
        Moment {
            instructions: self.position,
            time: self.time.value,
            stamp: self.stamp,
            cycles: self.cycles.value,
        }
    }

    pub(super) fn push(&mut self, action: Action) {
        self.steps.push(Step { action, at: self.now() });
    }

    /// Makes the step that says where flow is.
    pub(super) fn land(&mut self, landing: Action) {
        self.start();
        self.push(landing);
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
                self.unstamped_start = Some(self.steps.len());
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
        let mut at = self.now();
        let action = Action::End { next: self.next.take(), stop: self.stop.as_ref().map(|stop| stop.reason) };
        if let Some(stop) = &self.stop {
            at.time = stop.time;
            at.stamp = stop.stamp;
            self.time.hold(self.position, self.steps.len() + 1);
        }
        self.steps.push(Step { action, at });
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
            self.stamp = self.time.value;
            self.report(time);
        }
    }

    fn stop(&mut self, reason: Untraced) {
        self.stop = Some(Stop { reason, time: self.time.value, stamp: self.stamp, has_stamp: false });
        self.next = None;
    }

    pub(super) fn report(&mut self, time: Time) {
        let is_new = time.ticks.is_some_and(|ticks| ticks != self.stamp || self.first_time.is_none());
        let earlier_stamp = self.stamp;
        self.stamp = time.ticks.unwrap_or(self.stamp);
        self.first_time = self.first_time.or(time.ticks);
        if self.timing == TimeUse::Stamps {
            self.time.value = self.time.value.max(self.stamp);
        } else if let Some(stop) = &mut self.stop {
            self.stopped_cycles = time.cycles.saturating_sub(self.cycles.value);
            if is_new {
                stop.has_stamp = true;
                self.unstamped_start = None;
                self.time.hold(self.position, self.steps.len());
                self.time.read(self.stamp, self.position, &mut self.steps, |at| &mut at.time);
            }
            return;
        }
        if self.is_in_stay
            && self.stop.is_none()
            && self
                .window
                .as_ref()
                .is_some_and(|window| window.contains(&earlier_stamp) != window.contains(&self.stamp))
        {
            self.push(Action::WindowEdge);
        }
        if self.timing == TimeUse::Stamps {
            return;
        }
        if !self.stamps_next_branch {
            return self.read(time);
        }
        self.due.get_or_insert(Due { first: time, last: time, position: self.position }).last = time;
    }

    #[inline]
    pub(super) fn read_due(&mut self) {
        let Some(due) = self.due.take() else { return };
        // Of several readings between two branches, the first comes before the instructions between them have ended.
        if due.first != due.last {
            let count = self
                .steps
                .iter()
                .rposition(|step| step.at.instructions <= due.position)
                .map_or(0, |last| last + 1);
            let steps = &mut self.steps;
            let cycles = due.first.cycles.saturating_sub(self.stopped_cycles);
            self.time
                .read_earlier(due.first.ticks.unwrap_or(0), due.position, steps, count, |at| &mut at.time);
            self.cycles.read_earlier(cycles, due.position, steps, count, |at| &mut at.cycles);
        }
        self.read(due.last);
    }

    /// The same at a halt, which is where the time since the last reading has passed.
    fn read_due_at_halt(&mut self) {
        if let Some(due) = self.due.take() {
            self.time.hold(self.position, self.steps.len());
            self.read(due.last);
        }
    }

    /// The counters have these values after the instructions so far.
    fn read(&mut self, time: Time) {
        if let Some(ticks) = time.ticks
            && (ticks > self.time.value || !self.time.is_running)
        {
            self.read_time(ticks);
        }
        let cycles = time.cycles.saturating_sub(self.stopped_cycles);
        if cycles > self.cycles.value {
            self.cycles.read(cycles, self.position, &mut self.steps, |at| &mut at.cycles);
        }
    }

    fn read_time(&mut self, ticks: u64) {
        // Arm gives the time at which tracing starts after the fact, and nothing tells how long the stop took of it.
        if let Some(start) = self.unstamped_start.take()
            && start >= self.time.settled(&self.steps)
        {
            for step in &mut self.steps[start..] {
                step.at.time = step.at.time.max(ticks);
            }
            self.time.hold(self.position, self.steps.len());
        }
        self.time.read(ticks, self.position, &mut self.steps, |at| &mut at.time);
    }

    /// Adds a block, after which flow goes on at `next` if the block's digest says so.
    pub(super) fn add_block(&mut self, block: Packed, next: Option<u64>, store: &Store) {
        let base = self.position;
        let mut uses = store.uses(block);
        // The reading that is due belongs to the first halt or branch that takes trace.
        if block.until_halt > 0 {
            self.run_to(base, block.until_halt.into(), &mut uses, store);
            self.read_due_at_halt();
        } else if block.branches > 0 {
            self.run_to(base, block.instructions.into(), &mut uses, store);
            self.read_due();
        }
        self.push_uses(base, uses, store);
        self.position = base + u64::from(block.instructions);
        self.next = next.filter(|_| block.has_next);
        self.is_suspended = self.next.is_none()
            && matches!(self.steps.last(), Some(Step { action: Action::Leave(Transfer::Trap, _), .. }));
    }

    /// The same for a [plain](Run::is_plain) run, with the stamps that it has placed.
    #[inline]
    pub(super) fn add_run(&mut self, run: &Run, stamps: &[Stamp], next: Option<u64>, store: &Store) {
        let base = self.position;
        let mut uses = run.uses();
        if self.due.is_some()
            && let Some(first) = run.first_branch(store)
        {
            self.run_to(base, first, &mut uses, store);
            self.read_due();
        }
        for (index, (stamp, &(before, after))) in stamps.iter().zip(&run.places).enumerate() {
            self.run_to(base, before + 1, &mut uses, store);
            self.position -= 1;
            self.report(stamp.time);
            if stamps.get(index + 1).is_none_or(|next| next.branches != stamp.branches) {
                self.run_to(base, after, &mut uses, store);
                self.read_due();
            }
        }
        self.push_uses(base, uses, store);
        self.position = base + u64::from(run.instructions);
        self.next = next;
        self.is_suspended = false;
    }

    /// Goes so many instructions past `base`, with the steps before there.
    #[inline(always)]
    fn run_to(&mut self, base: u64, end: u32, uses: &mut &[Use], store: &Store) {
        let now = self.now();
        while let Some((&used, later)) = uses.split_first()
            && used.position < end
        {
            self.steps.push(step_of(used, base, now, store));
            *uses = later;
        }
        self.position = base + u64::from(end);
    }

    #[inline(always)]
    fn push_uses(&mut self, base: u64, uses: &[Use], store: &Store) {
        let now = self.now();
        self.steps.extend(uses.iter().map(|&used| step_of(used, base, now, store)));
    }
}

#[inline(always)]
fn step_of(used: Use, base: u64, now: Moment, store: &Store) -> Step {
    Step { action: store.action(used), at: Moment { instructions: base + u64::from(used.position), ..now } }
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
