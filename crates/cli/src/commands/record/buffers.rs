//! How large the ring buffers of each CPU are to be.

use indicatif::BinaryBytes;
use nix::unistd::{SysconfVar, sysconf};

use super::args::Args;
use super::machine::Machine;
use super::trigger;

pub(super) const LEAST_TRACE: u64 = 128 << 10;
/// Some tens of milliseconds of a busy core, for which perf may fall behind.
const USUAL_TRACE: u64 = 64 << 20;
const USUAL_SNAPSHOT: u64 = 4 << 20;
const USUAL_RECORDS: u64 = 1 << 20;
const LEAST_RECORDS: u64 = 256 << 10;

/// In bytes, and powers of two.
pub(super) struct Buffers {
    /// For the sideband.
    pub(super) records: u64,
    pub(super) trace: u64,
    /// What the limit of locked memory does to them, with the remedy.
    pub(super) shortage: Option<Shortage>,
}

pub(super) enum Shortage {
    Shrunk(String),
    Exceeded(String),
}

impl Buffers {
    pub(super) fn choose(machine: &Machine, args: &Args) -> Buffers {
        let cpus = machine.cpus.len() as u64;
        let usual = if args.is_snapshot() { USUAL_SNAPSHOT } else { USUAL_TRACE };
        // All of it is locked, so most memory is left to the program.
        let affordable = machine.available_memory().map_or(usual, |bytes| trace_within(bytes / 4 / cpus));
        let wanted = args.buffer_size.unwrap_or(usual.min(affordable));
        let ample = Buffers { records: USUAL_RECORDS, trace: wanted, shortage: None };
        let Some((for_each_cpu, in_all)) = machine.lockable_memory() else { return ample };

        // Each ring of records has a page of header.
        let page = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().map_or(4096, |size| size as u64);
        let others = page + if args.trigger.is_some() { page + page.max(trigger::RING_BYTES) } else { 0 };
        let room = for_each_cpu.saturating_add(in_all / cpus).saturating_sub(others);
        if USUAL_RECORDS + wanted <= room {
            return ample;
        }
        let trace = args.buffer_size.unwrap_or(wanted.min(trace_within(room.saturating_sub(LEAST_RECORDS))));
        let needed = (USUAL_RECORDS + wanted + others).saturating_sub(for_each_cpu) * cpus;
        let message = |effect: String| {
            format!(
                "the limit of locked memory, {}, {effect}; raise it with `ulimit -l {}` or in \
                 /etc/security/limits.conf, or run with sudo",
                BinaryBytes(in_all),
                needed.div_ceil(1024)
            )
        };
        let size = perf_size(trace);
        let shortage = if LEAST_RECORDS + trace > room {
            Some(Shortage::Exceeded(message(format!("has no room for a buffer of {size} on each CPU"))))
        } else {
            let effect = format!("leaves each CPU a buffer of {size}, not {}", perf_size(wanted));
            (trace < wanted).then(|| Shortage::Shrunk(message(effect)))
        };
        Buffers { records: LEAST_RECORDS, trace, shortage }
    }
}

/// The largest buffer of trace in so many bytes, or else the least that is of use.
fn trace_within(bytes: u64) -> u64 {
    1 << bytes.max(LEAST_TRACE).ilog2()
}

/// The size of a buffer as perf and `--buffer-size` take it.
pub(super) fn perf_size(bytes: u64) -> String {
    if bytes < 1 << 20 { format!("{}K", bytes >> 10) } else { format!("{}M", bytes >> 20) }
}
