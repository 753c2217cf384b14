//! `unspool annotate`

mod json;
mod text;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use unspool::TimeUnit;
use unspool::analysis::{Annotations, SourceTexts, Weight, distinct_names};

use crate::args::{FullNames, Input, ReportFormat, SourceMoves};
use crate::report;
use crate::session::{Session, print};
use crate::text::table::{self, Cell};
use crate::text::unit_name;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unspool annotate perf.data --function parse_request
  unspool annotate perf.data --function parse_request --tid 815 --time 12.5..12.501
  unspool annotate perf.data --function 'json::*' --source-map /build=$HOME/server")]
pub(crate) struct Args {
    /// The functions that match this name, alias or glob
    #[arg(long, value_name = "NAME")]
    function: String,
    /// How to print
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    moves: SourceMoves,
    #[command(flatten)]
    names: FullNames,
    #[command(flatten)]
    input: Input,
}

/// What the trace measures besides instructions.
#[derive(Clone, Copy)]
struct Measures {
    unit: Option<TimeUnit>,
    has_cycles: bool,
}

impl Measures {
    fn cells(self, own: Weight) -> [Cell; 3] {
        let [cycles, ipc] = Cell::cycles("cycles", "cycles", self.has_cycles.then_some(own));
        [Cell::time("time", "time", self.unit, own.time), cycles, ipc]
    }
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let session = Session::open(&args.input)?;
    let found = session.with_progress(|| Annotations::find(&session.recording, &args.function));
    let status = session.end(&found.summary, found.summary.has_flow)?;
    let functions = found.functions.map_err(report::no_such_function)?;
    if found.is_inlined {
        report::note(format_args!(
            "{} ran only inlined, so the functions that hold it are shown",
            args.function
        ));
    }
    let names = distinct_names(&Vec::from_iter(functions.iter().map(|it| it.function.clone())));
    let measures = Measures { unit: found.time_unit, has_cycles: found.has_cycles };
    let mut texts = SourceTexts::new(args.moves.map());
    print(|out| match args.format {
        ReportFormat::Text => {
            functions.iter().zip(&names).enumerate().try_for_each(|(number, (function, name))| {
                write!(out, "{}", if number > 0 { "\n" } else { "" })?;
                text::write(function, &args.names.of(name), measures, &mut texts, out)
            })
        }
        ReportFormat::Json => {
            let objects =
                functions.iter().zip(&names).map(|(it, name)| json::function(it, name, measures, &mut texts));
            let report = vec![
                Cell::json("time_unit", measures.unit.map(unit_name)),
                Cell::json("functions", Vec::from_iter(objects)),
            ];
            writeln!(out, "{:#}", serde_json::Value::from(table::object(report)))
        }
    })?;
    report::missing_sources(&texts);
    Ok(status)
}
