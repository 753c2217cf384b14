//! `unspool backtrace`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::bail;
use serde_json::{Value, json};
use unspool::TimeUnit;
use unspool::analysis::{Backtrace, Backtraces};

use crate::args::{self, Frames, FullNames, Input, ReportFormat};
use crate::session::{Session, print};
use crate::text::{self, stack};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unspool backtrace perf.data
  unspool backtrace perf.data --tid 815 --at 12.500345 --inlined")]
pub(crate) struct Args {
    /// How to print
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: ReportFormat,
    /// The time, as listings print it [default: the end of the selection]
    #[arg(long, value_name = "TIME", value_parser = args::time)]
    at: Option<args::Time>,
    #[command(flatten)]
    frames: Frames,
    #[command(flatten)]
    names: FullNames,
    #[command(flatten)]
    input: Input,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (found, status) = find(args, &Session::open(&args.input)?)?;
    print(|out| match args.format {
        ReportFormat::Text => (0..).zip(&found.threads).try_for_each(|(index, thread)| {
            if index > 0 {
                writeln!(out)?;
            }
            write_text(thread, found.time_unit, args.names, out)
        }),
        ReportFormat::Json => writeln!(out, "{:#}", to_json(&found)),
    })?;
    Ok(status)
}

pub(crate) fn find(args: &Args, session: &Session) -> anyhow::Result<(Backtraces, ExitCode)> {
    let time = args.at.map(|time| time.in_unit(session.recording.time_unit()));
    let found = session.with_progress(|| Backtraces::at(&session.recording, time, args.frames.options(true)));
    let status = session.end(&found.summary, found.summary.has_flow || !found.threads.is_empty())?;
    if time.is_some() && found.time_unit.is_none() {
        bail!("the trace has no timing; leave out --at for the last stacks");
    }
    if found.threads.is_empty() {
        bail!("no selected thread was alive at that time; `unspool info` lists the threads and times");
    }
    Ok((found, status))
}

pub(crate) fn to_json(found: &Backtraces) -> Value {
    let threads: Vec<_> = found.threads.iter().map(|thread| object(thread, found.time_unit)).collect();
    json!({ "time_unit": found.time_unit.map(text::unit_name), "threads": threads })
}

/// A heading, and then the frames.
fn write_text(
    backtrace: &Backtrace,
    unit: Option<TimeUnit>,
    names: FullNames,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut heading = backtrace.thread_name.as_deref().unwrap_or("trace").as_bytes().to_vec();
    if let Some(thread) = backtrace.thread {
        write!(heading, " {}/{}", thread.pid, thread.tid)?;
    }
    if let Some((task, function)) = backtrace.task.zip(backtrace.task_function.as_ref()) {
        write!(heading, " task {task} {}", names.of(&function.name))?;
    }
    if let Some(unit) = unit {
        heading.extend(b", since ");
        text::time(&mut heading, unit, backtrace.time);
    }
    out.write_all(&heading)?;
    writeln!(out)?;
    if backtrace.frames.is_empty() {
        writeln!(out, "  no stack is known, since it is in a gap or in untraced code")?;
    }
    stack::write_text(&backtrace.frames, names, out)
}

fn object(backtrace: &Backtrace, unit: Option<TimeUnit>) -> Value {
    let name = backtrace.thread_name.as_deref();
    json!({
        "pid": backtrace.thread.map(|thread| thread.pid),
        "tid": backtrace.thread.map(|thread| thread.tid),
        "comm": backtrace.thread.and(name),
        "stream": if backtrace.thread.is_none() { name } else { None },
        "task": backtrace.task,
        "task_name": backtrace.task_function.as_ref().map(|function| &*function.name),
        "time": unit.map(|_| backtrace.time),
        "frames": stack::json(&backtrace.frames),
    })
}
