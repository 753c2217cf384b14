//! Moments, and lengths of time.

use unspool::TimeUnit;

use super::cursor::Cursor;

const BILLION: u64 = 1_000_000_000;
/// Enough for one time or duration.
const ROOM: usize = 48;

impl Cursor<'_> {
    /// Seconds with nine decimals, or ticks.
    #[inline(always)]
    pub(crate) fn time(&mut self, unit: TimeUnit, time: u64) -> &mut Self {
        const TENTH: u64 = BILLION / 10;
        if unit != TimeUnit::Nanoseconds {
            return self.decimal(time);
        }
        let tenths = b'0' + (time % BILLION / TENTH) as u8;
        self.decimal(time / BILLION).put_first(&[b'.', tenths], 2).digits(time % TENTH, 8)
    }

    /// `812 ns`, `1.250 ms` or `96 ticks`, at the end of a column and after one space at least.
    #[inline(always)]
    pub(crate) fn duration(&mut self, width: usize, unit: TimeUnit, time: u64) -> &mut Self {
        let (thousandths, name) = match time {
            _ if unit != TimeUnit::Nanoseconds => {
                return self.right_aligned(width.saturating_sub(6), time).put(" ticks");
            }
            ..1000 => return self.right_aligned(width.saturating_sub(3), time).put(" ns"),
            1000..1_000_000 => (time, " us"),
            1_000_000..BILLION => (time / 1000, " ms"),
            _ => (time / 1_000_000, " s"),
        };
        self.right_aligned(width.saturating_sub(4 + name.len()), thousandths / 1000);
        self.put(".").digits(thousandths % 1000, 3).put(name)
    }
}

/// As [`Cursor::time`].
#[inline]
pub(crate) fn time(out: &mut Vec<u8>, unit: TimeUnit, time: u64) {
    let mut room = [0; ROOM];
    let mut cursor = Cursor::new(&mut room);
    cursor.time(unit, time);
    out.extend_from_slice(cursor.written());
}

/// `FROM..TO`, as `--time` takes it.
pub(crate) fn time_range(unit: TimeUnit, from: u64, to: u64) -> String {
    let mut text = Vec::new();
    time(&mut text, unit, from);
    text.extend(b"..");
    time(&mut text, unit, to);
    String::from_utf8_lossy(&text).into_owned()
}

/// As [`Cursor::duration`], with no space before it.
pub(crate) fn duration(unit: TimeUnit, time: u64) -> String {
    let mut room = [0; ROOM];
    let mut cursor = Cursor::new(&mut room);
    cursor.duration(0, unit, time);
    String::from_utf8_lossy(&cursor.written()[1..]).into_owned()
}

/// As JSON names it.
pub(crate) fn unit_name(unit: TimeUnit) -> &'static str {
    if unit == TimeUnit::Nanoseconds { "ns" } else { "ticks" }
}
