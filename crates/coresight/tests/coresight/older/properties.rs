//! What holds for every trace.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use unspool_coresight::{Config, Protocol, Register};
use unspool_flow::{Image, Resync};

use super::machine::{options, record};
use super::stm::nibbles;
use crate::invariants::{check_cache, check_chunks, check_pieces};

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

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_ran_is_found(options in options()) {
        record(options).check();
    }

    #[test]
    fn a_cache_of_any_size_gives_what_the_plain_walker_does((config, image, trace) in any_trace(), limit in 0..8000usize) {
        check_cache(&trace, &config, &image, limit);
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
