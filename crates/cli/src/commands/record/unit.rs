//! The machine's trace unit, and the event that perf is to open on it.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::machine::{Machine, read_number};

pub(super) struct TraceUnit {
    /// For people.
    pub(super) name: &'static str,
    pmu: &'static str,
    /// The terms of the event that ask for timestamps and for cycle counts.
    time_term: Option<&'static str>,
    cycle_term: Option<&'static str>,
    /// How many ranges it can filter by.
    pub(super) address_filters: usize,
}

impl TraceUnit {
    pub(super) fn of(machine: &Machine) -> Result<TraceUnit> {
        match (machine.pmu("intel_pt"), machine.pmu("cs_etm")) {
            (Some(directory), _) => Ok(TraceUnit::intel_pt(&directory)),
            (None, Some(directory)) => TraceUnit::coresight(&directory, &machine.cpus),
            (None, None) => bail!(
                "this machine has no trace unit, neither Intel PT nor CoreSight: {}",
                machine.why_no_trace_unit()
            ),
        }
    }

    /// perf itself turns on TSC and MTC packets where the unit has them.
    fn intel_pt(directory: &Path) -> TraceUnit {
        TraceUnit {
            name: "Intel PT",
            pmu: "intel_pt",
            time_term: None,
            cycle_term: (read_number(directory.join("caps/psb_cyc")) == Some(1)).then_some("cyc=1"),
            address_filters: address_filters(directory),
        }
    }

    /// The kernel chooses the sink. One event runs on all cores, so it may ask only for what each of them has.
    fn coresight(directory: &Path, cpus: &[u32]) -> Result<TraceUnit> {
        let sources: Vec<PathBuf> = cpus.iter().map(|cpu| directory.join(format!("cpu{cpu}"))).collect();
        if let Some((cpu, _)) = cpus.iter().zip(&sources).find(|(_, source)| !source.is_dir()) {
            bail!(
                "CPU {cpu} has no CoreSight trace unit, so what ran on it would be missing; \
                 run `sudo modprobe coresight-etm4x`, and look in `dmesg` for why it was not found"
            );
        }
        if directory.join("sinks").read_dir().is_ok_and(|mut sinks| sinks.next().is_none()) {
            bail!(
                "CoreSight has no sink to store trace in; run `sudo modprobe -a coresight-tmc coresight-trbe`"
            );
        }
        let offers = |term: &str, has: fn(&Path) -> bool| {
            directory.join("format").join(term).exists() && sources.iter().all(|source| has(source))
        };
        Ok(TraceUnit {
            name: "CoreSight",
            pmu: "cs_etm",
            time_term: offers("timestamp", has_timestamps).then_some("timestamp=1"),
            cycle_term: offers("cycacc", counts_cycles).then_some("cycacc=1"),
            address_filters: address_filters(directory),
        })
    }

    /// As `perf record -e` takes it.
    pub(super) fn event(&self, with_cycles: bool, with_kernel: bool) -> String {
        let terms: Vec<_> =
            self.time_term.into_iter().chain(self.cycle_term.filter(|_| with_cycles)).collect();
        format!("{}/{}/{}", self.pmu, terms.join(","), if with_kernel { "" } else { "u" })
    }
}

fn address_filters(directory: &Path) -> usize {
    read_number(directory.join("nr_addr_filters")).unwrap_or(0) as usize
}

/// TRCIDR0.TSSIZE of ETMv4 and ETE, or bit 22 of the ETMCCER of ETMv3 and PTM.
fn has_timestamps(source: &Path) -> bool {
    match read_number(source.join("trcidr/trcidr0")) {
        Some(id) => id >> 24 & 0x1f != 0,
        None => read_number(source.join("mgmt/etmccer")).is_some_and(|id| id >> 22 & 1 == 1),
    }
}

/// TRCIDR0.TRCCCI. No register that Linux shows says whether ETMv3 or PTM does.
fn counts_cycles(source: &Path) -> bool {
    read_number(source.join("trcidr/trcidr0")).is_some_and(|id| id >> 7 & 1 == 1)
}
