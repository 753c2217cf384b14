//! The arguments of `unspool export`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::ValueHint;
use unspool::analysis::StackOptions;
use unspool::export::TimelineLimits;

use super::format::Format;
use super::sources::SourceArgs;
use super::tables::TableArgs;
use crate::args::{Frames, Inputs, Measure, SourceMoves};
use crate::destination::Destination;
use crate::session::Usage;

const HEADING: &str = "Call stacks";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unspool export perf.data -o flame.svg --function handle_request
  unspool export perf.data -o timeline.pftrace --tid 815 --time 12.5..12.6
  unspool export test1.data test2.data -o coverage.info --include src
  unspool export perf.data -o calls.parquet --table calls
  unspool export perf.data --format bolt --binary ./server -o server.txt")]
pub(crate) struct Args {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(super) output: PathBuf,
    /// What to write [default: as the output's name says]
    #[arg(long, value_enum, ignore_case = true)]
    pub(super) format: Option<Format>,
    /// Coverage and compiler profiles: only this binary, as a copy of it or by name
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(super) binary: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) moves: SourceMoves,
    #[command(flatten)]
    pub(super) sources: SourceArgs,
    #[command(flatten)]
    pub(super) stacks: StackArgs,
    #[command(flatten)]
    pub(super) tables: TableArgs,
    #[command(flatten)]
    pub(super) inputs: Inputs,
}

#[derive(clap::Args)]
#[group(id = "stacks")]
pub(super) struct StackArgs {
    #[command(flatten)]
    pub(super) frames: Frames,
    /// Only the calls of this function or glob, with all that they call
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    pub(super) function: Vec<String>,
    /// folded and flamegraph: what a stack weighs [default: instructions]
    #[arg(long, value_enum, ignore_case = true, help_heading = HEADING)]
    pub(super) weight: Option<Measure>,
    /// perfetto: drop the shortest calls until at most N are left [default: 500000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), help_heading = HEADING)]
    pub(super) max_slices: Option<u64>,
    /// perfetto: only the outermost N frames [default: 500]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=TimelineLimits::MAX_DEPTH as i64))]
    pub(super) depth: Option<u16>,
}

impl Args {
    fn format(&self) -> Result<Format, Usage> {
        self.format.map_or_else(|| Format::of_file(&self.output), Ok)
    }

    /// The format, if the other arguments suit it.
    pub(super) fn checked_format(&self) -> Result<Format> {
        let format = self.format()?;
        if self.inputs.paths.len() > 1 {
            format.check_adds_up()?;
        }
        if !self.binary.is_empty() && !format.is_by_binary() {
            bail!(Usage(format!("{format} shows all binaries; leave out --binary")));
        }
        if self.moves.are_given() && format != Format::Lcov {
            bail!(Usage(format!("--source-map does not apply to {format}; leave it out")));
        }
        if self.sources.is_given() && format != Format::Lcov {
            bail!(Usage(format!("{format} does not go by source files; leave out --include and --exclude")));
        }
        self.stacks.check(format)?;
        self.tables.query(format, self.stacks.frames.inlined)?;
        if format.is_binary() && Destination::is_terminal(&self.output) {
            bail!(Usage(format!("{format} is not text; name a file with -o, or redirect standard output")));
        }
        Ok(format)
    }

    /// What a sum of recordings must hold for this export: a call tree with these options, or else an execution.
    pub(crate) fn summed_stacks(&self) -> Result<Option<StackOptions>> {
        self.format()?.check_adds_up()?;
        let format = self.checked_format()?;
        Ok((!format.is_by_binary()).then(|| self.stacks.options(format)))
    }

    /// Fails if the output cannot be written.
    pub(crate) fn try_output(&self) -> Result<()> {
        Destination::open(&self.output, &self.inputs).map(drop)
    }
}

impl StackArgs {
    /// Those of the call tree that `format` is made from.
    pub(super) fn options(&self, format: Format) -> StackOptions {
        let mut options = self.frames.options(format == Format::Pprof || self.weight == Some(Measure::Time));
        options.threads_by_name = matches!(format, Format::Folded | Format::Flamegraph);
        options
    }

    /// Refuses options that `format` would ignore.
    fn check(&self, format: Format) -> Result<(), Usage> {
        let is_timeline = format == Format::Perfetto;
        let options = [
            ("--inlined", self.frames.inlined, !format.is_by_binary()),
            ("--function", !self.function.is_empty(), !format.is_by_binary() && !format.is_table()),
            ("--weight", self.weight.is_some(), matches!(format, Format::Folded | Format::Flamegraph)),
            ("--max-slices", self.max_slices.is_some(), is_timeline),
            ("--depth", self.depth.is_some(), is_timeline),
        ];
        match options.iter().find(|&&(_, is_given, applies)| is_given && !applies) {
            Some((option, ..)) => Err(Usage(format!("{option} does not apply to {format}; leave it out"))),
            None => Ok(()),
        }
    }
}
