//! What holds for every trace.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use unspool_coresight::etm3::{Encoder, Packet, SyncReason};
use unspool_coresight::{Config, Protocol, Register};
use unspool_flow::{Cache, Image, Resync};
use unspool_testkit::conformance::{self, FastPathShare};

use super::machine::{options, record};
use super::script::{a32, atoms, branch, isync};
use super::stm::nibbles;
use crate::invariants::{check_cache, check_chunks, check_pieces};
use crate::support::{Threaded, core, words};

/// A recording in which some bytes are changed. Half of them are read as if data were traced too.
fn any_trace() -> impl Strategy<Value = (Config, Image, Vec<u8>)> {
    let damage = prop::collection::vec(any::<(Index, u8)>(), 0..12);
    let data_options = prop_oneof![Just(0), (0..8u32).prop_map(|bits| bits << 1)];
    (options(), damage, data_options, any::<bool>()).prop_map(|(options, damage, data_options, waits)| {
        let mut recording = record(options);
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut recording.trace) = *byte);
        let control = recording.config.register(Register::ETMCR) | data_options;
        recording.config.set(Register::ETMCR, control);
        recording.config.resync = if waits { Resync::SyncPoint } else { Resync::Address };
        (recording.config.clone(), recording.image(), recording.trace)
    })
}

fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

fn is_cycle_accurate(config: &Config) -> bool {
    config.register(Register::ETMCR) & 1 << 12 != 0
}

#[test]
fn a_cache_of_any_size_gives_what_the_plain_walker_does() {
    // By whether it is PTM, and whether it is cycle-accurate.
    let shares: [[FastPathShare; 2]; 2] = Default::default();
    let config = ProptestConfig { cases: 200, ..seeded() };
    proptest!(config, |((config, image, trace) in any_trace(), limit in 0..8000usize)| {
        let cache = check_cache(&trace, &config, &image, limit);
        let is_ptm = config.protocol == Protocol::Ptm;
        // Data trace takes the plain walker.
        if is_ptm || config.register(Register::ETMCR) & 0xe == 0 {
            shares[usize::from(is_ptm)][usize::from(is_cycle_accurate(&config))].add(&cache);
        }
    });
    shares.iter().flatten().for_each(|share| share.assert_at_least(80));
}

/// Basic blocks of any length, in rows of atoms far longer than a word, and than the decoder reads ahead.
#[test]
fn long_loops_of_etm3_give_what_the_plain_walker_does() {
    let turns = prop::collection::vec(0..6u32, 500);
    proptest!(ProptestConfig { cases: 8, ..seeded() }, |(body in 0..70u32, turns in turns, cycles in 0..2u32)| {
        let mut code = vec![a32::NOP; body as usize];
        code.extend([a32::b_ne(-(body as i32)), a32::BX_LR]);
        let config = core("cortex-a7", &[&format!("ETMCR={}", cycles << 12)]);
        let mut encoder = Encoder::new(&config);
        encoder.write(Packet::Sync).write(isync(SyncReason::Enabled, 0x1000));
        for &turns in &turns {
            let straight = "E".repeat(body as usize);
            let letters = format!("{straight}E").repeat(turns as usize) + &straight + "NE";
            for part in letters.as_bytes().chunks(9 + turns as usize) {
                encoder.write(atoms(str::from_utf8(part).unwrap()));
            }
            encoder.write(branch(0x1000));
        }
        let cache = check_cache(encoder.bytes(), &config, &words(&code), Cache::DEFAULT_LIMIT);
        assert!(cache.statistics().total() >= 500);
    });
}

#[test]
fn the_decoders_of_messages_conform() {
    // A page of ports, a global time, and writes that wait for their local timestamps.
    let itm = [0x18, 0x94, 0x85, 0x80, 0x80, 0x00, 0xb4, 0x01, 0x01, 0x41, 0x30, 0x09, 0x42, 0x20].repeat(3);
    let stm = nibbles("S f004 107 305 441 f442 2a5 S 443");
    for (protocol, trace) in [(Protocol::Itm, &itm), (Protocol::Stm, &stm), (Protocol::Etm4Data, &itm)] {
        conformance::check(&Config::new(protocol), trace, &mut Image::new());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..seeded() })]

    #[test]
    fn the_decoders_of_flow_conform(options in options()) {
        let recording = record(options);
        conformance::check(&recording.config, &recording.trace, &mut Threaded(recording.image()));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_ran_is_found(options in options()) {
        let recording = record(options);
        // This sink wants time, and in a cycle-accurate ETMv3 trace each cycle then ends a block.
        let is_fast = recording.config.protocol == Protocol::Ptm || !is_cycle_accurate(&recording.config);
        assert_eq!(recording.check().statistics().total() > 0, is_fast);
    }

    #[test]
    fn pieces_and_pauses_change_nothing((config, image, trace) in any_trace(), piece in 1..40usize) {
        check_pieces(&trace, &config, &image, &[piece], 3);
    }

    #[test]
    fn chunks_together_give_one_pass((config, image, trace) in any_trace(), spacing in 1..100usize) {
        check_chunks(&trace, &config, &image, spacing);
    }

    #[test]
    fn noise_gives_the_same_however_it_is_cut(
        stretches in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..60), 1..20),
        registers in any::<[u32; 3]>(),
        piece in 1..40usize,
    ) {
        let syncs = [vec![0, 0, 0, 0, 0, 0x80], vec![0, 0, 0, 0, 0, 0x80, 0x08], nibbles("S f004")];
        for (protocol, sync) in [(Protocol::Itm, 0), (Protocol::Etm3, 1), (Protocol::Ptm, 1), (Protocol::Stm, 2)] {
            let mut config = Config::new(protocol);
            config.set(Register::ETMCR, registers[0]).set(Register::ETMIDR, registers[1]).set(Register::ETMCCER, registers[2]);
            check_pieces(&stretches.join(&syncs[sync][..]), &config, &Image::new(), &[piece], 3);
        }
    }
}
