//! STM's packets and events.

use unspool_coresight::{Config, Protocol};

use super::itm::story;
use super::script::listing;

const SYNC: &str = "fffffffffffffffffffff0";

/// Nibbles in the order in which they are sent, padded to a whole byte.
pub(crate) fn nibbles(text: &str) -> Vec<u8> {
    let digits: Vec<u8> =
        text.replace('S', SYNC).chars().filter_map(|c| Some(c.to_digit(16)? as u8)).collect();
    digits.chunks(2).map(|pair| pair[0] | pair.get(1).unwrap_or(&0) << 4).collect()
}

fn told(text: &str) -> Vec<String> {
    story(&Config::new(Protocol::Stm), &nibbles(text))
}

#[test]
fn writes_have_every_size_at_either_alignment() {
    for lead in ["", "7", "ff"] {
        let wanted =
            ["sync", "0:0 a/4", "0:0 12/8", "0:0 1234/16!", "0:0 1/32", "0:0 123456789abcdef/64", "0:0 0/0!"];
        assert_eq!(told(&format!("{lead} S f003 ca 412 f91234 600000001 70123456789abcdef fe")), wanted);
    }
}

#[test]
fn a_master_resets_the_channel_and_a_short_channel_keeps_its_high_byte() {
    let wanted = ["sync", "65:258 1/4", "65:259 2/4", "66:0 3/4", "0:0 4/4"];
    assert_eq!(told("S f003 141 f30102 c1 303 c2 142 c3 f003 c4"), wanted);
}

#[test]
fn timestamps_are_compressed_and_can_be_gray() {
    let wanted = ["sync", "time 123+0", "0:0 1/8!", "time 12f+0", "0:0 2/4", "time 12f+0", "trigger"];
    assert_eq!(told("S f003 801 3123 fc2 1f f0701 0"), wanted);
    assert_eq!(told("S f004 e16 f01 17"), ["sync", "time 4+0", "0:0 0/0!", "time 5+0"]);
}

#[test]
fn errors_are_gaps() {
    let wanted = ["sync", "overflow", "overflow 13..15", "0:0 1/4", "bad-packet 16..18", "sync", "0:0 3/4"];
    assert_eq!(told("S f003 f200 c1 f1 c2 S c3"), wanted);
}

#[test]
fn the_rate_of_the_clock_is_listed() {
    assert_eq!(listing(&Config::new(Protocol::Stm), &nibbles("S f08000f4240"))[1], "frequency hertz=1000000");
}
