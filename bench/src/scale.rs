//! Large inputs against a tenth of them, under a cap on heap memory, and the part of a run that threads cannot share.

use std::fs::{self, File};
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use unspool::pt::{Packet, TraceBuilder};
use unspool::{CodeFile, Options, Recording};
use unspool_testkit::perf::{PerfFile, Setup};

use crate::programs::{Line, file_size, unspool};
use crate::table::{Table, speed};

const COPIES: usize = 130;
const PROGRAM: &str = "generated/symfs/opt/x86_64/bin/sqlrun";

pub fn fill(corpus: &Path, table: &Table<'_>) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let [large, small] = ["large", "small"].map(|name| scratch.path().join(name));
    let measure = |option: &str, value: &Path, heap_mib: usize| {
        let cap = Line::new("prlimit").arg(format!("--data={}", heap_mib << 20));
        let stats = unspool()?.words("stats --strict").arg(option).arg(value).under(cap);
        let [time, tenth] = stats.clone().arg(&large).race(&stats.arg(&small))?;
        let bytes = file_size(&large)?;
        Ok(vec![format!("{heap_mib} MiB"), speed(bytes, time), speed(bytes, tenth * 10)])
    };
    table.row("1 GB of Intel PT", || {
        let trace = fs::read(corpus.join("generated/pt-sqlite/trace.pt"))?;
        for (path, copies) in [(&large, COPIES), (&small, COPIES / 10)] {
            let mut file = File::create(path)?;
            (0..copies).try_for_each(|_| file.write_all(&trace))?;
        }
        serial_share(&large, &corpus.join(PROGRAM))?;
        measure("--elf", &corpus.join(PROGRAM), 256)
    })?;
    table.row("64 CPUs, 1,000 processes, 100,000 mappings", || {
        fs::write(scratch.path().join("code"), [0x90, 0x75, 0xfd, 0x0f, 0x05])?;
        fs::write(&large, crowded(1000))?;
        fs::write(&small, crowded(100))?;
        measure("--symfs", scratch.path(), 512)
    })
}

/// Processes with 100 mappings each, which take 100 turns each on 64 CPUs.
fn crowded(processes: u32) -> Vec<u8> {
    const CPUS: u32 = 64;
    let mut file = PerfFile::new(Setup { cpus: CPUS, ..Setup::default() });
    let address = |mapping: u32| u64::from(mapping + 1) << 16;
    for pid in 1..=processes {
        file.at(1).thread(pid, pid).exec("worker");
        (0..100).for_each(|mapping| _ = file.mmap(address(mapping)..address(mapping + 1), 0, "/code"));
    }
    let mut traces = vec![TraceBuilder::new(); CPUS as usize];
    for turn in 0..processes * 100 {
        let (cpu, pid, time) = (turn % CPUS, turn % processes + 1, 1000 + u64::from(turn) * 100);
        file.at(time).on(cpu).thread(pid, pid).switch_in().at(time + 90).switch_out();
        let trace = traces[cpu as usize].sync_with(None, &[Packet::Tsc(time + 10)]);
        trace.enable(address(turn / processes)).tnt(&"T".repeat(600)).tnt("N").disable(None);
    }
    (0..CPUS).zip(traces).for_each(|(cpu, trace)| _ = file.on(cpu).trace(&trace.build()));
    file.to_bytes()
}

fn serial_share(trace: &Path, program: &Path) -> Result<()> {
    let mut options = Options::default();
    (options.code, options.jobs) =
        (vec![CodeFile::Elf { path: program.into(), bias: 0 }], NonZeroUsize::new(1));
    let start = Instant::now();
    let recording = Recording::open(trace, &options)?;
    recording.sync_times();
    let before = start.elapsed();
    let counts = recording.count();
    let (decoding, start) = (start.elapsed() - before, Instant::now());
    std::hint::black_box(counts.tally.edges());
    eprintln!(
        "1 GB on one thread: {before:.1?} to open and cut, {decoding:.1?} to decode, {:.1?} to sort edges",
        start.elapsed()
    );
    Ok(())
}
