//! The timing packets among some tokens.

use unspool_flow::Time;
use unspool_flow::engine::TokenCount;

use crate::Clock;
use crate::packet::{self, MTC};

/// An MTC or a CYC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct TimingPacket {
    pub(super) place: TokenCount,
    /// The index of its first byte.
    pub(super) start: u16,
}

#[derive(Clone, Copy)]
pub(crate) struct Timings<'a> {
    pub(super) packets: &'a [TimingPacket],
    pub(super) bytes: &'a [u8],
}

impl<'a> Timings<'a> {
    pub(crate) fn is_empty(self) -> bool {
        self.packets.is_empty()
    }

    /// Those that start before an index.
    pub(crate) fn before(self, end: usize) -> Timings<'a> {
        let count = self.packets.partition_point(|packet| usize::from(packet.start) < end);
        Timings { packets: &self.packets[..count], ..self }
    }

    /// Gives `clock` one after another, until `pauses` holds for the place of one and the time after it. Gives that
    /// place, and the index after that packet.
    #[inline(always)]
    pub(crate) fn run_until(
        self,
        clock: &mut Clock,
        mut pauses: impl FnMut(TokenCount, Time) -> bool,
    ) -> Option<(TokenCount, usize)> {
        for timing in self.packets {
            let packet = &self.bytes[timing.start.into()..];
            let len = if packet[0] == MTC {
                clock.mtc(packet[1]);
                2
            } else {
                let (cycles, len) = cyc(packet);
                clock.cyc(cycles);
                len
            };
            if pauses(timing.place, clock.now()) {
                return Some((timing.place, usize::from(timing.start) + len));
            }
        }
        None
    }

    /// Gives `clock` all of them. CYCs in a row have the same effect as their sum.
    pub(crate) fn run(self, clock: &mut Clock) {
        let mut sum = None;
        for timing in self.packets {
            let packet = &self.bytes[timing.start.into()..];
            if packet[0] == MTC {
                sum.take().into_iter().for_each(|cycles| clock.cyc(cycles));
                clock.mtc(packet[1]);
            } else {
                sum = Some(cyc(packet).0.wrapping_add(sum.unwrap_or(0)));
            }
        }
        sum.into_iter().for_each(|cycles| clock.cyc(cycles));
    }

    /// The same, and gives the time before the last token, given that they `end` at a place.
    pub(crate) fn run_in_two(self, end: TokenCount, clock: &mut Clock) -> Time {
        let trailing = self.packets.iter().rev().take_while(|packet| packet.place == end).count();
        let (before, after) = self.packets.split_at(self.packets.len() - trailing);
        Timings { packets: before, ..self }.run(clock);
        let time = clock.now();
        Timings { packets: after, ..self }.run(clock);
        time
    }
}

/// As [`packet::cyc`], with no branch on whether the packet has one byte or two.
#[inline(always)]
fn cyc(packet: &[u8]) -> (u64, usize) {
    let has_second = packet[0] >> 2 & 1;
    let second = packet[1] * has_second;
    if second & 1 != 0 {
        return packet::cyc(packet).expect("the tokeniser has read it");
    }
    (u64::from(packet[0] >> 3) | u64::from(second) << 4, usize::from(1 + has_second))
}
