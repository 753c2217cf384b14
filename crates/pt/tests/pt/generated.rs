//! Properties of the decoder, on simulated programs whose truth is known.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

use proptest::prelude::*;
use unspool_flow::{
    Block, Cache, Code, CodeId, Context, Delivery, Event, EventKind, Gap, GapCause, Image, Item, Place,
    Resync, Sink, Tally, Thread, Time,
};
use unspool_pt::{Config, Decoder, Depth, Errata, sync};
use unspool_testkit::conformance::{self, FastPathShare};
use unspool_testkit::pt::{Scenario, Simulation};
use unspool_testkit::random::Random;

use crate::support::{addresses, decode_into, plain, seeded};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Entry {
    Item(Item),
    Ticks(Option<u64>),
    Thread(Option<Thread>),
}

/// Records every call.
struct Log {
    entries: Vec<Entry>,
    delivery: Delivery,
    timed: bool,
    /// Whether it does without events.
    quiet: bool,
    /// Whether it does without some of the times.
    skips: bool,
    /// Its bits answer `is_full`, in turn.
    fullness: Cell<u64>,
}

impl Log {
    fn new(timed: bool) -> Log {
        Log {
            entries: Vec::new(),
            delivery: Delivery::InOrder,
            timed,
            quiet: false,
            skips: false,
            fullness: Cell::new(0),
        }
    }

    fn without_blocks(&self) -> Vec<Entry> {
        self.entries.iter().copied().filter(|entry| !matches!(entry, Entry::Item(Item::Block(_)))).collect()
    }
}

impl Sink for Log {
    fn block(&mut self, block: &Block) {
        self.entries.push(Entry::Item(Item::Block(*block)));
    }

    fn event(&mut self, event: &Event) {
        if !self.quiet {
            self.entries.push(Entry::Item(Item::Event(*event)));
        }
    }

    fn wants_events(&self) -> bool {
        !self.quiet
    }

    fn gap(&mut self, gap: &Gap) {
        self.entries.push(Entry::Item(Item::Gap(*gap)));
    }

    fn thread(&mut self, thread: Option<Thread>) {
        self.entries.push(Entry::Thread(thread));
    }

    fn wants_time(&self) -> bool {
        self.timed
    }

    fn time(&mut self, time: Time) {
        self.entries.push(Entry::Ticks(time.ticks));
    }

    fn can_skip_to(&self, _: Time) -> bool {
        self.skips
    }

    fn is_full(&self) -> bool {
        self.fullness.replace(self.fullness.get().rotate_right(1)) & 1 != 0
    }

    fn delivery(&self) -> Delivery {
        self.delivery
    }
}

/// The same code in another thread every so many ticks.
struct Scheduled(Image);

impl Code for Scheduled {
    fn id(&self) -> CodeId {
        self.0.id()
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        self.0.read(address, buffer)
    }

    fn locate(&mut self, place: &Place) -> Context {
        let slice = place.time.unwrap_or(0) / 1000;
        Context::new(Some(Thread { pid: 1, tid: slice as u32 }), (slice + 1).checked_mul(1000))
    }
}

/// A simulation. Two in three have damage in the trace or in the code, and so no truth.
fn perhaps_damaged(seed: u64) -> Simulation {
    let (mut run, mut random) = (Scenario::random(seed).run(), Random::new(!seed));
    let bytes = match random.below(3) {
        0 => return run,
        1 => &mut run.trace,
        _ => &mut run.code,
    };
    for _ in 0..1 + random.below(6) {
        let at = random.below(bytes.len() as u64) as usize;
        match random.below(6) {
            0 if at > bytes.len() / 2 => bytes.truncate(at),
            1 => _ = bytes.remove(at),
            2 => bytes.insert(at, random.any() as u8),
            3 => bytes[at] ^= 1 << random.below(8),
            _ => bytes[at] = random.any() as u8,
        }
    }
    run.config.resync = *random.pick(&[Resync::Address, Resync::SyncPoint]);
    run.config.errata = Errata::of(random.pick(&["0/0", "6/61", "6/94", "6/85", "6/92"]).parse().unwrap());
    run.config.return_compression = !random.one_in(6);
    run
}

fn log(run: &Simulation, config: &Config, cache: &mut Cache, code: &mut dyn Code, mut log: Log) -> Log {
    decode_into(&run.trace, config, cache, code, &mut log);
    log
}

