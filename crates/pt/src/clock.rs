//! Time from the timing packets (SDM, "Tracking Time").

use unspool_flow::Time;

use crate::Packet;

/// The clocks of the recording machine. With the default, only TSC packets move time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// An MTC is sent every 2^`mtc_shift` ticks of the crystal clock.
    pub mtc_shift: u8,
    /// TSC ticks per crystal tick, as a numerator and a denominator: EBX and EAX of CPUID leaf 0x15.
    pub tsc_per_crystal: Option<(u32, u32)>,
    /// The highest ratio of core to bus clock without turbo, at which a cycle takes one TSC tick.
    pub nominal_ratio: Option<u8>,
    /// Any TSC value from near the trace, for the top eight bits, which TSC packets lack.
    pub reference: u64,
}

/// Estimates the TSC and counts cycles. An estimate never runs backwards, unless the TSC itself does.
#[derive(Clone, Debug)]
pub struct Clock {
    timing: Timing,
    now: Time,
    ceiling: u64,
    last_tsc: Option<u64>,
    crystal: Option<Crystal>,
    /// The ticks and the cycle count at the last moment for which both are known.
    cycle_origin: Option<(u64, u64)>,
    /// Whether that moment was an MTC, with every cycle since then counted.
    calibrating: bool,
    /// With 32 bits of fraction.
    ticks_per_cycle: u64,
    /// Whether that comes from a CBR, which is better than calibration.
    rate_is_exact: bool,
}

#[derive(Clone, Copy, Debug)]
struct Crystal {
    /// The TSC at the MTC period in which the TMA fell.
    origin: u64,
    periods: u64,
    last_mtc: u8,
    /// The bits of `last_mtc` that are known: a TMA has too few for the longest periods.
    known: u8,
}

impl Clock {
    /// A clock that has seen no packet.
    pub fn new(timing: Timing) -> Clock {
        Clock {
            timing: Timing { mtc_shift: timing.mtc_shift.min(15), ..timing },
            now: Time::default(),
            ceiling: u64::MAX,
            last_tsc: None,
            crystal: None,
            cycle_origin: None,
            calibrating: false,
            ticks_per_cycle: 0,
            rate_is_exact: false,
        }
    }

    /// The time after the last packet.
    #[inline]
    pub fn now(&self) -> Time {
        self.now
    }

    /// Takes account of a packet of any kind.
    #[inline]
    pub fn update(&mut self, packet: &Packet) {
        match *packet {
            Packet::Tsc(low) => self.tsc(low),
            Packet::Tma { ctc, fast_counter } => self.tma(ctc, fast_counter),
            Packet::Mtc(ctc) => self.mtc(ctc),
            Packet::Cyc(cycles) => self.cyc(cycles),
            Packet::Cbr(ratio) => self.cbr(ratio),
            Packet::CorruptTma => self.crystal = None,
            Packet::Ovf => self.miss_cycles(),
            _ => {}
        }
    }

    /// Keeps estimates from passing a TSC that is known to come later.
    pub(crate) fn set_ceiling(&mut self, ticks: u64) {
        self.ceiling = ticks;
    }

    /// Says that CYC packets may have been dropped.
    pub(crate) fn miss_cycles(&mut self) {
        self.calibrating = false;
    }

    fn tsc(&mut self, low: u64) {
        let near = self.last_tsc.unwrap_or(self.timing.reference);
        // The packet has 56 bits, so take the nearest value that ends in them.
        let step = (low.wrapping_sub(near) << 8) as i64 >> 8;
        let ticks = near.checked_add_signed(step).unwrap_or(low);
        if self.last_tsc.is_none_or(|last| ticks < last) {
            self.now.ticks = Some(ticks);
        }
        self.now.ticks = self.now.ticks.max(Some(ticks));
        self.last_tsc = Some(ticks);
        self.crystal = None;
        self.calibrating = false;
        self.cycle_origin = Some((ticks, self.now.cycles));
    }

    fn tma(&mut self, ctc: u16, fast_counter: u16) {
        let shift = self.timing.mtc_shift;
        let Some((tsc, into_period)) = self.last_tsc.zip(self.crystal_to_tsc(u64::from(ctc) % (1 << shift)))
        else {
            return;
        };
        self.crystal = Some(Crystal {
            origin: tsc.wrapping_sub(fast_counter.into()).wrapping_sub(into_period),
            periods: 0,
            last_mtc: (ctc >> shift) as u8,
            known: (u16::MAX >> shift) as u8,
        });
    }

    #[inline]
    pub(crate) fn mtc(&mut self, mtc: u8) {
        let Some(crystal) = &mut self.crystal else { return };
        let periods = match mtc.wrapping_sub(crystal.last_mtc) & crystal.known {
            0 if crystal.periods > 0 => 256,
            periods => u64::from(periods),
        };
        *crystal = Crystal { periods: crystal.periods + periods, last_mtc: mtc, known: u8::MAX, ..*crystal };
        let Crystal { origin, periods: total, .. } = *crystal;
        let Some(elapsed) = self.crystal_to_tsc(total << self.timing.mtc_shift) else { return };
        let ticks = origin.wrapping_add(elapsed);
        // Over a longer step the core may have slept, which counts no cycles.
        if let Some((then, cycles_then)) = self.cycle_origin
            && (self.calibrating && !self.rate_is_exact && periods == 1)
            && let Some(rate) =
                (ticks.wrapping_sub(then) << 32).checked_div(self.now.cycles.wrapping_sub(cycles_then))
        {
            self.ticks_per_cycle = rate;
        }
        self.cycle_origin = Some((ticks, self.now.cycles));
        self.calibrating = true;
        self.estimate(ticks);
    }

    #[inline]
    pub(crate) fn cyc(&mut self, cycles: u64) {
        self.now.cycles = self.now.cycles.wrapping_add(cycles);
        if let Some((ticks, cycles_then)) = self.cycle_origin {
            let elapsed =
                u128::from(self.now.cycles.wrapping_sub(cycles_then)) * u128::from(self.ticks_per_cycle);
            self.estimate(ticks.saturating_add((elapsed >> 32).try_into().unwrap_or(u64::MAX)));
        }
    }

    fn cbr(&mut self, ratio: u8) {
        let nominal = self.timing.nominal_ratio.filter(|&nominal| nominal > 0);
        let rate = nominal.and_then(|nominal| (u64::from(nominal) << 32).checked_div(ratio.into()));
        if let Some(rate) = rate.filter(|&rate| rate != self.ticks_per_cycle) {
            self.ticks_per_cycle = rate;
            self.rate_is_exact = true;
            self.cycle_origin = self.now.ticks.map(|ticks| (ticks, self.now.cycles));
        }
    }

    #[inline]
    fn estimate(&mut self, ticks: u64) {
        self.now.ticks = self.now.ticks.max(Some(ticks.min(self.ceiling)));
    }

    #[inline]
    fn crystal_to_tsc(&self, crystal_ticks: u64) -> Option<u64> {
        let (numerator, denominator) = self.timing.tsc_per_crystal?;
        crystal_ticks.wrapping_mul(numerator.into()).checked_div(denominator.into())
    }
}
