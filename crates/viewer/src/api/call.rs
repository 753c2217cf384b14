//! One call: its stack, its cost, and what it did.

use serde::Deserialize;
use serde_json::{Value, json};
use unspool::analysis::{CallPlace, CallStep, ExploredCall, Explorer, short_name};

use super::{Answer, Asked, Refusal, json, values};

/// So many steps are sent on either side of the one that is asked for.
const STEPS: u64 = 150;
/// Of a deeper stack, the inner frames are sent.
const MAX_FRAMES: usize = 1000;

impl Asked<'_, '_> {
    pub(super) fn place(&self) -> Result<CallPlace, Refusal> {
        #[derive(Deserialize)]
        struct Place {
            track: u32,
            depth: u32,
            position: u64,
        }
        let Place { track, depth, position } = self.fields()?;
        Ok(CallPlace { track: track as usize, depth: depth as usize, position })
    }

    pub(super) fn call(&self) -> Result<ExploredCall, Refusal> {
        self.explorer
            .call(self.place()?, self.watch)
            .ok_or(Refusal::NotFound("There is no call at that place."))
    }
}

pub(super) fn call(asked: &Asked<'_, '_>) -> Answer {
    let found = asked.call()?;
    let stack = found.stack.iter().take(MAX_FRAMES).map(|(place, frame)| {
        json!({
            "place": values::place(*place),
            "label": short_name(&frame.function.name),
            "module": &*frame.function.module,
            "entrance": frame.entrance.name(),
            "source": values::source(frame.source.as_ref()),
        })
    });
    json(&json!({
        "call": values::call(asked.explorer, &found.call),
        "entrance": found.entrance.name(),
        "ending": found.ending.name(),
        "isWhole": found.is_whole,
        "stack": Value::from_iter(stack),
    }))
}

pub(super) fn steps(asked: &Asked<'_, '_>) -> Answer {
    #[derive(Deserialize)]
    struct Query {
        around: u64,
    }
    let (Query { around }, found) = (asked.fields()?, asked.call()?);
    let steps = asked.explorer.steps(&found.call, around, STEPS, asked.watch).ok_or(Refusal::Unwanted)?;
    json(&json!({
        "steps": Value::from_iter(steps.steps.iter().filter_map(|it| step(asked.explorer, it))),
        "hasEarlier": steps.positions.start > found.call.start.instructions,
        "hasLater": steps.positions.end < found.call.end.instructions,
    }))
}

fn step(explorer: &Explorer<'_>, step: &CallStep) -> Option<Value> {
    Some(match step {
        CallStep::Instruction(instruction) => json!({
            "kind": "instruction",
            "positions": [instruction.position, instruction.position + 1],
            "span": [instruction.span.start, instruction.span.end],
            "address": format!("{:x}", instruction.place.shown_address()),
            "text": instruction.text,
            "source": values::source(instruction.place.source.as_ref()),
        }),
        CallStep::Call(call, entrance) => json!({
            "kind": "call",
            "positions": [call.start.instructions, call.end.instructions],
            "call": values::call(explorer, call),
            "entrance": entrance.name(),
        }),
        CallStep::Unselected(positions) => {
            json!({ "kind": "unselected", "positions": [positions.start, positions.end] })
        }
        _ => return None,
    })
}
