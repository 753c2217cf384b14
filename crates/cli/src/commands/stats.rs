//! `unspool stats`

use std::io::{self, Write};
use std::process::ExitCode;

use indicatif::HumanCount;
use serde_json::{Map, Value, json};
use unspool::{Recording, Totals};

use crate::args::{Input, ReportFormat};
use crate::session::{Session, print};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unspool stats perf.data
  unspool stats trace.pt --elf server --format json --strict")]
pub(crate) struct Args {
    /// How to print
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    input: Input,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let session = Session::open(&args.input)?;
    let totals = session.with_progress(|| session.recording.totals());
    print(|out| match args.format {
        ReportFormat::Text => write_text(&totals, out),
        ReportFormat::Json => writeln!(out, "{:#}", to_json(&session.recording, &totals)),
    })?;
    end(&session, &totals)
}

pub(crate) fn end(session: &Session, totals: &Totals) -> anyhow::Result<ExitCode> {
    let summary = &totals.summary;
    session.end(summary, summary.has_flow || summary.events > 0 && !session.recording.traces_instructions())
}

fn write_text(totals: &Totals, out: &mut impl Write) -> io::Result<()> {
    let mut line = |name: &str, value: String| writeln!(out, "{name:<22}{value:>17}");
    for (name, count) in totals.named() {
        line(&name.replace('_', " "), HumanCount(count).to_string())?;
    }
    let Some(cycles) = totals.cycles else { return Ok(()) };
    line("cycles", HumanCount(cycles.count).to_string())?;
    cycles.ipc().map_or(Ok(()), |ipc| line("IPC", format!("{ipc:.2}")))
}

pub(crate) fn to_json(recording: &Recording, totals: &Totals) -> Value {
    let causes = totals.summary.gaps.iter().map(|total| {
        let module = total.module.and_then(|index| recording.module(index));
        json!({
            "cause": total.first.cause.name(),
            "module": module.map(|module| module.name()),
            "gaps": total.count,
            "trace_bytes": total.trace_bytes,
        })
    });
    let mut report: Map<_, _> =
        totals.named().into_iter().map(|(name, count)| (name.into(), count.into())).collect();
    report.insert("cycles".into(), totals.cycles.map(|cycles| cycles.count).into());
    report.insert("ipc".into(), totals.cycles.and_then(|cycles| cycles.ipc()).into());
    report.insert("gap_causes".into(), causes.collect());
    Value::Object(report)
}
