//! `unspool calls`

mod json;
mod last_lines;
mod text;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::bail;
use unspool::analysis::{CallEvent, CallEventKind, CallFilter, CallReport, Calls};

use self::json::JsonPrinter;
use self::last_lines::LastLines;
use self::text::TextPrinter;
use crate::args::{self, Frames, FullNames, Input, Length};
use crate::report;
use crate::session::Session;
use crate::text::{Batch, Names, Syntax};

/// Lines are gathered until they are so long together.
const BATCH_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unspool calls perf.data --function handle_request --depth 3
  unspool calls perf.data --function handle_request --fold --hide-plt
  unspool calls perf.data --min-duration 1ms --format jsonl")]
pub(crate) struct Args {
    /// How to print
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Syntax,
    /// Only the calls of this function or glob, with all that they call
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    /// Only N levels, from the outermost frame or from --function
    #[arg(long, value_name = "N")]
    depth: Option<NonZeroUsize>,
    /// Only calls that took this long, such as 50us; a bare number is ticks, or with no timing instructions
    #[arg(long, value_name = "TIME", value_parser = args::length)]
    min_duration: Option<Length>,
    /// Show a frame's calls of one function once, with their number, their sums and the longest
    #[arg(long)]
    fold: bool,
    /// Leave out PLT stubs and veneers
    #[arg(long)]
    hide_plt: bool,
    /// Add the source file and line of each call
    #[arg(long)]
    source: bool,
    /// Only the last N lines
    #[arg(long, value_name = "N")]
    last: Option<NonZeroUsize>,
    #[command(flatten)]
    frames: Frames,
    #[command(flatten)]
    names: FullNames,
    #[command(flatten)]
    input: Input,
}

trait Printer {
    /// Appends the lines that are complete with this event.
    fn print(&mut self, event: &CallEvent<'_>, lines: &mut Batch);
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let session = Session::open(&args.input)?;
    let recording = &session.recording;
    let mut options = args.frames.options(true);
    options.call_sites = args.source || args.format == Syntax::Jsonl;
    let mut calls = session.with_progress(|| Calls::new(recording, options));
    if let Some(chosen) = args::chosen_functions(&args.function, calls.functions())? {
        calls.keep_calls_of(&chosen);
    }
    let mut filter = CallFilter::default();
    filter.shortest =
        args.min_duration.map_or(Ok(0), |it| it.in_unit(calls.time_unit(), "--min-duration"))?;
    filter.depth = args.depth.map_or(filter.depth, NonZeroUsize::get);
    filter.hide_stubs = args.hide_plt;
    filter.fold = args.fold;
    let print = |out: &mut dyn Write| match args.format {
        Syntax::Text => list(&calls, filter, TextPrinter::new(&calls, recording, args), out),
        Syntax::Jsonl => {
            list(&calls, filter, JsonPrinter::new(&calls, Names::new(recording, args.source)), out)
        }
    };
    let (has_printed, listed) = session.print_while_decoding(|out| match args.last {
        None => print(out),
        Some(count) => {
            let mut lines = LastLines::new(count.get());
            let listed = print(&mut lines)?;
            lines.write_to(out)?;
            Ok(listed)
        }
    })?;
    let has_calls = has_printed || listed.too_short > 0;
    if has_calls && calls.time_unit().is_none() {
        if calls.has_instructions() {
            report::no_timing()
        } else {
            report::no_local_timestamps()
        }
        if calls.has_cycles() {
            report::cycles_need_clock();
        }
    }
    let status = session.end(&listed.summary, listed.summary.has_flow || has_calls)?;
    if !has_calls {
        bail!(report::did_not_run(&args.function));
    }
    if !has_printed {
        report::note("no call took that long; lower --min-duration");
    }
    Ok(status)
}

/// Also returns whether there was any call to print.
fn list(
    calls: &Calls<'_>,
    filter: CallFilter,
    mut printer: impl Printer,
    out: &mut dyn Write,
) -> io::Result<(bool, CallReport)> {
    let mut lines = Batch::default();
    let mut has_calls = false;
    let report = calls.for_each_with(
        filter,
        #[inline(always)]
        |event| -> io::Result<()> {
            match event.kind {
                CallEventKind::Enter(_) => has_calls = true,
                // It takes no time, and the frames around it may be left out.
                CallEventKind::Write(_) if filter.shortest > 0 => return Ok(()),
                _ => {}
            }
            printer.print(event, &mut lines);
            if lines.len() >= BATCH_BYTES {
                lines.write_to(out)?;
            }
            Ok(())
        },
    )?;
    lines.write_to(out)?;
    Ok((has_calls, report))
}
