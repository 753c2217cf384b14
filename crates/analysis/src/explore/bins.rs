//! Rows of things on an axis, in which the short ones are merged.
//!
//! The axis is cut into cells of `1 << shift`. All that is shorter than a cell, and starts in the same one, makes one bin.
//! So bins can be merged again for any greater shift, and that gives just what merging the things themselves would.

use std::cmp::Ordering;
use std::ops::Range;

/// What a bin keeps of its things.
pub(super) trait Content: Copy {
    /// `longer` says how the longest thing of the other compares with this one's.
    fn join(&mut self, other: Self, longer: Ordering);
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Bin<T> {
    pub(super) start: u64,
    pub(super) end: u64,
    /// The length of its longest thing.
    pub(super) longest: u64,
    pub(super) content: T,
}

/// How many things there are, and the longest; of equals, the first. Its row says what `label` and `detail` mean.
#[derive(Clone, Copy, Debug)]
pub(super) struct Longest {
    pub(super) start: u64,
    pub(super) detail: u64,
    pub(super) label: u32,
    pub(super) count: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Work {
    pub(super) instructions: u64,
    pub(super) cycles: u64,
}

impl Content for Longest {
    #[inline(always)]
    fn join(&mut self, other: Longest, longer: Ordering) {
        let count = self.count.saturating_add(other.count);
        let order = |it: &Longest| (it.start, it.detail, it.label);
        if longer.then_with(|| order(self).cmp(&order(&other))).is_gt() {
            *self = other;
        }
        self.count = count;
    }
}

impl Content for Work {
    #[inline(always)]
    fn join(&mut self, other: Work, _: Ordering) {
        self.instructions += other.instructions;
        self.cycles = self.cycles.saturating_add(other.cycles);
    }
}

impl<T: Content> Bin<T> {
    #[inline(always)]
    pub(super) fn of(span: Range<u64>, content: T) -> Bin<T> {
        let end = span.end.max(span.start);
        Bin { start: span.start, end, longest: end - span.start, content }
    }

    /// Takes in another bin and returns true, if the two belong together.
    #[inline(always)]
    fn absorb(&mut self, other: &Bin<T>, shift: u32) -> bool {
        if (self.longest | other.longest | (self.start ^ other.start)) >> shift != 0 {
            return false;
        }
        self.content.join(other.content, other.longest.cmp(&self.longest));
        self.start = self.start.min(other.start);
        self.end = self.end.max(other.end);
        self.longest = self.longest.max(other.longest);
        true
    }
}

impl Bin<Longest> {
    #[inline(always)]
    pub(super) fn one(span: Range<u64>, label: u32, detail: u64) -> Bin<Longest> {
        Bin::of(span.clone(), Longest { start: span.start, detail, label, count: 1 })
    }
}

/// A track or a stream, and one of its rows.
pub(super) type RowKey = (usize, usize);

/// Rows that are being filled.
pub(super) struct Rows<T> {
    shift: u32,
    /// Whole cells. What lies outside them is left out.
    bounds: Range<u64>,
    /// With more bins than this and two for each row, cells get twice as wide.
    most: usize,
    count: usize,
    rows: Vec<Vec<Vec<Bin<T>>>>,
    /// Those that have any bins.
    used: Vec<RowKey>,
}

/// Rows that are finished, and take no more memory than they need.
#[derive(Debug)]
pub(super) struct PackedRows<T> {
    pub(super) shift: u32,
    /// Each key, with how many bins it has.
    rows: Box<[[u32; 3]]>,
    bins: Box<[Bin<T>]>,
}

impl<T: Content> Rows<T> {
    /// For the cells that hold any of `span`, and the one before, whose bins can reach into it.
    pub(super) fn within(span: &Range<u64>, shift: u32) -> Rows<T> {
        let last = span.end | ((1 << shift) - 1);
        let bounds = (span.start >> shift).saturating_sub(1) << shift..last.saturating_add(1);
        Rows { shift, bounds, ..Rows::at_most(usize::MAX / 2) }
    }

