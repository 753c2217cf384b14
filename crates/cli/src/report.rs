//! What goes to standard error.

use std::fmt::Display;
use std::io::Write;

use clap::builder::styling::{AnsiColor, Style};
use indicatif::DecimalBytes;
use unspool::analysis::{NoSuchFunction, SourceTexts};
use unspool::{GapTotal, Recording, Summary, printable};

use crate::flags::with_flags;
use crate::messages::{Severity, keep};
use crate::text::Names;

/// The summary stays short; `events` lists every gap.
const MOST_CAUSES: usize = 8;

fn labelled(severity: Severity, label: &str, color: AnsiColor, message: impl Display) {
    if keep(Some(severity), &message) {
        return;
    }
    let style = Style::new().bold().fg_color(Some(color.into()));
    line(format_args!("{style}{label}:{style:#} {}", printable(message.to_string())));
}

fn line(text: impl Display) {
    if keep(None, &text) {
        return;
    }
    // There is nowhere to report that this failed.
    let _ = writeln!(anstream::stderr(), "{}", with_flags(&text.to_string()));
}

pub(crate) fn error(message: impl Display) {
    labelled(Severity::Warning, "error", AnsiColor::Red, message);
}

pub(crate) fn warning(message: impl Display) {
    labelled(Severity::Warning, "warning", AnsiColor::Yellow, message);
}

pub(crate) fn note(message: impl Display) {
    labelled_note("note", message);
}

pub(crate) fn labelled_note(label: &str, message: impl Display) {
    labelled(Severity::Note, label, AnsiColor::Cyan, message);
}

pub(crate) fn no_such_function(error: NoSuchFunction) -> anyhow::Error {
    if error.suggestions.is_empty() {
        return anyhow::anyhow!("{error}; `unspool profile --top 0` lists those that ran");
    }
    error.into()
}

pub(crate) fn did_not_run(patterns: &[String]) -> String {
    format!(
        "{} did not run in the selection; `unspool profile --top 0` lists what did",
        patterns.join(" or ")
    )
}

pub(crate) fn no_timing() {
    note("the trace has no timing to go by, so calls are weighed in instructions");
}

pub(crate) fn cycles_need_clock() {
    note("if this is a raw Arm trace or a snapshot, --clock HZ turns its cycle counts into time");
}

pub(crate) const NO_LOCAL_TIMESTAMPS: &str = "the exception trace has no local timestamps, so handlers have no durations; set TSENA in ITM_TCR and record again";

pub(crate) fn no_local_timestamps() {
    note(NO_LOCAL_TIMESTAMPS);
}

pub(crate) fn missing_sources(texts: &SourceTexts) {
    let missing = texts.missing();
    let files = match missing[..] {
        [] => return,
        [file] => format!("the source file {file} is"),
        [first, ..] => format!("{} source files, such as {first}, are", missing.len()),
    };
    note(format_args!("{files} not here; say where sources are with --source-map FROM=TO"));
}

pub(crate) fn omissions(recording: &Recording, summary: &Summary) {
    recording.omissions().iter().chain(&summary.warnings).for_each(warning);
}

pub(crate) fn gaps(recording: &Recording, summary: &Summary) {
    if summary.gaps.is_empty() {
        return;
    }
    let cost: u64 = summary.gaps.iter().map(|total| total.trace_bytes).sum();
    let (count, whole) = (counted(summary.gap_count(), "gap"), DecimalBytes(summary.trace_bytes));
    let heading = format!("{count} cost {} of {whole} of trace", DecimalBytes(cost));
    labelled(Severity::Gaps, "warning", AnsiColor::Yellow, heading);
    let mut remedies = Vec::new();
    for total in summary.gaps.iter().take(MOST_CAUSES) {
        let module = total.module.and_then(|index| recording.module(index));
        let share = 100.0 * total.trace_bytes as f64 / summary.trace_bytes.max(1) as f64;
        let place = module.map(|module| format!(" in {}", module.name())).unwrap_or_default();
        let (cause, bytes) = (total.first.cause, DecimalBytes(total.trace_bytes));
        let (detail, remedy) = match module.and_then(|module| module.path().err()) {
            Some(missing) => (missing.cause, missing.remedy),
            None => (format!("first {}: {cause}", first_place(recording, total)), total.remedy),
        };
        line(format_args!("  {} {}{place}: {bytes} ({share:.1}%); {detail}", total.count, cause.name()));
        if remedies.iter().all(|&(_, given)| given != remedy) {
            remedies.push((cause.name(), remedy));
        }
    }
    if let Some(rest @ 1..) = summary.gaps.len().checked_sub(MOST_CAUSES) {
        line(format_args!("  and {rest} more; `unspool events` lists every gap"));
    }
    for (cause, remedy) in remedies {
        if !keep(None, format_args!("help: {cause}: {remedy}")) {
            labelled_note("help", format_args!("{cause}: {remedy}"));
        }
    }
}

fn first_place(recording: &Recording, total: &GapTotal) -> String {
    let gap = &total.first;
    let stream = printable(recording.streams()[total.stream].name());
    let mut text = format!("at offset {:#x} of {stream}", gap.offset).into_bytes();
    if let Some(address) = gap.address {
        text.extend(b", address ");
        Names::new(recording, false).place(&mut text, gap.code, Some(address));
    }
    String::from_utf8_lossy(&text).into_owned()
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) const SEE_GAPS: &str = "see the gaps above";

pub(crate) fn why_nothing(recording: &Recording, summary: &Summary) -> &'static str {
    let selection = recording.selection();
    let selects = !(selection.admits_thread(None) && selection.admits_time(None));
    if recording.streams().is_empty() {
        "the input holds no trace"
    } else if !summary.warnings.is_empty() {
        "see the warning above"
    } else if !recording.traces_instructions() && summary.events > 0 {
        "an ITM or STM traces no instructions, and `unspool events` shows what it does hold; `calls` needs exception \
         trace (EXCTRCENA in DWT_CTRL), and `profile` that or PC samples (PCSAMPLENA)"
    } else if !summary.gaps.is_empty() {
        SEE_GAPS
    } else if selects || summary.trace_bytes == 0 {
        "no trace matches the selection; `unspool info` lists the streams, threads and times"
    } else if summary.events == 0 {
        "the trace has no sync point; record for longer, and check --protocol and --framing of a raw trace"
    } else if !recording.has_code() {
        "a raw trace needs its code; pass --elf FILE or --raw FILE@ADDRESS"
    } else {
        "the trace holds no instructions; `unspool events` shows what it does hold"
    }
}
