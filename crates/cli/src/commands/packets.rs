//! `unspool packets`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::ensure;
use unspool::{PacketEntry, printable};

use crate::args::Input;
use crate::listing::Lister;
use crate::text::{Record, Syntax};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unspool packets perf.data --cpu 3
  unspool packets swo.bin --protocol itm --format jsonl")]
pub(crate) struct Args {
    /// How to print
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Syntax,
    #[command(flatten)]
    input: Input,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut lister = Lister::new(&args.input);
    lister.needs_code = false;
    let (mut stream, mut has_errors, mut line) = (None, false, Vec::new());
    let (session, _) = lister.run(|part, out| {
        part.for_each_packet(|entry| {
            has_errors |= entry.packet.is_bad();
            let is_first = stream.replace(entry.stream.index()) != Some(entry.stream.index());
            line.clear();
            match args.format {
                Syntax::Text => write_text(&entry, is_first, &mut line)?,
                Syntax::Jsonl => write_json(&entry, &mut line)?,
            }
            out.write_all(&line)
        })
    })?;
    ensure!(stream.is_some(), "there are no packets: the selected trace is empty, or has no sync point");
    Ok(session.status(has_errors))
}

fn write_text(entry: &PacketEntry<'_>, is_first: bool, out: &mut Vec<u8>) -> io::Result<()> {
    if is_first {
        writeln!(out, "# {}: {}", printable(entry.stream.name()), entry.stream.protocol().name())?;
    }
    write!(out, "{:08x}  {}", entry.offset, entry.packet)?;
    Record { out, syntax: Syntax::Text }.hex("address", entry.address).end();
    Ok(())
}

fn write_json(entry: &PacketEntry<'_>, out: &mut Vec<u8>) -> io::Result<()> {
    write!(out, "{{\"stream\":{},\"offset\":{},", entry.stream.index(), entry.offset)?;
    let mut record = Record::of_kind(out, Syntax::Jsonl, entry.packet.name());
    entry.packet.for_each_field(|name, value| record.value(name, value));
    record.hex("address", entry.address).end();
    Ok(())
}
