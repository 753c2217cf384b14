//! The table of functions.

use foldhash::HashMap;
use serde_json::{Value, json};
use unspool::analysis::Weight;

use super::{Answer, Asked, Refusal, json, values};

#[expect(clippy::mutable_key_type, reason = "what can change in a function is no part of its hash")]
pub(super) fn answer(asked: &Asked<'_, '_>) -> Answer {
    let explorer = asked.explorer;
    let costs = explorer.profile(asked.part()?, asked.watch).ok_or(Refusal::Unwanted)?.functions();
    let indices: HashMap<_, usize> = explorer.functions().iter().zip(0..).collect();
    let rows = costs.iter().filter_map(|cost| {
        Some(json!({
            "function": values::function(explorer, *indices.get(&cost.function)?),
            "self": values::weight(explorer, cost.own),
            "total": values::weight(explorer, cost.total),
            "untraced": cost.untraced_time,
            "calls": cost.calls,
            "median": cost.durations.map(|spread| spread.median),
            "p99": cost.durations.map(|spread| spread.p99),
            "longest": cost.durations.map(|spread| spread.longest),
        }))
    });
    json(&json!({
        "self": values::weight(explorer, costs.iter().fold(Weight::default(), |sum, cost| sum + cost.own)),
        "untraced": costs.iter().fold(0, |sum, cost| cost.untraced_time.saturating_add(sum)),
        "functions": Value::from_iter(rows),
    }))
}
