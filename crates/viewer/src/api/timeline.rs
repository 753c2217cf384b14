//! What is on the screen.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use unspool::analysis::{Bar, Lane, Subject, View};

use super::{Answer, Asked, Refusal, json, values};

/// An answer that is to come at once may decode for about so long, and at least so many bytes.
const QUICK_SECONDS: f64 = 0.06;
const QUICK_BYTES: u64 = 1 << 20;
/// More than any screen has.
const MAX_COLUMNS: f64 = 8192.0;

#[derive(Deserialize)]
struct Query {
    start: f64,
    end: f64,
    grain: f64,
    /// Their numbers, with commas between; by default, all.
    tracks: Option<String>,
    /// The depths that are wanted.
    top: usize,
    bottom: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Timeline {
    grain: f64,
    is_coarse: bool,
    rows: Vec<Row>,
    streams: Vec<(usize, Vec<Packed>)>,
    ipc: Vec<(usize, Vec<PackedIpc>)>,
    functions: BTreeMap<usize, Value>,
}

#[derive(Serialize)]
struct Row {
    track: usize,
    /// A name, or for calls their depth.
    lane: Label,
    bars: Vec<Packed>,
}

/// The span and the count; then of the longest its span, its duration, and two things that say what it is.
type Packed = (f64, f64, u64, f64, f64, u64, Label, u64);
/// The span, the instructions and the cycles.
type PackedIpc = (f64, f64, u64, u64);

#[derive(Serialize)]
#[serde(untagged)]
enum Label {
    Number(usize),
    Name(&'static str),
    Value(String),
}

pub(super) fn quick(asked: &Asked<'_, '_>) -> Answer {
    answer(asked, QUICK_BYTES.max((asked.viewer.progress().speed * QUICK_SECONDS) as u64))
}

/// For a view whose quick answer was coarse.
pub(super) fn full(asked: &Asked<'_, '_>) -> Answer {
    answer(asked, u64::MAX)
}

/// The instructions of each track that has no more than `most` in the view.
pub(super) fn instructions(asked: &Asked<'_, '_>) -> Answer {
    #[derive(Deserialize)]
    struct Limit {
        most: u64,
    }
    let (view, Limit { most }, explorer) = (view(asked)?, asked.fields()?, asked.explorer);
    let all = explorer.tracks().iter().map(|track| track.number);
    let mut tracks = Vec::new();
    for track in view.tracks.unwrap_or_else(|| all.collect()) {
        let found =
            explorer.instructions(track, view.span.clone(), most.min(MAX_COLUMNS as u64), asked.watch);
        let packed = found.ok_or(Refusal::Unwanted)?.into_iter().map(|it| {
            (
                it.span.start,
                it.span.end,
                it.depth,
                it.position,
                format!("{:x}", it.place.shown_address()),
                it.text,
            )
        });
        tracks.push((track, Vec::from_iter(packed)));
    }
    json(&tracks)
}

fn view(asked: &Asked<'_, '_>) -> Result<View, Refusal> {
    let Query { start, end, grain, tracks, top, bottom } = asked.fields()?;
    let mut view = View::new(start..end, grain.max((end - start) / MAX_COLUMNS));
    let numbers = tracks.map(|list| list.split_terminator(',').map(str::parse).collect::<Result<_, _>>());
    view.tracks = numbers.transpose().map_err(|error| Refusal::Malformed(format!("tracks: {error}")))?;
    view.depths = top..bottom;
    Ok(view)
}

fn answer(asked: &Asked<'_, '_>, budget: u64) -> Answer {
    let mut view = view(asked)?;
    view.budget = budget;
    let picture = asked.explorer.picture(&view, asked.watch).ok_or(Refusal::Unwanted)?;

    let mut functions = BTreeMap::new();
    let mut pack = |bar: Bar| {
        let (label, detail) = match bar.subject {
            Subject::Call(function, place) => {
                functions.entry(function).or_insert_with(|| values::function(asked.explorer, function));
                (Label::Number(function), place.position)
            }
            Subject::Untraced(reason) => (Label::Name(reason.name()), 0),
            Subject::Write(value) => (Label::Value(format!("{value:#x}")), 0),
            Subject::Gap(cause) => (Label::Name(cause), 0),
            Subject::Run { track, stream } => (Label::Number(track), stream as u64),
            _ => (Label::Number(0), 0),
        };
        (
            bar.span.start,
            bar.span.end,
            bar.count,
            bar.longest.start,
            bar.longest.end,
            bar.duration,
            label,
            detail,
        )
    };
    let mut pack_all = |bars: Vec<Bar>| bars.into_iter().map(&mut pack).collect();
    let rows = picture
        .rows
        .into_iter()
        .filter_map(|(track, kind, bars)| Some(Row { track, lane: lane(kind)?, bars: pack_all(bars) }));
    let rows = rows.collect();
    let streams = picture.streams.into_iter().map(|(stream, bars)| (stream, pack_all(bars))).collect();
    let ipc = picture.ipc.into_iter().map(|(track, bars)| {
        (track, bars.iter().map(|bar| (bar.span.start, bar.span.end, bar.instructions, bar.cycles)).collect())
    });
    json(&Timeline {
        grain: picture.grain,
        is_coarse: picture.is_coarse,
        rows,
        streams,
        ipc: ipc.collect(),
        functions,
    })
}

fn lane(lane: Lane) -> Option<Label> {
    Some(Label::Name(match lane {
        Lane::Calls(depth) => return Some(Label::Number(depth)),
        Lane::Untraced => "untraced",
        Lane::Writes => "writes",
        Lane::Interrupts => "interrupts",
        Lane::Gaps => "gaps",
        Lane::Runs => "runs",
        _ => return None,
    }))
}
