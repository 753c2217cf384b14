//! Runs perf until something ends the recording.

use std::io;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use procfs_core::FromRead;
use procfs_core::process::Status;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

use super::args::Args;
use super::machine::Machine;
use super::perf::Perf;
use super::target::Target;
use super::trigger::Trigger;
use crate::report;

/// How often to look whether perf or the process has ended.
const TICK: Duration = Duration::from_millis(20);

/// While this lives, Ctrl-C and the like end the recording, and not this process.
#[derive(Default)]
pub(super) struct Interrupts {
    has_come: Arc<AtomicBool>,
    is_over: Arc<AtomicBool>,
}

impl Interrupts {
    pub(super) fn catch() -> io::Result<Interrupts> {
        let interrupts = Interrupts::default();
        // Under `nohup` a hangup is to be ignored.
        let heeds_hangup =
            Status::from_file("/proc/self/status").is_ok_and(|it| it.sigign >> (SIGHUP - 1) & 1 == 0);
        for signal in [SIGINT, SIGTERM].into_iter().chain(heeds_hangup.then_some(SIGHUP)) {
            flag::register_conditional_default(signal, Arc::clone(&interrupts.is_over))?;
            flag::register(signal, Arc::clone(&interrupts.has_come))?;
        }
        Ok(interrupts)
    }

    fn has_come(&self) -> bool {
        self.has_come.load(Ordering::SeqCst)
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::SeqCst);
    }
}

/// How a recording ended.
pub(super) struct Outcome {
    /// perf ends as the command does, if it has started one.
    pub(super) perf_status: ExitStatus,
    pub(super) was_interrupted: bool,
    pub(super) trigger: Option<Trigger>,
    /// The command, if it was started here. It may still run.
    pub(super) child: Option<Child>,
}

/// `breakpoint` is the address of the trigger.
pub(super) fn watch(
    mut perf: Perf,
    target: Target,
    breakpoint: Option<u64>,
    args: &Args,
    machine: &Machine,
    interrupts: &Interrupts,
) -> Result<Outcome> {
    let (mut trigger, mut child) = (None, None);
    if perf.is_ready() && !interrupts.has_come() {
        if let Some((process, address)) = target.process.zip(breakpoint) {
            let armed = Trigger::arm(process, address, args.trigger_count.get(), &machine.cpus);
            trigger = Some(armed.with_context(|| {
                let remedy = "end any debugger that holds the processor's breakpoints, or use --snapshot";
                format!(
                    "cannot set a hardware breakpoint ({})",
                    machine.denial(false).as_deref().unwrap_or(remedy)
                )
            })?);
        }
        if let Some(held) = target.held {
            child = held.release()?;
        } else if let Some(pid) = args.pid.filter(|_| args.duration.is_none()) {
            report::note(format_args!("recording process {pid}; Ctrl-C stops"));
        }
        let (start, duration) = (Instant::now(), args.duration.unwrap_or(Duration::MAX));
        let mut is_over = false;
        while !is_over {
            is_over = interrupts.has_come()
                || start.elapsed() >= duration
                || perf.has_ended()
                || target.process.is_some_and(|process| !process.is_alive());
            // The last call can come just before the end, so the trigger is read once more.
            let timeout =
                if is_over { Duration::ZERO } else { TICK.min(duration.saturating_sub(start.elapsed())) };
            match &mut trigger {
                Some(trigger) => {
                    trigger.wait(timeout)?;
                    is_over |= trigger.has_fired();
                }
                None => std::thread::sleep(timeout),
            }
        }
    }
    let perf_status = perf.finish()?;
    trigger.iter_mut().for_each(Trigger::disarm);
    Ok(Outcome { perf_status, was_interrupted: interrupts.has_come(), trigger, child })
}
