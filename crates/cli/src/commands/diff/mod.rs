//! `unspool diff`

mod calls;
mod functions;
mod recordings;
mod threads;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::ValueHint;
use unspool::analysis::StackDiff;
use unspool::export::{write_differential_flamegraph, write_differential_folded};

use crate::args::{Frames, FullNames, Inputs, Measure, SortKey, SourceMoves};
use crate::batch;
use crate::destination::Destination;
use crate::session::{Session, Usage};

const DEFAULT_ROWS: usize = 15;

#[derive(clap::Args)]
#[command(
    override_usage = "unspool diff [OPTIONS] <A> <B>\n       unspool diff [OPTIONS] <INPUT> --function <NAME>"
)]
#[command(after_help = "\
Examples:
  unspool diff before.data after.data
  unspool diff before.data after.data --binary server
  unspool diff before.data after.data -o change.svg
  unspool diff perf.data --function handle_request")]
pub(crate) struct Args {
    /// With one input, compare this function's slowest call with a median one; with two, list only this function
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// What to write [default: as the output's name says, or text]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath, default_value = "-")]
    output: PathBuf,
    /// Only the N rows that changed the most, or all for 0 [default: 15 in text, all in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Two inputs: sort the functions by their change in this column [default: self]
    #[arg(long, value_enum, ignore_case = true, value_name = "COLUMN")]
    sort: Option<SortKey>,
    /// Two inputs: look for where flow parts only in the binary of this name; repeatable
    #[arg(long, value_name = "NAME")]
    binary: Vec<PathBuf>,
    /// flamegraph and folded: what a stack weighs [default: instructions for two inputs, time for one]
    #[arg(long, value_enum, ignore_case = true)]
    weight: Option<Measure>,
    #[command(flatten)]
    moves: SourceMoves,
    #[command(flatten)]
    frames: Frames,
    #[command(flatten)]
    names: FullNames,
    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// For people
    Text,
    /// One JSON object (.json)
    Json,
    /// A differential flame graph, for a browser (.svg)
    Flamegraph,
    /// Folded stacks with two weights (.folded)
    Folded,
}

impl Args {
    fn format(&self) -> Format {
        let extension = self.output.extension().map(|it| it.to_string_lossy().to_lowercase());
        self.format.unwrap_or(match extension.as_deref() {
            Some("json") => Format::Json,
            Some("svg") => Format::Flamegraph,
            Some("folded") => Format::Folded,
            _ => Format::Text,
        })
    }

    fn is_picture(&self) -> bool {
        matches!(self.format(), Format::Flamegraph | Format::Folded)
    }

    fn top(&self) -> usize {
        self.top.unwrap_or(if self.format() == Format::Text { DEFAULT_ROWS } else { 0 })
    }

    /// Refuses options that would be ignored.
    fn check(&self) -> Result<(), Usage> {
        let (has_two, is_picture) = (self.inputs.paths.len() == 2, self.is_picture());
        let (of_two, of_report) = ("a report on two recordings", "text and json");
        let options = [
            ("--sort", self.sort.is_some() && (is_picture || !has_two), of_two),
            ("--binary", !self.binary.is_empty() && (is_picture || !has_two), of_two),
            ("--source-map", self.moves.are_given() && (is_picture || !has_two), of_two),
            ("--top", self.top.is_some() && is_picture, of_report),
            ("--function with two inputs", self.function.is_some() && has_two && is_picture, of_report),
            ("--weight", self.weight.is_some() && !is_picture, "flamegraph and folded"),
        ];
        match options.iter().find(|&&(_, is_ignored, _)| is_ignored) {
            Some((option, _, place)) => Err(Usage(format!("{option} applies only to {place}; leave it out"))),
            None => Ok(()),
        }
    }

    fn write_picture(&self, diff: &StackDiff, out: &mut dyn Write) -> io::Result<()> {
        match self.format() {
            Format::Folded => write_differential_folded(diff, 0, out),
            _ => write_differential_flamegraph(diff, out),
        }
    }
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    if !matches!((args.inputs.paths.len(), &args.function), (2, _) | (1, Some(_))) {
        bail!(Usage("give two recordings, or one with --function NAME to compare two of its calls".into()));
    }
    args.check()?;
    batch::refuse_repeated_stdin(&args.inputs)?;
    let mut destination = Destination::open(&args.output, &args.inputs)?;
    let open = |index: usize| -> Result<Session> {
        let session = Session::open_path(&args.inputs.paths[index], &args.inputs.reading)?;
        destination.refuse_if_part_of(&session.recording)?;
        Ok(session)
    };
    let status = match &args.function {
        Some(pattern) if args.inputs.paths.len() == 1 => {
            calls::run(args, &open(0)?, pattern, &mut destination)?
        }
        _ => recordings::run(args, &[open(0)?, open(1)?], &mut destination)?,
    };
    destination.finish()?;
    Ok(status)
}
