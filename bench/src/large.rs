//! The commands that people run most, as whole processes with a cold cache, on long traces and large programs.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::programs::{file_size, unspool};
use crate::race::{shortest, timed};
use crate::table::{Table, speed, versus};
use crate::workloads::Workload;

const WORKLOADS: [&str; 7] = ["wide", "cyc", "deferred", "long", "lua", "arm-long", "pt-sqlite"];
const EDGES: &str = "edges --format addr";
const PROFILE: &str = "profile --format json";

pub fn edges(corpus: &Path, table: &Table<'_>) -> Result<()> {
    let short = ["pt-lua", "etm-sqlite"];
    WORKLOADS.iter().chain(&short).try_for_each(|name| against_peer(corpus, table, name, EDGES))
}

pub fn profile(corpus: &Path, table: &Table<'_>) -> Result<()> {
    WORKLOADS.iter().try_for_each(|name| against_peer(corpus, table, name, PROFILE))
}

/// The start of a row's name.
fn title(workload: &str, command: &str) -> String {
    format!("{workload}: `{}`", command.split(' ').next().unwrap_or(command))
}

fn against_peer(corpus: &Path, table: &Table<'_>, name: &str, command: &str) -> Result<()> {
    table.row(&format!("{}, one thread", title(name, command)), || {
        let workload = Workload::find(corpus, name)?;
        let (peer, theirs) = workload.peer()?;
        Ok(versus(peer, workload.bytes()?, workload.unspool(command)?.arg("-j1").race(&theirs)?))
    })
}

pub fn threads(corpus: &Path, table: &Table<'_>) -> Result<()> {
    for command in [EDGES, PROFILE] {
        for name in WORKLOADS {
            table.row(&format!("{}, two threads", title(name, command)), || {
                let workload = Workload::find(corpus, name)?;
                let line = workload.unspool(command)?;
                let times = line.clone().arg("-j2").race(&line.arg("-j1"))?;
                Ok(versus("our one thread", workload.bytes()?, times))
            })?;
        }
    }
    Ok(())
}

/// On two threads.
pub fn calls(corpus: &Path, table: &Table<'_>) -> Result<()> {
    let cells = |bytes, time: Duration| vec![format!("{:.3}", time.as_secs_f64()), speed(bytes, time)];
    for name in ["pt-sqlite", "long"] {
        for (work, command) in
            [("`calls`", "calls"), ("the Perfetto export", "export --format perfetto -o -")]
        {
            table.row(&format!("{name}: {work}"), || {
                let workload = Workload::find(corpus, name)?;
                let line = workload.unspool(command)?.arg("-j2");
                Ok(cells(workload.bytes()?, shortest(timed(|| line.run()))?))
            })?;
        }
    }
    table.row("pt-sqlite ten times: the first line of `calls`", || {
        let (workload, trace) = (Workload::find(corpus, "pt-sqlite")?, tempfile::NamedTempFile::new()?);
        fs::write(&trace, fs::read(workload.raw_trace())?.repeat(10))?;
        let line = unspool()?.words("calls -j2").arg(trace.path()).arg("--elf").arg(workload.code());
        Ok(cells(file_size(trace.path())?, shortest(|| line.time_to_first_line())?))
    })
}

pub fn memory(corpus: &Path, table: &Table<'_>) -> Result<()> {
    let runs = [
        ("pt-sqlite", EDGES, 64),
        ("pt-sqlite", PROFILE, 64),
        ("wide", PROFILE, 2),
        ("dwarf", "export --format lcov -o -", 2),
    ];
    runs.into_iter().try_for_each(|(name, command, threads)| {
        table.row(&format!("{name}: `{command} -j {threads}`"), || {
            let line = Workload::find(corpus, name)?.unspool(&format!("{command} -j{threads}"))?;
            Ok(vec![(line.peak_memory()? / 1_000_000).to_string()])
        })
    })
}
