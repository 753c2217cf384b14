//! What the tests share.

use unspool_coresight::Config;
use unspool_coresight::etm4::TraceBuilder;
use unspool_flow::{
    Block, Cache, Code, CodeId, Context, Depth, Event, EventKind, Gap, Image, Place, Sink, Thread, Time,
};
pub(crate) use unspool_testkit::conformance::decode_into;

pub(crate) const IRQ: u16 = 14;
pub(crate) const RETURN_STACK: &str = "TRCCONFIGR=0x1000";

pub(crate) mod a64 {
    pub(crate) const NOP: u32 = 0xd503_201f;
    pub(crate) const ISB: u32 = 0xd503_3fdf;
    pub(crate) const WFI: u32 = 0xd503_207f;
    pub(crate) const RET: u32 = 0xd65f_03c0;
    pub(crate) const BR: u32 = 0xd61f_0000;
    pub(crate) const BLR: u32 = 0xd63f_0000;
    pub(crate) const ERET: u32 = 0xd69f_03e0;

    /// Each takes its distance in instructions.
    pub(crate) const fn b(distance: i32) -> u32 {
        0x1400_0000 | distance as u32 & 0x03ff_ffff
    }

    pub(crate) const fn bl(distance: i32) -> u32 {
        0x8000_0000 | b(distance)
    }

    pub(crate) const fn b_ne(distance: i32) -> u32 {
        0x5400_0001 | (distance as u32 & 0x7_ffff) << 5
    }
}

pub(crate) mod t32 {
    pub(crate) const NOP: u16 = 0xbf00;
    pub(crate) const IT_EQ: u16 = 0xbf08;
    pub(crate) const BX_LR: u16 = 0x4770;
}

/// A core's preset, with some registers changed.
pub(crate) fn core(name: &str, assignments: &[&str]) -> Config {
    let mut config = Config::preset(name).unwrap();
    for assignment in assignments {
        config.assign(assignment).unwrap();
    }
    config
}

pub(crate) fn at_depth(config: &Config, depth: Depth) -> Config {
    let mut config = config.clone();
    config.depth = depth;
    config
}

/// Instructions of four bytes at 0x1000.
pub(crate) fn words(code: &[u32]) -> Image {
    Image::new().map(0x1000, code.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>()).clone()
}

/// Halfwords of T32 at 0x1000.
pub(crate) fn halves(code: &[u16]) -> Image {
    Image::new().map(0x1000, code.iter().flat_map(|half| half.to_le_bytes()).collect::<Vec<_>>()).clone()
}

/// What a simulated core and its trace unit leave.
pub(crate) struct Recording {
    pub(crate) config: Config,
    /// At 0x1000.
    pub(crate) code: Vec<u8>,
    pub(crate) trace: Vec<u8>,
    /// The address of each instruction that ran.
    pub(crate) addresses: Vec<u64>,
    pub(crate) timestamps: Vec<u64>,
}

impl Recording {
    pub(crate) fn image(&self) -> Image {
        Image::new().map(0x1000, self.code.clone()).clone()
    }

    /// Checks that decoding finds just what ran, and when. Gives the cache that was used.
    pub(crate) fn check(&self) -> Cache {
        let mut cache = Cache::new();
        let log = decode_with(&self.trace, &self.config, &self.image(), &mut cache);
        let ticks = |entry: &Entry| if let Entry::Time(time) = entry { time.ticks } else { None };
        let mut timestamps: Vec<u64> = log.entries.iter().filter_map(ticks).collect();
        timestamps.dedup();
        assert_eq!(log.gaps().next(), None);
        assert_eq!((&log.addresses(), &timestamps), (&self.addresses, &self.timestamps));
        cache
    }
}

/// An image in which the context id names the thread.
pub(crate) struct Threaded(pub(crate) Image);

impl Code for Threaded {
    fn id(&self) -> CodeId {
        self.0.id()
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        self.0.read(address, buffer)
    }

    fn locate(&mut self, place: &Place) -> Context {
        Context::new(place.context_id.map(|tid| Thread { pid: 1, tid }), None)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    Block(Block),
    Event(Event),
    Gap(Gap),
    Thread(Option<Thread>),
    Time(Time),
}

/// All that a sink is told.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Log {
    pub(crate) entries: Vec<Entry>,
    /// It is full with so many entries.
    pub(crate) limit: Option<usize>,
    pub(crate) ignores_time: bool,
}

