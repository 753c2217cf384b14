//! `unspool export`

mod args;
mod counted;
mod format;
mod pending;
mod sources;
mod stacks;
pub(crate) mod tables;

use std::process::ExitCode;

use anyhow::Result;
use unspool::export::{write_autofdo, write_bolt, write_llvm_profgen};

pub(crate) use self::args::Args;
use self::format::Format;
use self::pending::Export;
pub(crate) use self::pending::Source;

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    write(args, Source::Inputs)
}

pub(crate) fn write<'a>(args: &'a Args, source: Source<'a>) -> Result<ExitCode> {
    let format = args.checked_format()?;
    let mut export = Export::open(args, format, source)?;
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
        Format::Parquet | Format::Csv => tables::write(&mut export, format)?,
    }
    export.finish()
}
