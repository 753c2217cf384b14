//! Edge coverage for fuzzers, from Intel PT and Arm CoreSight traces.
//!
//! Keep one [`Coverage`] for the whole campaign, and give it the trace of each run.
//!
//! ```
//! use unspool_coverage::{Coverage, pt};
//!
//! let code = [0x90, 0x75, 0xfd, 0x0f, 0x05]; // at 0: nop; jne 0; syscall
//! let trace = pt::TraceBuilder::new().sync(Some(0)).tnt("TTN").disable(None).build();
//!
//! let mut coverage = Coverage::pt(pt::Config::default());
//! let run = coverage.decode(&trace, |address| code.get(address as usize..));
//! let mut map = [0; 1 << 16];
//! run.add_to_map(&mut map);
//!
//! let mut edges: Vec<_> = run.edges().map(|edge| (edge.from, edge.to, edge.count)).collect();
//! edges.sort();
//! assert_eq!(edges, [(1, 0, 2), (1, 3, 1)]);
//! ```

mod counter;
mod edges;
mod memory;
mod run;
mod source;

pub use unspool_coresight as coresight;
pub use unspool_flow::{CacheStatistics, Gap, GapCause, TraceProtocol};
pub use unspool_pt as pt;

pub use self::run::{Edge, Run};

use std::ops::RangeBounds;

use unspool_coresight::frames::Framing;
use unspool_flow::Cache;

use self::counter::Counter;
use self::memory::Memory;
use self::source::{Frames, Source};

/// A decoder that remembers the code, and the paths through it, from one trace to the next.
#[derive(Debug)]
pub struct Coverage {
    source: Source,
    cache: Cache,
    memory: Memory,
    counter: Counter,
    missing: Vec<u64>,
}

impl Coverage {
    /// For any protocol.
    pub fn new(protocol: &dyn TraceProtocol) -> Coverage {
        Coverage::with_source(Source::new(protocol, None))
    }

    /// For Intel PT.
    pub fn pt(config: pt::Config) -> Coverage {
        Coverage::new(&config)
    }

    /// For one CoreSight source. In a buffer with frames, [`coresight::Config::trace_id`] says which.
    pub fn coresight(config: coresight::Config, framing: Framing) -> Coverage {
        Coverage::with_source(Source::new(&config, Frames::new(framing, config.trace_id())))
    }

    fn with_source(source: Source) -> Coverage {
        let missing = Vec::with_capacity(Run::MAX_LISTED);
        Coverage {
            source,
            cache: deferring_cache(Cache::DEFAULT_LIMIT),
            memory: Memory::new(),
            counter: Counter::new(),
            missing,
        }
    }

    /// Empties the cache, and lets it grow to about `bytes` rather than 96 MiB. Any limit gives the same results.
    pub fn set_cache_limit(&mut self, bytes: usize) {
        self.cache = deferring_cache(bytes);
    }

    /// The hits and misses of the cache, since it was made or its limit was set.
    pub fn cache_statistics(&self) -> CacheStatistics {
        self.cache.statistics()
    }

    /// Decodes the whole trace of one run, from its first sync point.
    ///
    /// `code` gives the bytes from an address on, as many as is convenient, or `None` if it has none. What it
    /// gives must stay the same from call to call, unless [`Coverage::invalidate`] is told.
    pub fn decode<'a>(&mut self, trace: &[u8], mut code: impl FnMut(u64) -> Option<&'a [u8]>) -> Run<'_> {
        self.decode_reading(trace, |address, buffer| {
            let bytes = code(address).unwrap_or_default();
            let count = bytes.len().min(buffer.len());
            buffer[..count].copy_from_slice(&bytes[..count]);
            count
        })
    }

    /// As [`Coverage::decode`], for code that must be copied: `read` fills the start of a buffer with the bytes
    /// at an address, and returns how many there were. No request crosses a boundary of 4 KB.
    pub fn decode_reading(&mut self, trace: &[u8], mut read: impl FnMut(u64, &mut [u8]) -> usize) -> Run<'_> {
        let code = &mut self.memory.through(&mut read);
        self.counter.begin(self.source.offset());
        self.source.decode(trace, &mut self.cache, code, &mut self.counter);
        self.counter.edges.take_from(&mut self.cache);
        self.missing.clear();
        for &instruction in self.counter.unread() {
            let address = code.first_missing_byte(instruction);
            if !self.missing.iter().any(|&listed| memory::page(listed) == memory::page(address)) {
                self.missing.push(address);
            }
        }
        self.last_run()
    }

    /// What the last call to [`Coverage::decode`] gave.
    pub fn last_run(&self) -> Run<'_> {
        Run { counter: &self.counter, missing: &self.missing }
    }

    /// Says that the code at these addresses has changed or gone.
    ///
    /// That costs nothing unless a page of it has been read. If one has, all code is read afresh.
    pub fn invalidate(&mut self, addresses: impl RangeBounds<u64>) {
        if self.memory.has_read(addresses) {
            self.memory = Memory::new();
        }
    }
}

/// [`Coverage::decode_reading`] takes the counts from the cache itself, once for each trace.
fn deferring_cache(limit: usize) -> Cache {
    let mut cache = Cache::with_limit(limit);
    cache.defer_counts();
    cache
}
