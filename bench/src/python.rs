//! The Python package: a table into DuckDB against JSON lines, and a fleet on Dask against the command.

use std::path::Path;
use std::sync::OnceLock;

use anyhow::Result;

use crate::programs::{Line, root, target, unspool};
use crate::table::Table;
use crate::workloads::Workload;

pub const COLUMNS: &[&str] = &["Ours, s", "The other way, s", "Times as fast"];

pub fn fill(corpus: &Path, table: &Table<'_>) -> Result<()> {
    for (name, work, race) in [
        ("pt-multi", "`calls` into DuckDB, against JSON lines", "all-columns"),
        ("pt-multi", "the same, with only the query's columns", "few-columns"),
        ("pt-sqlite", "`calls` into DuckDB, against JSON lines", "all-columns"),
        ("pt-sqlite", "the same, with only the query's columns", "few-columns"),
        ("pt-noretcomp", "a profile of 200 on two workers, against `-j2`", "fleet-profile"),
        ("pt-noretcomp", "a flame graph of 200 likewise", "fleet-svg"),
        ("pt-noretcomp", "coverage of 200 likewise", "fleet-drcov"),
        ("long", "its profile in two parts on two workers, against `-j2`", "lone-profile"),
        ("long", "its flame graph likewise", "lone-svg"),
    ] {
        table.row(&format!("{name}: {work}"), || {
            let [path, _, symfs] = Workload::find(corpus, name)?.recording();
            let script = python()?.arg(root().join("bench/races.py")).arg(race).args([path, symfs]);
            let [ours, theirs]: [f64; 2] = serde_json::from_str(&unspool()?.under(script).text()?)?;
            Ok([ours, theirs, theirs / ours].map(|figure| format!("{figure:.2}")).into())
        })?;
    }
    Ok(())
}

/// An interpreter that has the package.
fn python() -> Result<Line> {
    static BUILT: OnceLock<()> = OnceLock::new();
    if let Some(given) = std::env::var_os("UNSPOOL_PYTHON") {
        return Ok(Line::new(given));
    }
    if BUILT.set(()).is_ok() {
        Line::new(root().join(".ci/wheel")).run()?;
    }
    Ok(Line::new(target().join("python/bin/python")))
}
