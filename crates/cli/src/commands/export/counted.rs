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
    let execution = export.execution()?;
    let binaries = choose(&execution, &export.args.binary)?;
    export.write(|out| write_drcov(binaries, out))
}

pub(super) fn lcov(export: &mut Export<'_>) -> Result<()> {
    let sources = export.args.sources.sources()?;
    let execution = export.execution()?;
    let binaries = choose(&execution, &export.args.binary)?;
    let mut coverage = Coverage::new(binaries.iter().copied());
    coverage.move_sources(&export.args.moves.map());
    let Some(example) = coverage.files().next().map(|(path, _)| path.to_owned()) else {
        bail!(
            "there are no source lines for {}; build with -g or install the debug files, or use --format drcov",
            shares(&execution, &binaries)
        );
    };
    coverage.retain(|path| sources.admits(path));
    if coverage.files().next().is_none() {
        bail!("--include and --exclude leave no source file; they go by paths such as {example}");
    }
    export.write(|out| write_lcov(&coverage, out))?;

    // The C library's debug files and Rust's standard library name many source files that are not here.
    let absent: Vec<_> =
        coverage.files().map(|(path, _)| path).filter(|path| !Path::new(path).exists()).collect();
    let has_libraries = binaries.len() > 1 && export.args.binary.is_empty();
    // If a lone program's are all absent, it was only built elsewhere.
    if let Some(first) = absent.first().filter(|_| has_libraries || absent.len() < coverage.files().count()) {
        let by_binary = match has_libraries {
            true => format!(", or with --binary among {}", shares(&execution, &binaries)),
            false => String::new(),
        };
        report::note(format_args!(
            "{} of {} source files are not here, such as {first}, and genhtml needs them; \
             if they are a library's, choose with --include or --exclude{by_binary}",
            absent.len(),
            coverage.files().count(),
        ));
    }
    Ok(())
}

/// A profile for a compiler, which is of one binary.
pub(super) fn profile(
    export: &mut Export<'_>,
    write: fn(&ExecutedBinary, &mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let execution = export.execution()?;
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
