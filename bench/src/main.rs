//! Measures unspool against other decoders, and prints Markdown tables.
//!
//!     cargo run --release --manifest-path bench/Cargo.toml -- CORPUS [SECTION[:TEXT]]...
//!
//! With `TEXT`, a section has only the rows whose names contain that. `UNSPOOL` names a command to measure in place
//! of a fresh build, and `UNSPOOL_WORKLOADS` the folder of the large recordings, which is `target/workloads` otherwise.
//! `UNSPOOL_PYTHON` names an interpreter that has the package, in place of a fresh one.

mod arm;
mod cache;
mod command;
mod fuzzer;
mod large;
mod programs;
mod python;
mod race;
mod scale;
mod table;
mod viewer;
mod workloads;

use std::path::Path;

use anyhow::{Context, Result};

use crate::table::{PEERS, Table};

struct Section {
    name: &'static str,
    /// The headings after the first.
    columns: &'static [&'static str],
    fill: fn(corpus: &Path, table: &Table<'_>) -> Result<()>,
}

const SECTIONS: &[Section] = &[
    Section { name: "edges", columns: PEERS, fill: large::edges },
    Section { name: "profile", columns: PEERS, fill: large::profile },
    Section { name: "threads", columns: PEERS, fill: large::threads },
    Section { name: "calls", columns: &["Seconds", "MB/s"], fill: large::calls },
    Section { name: "memory", columns: &["Peak, MB"], fill: large::memory },
    Section { name: "arm", columns: PEERS, fill: arm::fill },
    Section { name: "command", columns: PEERS, fill: command::fill },
    Section { name: "fuzzer", columns: PEERS, fill: fuzzer::fill },
    Section { name: "cache", columns: PEERS, fill: cache::fill },
    Section { name: "python", columns: python::COLUMNS, fill: python::fill },
    Section { name: "scale", columns: &["Cap", "MB/s", "MB/s on a tenth of it"], fill: scale::fill },
    Section { name: "viewer", columns: viewer::COLUMNS, fill: viewer::fill },
];

fn main() -> Result<()> {
    let names: Vec<&str> = SECTIONS.iter().map(|section| section.name).collect();
    let usage = format!("usage: unspool-bench CORPUS [SECTION[:TEXT]]...\nsections: {}", names.join(", "));
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (corpus, choices) = arguments.split_first().context(usage.clone())?;
    let choices = if choices.is_empty() { names } else { choices.iter().map(String::as_str).collect() };
    let find = |choice| {
        let (name, text) = str::split_once(choice, ':').unwrap_or((choice, ""));
        Some((SECTIONS.iter().find(|section| section.name == name)?, text))
    };
    let chosen: Vec<_> = choices.into_iter().map(find).collect::<Option<_>>().context(usage)?;

    let corpus = Path::new(corpus).canonicalize().with_context(|| format!("cannot find {corpus}"))?;
    for (section, text) in chosen {
        (section.fill)(&corpus, &Table::begin(section.columns, text))?;
        println!();
    }
    Ok(())
}
