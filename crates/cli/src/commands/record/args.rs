//! The arguments of `unspool record`.

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{ArgGroup, ValueHint};

use crate::args;

const WHAT: &str = "What to trace";
const KEEP: &str = "What to keep";

#[derive(clap::Args)]
#[command(group = ArgGroup::new("target").required(true))]
#[command(
    override_usage = "unspool record [OPTIONS] -- <COMMAND>...\n       unspool record [OPTIONS] --pid <PID>"
)]
#[command(after_help = "\
Examples:
  unspool record -- ./server --port 8080
  unspool record -p 812 --duration 200ms -o server.data
  unspool record --snapshot --bundle -o crash.data -- ./server
  unspool record --trigger report_timeout --trigger-count 3 -- ./server")]
pub(crate) struct Args {
    /// The program to run, and its arguments
    #[arg(group = "target", trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub(super) command: Vec<OsString>,
    /// Record a running process instead, until it ends or until Ctrl-C
    #[arg(short, long, group = "target", value_parser = clap::value_parser!(i32).range(1..))]
    pub(super) pid: Option<i32>,
    /// With --pid: stop after this long, such as 200ms
    #[arg(long, value_name = "TIME", conflicts_with = "command", value_parser = args::duration)]
    pub(super) duration: Option<Duration>,
    /// The recording. An earlier one of that name becomes FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data", value_hint = ValueHint::FilePath)]
    pub(super) output: PathBuf,
    /// Put the binaries into the recording, so that it decodes on any machine
    #[arg(long)]
    pub(super) bundle: bool,
    /// Print the perf command, and record nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// The perf program to run
    #[arg(long, value_name = "FILE", default_value = "perf", value_hint = ValueHint::CommandName)]
    pub(super) perf: PathBuf,
    /// Where /sys and /proc describe the machine
    #[arg(long, value_name = "DIR", default_value = "/", hide = true)]
    pub(super) machine_root: PathBuf,

    /// Trace the kernel too, and keep its code; needs root
    #[arg(long, help_heading = WHAT)]
    pub(super) kernel: bool,
    /// Trace only this function's own code, by an address filter; repeatable
    #[arg(long, value_name = "NAME", help_heading = WHAT)]
    pub(super) function: Vec<String>,
    /// Leave out cycle counts, for a smaller trace with coarser times
    #[arg(long, help_heading = WHAT)]
    pub(super) no_cycles: bool,

    /// Only the last moments before the end, a crash or Ctrl-C
    #[arg(long, help_heading = KEEP)]
    snapshot: bool,
    /// Only the last moments before this function is called
    #[arg(long, value_name = "SYMBOL", help_heading = KEEP)]
    pub(super) trigger: Option<String>,
    /// Wait for the Nth call of that function
    #[arg(long, value_name = "N", default_value = "1", requires = "trigger", help_heading = KEEP)]
    pub(super) trigger_count: NonZeroU64,
    /// The trace buffer of each CPU [default: 64M, or 4M for the last moments]
    #[arg(long, value_name = "SIZE", value_parser = buffer_size, help_heading = KEEP)]
    pub(super) buffer_size: Option<u64>,
}

impl Args {
    /// Whether the buffers are overwritten as they fill, and read only at the end.
    pub(super) fn is_snapshot(&self) -> bool {
        self.snapshot || self.trigger.is_some()
    }
}

/// As in perf's sizes, `M` is 2^20. A buffer is a power of two.
fn buffer_size(text: &str) -> Result<u64, String> {
    let number = text.trim().trim_end_matches(['b', 'B']).trim_end_matches(['i', 'I']);
    match format!("{number}iB").parse().map(|ByteSize(size)| size) {
        Ok(size @ ..=0x4000_0000) if size >= super::buffers::LEAST_TRACE => Ok(size.next_power_of_two()),
        _ => Err("write a size from 128K to 1G, such as 16M".into()),
    }
}
