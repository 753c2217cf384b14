//! What several answers hold.

use serde_json::{Value, json};
use unspool::analysis::{CallPlace, Explorer, Function, SlowCall, Weight, short_name};
use unspool::{SourceLine, TimeUnit};

pub(super) fn unit(unit: Option<TimeUnit>) -> Option<&'static str> {
    unit.map(|unit| if unit == TimeUnit::Nanoseconds { "ns" } else { "ticks" })
}

/// Whether it stands for something other than code, as `[gap]` does. A handler whose code is unknown has no module either.
pub(super) fn is_marker(function: &Function) -> bool {
    function.module.is_empty() && function.name.starts_with('[')
}

pub(super) fn function(explorer: &Explorer<'_>, index: usize) -> Value {
    let name = &*explorer.names()[index];
    json!({
        "name": name,
        "label": short_name(name),
        "module": &*explorer.functions()[index].module,
        "kernel": explorer.is_kernel(index),
    })
}

/// With `null` for what the trace does not measure.
pub(super) fn weight(explorer: &Explorer<'_>, weight: Weight) -> Value {
    json!({
        "time": explorer.time_unit().map(|_| weight.time),
        "instructions": weight.instructions,
        "cycles": explorer.has_cycles().then_some(weight.cycles),
    })
}

pub(super) fn place(place: CallPlace) -> [u64; 3] {
    [place.track as u64, place.depth as u64, place.position]
}

pub(super) fn call(explorer: &Explorer<'_>, call: &SlowCall) -> Value {
    let (place, span, part) = (explorer.place_of(call), explorer.span_of(call), explorer.part_of(call));
    json!({
        "place": self::place(place),
        "function": function(explorer, call.function),
        "span": [span.start, span.end],
        "stream": explorer.stream_of(call),
        "part": [part.start, part.end],
        "weight": weight(explorer, call.weight()),
    })
}

pub(super) fn source(source: Option<&SourceLine>) -> Value {
    source.map(|source| json!({ "file": &*source.file, "line": source.line })).into()
}
