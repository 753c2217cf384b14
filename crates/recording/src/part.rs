//! Parts of a recording, for processes that share its decoding.

use std::ops::Range;

/// One of some parts, each with about as many of the selected jobs. The results of all add up to that of the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    index: u32,
    count: u32,
}

impl Part {
    /// The only part of one.
    pub const WHOLE: Part = Part { index: 0, count: 1 };

    /// `None` unless `index` is below `count`.
    pub fn new(index: u32, count: u32) -> Option<Part> {
        (index < count).then_some(Part { index, count })
    }

    /// Its place among the parts.
    pub fn index(self) -> u32 {
        self.index
    }

    /// How many parts there are.
    pub fn count(self) -> u32 {
        self.count
    }

    /// Whether no part comes before it.
    pub fn is_first(self) -> bool {
        self.index == 0
    }

    /// Whether no part comes after it.
    pub fn is_last(self) -> bool {
        self.index + 1 == self.count
    }

    /// Its share of so many jobs, which can be empty. The first part has the first.
    pub fn of(self, jobs: usize) -> Range<usize> {
        let bound = |index: u32| (jobs as u128 * u128::from(index)).div_ceil(self.count.into()) as usize;
        bound(self.index)..bound(self.index + 1)
    }
}
