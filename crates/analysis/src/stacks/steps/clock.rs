//! Spreads time or cycles over the instructions between two readings.

use super::pending::Placed;

/// How many steps wait for the next reading. Earlier ones keep the value of the last.
const MAX_WAITING: usize = 1 << 18;

/// How much is made of a trace's times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::stacks) enum TimeUse {
    None,
    /// A step has the time of the last stamp, which is enough to order and to select it.
    Stamps,
    /// Time and cycles are spread over the instructions.
    Interpolated,
}

/// One counter of a job. A step gets its value when the next reading comes.
#[derive(Debug, Default)]
pub(super) struct Clock {
    /// The last reading.
    pub(super) value: u64,
    /// The instruction count at which that held.
    position: u64,
    /// Those of the steps that have theirs.
    pub(super) values: Vec<u64>,
    /// Whether it has had a reading, so that steps should wait for another.
    pub(super) is_running: bool,
}

/// How much a counter rises with each instruction, as a fixed-point number.
#[derive(Clone, Copy)]
struct Pace {
    scaled: u64,
    fraction_bits: u32,
}

impl Pace {
    /// It is rounded up, so that a rise that is a whole number comes out as that.
    #[inline(always)]
    fn new(rise: u64, instructions: u64) -> Pace {
        /// With cycle counts, readings are a few instructions apart, and dividing would take most of their time.
        static RECIPROCALS: [u64; 256] = {
            let mut table = [1_u64 << 40; 256];
            let mut index = 1;
            while index < 256 {
                table[index] = table[index].div_ceil(index as u64);
                index += 1;
            }
            table
        };
        if rise >> 22 == 0 && instructions < 256 {
            return Pace { scaled: rise * RECIPROCALS[instructions as usize], fraction_bits: 40 };
        }
        let fraction_bits = rise.leading_zeros().saturating_sub(2);
        let (rise, instructions) = (rise << fraction_bits, instructions.max(1));
        // Over very many instructions, the rounding could add up to more than the whole rise.
        let scaled = if instructions >> fraction_bits == 0 {
            rise.div_ceil(instructions)
        } else {
            rise / instructions
        };
        Pace { scaled, fraction_bits }
    }

    #[inline(always)]
    fn rise(self, instructions: u64) -> u64 {
        instructions.wrapping_mul(self.scaled) >> self.fraction_bits
    }
}

impl Clock {
    pub(super) fn at(value: u64) -> Clock {
        Clock { value, ..Clock::default() }
    }

    /// The counter jumps to `value` after the first `count` steps.
    #[inline(always)]
    pub(super) fn set(&mut self, value: u64, count: usize) {
        self.fill(count);
        self.value = value;
    }

    /// The counter reads `value` at the instruction count `position`, which is after the first `count` of `steps`.
    #[inline(always)]
    pub(super) fn read(&mut self, value: u64, position: u64, steps: &[Placed], count: usize) {
        let first = self.settled(&steps[..count]);
        let Clock { value: start, position: origin, .. } = *self;
        self.value = value.max(start);
        self.is_running = true;
        self.position = position;
        let pace = Pace::new(self.value - start, position - origin);
        let value_of = |step: &Placed| start.wrapping_add(pace.rise(step.position.wrapping_sub(origin)));
        match steps[first..].first_chunk::<FEW>() {
            Some(few) if count - first <= FEW => {
                self.values.extend_from_slice(&few.each_ref().map(value_of));
                self.values.truncate(count);
            }
            _ => self.values.extend(steps[first..count].iter().map(value_of)),
        }
    }

    /// The same for a reading that may be out of turn, and is then left out.
    pub(super) fn read_earlier(&mut self, value: u64, position: u64, steps: &[Placed], count: usize) {
        if self.is_running && value > self.value && count >= self.settled(steps) && position >= self.position
        {
            self.read(value, position, steps, count);
        }
    }

    /// The first `count` steps keep the last reading, unless they have a value.
    #[inline(always)]
    pub(super) fn fill(&mut self, count: usize) {
        if count.wrapping_sub(self.values.len()) <= FEW {
            self.values.extend_from_slice(&[self.value; FEW]);
            self.values.truncate(count);
        } else if count > self.values.len() {
            self.values.resize(count, self.value);
        }
    }

    /// The same, and the counter has not risen until the instruction count `position`.
    #[inline]
    pub(super) fn hold(&mut self, position: u64, count: usize) {
        self.position = position;
        self.fill(count);
    }

    /// How many of `steps` have their value. Whenever this is asked, the same steps give up waiting.
    #[inline(always)]
    pub(super) fn settled(&mut self, steps: &[Placed]) -> usize {
        if !self.is_running || steps.len() > self.values.len() + MAX_WAITING {
            self.give_up(steps);
        }
        self.values.len()
    }

    #[inline(never)]
    fn give_up(&mut self, steps: &[Placed]) {
        if !self.is_running {
            self.fill(steps.len());
        }
        while steps.len() > self.values.len() + MAX_WAITING {
            let count = self.values.len() + MAX_WAITING;
            self.hold(steps[count - 1].position, count);
        }
    }
}

/// With cycle counts, there are mostly no more steps than these between two readings. Their number is unpredictable, so
/// all of these get a value, and the surplus is dropped.
pub(super) const FEW: usize = 3;

#[cfg(test)]
mod tests {
    use super::Pace;

    #[test]
    fn a_pace_gives_each_instruction_its_share_rounded_down() {
        for (rise, instructions) in
            [(10, 3), (1, 255), (4_000_000, 255), (333, 1500), (1 << 30, 60_000), (0, 7)]
        {
            let pace = Pace::new(rise, instructions);
            assert!(
                (0..=instructions).all(|count| pace.rise(count) == rise * count / instructions),
                "{rise}"
            );
        }
    }

    #[test]
    fn no_pace_passes_the_next_reading() {
        for rise in [1, 1 << 22, 1 << 45, u64::MAX / 3, u64::MAX] {
            for instructions in [1, 3, 257, 1 << 20, (1 << 41) + 1] {
                assert!(Pace::new(rise, instructions).rise(instructions) <= rise, "{rise} in {instructions}");
            }
        }
    }
}
