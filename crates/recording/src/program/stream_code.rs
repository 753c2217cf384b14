//! The code as one decoder sees it: that of the thread which runs at the decoder's place in time.

use unspool_flow::{Code, CodeId, Context, Place, Thread};
use unspool_input::{END_OF_TIME, Fragment, Resolution, Stream, ThreadSource};
use unspool_sideband::{History, Timeline};

use super::Program;
use super::fit::Fit;
use super::switches::Switches;

/// Which versions of a process's mappings trace with no times is decoded with.
#[derive(Clone, Copy)]
pub(crate) enum Versions<'a> {
    /// All that it had while the fragment was recorded.
    All,
    /// One of those, on trial.
    One(usize),
    /// Those that fit the trace.
    Fitting(&'a Fit),
}

pub(crate) struct StreamCode<'a> {
    program: &'a Program,
    stream: &'a Stream,
    fragment: &'a Fragment,
    versions: Versions<'a>,
    /// The offset of the trace in hand, as finely as a [`Fit`] needs it.
    offset: u64,
    id: CodeId,
    switches: Switches<'a>,
    /// The time at which flow last started, and whether it had started at that time before.
    last_start: Option<(u64, bool)>,
    /// The last question without its address, and the answer, if that holds anywhere in the kernel. Near a switch, a
    /// decoder asks before each block.
    repeated: Option<(Place, Context)>,
}

impl<'a> StreamCode<'a> {
    pub(crate) fn new(
        program: &'a Program,
        stream: &'a Stream,
        fragment: &'a Fragment,
        versions: Versions<'a>,
    ) -> StreamCode<'a> {
        let id = stream.dumps().map_or(program.family, |dumps| dumps.id_at(&Place::default()));
        let switches = Switches::new(program, stream, fragment);
        StreamCode {
            program,
            stream,
            fragment,
            versions,
            offset: 0,
            id,
            switches,
            last_start: None,
            repeated: None,
        }
    }

    /// The trace from `offset` on that a decoder may take before this must be called again.
    pub(crate) fn trace_at(&mut self, offset: u64) -> &'a [u8] {
        self.offset = offset;
        let bytes = self.fragment.bytes_at(offset);
        let Versions::Fitting(fit) = self.versions else { return bytes };
        fit.next_change(offset).and_then(|end| bytes.get(..(end - offset) as usize)).unwrap_or(bytes)
    }

    /// The thread, unless it takes the schedule of a CPU to tell.
    fn named_thread(&self, source: ThreadSource, place: &Place, time: u64) -> Option<Thread> {
        let tid = match source {
            ThreadSource::Thread(tid) => Some(tid),
            ThreadSource::ContextId => place.context_id,
            ThreadSource::VirtualMachineId => place.virtual_machine.map(|id| id as u32),
            _ => None,
        };
        let with_process = |tid| {
            self.program.timeline.thread(tid, time).map_or(Thread { pid: tid, tid }, |thread| thread.id)
        };
        tid.map(with_process).or(self.fragment.thread)
    }

    /// Gives the thread, and the time from which to ask again.
    fn locate_at(&mut self, source: ThreadSource, place: &Place, time: u64) -> (Option<Thread>, u64) {
        let timeline = &self.program.timeline;
        let (thread, until) = if let ThreadSource::Cpu(cpu) = source {
            let (slice, until) = self.switches.locate(cpu, time, place);
            if slice.records_lost {
                let kernel = timeline.kernel_space(time);
                self.id = self.program.code_of_unknown_thread(&kernel);
                return (None, until.min(kernel.until()));
            }
            (slice.thread.or(self.fragment.thread), until)
        } else {
            (self.named_thread(source, place, time), u64::MAX)
        };
        let pid = thread.map(|thread| thread.pid);
        let space = pid.map_or_else(|| timeline.kernel_space(time), |pid| timeline.space(pid, time));
        self.id = self.program.family.with_version(space.version());
        if self.time_is_stale(place, time) && space.until() != u64::MAX {
            let stamps = self.program.timestamps(self.stream, self.fragment);
            let next = stamps.get(stamps.partition_point(|&stamp| stamp <= time));
            let latest = next.copied().unwrap_or(*self.fragment.recorded_times().end());
            self.id = self.program.code_during(&[timeline.history(pid, time..=latest)]);
        }
        (thread, until.min(space.until()))
    }

    /// Whether the mappings can have changed since the last timestamp. Newly mapped user code takes a page fault, so
    /// they have not until flow starts a second time.
    fn time_is_stale(&mut self, place: &Place, time: u64) -> bool {
        if self.stream.resolution() != Resolution::NextTimestamp {
            return false;
        }
        // Kernel flow goes on through a change of the mappings.
        if place.address.is_some() && (!place.continues || self.stream.traces_kernel()) {
            self.last_start = Some((time, self.last_start.is_some_and(|(last, _)| last == time)));
        }
        self.last_start == Some((time, true))
    }

    /// For trace that has no times of its own, and may have run at any time while its fragment was recorded.
    fn locate_without_time(&mut self, source: ThreadSource, place: &Place) -> Option<Thread> {
        let times = self.fragment.recorded_times();
        let thread = match source {
            ThreadSource::Cpu(_) | ThreadSource::Unknown => {
                let memo = self.program.memo(self.stream, self.fragment);
                let (thread, code) = *memo.possible_threads.get_or_init(|| self.possible_threads(source));
                self.id = code;
                Some(thread?)
            }
            _ => self.named_thread(source, place, *times.end()),
        };
        let pid = thread.map(|thread| thread.pid);
        let mut history = self.program.timeline.history(pid, times);
        let versions = match self.versions {
            Versions::All => None,
            Versions::One(version) => Some(version..=version),
            Versions::Fitting(fit) => pid.and_then(|pid| fit.versions(pid, self.offset)),
        };
        if let Some(versions) = versions {
            history = history.narrow(versions);
        }
        self.id = self.program.code_during(&[history]);
        thread
    }

    /// The thread of the whole fragment if there is just one, and the code of all that may have run in it.
    fn possible_threads(&self, source: ThreadSource) -> (Option<Thread>, CodeId) {
        let timeline = &self.program.timeline;
        let mut threads = match source {
            ThreadSource::Cpu(cpu) => scheduled_threads(timeline, cpu, self.fragment),
            _ => Vec::new(),
        };
        if threads.is_empty() {
            threads.extend(timeline.threads().map(|thread| thread.id));
        }
        threads.sort_unstable();
        threads.dedup();
        let history = |pid| timeline.history(pid, self.fragment.recorded_times());
        let mut histories: Vec<History> = threads.iter().map(|thread| history(Some(thread.pid))).collect();
        histories.dedup();
        if histories.is_empty() {
            histories.push(history(None));
        }
        let thread = if let [only] = threads[..] { Some(only) } else { None };
        (thread, self.program.code_during(&histories))
    }
}

