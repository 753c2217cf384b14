//! Decoding several recordings, one after another.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use unspool::Summary;

use crate::args::Inputs;
use crate::report;
use crate::session::{Session, Usage};

/// Opens each recording in turn, so that any number fit in memory, has `decode` decode it, and reports its gaps.
/// Gives the exit status, and fails if no recording holds any instruction.
pub(crate) fn decode_each(
    inputs: &Inputs,
    mut decode: impl FnMut(&Session) -> Result<Summary>,
) -> Result<ExitCode> {
    refuse_repeated_stdin(inputs)?;
    let (mut status, mut has_flow) = (ExitCode::SUCCESS, false);
    for path in &inputs.paths {
        let session = Session::open_path(path, &inputs.reading)?;
        let summary = decode(&session)?;
        if inputs.paths.len() == 1 {
            return session.end(&summary, summary.has_flow);
        }
        report::omissions(&session.recording, &summary);
        if !summary.gaps.is_empty() {
            report::note(format_args!("in {}:", path.display()));
            report::gaps(&session.recording, &summary);
            status = session.status(true);
        }
        if !summary.has_flow {
            let why = report::why_nothing(&session.recording, &summary);
            report::warning(format_args!("{} adds nothing: {why}", path.display()));
        }
        has_flow |= summary.has_flow;
    }
    if !has_flow {
        bail!("nothing could be decoded: see the warnings above");
    }
    Ok(status)
}

pub(crate) fn refuse_repeated_stdin(inputs: &Inputs) -> Result<()> {
    if inputs.paths.iter().filter(|path| *path == Path::new("-")).count() > 1 {
        bail!(Usage("standard input can be read only once; give - once".into()));
    }
    Ok(())
}
