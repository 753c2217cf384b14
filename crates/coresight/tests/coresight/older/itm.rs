//! ITM's packets and events.

use unspool_coresight::{Config, Protocol};
use unspool_flow::EventKind;

use crate::support::{Entry, decode, words};

/// A line for all that a sink is told of an ITM's or STM's trace.
pub(crate) fn story(config: &Config, trace: &[u8]) -> Vec<String> {
    let line = |entry: &Entry| match *entry {
        Entry::Event(event) => match event.kind {
            EventKind::SoftwareWrite { master, channel, value, bits, marked } => {
                format!("{master}:{channel} {value:x}/{bits}{}", if marked { "!" } else { "" })
            }
            EventKind::HardwareWrite { source, value, size } => format!("dwt {source} {value:x}/{size}"),
            EventKind::GlobalTimestamp { ticks } => format!("global {ticks:x}"),
            kind => kind.name().to_owned(),
        },
        Entry::Gap(gap) => format!("{} {}..{}", gap.cause.name(), gap.offset, gap.end_offset),
        Entry::Time(time) => format!("time {:x}+{}", time.ticks.unwrap_or(0), time.cycles),
        other => panic!("{other:?}"),
    };
    decode(trace, config, &words(&[])).entries.iter().map(line).collect()
}

fn itm() -> Config {
    Config::new(Protocol::Itm)
}

#[test]
fn writes_need_no_sync() {
    let trace = [0x01, 0x41, 0x0a, 0x34, 0x12, 0xfb, 4, 3, 2, 1, 0x0e, 0x0f, 0x10];
    assert_eq!(story(&itm(), &trace), ["0:0 41/8", "0:1 1234/16", "0:31 1020304/32", "dwt 1 100f/2"]);
}

#[test]
fn a_page_holds_until_a_sync() {
    let trace = [0x28, 0x09, 1, 0, 0, 0, 0, 0, 0, 0, 0x80, 0x09, 2];
    assert_eq!(story(&itm(), &trace), ["0:65 1/8", "sync", "0:1 2/8"]);
}

#[test]
fn bad_bytes_and_overflows_cost_only_themselves() {
    let trace = [0x01, 1, 0x04, 0x00, 0x00, 0x01, 2, 0x70, 0x01, 3];
    let wanted = ["0:0 1/8", "bad-packet 2..5", "0:0 2/8", "overflow", "overflow 7..8", "0:0 3/8"];
    assert_eq!(story(&itm(), &trace), wanted);
}

#[test]
fn a_sync_puts_a_parser_back_in_step() {
    let trace = [0x03, 0, 0, 0, 0, 0, 0x80, 0x01, 7];
    assert_eq!(story(&itm(), &trace), ["0:0 0/32", "bad-packet 5..5", "sync", "0:0 7/8"]);
}

#[test]
fn a_local_timestamp_dates_the_writes_before_it() {
    let mut config = itm();
    config.assign("ITMTCR=0x102").unwrap();
    let trace = [0x01, 1, 0x30, 0x01, 2, 0xd0, 0x81, 0x01, 0x01, 3];
    assert_eq!(story(&config, &trace), ["time c+12", "0:0 1/8", "time 210+528", "0:0 2/8", "0:0 3/8"]);
}

#[test]
fn local_timestamps_need_no_register_and_reach_past_a_sync() {
    let trace = [0x01, 1, 0x01, 2, 0, 0, 0, 0, 0, 0x80, 0x30];
    assert_eq!(story(&itm(), &trace), ["time 3+3", "0:0 1/8", "time 3+3", "0:0 2/8", "time 3+3", "sync"]);
}

#[test]
fn the_tail_of_a_cut_packet_starts_no_clock() {
    assert_eq!(story(&itm(), &[0x20, 0x01, 1]), ["time 0+2", "0:0 1/8"]);
}

#[test]
fn writes_have_no_time_while_local_timestamps_stay_away() {
    let trace = [&[0x01, 1, 0x30][..], &[0x01, 2].repeat(10), &[0x40, 0x01, 3, 0x10]].concat();
    let wanted =
        [&["time 3+3", "0:0 1/8", "time 0+3"][..], &["0:0 2/8"; 10], &["time 7+7", "time 8+8", "0:0 3/8"]];
    assert_eq!(story(&itm(), &trace), wanted.concat());
}

#[test]
fn beside_local_timestamps_a_global_one_is_an_event_unless_the_register_chooses_it() {
    let global = [0x94, 0x85, 0x80, 0x80, 0x00, 0xb4, 0x81, 0x80, 0x80, 0x00];
    let trace = [&global[..], &[0x01, 1, 0x30, 0x94, 0x70, 0x01, 2, 0x10]].concat();
    let local =
        ["time 4000005+0", "time 4000008+3", "0:0 1/8", "global 4000070", "time 4000009+4", "0:0 2/8"];
    assert_eq!(story(&itm(), &trace), local);
    let story = story(itm().assign("ITMTCR=0x401").unwrap(), &trace);
    assert_eq!(story[3..5], ["time 4000070+3", "0:0 2/8"]);
}

#[test]
fn global_time_waits_for_its_high_bits() {
    let (low, high) = ([0x94, 0x85, 0x80, 0x80, 0x40], |bits: u8| [0xb4, bits | 0x80, 0x80, 0x80, 0x00]);
    let trace = [&low[..], &high(1), &[0x94, 0x06], &low, &high(2)].concat();
    assert_eq!(story(&itm(), &trace), ["time 4000005+0", "time 4000006+0", "time 8000005+0"]);
}
