//! Conversion between the time stamp counter and perf's nanoseconds.

use std::num::NonZeroU64;

/// The kernel's conversion from the time stamp counter (TSC) to perf's nanoseconds:
/// `zero + (tsc * mult >> shift)`. See `cap_user_time_zero` in
/// perf_event_open(2). Results that do not fit in a `u64` saturate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    shift: u32,
    mult: u32,
    zero: i64,
    cycles: u64,
    mask: u64,
}

impl Clock {
    /// One nanosecond for each tick.
    pub const IDENTITY: Clock = Clock { shift: 0, mult: 1, zero: 0, cycles: 0, mask: u64::MAX };

    /// Takes perf's `time_shift`, `time_mult` and `time_zero`, which is negative in two's complement if the
    /// counter started before the kernel. Returns `None` for a multiplier of 0 or a shift above 63.
    pub fn new(shift: u32, mult: u32, zero: u64) -> Option<Clock> {
        (mult != 0 && shift < 64).then_some(Clock { shift, mult, zero: zero as i64, ..Clock::IDENTITY })
    }

    /// A clock that ticks so many times a second, from 0. Its rate is right to one part in 2^31.
    pub fn with_frequency(hertz: NonZeroU64) -> Clock {
        // Rounding up makes a whole number of nanoseconds come out as that.
        let mult =
            |shift: u32| u32::try_from((1_000_000_000_u128 << shift).div_ceil(hertz.get().into())).ok();
        let finest = (0..64).rev().find_map(|shift| Some((shift, mult(shift)?)));
        let (shift, mult) = finest.expect("a second's nanoseconds fit in 32 bits");
        Clock { shift, mult, ..Clock::IDENTITY }
    }

    /// Adds `time_cycles` and `time_mask`, which extend a counter of fewer than 64 bits.
    #[must_use]
    pub fn with_short_counter(self, cycles: u64, mask: u64) -> Clock {
        Clock { cycles, mask, ..self }
    }

    /// The time at a counter value, to the same nanosecond as the kernel and perf.
    #[inline]
    pub fn to_nanos(&self, tsc: u64) -> u64 {
        let tsc = self.cycles.wrapping_add(tsc.wrapping_sub(self.cycles) & self.mask);
        saturate(((i128::from(tsc) * i128::from(self.mult)) >> self.shift) + i128::from(self.zero))
    }

    /// The nanoseconds that so many ticks take, rounded up.
    pub fn duration_of(&self, ticks: u64) -> u64 {
        u64::try_from((u128::from(ticks) * u128::from(self.mult)).div_ceil(1 << self.shift))
            .unwrap_or(u64::MAX)
    }

    /// The counter value at a time, rounded down as perf does.
    pub fn to_tsc(&self, nanos: u64) -> u64 {
        u64::try_from(self.scaled(nanos) / u128::from(self.mult)).unwrap_or(u64::MAX)
    }

    /// The lowest counter value whose time is `nanos` or later, so that a deadline can be kept in ticks.
    pub fn first_tsc_at(&self, nanos: u64) -> u64 {
        match nanos {
            0 => 0,
            _ => u64::try_from(self.scaled(nanos).div_ceil(self.mult.into())).unwrap_or(u64::MAX),
        }
    }

    fn scaled(&self, nanos: u64) -> u128 {
        u128::try_from(i128::from(nanos) - i128::from(self.zero)).unwrap_or(0) << self.shift
    }
}

fn saturate(value: i128) -> u64 {
    value.clamp(0, u64::MAX.into()) as u64
}
