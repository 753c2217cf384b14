//! Spreads time or cycles evenly over the instructions between two readings.

/// The bits after the point in a share.
pub(super) const FRACTION_BITS: u32 = 32;

/// One counter, for blocks that are known by number.
#[derive(Default)]
pub(super) struct Meter {
    /// The last reading, once there is one.
    pub(super) value: Option<u64>,
    /// Whether it has ever gone up.
    pub(super) has_moved: bool,
    /// How many instructions have run since that reading, selected or not.
    instructions: u64,
    /// The selected blocks among them, each once.
    waiting: Vec<u32>,
    blocks: Vec<Account>,
}

#[derive(Clone, Copy, Default)]
struct Account {
    /// How often the block has run since the last reading.
    runs: u64,
    /// What each of its instructions has been given.
    share: u128,
}

impl Meter {
    pub(super) fn add_block(&mut self) {
        self.blocks.push(Account::default());
    }

    pub(super) fn share(&self, block: usize) -> u128 {
        self.blocks[block].share
    }

    /// So many instructions ran, in a block that has a number if it is selected.
    #[inline]
    pub(super) fn run(&mut self, block: Option<u32>, instructions: u64) {
        self.instructions += instructions;
        if let Some(block) = block {
            let account = &mut self.blocks[block as usize];
            if account.runs == 0 {
                self.waiting.push(block);
            }
            account.runs += 1;
        }
    }

    /// The counter reads `value`. If nothing has run since the last reading, the `latest` block takes the difference.
    #[inline]
    pub(super) fn read(&mut self, value: u64, latest: (Option<u32>, u64)) {
        if self.value.is_some_and(|last| value <= last) {
            return;
        }
        if self.instructions == 0 {
            self.run(latest.0, latest.1);
        }
        let span = u128::from(self.advance(value)) << FRACTION_BITS;
        self.settle(span / u128::from(self.instructions.max(1)));
    }

    /// Moves the counter on without charging anything, and returns by how much.
    #[inline]
    pub(super) fn advance(&mut self, value: u64) -> u64 {
        let span = self.value.map_or(0, |last| value.saturating_sub(last));
        self.value = self.value.max(Some(value));
        self.has_moved |= span > 0;
        span
    }

    /// Gives each instruction that has run since the last reading this share.
    #[inline]
    pub(super) fn settle(&mut self, share: u128) {
        for block in self.waiting.drain(..) {
            let account = &mut self.blocks[block as usize];
            account.share =
                account.share.saturating_add(share * u128::from(std::mem::take(&mut account.runs)));
        }
        self.instructions = 0;
    }
}
