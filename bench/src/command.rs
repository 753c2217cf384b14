//! The other commands against perf, real Arm trace against OpenCSD, and our libipt against Intel's.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use crate::programs::{Line, cargo, file_size, opencsd, target, unspool};
use crate::table::{Table, versus};
use crate::workloads::{A53, Workload};

pub fn fill(corpus: &Path, table: &Table<'_>) -> Result<()> {
    let perf = |kinds: &str| Line::new("perf").words(&format!("script -f --itrace={kinds} -i"));
    let against_perf = [
        ("pt-multi", "`branches`", "branches", "b"),
        ("pt-sqlite", "`branches`", "branches", "b"),
        ("pt-sqlite", "folded stacks", "export --format folded -o -", "cr"),
    ];
    for (name, work, command, kinds) in against_perf {
        table.row(&format!("{name}: {work}"), || {
            let workload = Workload::find(corpus, name)?;
            let times = workload.unspool(command)?.race(&perf(kinds).args(workload.recording()))?;
            Ok(versus(&format!("`perf script --itrace={kinds}`"), workload.bytes()?, times))
        })?;
    }
    table.row("sys-kernel: `stats`, one thread", || {
        let data = corpus.join("system/sys-kernel/perf.data");
        let recording = [data.clone(), "--symfs".into(), corpus.join("system/symfs")];
        // perf decodes everything for this, and prints only errors.
        let times = unspool()?.words("stats -j1").args(&recording).race(&perf("e").args(&recording))?;
        let file = unspool::input::perf::data_file(&data);
        Ok(versus("`perf script --itrace=e`", file_size(&file)?, times))
    })?;
    table.row("bugfix-exact-match: `edges`, one thread", || {
        real_arm(&corpus.join("arm/bugfix-exact-match"))
    })?;
    for name in ["pt-sqlite", "pt-lua"] {
        table.row(&format!("{name}: a C program on our libipt"), || {
            cargo().words("xtask libipt").run()?;
            let workload = Workload::find(corpus, name)?;
            let (peer, theirs) = workload.peer()?;
            let mut variable = OsString::from("LD_LIBRARY_PATH=");
            variable.push(target().join("libipt/lib"));
            let ours = theirs.clone().under(Line::new("env").arg(variable));
            Ok(versus(peer, workload.bytes()?, ours.race(&theirs)?))
        })?;
    }
    Ok(())
}

/// A snapshot of GCC on a Cortex-A53.
fn real_arm(snapshot: &Path) -> Result<Vec<String>> {
    let sections = [
        (".init", 0x40_01d8),
        (".text", 0x40_0200),
        ("__libc_freeres_fn", 0x5c_e9c0),
        ("__libc_thread_freeres_fn", 0x5c_f610),
        (".fini", 0x5c_f700),
    ];
    let code = sections.map(|(name, address)| snapshot.join(format!("cc1{name}_dump.bin@{address:#x}")));
    let trace = snapshot.join("cstrace.bin");
    let theirs = opencsd()?.arg(&trace).words(A53).words("TRCCONFIGR=1 frames=1 id=0x12").args(code);
    let times = unspool()?.words("edges --format addr -j1").arg(snapshot).race(&theirs)?;
    Ok(versus("OpenCSD", file_size(&trace)?, times))
}
