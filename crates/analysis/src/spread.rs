//! The distribution of durations, in bounded memory.

use foldhash::HashMap;

/// With more distinct values than this, all are rounded down to [`COARSE_BITS`] significant bits.
const MOST_EXACT: usize = 1 << 10;
const COARSE_BITS: u32 = 8;
/// Values below this are counted in a row, with no hashing.
const ROW: u64 = 1 << 10;

/// How long a function's calls took.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spread {
    /// Half of them took no longer. With over 1,024 distinct durations, this can be up to 0.8% low.
    pub median: u64,
    /// 99 in 100 took no longer; as exact as the median.
    pub p99: u64,
    /// The longest, exactly.
    pub longest: u64,
}

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Histogram {
    /// By value: counts that are yet to be added to the table.
    row: Box<[u16]>,
    table: Option<Box<Table>>,
}

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
struct Table {
    counts: HashMap<u64, u64>,
    is_coarse: bool,
    longest: u64,
}

fn coarse(value: u64) -> u64 {
    let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(COARSE_BITS);
    value >> dropped << dropped
}

impl Histogram {
    #[inline(always)]
    pub(crate) fn add(&mut self, value: u64) {
        let count = usize::try_from(value).ok().and_then(|index| self.row.get_mut(index));
        let Some(count) = count else { return self.add_outside_row(value) };
        *count = count.wrapping_add(1);
        if *count == 0 {
            self.add_to_table(value, 1 << u16::BITS);
        }
    }

    #[inline(never)]
    fn add_outside_row(&mut self, value: u64) {
        if value >= ROW {
            return self.add_to_table(value, 1);
        }
        let mut row = vec![0; (value as usize + 1).next_power_of_two().max(16)];
        row[..self.row.len()].copy_from_slice(&self.row);
        row[value as usize] = 1;
        self.row = row.into();
    }

    #[inline(never)]
    fn add_to_table(&mut self, value: u64, count: u64) {
        self.table.get_or_insert_default().add(value, count);
    }

    /// The result does not depend on how the values were shared, nor on their order.
    pub(crate) fn merge(&mut self, mut other: Histogram) {
        if self.row.len() < other.row.len() {
            std::mem::swap(&mut self.row, &mut other.row);
        }
        for (value, (count, &more)) in (0..).zip(self.row.iter_mut().zip(&other.row)) {
            match count.checked_add(more) {
                Some(sum) => *count = sum,
                None => self.table.get_or_insert_default().add(value, more.into()),
            }
        }
        match (&mut self.table, other.table) {
            (Some(table), Some(other)) => table.merge(*other),
            (table, other) => *table = table.take().or(other),
        }
    }

    fn sorted(&self) -> Sorted {
        let table = self.table.as_deref();
        let in_row = (0..).zip(&self.row).filter(|&(_, &count)| count > 0);
        let mut counts: Vec<_> = in_row.map(|(value, &count)| (value, u64::from(count))).collect();
        let longest =
            counts.last().map_or(0, |&(value, _)| value).max(table.map_or(0, |table| table.longest));
        counts.extend(table.iter().flat_map(|table| &table.counts).map(|(&value, &count)| (value, count)));
        counts.sort_by_key(|&(value, _)| value);
        let distinct = counts.chunk_by(|a, b| a.0 == b.0).count();
        let is_coarse = distinct > MOST_EXACT || table.is_some_and(|table| table.is_coarse);
        if is_coarse {
            counts.iter_mut().for_each(|(value, _)| *value = coarse(*value));
        }
        Sorted { counts, is_coarse, longest }
    }

    pub(crate) fn spread(&self) -> Option<Spread> {
        let all = self.sorted();
        let total: u64 = all.counts.iter().map(|&(_, count)| count).sum();
        let percentile = |percent: u64| all.largest_past(total - (total * percent).div_ceil(100));
        Some(Spread { median: percentile(50)?, p99: percentile(99)?, longest: all.longest })
    }

    /// A low value that no more than `most` of them reach.
    pub(crate) fn threshold(&self, most: u64) -> u64 {
        let all = self.sorted();
        let Some(excluded) = all.largest_past(most) else { return 0 };
        let width = if all.is_coarse { !coarse(u64::MAX) >> excluded.leading_zeros().min(63) } else { 0 };
        excluded.saturating_add(width).saturating_add(1)
    }
}

impl Table {
    fn add(&mut self, value: u64, count: u64) {
        self.longest = self.longest.max(value);
        let sum = self.counts.entry(if self.is_coarse { coarse(value) } else { value }).or_default();
        *sum = sum.saturating_add(count);
        if self.counts.len() > MOST_EXACT && !self.is_coarse {
            self.coarsen();
        }
    }

    fn merge(&mut self, other: Table) {
        if other.is_coarse && !self.is_coarse {
            self.coarsen();
        }
        other.counts.into_iter().for_each(|(value, count)| self.add(value, count));
        self.longest = self.longest.max(other.longest);
    }

    #[cold]
    fn coarsen(&mut self) {
        self.is_coarse = true;
        for (value, count) in std::mem::take(&mut self.counts) {
            let sum = self.counts.entry(coarse(value)).or_default();
            *sum = sum.saturating_add(count);
        }
    }
}

/// All of a histogram.
struct Sorted {
    /// Values, which may repeat, and their counts.
    counts: Vec<(u64, u64)>,
    is_coarse: bool,
    longest: u64,
}

impl Sorted {
    /// The largest value but for the `count` largest.
    fn largest_past(&self, count: u64) -> Option<u64> {
        let mut seen = 0;
        let is_past = |&&(_, more): &&(u64, u64)| {
            seen += more;
            seen > count
        };
        self.counts.iter().rev().find(is_past).map(|&(value, _)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl IntoIterator<Item = u64>) -> Histogram {
        let mut histogram = Histogram::default();
        values.into_iter().for_each(|value| histogram.add(value));
        histogram
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        assert_eq!(of(1..=1000).spread(), Some(Spread { median: 500, p99: 990, longest: 1000 }));
        assert_eq!(of([7]).spread(), Some(Spread { median: 7, p99: 7, longest: 7 }));
        assert_eq!(of([]).spread(), None);
    }

    #[test]
    fn many_values_are_rounded_a_little() {
        let histogram = of(1..=100_000);
        let spread = histogram.spread().unwrap();
        assert!((49_600..=50_000).contains(&spread.median) && spread.longest == 100_000, "{spread:?}");
        assert!(histogram.table.unwrap().counts.len() < 2000);
    }

    #[test]
    fn a_threshold_keeps_within_the_budget() {
        assert_eq!((of(1..=10).threshold(3), of(1..=10).threshold(10)), (8, 0));
        let kept = 100_001 - of(1..=100_000).threshold(5000);
        assert!((4400..=5000).contains(&kept), "{kept}");
    }
}
