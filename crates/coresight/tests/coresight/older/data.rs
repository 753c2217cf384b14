//! ETMv3's data trace.

use unspool_coresight::etm3::DataAddress::{self, At, Next};
use unspool_coresight::etm3::{ISync, Packet, SyncReason};
use unspool_flow::EventKind;

use super::script::a32::NOP;
use super::script::*;
use crate::support::{Log, core, decode, halves, words};

const BOTH: &str = "ETMCR=0xe";
const LDR: u32 = 0xe591_0000;
const STR: u32 = 0xe581_0000;
const STM: u32 = 0xe881_000e;
const SWP: u32 = 0xe101_0092;
const STREX: u32 = 0xe181_0f92;
const MRC: u32 = 0xee11_0f10;

fn data(address: DataAddress, value: u32) -> Packet {
    Packet::Data { address, value: Some(value) }
}

/// `instruction kind location value`, in hex.
fn transfers(log: &Log) -> Vec<String> {
    let hex = |number: Option<u64>| number.map_or("?".to_owned(), |number| format!("{number:x}"));
    let lines = log.events().filter_map(|event| {
        let start = format!("{} {}", hex(event.address), event.kind.name());
        match event.kind {
            EventKind::DataAccess { location, value, .. } => {
                Some(format!("{start} {} {}", hex(location), hex(value)))
            }
            EventKind::StoreFailed | EventKind::DataSuppressed => Some(start),
            _ => None,
        }
    });
    lines.collect()
}

fn transfers_of(options: &str, code: &[u32], packets: &[Packet]) -> Vec<String> {
    transfers(&run(&core("cortex-r5", &[options]), &words(code), 0x1000, packets))
}

#[test]
fn data_packets_have_the_specified_layout() {
    let packets =
        [0x2a, 0x84, 0x80, 0x80, 0x80, 0x12, 0x34, 0x12, 0x02, 0x7a, 0x10, 0x58, 0x44, 0x07, 0x50, 0x62];
    let wanted = [
        "data address=0x20000004 value=0x1234",
        "data next_word=true value=0x0",
        "value-not-traced address=0x20000010",
        "placeholder next_word=true tag=2",
        "late-data tag=2 value=0x7",
        "store-failed",
        "data-suppressed",
    ];
    let trace = [&[0, 0, 0, 0, 0, 0x80], &packets[..]].concat();
    assert_eq!(listing(&core("cortex-r5", &[BOTH]), &trace)[1..], wanted);
    assert_eq!(listing(&core("cortex-r5", &[]), &trace)[1], "bad header=0x2a");
}

#[test]
fn a_transfer_belongs_to_the_latest_load_or_store_that_passed() {
    let packets = [atoms("ENE"), data(At(0x8000), 5), atoms("E"), data(At(0x8010), 0), data(Next, 0x1_0000)];
    let packets = [&packets[..], &[Packet::ValueNotTraced(Next)]].concat();
    let wanted = ["1000 load 8000 5", "100c store 8010 0", "100c store 8014 10000", "100c store 8018 ?"];
    assert_eq!(transfers_of(BOTH, &[LDR, STR, NOP, STM], &packets), wanted);
}

#[test]
fn a_swap_loads_and_stores_and_a_coprocessor_has_no_address() {
    let packets = [atoms("E"), data(At(0x80), 1), data(Next, 2), atoms("E"), data(Next, 3)];
    assert_eq!(
        transfers_of(BOTH, &[SWP, MRC], &packets),
        ["1000 load 80 1", "1000 store 80 2", "1004 load ? 3"]
    );
}

#[test]
fn a_late_value_finds_its_placeholder_or_is_given_up() {
    let miss = |address, tag| Packet::Placeholder { address: At(address), tag };
    let late = Packet::LateData { tag: 2, value: 9 };
    let packets = [atoms("E"), miss(0x10, 1), atoms("E"), miss(0x20, 2), atoms("E"), data(At(0x30), 3), late];
    let wanted = ["1008 store 30 3", "1004 load 20 9", "1000 load 10 ?"];
    assert_eq!(transfers_of(BOTH, &[LDR, LDR, STR], &packets), wanted);
}

#[test]
fn an_aborted_instruction_moved_nothing() {
    let failed = [atoms("E"), data(At(4), 1), Packet::StoreFailed];
    let aborted = [atoms("E"), data(At(8), 2), Packet::DataSuppressed, exception(12, true, 0x1000)];
    let wanted = ["1000 store 4 1", "1000 store-failed", "1000 data-suppressed"];
    assert_eq!(transfers_of(BOTH, &[STREX, LDR], &[&failed[..], &aborted].concat()), wanted);
}

#[test]
fn addresses_or_values_can_be_traced_alone() {
    assert_eq!(transfers_of("ETMCR=8", &[LDR], &[atoms("E"), data(At(4), 0)]), ["1000 load 4 ?"]);
    assert_eq!(
        transfers_of("ETMCR=4", &[LDR], &[atoms("E"), data(DataAddress::Unknown, 7)]),
        ["1000 load ? 7"]
    );
}

#[test]
fn data_can_be_traced_with_no_instructions() {
    let config = core("cortex-r5", &["ETMCR=0x10000c"]);
    let trace =
        encode(&config, &[Packet::Sync, Packet::ISync(ISync::default()), data(At(4), 1), data(Next, 2)]);
    assert_eq!(transfers(&decode(&trace, &config, &words(&[]))), ["? data-access 4 1", "? data-access 8 2"]);
    assert_eq!(config.find_chunk(&trace, 0), None);
}

#[test]
fn tracing_can_start_within_a_transfer() {
    let (config, push_and_nops) = (core("cortex-r5", &[BOTH]), halves(&[0xb503, 0xbf00, 0xbf00]));
    let mut start = state(SyncReason::Enabled, 0x1003);
    start.in_progress = at(0x1001);
    let trace = encode(&config, &[Packet::Sync, Packet::ISync(start), data(At(0x40), 6), atoms("E")]);
    let log = decode(&trace, &config, &push_and_nops);
    assert_eq!(
        (log.addresses(), transfers(&log)),
        (vec![0x1000, 0x1002], vec!["1000 store 40 6".to_owned()])
    );
}
