//! `unspool export`

mod args;
mod counted;
mod format;
mod pending;
mod sources;
mod stacks;

use std::process::ExitCode;

use anyhow::{Result, bail};
use unspool::export::{write_autofdo, write_bolt, write_llvm_profgen};

pub(crate) use self::args::Args;
use self::format::Format;
use self::pending::Export;
use crate::destination::Destination;
use crate::session::Usage;

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let format = args.format.map_or_else(|| Format::of_file(&args.output), Ok)?;
    if args.inputs.paths.len() > 1 && !format.adds_up() {
        bail!(Usage(format!("{format} shows one recording; export each to a file of its own")));
    }
    if !args.binary.is_empty() && !format.is_by_binary() {
        bail!(Usage(format!("{format} shows all binaries; leave out --binary")));
    }
    if args.moves.are_given() && format != Format::Lcov {
        bail!(Usage(format!("--source-map does not apply to {format}; leave it out")));
    }
    if args.sources.is_given() && format != Format::Lcov {
        bail!(Usage(format!("{format} does not go by source files; leave out --include and --exclude")));
    }
    args.stacks.check(format)?;
    if format.is_binary() && Destination::is_terminal(&args.output) {
        bail!(Usage(format!("{format} is not text; name a file with -o, or redirect standard output")));
    }
    let mut export = Export::open(args)?;
    match format {
        Format::Perfetto => stacks::perfetto(&mut export)?,
        Format::Folded => stacks::folded(&mut export)?,
        Format::Flamegraph => stacks::flamegraph(&mut export)?,
        Format::Firefox => stacks::firefox(&mut export)?,
        Format::Pprof => stacks::pprof(&mut export)?,
        Format::Drcov => counted::drcov(&mut export)?,
        Format::Lcov => counted::lcov(&mut export)?,
        Format::Bolt => counted::profile(&mut export, |binary, out| write_bolt(binary, out))?,
        Format::LlvmProfgen => counted::profile(&mut export, |binary, out| write_llvm_profgen(binary, out))?,
        Format::Autofdo => counted::profile(&mut export, |binary, out| write_autofdo(binary, out))?,
    }
    export.finish()
}
