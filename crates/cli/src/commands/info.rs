//! `unspool info`

use std::io::{self, Write};
use std::process::ExitCode;

use indicatif::DecimalBytes;
use serde_json::{Map, Value, json};
use unspool::sideband::Thread;
use unspool::{Module, Recording, Stream, TimeUnit, printable};

use crate::args::{Input, ReportFormat};
use crate::flags::with_flags;
use crate::session::{Session, print};
use crate::text;
use crate::wire::Wire;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unspool info perf.data
  unspool info perf.data --symfs sysroot --format json | jq .missing_binaries_that_ran")]
pub(crate) struct Args {
    /// How to print
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    input: Input,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let Input { path, reading } = &args.input;
    let recording =
        &Session::read(path, Wire::open(path, reading.baud)?, reading, reading.options(), false)?.recording;
    print(|out| match args.format {
        ReportFormat::Text => write_text(recording, out),
        ReportFormat::Json => writeln!(out, "{:#}", to_json(recording)),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn streams(recording: &Recording) -> impl Iterator<Item = &Stream> {
    recording.streams().iter().filter(|stream| recording.is_selected(stream))
}

fn threads(recording: &Recording) -> impl Iterator<Item = Thread<'_>> {
    let is_selected = |it: &Thread<'_>| recording.selection().admits_thread(Some(it.id));
    recording.timeline().threads().filter(is_selected)
}

fn write_text(recording: &Recording, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{:<16}{}", "input", recording.kind().name())?;
    for (name, value) in recording.facts() {
        writeln!(out, "{:<16}{value}", name.replace('_', " "))?;
    }
    if let Some(times) = recording.sync_times() {
        let range = text::time_range(recording.time_unit(), *times.start(), *times.end());
        let unit = if recording.time_unit() == TimeUnit::Ticks { " ticks" } else { "" };
        writeln!(out, "{:<16}about {range}{unit}", "time")?;
    }
    writeln!(out, "\nstreams")?;
    for stream in streams(recording) {
        let (name, protocol, size) =
            (printable(stream.name()), stream.protocol().name(), DecimalBytes(stream.size()));
        let settings: Vec<_> =
            stream.settings().iter().map(|(name, value)| format!("{name}={value}")).collect();
        writeln!(out, "  {name}: {protocol}, {size}  {}", settings.join(" "))?;
    }
    for (index, thread) in threads(recording).enumerate() {
        let heading = if index == 0 { "\nthreads\n" } else { "" };
        writeln!(
            out,
            "{heading}  {}/{} {}",
            thread.id.pid,
            thread.id.tid,
            printable(thread.name.unwrap_or_default())
        )?;
    }
    let ran = recording.modules_that_ran();
    let headings = [
        (Some(true), "binaries that ran"),
        (None, "binaries that may have run"),
        (Some(false), "binaries that were only mapped, and are not needed"),
    ];
    for (has_run, heading) in headings {
        for (index, module) in recording.modules().filter(|it| ran[it.index()] == has_run).enumerate() {
            if index == 0 {
                writeln!(out, "\n{heading}")?;
            }
            write_binary(module, has_run != Some(false), out)?;
        }
    }
    Ok(())
}

fn write_binary(module: Module<'_>, may_be_needed: bool, out: &mut impl Write) -> io::Result<()> {
    let name = module.name();
    let doubt = if module.is_verified() { "" } else { " (unverified: the recording has no build id for it)" };
    match module.path().map(|path| printable(path.to_string_lossy())) {
        Ok(path) if path == name => writeln!(out, "  found    {name}{doubt}")?,
        Ok(path) => writeln!(out, "  found    {name} at {path}{doubt}")?,
        Err(problem) if may_be_needed => {
            writeln!(out, "  missing  {name}: {}", with_flags(&problem.to_string()))?
        }
        Err(_) => writeln!(out, "  absent   {name}")?,
    }
    module.refused().iter().try_for_each(|fault| writeln!(out, "  refused  {fault}"))
}

pub(crate) fn to_json(recording: &Recording) -> Value {
    let streams = streams(recording).map(|stream| {
        json!({
            "index": stream.index(),
            "name": printable(stream.name()),
            "protocol": stream.protocol().name(),
            "bytes": stream.size(),
            "cpu": stream.cpu(),
            "tid": stream.tid(),
            "buffer": stream.buffer().map(printable),
            "trace_id": stream.trace_id(),
            "settings": stream.settings().into_iter().map(|(name, value)| (name, value.into())).collect::<Map<_, _>>(),
        })
    });
    let threads = threads(recording)
        .map(|it| json!({"pid": it.id.pid, "tid": it.id.tid, "comm": it.name.map(printable)}));
    let ran = recording.modules_that_ran();
    let binaries = recording.modules().map(|module| {
        json!({
            "name": module.name(),
            "build_id": module.build_id(),
            "path": module.path().ok().map(|path| printable(path.to_string_lossy())),
            "problem": module.path().err().map(|problem| with_flags(&problem.to_string())),
            "refused": module.refused(),
            "verified": module.is_verified(),
            "ran": ran[module.index()],
        })
    });
    let missing = || recording.modules().filter(|module| module.path().is_err());
    let needed = missing().filter(|module| ran[module.index()] == Some(true));
    json!({
        "input": recording.kind().name(),
        "facts": recording.facts().iter().map(|(name, value)| (name.to_string(), json!(value))).collect::<Map<_, _>>(),
        "time_unit": text::unit_name(recording.time_unit()),
        "streams": streams.collect::<Value>(),
        "threads": threads.collect::<Value>(),
        "binaries": binaries.collect::<Value>(),
        "missing_binaries": missing().map(|module| module.name()).collect::<Value>(),
        "missing_binaries_that_ran": needed.map(|module| module.name()).collect::<Value>(),
        "warnings": recording.warnings().iter().map(|warning| with_flags(warning)).collect::<Vec<_>>(),
    })
}
