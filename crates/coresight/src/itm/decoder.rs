//! From packets to events.

use unspool_flow::engine::Workspace;
use unspool_flow::{Dwt, EventKind, GapCause};

use super::packet::{GLOBAL_LOW_BITS, SYNC_ZEROS};
use super::{Packet, parse};
use crate::packet_loop::PacketDecoder;
use crate::parse::{Compressed, Parsed};
use crate::walker::{ChunkRange, Walker, Waypoints};
use crate::{Config, Register};

/// More packets than this do not share one local timestamp.
const MAX_UNSTAMPED: usize = 8;

/// Whether a packet is followed by a local timestamp.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stamping {
    /// It may be, or the last ones were.
    Likely,
    /// The last ones were not, so nothing waits until one comes.
    Absent,
    /// ITMTCR says that time is that of the global timestamps.
    Off,
}

/// Time is the sum of the local timestamps, from the first that dates a packet. Until then it is the global timestamps'.
///
/// A sink is told the time just before each packet that a local timestamp dates, even if it has not changed.
pub(crate) struct Decoder {
    walker: Walker,
    /// The core's cycles in a tick of the local clock.
    prescaler: u64,
    stamping: Stamping,
    /// A local timestamp follows the packets that it belongs to, so they wait for it.
    unstamped: Vec<(u64, EventKind)>,
    /// Whether the last packet was a write.
    follows_write: bool,
    page: u8,
    global_low: Compressed,
    global_high: Option<u64>,
}

impl Decoder {
    pub(crate) fn new(config: &Config) -> Decoder {
        // TSENA, TSPrescale and GTSFREQ of "Trace Control Register, ITM_TCR" (Arm DDI 0403)
        let field = |low, width| config.field(Register::ITMTCR, low, width);
        Decoder {
            walker: Walker::new(config, Waypoints::default(), ChunkRange::default()),
            prescaler: 1 << (2 * field(8, 2)),
            stamping: if field(1, 1) == 0 && field(10, 2) != 0 { Stamping::Off } else { Stamping::Likely },
            unstamped: Vec::new(),
            follows_write: false,
            page: 0,
            global_low: Compressed::default(),
            global_high: None,
        }
    }

    fn write(&mut self, kind: EventKind, workspace: &mut Workspace<'_>) {
        let offset = self.walker.offset;
        self.unstamped.push((offset, kind));
        if self.unstamped.len() > MAX_UNSTAMPED {
            self.stamping = Stamping::Absent;
            if self.walker.cycles_are_time {
                self.walker.suspend_time(workspace);
            }
        }
        if self.stamping != Stamping::Likely || !workspace.sink.wants_time() {
            self.release(offset, false, workspace);
        }
    }

    /// Reports an event that has no timestamp of its own, in its place among those that wait.
    fn event(&mut self, kind: EventKind, workspace: &mut Workspace<'_>) {
        if self.unstamped.is_empty() {
            self.walker.event(kind, workspace)
        } else {
            self.write(kind, workspace)
        }
    }

    /// Reports the events that were waiting, and moves on to `offset`.
    fn release(&mut self, offset: u64, is_stamped: bool, workspace: &mut Workspace<'_>) {
        for (index, (offset, kind)) in self.unstamped.drain(..).enumerate() {
            if is_stamped && index > 0 {
                self.walker.cycles(0, workspace);
            }
            self.walker.offset = offset;
            self.walker.event_at(kind.dwt().and_then(Dwt::pc).map(u64::from), kind, workspace);
        }
        self.walker.offset = offset;
    }

    fn local_timestamp(&mut self, delta: u32, follows_write: bool, workspace: &mut Workspace<'_>) {
        // The payload of a packet that is cut reads as one too, so only one that dates a write starts the clock.
        if self.stamping != Stamping::Off && follows_write {
            self.walker.cycles_are_time = true;
            self.stamping = Stamping::Likely;
        }
        self.walker.cycles(u64::from(delta) * self.prescaler, workspace);
        self.release(self.walker.offset, true, workspace);
    }