impl Sink for Log {
    fn block(&mut self, block: &Block) {
        self.entries.push(Entry::Block(*block));
    }

    fn event(&mut self, event: &Event) {
        self.entries.push(Entry::Event(*event));
    }

    fn gap(&mut self, gap: &Gap) {
        self.entries.push(Entry::Gap(*gap));
    }

    fn thread(&mut self, thread: Option<Thread>) {
        self.entries.push(Entry::Thread(thread));
    }

    fn wants_time(&self) -> bool {
        !self.ignores_time
    }

    fn time(&mut self, time: Time) {
        self.entries.push(Entry::Time(time));
    }

    fn is_full(&self) -> bool {
        self.limit.is_some_and(|limit| self.entries.len() >= limit)
    }
}

impl Log {
    pub(crate) fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.entries
            .iter()
            .filter_map(|entry| if let Entry::Block(block) = entry { Some(block) } else { None })
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = &Event> {
        self.entries
            .iter()
            .filter_map(|entry| if let Entry::Event(event) = entry { Some(event) } else { None })
    }

    pub(crate) fn gaps(&self) -> impl Iterator<Item = &Gap> {
        self.entries.iter().filter_map(|entry| if let Entry::Gap(gap) = entry { Some(gap) } else { None })
    }

    pub(crate) fn addresses(&self) -> Vec<u64> {
        self.blocks().flat_map(Block::addresses).collect()
    }

    /// A line for each entry after the first enable, with addresses in hex. A block is `first-last`, and then
    /// `>target` if its branch was taken.
    pub(crate) fn story(&self) -> Vec<String> {
        let hex = |address: Option<u64>| address.map_or("?".to_owned(), |address| format!("{address:x}"));
        let is_enable =
            |entry: &Entry| matches!(entry, Entry::Event(event) if event.kind == EventKind::Enable);
        let line = |entry: &Entry| match *entry {
            Entry::Block(block) => {
                let taken = block.branch().filter(|branch| branch.taken);
                let target = taken.map(|branch| format!(">{}", hex(branch.to))).unwrap_or_default();
                format!("{:x}-{:x}{target}", block.start(), block.last())
            }
            Entry::Event(Event { address, kind, .. }) => match kind {
                EventKind::Exception { class, .. } => format!("{} at {}", class.name(), hex(address)),
                EventKind::AsyncBranch { to } => format!("async {}>{}", hex(address), hex(to)),
                EventKind::Enable => format!("enable {}", hex(address)),
                EventKind::Transaction(step) => step.name().to_owned(),
                _ => kind.name().to_owned(),
            },
            Entry::Gap(gap) => {
                format!("{} {}..{}", gap.cause.name(), hex(gap.address), hex(gap.resume_address))
            }
            Entry::Thread(thread) => format!("thread {}", thread.map_or(0, |thread| thread.tid)),
            Entry::Time(time) => format!("time {}+{}", time.ticks.unwrap_or(0), time.cycles),
        };
        self.entries.iter().skip_while(|entry| !is_enable(entry)).skip(1).map(line).collect()
    }
}

/// What the plain walker finds, having checked that the fast path finds the same, cold and warm.
#[track_caller]
pub(crate) fn decode(trace: &[u8], config: &Config, image: &Image) -> Log {
    decode_with(trace, config, image, &mut Cache::new())
}

/// The same, with a new cache that the caller can look at afterwards.
#[track_caller]
pub(crate) fn decode_with(trace: &[u8], config: &Config, image: &Image, cache: &mut Cache) -> Log {
    let mut code = Threaded(image.clone());
    let [cold, warm, plain] = [Depth::Flow, Depth::Flow, Depth::PlainFlow].map(|depth| {
        let mut log = Log::default();
        decode_into(trace, &at_depth(config, depth), cache, &mut code, &mut log);
        log
    });
    assert_eq!(cold, plain);
    assert_eq!(warm, plain);
    plain
}

/// Decodes the trace that `write` makes.
#[track_caller]
pub(crate) fn run(
    config: &Config,
    image: &Image,
    write: impl FnOnce(&mut TraceBuilder) -> &mut TraceBuilder,
) -> Log {
    decode(&write(&mut TraceBuilder::new(config)).build(), config, image)
}
