//! The packet layer.

use unspool_coresight::etm4::TraceBuilder;
use unspool_coresight::{Config, Packets};

use crate::support::core;

/// Checks that the packets, one after another and after a sync point, are listed as given.
#[track_caller]
fn check(config: &Config, packets: &[(&[u8], &str)]) {
    let mut trace = TraceBuilder::new(config);
    trace.sync(0);
    for (bytes, _) in packets {
        trace.bytes(bytes);
    }
    let trace = trace.build();
    let found: Vec<_> =
        Packets::new(config, &trace).skip(2).map(|packet| (packet.len, packet.kind.to_string())).collect();
    let wanted: Vec<_> = packets.iter().map(|&(bytes, text)| (bytes.len() as u64, text.to_owned())).collect();
    assert_eq!(found, wanted);
}

#[test]
fn addresses_change_the_last_one_or_repeat_one_of_three() {
    check(
        &core("neoverse-n2", &[]),
        &[
            (&[0x9d, 0x01, 0x02, 0x03, 0x04, 0x05, 0x06, 0x07, 0x08], "address address=0x807060504030404"),
            (&[0x9a, 0x7f, 0x7f, 0x00, 0x00], "address address=0x80706050000fffc"),
            (&[0x95, 0x01], "address address=0x80706050000fe04"),
            (&[0x95, 0x81, 0x80], "address address=0x807060500010004"),
            (&[0x92], "address address=0x80706050000fffc"),
            (&[0x9e, 0x01, 0x82, 0x03, 0x04, 0x00, 0x00, 0x00, 0x00], "address address=0x4038202 t32=true"),
            (&[0x96, 0x7f], "address address=0x40382fe t32=true"),
            (&[0xb5, 0x80, 0x01], "source-address address=0x4030100 t32=true"),
            (&[0xb1], "source-address address=0x40382fe t32=true"),
            (&[0x01, 0x00], "trace-info info=0x0 key=0 speculation=0 threshold=0"),
            (&[0x91], "address address=0x0"),
        ],
    );
}

#[test]
fn atoms_are_listed_oldest_first() {
    check(
        &core("cortex-a53", &[]),
        &[
            (&[0xf6], "atoms atoms=N"),
            (&[0xd9], "atoms atoms=EN"),
            (&[0xfb], "atoms atoms=EEN"),
            (&[0xdc], "atoms atoms=NEEE"),
            (&[0xf5], "atoms atoms=NEEEE"),
            (&[0xe1], "atoms atoms=EEEEN"),
            (&[0xd4], "atoms atoms=EEEEEEEEEEEEEEEEEEEEEEEE"),
        ],
    );
}

#[test]
fn time_changes_its_low_bits_and_cycles_add_the_threshold() {
    check(
        &core("cortex-a53", &[]),
        &[
            (
                &[0x01, 0x0f, 0x01, 0x02, 0x03, 0x80, 0x01],
                "trace-info info=0x1 key=2 speculation=3 threshold=128",
            ),
            (
                &[0x02, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80],
                "timestamp ticks=9223372036854775808",
            ),
            (&[0x03, 0x01, 0x81, 0x01], "timestamp ticks=9223372036854775809 cycles=129"),
            (&[0x88], "timestamp-marker"),
            (&[0x0e, 0x05], "cycle-count cycles=133"),
            (&[0x0f], "cycle-count"),
            (&[0x0d, 0xf2], "cycle-count cycles=130"),
            (&[0x11], "cycle-count cycles=129"),
        ],
    );
}

#[test]
fn ete_has_packets_of_its_own() {
    check(
        &core("neoverse-n2", &["TRCIDR0=0x28018ea1"]),
        &[
            (
                &[0x81, 0xfa, 1, 0, 0, 0, 2, 0, 0, 0],
                "context exception_level=2 security=realm aarch64=true virtual_machine=0x1 context_id=0x2",
            ),
            (&[0x80], "context exception_level=2 security=realm aarch64=true"),
            (
                &[0x09, 0x01, 0xff, 0, 0, 0, 0, 0, 0, 0x80],
                "instrumentation exception_level=1 value=0x80000000000000ff",
            ),
            (&[0x06, 0x01, 0x70], "exception number=0x0 no_address=true"),
            (&[0x06, 0x31, 0x70], "transaction-failure"),
            (&[0xa5, 0x04, 0x09], "q count=9 address=0x10"),
            (&[0xaf], "q"),
            (&[0x33], "mispredict atoms=N count=0 mispredict=true"),
            (&[0x3f], "cancel atoms=E count=5 mispredict=true"),
            (&[0x07], "bad header=0x7"),
            (&[0xf7, 0x00], "skipped"),
        ],
    );
}

#[test]
fn conditional_and_data_packets_have_their_lengths() {
    check(
        &core("cortex-r52", &[]),
        &[
            (&[0x6c, 0x81, 0x01], "conditional-instruction format=1 payload=0x81"),
            (&[0x41], "conditional-instruction format=2 payload=0x1"),
            (&[0x6d, 0x05], "conditional-instruction format=3 payload=0x5"),
            (&[0x69, 0x81, 0x01, 0x02], "conditional-result format=1 payload=0x200000081"),
            (&[0x6e, 0x03], "conditional-result format=1 payload=0x3"),
            (&[0x4d], "conditional-result format=2 payload=0x5"),
            (&[0x51, 0x23], "conditional-result format=3 payload=0x123"),
            (&[0x46], "conditional-result format=4 payload=0x2"),
            (&[0x43], "conditional-flush"),
            (&[0x27], "data-sync number=7"),
            (&[0x2c], "data-sync atoms=4"),
            (&[0x06, 0x91, 0x30], "exception number=0x208 fault_pending=true"),
            (&[0x9a, 0x00], "truncated"),
        ],
    );
}
