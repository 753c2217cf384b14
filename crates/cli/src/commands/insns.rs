//! `unspool insns`

use std::num::NonZeroU64;
use std::process::ExitCode;

use unspool::{Block, Disassembled, Event, Gap, Listing, Sink};

use crate::args::Input;
use crate::listing::list_flow;
use crate::text::{self, LineListing, Lines, Names, Origin, Record, Syntax, decimal, hex};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unspool insns perf.data --tid 815 --time 12.5..12.501 --source
  unspool insns perf.data --last 100
  unspool insns trace.pt --raw boot.bin@0x7c00 --format addr
  unspool insns dump.bin --elf fw.elf --core cortex-m7")]
pub(crate) struct Args {
    /// How to print
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
    /// Add source files and lines
    #[arg(long)]
    source: bool,
    /// Only the last N lines, for which only the end of the selection is decoded
    #[arg(long, value_name = "N")]
    last: Option<NonZeroU64>,
    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// With symbol and disassembly
    #[default]
    Text,
    /// One address a line
    Addr,
    /// START END COUNT for each straight run
    Ranges,
    /// One JSON object a line
    Jsonl,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    list_flow(&args.input, args.last, |part, out| {
        let names = Names::new(part.recording(), args.source);
        let disassembly = |syntax| {
            LineListing::new(Disassembly { names, syntax }, Some(Origin::new(names.recording, syntax)))
        };
        match args.format {
            Format::Text => part.print(args.last, || disassembly(Syntax::Text), out),
            Format::Jsonl => part.print(args.last, || disassembly(Syntax::Jsonl), out),
            Format::Addr => part.print(args.last, || LineListing::new(Addresses, None), out),
            Format::Ranges => part.print(args.last, Ranges::default, out),
        }
    })
}

struct Disassembly<'a> {
    names: Names<'a>,
    syntax: Syntax,
}

impl Lines for Disassembly<'_> {
    const MANY_PER_BLOCK: bool = true;

    fn block(&mut self, block: &Block, out: &mut Vec<u8>) {
        for Disassembled { address, size, text, .. } in self.names.recording.disassemble(block) {
            if self.syntax == Syntax::Text {
                self.names.place(out, block.code(), Some(address));
                ["  ", &text, "\n"].iter().for_each(|part| out.extend(part.as_bytes()));
            } else {
                let record = &mut Record::of_kind(out, self.syntax, "instruction");
                self.names.fields(record, "address", "", block.code(), Some(address));
                record.text("isa", Some(block.isa().name())).number("size", Some(size as u64));
                record.text("text", Some(&text)).end();
            }
        }
    }

    fn gap(&mut self, gap: &Gap, out: &mut Vec<u8>) {
        text::gap_line(out, self.syntax, self.names, gap);
    }
}

struct Addresses;

impl Lines for Addresses {
    const MANY_PER_BLOCK: bool = true;

    fn block(&mut self, block: &Block, out: &mut Vec<u8>) {
        for address in block.addresses() {
            hex(out, address);
            out.push(b'\n');
        }
    }
}

/// Joins blocks into instruction ranges, as OpenCSD lists them. One ends at a branch, taken or not, and at an event.
#[derive(Default)]
struct Ranges {
    open: Option<InstructionRange>,
    out: Vec<u8>,
}

#[derive(Clone, Copy)]
struct InstructionRange {
    start: u64,
    end: u64,
    count: u64,
}

impl Sink for Ranges {
    #[inline]
    fn block(&mut self, block: &Block) {
        if self.open.is_some_and(|open| open.end != block.start()) {
            self.pause();
        }
        let open = self.open.get_or_insert(InstructionRange { start: block.start(), end: 0, count: 0 });
        open.end = block.end();
        open.count += block.instruction_count() as u64;
        if block.branch().is_some() {
            self.pause();
        }
    }

    fn event(&mut self, _: &Event) {
        self.pause();
    }

    fn gap(&mut self, _: &Gap) {
        self.pause();
    }
}

impl Listing for Ranges {
    type Item = u8;

    fn items(&mut self) -> &mut Vec<u8> {
        &mut self.out
    }

    #[inline]
    fn pause(&mut self) {
        let Some(InstructionRange { start, end, count }) = self.open.take() else { return };
        for address in [start, end] {
            hex(&mut self.out, address);
            self.out.push(b' ');
        }
        decimal(&mut self.out, count);
        self.out.push(b'\n');
    }
}
