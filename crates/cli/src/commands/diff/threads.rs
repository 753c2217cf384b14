//! Where the threads of two recordings part.

use std::io::{self, Write};

use indicatif::HumanCount;
use serde_json::Value;
use unspool::TimeUnit;
use unspool::analysis::{FlowDiff, FlowOutcome, SourceTexts, ThreadDiff, ThreadSide};

use super::Args;
use crate::text::table::{self, Cell};
use crate::text::{self, place_cells, stack};

const SIDES: [&str; 2] = ["a", "b"];

/// `divergences` and `threads`, which are null if flow was not compared.
pub(super) fn cells(flow: Option<&FlowDiff>, texts: &mut SourceTexts) -> [Cell; 2] {
    let mut list = |name, only_divergences: bool| {
        let threads =
            flow.map(|flow| flow.threads.iter().filter(|it| it.outcome.is_divergence() || !only_divergences));
        Cell::json(
            name,
            threads.map(|threads| Value::from_iter(threads.map(|it| object(it, only_divergences, texts)))),
        )
    };
    [list("divergences", true), list("threads", false)]
}

fn object(thread: &ThreadDiff, with_place: bool, texts: &mut SourceTexts) -> Value {
    let mut side = |side: &ThreadSide| {
        let name = side.thread_name.as_deref();
        let mut cells = vec![
            Cell::json("pid", side.thread.map(|thread| thread.pid)),
            Cell::json("tid", side.thread.map(|thread| thread.tid)),
            Cell::json("comm", side.thread.and(name)),
            Cell::json("stream", name.filter(|_| side.thread.is_none())),
            Cell::json("instructions", side.instructions),
            Cell::json("left_out", side.left_out),
        ];
        if with_place {
            let source = side.frames.first().and_then(|frame| frame.source.as_ref());
            cells.extend([
                Cell::json("time", side.time),
                Cell::json("file", source.map(|source| &*source.file)),
                Cell::json("line", source.map(|source| source.line)),
                Cell::json("text", source.and_then(|source| texts.line(source))),
                Cell::json("frames", stack::json(&side.frames)),
                Cell::json("next", side.next.as_ref().map(|next| table::object(place_cells(next)))),
            ]);
        } else {
            cells.push(Cell::json("has_gap", side.has_gap));
        }
        table::object(cells)
    };
    let cells = vec![
        Cell::json("outcome", thread.outcome.name()),
        Cell::json("common_instructions", thread.common_instructions),
        Cell::json("a", thread.a.as_ref().map(&mut side)),
        Cell::json("b", thread.b.as_ref().map(&mut side)),
    ];
    table::object(cells).into()
}

/// The divergences come first, and the threads that are the same last.
pub(super) fn write_text(
    args: &Args,
    flow: &FlowDiff,
    units: [TimeUnit; 2],
    texts: &mut SourceTexts,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut threads: Vec<_> = flow.threads.iter().collect();
    threads.sort_by_key(|it| (!it.outcome.is_divergence(), it.outcome == FlowOutcome::Same));
    let shown = table::shown_rows(threads.len(), args.top());
    let mut needs_space = true;
    for thread in &threads[..shown] {
        if std::mem::replace(&mut needs_space, thread.outcome.is_divergence()) {
            writeln!(out)?;
        }
        writeln!(out, "{}", sentence(thread))?;
        if let (true, Some(a), Some(b)) = (thread.outcome.is_divergence(), &thread.a, &thread.b) {
            write_divergence(args, [a, b], units, texts, out)?;
        }
    }
    table::write_omitted(threads.len() - shown, out)
}

fn sentence(thread: &ThreadDiff) -> String {
    let sides =
        || SIDES.into_iter().zip([&thread.a, &thread.b]).filter_map(|(name, it)| Some((name, it.as_ref()?)));
    let name = sides().next_back().and_then(|(_, side)| side.thread_name.as_deref()).unwrap_or("The trace");
    let ids: Vec<_> =
        sides().filter_map(|(name, it)| Some(format!("{} in {name}", it.thread?.tid))).collect();
    let who = if ids.is_empty() { name.into() } else { format!("Thread {name} ({})", ids.join(", ")) };
    let common = thread.common_instructions;
    let count = format!("{} instruction{}", HumanCount(common), if common == 1 { "" } else { "s" });
    match thread.outcome {
        FlowOutcome::Same if sides().all(|(_, side)| side.left_out == 0) => {
            format!("{who} ran the same {count} in both.")
        }
        FlowOutcome::Same => {
            let more: Vec<_> =
                sides().map(|(name, side)| format!("{} in {name}", HumanCount(side.left_out))).collect();
            format!("{who} ran the same {count} in both; another {} are not compared.", more.join(" and "))
        }
        FlowOutcome::Gap => {
            let names: Vec<_> = sides().filter(|(_, side)| side.has_gap).map(|(name, _)| name).collect();
            format!(
                "{who} ran the same {count} up to a gap in {}, and is not compared further.",
                names.join(" and ")
            )
        }
        FlowOutcome::Unpaired => {
            format!("{who} has no partner in {}.", SIDES[usize::from(thread.a.is_some())])
        }
        _ if common == 0 => format!("{who} begins in different places:"),
        _ => format!("{who} parts after {count}:"),
    }
}

fn write_divergence(
    args: &Args,
    sides: [&ThreadSide; 2],
    units: [TimeUnit; 2],
    texts: &mut SourceTexts,
    out: &mut dyn Write,
) -> io::Result<()> {
    // The same instructions have run, so one stack stands for both.
    let frames = &sides[1].frames;
    stack::write_text(frames, args.names, out)?;
    if let Some(text) = frames.first().and_then(|frame| texts.line(frame.source.as_ref()?)) {
        writeln!(out, "  The line is: {}", text.trim_start())?;
    }
    for ((name, side), unit) in SIDES.into_iter().zip(sides).zip(units) {
        write!(out, "  {name}")?;
        if let Some(time) = side.time {
            let mut text = b", from ".to_vec();
            text::time(&mut text, unit, time);
            out.write_all(&text)?;
            write!(out, ",")?;
        }
        let Some(next) = &side.next else {
            writeln!(out, " ends there")?;
            continue;
        };
        write!(out, " goes on to {next}")?;
        if let Some(source) = &next.source {
            write!(out, " at {}:{}", source.file, source.line)?;
            texts.line(source).map_or(Ok(()), |text| write!(out, ": {}", text.trim_start()))?;
        }
        writeln!(out)?;
    }
    Ok(())
}
