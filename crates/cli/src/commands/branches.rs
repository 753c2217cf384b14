//! `unspool branches`

use std::num::NonZeroU64;
use std::process::ExitCode;

use unspool::flow::TakenBranch;
use unspool::{Block, Event, Gap};

use crate::args::Input;
use crate::listing::list_flow;
use crate::text::{self, LineListing, Lines, Names, Origin, Record, Syntax};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unspool branches perf.data --pid 812 | less
  unspool branches perf.data --tid 815 --last 20
  unspool branches perf.data --format jsonl | jq 'select(.kind == \"call\") | .to_symbol'")]
pub(crate) struct Args {
    /// How to print
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Syntax,
    /// Add source files and lines
    #[arg(long)]
    source: bool,
    /// Only the last N lines, for which only the end of the selection is decoded
    #[arg(long, value_name = "N")]
    last: Option<NonZeroU64>,
    #[command(flatten)]
    input: Input,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    list_flow(&args.input, args.last, |part, out| {
        let (names, syntax) = (Names::new(part.recording(), args.source), args.format);
        let listing =
            || LineListing::new(Branches { names, syntax }, Some(Origin::new(names.recording, syntax)));
        part.print(args.last, listing, out)
    })
}

struct Branches<'a> {
    names: Names<'a>,
    syntax: Syntax,
}

impl Branches<'_> {
    fn line(&self, out: &mut Vec<u8>, TakenBranch { kind, code, from, to, .. }: TakenBranch) {
        const KIND_WIDTH: usize = 9;
        let mut record = Record::of_kind(out, self.syntax, kind);
        if self.syntax == Syntax::Text {
            record.out.extend(std::iter::repeat_n(b' ', KIND_WIDTH.saturating_sub(kind.len()) + 1));
            self.names.place(record.out, code, from);
            record.out.extend(b" => ");
            self.names.place(record.out, code, to);
        } else {
            self.names.fields(&mut record, "from", "from_", code, from);
            self.names.fields(&mut record, "to", "to_", code, to);
        }
        record.end();
    }
}

impl Lines for Branches<'_> {
    const MANY_PER_BLOCK: bool = false;

    fn block(&mut self, block: &Block, out: &mut Vec<u8>) {
        if let Some(branch) = TakenBranch::of_block(block) {
            self.line(out, branch);
        }
    }

    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        if let Some(branch) = TakenBranch::of_event(event) {
            self.line(out, branch);
        }
    }

    fn gap(&mut self, gap: &Gap, out: &mut Vec<u8>) {
        text::gap_line(out, self.syntax, self.names, gap);
    }
}
