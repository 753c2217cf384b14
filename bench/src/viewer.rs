//! `unspool view` in a browser: how soon it shows something, how soon it follows a pan or a zoom, and its memory.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use unspool::pt::{Packet, Packets};

use crate::programs::{Line, root, unspool};
use crate::table::Table;
use crate::workloads::Workload;

pub const COLUMNS: &[&str] = &[
    "First picture, s",
    "Indexed, s",
    "Answer, ms: median, worst",
    "Drawn, ms: median, worst",
    "Coarse at first",
    "Peak, MB",
    "With the flame graph",
];

const COPIES: u64 = 130;

pub fn fill(corpus: &Path, table: &Table<'_>) -> Result<()> {
    let measure = |view: Line| {
        let script = Line::new("node").arg(root().join("crates/viewer/browser-tests/measure.js"));
        Ok(view.under(script).text()?.lines().map(String::from).collect())
    };
    for name in ["wide", "cyc"] {
        table.row(name, || measure(Workload::find(corpus, name)?.unspool("view")?))?;
    }
    table.row("1 GB of Intel PT", || {
        let (workload, trace) = (Workload::find(corpus, "pt-sqlite")?, tempfile::NamedTempFile::new()?);
        repeat_in_time(&fs::read(workload.raw_trace())?, trace.as_file())?;
        measure(unspool()?.arg("view").arg(trace.path()).arg("--elf").arg(workload.code()))
    })
}

/// Writes copies of a trace, each of which begins after the last has ended.
fn repeat_in_time(trace: &[u8], file: &File) -> Result<()> {
    let tsc = |(offset, packet)| {
        if let Ok(Packet::Tsc(ticks)) = packet { Some((offset, ticks)) } else { None }
    };
    let stamps: Vec<_> = Packets::new(trace).filter_map(tsc).collect();
    let ((_, first), (_, last)) = stamps.first().zip(stamps.last()).context("the trace has no TSC")?;
    let (mut copy, mut out) = (trace.to_vec(), BufWriter::new(file));
    for number in 0..COPIES {
        for &(offset, ticks) in &stamps {
            // A TSC packet is its header and seven bytes.
            copy[offset + 1..][..7]
                .copy_from_slice(&(ticks + number * (last - first + 1)).to_le_bytes()[..7]);
        }
        out.write_all(&copy)?;
    }
    Ok(out.flush()?)
}