fn tally_of(entries: &[Entry]) -> Tally {
    let mut tally = Tally::new();
    for entry in entries {
        match entry {
            Entry::Item(Item::Block(block)) => tally.block(block),
            Entry::Item(Item::Event(event)) => tally.event(event),
            Entry::Item(Item::Gap(gap)) => tally.gap(gap),
            _ => {}
        }
    }
    tally
}

#[track_caller]
fn assert_same_counts(found: &Tally, expected: &Tally) {
    assert_eq!(found.edges(), expected.edges());
    assert_eq!(found.blocks().collect::<HashMap<_, _>>(), expected.blocks().collect());
}

#[track_caller]
fn assert_same<T: PartialEq + std::fmt::Debug>(found: &[T], expected: &[T]) {
    let agreed = found.iter().zip(expected).take_while(|(found, expected)| found == expected).count();
    let around = |all: &[T]| {
        all.iter().skip(agreed.saturating_sub(2)).take(5).map(|one| format!("{one:x?}\n")).collect::<String>()
    };
    assert!(
        found == expected,
        "from {agreed} on, found\n{}but expected\n{}",
        around(found),
        around(expected)
    );
}

/// Decodes each chunk alone, with the sink that `decode` passes on.
fn for_each_chunk(run: &Simulation, spacing: usize, mut decode: impl FnMut(Decoder, &[u8])) {
    let mut start = 0;
    loop {
        let from = (start + spacing).min(run.trace.len());
        let next = run.config.find_chunk(&run.trace[from..], from as u64);
        decode(Decoder::for_chunk(run.config.clone(), start as u64, next), &run.trace[start..]);
        let Some(next) = next else { return };
        start = next.offset as usize;
    }
}

fn chunks_equal_one_pass(run: &Simulation, spacing: usize, timed: bool) {
    let (mut image, mut cache) = (run.image(), Cache::new());
    let whole = log(run, &run.config, &mut cache, &mut image, Log::new(timed));
    let (mut parts, mut total, mut seams) = (Log::new(timed), Tally::new(), Vec::new());
    for_each_chunk(run, spacing, |mut decoder, bytes| {
        decoder.push(bytes, &mut cache, &mut image, &mut parts);
        decoder.finish(&mut cache, &mut image, &mut parts);
    });
    for_each_chunk(run, spacing, |mut decoder, bytes| {
        let mut tally = Tally::new();
        decoder.push(bytes, &mut cache, &mut image, &mut tally);
        decoder.finish(&mut cache, &mut image, &mut tally);

        seams.push(tally.take_seam());
        total.merge(tally);
    });
    total.join(seams);
    assert_same(&with_times(&parts.entries), &with_times(&whole.entries));
    assert_same_counts(&total, &tally_of(&whole.entries));
}

fn with_times(entries: &[Entry]) -> Vec<(Option<u64>, Entry)> {
    let mut now = None;
    let timed = entries.iter().filter_map(|&entry| match entry {
        Entry::Ticks(ticks) => {
            now = ticks;
            None
        }
        _ => Some((now, entry)),
    });
    timed.collect()
}

/// Bytes in which packets, and sync points that lead into `code`, are common.
fn noise(random: &mut Random, code: u64) -> Vec<u8> {
    let mut builder = unspool_pt::TraceBuilder::new();
    for _ in 0..200 {
        let address = code + random.below(300);
        match random.below(12) {
            0 if random.one_in(3) => {
                let address = Some(address).filter(|_| random.one_in(2));
                builder.sync(address).sync(address).bytes(&[0; 20]).sync(address)
            }
            0 => builder.sync(Some(address)),
            1 => builder.bytes(&sync::PSB[..2 + random.below(15) as usize]),
            2 => builder.tip(address),
            3 => builder.fup(address),
            4 => builder.enable(address),
            5 => builder.disable(Some(address).filter(|_| random.one_in(2))),
            6 | 7 => {
                let opcodes = [3, 0x13, 0x22, 0x23, 0x43, 0x63, 0x73, 0xa3, 0xc8, 0xf3, 0x92, 0xb3, 0xe2];
                builder
                    .bytes(&[2, *random.pick(&opcodes)])
                    .bytes(&(random.any() >> random.below(64)).to_le_bytes())
            }
            8 => builder.bytes(&[*random.pick(&[0x19, 0x59, 0x99, 0xd9, 0xff]), random.any() as u8 & 0x23]),
            9 => builder.bytes(&[random.any() as u8]),
            _ => builder.bytes(&[random.any() as u8 & !1]),
        };
    }
    builder.build()
}

