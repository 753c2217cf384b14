//! The tokeniser's loop. Every method is inlined, so that the fields stay in registers.

use std::convert::Infallible;

use unspool_flow::engine::{Outcomes, TokenWriter};

use super::forms::{FORMS, ip_packet_len};
use super::short_tnts::ShortTnts;
use super::timings::TimingPacket;
use super::{MAX_TIMINGS, Request, Scan, unlikely};
use crate::packet::scan::{self, word};
use crate::packet::{self, CYC, CYC_MASK, EXTENDED, IP_OPCODE_MASK, LONG_TNT, OVF, PAD, TIP_PGD, TIP_PGE};

/// The bytes that one round may read.
pub(super) type Round = [u8; 32];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    /// It has read as much as was asked for.
    Enough,
    NoBytes,
    /// The next packet is for the plain walker.
    Refused,
    /// The same, and tracing is off.
    Disabled,
}

pub(super) struct Reader<'a, const TIMED: bool, const DEFERS: bool> {
    pub(super) bytes: &'a [u8],
    pub(super) request: &'a Request,
    pub(super) at: usize,
    pub(super) last_ip: u64,
    pub(super) writer: TokenWriter<'a, DEFERS>,
    /// How many outcomes come before the latest TNT.
    pub(super) before_tnt: u16,
    pub(super) timings: &'a mut [TimingPacket; MAX_TIMINGS],
    pub(super) timing_count: usize,
}

impl<'a, const TIMED: bool, const DEFERS: bool> Reader<'a, TIMED, DEFERS> {
    #[inline(always)]
    pub(super) fn read(&mut self, scan: impl Scan) -> Result<Infallible, Stop> {
        loop {
            if !DEFERS {
                self.whole_batches(scan)?;
            }
            while !self.round(scan)? {}
            // After a target, the next batch is the same as if the tokens went on. But more targets may be deferred.
            if self.at >= self.request.bytes && !DEFERS {
                return Err(Stop::Enough);
            }
        }
    }

