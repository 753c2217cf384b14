//! The commands. Each has a module, with its arguments.

mod annotate;
pub(crate) mod backtrace;
mod branches;
mod calls;
mod completions;
mod console;
mod diff;
mod edges;
mod events;
pub(crate) mod export;
pub(crate) mod info;
mod insns;
pub(crate) mod intel;
mod man;
mod packets;
pub(crate) mod profile;
#[cfg(target_os = "linux")]
mod record;
pub(crate) mod stats;
mod view;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Decodes hardware processor traces: Intel PT and Arm CoreSight.
#[derive(Parser)]
#[command(name = "unspool", version, max_term_width = 110)]
#[command(after_help = "\
Examples:
  unspool record -- ./server && unspool profile perf.data
  unspool insns dump.bin --elf fw.elf --core cortex-m7

Exit status: 0 decoded, with or without gaps; 1 nothing could be decoded; 2 wrong usage; 3 a gap with --strict.")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Record a program with perf, choosing the options that suit this machine
    #[cfg(target_os = "linux")]
    Record(record::Args),
    /// Show streams, threads, configuration, and the binaries found and missing
    Info(info::Args),
    /// Decode everything, and show totals
    Stats(stats::Args),
    /// List every packet with its offset; needs no code
    Packets(packets::Args),
    /// List all but plain flow: enables, interrupts, ptwrites, switches, gaps
    Events(events::Args),
    /// Print what firmware wrote to an ITM port or an STM channel
    Console(console::Args),
    /// List executed instructions
    Insns(insns::Args),
    /// List taken branches
    Branches(branches::Args),
    /// Count every executed branch edge
    Edges(edges::Args),
    /// List calls, indented, with their durations
    Calls(calls::Args),
    /// Show each thread's stack, at the end or at some time
    Backtrace(backtrace::Args),
    /// Show what each function, module or line cost, or a function's callers, callees or slowest calls
    Profile(profile::Args),
    /// Show a function's source and disassembly, with what each line and instruction cost
    Annotate(annotate::Args),
    /// Compare two recordings, or a function's slowest call with a median one
    Diff(diff::Args),
    /// Explore in a browser, from the whole recording down to one instruction
    View(view::Args),
    /// Write a file for another tool: a timeline, a flame graph, coverage, or a profile for a compiler
    Export(export::Args),
    /// List the packets of a raw Intel PT trace, with the arguments and output of Intel's ptdump
    Ptdump(intel::Args),
    /// List the instructions of a raw Intel PT trace, with the arguments and output of Intel's ptxed
    Ptxed(intel::Args),
    /// Print a script that completes unspool's arguments in a shell
    Completions(completions::Args),
    /// Write the manual pages
    Man(man::Args),
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        #[cfg(target_os = "linux")]
        Command::Record(args) => record::run(&args),
        Command::Info(args) => info::run(&args),
        Command::Stats(args) => stats::run(&args),
        Command::Packets(args) => packets::run(&args),
        Command::Events(args) => events::run(&args),
        Command::Console(args) => console::run(&args),
        Command::Insns(args) => insns::run(&args),
        Command::Branches(args) => branches::run(&args),
        Command::Edges(args) => edges::run(&args),
        Command::Calls(args) => calls::run(&args),
        Command::Backtrace(args) => backtrace::run(&args),
        Command::Profile(args) => profile::run(args),
        Command::Annotate(args) => annotate::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::View(args) => view::run(&args),
        Command::Export(args) => export::run(&args),
        Command::Ptdump(args) => Ok(unspool_libipt_tools::ptdump(args.rest.into_iter())),
        Command::Ptxed(args) => Ok(unspool_libipt_tools::ptxed(args.rest.into_iter())),
        Command::Completions(args) => completions::run(&args, Cli::command()),
        Command::Man(args) => man::run(&args, Cli::command()),
    }
}
