//! Intel PT. An input is settings, code and trace.

use std::hint::black_box;

use unspool::flow::{CacheStatistics, Resync};
use unspool::pt::{Config, CpuModel, Decoder, Depth, Errata, Packets};

use crate::decoder::Case;
use crate::{Settings, split};

/// Lists the packets, and decodes the trace whole and in pieces.
pub fn check(input: &[u8]) {
    let (mut case, config) = read(input);
    for (_, packet) in Packets::with_errata(case.trace, config.errata) {
        black_box(packet.map_or_else(|error| error.to_string(), |packet| packet.to_string()));
    }
    black_box(config.find_chunk(case.trace, 0));
    case.check_pieces(|| Box::new(Decoder::new(config.clone())));
}

/// Compares the fast path with the plain walker.
pub fn check_paths(input: &[u8]) -> CacheStatistics {
    let (mut case, config) = read(input);
    let at = |depth| {
        let mut config = config.clone();
        config.depth = depth;
        Decoder::new(config)
    };
    case.check_paths(|| at(Depth::Flow), || at(Depth::PlainFlow))
}

fn read(input: &[u8]) -> (Case<'_>, Config) {
    let [settings, code, trace] = split(input);
    let mut settings = Settings(settings);
    let case = Case::new(&mut settings, code, trace);
    let mut config = Config::default();
    config.depth = settings.pick(&[Depth::Flow, Depth::PlainFlow, Depth::Events]);
    config.resync = settings.pick(&[Resync::Address, Resync::SyncPoint]);
    config.return_compression = !settings.flag();
    let cpu: Option<CpuModel> = format!("6/{}/0", settings.byte()).parse().ok();
    config.errata = cpu.map(Errata::of).unwrap_or_default();
    config.traced_ranges.extend(settings.flag().then_some(case.address..=case.address.saturating_add(0x40)));
    config.timing.mtc_shift = settings.byte();
    config.timing.tsc_per_crystal = Some((settings.word(), settings.word())).filter(|_| settings.flag());
    config.timing.nominal_ratio = Some(settings.byte()).filter(|_| settings.flag());
    config.timing.reference = settings.long();
    (case, config)
}
