//! The formats that are made from block counts: coverage, and profiles for compilers.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use indicatif::HumanCount;
use unspool::analysis::{Coverage, ExecutedBinary, Execution};
use unspool::export::{write_drcov, write_lcov};

use super::pending::Export;
use crate::report;
use crate::session::Usage;

/// A message names no more binaries than this.
const MOST_NAMED: usize = 8;

pub(super) fn drcov(export: &mut Export<'_>) -> Result<()> {
    let execution = count(export)?;
    let binaries = choose(&execution, &export.args.binary)?;
    export.write(|out| write_drcov(binaries, out))
}

pub(super) fn lcov(export: &mut Export<'_>) -> Result<()> {
    let execution = count(export)?;
    let binaries = choose(&execution, &export.args.binary)?;
    let mut coverage = Coverage::new(binaries.iter().copied());
    coverage.move_sources(&export.args.moves.map());
    if coverage.files().next().is_none() {
        bail!(
            "there are no source lines for {}; build with -g or install the debug files, or use --format drcov",
            shares(&execution, &binaries)
        );
    }
    // With its debug files installed, the C library names thousands of source files that are not here.
    let absent = coverage.files().filter(|(path, _)| !Path::new(path).exists()).count();
    if absent > 0 && binaries.len() > 1 && export.args.binary.is_empty() {
        report::note(format_args!(
            "{absent} of {} source files are not here, and genhtml needs them; \
             if they are a library's, choose with --binary among {}",
            coverage.files().count(),
            shares(&execution, &binaries)
        ));
    }
    export.write(|out| write_lcov(&coverage, out))
}

/// A profile for a compiler, which is of one binary.
pub(super) fn profile(
    export: &mut Export<'_>,
    write: fn(&ExecutedBinary, &mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let execution = count(export)?;
    let candidates = choose(&execution, &export.args.binary)?;
    let programs: Vec<_> = candidates.iter().copied().filter(|binary| is_program(binary)).collect();
    let binary = match (&candidates[..], &programs[..]) {
        ([only], _) => only,
        (_, [program]) if export.args.binary.is_empty() => program,
        _ => bail!(Usage(format!(
            "a profile is of one binary; give --binary the file of one of {}",
            shares(&execution, &candidates)
        ))),
    };
    export.write(|out| write(binary, out))?;
    report::note(format_args!(
        "{} ran {:.1}% of the trace: {} of {} instructions",
        binary.name(),
        percent(&execution, binary),
        HumanCount(binary.instructions()),
        HumanCount(execution.instructions())
    ));
    Ok(())
}

fn count(export: &mut Export<'_>) -> Result<Execution> {
    let mut execution = Execution::new();
    export.decode(|recording, _| Ok(execution.add(recording)))?;
    Ok(execution)
}

/// The binaries that `--binary` names, or else all.
fn choose<'a>(execution: &'a Execution, wanted: &[PathBuf]) -> Result<Vec<&'a ExecutedBinary>> {
    let mut all = execution.binaries();
    let mut found = Vec::new();
    for path in wanted {
        let matches = execution.find(path);
        if matches.is_empty() {
            bail!(
                "none of the trace fell in {}; give --binary the very build that ran, of {}",
                path.display(),
                shares(execution, &all)
            );
        }
        found.extend(matches);
    }
    all.retain(|&binary| wanted.is_empty() || found.iter().any(|&it| std::ptr::eq(it, binary)));
    Ok(all)
}

/// Whether it is neither a shared library nor part of the kernel.
fn is_program(binary: &ExecutedBinary) -> bool {
    let name = Path::new(binary.name()).file_name().unwrap_or_default().to_string_lossy();
    !name.starts_with('[') && !name.split('.').skip(1).any(|part| matches!(part, "so" | "ko"))
}

fn percent(execution: &Execution, binary: &ExecutedBinary) -> f64 {
    100.0 * binary.instructions() as f64 / execution.instructions() as f64
}

fn shares(execution: &Execution, binaries: &[&ExecutedBinary]) -> String {
    let share = |binary: &&ExecutedBinary| format!("{} ({:.1}%)", binary.name(), percent(execution, binary));
    let mut shares: Vec<_> = binaries.iter().take(MOST_NAMED).map(share).collect();
    shares.extend((binaries.len() > MOST_NAMED).then(|| format!("and {} more", binaries.len() - MOST_NAMED)));
    shares.join(", ")
}
