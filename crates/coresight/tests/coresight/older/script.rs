//! Short ways to write packets and instructions. A pointer is an address with bit 0 set for T32.

use unspool_coresight::etm3::{Change, Encoder, ISync, InstructionSet, Location, Packet, SyncReason};
use unspool_coresight::{Config, Packets};
use unspool_flow::Image;

use crate::support::{Log, decode};

pub(crate) mod a32 {
    pub(crate) const NOP: u32 = 0xe1a0_0000;
    pub(crate) const BX_LR: u32 = 0xe12f_ff1e;
    pub(crate) const BLX_R0: u32 = 0xe12f_ff30;
    pub(crate) const ERET: u32 = 0xe25e_f004;
    pub(crate) const ISB: u32 = 0xf57f_f06f;
    pub(crate) const DMB: u32 = 0xf57f_f05f;

    /// Each takes its distance in instructions.
    pub(crate) const fn b_ne(distance: i32) -> u32 {
        0x1a00_0000 | (distance - 2) as u32 & 0xff_ffff
    }

    pub(crate) const fn bl(distance: i32) -> u32 {
        0xf100_0000 ^ b_ne(distance)
    }
}

pub(crate) fn at(pointer: u32) -> Option<Location> {
    let set = if pointer & 1 == 0 { InstructionSet::A32 } else { InstructionSet::T32 };
    Some(Location::new(pointer & !1, set))
}

pub(crate) fn state(reason: SyncReason, pointer: u32) -> ISync {
    let mut sync = ISync::default();
    (sync.reason, sync.next) = (reason, at(pointer));
    sync
}

pub(crate) fn isync(reason: SyncReason, pointer: u32) -> Packet {
    Packet::ISync(state(reason, pointer))
}

pub(crate) fn atoms(letters: &str) -> Packet {
    let bits = letters.bytes().fold(0, |bits, letter| bits << 1 | u16::from(letter == b'E'));
    Packet::Atoms { bits, count: letters.len() as u8, cycles: None }
}

pub(crate) fn branch(pointer: u32) -> Packet {
    Packet::Branch { target: at(pointer), change: None, cycles: None }
}

pub(crate) fn change(exception: u16, cancels: bool) -> Option<Change> {
    let mut change = Change::default();
    (change.exception, change.cancels) = (exception, cancels);
    Some(change)
}

pub(crate) fn exception(exception: u16, cancels: bool, pointer: u32) -> Packet {
    Packet::Branch { target: at(pointer), change: change(exception, cancels), cycles: None }
}

pub(crate) fn encode(config: &Config, packets: &[Packet]) -> Vec<u8> {
    packets.iter().fold(&mut Encoder::new(config), |encoder, &packet| encoder.write(packet)).bytes().to_vec()
}

/// Decodes `packets`, after a sync at `start`.
#[track_caller]
pub(crate) fn run(config: &Config, image: &Image, start: u32, packets: &[Packet]) -> Log {
    let packets = [&[Packet::Sync, isync(SyncReason::Enabled, start)], packets].concat();
    decode(&encode(config, &packets), config, image)
}

pub(crate) fn listing(config: &Config, trace: &[u8]) -> Vec<String> {
    Packets::new(config, trace).map(|packet| packet.kind.to_string()).collect()
}
