//! Two recordings against each other.

use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::Value;
use unspool::analysis::{CallTree, FlowDiff, FlowOptions, Profile, SourceTexts, StackDiff};
use unspool::{Recording, Summary, printable_path};

use super::functions::Changes;
use super::{Args, Format, threads};
use crate::args::Measure;
use crate::destination::Destination;
use crate::report;
use crate::session::Session;
use crate::text::table;

pub(super) fn run(args: &Args, sessions: &[Session; 2], destination: &mut Destination) -> Result<ExitCode> {
    if args.is_picture() {
        let wants_time = args.weight == Some(Measure::Time);
        let mut options = args.frames.options(wants_time);
        options.threads_by_name = true;
        let mut trees = [(); 2].map(|()| CallTree::new(options));
        let status = decode(args, sessions, |side, recording| trees[side].add(recording))?;
        let diff = StackDiff::between(&trees[0], &trees[1]);
        if wants_time && diff.time_unit.is_none() {
            report::no_timing();
        }
        destination.write(|out| args.write_picture(&diff, out))?;
        return Ok(status);
    }

    let mut profiles = [(); 2].map(|()| Profile::new(args.frames.options(true)));
    let status = decode(args, sessions, |side, recording| profiles[side].add(recording))?;
    let changes = Changes::new(args, &profiles)?;
    let mut options = FlowOptions::default();
    options.binaries = args.binary.clone();
    options.inlined = args.frames.inlined;
    let [a, b] = sessions;
    let flow = FlowDiff::between(&a.recording, &b.recording, &options)
        .inspect_err(|error| report::warning(error))
        .ok();
    let mut texts = SourceTexts::new(args.moves.map());
    destination.write(|out| {
        if args.format() == Format::Json {
            let mut cells = changes.cells();
            cells.extend(threads::cells(flow.as_ref(), &mut texts));
            return writeln!(out, "{:#}", Value::from(table::object(cells)));
        }
        changes.write_text(out)?;
        let units = sessions.each_ref().map(|session| session.recording.time_unit());
        flow.iter().try_for_each(|flow| threads::write_text(args, flow, units, &mut texts, out))
    })?;
    Ok(status)
}

/// Has `add` decode each side, reports the gaps of each, and gives the exit status.
fn decode(
    args: &Args,
    sessions: &[Session; 2],
    mut add: impl FnMut(usize, &Recording) -> Summary,
) -> Result<ExitCode> {
    let mut has_gaps = false;
    for (side, (session, path)) in sessions.iter().zip(&args.inputs.paths).enumerate() {
        let summary = session.with_progress(|| add(side, &session.recording));
        if !summary.gaps.is_empty() {
            report::note(format_args!("in {}:", printable_path(path)));
            has_gaps = true;
        }
        session.end(&summary, summary.has_flow).with_context(|| printable_path(path))?;
    }
    Ok(sessions[0].status(has_gaps))
}
