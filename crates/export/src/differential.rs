//! Folded stacks with two weights, from which differential flame graphs are drawn.

use std::io::{self, Write};

use unspool_analysis::StackDiff;

use crate::folded::frame;

/// Writes a line `outermost;innermost a b` for each stack, sorted by frame, with its own weight on either side.
///
/// A stack that weighs less than `least` on both sides, with all that it calls, counts as its caller's.
pub fn write_differential_folded(diff: &StackDiff, least: u64, mut out: impl Write) -> io::Result<()> {
    let totals = |place: usize| [diff.stacks[place].a, diff.stacks[place].b].map(|it| diff.weigh(it.total));
    let is_kept =
        |place: usize| diff.stacks[place].parent.is_none() || totals(place).iter().any(|&it| it >= least);
    let mut weights: Vec<_> = (0..diff.stacks.len()).map(totals).collect();
    for (place, stack) in diff.stacks.iter().enumerate().filter(|&(place, _)| is_kept(place)) {
        if let Some(parent) = stack.parent {
            weights[parent] = [0, 1].map(|side| weights[parent][side].saturating_sub(totals(place)[side]));
        }
    }
    let mut frames = Vec::new();
    for (place, stack) in diff.stacks.iter().enumerate().filter(|&(place, _)| is_kept(place)) {
        frames.truncate(stack.depth);
        frames.push(frame(&stack.name));
        if let [a, b] = weights[place]
            && (a, b) != (0, 0)
        {
            writeln!(out, "{} {a} {b}", frames.join(";"))?;
        }
    }
    Ok(())
}
