//! The loop that parses packets, and gives them to the clock and the walkers.

use std::ops::Range;

use unspool_flow::engine::{Consumed, Piece, Workspace};
use unspool_flow::{Chunk, GapCause};

use crate::host_clock::HostClock;
use crate::packet::{Parser, scan};
use crate::signal::{Binder, Signal, belongs_in_psb_plus};
use crate::walker::{Leftover, Walker};
use crate::{Clock, Config, Depth, Erratum, Packet, PacketError, sync};

#[derive(Debug)]
pub(crate) struct PacketLoop {
    parser: Parser,
    binder: Binder,
    clock: Clock,
    host_clock: HostClock,
    walker: Walker,
    /// Whether packet boundaries are known.
    synced: bool,
    /// The chunk at which to stop.
    next: Option<Chunk>,
    done: bool,
}

impl PacketLoop {
    pub(crate) fn new(config: Config, next: Option<Chunk>) -> PacketLoop {
        PacketLoop {
            parser: Parser::new(config.errata),
            binder: Binder::default(),
            clock: new_clock(&config, next),
            host_clock: HostClock::default(),
            walker: Walker::new(config),
            synced: false,
            next,
            done: false,
        }
    }

    pub(crate) fn reset(&mut self) {
        // The lists of events keep their memory, so that a fuzzer's runs allocate nothing.
        self.binder.flush(&mut |_, _| {});
        self.walker.reset();
        let config = &self.walker.config;
        self.parser = Parser::new(config.errata);
        self.clock = new_clock(config, self.next);
        self.host_clock = HostClock::default();
        self.synced = false;
        self.done = false;
    }

    pub(crate) fn is_done(&self) -> bool {
        self.done
    }

    /// The offset of the next chunk.
    fn end(&self) -> u64 {
        self.next.map_or(u64::MAX, |next| next.offset)
    }

    /// Decodes the whole packets of `piece`, and at least one before it stops for a full sink.
    pub(crate) fn decode(&mut self, piece: Piece<'_>, workspace: &mut Workspace<'_>) -> Consumed {
        let Piece { bytes, offset: base, start: mut at, enough, .. } = piece;
        while !self.done {
            if !self.synced {
                match sync::forward(bytes, at) {
                    Ok(start) if sync::is_certain(bytes, start) => at = start,
                    Ok(start) => return Consumed::UpTo(start),
                    Err(_) => return Consumed::UpTo(at.max(sync::search_start(bytes.len()))),
                }
                self.synced = true;
            }
            at += scan::all_pads(&bytes[at..]);
            if self.binder.is_idle() && self.walker.can_follow() && !self.parser.in_block() {
                let start = at;
                let last_ip = &mut self.binder.last_ip;
                let (end, leftover) = self.walker.follow(bytes, start, last_ip, &mut self.clock, workspace);
                at = end;
                if let Some(Leftover { start, outcomes }) = leftover {
                    self.walker.signal(base + start as u64, Signal::Outcomes(outcomes), workspace);
                }
                if at > start && workspace.sink.is_full() {
                    return Consumed::StoppedAt(at);
                } else if at > enough {
                    return Consumed::UpTo(at);
                }
            }
            let offset = base + at as u64;
            match self.parser.parse(&bytes[at..]) {
                Ok((Packet::PsbEnd, len)) => {
                    let psb_plus = self.binder.psb_offset().and_then(|start| start.checked_sub(base));
                    self.packet(offset, Packet::PsbEnd, workspace);
                    at += len;
                    if let Some(start) = psb_plus {
                        at = self.skip_repeats(bytes, start as usize..at, base, workspace);
                    }
                }
                Ok((packet, len)) => {
                    at += len;
                    self.packet(offset, packet, workspace);
                }
                Err(PacketError::Truncated) => return Consumed::UpTo(at),
                Err(_) => {
                    self.break_off(offset, Some(GapCause::BadPacket), workspace);
                    at = sync::search_start(at);
                    continue;
                }
            }
            if workspace.sink.is_full() {
                return Consumed::StoppedAt(at);
            }
        }
        // The rest belongs to the next chunk.
        Consumed::UpTo(bytes.len())
    }

