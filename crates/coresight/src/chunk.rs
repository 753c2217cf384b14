//! Cutting a stream into parts that decode independently.

use unspool_flow::{Block, Cache, Chunk, Depth, Image, Sink, Time};

use crate::{Config, Decoder, Protocol, etm3, etm4};

/// How far after a sync point a timestamp is looked for. The architectures put one there.
const TIMESTAMP_REACH: usize = 4 << 10;

impl Config {
    /// The first chunk that starts within `trace`, which starts at `offset` of its stream. There is none in a
    /// protocol whose streams cannot be cut.
    pub fn find_chunk(&self, trace: &[u8], offset: u64) -> Option<Chunk> {
        let start = match self.protocol {
            _ if self.cycles_are_time => None,
            Protocol::Etm4 | Protocol::Ete => etm4::find_host_sync(self, trace),
            Protocol::Etm3 | Protocol::Ptm => etm3::find_chunk(self, trace),
            _ => None,
        }?;
        Some(Chunk::new(offset + start as u64, self.first_ticks(&trace[start..])))
    }

    /// The first time that a decoder reports from `trace`, if that comes soon.
    pub fn first_ticks(&self, trace: &[u8]) -> Option<u64> {
        if !self.has_timestamps() || self.cycles_are_time {
            return None;
        }
        let (mut config, mut first) = (self.clone(), FirstTime(None));
        config.depth = Depth::Events;
        let start = &trace[..trace.len().min(TIMESTAMP_REACH)];
        Decoder::new(config).push(start, &mut Cache::new(), &mut Image::new(), &mut first);
        first.0
    }
}

struct FirstTime(Option<u64>);

impl Sink for FirstTime {
    fn block(&mut self, _: &Block) {}

    fn wants_time(&self) -> bool {
        true
    }

    fn time(&mut self, time: Time) {
        self.0 = self.0.or(time.ticks);
    }

    fn is_full(&self) -> bool {
        self.0.is_some()
    }
}
