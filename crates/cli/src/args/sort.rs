//! The values of `--sort`.

use clap::ValueEnum;
use serde_json::Value;

use crate::session::Usage;
use crate::text::table::{self, Cell};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum SortKey {
    /// Self time, or self instructions if the trace has no timing
    #[value(name = "self", alias = "self-time")]
    Own,
    /// Total time, or total instructions likewise
    #[value(alias = "total-time")]
    Total,
    /// Time in which nothing was traced
    Untraced,
    /// Self instructions
    SelfInsns,
    /// Total instructions
    TotalInsns,
    /// Self cycles
    #[value(alias = "self-cycles")]
    Cycles,
    /// Instructions per cycle, the lowest first
    Ipc,
    /// The number of PC samples
    Samples,
    /// The number of calls
    Calls,
    /// The median call
    Median,
    /// The 99th percentile of calls
    P99,
    /// The longest call
    Longest,
    /// The name, from A to Z
    Name,
}

impl SortKey {
    /// The JSON fields that can hold it, from the best.
    fn fields(self) -> &'static [&'static str] {
        match self {
            SortKey::Own => &["self_time", "self_instructions", "samples"],
            SortKey::Total => &["total_time", "total_instructions"],
            SortKey::Untraced => &["untraced_time"],
            SortKey::SelfInsns => &["self_instructions"],
            SortKey::TotalInsns => &["total_instructions"],
            SortKey::Cycles => &["self_cycles"],
            SortKey::Ipc => &["ipc"],
            SortKey::Samples => &["samples"],
            SortKey::Calls => &["calls"],
            SortKey::Median => &["median"],
            SortKey::P99 => &["p99"],
            SortKey::Longest => &["longest"],
            SortKey::Name => &["name", "file", "module"],
        }
    }

    /// The first of those that `is_known`.
    pub(crate) fn field(self, is_known: impl Fn(&str) -> bool) -> Result<&'static str, Usage> {
        self.fields().iter().copied().find(|field| is_known(field)).ok_or_else(|| {
            let name = self.to_possible_value().expect("no value is hidden");
            Usage(format!(
                "these rows have no `{}` to sort by; give --sort one of their columns",
                name.get_name()
            ))
        })
    }

    /// Rows that lack the value come last, and equal ones keep their order.
    pub(crate) fn sort(self, rows: &mut [Vec<Cell>]) -> Result<(), Usage> {
        if rows.is_empty() {
            return Ok(());
        }
        let field = self.field(|field| rows.iter().any(|row| table::value(row, field).is_some()))?;
        rows.sort_by_cached_key(|row| {
            let value = table::value(row, field);
            // The bits of numbers that are not negative are in their order.
            let number = value
                .and_then(Value::as_f64)
                .map(|it| if self == SortKey::Ipc { it.to_bits() } else { !it.to_bits() });
            let line = table::value(row, "line").and_then(Value::as_u64).filter(|_| self == SortKey::Name);
            (value.is_none(), number, value.and_then(Value::as_str).map(str::to_owned), line)
        });
        Ok(())
    }
}