    /// Skips the copies of a PSB+ that follow it, if they tell the sink nothing, and returns the index reached. A
    /// processor writes one after another while a filter keeps tracing off.
    fn skip_repeats(
        &self,
        bytes: &[u8],
        psb_plus: Range<usize>,
        base: u64,
        workspace: &Workspace<'_>,
    ) -> usize {
        let mut at = psb_plus.end;
        if self.walker.config.depth == Depth::PlainFlow
            || !self.binder.is_idle()
            || workspace.sink.wants_events()
            || self.walker.context.needs_time(workspace)
        {
            return at;
        }
        loop {
            at += scan::all_pads(&bytes[at..]);
            if base + at as u64 >= self.end() || !bytes[at..].starts_with(&bytes[psb_plus.clone()]) {
                return at;
            }
            at += psb_plus.len();
        }
    }

    #[inline(always)]
    fn packet(&mut self, offset: u64, packet: Packet, workspace: &mut Workspace<'_>) {
        if self.host_clock.has_provisional_tsc() && !belongs_in_psb_plus(&packet) {
            self.end_psb_plus_time(workspace);
        }
        match packet {
            Packet::Mtc(_) | Packet::Cyc(_) if !self.walker.context.needs_time(workspace) => return,
            Packet::Tsc(_) | Packet::Mtc(_) | Packet::Cyc(_) => {
                self.update_clock(&packet);
                if !self.host_clock.has_provisional_tsc() {
                    self.walker.context.set_time(self.clock.now(), workspace);
                }
                return;
            }
            Packet::Psb if self.walker.config.errata.has(Erratum::Skl168) => self.clock.miss_cycles(),
            Packet::Tma { .. } | Packet::CorruptTma | Packet::Cbr(_) | Packet::Ovf | Packet::Pip { .. } => {
                self.update_clock(&packet);
            }
            _ => {}
        }
        let end = self.end();
        let PacketLoop { binder, walker, done, .. } = self;
        binder.packet(offset, packet, &mut |offset, signal| match signal {
            _ if *done => {}
            Signal::Sync(status) if offset >= end => {
                walker.reach_sync(offset, &status, workspace);
                *done = true;
            }
            _ => walker.signal(offset, signal, workspace),
        });
        walker.end_packet(workspace);
    }

    #[inline]
    fn update_clock(&mut self, packet: &Packet) {
        if self.walker.config.skip_guests {
            self.host_clock.update(&mut self.clock, packet, self.binder.psb_offset().is_some());
        } else {
            self.clock.update(packet);
        }
    }

    /// Reports the time of a PSB+, now that it is known whose that is.
    fn end_psb_plus_time(&mut self, workspace: &mut Workspace<'_>) {
        self.host_clock.end_psb_plus(&mut self.clock);
        self.walker.context.set_time(self.clock.now(), workspace);
    }

    /// Ends the packets at `offset`: for good, or with a gap that lasts until the next PSB.
    pub(crate) fn break_off(&mut self, offset: u64, cause: Option<GapCause>, workspace: &mut Workspace<'_>) {
        if self.done {
            return;
        }
        self.host_clock.abandon_psb_plus(&mut self.clock);
        let PacketLoop { binder, walker, .. } = self;
        binder.flush(&mut |offset, signal| walker.signal(offset, signal, workspace));
        match cause {
            Some(cause) => walker.lose_packets(offset, cause, workspace),
            None => walker.finish(offset, workspace),
        }
        self.synced = false;
    }
}

fn new_clock(config: &Config, next: Option<Chunk>) -> Clock {
    let mut clock = Clock::new(config.timing);
    if let Some(ticks) = next.and_then(|next| next.ticks) {
        clock.set_ceiling(ticks);
    }
    clock
}
