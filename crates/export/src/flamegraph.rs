//! A flame graph, drawn by inferno.

use std::io::{self, Write};

use inferno::flamegraph;
use unspool_analysis::{CallTree, StackDiff, Weight};
use unspool_recording::TimeUnit;

use crate::differential::write_differential_folded;
use crate::folded::write_folded;

/// A stack that weighs less than one part in so many is too narrow to draw, and need not be held as text.
const FINEST_SHARE: u64 = 20_000;

/// Writes a flame graph as SVG, for a browser. Stacks are weighed in time if the tree has it, and otherwise in
/// instructions.
pub fn write_flamegraph(tree: &CallTree, out: impl Write) -> io::Result<()> {
    let has_time = tree.time_unit().is_some();
    let weigh = |weight: Weight| if has_time { weight.time } else { weight.instructions };
    let whole = tree.nodes().fold(Weight::default(), |sum, node| sum + node.weight());
    let mut folded = Vec::new();
    write_folded(tree, weigh, weigh(whole) / FINEST_SHARE, &mut folded)?;
    draw(&folded, tree.time_unit(), "", out)
}

/// Writes the flame graph of the second side as SVG. A frame is red if its own weight is greater than on the first side,
/// and blue if it is less. Stacks that only the first side has are not drawn.
pub fn write_differential_flamegraph(diff: &StackDiff, out: impl Write) -> io::Result<()> {
    let roots = diff.stacks.iter().filter(|stack| stack.parent.is_none());
    let whole = roots.fold(Weight::default(), |sum, root| sum + root.b.total);
    let mut folded = Vec::new();
    write_differential_folded(diff, diff.weigh(whole) / FINEST_SHARE, &mut folded)?;
    draw(&folded, diff.time_unit, ": red grew, and blue shrank", out)
}

fn draw(folded: &[u8], time_unit: Option<TimeUnit>, legend: &str, out: impl Write) -> io::Result<()> {
    let (measure, unit) = match time_unit {
        Some(TimeUnit::Nanoseconds) => ("time", "ns"),
        Some(_) => ("time", "ticks"),
        None => ("instructions", "instructions"),
    };
    let mut options = flamegraph::Options::default();
    options.count_name = unit.into();
    options.title = format!("Call stacks by {measure}{legend}");
    options.text_truncate_direction = flamegraph::TextTruncateDirection::Right;
    options.hash = true;
    // The lines come sorted by frame, which is not their order as text. Only for a flame chart does inferno neither
    // sort them nor check that order, and it draws them last to first.
    options.flame_chart = true;
    flamegraph::from_lines(&mut options, String::from_utf8_lossy(folded).lines().rev(), out)
}
