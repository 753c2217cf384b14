//! The values of options.

use std::ffi::{OsStr, OsString};
use std::iter::StepBy;
use std::num::NonZeroU64;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::time::Duration;

use unspool::{CodeFile, Protocol, TimeUnit, coresight};

use crate::session::Usage;

/// Decimal, or hex after `0x`.
pub(crate) fn number<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let digits = text.trim().to_ascii_lowercase();
    let value = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    let value =
        value.map_err(|_| format!("{text:?} is no number; write it in decimal, or in hex after 0x"))?;
    T::try_from(value).map_err(|_| format!("{text} is too large"))
}

/// Splits off a number after the last `separator`. Other text there is part of a file's name.
fn trailing_number(text: &str, separator: char) -> Option<(&str, u64)> {
    text.rsplit_once(separator).and_then(|(rest, last)| Some((rest, number(last).ok()?)))
}

/// The path that an argument starts with, before a suffix of so many bytes of UTF-8.
fn path_before(argument: &OsStr, suffix_len: usize) -> PathBuf {
    path_between(argument, 0..argument.len() - suffix_len)
}

/// The path in some bytes of an argument, which lie between ASCII characters.
pub(super) fn path_between(argument: &OsStr, bytes: Range<usize>) -> PathBuf {
    let bytes = &argument.as_encoded_bytes()[bytes];
    #[cfg(unix)]
    return <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

pub(super) fn elf(argument: OsString) -> CodeFile {
    let text = &*argument.to_string_lossy();
    let (path, bias) = trailing_number(text, '@').unwrap_or((text, 0));
    CodeFile::Elf { path: path_before(&argument, text.len() - path.len()), bias }
}

pub(super) fn raw(argument: OsString) -> Result<CodeFile, String> {
    let text = &*argument.to_string_lossy();
    let (file, address) = text.rsplit_once('@').ok_or("the address is missing, as in code.bin@0x8000")?;
    let (path, offset, size) = match trailing_number(file, ':') {
        None => (file, 0, None),
        Some((rest, last)) => {
            trailing_number(rest, ':').map_or((rest, last, None), |(path, offset)| (path, offset, Some(last)))
        }
    };
    let address = number(address)?;
    Ok(CodeFile::Raw { path: path_before(&argument, text.len() - path.len()), offset, size, address })
}

/// One item of a list of CPUs, as perf and taskset take them: `N`, `FIRST-LAST` or `FIRST-LAST:STRIDE`.
pub(crate) fn cpus(text: &str) -> Result<StepBy<RangeInclusive<u32>>, String> {
    const LAST_IN_RANGE: u32 = 0xffff;
    let Some((first, rest)) = text.split_once('-') else {
        return number(text).map(|cpu| (cpu..=cpu).step_by(1));
    };
    let (last, stride) = rest.split_once(':').unwrap_or((rest, "1"));
    match (number(first)?, number(last)?, number(stride)?) {
        (first, last, _) if last < first => Err("the range is empty; write the lower CPU first".into()),
        (_, last, _) if last > LAST_IN_RANGE => Err(format!("a range may end at {LAST_IN_RANGE} at most")),
        (_, _, 0) => Err("the stride must be 1 or more".into()),
        (first, last, stride) => Ok((first..=last).step_by(stride)),
    }
}

pub(super) fn address_range(text: &str) -> Result<RangeInclusive<u64>, String> {
    let (first, last) =
        text.split_once('-').ok_or("write the first and last address, as in 0x1000-0x1fff")?;
    let range = number(first)?..=number(last)?;
    if range.is_empty() { Err("the range is empty".into()) } else { Ok(range) }
}

pub(super) fn protocol(text: &str) -> Result<Protocol, String> {
    Protocol::from_name(text).ok_or_else(|| format!("choose one of {}", protocol_names()))
}

pub(super) fn protocol_names() -> String {
    Protocol::names().collect::<Vec<_>>().join(", ")
}

pub(super) fn id_protocol(text: &str) -> Result<(u8, coresight::Protocol), String> {
    let (id, name) = text.split_once('=').ok_or("write ID=PROTOCOL, such as 1=itm")?;
    match (number(id)?, protocol(name)?) {
        (id @ 1..0x70, Protocol::CoreSight(protocol)) => Ok((id, protocol)),
        (_, Protocol::CoreSight(_)) => Err("a source's trace ID is from 1 to 0x6f".into()),
        (_, other) => Err(format!("{} has no trace IDs", other.name())),
    }
}

/// Two times in billionths of their unit, which is seconds or ticks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TimeRange(Range<u128>);

const BILLION: u128 = 1_000_000_000;

pub(super) fn time_range(text: &str) -> Result<TimeRange, String> {
    let (from, to) = text.split_once("..").ok_or("write FROM..TO, such as 12.5..12.6")?;
    let bound = |text: &str, absent| if text.trim().is_empty() { Ok(absent) } else { billionths(text) };
    let range = bound(from, 0)?..bound(to, u128::MAX)?;
    if range.is_empty() { Err("TO must be later than FROM".into()) } else { Ok(TimeRange(range)) }
}

/// A time with up to nine decimals, in billionths of its unit.
fn billionths(text: &str) -> Result<u128, String> {
    let (whole, decimals) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
    let decimals = format!("{decimals:0<9}");
    match (whole.parse::<u64>(), decimals.parse::<u32>()) {
        (Ok(whole), Ok(fraction)) if decimals.len() == 9 => {
            Ok(u128::from(whole) * BILLION + u128::from(fraction))
        }
        _ => Err(format!("{text:?} is no time; write it as listings print it, such as 12.000345")),
    }
}

/// Hertz, with or without a unit.
pub(super) fn frequency(text: &str) -> Result<NonZeroU64, String> {
    let text = text.trim().to_ascii_lowercase();
    let text = text.strip_suffix("hz").unwrap_or(&text);
    let hertz =
        [("", 1), ("k", 1000), ("m", 1_000_000), ("g", BILLION)].iter().find_map(|(prefix, scale)| {
            NonZeroU64::new((billionths(text.strip_suffix(prefix)?).ok()? * scale / BILLION).try_into().ok()?)
        });
    hertz.ok_or("write a rate of 1 Hz or more, such as 72000000 or 72MHz".into())
}

/// A length of time with its unit, as listings print it.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let units = [("ns", 1), ("us", 1000), ("µs", 1000), ("ms", 1_000_000), ("s", BILLION)];
    let nanoseconds = units.iter().find_map(|(unit, scale)| {
        u64::try_from(billionths(text.trim().strip_suffix(unit)?).ok()? * scale / BILLION).ok()
    });
    nanoseconds.map(Duration::from_nanos).ok_or("write a number with ns, us, ms or s, such as 1.5ms".into())
}