    /// With cells as narrow as about so many bins allow.
    pub(super) fn at_most(most: usize) -> Rows<T> {
        Rows { shift: 0, bounds: 0..u64::MAX, most, count: 0, rows: Vec::new(), used: Vec::new() }
    }

    pub(super) fn bounds(&self) -> Range<u64> {
        self.bounds.clone()
    }

    #[inline(always)]
    pub(super) fn add(&mut self, key: RowKey, bin: Bin<T>) {
        let reach = if bin.longest >> self.shift == 0 { bin.start } else { bin.end };
        if reach < self.bounds.start || bin.start >= self.bounds.end {
            return;
        }
        let last = self.rows.get_mut(key.0).and_then(|rows| rows.get_mut(key.1)?.last_mut());
        if !last.is_some_and(|last| last.absorb(&bin, self.shift)) {
            self.push(key, bin);
        }
    }

    fn push(&mut self, key: RowKey, bin: Bin<T>) {
        self.rows.resize_with(self.rows.len().max(key.0 + 1), Vec::new);
        let rows = &mut self.rows[key.0];
        rows.resize_with(rows.len().max(key.1 + 1), Vec::new);
        if rows[key.1].is_empty() {
            self.used.push(key);
        }
        rows[key.1].push(bin);
        self.count += 1;
        while self.count > self.most.max(2 * self.used.len()) && self.shift < u64::BITS - 1 {
            self.widen_cells();
        }
    }

    #[cold]
    fn widen_cells(&mut self) {
        self.shift += 1;
        self.count = 0;
        for &(track, row) in &self.used {
            let bins = &mut self.rows[track][row];
            bins.dedup_by(|later, earlier| earlier.absorb(later, self.shift));
            self.count += bins.len();
        }
    }

    /// Takes all rows, each in order. Bins may have been added in any order.
    pub(super) fn take(&mut self) -> Vec<(RowKey, Vec<Bin<T>>)> {
        self.count = 0;
        self.used.sort_unstable();
        let take = |(track, row): RowKey| {
            let mut bins = std::mem::take(&mut self.rows[track][row]);
            bins.sort_by_key(|bin| {
                (bin.start >> self.shift, bin.longest >> self.shift != 0, bin.start, bin.end)
            });
            bins.dedup_by(|later, earlier| earlier.absorb(later, self.shift));
            ((track, row), bins)
        };
        self.used.drain(..).map(take).collect()
    }

    /// Takes all rows, and starts again with the narrowest cells.
    pub(super) fn pack(&mut self) -> PackedRows<T> {
        let rows = self.take();
        let mut bins = Vec::with_capacity(rows.iter().map(|(_, bins)| bins.len()).sum());
        rows.iter().for_each(|(_, more)| bins.extend_from_slice(more));
        PackedRows {
            shift: std::mem::take(&mut self.shift),
            rows: rows
                .iter()
                .map(|((track, row), bins)| [*track, *row, bins.len()].map(|it| it as u32))
                .collect(),
            bins: bins.into(),
        }
    }
}

impl<T: Content> PackedRows<T> {
    /// The same in cells that are two to the power of `more` times as wide.
    pub(super) fn widened(&self, more: u32) -> PackedRows<T> {
        let shift = (self.shift + more).min(u64::BITS - 1);
        let (mut rows, mut all) = (self.rows.clone(), Vec::new());
        for ([.., count], (_, bins)) in rows.iter_mut().zip(self.iter()) {
            let mut bins = bins.to_vec();
            bins.dedup_by(|later, earlier| earlier.absorb(later, shift));
            *count = bins.len() as u32;
            all.append(&mut bins);
        }
        PackedRows { shift, rows, bins: all[..].into() }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (RowKey, &[Bin<T>])> {
        let mut rest = &self.bins[..];
        self.rows.iter().map(move |&[track, row, count]| {
            let bins;
            (bins, rest) = rest.split_at(count as usize);
            ((track as usize, row as usize), bins)
        })
    }

    /// The start and the end of each bin.
    pub(super) fn ends(&self) -> impl Iterator<Item = u64> {
        self.bins.iter().flat_map(|bin| [bin.start, bin.end])
    }
}