    #[inline(always)]
    fn next_bytes(&self) -> Result<&'a Round, Stop> {
        self.bytes.get(self.at..).and_then(<[u8]>::first_chunk).ok_or(Stop::NoBytes)
    }

    /// Takes batches that are only a few short TNTs and a TIP, as most are, without joining their outcomes to others.
    #[inline(always)]
    fn whole_batches(&mut self, scan: impl Scan) -> Result<(), Stop> {
        while self.at < self.request.bytes {
            let bytes = self.next_bytes()?;
            let ShortTnts { bits, count, mut len, next: mut header } = scan(word(bytes));
            if !FORMS[usize::from(header)].is_tip {
                if header == PAD {
                    len += scan::pads(&bytes[ShortTnts::MOST..]);
                    header = bytes[len];
                }
                if !TIMED && header & IP_OPCODE_MASK == TIP_PGD && self.request.takes_disables {
                    self.disable(Some(Outcomes::new(bits, count)), header, word(&bytes[len + 1..]), len)?;
                    continue;
                } else if !FORMS[usize::from(header)].is_tip {
                    return Ok(());
                }
            }
            self.last_ip = FORMS[usize::from(header)].address(word(&bytes[len + 1..]), self.last_ip);
            self.writer.batch(Outcomes::new(bits, count), self.last_ip);
            self.at += len + ip_packet_len(header);
        }
        Err(Stop::Enough)
    }

    /// Takes some short TNTs and the packet after them, and returns whether that has ended a batch.
    #[inline(always)]
    fn round(&mut self, scan: impl Scan) -> Result<bool, Stop> {
        let bytes = self.next_bytes()?;
        // A TIP can be deferred behind only one TNT. An odd second byte ends the row there.
        let ShortTnts { bits, count, len, next } = scan(word(bytes) | u64::from(DEFERS) << 8);
        if DEFERS && count > 0 {
            self.before_tnt = self.writer.count().outcomes;
        }
        self.writer.outcomes(bits, count);
        self.at += len;

        let header = if DEFERS { bytes[len] } else { next };
        let (form, payload) = (&FORMS[usize::from(header)], word(&bytes[len + 1..]));
        if form.is_tip {
            self.target(form.address(payload, self.last_ip), form.len.into());
            return Ok(true);
        } else if form.is_rare | form.continues(payload) {
            unlikely();
            return self.rare();
        }
        self.timing_if(form.is_timing, form.len.into());
        Ok(false)
    }

    #[inline(always)]
    fn target(&mut self, address: u64, len: usize) {
        self.last_ip = address;
        self.at += len;
        if DEFERS { self.writer.deferred(address, self.before_tnt) } else { self.writer.target(address) }
    }

    #[inline(always)]
    fn timing_if(&mut self, is_one: bool, len: usize) {
        if TIMED {
            let timing = TimingPacket { place: self.writer.count(), start: self.at as u16 };
            self.timings[self.timing_count % MAX_TIMINGS] = timing;
            self.timing_count += usize::from(is_one);
            // The plain walker places a time that comes between a TNT and a TIP that is deferred behind it.
            if DEFERS && is_one && self.request.is_timed {
                self.before_tnt = timing.place.outcomes;
            }
        }
        self.at += len;
    }

    /// Ends a round whose packet [`FORMS`] does not cover.
    #[inline(always)]
    fn rare(&mut self) -> Result<bool, Stop> {
        let packet = &self.bytes[self.at..];
        match packet[0] {
            EXTENDED => {
                let payload = word(packet) >> 16;
                if packet[1] != LONG_TNT || payload == 0 {
                    return Err(Stop::Refused);
                } else if DEFERS && self.at >= self.request.bytes {
                    return Err(Stop::Enough);
                }
                let count = Outcomes::from_stop_bit(payload).len();
                self.before_tnt = self.writer.count().outcomes;
                self.writer.outcomes(payload ^ 1 << count, count);
                self.at += 8;
                Ok(false)
            }
            header if header & CYC_MASK == CYC => {
                let (_, len) = packet::cyc(packet).map_err(|_| Stop::Refused)?;
                // That may be erratum SKD007.
                if packet[len - 1..].starts_with(&[EXTENDED, OVF]) {
                    return Err(Stop::Refused);
                }
                self.timing_if(true, len);
                Ok(false)
            }
            header if !TIMED && header & IP_OPCODE_MASK == TIP_PGD && self.request.takes_disables => {
                self.disable(None, header, word(&packet[1..]), 0).map(|()| true)
            }
            _ => Err(Stop::Refused),
        }
    }

    /// Takes a TIP.PGD that lies `distance` bytes on, and the TIP.PGE after it. It ends a whole batch if the `outcomes` of
    /// that are given.
    #[inline(always)]
    fn disable(
        &mut self,
        outcomes: Option<Outcomes>,
        header: u8,
        payload: u64,
        distance: usize,
    ) -> Result<(), Stop> {
        let form = &FORMS[usize::from(header)];
        if form.len == 0 && (header != TIP_PGD || self.request.exits_by_filter) {
            return Err(Stop::Refused);
        }
        self.last_ip = form.address(payload, self.last_ip);
        self.writer.disable(outcomes, (form.len > 0).then_some(self.last_ip));
        self.at += distance + ip_packet_len(header);

        let bytes = self.next_bytes().map_err(|_| Stop::Disabled)?;
        let pads = scan::pads(bytes);
        let form = &FORMS[usize::from(bytes[pads])];
        if bytes[pads] & IP_OPCODE_MASK != TIP_PGE || form.len == 0 {
            return Err(Stop::Disabled);
        }
        self.last_ip = form.address(word(&bytes[pads + 1..]), self.last_ip);
        self.writer.enable(self.last_ip);
        self.at += pads + ip_packet_len(bytes[pads]);
        Ok(())
    }
}
