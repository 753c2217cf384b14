//! `unspool events`

use std::io::Write;
use std::process::ExitCode;

use unspool::sideband::Notice;
use unspool::{Item, Recording, TimeUnit};

use crate::args::Input;
use crate::session::Session;
use crate::text::{self, Names, Origin, Record, Syntax};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unspool events perf.data --tid 815
  unspool events perf.data --format jsonl | jq 'select(.kind == \"ptwrite\") | .value'")]
pub(crate) struct Args {
    /// How to print
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Syntax,
    /// Add source files and lines
    #[arg(long)]
    source: bool,
    #[command(flatten)]
    input: Input,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let session = Session::open(&args.input)?;
    let (recording, syntax) = (&session.recording, args.format);
    let names = Names::new(recording, args.source);
    let mut notices =
        recording.timeline().notices().iter().filter(|it| is_selected(recording, it)).peekable();
    let (mut origin, mut line) = (Origin::new(recording, syntax), Vec::new());

    let summary = session.stream(|out| {
        let summary = recording.for_each_event(|entry| {
            let time = entry.time.filter(|_| shares_clock(recording));
            while let Some(notice) = notices.next_if(|notice| time.is_none_or(|time| notice.time() <= time)) {
                out.write_all(&notice_line(recording, syntax, notice))?;
            }
            origin.set_stream(&recording.streams()[entry.stream]);
            origin.set_thread(entry.thread);
            origin.set_time(entry.time);
            line.clear();
            line.extend(origin.text());
            write_line(&mut line, syntax, names, &entry.item);
            out.write_all(&line)
        })?;
        notices.try_for_each(|notice| out.write_all(&notice_line(recording, syntax, notice)))?;
        Ok(summary)
    })?;
    session.end(&summary, summary.events > 0)
}

/// Ticks cannot be compared with the sideband's times.
fn shares_clock(recording: &Recording) -> bool {
    recording.time_unit() == TimeUnit::Nanoseconds
}

fn is_selected(recording: &Recording, notice: &Notice) -> bool {
    let selection = recording.selection();
    selection.admits_thread(notice.thread())
        && selection.admits_cpu(notice.cpu())
        && selection.admits_time(shares_clock(recording).then(|| notice.time()))
}

fn notice_line(recording: &Recording, syntax: Syntax, notice: &Notice) -> Vec<u8> {
    let mut origin = Origin::new(recording, syntax);
    origin.set_cpu(notice.cpu());
    origin.set_thread(notice.thread());
    origin.set_time(Some(notice.time()).filter(|&time| time > 0));
    let mut line = origin.text().to_vec();
    text::notice_fields(&mut line, syntax, recording, notice);
    line
}

fn write_line(line: &mut Vec<u8>, syntax: Syntax, names: Names<'_>, item: &Item) {
    match item {
        Item::Gap(gap) => text::gap_fields(line, syntax, names, gap),
        Item::Event(event) => {
            let record = &mut Record::of_kind(line, syntax, event.kind.name());
            text::event_fields(record, &event.kind);
            record.number("offset", Some(event.offset));
            names.fields(record, "address", "", event.code, event.address);
            record.end();
        }
        _ => {}
    }
}