    fn global_timestamp(&mut self, workspace: &mut Workspace<'_>) {
        let (Some(high), Some(low)) = (self.global_high, self.global_low.known(GLOBAL_LOW_BITS)) else {
            return;
        };
        let ticks = high << GLOBAL_LOW_BITS | low;
        if self.walker.cycles_are_time {
            return self.event(EventKind::GlobalTimestamp { ticks }, workspace);
        }
        self.release(self.walker.offset, false, workspace);
        self.walker.timestamp(ticks, workspace);
    }
}

impl PacketDecoder for Decoder {
    type Packet = Packet;

    fn parse(&mut self, bytes: &[u8]) -> Parsed<Packet> {
        parse(bytes)
    }

    fn packet(&mut self, packet: Packet, offset: u64, len: usize, workspace: &mut Workspace<'_>) {
        let is_short_sync = packet == Packet::Sync && len <= SYNC_ZEROS;
        if is_short_sync || matches!(packet, Packet::Overflow | Packet::Bad(_)) {
            self.release(offset, false, workspace);
        }
        let is_write = matches!(packet, Packet::Software { .. } | Packet::Hardware { .. });
        let follows_write = self.follows_write;
        self.follows_write = is_write || follows_write && packet == Packet::Sync && !is_short_sync;
        self.walker.offset = offset;
        if !matches!(packet, Packet::Bad(_)) {
            // Any good packet ends a gap.
            self.walker.restart(workspace);
        }
        match packet {
            Packet::Sync if is_short_sync => {
                self.page = 0;
                self.walker.lose(GapCause::BadPacket, workspace);
                self.walker.sync(workspace);
            }
            Packet::Sync => {
                self.page = 0;
                self.event(EventKind::Sync, workspace);
            }
            Packet::Overflow => self.walker.overflow(workspace),
            Packet::Bad(_) => {
                // Noise reads as a change of page far more often than firmware makes one.
                self.page = 0;
                self.walker.lose(GapCause::BadPacket, workspace);
            }
            Packet::Software { port, value, size } => {
                let (channel, value) = (u16::from(self.page) << 5 | u16::from(port), value.into());
                let write =
                    EventKind::SoftwareWrite { master: 0, channel, value, bits: size * 8, marked: false };
                self.write(write, workspace);
            }
            Packet::Hardware { source, value, size } => {
                self.write(EventKind::HardwareWrite { source, value, size }, workspace);
            }
            Packet::LocalTimestamp { delta, .. } => self.local_timestamp(delta, follows_write, workspace),
            Packet::GlobalTimestampLow { bits, width, wrapped, .. } => {
                self.global_low.update(bits.into(), width.into());
                if wrapped {
                    self.global_high = None;
                }
                self.global_timestamp(workspace);
            }
            Packet::GlobalTimestampHigh(high) => {
                self.global_high = Some(high);
                self.global_timestamp(workspace);
            }
            Packet::Extension { value: page @ ..8, hardware: false } => self.page = page as u8,
            Packet::Extension { .. } => {}
        }
    }

    fn stall(&mut self, workspace: &mut Workspace<'_>) {
        if !self.walker.cycles_are_time {
            self.release(self.walker.offset, false, workspace);
        }
    }

    fn break_off(&mut self, offset: u64, workspace: &mut Workspace<'_>) -> &mut Walker {
        self.release(offset, false, workspace);
        self.follows_write = false;
        self.page = 0;
        self.global_low = Compressed::default();
        self.global_high = None;
        &mut self.walker
    }

    fn renew(&mut self, config: &Config, _: ChunkRange) {
        let mut old = std::mem::replace(self, Decoder::new(config));
        old.unstamped.clear();
        self.unstamped = old.unstamped;
    }

    fn walker(&self) -> &Walker {
        &self.walker
    }
}
