//! The rows of functions, modules, lines and slow calls.

use std::process::ExitCode;

use anyhow::{Result, bail};
use unspool::analysis::{
    LineCost, LineOptions, LineProfile, ModuleCost, Profile, SlowCall, SlowestCalls, Weight, distinct_names,
    select_functions,
};

use super::dwt::{Row, Sums};
use super::{Args, Grouping, Report};
use crate::session::{Session, Usage};
use crate::text::costs::{Whole, has_modules, label, share, slow_call, unit_cells};
use crate::text::table::Cell;
use crate::{batch, report};

pub(super) fn costs(args: &Args) -> Result<Report> {
    let mut profile = Profile::new(args.stack_options());
    let status = batch::decode_each(&args.inputs, |session| {
        Ok(session.with_progress(|| profile.add(&session.recording)))
    })?;
    costs_of(args, &profile, status)
}

pub(super) fn costs_of(args: &Args, profile: &Profile, status: ExitCode) -> Result<Report> {
    let (whole, modules) = (Whole::of(profile), profile.modules());
    let dwt = (!profile.has_instructions()).then(|| Sums::of(profile));
    let samples = |count| (profile.samples() > 0).then(|| Cell::count("samples", "samples", count));
    let totals = dwt.as_ref().map_or_else(
        || {
            let totals = [unit_cells(profile.time_unit()), whole.totals()].concat();
            totals.into_iter().chain(samples(profile.samples())).collect()
        },
        Sums::totals,
    );
    if profile.has_cycles() && profile.time_unit().is_none() {
        report::cycles_need_clock();
    }
    if args.by == Grouping::Module {
        let name = |cost: &ModuleCost| Cell::text("module", "module", &*cost.module);
        let tables = match dwt {
            Some(sums) => {
                let rows = modules.iter().map(|cost| Row::of_module(vec![name(cost)], cost));
                sums.tables("modules", rows.collect(), args.format)
            }
            None => {
                let rows = modules.iter().map(|cost| {
                    let mut row = whole.weights(cost.own, cost.untraced_time, cost.total);
                    row.extend(samples(cost.samples).into_iter().chain([name(cost)]));
                    row
                });
                vec![("modules", rows.collect())]
            }
        };
        return Ok(Report { totals, tables, status });
    }

    let costs = profile.functions();
    let functions: Vec<_> = costs.iter().map(|cost| cost.function.clone()).collect();
    let names = distinct_names(&functions);
    let mut wanted = match &args.function {
        Some(pattern) => select_functions(pattern, &functions).map_err(report::no_such_function)?,
        None => (0..costs.len()).collect(),
    };
    wanted.sort_unstable();
    if costs.iter().any(|cost| {
        cost.samples > 0 && cost.function.module.is_empty() && &*cost.function.name == "[unknown]"
    }) {
        report::note("[unknown] stands for samples in code that is not known; give the firmware with --elf");
    }
    let has_modules = if dwt.is_some() { has_modules(&functions) } else { modules.len() > 1 };
    let label = |index: usize| {
        Cell::text("", "function", label(args.names, &names[index], &functions[index], has_modules))
    };
    let tables = match dwt {
        Some(sums) => {
            let row = |index: usize| {
                let module = Cell::json("module", &*functions[index].module);
                let names = vec![Cell::json("name", &*names[index]), module, label(index)];
                Row::of_function(names, &costs[index], profile.time_unit())
            };
            sums.tables("functions", wanted.into_iter().map(row).collect(), args.format)
        }
        None => {
            let row = |index: usize| {
                let mut row = whole.function(&names[index], &costs[index]);
                row.extend(samples(costs[index].samples).into_iter().chain([label(index)]));
                row
            };
            vec![("functions", wanted.into_iter().map(row).collect())]
        }
    };
    Ok(Report { totals, tables, status })
}