/// A length of time, or a bare number of whatever else a trace measures in.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Length {
    Time(Duration),
    Count(u64),
}

pub(crate) fn length(text: &str) -> Result<Length, String> {
    number(text).map(Length::Count).or_else(|_| duration(text).map(Length::Time))
}

impl Length {
    /// With no unit, it counts instructions.
    pub(crate) fn in_unit(self, unit: Option<TimeUnit>, option: &str) -> Result<u64, Usage> {
        let problem = match (self, unit) {
            (Length::Time(time), Some(TimeUnit::Nanoseconds)) => return Ok(time.as_nanos() as u64),
            (Length::Count(count @ 1..), Some(TimeUnit::Nanoseconds)) => {
                format!("needs a unit, as in {count}us")
            }
            (Length::Count(count), _) => return Ok(count),
            (_, Some(_)) => {
                "takes a bare number of ticks here, since the rate of this trace's clock is unknown".into()
            }
            (_, None) => "takes a bare number of instructions here, since this trace has no timing".into(),
        };
        Err(Usage(format!("{option} {problem}")))
    }
}

/// One time as listings print it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Time(u128);

pub(crate) fn time(text: &str) -> Result<Time, String> {
    billionths(text).map(Time)
}

impl Time {
    pub(crate) fn in_unit(self, unit: TimeUnit) -> u64 {
        let divisor = if unit == TimeUnit::Nanoseconds { 1 } else { BILLION };
        u64::try_from(self.0 / divisor).unwrap_or(u64::MAX)
    }
}

impl TimeRange {
    pub(crate) fn in_unit(&self, unit: TimeUnit) -> Range<u64> {
        Time(self.0.start).in_unit(unit)..Time(self.0.end).in_unit(unit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_name_may_hold_the_separators() {
        let mapped =
            |path: &str, offset, size| Ok(CodeFile::Raw { path: path.into(), offset, size, address: 16 });
        let raw = |text: &str| raw(text.into());
        assert_eq!(raw("a@b:c.bin@0X10"), mapped("a@b:c.bin", 0, None));
        assert_eq!(raw(r"C:\a.bin:4@16"), mapped(r"C:\a.bin", 4, None));
        assert_eq!(raw("a.bin:0x4:8@16"), mapped("a.bin", 4, Some(8)));
        assert_eq!(elf("lib@v2.so".into()), CodeFile::Elf { path: "lib@v2.so".into(), bias: 0 });
        assert!(raw("a.bin").is_err());
    }

    #[test]
    fn cpus_come_in_ranges() {
        let list = |text| cpus(text).map(Vec::from_iter).ok();
        assert_eq!(["7", "2-4", "0-5:2"].map(list), [vec![7], vec![2, 3, 4], vec![0, 2, 4]].map(Some));
        assert!(["3-1", "1-", "-1", "0-4000000000", "0-3:0"].map(list).iter().all(Option::is_none));
    }

    #[test]
    fn times_are_exact_in_either_unit() {
        let range = |text, unit| time_range(text).map(|range| range.in_unit(unit));
        assert_eq!(range("1.5..2.000000001", TimeUnit::Nanoseconds), Ok(1_500_000_000..2_000_000_001));
        assert_eq!(range("18446744073709551614..", TimeUnit::Ticks), Ok(u64::MAX - 1..u64::MAX));
        assert!(["2..1", "1", "1.0000000001..", "x.."].iter().all(|text| time_range(text).is_err()));
    }
}
