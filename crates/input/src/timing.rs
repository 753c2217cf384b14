//! The time of a stream that has no clock from a recorder.

use std::num::NonZeroU64;
use std::sync::Arc;

use unspool_coresight::{Config, Protocol};
use unspool_flow::{Block, Cache, Image, Part, Sink, Time};
use unspool_sideband::Clock;

use crate::{Fragment, Stream};

/// A trace with timestamps has one at each sync point, so the first comes within so many cycle counts.
const COUNTS_BEFORE_TIMESTAMP: u64 = 1 << 12;
/// How much trace is read to see whether it has either.
const PROBE_BYTES: usize = 1 << 20;

impl Stream {
    /// Settles what the time of a raw trace or a snapshot is, once all its trace has been added.
    ///
    /// With `hertz`, ticks become nanoseconds, and so do the cycle counts of Arm trace that has no timestamps.
    pub fn settle_time(&mut self, hertz: Option<NonZeroU64>) {
        if let Some(hertz) = hertz {
            self.clock = Some(Clock::with_frequency(hertz));
            self.has_timed_records = false;
        }
        let Some(mut config) = self.config::<Config>().cloned() else { return };
        if hertz.is_some() && config.protocol.traces_instructions() && !config.has_timestamps() {
            let found = self.probe();
            config.cycles_are_time = found.last.is_none() && (found.counts > 0 || config.counts_cycles());
            self.protocol = Arc::new(config.clone());
        }
        if config.cycles_are_time || config.protocol == Protocol::Itm {
            self.carry_time_over();
        }
    }

    /// The registers of a raw trace are seldom given.
    fn probe(&self) -> Times {
        let mut times = Times { is_probe: true, ..Times::default() };
        let mut left = PROBE_BYTES;
        for fragment in self.fragments() {
            left -= self.read_times(fragment, left, &mut times);
            if left == 0 || times.is_full() {
                break;
            }
        }
        times
    }

    /// Time that is a sum goes on from one fragment to the next, short by what passed in the trace that is lost.
    fn carry_time_over(&mut self) {
        for index in 1..self.fragments.len() {
            let (before, mut times) = (&self.fragments[index - 1], Times::default());
            self.read_times(before, usize::MAX, &mut times);
            self.fragments[index].elapsed = times.last.filter(|_| times.counts > 0).or(before.elapsed);
        }
    }

    /// Decodes at most so many bytes of a fragment without code, and returns how many.
    fn read_times(&self, fragment: &Fragment, most: usize, times: &mut Times) -> usize {
        let mut part = Part::default();
        part.events_only = true;
        part.elapsed = fragment.elapsed;
        let (mut decoder, mut cache, mut code) = (self.protocol.decoder(part), Cache::new(), Image::new());
        fragment.bytes().fold(0, |done, bytes| {
            done + decoder.push(&bytes[..bytes.len().min(most - done)], &mut cache, &mut code, times)
        })
    }
}

#[derive(Default)]
struct Times {
    /// Whether it is enough to know which kind of time there is.
    is_probe: bool,
    last: Option<u64>,
    /// How many times came with cycles.
    counts: u64,
}

impl Sink for Times {
    fn block(&mut self, _: &Block) {}

    fn wants_time(&self) -> bool {
        true
    }

    fn time(&mut self, time: Time) {
        self.last = time.ticks.or(self.last);
        self.counts += u64::from(time.cycles > 0);
    }

    fn is_full(&self) -> bool {
        self.is_probe && (self.last.is_some() || self.counts > COUNTS_BEFORE_TIMESTAMP)
    }
}
