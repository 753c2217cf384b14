//! CoreSight's protocols. An input is settings, code and trace.

use std::hint::black_box;

use unspool::coresight::{Config, Decoder, PacketReader, Packets, Profile, Protocol, Register};
use unspool::flow::{CacheStatistics, Depth, Resync};

use crate::decoder::Case;
use crate::{Settings, split};

/// The protocols that have a fast path.
pub const INSTRUCTION_PROTOCOLS: [Protocol; 4] =
    [Protocol::Etm4, Protocol::Ete, Protocol::Etm3, Protocol::Ptm];
const PROFILES: [Profile; 3] = [Profile::A, Profile::R, Profile::M];

/// Lists the packets and decodes the trace, whole and in pieces, as one of these protocols.
pub fn check(input: &[u8], protocols: &[Protocol]) {
    let (mut case, config) = read(input, protocols);
    let (mut reader, mut packets) = (PacketReader::new(&config), Vec::new());
    case.trace.chunks(7).for_each(|piece| reader.push(piece, |packet| packets.push(packet)));
    reader.finish(|packet| packets.push(packet));
    assert_eq!(packets, Packets::new(&config, case.trace).collect::<Vec<_>>());
    for packet in packets {
        black_box(packet.kind.to_string());
    }
    black_box(config.find_chunk(case.trace, 0));
    case.check_pieces(|| Box::new(Decoder::new(config.clone())));
}

/// Compares the fast path with the plain walker.
pub fn check_paths(input: &[u8]) -> CacheStatistics {
    let (mut case, config) = read(input, &INSTRUCTION_PROTOCOLS);
    let at = |depth| {
        let mut config = config.clone();
        config.depth = depth;
        Decoder::new(config)
    };
    case.check_paths(|| at(Depth::Flow), || at(Depth::PlainFlow))
}

/// The settings that choose `config`, for code at `address`.
pub fn settings(address: u64, config: &Config) -> Vec<u8> {
    let protocol = INSTRUCTION_PROTOCOLS.iter().position(|&it| it == config.protocol).unwrap_or(0);
    let profile = PROFILES.iter().position(|&it| it == config.core.profile).unwrap_or(0);
    let mut settings = Case::settings(address);
    settings.extend([protocol as u8, profile as u8, config.core.architecture, 0, 0]);
    settings.extend(registers(config.protocol).flat_map(|register| config.register(register).to_le_bytes()));
    settings
}

fn read<'a>(input: &'a [u8], protocols: &[Protocol]) -> (Case<'a>, Config) {
    let [settings, code, trace] = split(input);
    let mut settings = Settings(settings);
    let case = Case::new(&mut settings, code, trace);
    let mut config = Config::new(settings.pick(protocols));
    config.core.profile = settings.pick(&PROFILES);
    config.core.architecture = settings.byte();
    config.depth = settings.pick(&[Depth::Flow, Depth::PlainFlow, Depth::Events]);
    config.resync = settings.pick(&[Resync::Address, Resync::SyncPoint]);
    for register in registers(config.protocol) {
        config.set(register, settings.word());
    }
    (case, config)
}

fn registers(protocol: Protocol) -> impl Iterator<Item = Register> {
    Register::ALL.iter().copied().filter(move |register| register.belongs_to(protocol))
}
