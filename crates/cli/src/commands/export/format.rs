//! The formats, and how a file's name says which is meant.

use std::fmt;
use std::path::Path;

use clap::ValueEnum;

use crate::session::Usage;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    /// A timeline of calls, for ui.perfetto.dev (.pftrace, .perfetto-trace)
    Perfetto,
    /// A line for each call stack, for flame graph tools (.folded)
    Folded,
    /// A flame graph, for a browser (.svg)
    Flamegraph,
    /// Call stacks, for profiler.firefox.com (.firefox.json)
    Firefox,
    /// Call stacks, for go tool pprof (.pprof, .pb.gz)
    Pprof,
    /// Executed blocks, for Lighthouse and Cartographer (.drcov)
    Drcov,
    /// Line, function and branch coverage, for genhtml and editors (.info, .lcov)
    Lcov,
    /// A profile of one binary, for perf2bolt -pa (.bolt)
    Bolt,
    /// A profile of one binary, for llvm-profgen --unsymbolized-profile (.profgen)
    LlvmProfgen,
    /// A profile of one binary, for create_gcov --profiler=text (.autofdo)
    Autofdo,
    /// The table that --table names, for DuckDB, pandas and Polars (.parquet)
    Parquet,
    /// The same, for spreadsheets (.csv)
    Csv,
}

impl Format {
    /// The endings of a file's name that can mean no other format.
    fn endings(self) -> &'static [&'static str] {
        match self {
            Format::Perfetto => &[".pftrace", ".perfetto-trace", ".perfetto"],
            Format::Folded => &[".folded"],
            Format::Flamegraph => &[".svg"],
            Format::Firefox => &[".firefox.json"],
            Format::Pprof => &[".pprof", ".pb.gz"],
            Format::Drcov => &[".drcov"],
            Format::Lcov => &[".info", ".lcov"],
            Format::Bolt => &[".bolt"],
            Format::LlvmProfgen => &[".profgen"],
            Format::Autofdo => &[".autofdo"],
            Format::Parquet => &[".parquet"],
            Format::Csv => &[".csv"],
        }
    }

    /// Fails unless it can hold the sum of several recordings.
    pub(super) fn check_adds_up(self) -> Result<(), Usage> {
        if self == Format::Perfetto || self.is_table() {
            return Err(Usage(format!("{self} shows one recording; export each to a file of its own")));
        }
        Ok(())
    }

    pub(super) fn is_table(self) -> bool {
        matches!(self, Format::Parquet | Format::Csv)
    }

    /// Whether `--binary` applies.
    pub(super) fn is_by_binary(self) -> bool {
        matches!(self, Format::Drcov | Format::Lcov | Format::Bolt | Format::LlvmProfgen | Format::Autofdo)
    }

    /// Whether it would garble a terminal.
    pub(super) fn is_binary(self) -> bool {
        matches!(self, Format::Perfetto | Format::Pprof | Format::Drcov | Format::Parquet)
    }

    pub(super) fn of_file(path: &Path) -> Result<Format, Usage> {
        let (name, all) = (path.to_string_lossy().to_lowercase(), Format::value_variants());
        let found = all.iter().find(|format| format.endings().iter().any(|ending| name.ends_with(ending)));
        found.copied().ok_or_else(|| {
            let names: Vec<_> = all.iter().map(Format::to_string).collect();
            Usage(format!(
                "the name {path:?} implies no format; pass --format with one of {}",
                names.join(", ")
            ))
        })
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no format is hidden").get_name())
    }
}
