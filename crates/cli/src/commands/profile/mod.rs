//! `unspool profile`

mod dwt;
mod live;
mod neighbours;
mod reports;

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::ValueHint;
use serde_json::Value;
use unspool::analysis::{Profile, StackOptions};

use crate::args::{Frames, FullNames, Inputs, ReportFormat, SortKey};
use crate::session::{Session, Usage, print};
use crate::text::table::{self, Cell};
use crate::wire::Wire;

const DEFAULT_ROWS: usize = 30;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unspool profile perf.data --sort total
  unspool profile run1.data run2.data --by line --user-lines
  unspool profile perf.data --function malloc --callers
  unspool profile perf.data --function handle_request --slowest 5")]
pub(crate) struct Args {
    /// How to print
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: ReportFormat,
    /// What to add up by
    #[arg(long, value_enum, ignore_case = true, default_value_t, conflicts_with = "function")]
    by: Grouping,
    /// The column to sort by, the greatest first [default: self, or total for callers and callees]
    #[arg(long, value_enum, ignore_case = true, value_name = "COLUMN")]
    sort: Option<SortKey>,
    /// Only the first N rows, or all for 0 [default: 30 in text, all in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Only the functions that match this name, alias or glob
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// List the functions that call it, with what it cost under each
    #[arg(long, requires = "function")]
    callers: bool,
    /// List the functions that it calls, with what each cost under it
    #[arg(long, requires = "function")]
    callees: bool,
    /// List the function's N slowest calls, each with the options that select it
    #[arg(long, value_name = "N", requires = "function", conflicts_with_all = ["top", "sort", "callers", "callees"])]
    slowest: Option<NonZeroUsize>,
    /// With --by line: charge code that is inlined from a library to your line that calls it
    #[arg(long)]
    user_lines: bool,
    /// The same, and take the sources under DIR for a library too; repeatable
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    library: Vec<PathBuf>,
    #[command(flatten)]
    frames: Frames,
    #[command(flatten)]
    names: FullNames,
    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Clone, Copy, PartialEq, Eq, Default, clap::ValueEnum)]
enum Grouping {
    /// Functions
    #[default]
    Function,
    /// Executables, libraries and the kernel
    Module,
    /// Source lines
    Line,
}

struct Report {
    totals: Vec<Cell>,
    tables: Vec<Table>,
    status: ExitCode,
}

/// Rows, under their JSON name.
type Table = (&'static str, Vec<Vec<Cell>>);

impl Args {
    pub(crate) fn stack_options(&self) -> StackOptions {
        self.frames.options(true)
    }

    fn wants_user_lines(&self) -> bool {
        self.user_lines || !self.library.is_empty()
    }
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    if args.wants_user_lines() && args.by != Grouping::Line {
        bail!(Usage("--user-lines and --library apply to source lines; add --by line".into()));
    }
    if let [path] = &args.inputs.paths[..]
        && args.format == ReportFormat::Text
        && io::stdout().is_terminal()
        && let Some(wire) = Wire::open(path, args.inputs.reading.baud)?
    {
        return live::run(args, wire);
    }
    print_report(&args)
}

fn print_report(args: &Args) -> Result<ExitCode> {
    let report = report_of(args)?;
    let status = report.status;
    print(|out| write_report(args, report, out))?;
    Ok(status)
}

fn report_of(args: &Args) -> Result<Report> {
    let mut report = match (args.slowest, &args.function, args.by) {
        (Some(count), Some(pattern), _) => reports::slowest(args, pattern, count.get())?,
        (_, Some(pattern), _) if args.callers || args.callees => neighbours::report(args, pattern)?,
        (_, _, Grouping::Line) => reports::lines(args)?,
        _ => reports::costs(args)?,
    };
    if let Some(key) = args.sort {
        // A table that lacks the column keeps its order, if another has it.
        let tables = report.tables.iter_mut().filter(|(_, rows)| !rows.is_empty());
        tables.map(|(_, rows)| key.sort(rows)).reduce(Result::or).transpose()?;
    }
    Ok(report)
}

fn write_report(
    args: &Args,
    Report { mut totals, tables, .. }: Report,
    out: &mut impl Write,
) -> io::Result<()> {
    let is_cut = args.format == ReportFormat::Text && args.slowest.is_none();
    let top = args.top.unwrap_or(if is_cut { DEFAULT_ROWS } else { 0 });
    for (number, (name, mut rows)) in tables.into_iter().enumerate() {
        let omitted = rows.drain(table::shown_rows(rows.len(), top)..).count();
        if args.format == ReportFormat::Json {
            totals.push(Cell::json(name, Value::from_iter(rows.into_iter().map(table::object))));
            continue;
        }
        if number > 0 {
            writeln!(out)?;
        }
        if rows.is_empty() {
            writeln!(out, "no {name}")?;
        }
        table::write_text(&rows, out)?;
        table::write_omitted(omitted, out)?;
    }
    match args.format {
        ReportFormat::Text => Ok(()),
        ReportFormat::Json => writeln!(out, "{:#}", Value::Object(table::object(totals))),
    }
}

/// What the command prints for the functions of a profile.
pub(crate) fn print_costs(args: &Args, profile: &Profile) -> Result<String> {
    printed(args, reports::costs_of(args, profile, ExitCode::SUCCESS)?)
}

/// What it prints with `--slowest`.
pub(crate) fn print_slowest(args: &Args, session: &Session) -> Result<String> {
    let (Some(count), Some(pattern)) = (args.slowest, &args.function) else {
        bail!(Usage("the slowest calls need --function and --slowest".into()));
    };
    printed(args, reports::slowest_in(args, session, pattern, count.get())?)
}

fn printed(args: &Args, report: Report) -> Result<String> {
    let mut text = Vec::new();
    write_report(args, report, &mut text)?;
    Ok(String::from_utf8(text)?)
}
