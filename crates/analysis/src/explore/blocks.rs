//! Finds the blocks of a job by the numbers of their instructions.

use std::ops::Range;

use unspool_flow::{Block, Cache, Sink};

use super::Explorer;

impl Explorer<'_> {
    /// Calls `visit` with each block that holds any of `ranges`, which are in order, and with the part of it that does.
    pub(super) fn for_each_block(
        &self,
        job: usize,
        ranges: &[Range<u64>],
        cache: &mut Cache,
        visit: impl FnMut(&Block, Range<usize>),
    ) {
        let mut picker = Picker { ranges, position: 0, visit };
        self.index.recording.job_decoder(self.index.jobs[job]).run(cache, &mut picker);
    }
}

struct Picker<'a, F> {
    /// Those that have not been passed.
    ranges: &'a [Range<u64>],
    position: u64,
    visit: F,
}

impl<F: FnMut(&Block, Range<usize>)> Sink for Picker<'_, F> {
    fn block(&mut self, block: &Block) {
        let first = self.position;
        self.position += block.instruction_count() as u64;
        while let Some(range) = self.ranges.first().filter(|range| range.start < self.position) {
            let part = range.start.saturating_sub(first)..range.end.min(self.position).saturating_sub(first);
            (self.visit)(block, part.start as usize..part.end as usize);
            if range.end > self.position {
                break;
            }
            self.ranges = &self.ranges[1..];
        }
    }

    fn is_full(&self) -> bool {
        self.ranges.is_empty()
    }
}
