//! `unspool events`

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use unspool::flow::Value;
use unspool::{DwtNames, Entry, EventKind, EventOrNotice, Item, NoticeEntry};

use crate::args::Input;
use crate::listing::Lister;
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
    let (mut line, mut latest) = (Vec::new(), BTreeMap::new());
    let (session, summary) = Lister::new(&args.input).run(|part, out| {
        let names = Names::new(part.recording(), args.source);
        let mut origin = Origin::new(part.recording(), args.format);
        let mut dwt = DwtNames::new(part.recording());
        // A watchpoint's address and its value can come in different parts of a live input.
        for (&stream, event) in &latest {
            dwt.for_each_field(&names.recording.streams()[stream], event, |_, _| {});
        }
        part.for_each_event(|next| {
            line.clear();
            match next {
                EventOrNotice::Event(entry) => {
                    if let Item::Event(event) = entry.item
                        && matches!(event.kind, EventKind::HardwareWrite { .. } | EventKind::Overflow)
                    {
                        latest.insert(entry.stream, event);
                    }
                    write_event(&mut line, &mut origin, args.format, names, &mut dwt, entry)
                }
                EventOrNotice::Notice(entry) => write_notice(&mut line, &mut origin, args.format, &entry),
            }
            out.write_all(&line)
        })
    })?;
    // A selection in which only instructions ran has an empty listing. Listing events passes over those.
    let has_trace = summary.events > 0 || session.recording.count().summary.has_flow;
    session.end(&summary, has_trace)
}

fn write_event(
    line: &mut Vec<u8>,
    origin: &mut Origin<'_>,
    syntax: Syntax,
    names: Names<'_>,
    dwt: &mut DwtNames<'_>,
    entry: &Entry,
) {
    let stream = &names.recording.streams()[entry.stream];
    origin.set_stream(stream);
    origin.set_thread(entry.thread);
    origin.set_time(entry.time);
    line.extend(origin.text());
    match &entry.item {
        Item::Gap(gap) => text::gap_line(line, syntax, names, gap),
        Item::Event(event) => {
            let record = &mut Record::of_kind(line, syntax, event.kind.name());
            event.kind.for_each_field(|name, value| {
                let to = if let ("to", &Value::Hex(to)) = (name, &value) { Some(to) } else { None };
                record.value(name, value);
                names.file_address(record, "to_", event.code, to);
            });
            dwt.for_each_field(stream, event, |name, value| record.value(name, value));
            record.number("offset", Some(event.offset));
            names.fields(record, "address", "", event.code, event.address);
            record.end();
        }
        _ => {}
    }
}

fn write_notice(line: &mut Vec<u8>, origin: &mut Origin<'_>, syntax: Syntax, entry: &NoticeEntry<'_>) {
    origin.set_cpu(entry.notice.cpu());
    origin.set_thread(entry.notice.thread());
    origin.set_time(entry.time());
    line.extend(origin.text());
    let mut record = Record::of_kind(line, syntax, entry.name());
    entry.for_each_field(|name, value| record.value(name, value));
    record.end();
}