pub(super) fn lines(args: &Args) -> Result<Report> {
    let mut options = LineOptions::default();
    options.time = true;
    options.user_lines = args.wants_user_lines();
    // Debug information can name a directory in either way.
    let absolute = args.library.iter().filter_map(|directory| std::path::absolute(directory).ok());
    options.libraries = absolute.chain(args.library.clone()).collect();
    let mut profile = LineProfile::with_options(options);
    let status = batch::decode_each(&args.inputs, |session| {
        Ok(session.with_progress(|| profile.add(&session.recording)))
    })?;
    let (lines, unit) = (profile.lines(), profile.time_unit());
    let whole = lines.iter().fold(Weight::default(), |sum, line| sum + line.own);
    let samples: u64 = lines.iter().map(|line| line.samples).sum();
    if whole.instructions == 0 {
        let sums = Sums::of_samples(samples);
        let row = |line: &LineCost| {
            let names = [place_cells(line), vec![line_label(line)]].concat();
            Row { names, samples: line.samples, weights: None, calls: Vec::new() }
        };
        let tables = sums.tables("lines", lines.iter().map(row).collect(), args.format);
        return Ok(Report { totals: sums.totals(), tables, status });
    }
    let with_cycles = |weight| profile.has_cycles().then_some(weight);
    let rows = lines.iter().map(|line| {
        let mut row = place_cells(line);
        row.extend([
            share("self", unit, line.own, whole),
            Cell::time("self_time", "self time", unit, line.own.time),
            Cell::count("self_instructions", "self insns", line.instructions),
        ]);
        row.extend(Cell::cycles("self_cycles", "self cycles", with_cycles(line.own)));
        row.extend((samples > 0).then(|| Cell::count("samples", "samples", line.samples)));
        row.push(line_label(line));
        row
    });
    let mut totals = unit_cells(unit);
    totals.extend([
        Cell::json("instructions", whole.instructions),
        Cell::time("self_time", "", unit, whole.time),
    ]);
    totals.extend(Cell::cycles("cycles", "", with_cycles(whole)));
    Ok(Report { totals, tables: vec![("lines", rows.collect())], status })
}

fn place_cells(line: &LineCost) -> Vec<Cell> {
    let source = line.source.as_ref();
    vec![
        Cell::json("file", source.map(|source| &*source.file)),
        Cell::json("line", source.map(|source| source.line)),
        Cell::json("module", &*line.module),
    ]
}

fn line_label(line: &LineCost) -> Cell {
    let place = line.source.as_ref().map(|source| format!("{}:{}", source.file, source.line));
    Cell::text("", "line", place.unwrap_or_else(|| format!("[no line information] {}", line.module)))
}

pub(super) fn slowest(args: &Args, pattern: &str, count: usize) -> Result<Report> {
    let [path] = &args.inputs.paths[..] else {
        bail!(Usage("--slowest points into one recording; give just one".into()));
    };
    slowest_in(args, &Session::open_path(path, &args.inputs.reading)?, pattern, count)
}

pub(super) fn slowest_in(args: &Args, session: &Session, pattern: &str, count: usize) -> Result<Report> {
    let options = args.frames.options(true);
    let found =
        session.with_progress(|| SlowestCalls::find_with(&session.recording, pattern, count, options));
    let status = session.end(&found.summary, found.summary.has_flow)?;
    let names =
        distinct_names(found.functions.as_ref().map_err(|error| report::no_such_function(error.clone()))?);
    if found.time_unit.is_none() && !session.recording.traces_instructions() {
        bail!(report::NO_LOCAL_TIMESTAMPS);
    }
    let mut totals = unit_cells(found.time_unit);
    if found.calls.is_empty() {
        bail!("no call of {pattern} was seen from start to end; `unspool calls --function` lists the others");
    }
    totals.extend([Cell::json("function", pattern), Cell::json("calls", found.call_count)]);
    let row = |call: &SlowCall| {
        let mut row = slow_call(call, found.time_unit, found.has_cycles);
        row.retain(|cell| session.recording.traces_instructions() || !cell.counts_instructions());
        let name = &names[call.function];
        row.push(Cell::json("name", &**name));
        row.push(Cell::text("", if names.len() > 1 { "function" } else { "" }, args.names.of(name)));
        row
    };
    Ok(Report { totals, tables: vec![("slowest", found.calls.iter().map(row).collect())], status })
}
