//! `unspool record`

mod args;
mod buffers;
mod bundle;
mod lookup;
mod machine;
mod output;
mod perf;
mod process;
mod summary;
mod target;
mod trigger;
mod unit;
mod watch;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Child, ExitCode};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use unspool::input::Input;
use unspool::{WarningKind, printable};

pub(crate) use self::args::Args;
use self::buffers::{Buffers, Shortage};
use self::machine::Machine;
use self::output::Output;
use self::perf::{Perf, Settings};
use self::summary::Recorded;
use self::target::Target;
use self::unit::TraceUnit;
use self::watch::{Interrupts, Outcome};
use crate::report;
use crate::session::print;

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let machine = Machine::at(&args.machine_root)?;
    let unit = TraceUnit::of(&machine)?;
    let perf = perf::find(&args.perf);
    let mut target = Target::of(args)?;
    let settings = Settings {
        event: unit.event(!args.no_cycles, args.kernel),
        filter: target.address_filter(args, &unit)?,
        buffers: Buffers::choose(&machine, args),
    };
    let trigger = target.process.zip(args.trigger.as_deref());
    let breakpoint = trigger.map(|(process, pattern)| target.breakpoint(process, pattern)).transpose()?;

    // perf can have rights that this user lacks, so these only explain why it failed.
    let mut obstacle = machine.denial(args.kernel);
    match &settings.buffers.shortage {
        Some(Shortage::Exceeded(message)) => _ = obstacle.get_or_insert_with(|| message.clone()),
        Some(Shortage::Shrunk(message)) if obstacle.is_none() => report::note(message),
        _ => {}
    }
    if args.dry_run {
        perf.err().map(|error| error.to_string()).into_iter().chain(obstacle).for_each(report::warning);
        return dry_run(args, &settings);
    }

    let interrupts = Interrupts::catch()?;
    let (perf, output) = (perf?, Output::reserve(&args.output)?);
    let arguments = settings.arguments(args, &output.draft(), target.process.map(|it| it.0.to_string()));
    let mut outcome =
        watch::watch(Perf::start(&perf, &arguments, args)?, target, breakpoint, args, &machine, &interrupts)?;
    let saved = save(output, args, &outcome, obstacle);
    drop(interrupts);
    if let Some(child) = outcome.child.as_mut().filter(|_| outcome.was_interrupted || saved.is_err()) {
        // As perf does with a command that it has started.
        kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM)?;
        child.wait()?;
    }
    saved?;

    let status = match &mut outcome.child {
        _ if outcome.was_interrupted => None,
        Some(child) => child.try_wait()?,
        None => args.pid.is_none().then_some(outcome.perf_status),
    };
    let (trigger, buffer) = (outcome.trigger.as_ref(), settings.buffers.trace);
    let reported = Recorded { args, unit_name: unit.name, buffer, trigger, status }.report();
    outcome.child.map_or(Ok(()), wait_for)?;
    reported.map(|()| ExitCode::SUCCESS)
}

fn dry_run(args: &Args, settings: &Settings) -> Result<ExitCode> {
    let pid = args.pid.map(|pid| pid.to_string()).or_else(|| args.trigger.as_ref().map(|_| "PID".into()));
    let words = [vec![args.perf.clone().into()], settings.arguments(args, &args.output, pid)].concat();
    print(|out| writeln!(out, "{}", printable(shell_line(&words))))?;
    if let Some(name) = &args.trigger {
        let start = if args.pid.is_none() { "starts the program as PID, " } else { "" };
        report::note(format_args!(
            "unspool {start}sets a breakpoint on {name}, and stops perf when that is hit"
        ));
    }
    Ok(ExitCode::SUCCESS)
}

/// Gives the recording its name, if perf has finished it.
fn save(output: Output, args: &Args, outcome: &Outcome, obstacle: Option<String>) -> Result<()> {
    match (has_trace(&output.draft()), obstacle) {
        (Some(true), _) => {}
        (Some(false), _) if !args.function.is_empty() => {
            bail!(
                "nothing was traced; check that {} is called, and is not inlined",
                args.function.join(" or ")
            )
        }
        (Some(false), _) if args.pid.is_some() => {
            bail!("nothing was traced; record while the process is at work")
        }
        (Some(false), _) => {
            bail!("nothing was traced; check that the program runs by itself, and is not setuid")
        }
        (None, _) if outcome.was_interrupted => bail!("perf was stopped before it had recorded anything"),
        (None, Some(obstacle)) => bail!(obstacle),
        (None, None) => bail!(
            "perf failed ({}), and nothing was saved; see its message above, and its command with --dry-run",
            outcome.perf_status
        ),
    }
    let bundled = if args.bundle { bundle::bundle(&output.draft()) } else { Ok(()) };
    if let Some(older) = output.commit()? {
        report::note(format_args!("the earlier recording is now {}", older.display()));
    }
    bundled.with_context(|| format!("{} was recorded, but holds no binaries", args.output.display()))
}

/// `None` unless perf has finished the file. Its exit status does not tell, since it passes on the command's.
fn has_trace(path: &Path) -> Option<bool> {
    let input = Input::open(path).ok()?;
    let data = input.perf_data()?;
    data.warnings
        .iter()
        .all(|warning| warning.kind() != WarningKind::Damage)
        .then_some(!data.areas.is_empty())
}

/// A command outlives its trigger, and keeps the terminal until it ends.
fn wait_for(mut child: Child) -> Result<()> {
    if child.try_wait()?.is_none() {
        report::note("the recording is complete, and the program runs on; Ctrl-C ends it");
        child.wait()?;
    }
    Ok(())
}

/// A command as it can be pasted into a shell.
fn shell_line(words: &[OsString]) -> String {
    let is_plain = |word: &str| word.chars().all(|it| it.is_ascii_alphanumeric() || "-_./=,:@".contains(it));
    let quoter = shlex::Quoter::new().allow_nul(true);
    let quoted = words.iter().map(|word| match word.to_string_lossy() {
        word if is_plain(&word) && !word.is_empty() => word.into_owned(),
        word => quoter.quote(&word).unwrap_or_default().into_owned(),
    });
    quoted.collect::<Vec<_>>().join(" ")
}
