//! What is wrong with a recording, and what to do about it.

use serde_json::{Value, json};
use unspool::{GapTotal, Summary, printable};

use crate::Viewer;

/// Warnings, and then the gaps by cause.
pub(super) fn of(viewer: &Viewer<'_>, summary: &Summary) -> Value {
    let (recording, reword) = (viewer.recording, |text: &str| (viewer.settings.reword)(&printable(text)));
    let omissions = recording.omissions();
    let warnings = recording.warnings().iter().chain(&omissions).chain(&summary.warnings);
    let warnings = warnings.map(|warning| json!({ "text": reword(warning), "remedy": null, "gaps": 0 }));
    let gaps = summary.gaps.iter().map(|GapTotal { module, count, first, .. }| {
        let module = module.and_then(|index| recording.module(index));
        let (detail, remedy) = match module.and_then(|module| module.path().err()) {
            Some(missing) => (missing.cause, missing.remedy),
            None => (first.cause.to_string(), first.cause.remedy()),
        };
        let place = module.map(|module| format!(" in {}", module.name())).unwrap_or_default();
        let text = reword(&format!("{}{place}: {detail}", first.cause.name()));
        json!({ "text": text, "remedy": reword(remedy), "gaps": count })
    });
    warnings.chain(gaps).collect()
}