impl Code for StreamCode<'_> {
    fn id(&self) -> CodeId {
        self.id
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        self.program.read(self.id, address, buffer)
    }

    fn locate(&mut self, place: &Place) -> Context {
        if let Some(dumps) = self.stream.dumps() {
            self.id = dumps.id_at(place);
            return Context::default();
        }
        let source = self.stream.thread_source();
        if source == ThreadSource::Unknown && !self.program.has_sideband {
            return Context::default();
        }
        let mut question = self.switches.is_anywhere(place).then_some(*place);
        question.iter_mut().for_each(|question| question.address = None);
        if let Some((_, answer)) = self.repeated.filter(|&(last, _)| Some(last) == question) {
            return answer;
        }
        self.repeated = None;
        match (self.stream.sideband_clock(), place.time) {
            (Some(clock), Some(ticks)) if !matches!(source, ThreadSource::Unknown) => {
                let state = (self.switches.state(), self.last_start);
                let (thread, until) = self.locate_at(source, place, clock.to_nanos(ticks).min(END_OF_TIME));
                let answer = Context::new(thread, (until != u64::MAX).then(|| clock.first_tsc_at(until)));
                if state == (self.switches.state(), self.last_start) {
                    self.repeated = question.map(|question| (question, answer));
                }
                answer
            }
            // The first timestamp may be yet to come, and any time is past 0.
            (Some(_), None) => Context::new(self.locate_without_time(source, place), Some(0)),
            _ => Context::new(self.locate_without_time(source, place), None),
        }
    }
}

/// The threads that were on a CPU while a fragment was recorded, some of them more than once.
fn scheduled_threads(timeline: &Timeline, cpu: u32, fragment: &Fragment) -> Vec<Thread> {
    let times = fragment.recorded_times();
    let mut threads = Vec::new();
    let mut running = timeline.running(cpu, *times.start());
    // The record that ends a fragment names its thread. The one before stopped at the record before, though it is
    // still the last that is known on the CPU.
    threads.extend(fragment.thread.or(running.thread));
    while running.until <= *times.end() {
        running = timeline.running(cpu, running.until);
        threads.extend(running.thread);
    }
    threads
}
