//! OpenCSD's reading of what the tests write, for features that no real capture shows.

use unspool_coresight::etm3::{DataAddress, Packet, SyncReason};
use unspool_coresight::{Config, Protocol};

use super::machine::{Options, record};
use super::script::*;
use super::stm::nibbles;
use crate::opencsd;
use crate::support::core;

/// Checks that the listing has these texts, in this order.
#[track_caller]
fn assert_lists(config: &Config, trace: &[u8], texts: &[&str]) {
    let listing = opencsd::listing(config, &[0; 4], trace, &[]);
    let mut rest = listing.as_str();
    for text in texts {
        rest = rest.split_once(text).unwrap_or_else(|| panic!("no {text:?} in {listing}")).1;
    }
}

#[test]
#[ignore = "needs trc_pkt_lister, from libopencsd-bin"]
fn opencsd_reads_random_programs_alike() {
    for core in ["cortex-a7", "cortex-r5", "cortex-m4", "cortex-a9", "cortex-a15"] {
        for seed in 0..8 {
            let [cycle_accurate, return_stack, broadcast] = [1, 2, 4].map(|bit| seed & bit != 0);
            let options = Options { seed, core, cycle_accurate, return_stack, broadcast, disputed: false };
            let recording = record(options);
            let [ours, theirs] = opencsd::outlines(&recording.config, &recording.code, &recording.trace);
            assert!(!ours.exceptions.is_empty());
            assert_eq!(ours, theirs, "{options:?}");
        }
    }
}

/// It stops at the first data packet, and misreads an address of several bytes.
#[test]
#[ignore = "needs trc_pkt_lister, from libopencsd-bin"]
fn opencsd_reads_each_data_packet_alike() {
    let config = core("cortex-r5", &["ETMCR=0xc"]);
    for (packet, texts) in [
        (Packet::Data { address: DataAddress::Next, value: Some(0x12_3456) }, ["NORM_DATA", "Val=0x123456"]),
        (Packet::Placeholder { address: DataAddress::Next, tag: 3 }, ["OOO_ADDR_PLC", "Tag=0x"]),
        (Packet::LateData { tag: 2, value: 0x1234 }, ["OOO_DATA", "Val=0x1234"]),
        (Packet::ValueNotTraced(DataAddress::Next), ["VAL_NOT_TRACED", ""]),
        (Packet::StoreFailed, ["STORE_FAIL", ""]),
        (Packet::DataSuppressed, ["DATA_SUPPRESSED", ""]),
    ] {
        assert_lists(
            &config,
            &encode(&config, &[Packet::Sync, isync(SyncReason::Enabled, 0x1000), packet]),
            &texts,
        );
    }
}

#[test]
#[ignore = "needs trc_pkt_lister, from libopencsd-bin"]
fn opencsd_reads_rare_stm_packets_alike() {
    let (config, trace) =
        (Config::new(Protocol::Stm), nibbles("S f004 d5 16 f51234 17 f0709 0 207 f208 fb0000000000000009"));
    let ours = [
        "data value=0x5 bits=4 marked=true ticks=4",
        "data value=0x1234 bits=16 ticks=5",
        "trigger sources=0x9 ticks=5",
        "master-error code=0x7",
        "global-error code=0x8",
        "data value=0x9 bits=64 marked=true",
    ];
    assert_eq!(listing(&config, &trace)[2..8], ours);
    let theirs = ["D4MTS", "0x5", "0004 ", "D16TS", "0x1234", "0005 ", "TRIG", "MERR", "GERR", "D64M"];
    assert_lists(&config, &trace, &theirs);
}
