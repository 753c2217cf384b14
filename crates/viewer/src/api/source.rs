//! Source text. A question names an instruction that ran and never a path, so only debug information chooses the file.

use std::sync::PoisonError;

use serde::Deserialize;
use serde_json::{Value, json};
use unspool::SourceLine;

use super::{Answer, Asked, Refusal, json};

/// So many lines are sent on either side of the instruction's.
const LINES: u32 = 400;

pub(super) fn text(asked: &Asked<'_, '_>) -> Answer {
    #[derive(Deserialize)]
    struct Query {
        track: usize,
        position: u64,
    }
    let Query { track, position } = asked.fields()?;
    let source = asked.explorer.instruction(track, position).and_then(|place| place.source);
    let source = source.ok_or(Refusal::NotFound("No line is known for that instruction."))?;
    let first = source.line.saturating_sub(LINES).max(1);
    let mut texts = asked.viewer.sources.lock().unwrap_or_else(PoisonError::into_inner);
    let lines = (first..=source.line.saturating_add(LINES))
        .map_while(|line| texts.line(&SourceLine::new(source.file.clone(), line)));
    json(&json!({
        "file": &*source.file,
        "path": asked.viewer.settings.sources.apply(&source.file),
        "first": first,
        "lines": Value::from_iter(lines),
    }))
}

/// How often each line ran in a call.
pub(super) fn lines(asked: &Asked<'_, '_>) -> Answer {
    let lines = asked.explorer.lines(&asked.call()?.call, asked.watch).ok_or(Refusal::Unwanted)?;
    json(&Vec::from_iter(lines.iter().map(|(source, count)| (&*source.file, source.line, count))))
}