/// Gives the cache that the fast path used.
fn fast_equals_plain(run: &Simulation, timed: bool, limit: usize, code: &mut dyn Code) -> Cache {
    let mut cache = Cache::new();
    let expected = log(run, &plain(&run.config), &mut cache, code, Log::new(timed));
    assert_eq!(cache.statistics().total(), 0);
    let mut cache = Cache::with_limit(limit);
    for _cold_then_warm in 0..2 {
        assert_same(&log(run, &run.config, &mut cache, code, Log::new(timed)).entries, &expected.entries);
    }
    let skipped =
        log(run, &run.config, &mut cache, code, Log { delivery: Delivery::Skipped, ..Log::new(timed) });
    assert_same(&skipped.without_blocks(), &expected.without_blocks());
    let counted =
        log(run, &run.config, &mut cache, code, Log { delivery: Delivery::Counted, ..Log::new(timed) });
    assert_same(&counted.without_blocks(), &expected.without_blocks());
    let quiet = log(run, &run.config, &mut cache, code, Log { quiet: true, ..Log::new(timed) });
    let is_event = |entry: &Entry| matches!(entry, Entry::Item(Item::Event(_)));
    assert_same(
        &quiet.entries,
        &expected.entries.iter().copied().filter(|entry| !is_event(entry)).collect::<Vec<_>>(),
    );
    let skipping = Log { delivery: Delivery::Skipped, skips: true, ..Log::new(timed) };
    let skipping = log(run, &run.config, &mut cache, code, skipping);
    assert_same(&with_times(&skipping.without_blocks()), &with_times(&expected.without_blocks()));
    let hurried = log(
        run,
        &run.config,
        &mut cache,
        code,
        Log { delivery: Delivery::Counted, quiet: true, ..Log::new(timed) },
    );
    assert_same(&hurried.without_blocks(), &quiet.without_blocks());
    let blocks = |log: &Log| {
        tally_of(&log.entries).blocks().map(|(&block, times)| (block, times)).collect::<HashMap<_, _>>()
    };
    assert_eq!(blocks(&hurried), blocks(&expected));
    let mut tally = Tally::new();
    decode_into(&run.trace, &run.config, &mut cache, code, &mut tally);
    assert_same_counts(&tally, &tally_of(&expected.entries));
    cache
}

fn pieces_equal_one_push(run: &Simulation, seed: u64, timed: bool) {
    let (mut image, mut cache, mut random) = (run.image(), Cache::new(), Random::new(seed));
    let quiet = random.one_in(2);
    let expected = log(run, &run.config, &mut cache, &mut image, Log { quiet, ..Log::new(timed) });
    let (sparse, longest) = (random.any() & random.any() & random.any(), *random.pick(&[1, 9, 100, 5000]));
    let fullness = Cell::new(*random.pick(&[0, sparse, u64::MAX]));
    let (mut found, mut decoder) =
        (Log { fullness, quiet, ..Log::new(timed) }, Decoder::new(run.config.clone()));
    let (mut rest, mut idle_calls) = (&run.trace[..], 0);
    while !rest.is_empty() {
        let piece = &rest[..rest.len().min(random.below(longest + 1) as usize)];
        let taken = decoder.push(piece, &mut cache, &mut image, &mut found);
        idle_calls = if taken == 0 { idle_calls + 1 } else { 0 };
        assert!(idle_calls < 200, "no progress");
        rest = &rest[taken..];
    }
    decoder.finish(&mut cache, &mut image, &mut found);
    assert_same(&found.entries, &expected.entries);
}

/// A smaller seed is no simpler case.
fn unshrunk() -> ProptestConfig {
    ProptestConfig { max_shrink_iters: 0, ..seeded() }
}

fn cache_limit() -> impl Strategy<Value = usize> {
    prop_oneof![Just(Cache::DEFAULT_LIMIT), Just(1 << 18), Just(0), 0..20_000_usize]
}

