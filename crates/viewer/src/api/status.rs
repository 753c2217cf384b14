//! How far the work has come, and what the recording holds.

use serde::Deserialize;
use serde_json::{Value, json};
use unspool::analysis::{Explorer, TrackInfo, short_name};
use unspool::printable;

use super::{Answer, fields, json, notes, values};
use crate::viewer::{Phase, Progress, Viewer};

#[derive(Deserialize)]
struct Query {
    /// The stage whose recording the page has.
    known: Option<String>,
}

pub(super) fn answer(viewer: &Viewer<'_>, progress: &Progress<'_>, query: &str) -> Answer {
    let Query { known } = fields(query)?;
    let (done, planned) = viewer.recording.progress();
    // The two passes take about as long.
    let share = match progress.phase {
        Phase::Beginning => 0.0,
        Phase::FirstPass => done.min(planned) as f64 / planned.max(1) as f64 / 2.0,
        Phase::SecondPass(share) => (1.0 + share) / 2.0,
        Phase::Ready => 1.0,
    };
    let stage = match progress {
        Progress { phase: Phase::Ready, .. } => "whole",
        Progress { explorer: Some(_), .. } => "beginning",
        _ => "nothing",
    };
    let news = progress.explorer.as_deref().filter(|_| known.as_deref() != Some(stage));
    json(&json!({
        "title": viewer.settings.title,
        "stage": stage,
        "share": share,
        "work": viewer.turns.shares(),
        "recording": news.map(|explorer| recording(viewer, explorer)),
    }))
}

fn recording(viewer: &Viewer<'_>, explorer: &Explorer<'_>) -> Value {
    let recording = viewer.recording;
    let streams = recording.streams().iter().map(|stream| printable(stream.name()));
    let selected = recording.selection().time.as_ref().zip(explorer.origin()).map(|(times, origin)| {
        [times.start, times.end]
            .map(|time| time.saturating_sub(origin).min(explorer.length().saturating_add(1)))
    });
    json!({
        "unit": values::unit(explorer.time_unit()),
        // A float would lose its last digits.
        "origin": explorer.origin().unwrap_or(0).to_string(),
        "length": explorer.length(),
        "selected": selected,
        "hasInstructions": explorer.has_instructions(),
        "hasCycles": explorer.has_cycles(),
        "hasKernel": (0..explorer.functions().len()).any(|function| explorer.is_kernel(function)),
        "maxDepth": Explorer::MAX_DEPTH,
        "tracks": Value::from_iter(explorer.tracks().iter().map(|it| track(explorer, it))),
        "streams": Value::from_iter(streams),
        "notes": notes::of(viewer, &explorer.summary()),
    })
}

fn track(explorer: &Explorer<'_>, track: &TrackInfo) -> Value {
    json!({
        "number": track.number,
        "pid": track.thread.map(|thread| thread.pid),
        "tid": track.thread.map(|thread| thread.tid),
        "name": track.thread_name.as_deref(),
        "task": track.task,
        "taskName": track.task_function.map(|function| short_name(&explorer.functions()[function].name)),
        "depth": track.depth,
        "instructions": track.instructions,
        "cycles": track.cycles,
        "streams": track.streams,
    })
}
