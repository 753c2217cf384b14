//! The trace of one CPU, thread or CoreSight source.

use std::any::Any;
use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use unspool_base::{Bytes, Warning};
use unspool_coresight as coresight;
use unspool_flow::{GapCause, Isa, Thread, Trace, TraceProtocol};
use unspool_sideband::Clock;

use crate::Protocol;
use crate::snapshot::DumpSet;

/// The recording's time of trace that has none of its own is no later than this.
pub const END_OF_TIME: u64 = u64::MAX - 1;

/// Larger pieces hold several sync points, at the usual periods.
const SMALL_PIECE_BYTES: usize = 64 << 10;

/// All the trace of an input.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Streams {
    /// The streams, some of which may be empty.
    pub streams: Vec<Stream>,
    /// What the input says of the machine and the recorder, as names and values for people to read.
    pub facts: Vec<(&'static str, String)>,
    /// What is wrong with it.
    pub warnings: Vec<Warning>,
}

/// The trace of one CPU, thread or CoreSight source. Offsets count its bytes from 0, with any frames removed.
pub struct Stream {
    index: usize,
    name: String,
    pub(crate) protocol: Arc<dyn TraceProtocol>,
    pub(crate) cpu: Option<u32>,
    pub(crate) tid: Option<u32>,
    pub(crate) buffer: Option<String>,
    pub(crate) trace_id: Option<u8>,
    pub(crate) thread_source: ThreadSource,
    pub(crate) dumps: Option<Arc<DumpSet>>,
    pub(crate) clock: Option<Clock>,
    /// Whether the sideband's records have times, to compare those of the trace with.
    pub(crate) has_timed_records: bool,
    pub(crate) resolution: Resolution,
    pub(crate) traces_kernel: bool,
    pub(crate) is_cpu_wide: bool,
    pub(crate) fragments: Vec<Fragment>,
    size: u64,
}

/// What tells which thread runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThreadSource {
    /// It is always the thread with this id.
    Thread(u32),
    /// The sideband's switches on this CPU.
    Cpu(u32),
    /// The trace gives its id as [`Place::context_id`](unspool_flow::Place::context_id).
    ContextId,
    /// The trace gives its id as [`Place::virtual_machine`](unspool_flow::Place::virtual_machine), as when Linux runs at
    /// EL2.
    VirtualMachineId,
    /// Nothing: it can be any thread of the sideband.
    Unknown,
}

/// How far the true time can be ahead of the time that a decoder has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    /// By so many nanoseconds: the period of the MTC packets, on Intel PT.
    Period(u64),
    /// As far as the next timestamp, which may be a whole PSB period away.
    NextTimestamp,
}

/// A part of a stream with nothing missing inside it. A decoder starts afresh at each.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Fragment {
    /// Its place in its stream.
    pub index: usize,
    /// Why trace is missing after it, unless that is as the recorder meant it.
    pub loss: Option<GapCause>,
    /// Whether code may have run untraced since the fragment before, as between snapshots or samples.
    pub follows_hole: bool,
    /// The trace's clock, soon after the end.
    pub reference: Option<u64>,
    /// As [`Part::elapsed`](unspool_flow::Part::elapsed).
    pub elapsed: Option<u64>,
    /// The recording's time at the start or earlier, for trace that has none of its own.
    pub since: u64,
    /// The recording's time at the end, likewise.
    pub time: Option<u64>,
    /// The thread at the end, likewise.
    pub thread: Option<Thread>,
    /// Its place among the fragments of all streams, which stands in for time when listings are merged.
    pub rank: Option<u64>,
    slices: Vec<Slice>,
}

/// Bytes that lie together in memory.
#[derive(Clone, Debug)]
struct Slice {
    /// In the stream.
    offset: u64,
    bytes: Bytes,
    range: Range<usize>,
}

impl Slice {
    fn data(&self) -> &[u8] {
        &self.bytes[self.range.clone()]
    }

    /// `slices` is not empty.
    fn joined(slices: &[Slice]) -> Slice {
        if let [only] = slices {
            return only.clone();
        }
        let bytes = slices.iter().map(Slice::data).collect::<Vec<_>>().concat();
        Slice { offset: slices[0].offset, range: 0..bytes.len(), bytes: bytes.into() }
    }
}

impl Stream {
    /// A stream with no trace yet, and a name for listings.
    pub fn new(name: impl Into<String>, protocol: impl TraceProtocol) -> Stream {
        Stream::with_shared_protocol(name.into(), Arc::new(protocol))
    }

    pub(crate) fn with_shared_protocol(name: String, protocol: Arc<dyn TraceProtocol>) -> Stream {
        Stream {
            index: 0,
            name,
            protocol,
            cpu: None,
            tid: None,
            buffer: None,
            trace_id: None,
            thread_source: ThreadSource::Unknown,
            dumps: None,
            clock: None,
            has_timed_records: true,
            resolution: Resolution::Period(0),
            traces_kernel: false,
            is_cpu_wide: false,
            fragments: Vec::new(),
            size: 0,
        }
    }

