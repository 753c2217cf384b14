//! The trace units that the emulator lacks, against OpenCSD. Each gets the control flow of etm-sqlite, in T32.

mod etm3;
mod etm4;
mod program;
mod units;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use unspool::coresight::Register;

use self::program::{BASE, Program};
use self::units::{UNITS, Unit};
use crate::programs::{opencsd, unspool};
use crate::table::{Table, versus};
use crate::workloads::Workload;

pub fn fill(corpus: &Path, table: &Table<'_>) -> Result<()> {
    let workload = Workload::find(corpus, "etm-sqlite")?;
    let program = Program::translate(&fs::read(workload.code())?, &fs::read(workload.raw_trace())?)?;
    UNITS.iter().try_for_each(|unit| table.row(unit.name, || measure(unit, &program)))
}

fn measure(unit: &Unit, program: &Program) -> Result<Vec<String>> {
    let (config, scratch) = (unit.config()?, tempfile::tempdir()?);
    let (trace, trace_path, code_path) =
        (unit.trace(program)?, scratch.path().join("trace"), scratch.path().join("code"));
    fs::write(&trace_path, &trace)?;
    fs::write(&code_path, &program.code)?;
    let code = format!("{}@{BASE:#x}", code_path.display());

    let unspool = unspool()?;
    let ours = |command: &str| {
        let line =
            unspool.clone().words(command).arg(&trace_path).words("-j1 --strict --framing unformatted");
        let registers = unit.registers.iter().flat_map(|&register| ["--reg", register]);
        line.args(["--core", unit.core, "--raw", &code]).args(registers)
    };

    use Register::*;
    let registers = [TRCIDR0, TRCIDR1, TRCIDR2, TRCIDR8, TRCCONFIGR, ETMIDR, ETMCR, ETMCCER]
        .map(|register| format!("{}={}", register.name(), config.register(register)));
    let (protocol, core) = (config.protocol.name().to_lowercase(), config.core);
    let settings =
        format!("protocol={protocol} architecture={} profile={:?}", core.architecture, core.profile);
    let theirs = opencsd()?.arg(&trace_path).words(&settings).args(registers).arg(&code);

    let stats: serde_json::Value = serde_json::from_str(&ours("stats --format json").text()?)?;
    let found = [stats["instructions"].as_u64().context("no count")?, theirs.text()?.trim().parse()?];
    let ran = program.instructions();
    ensure!(found == [ran; 2], "{ran} instructions ran, and we and OpenCSD find {found:?}");
    Ok(versus("OpenCSD", trace.len(), ours("edges --format addr").race(&theirs)?))
}
