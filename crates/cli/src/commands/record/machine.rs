//! What /sys and /proc say of the machine, and of this user's rights on it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use procfs_core::FromRead;
use procfs_core::process::{LimitValue, Limits};

use crate::args;

// capabilities(7)
const CAP_IPC_LOCK: u32 = 14;
const CAP_SYS_RAWIO: u32 = 17;
const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;

pub(super) struct Machine {
    root: PathBuf,
    /// Those that are online.
    pub(super) cpus: Vec<u32>,
}

/// The text of a file of /sys or /proc.
pub(super) fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// A number that such a file holds.
pub(super) fn read_number(path: impl AsRef<Path>) -> Option<u64> {
    args::number(&read(path)?).ok()
}

impl Machine {
    pub(super) fn at(root: &Path) -> Result<Machine> {
        let online = root.join("sys/devices/system/cpu/online");
        let ranges = read(&online).and_then(|list| list.split(',').map(|it| args::cpus(it).ok()).collect());
        let ranges: Vec<_> =
            ranges.with_context(|| format!("cannot read {}; mount /sys", online.display()))?;
        Ok(Machine { root: root.to_owned(), cpus: ranges.into_iter().flatten().collect() })
    }

    /// The directory of one of perf's event sources, if the machine has it.
    pub(super) fn pmu(&self, name: &str) -> Option<PathBuf> {
        Some(self.root.join("sys/bus/event_source/devices").join(name)).filter(|path| path.is_dir())
    }

    /// The first word after `name:` in a file of /proc.
    fn field(&self, file: &str, name: &str) -> Option<String> {
        let text = read(self.root.join("proc").join(file))?;
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        value.split_whitespace().next().map(String::from)
    }

    fn has_capability(&self, number: u32) -> bool {
        let set = self.field("self/status", "CapEff").and_then(|set| u64::from_str_radix(&set, 16).ok());
        set.is_some_and(|set| set >> number & 1 == 1)
    }

    fn paranoia(&self) -> Option<i32> {
        read(self.root.join("proc/sys/kernel/perf_event_paranoid"))?.parse().ok()
    }

    /// In bytes.
    pub(super) fn available_memory(&self) -> Option<u64> {
        self.field("meminfo", "MemAvailable")?.parse::<u64>().ok()?.checked_mul(1024)
    }

    /// How many bytes of buffers this user may have, unless there is no limit: so many for each CPU, and so many more
    /// in all. See "Memory allocation" in the kernel's perf-security.rst.
    pub(super) fn lockable_memory(&self) -> Option<(u64, u64)> {
        if self.has_capability(CAP_IPC_LOCK) || self.paranoia() == Some(-1) {
            return None;
        }
        let limits = Limits::from_file(self.root.join("proc/self/limits")).ok()?;
        let LimitValue::Value(in_all) = limits.max_locked_memory.soft_limit else { return None };
        Some((
            read_number(self.root.join("proc/sys/kernel/perf_event_mlock_kb"))?.saturating_mul(1024),
            in_all,
        ))
    }

    /// Why this user may not record, with the remedy.
    pub(super) fn denial(&self, traces_kernel: bool) -> Option<String> {
        // Debian's and Ubuntu's kernels have levels above 2, at which only root may use perf.
        let most = if traces_kernel { 1 } else { 2 };
        let is_exempt = self.has_capability(CAP_PERFMON) || self.has_capability(CAP_SYS_ADMIN);
        let level = self.paranoia().filter(|&level| level > most && !is_exempt);
        if traces_kernel && !self.has_capability(CAP_SYS_RAWIO) {
            let also = level.map(|level| format!(", and perf_event_paranoid is {level}")).unwrap_or_default();
            return Some(format!("--kernel reads /proc/kcore, which only root may{also}; run with sudo"));
        }
        level.map(|level| {
            format!(
                "perf_event_paranoid is {level}, which forbids this recording; \
                 run `sudo sysctl kernel.perf_event_paranoid={most}`, or run with sudo"
            )
        })
    }

    /// What the user can do about having no trace unit.
    pub(super) fn why_no_trace_unit(&self) -> &'static str {
        let cpuinfo = read(self.root.join("proc/cpuinfo")).unwrap_or_default();
        let has = |word| cpuinfo.split_whitespace().any(|it| it == word);
        if has("AuthenticAMD") {
            "AMD's processors have none, so record on an Intel or an Arm machine"
        } else if has("hypervisor") {
            "it is a virtual machine, and most hypervisors hide the unit, so record on bare metal"
        } else if has("implementer") {
            "load the CoreSight drivers (`sudo modprobe -a coresight-etm4x coresight-tmc coresight-trbe`), \
             and check that the firmware describes the unit"
        } else {
            "Intel PT needs a processor from Broadwell on, and may be turned off in the firmware's settings"
        }
    }
}