    /// Says what tells which thread runs. A thread or a CPU there becomes the stream's own.
    #[must_use]
    pub fn with_thread_source(mut self, source: ThreadSource) -> Stream {
        match source {
            ThreadSource::Thread(tid) => self.tid = Some(tid),
            ThreadSource::Cpu(cpu) => self.cpu = Some(cpu),
            _ => {}
        }
        self.thread_source = source;
        self
    }

    /// Says which CPU made all of it.
    #[must_use]
    pub fn with_cpu(self, cpu: u32) -> Stream {
        Stream { cpu: Some(cpu), ..self }
    }

    /// Says how its ticks become the nanoseconds of the sideband. Without a clock, its trace may have run at any
    /// time, so the sideband cannot tell its threads or its versions of code apart.
    #[must_use]
    pub fn with_clock(self, clock: Clock) -> Stream {
        Stream { clock: Some(clock), ..self }
    }

    /// Gives it its place in a recording.
    #[must_use]
    pub fn with_index(self, index: usize) -> Stream {
        Stream { index, ..self }
    }

    /// Adds trace that goes on where the last stopped, unless trace was lost there.
    pub fn push(&mut self, bytes: impl Into<Bytes>) {
        let bytes = bytes.into();
        let continues = self.fragments.last().is_some_and(|last| last.loss.is_none());
        self.append(bytes.clone(), 0..bytes.len(), continues);
    }

    /// Says that trace is missing after all that has been added.
    pub fn lose_trace(&mut self) {
        match self.fragments.last_mut() {
            Some(last) => _ = last.loss.get_or_insert(GapCause::LostTrace),
            None => self.append(Vec::new().into(), 0..0, false).loss = Some(GapCause::LostTrace),
        }
    }

    /// Copies each series of small pieces into one. A sync point is looked for within a piece, so a stream of small
    /// ones could not be shared among threads.
    pub fn join_small_pieces(&mut self) {
        let is_small = |slice: &Slice| slice.range.len() < SMALL_PIECE_BYTES;
        for fragment in &mut self.fragments {
            let series = fragment.slices.chunk_by(|earlier, later| is_small(earlier) && is_small(later));
            fragment.slices = series.map(Slice::joined).collect();
        }
    }

    /// Adds trace at the end, and gives the fragment that it is in.
    pub(crate) fn append(&mut self, bytes: Bytes, range: Range<usize>, continues: bool) -> &mut Fragment {
        if !continues || self.fragments.is_empty() {
            self.fragments.push(Fragment { index: self.fragments.len(), ..Fragment::default() });
        }
        let fragment = self.fragments.last_mut().expect("there is one by now");
        let offset = self.size;
        self.size += range.len() as u64;
        fragment.slices.push(Slice { offset, bytes, range });
        fragment
    }

    /// Its place among the streams of its recording.
    pub fn index(&self) -> usize {
        self.index
    }

    /// A name for listings, such as `cpu 3`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The CPU, if it holds the trace of just one.
    pub fn cpu(&self) -> Option<u32> {
        self.cpu
    }

    /// The thread, if it holds the trace of just one.
    pub fn tid(&self) -> Option<u32> {
        self.tid
    }

    /// The buffer of an Arm snapshot that it came from.
    pub fn buffer(&self) -> Option<&str> {
        self.buffer.as_deref()
    }

    /// The CoreSight trace ID.
    pub fn trace_id(&self) -> Option<u8> {
        self.trace_id
    }

    /// The name of the format of its bytes.
    pub fn protocol(&self) -> Protocol {
        let name = self.protocol.name();
        Protocol::from_name(name).unwrap_or(Protocol::Other(name))
    }

    /// What decodes its bytes.
    pub fn trace_protocol(&self) -> &dyn TraceProtocol {
        &*self.protocol
    }

    /// The same as its own type, such as `pt::Config` or `coresight::Config`, which has the settings.
    pub fn config<P: TraceProtocol>(&self) -> Option<&P> {
        let any: &dyn Any = &*self.protocol;
        any.downcast_ref()
    }

    /// The settings, as names and values for people to read.
    pub fn settings(&self) -> Vec<(String, String)> {
        self.protocol.settings()
    }

    /// The kind of Arm core that it traces.
    pub fn arm_core(&self) -> Option<coresight::Core> {
        // Only M-profile cores run nothing but Thumb code.
        let is_thumb_only = self.protocol.instruction_sets() == [Isa::T32];
        let microcontroller = is_thumb_only.then_some(coresight::Core::new(8, coresight::Profile::M));
        self.config::<coresight::Config>().map(|config| config.core).or(microcontroller)
    }

