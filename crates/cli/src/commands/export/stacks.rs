//! The formats that are made from call stacks.

use anyhow::{Result, bail};
use unspool::TimeUnit;
use unspool::analysis::{CallTree, Calls, Weight};
use unspool::export::{
    TimelineLimits, TimelineReport, write_firefox, write_flamegraph, write_folded, write_perfetto,
    write_pprof,
};

use super::pending::Export;
use crate::args::{Measure, chosen_functions};
use crate::report::{self, counted};
use crate::text::duration;

fn tree(export: &mut Export<'_>) -> Result<CallTree> {
    let mut tree = export.call_tree()?;
    if tree.time_unit().is_none() && !has_instructions(&tree) {
        bail!(report::NO_LOCAL_TIMESTAMPS);
    }
    let patterns = &export.args.stacks.function;
    if let Some(chosen) = chosen_functions(patterns, tree.functions())? {
        tree.keep_calls_of(&chosen);
        if tree.nodes().next().is_none() {
            bail!(report::did_not_run(patterns));
        }
    }
    Ok(tree)
}

/// Exception trace has none.
fn has_instructions(tree: &CallTree) -> bool {
    tree.nodes().any(|node| node.weight().instructions > 0)
}

type Weigh = fn(Weight) -> u64;

/// The tree, weighed in time if that is asked for and there is any.
fn weighed_tree(export: &mut Export<'_>) -> Result<(CallTree, Weigh)> {
    let tree = tree(export)?;
    if let Some(unit) = tree.time_unit() {
        if export.args.stacks.weight != Some(Measure::Time) {
            let unit = if unit == TimeUnit::Nanoseconds { "nanoseconds" } else { "ticks" };
            report::note(format_args!(
                "exception trace has no instructions, so stacks are weighed in {unit}"
            ));
        }
        return Ok((tree, |weight| weight.time));
    }
    if export.args.stacks.weight == Some(Measure::Time) {
        report::no_timing();
    }
    Ok((tree, |weight| weight.instructions))
}

pub(super) fn folded(export: &mut Export<'_>) -> Result<()> {
    let (tree, weigh) = weighed_tree(export)?;
    export.write(|out| write_folded(&tree, weigh, 0, out))
}

pub(super) fn flamegraph(export: &mut Export<'_>) -> Result<()> {
    let (tree, _) = weighed_tree(export)?;
    export.write(|out| write_flamegraph(&tree, out))
}

pub(super) fn firefox(export: &mut Export<'_>) -> Result<()> {
    let tree = tree(export)?;
    if tree.time_unit().is_some() && !has_instructions(&tree) {
        bail!("this format counts instructions, and exception trace has none; export perfetto or flamegraph");
    }
    export.write(|out| write_firefox(&tree, out))
}

pub(super) fn pprof(export: &mut Export<'_>) -> Result<()> {
    let tree = tree(export)?;
    export.write(|out| write_pprof(&tree, out))
}

pub(super) fn perfetto(export: &mut Export<'_>) -> Result<()> {
    let (args, mut limits) = (&export.args.stacks, TimelineLimits::default());
    limits.slices = args.max_slices.unwrap_or(limits.slices);
    limits.depth = args.depth.map_or(limits.depth, usize::from);
    let mut written = TimelineReport::default();
    export.decode(|recording, destination| {
        let mut calls = Calls::new(recording, args.frames.options(true));
        if let Some(chosen) = chosen_functions(&args.function, calls.functions())? {
            calls.keep_calls_of(&chosen);
        }
        if !calls.has_instructions() && calls.time_unit().is_none() && calls.functions().len() > 1 {
            bail!(report::NO_LOCAL_TIMESTAMPS);
        }
        written = destination.write(|out| write_perfetto(&calls, limits, out))?;
        Ok(written.summary.clone())
    })?;
    if !args.function.is_empty() && written.slices + written.too_short == 0 {
        bail!(report::did_not_run(&args.function));
    }

    match written.time_unit {
        Some(TimeUnit::Nanoseconds) => {}
        Some(_) => report::note(
            "the trace's clock has no known rate, so each tick is shown as a nanosecond; \
             for a raw trace or a snapshot, give --clock HZ",
        ),
        None => {
            report::note("the trace has no timing, so each instruction of a thread is shown as a nanosecond")
        }
    }
    if written.too_short > 0 {
        report::note(format_args!(
            "kept {}, and dropped {} shorter than {}; for more, zoom in with --time or raise --max-slices",
            counted(written.slices, "call"),
            written.too_short,
            written.time_unit.map_or_else(
                || counted(written.shortest, "instruction"),
                |unit| duration(unit, written.shortest)
            ),
        ));
    }
    if written.too_deep > 0 {
        report::note(format_args!(
            "dropped {} deeper than {}",
            counted(written.too_deep, "call"),
            counted(limits.depth as u64, "frame")
        ));
    }
    if written.unmarked > 0 {
        report::note(format_args!(
            "the last {} gaps and ptwrites are not marked; raise --max-slices",
            written.unmarked
        ));
    }
    Ok(())
}
