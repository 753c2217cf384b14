//! What was recorded, what was lost, and what to try next.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::{Result, bail};
use indicatif::{DecimalBytes, HumanCount};
use nix::sys::signal::Signal;
use unspool::{GapCause, Options, Recording, Selection, Stream, Summary, TimeUnit, WarningKind};

use super::args::Args;
use super::buffers::perf_size;
use super::shell_line;
use super::trigger::{Hit, Trigger};
use crate::report::{self, counted};
use crate::session::Session;
use crate::text;

pub(super) struct Recorded<'a> {
    pub(super) args: &'a Args,
    pub(super) unit_name: &'a str,
    /// The size of each CPU's buffer of trace.
    pub(super) buffer: u64,
    pub(super) trigger: Option<&'a Trigger>,
    /// How the command ended, if it has done so by itself.
    pub(super) status: Option<ExitStatus>,
}

impl Recorded<'_> {
    /// Decodes the recording, since only that shows what is missing from it.
    pub(super) fn report(&self) -> Result<()> {
        let path = &self.args.output;
        let mut session = Session::of(Recording::open(path, &Options::default())?, false);
        let totals = session.with_progress(|| session.recording.totals());
        let (recording, summary) = (&session.recording, &totals.summary);
        match self.status.map(|status| (status.code(), status.signal().map(Signal::try_from))) {
            Some((Some(code @ 1..), _)) => {
                report::note(format_args!("the program exited with status {code}"))
            }
            Some((_, Some(Ok(signal)))) => report::note(format_args!("the program was killed by {signal}")),
            _ => {}
        }
        if !summary.has_flow {
            report::gaps(recording, summary);
            bail!(
                "nothing in {} could be decoded: {}",
                path.display(),
                report::why_nothing(recording, summary)
            );
        }
        report::labelled_note(
            "recorded",
            format_args!(
                "{} instructions in {} of {}{}, to {}",
                HumanCount(totals.instructions),
                DecimalBytes(totals.trace_bytes),
                self.unit_name,
                if totals.cycles.is_some() { " with cycle counts" } else { "" },
                path.display()
            ),
        );
        self.report_losses(recording, summary);
        let hit = self.trigger.and_then(|trigger| self.report_trigger(trigger, &mut session.recording));
        let mut next = vec!["unspool".into(), "profile".into(), path.into()];
        if self.args.is_snapshot() || self.status.is_some_and(|status| status.signal().is_some()) {
            next[1] = "backtrace".into();
        }
        if let Some(hit) = hit {
            next.extend(["--tid".into(), hit.tid.to_string().into(), "--at".into(), time_of(hit).into()]);
        }
        // Only its owner can read a recording.
        let sudo = if std::env::var_os("SUDO_USER").is_some() { "sudo " } else { "" };
        report::labelled_note("next", format_args!("{sudo}{}", shell_line(&next)));
        Ok(())
    }

    fn larger_buffer(&self) -> String {
        format!("record with a larger --buffer-size than {}", perf_size(self.buffer))
    }

    fn report_losses(&self, recording: &Recording, summary: &Summary) {
        let is_loss = |kind| matches!(kind, WarningKind::LostTrace | WarningKind::LostSideband);
        if summary.gaps.is_empty() && !recording.warnings().iter().any(|warning| is_loss(warning.kind())) {
            return report::labelled_note("lost", "nothing");
        }
        report::gaps(recording, summary);
        let has = |cause| summary.gaps.iter().any(|total| total.first.cause == cause);
        let cycles = if self.args.no_cycles { "" } else { "--no-cycles or " };
        if has(GapCause::LostTrace) {
            report::note(format_args!("to lose less, {}, or with {cycles}--snapshot", self.larger_buffer()));
        } else if has(GapCause::Overflow) {
            report::note(format_args!("to lose less, record with {cycles}--function"));
        }
    }

    /// Gives the call, if a time in the recording can select it.
    fn report_trigger(&self, trigger: &Trigger, recording: &mut Recording) -> Option<Hit> {
        let (name, wanted) = (self.args.trigger.as_deref().unwrap_or_default(), self.args.trigger_count);
        if !trigger.has_fired() {
            report::warning(format_args!(
                "the trigger did not fire, since {name} had {} and not {wanted}; the recording holds the last \
                 moments instead",
                counted(trigger.calls, "call")
            ));
            return None;
        }
        let Some(hit) = trigger.hit else {
            report::warning(format_args!(
                "{name} was called too fast to tell which call was number {wanted}, so the recording may end \
                 well after it; choose a function that is called less often"
            ));
            return None;
        };
        let call = format!("call {wanted} of {name}, in thread {}", hit.tid);
        if recording.time_unit() != TimeUnit::Nanoseconds {
            report::labelled_note("trigger", call);
            return None;
        }
        report::labelled_note("trigger", format_args!("{call} at {}", time_of(hit)));
        if self.has_overwritten(hit, recording) {
            report::warning(format_args!(
                "the program ran on and overwrote that call before perf stopped; {}",
                self.larger_buffer()
            ));
            return None;
        }
        Some(hit)
    }

    /// Whether the buffer of the call's CPU is full, and holds nothing from before the call.
    fn has_overwritten(&self, hit: Hit, recording: &mut Recording) -> bool {
        let on_its_cpu = recording.streams().iter().filter(|stream| stream.cpu() == Some(hit.cpu));
        let is_full = on_its_cpu.map(Stream::size).sum::<u64>() > self.buffer / 2;
        let mut before = Selection::default();
        before.cpus.push(hit.cpu);
        before.time = Some(0..hit.time);
        recording.select(before);
        is_full && !recording.count().summary.has_flow
    }
}

fn time_of(hit: Hit) -> String {
    let mut time = Vec::new();
    text::time(&mut time, TimeUnit::Nanoseconds, hit.time);
    String::from_utf8_lossy(&time).into_owned()
}