    /// The address that a comparator of its DWT watches, if that was given.
    pub fn watched_address(&self, comparator: u8) -> Option<u32> {
        self.config::<coresight::Config>()?.watched_address(comparator)
    }

    /// How many bytes it has.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether it has no trace, and has lost none.
    pub fn is_empty(&self) -> bool {
        self.size == 0 && self.fragments.iter().all(|fragment| fragment.loss.is_none())
    }

    /// All its bytes, in order and in place.
    pub fn bytes(&self) -> impl Iterator<Item = &[u8]> {
        self.fragments.iter().flat_map(Fragment::bytes)
    }

    /// Its parts with nothing missing inside, in order. A loss before any trace has an empty one.
    pub fn fragments(&self) -> &[Fragment] {
        &self.fragments
    }

    /// What tells which thread runs.
    pub fn thread_source(&self) -> ThreadSource {
        self.thread_source
    }

    /// The memory that its core saw, if it is of a snapshot.
    pub fn dumps(&self) -> Option<&DumpSet> {
        self.dumps.as_deref()
    }

    /// From the trace's ticks to the recording's nanoseconds, if the rate is known.
    pub fn clock(&self) -> Option<Clock> {
        self.clock
    }

    /// The clock, if it can place trace among the sideband's records.
    pub fn sideband_clock(&self) -> Option<Clock> {
        if self.has_timed_records { self.clock } else { None }
    }

    /// How coarse its times are.
    pub fn resolution(&self) -> Resolution {
        self.resolution
    }

    /// Whether it follows threads into Linux's kernel.
    pub fn traces_kernel(&self) -> bool {
        self.traces_kernel
    }

    /// Whether it is known to trace every thread on its CPU, and so not to stop at context switches.
    pub fn is_cpu_wide(&self) -> bool {
        self.is_cpu_wide
    }

    /// The recording's time at a reading of the trace's clock.
    #[inline]
    pub fn time_at(&self, ticks: u64) -> u64 {
        self.clock.map_or(ticks, |clock| clock.to_nanos(ticks))
    }
}

impl std::fmt::Debug for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stream").field("name", &self.name).field("size", &self.size).finish_non_exhaustive()
    }
}

impl Fragment {
    /// The recording's times between which it was traced, as far as the records tell.
    pub fn recorded_times(&self) -> RangeInclusive<u64> {
        self.since..=self.time.unwrap_or(END_OF_TIME).min(END_OF_TIME)
    }

    /// Where it lies in its stream.
    pub fn offsets(&self) -> Range<u64> {
        let end = |slice: &Slice| slice.offset + slice.range.len() as u64;
        self.slices.first().map_or(0, |slice| slice.offset)..self.slices.last().map_or(0, end)
    }

    /// All its bytes, in order and in place.
    pub fn bytes(&self) -> impl Iterator<Item = &[u8]> {
        self.slices.iter().map(Slice::data)
    }

    /// The bytes from an offset of the stream on, as far as they lie together.
    #[inline]
    pub fn bytes_at(&self, offset: u64) -> &[u8] {
        let before = &self.slices[..self.slices.partition_point(|slice| slice.offset <= offset)];
        let Some(slice) = before.last() else { return &[] };
        slice.data().get((offset - slice.offset) as usize..).unwrap_or_default()
    }

    /// Says that some of its bytes will not be read again soon, as [`Bytes::release`] does. A few are not worth that.
    pub fn release(&self, offsets: Range<u64>) {
        let first = self.slices.partition_point(|slice| slice.offset <= offsets.start).saturating_sub(1);
        for slice in self.slices[first..].iter().take_while(|slice| slice.offset < offsets.end) {
            let index = |offset: u64| {
                slice.range.start + (offset.saturating_sub(slice.offset) as usize).min(slice.range.len())
            };
            let range = index(offsets.start)..index(offsets.end);
            if range.len() >= 32 << 10 {
                slice.bytes.release(range);
            }
        }
    }
}

/// Offsets are the stream's. Bytes are copied only if they do not lie together.
impl Trace for Fragment {
    fn read(&self, offsets: Range<u64>) -> Cow<'_, [u8]> {
        let size = offsets.end.min(self.offsets().end).saturating_sub(offsets.start) as usize;
        if let Some(bytes) = self.bytes_at(offsets.start).get(..size) {
            return Cow::Borrowed(bytes);
        }
        let mut copy = Vec::with_capacity(size);
        while let bytes @ [_, ..] = self.bytes_at(offsets.start + copy.len() as u64)
            && copy.len() < size
        {
            copy.extend(&bytes[..bytes.len().min(size - copy.len())]);
        }
        Cow::Owned(copy)
    }
}
