//! The calls of one function, and any of them against a median one.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use unspool::analysis::{Durations, Entrance, SlowCall, StackCost, short_name};

use super::{Answer, Asked, Refusal, json, values};

const SLOWEST: usize = 20;
/// A comparison shows at most so many stacks, besides the way to its cause.
const STACKS: usize = 60;

/// The function that a question names, and its calls.
fn find(asked: &Asked<'_, '_>) -> Result<(usize, Arc<Durations>), Refusal> {
    #[derive(Deserialize)]
    struct Query {
        name: String,
        module: String,
    }
    let (Query { name, module }, part, explorer) = (asked.fields()?, asked.part()?, asked.explorer);
    let mut all = explorer.names().iter().zip(explorer.functions());
    let function = all.position(|(known, function)| **known == name && *function.module == module);
    let function = function.ok_or(Refusal::NotFound("No such function ran."))?;
    let measure = || explorer.durations(function, part.clone(), SLOWEST, asked.watch).map(Arc::new);
    let found = asked
        .viewer
        .durations
        .get_or_make((function, part.clone()), || measure().ok_or(Refusal::Unwanted))?;
    Ok((function, found))
}

pub(super) fn durations(asked: &Asked<'_, '_>) -> Answer {
    let (function, found) = find(asked)?;
    let call = |call: &SlowCall| values::call(asked.explorer, call);
    let bins = found.bins.iter().map(|bin| {
        json!({
            "durations": [bin.durations.start(), bin.durations.end()],
            "count": bin.count,
            "slowest": bin.slowest.as_ref().map(call),
        })
    });
    json(&json!({
        "function": values::function(asked.explorer, function),
        "count": found.count,
        "spread": found.spread.map(|it| json!({ "median": it.median, "p99": it.p99, "longest": it.longest })),
        "bins": Value::from_iter(bins),
        "slowest": Value::from_iter(found.slowest.iter().map(call)),
        "median": found.median.as_ref().map(call),
    }))
}

pub(super) fn compare(asked: &Asked<'_, '_>) -> Answer {
    let ((function, found), place, explorer) = (find(asked)?, asked.place()?, asked.explorer);
    let median =
        found.median.ok_or(Refusal::NotFound("No call of this function was seen from start to end."))?;
    let mut listed = found.slowest.iter().chain(found.bins.iter().flat_map(|bin| &bin.slowest));
    let call = match listed.find(|call| explorer.place_of(call) == place) {
        Some(&call) => call,
        None => {
            // An inlined frame may be only a part of its call.
            let other = asked.call()?;
            let is_fit =
                other.is_whole && other.entrance != Entrance::Inlined && other.call.function == function;
            is_fit
                .then_some(other.call)
                .ok_or(Refusal::NotFound("That is no whole call of this function."))?
        }
    };
    let (diff, warnings) = explorer.compare([&median, &call], asked.watch).ok_or(Refusal::Unwanted)?;
    let cause = diff.cause();
    let cost =
        |cost: &StackCost| json!({ "calls": cost.calls, "total": values::weight(explorer, cost.total) });
    let stacks = diff.outline(STACKS + cause.len()).into_iter().map(|place| {
        let stack = &diff.stacks[place];
        json!({
            "label": short_name(&stack.name),
            "depth": stack.depth,
            "isCause": cause.contains(&place),
            "median": cost(&stack.a),
            "call": cost(&stack.b),
        })
    });
    json(&json!({
        "median": values::call(explorer, &median),
        "call": values::call(explorer, &call),
        "stacks": Value::from_iter(stacks),
        "stackCount": diff.stacks.len(),
        "warnings": Value::from_iter(warnings.iter().map(ToString::to_string)),
    }))
}
