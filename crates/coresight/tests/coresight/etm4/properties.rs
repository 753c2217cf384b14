//! What holds for every trace, sound or damaged.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use unspool_coresight::etm4::TraceBuilder;
use unspool_coresight::{Config, Register};
use unspool_flow::{Cache, Image, Resync};
use unspool_testkit::conformance::{self, FastPathShare};

use super::machine::{Kind, Options, record};
use crate::invariants::{check_cache, check_chunks, check_pieces};
use crate::support::*;

fn options() -> impl Strategy<Value = Options> {
    let kind = prop_oneof![Just(Kind::AArch64), Just(Kind::AArch32), Just(Kind::Microcontroller)];
    (any::<u64>(), kind, any::<[bool; 5]>()).prop_map(
        |(seed, kind, [return_stack, broadcast, speculates, timestamps, counts_cycles])| Options {
            seed,
            kind,
            return_stack,
            broadcast,
            speculates,
            timestamps,
            counts_cycles,
            unusual: true,
        },
    )
}

/// A packet that bears on speculation, in any of its formats.
fn resolution(choice: u8) -> Vec<u8> {
    let (discard, overflow, commit, cancel) = (vec![0, 0x03], vec![0, 0x05], 0x2d, 0x2e);
    let small = choice / 8;
    match choice % 8 {
        0 => discard,
        1 => overflow,
        2 => vec![commit, small % 4],
        3 => vec![cancel + small % 2, small / 8],
        // Cycle Count Formats 2 and 3
        4 => vec![0x0c + small % 2, choice],
        5 => vec![0x10 + small % 16],
        // Mispredict, and Cancel Formats 2 and 3
        _ => vec![0x30 + small % 16],
    }
}

/// A recording in which some bytes of trace and code are changed, dropped or cleared, and packets are put in.
fn any_trace() -> impl Strategy<Value = (Config, Image, Vec<u8>)> {
    let faults = prop::collection::vec((0..8, any::<Index>(), any::<u8>()), 0..12);
    (options(), faults, any::<[bool; 2]>()).prop_map(|(options, faults, [waits, is_one_ahead])| {
        let mut recording = record(options, 300);
        for (fault, index, byte) in faults {
            let (trace, code) = (&mut recording.trace, &mut recording.code);
            let start = index.index(trace.len());
            let span = start..trace.len().min(start + usize::from(byte % 24));
            match fault {
                0 => trace[start] = byte,
                1 => drop(trace.drain(span)),
                2 => trace[span].fill(0),
                3 => *index.get_mut(code) = byte,
                _ => drop(trace.splice(start..start, resolution(byte))),
            }
        }
        if is_one_ahead && !options.speculates {
            recording.config.set(Register::TRCIDR8, 1);
        }
        recording.config.resync = if waits { Resync::SyncPoint } else { Resync::Address };
        (recording.config.clone(), recording.image(), recording.trace)
    })
}

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

#[test]
fn a_cache_of_any_size_gives_what_the_plain_walker_does() {
    // By whether the core speculates, and whether it counts cycles.
    let shares: [[FastPathShare; 2]; 2] = Default::default();
    proptest!(seeded(), |((config, image, trace) in any_trace(), limit in 0..8000usize)| {
        let speculates = config.register(Register::TRCIDR8) > 0;
        let counts_cycles = config.register(Register::TRCCONFIGR) & 1 << 4 != 0;
        shares[usize::from(speculates)][usize::from(counts_cycles)].add(&check_cache(&trace, &config, &image, limit));
    });
    shares.iter().flatten().for_each(|share| share.assert_at_least(80));
}

/// With no other packet for far longer than the decoder reads ahead, and code that any atoms fit.
#[test]
fn long_speculation_resolves_alike_on_both_paths() {
    let image = words(&(0..200).map(|index| a64::b_ne(-index.min(3))).collect::<Vec<_>>());
    let steps = prop::collection::vec(any::<(u8, u8)>(), 1500);
    proptest!(ProptestConfig { cases: 12, max_shrink_iters: 0, ..seeded() }, |(depth in 1..40u8, steps in steps)| {
        let config = core("cortex-a53", &[&format!("TRCIDR8={depth}"), "TRCCONFIGR=0x10"]);
        let (mut trace, mut uncommitted) = (TraceBuilder::new(&config), 0);
        trace.in_state(0, true).start(0x1000);
        for (choice, number) in steps {
            let some = number % (uncommitted + 1);
            match choice % 16 {
                0 => trace.commit(some.into()),
                1 => trace.cycle_count(number.into(), some.into()),
                2 => trace.cancel(some.into()),
                3 if uncommitted > 0 => trace.mispredict(),
                4 => trace.address(0x1000),
                // Atom Format 3
                _ => trace.bytes(&[0xf8 | number]),
            };
            uncommitted = match choice % 16 {
                0..=2 => uncommitted - some,
                3 if uncommitted > 0 => uncommitted,
                4 => uncommitted,
                _ => depth.min(uncommitted + 3),
            };
        }
        let cache = check_cache(&trace.build(), &config, &image, Cache::DEFAULT_LIMIT);
        assert!(cache.statistics().total() > 200, "{:?}", cache.statistics());
    });
}

#[test]
fn any_bytes_with_any_registers_decode_alike_on_both_paths() {
    let share = FastPathShare::default();
    let noise = prop::collection::vec(prop::collection::vec(any::<u8>(), 0..24), 0..24);
    proptest!(seeded(), |(options in options(), registers in any::<[u32; 4]>(), ete in any::<bool>(), noise in noise)| {
        let recording = record(options, 1);
        let mut config = core(if ete { "neoverse-n2" } else { "cortex-r52" }, &[]);
        let masks = [("TRCCONFIGR", !0), ("TRCIDR0", !0), ("TRCIDR2", !0), ("TRCIDR8", 0x8000_0001)];
        for ((name, mask), value) in masks.into_iter().zip(registers) {
            config.assign(&format!("{name}={}", value & mask)).unwrap();
        }
        let trace: Vec<u8> = noise.iter().flat_map(|noise| [&recording.trace[..], noise].concat()).collect();
        let mut cache = Cache::new();
        decode_with(&trace, &config, &recording.image(), &mut cache);
        share.add(&cache);
    });
    share.assert_at_least(5);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..seeded() })]

    #[test]
    fn the_decoder_conforms(options in options()) {
        let recording = record(options, 300);
        conformance::check(&recording.config, &recording.trace, &mut Threaded(recording.image()));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_instructions_are_those_that_ran(options in options()) {
        let cache = record(options, 300).check();
        assert!(cache.statistics().hits > 0);
    }

    #[test]
    fn pieces_and_pauses_change_nothing(
        (config, image, trace) in any_trace(),
        sizes in prop::collection::vec(1..90usize, 1..6),
        room in 1..20usize,
    ) {
        check_pieces(&trace, &config, &image, &sizes, room);
    }

    #[test]
    fn chunks_together_give_one_pass((config, image, trace) in any_trace(), spacing in 1..300usize) {
        check_chunks(&trace, &config, &image, spacing);
    }
}