proptest! {
    #![proptest_config(unshrunk())]

    #[test]
    fn the_plain_walker_finds_the_truth(seed: u64) {
        let run = Scenario::random(seed).run();
        let (mut items, mut tally) = (Vec::new(), Tally::new());
        decode_into(&run.trace, &plain(&run.config), &mut Cache::new(), &mut run.image(), &mut items);
        assert_same(&addresses(&items), &run.addresses());
        for item in &items {
            match item {
                Item::Gap(gap) => assert_eq!(gap.cause, GapCause::Overflow),
                Item::Event(Event { kind: EventKind::PtWrite { value, .. }, address, .. }) => {
                    assert_eq!(Some(*value), *address);
                }
                _ => {}
            }
        }
        decode_into(&run.trace, &plain(&run.config), &mut Cache::new(), &mut run.image(), &mut tally);
        let edges: BTreeMap<_, _> = tally.edges().iter().map(|edge| ((edge.from, edge.to), edge.count)).collect();
        assert_eq!(edges, run.edges());
    }

    #[test]
    fn events_need_no_code(seed: u64) {
        let mut run = Scenario::random(seed).run();
        let kinds = |run: &Simulation, code: &mut Image| {
            let entries = log(run, &run.config, &mut Cache::new(), code, Log::new(false)).without_blocks();
            let kind = |entry: &Entry| match entry {
                Entry::Item(Item::Event(event)) => (event.offset, Some(event.kind)),
                Entry::Item(Item::Gap(gap)) => (gap.offset, None),
                _ => unreachable!(),
            };
            entries.iter().map(kind).collect::<Vec<_>>()
        };
        let expected = kinds(&run, &mut run.image());
        run.config.depth = Depth::Events;
        assert_same(&kinds(&run, &mut Image::new()), &expected);
    }

    #[test]
    fn time_never_runs_backwards(seed: u64) {
        let run = Scenario { timing: true, ..Scenario::random(seed) }.run();
        let found = log(&run, &run.config, &mut Cache::new(), &mut run.image(), Log::new(true));
        let times: Vec<_> = with_times(&found.entries).iter().map(|(ticks, _)| ticks.unwrap()).collect();
        assert!(times.is_sorted() && times.last() > times.first());
    }

    #[test]
    fn cuts_and_full_sinks_change_nothing(seed: u64, timed: bool) {
        pieces_equal_one_push(&perhaps_damaged(seed), seed, timed);
    }

    #[test]
    fn chunks_of_a_sound_trace_equal_one_pass(seed: u64, timed: bool, spacing in 1..600_usize) {
        chunks_equal_one_pass(&Scenario { sync_every: 60, ..Scenario::random(seed) }.run(), spacing, timed);
    }

    #[test]
    fn chunks_of_a_damaged_trace_equal_one_pass(seed: u64, spacing in 1..600_usize) {
        chunks_equal_one_pass(&perhaps_damaged(seed), spacing, false);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..unshrunk() })]

    #[test]
    fn the_decoder_conforms(seed: u64) {
        let run = Scenario { sync_every: 60, ..Scenario::random(seed) }.run();
        conformance::check(&run.config, &run.trace, &mut Scheduled(run.image()));
    }
}

#[test]
fn the_fast_path_equals_the_plain_walker() {
    let share = FastPathShare::default();
    proptest!(unshrunk(), |(seed: u64, timed: bool, limit in cache_limit())| {
        let run = perhaps_damaged(seed);
        share.add(&fast_equals_plain(&run, timed, limit, &mut run.image()));
    });
    share.assert_at_least(90);
}

#[test]
fn threads_switch_at_the_same_block_on_the_fast_path() {
    let share = FastPathShare::default();
    proptest!(unshrunk(), |(seed: u64, timed: bool, limit in cache_limit())| {
        let run = perhaps_damaged(seed);
        share.add(&fast_equals_plain(&run, timed, limit, &mut Scheduled(run.image())));
    });
    share.assert_at_least(90);
}

#[test]
fn noise_decodes_alike_every_way() {
    let share = FastPathShare::default();
    proptest!(unshrunk(), |(seed: u64, timed: bool, limit in cache_limit())| {
        let (mut run, mut random) = (perhaps_damaged(seed), Random::new(seed));
        run.trace = noise(&mut random, run.address);
        if random.one_in(2) {
            run.code = (0..300).map(|_| random.any() as u8).collect();
        }
        share.add(&fast_equals_plain(&run, timed, limit, &mut run.image()));
        pieces_equal_one_push(&run, seed, timed);
    });
    share.assert_at_least(50);
}
