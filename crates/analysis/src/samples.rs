//! Counts the PC samples of a DWT.

use foldhash::HashMap;
use unspool_flow::{Block, Cache, CodeId, Dwt, Event, Sink, Time};
use unspool_input::Stream;
use unspool_recording::{Recording, Selection, Summary};

/// What a profile calls the samples that found the core asleep.
pub(crate) const SLEEP: &str = "[sleep]";

/// The samples in the selected trace.
#[derive(Default)]
pub(crate) struct Samples {
    /// By instruction, or `None` for sleep.
    pub(crate) counts: HashMap<Option<(CodeId, u64)>, u64>,
    /// Of the streams that trace no instructions.
    pub(crate) summary: Summary,
}

impl Samples {
    pub(crate) fn count(recording: &Recording) -> Samples {
        let may_have = |stream: &Stream| stream.trace_protocol().instruction_sets().is_empty();
        let mut samples = Samples::default();
        if !recording.streams().iter().any(may_have) {
            return samples;
        }
        let selection = recording.selection();
        for job in recording.jobs(selection).into_iter().filter(|job| may_have(job.stream())) {
            let mut decoder = recording.job_decoder(job);
            let mut counter = Counter { selection, time: None, counts: &mut samples.counts };
            decoder.run(&mut Cache::new(), &mut counter);
            samples.summary.merge(decoder.summary());
        }
        samples
    }
}

struct Counter<'a> {
    selection: &'a Selection,
    time: Option<u64>,
    counts: &'a mut HashMap<Option<(CodeId, u64)>, u64>,
}

impl Sink for Counter<'_> {
    fn block(&mut self, _: &Block) {}

    fn event(&mut self, event: &Event) {
        let place = match event.kind.dwt() {
            Some(Dwt::PcSample(pc)) => Some((event.code, pc.into())),
            Some(Dwt::SleepSample) => None,
            _ => return,
        };
        if self.selection.admits_time(self.time) {
            *self.counts.entry(place).or_default() += 1;
        }
    }

    fn wants_time(&self) -> bool {
        self.selection.time.is_some()
    }

    fn time(&mut self, time: Time) {
        self.time = time.ticks;
    }
}
