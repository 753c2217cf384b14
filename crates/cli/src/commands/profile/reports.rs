//! The rows of functions, modules, lines and slow calls.

use anyhow::{Result, bail};
use unspool::analysis::{
    LineOptions, LineProfile, Profile, SlowCall, SlowestCalls, Weight, distinct_names, select_functions,
};

use super::{Args, Grouping, Report};
use crate::session::{Session, Usage};
use crate::text::costs::{Whole, label, share, slow_call, unit_cells};
use crate::text::table::Cell;
use crate::{batch, report};

pub(super) fn costs(args: &Args) -> Result<Report> {
    let mut profile = Profile::new(args.frames.options(true));
    let status = batch::decode_each(&args.inputs, |session| {
        Ok(session.with_progress(|| profile.add(&session.recording)))
    })?;
    let (whole, modules) = (Whole::of(&profile), profile.modules());
    let mut totals = unit_cells(profile.time_unit());
    totals.extend(whole.totals());
    if args.by == Grouping::Module {
        let rows = modules.iter().map(|cost| {
            let mut row = whole.weights(cost.own, cost.untraced_time, cost.total);
            row.push(Cell::text("module", "module", &*cost.module));
            row
        });
        return Ok(Report { totals, tables: vec![("modules", rows.collect())], status });
    }

    let costs = profile.functions();
    let functions: Vec<_> = costs.iter().map(|cost| cost.function.clone()).collect();
    let names = distinct_names(&functions);
    let mut wanted = match &args.function {
        Some(pattern) => select_functions(pattern, &functions).map_err(report::no_such_function)?,
        None => (0..costs.len()).collect(),
    };
    wanted.sort_unstable();
    let row = |index: usize| {
        let mut row = whole.function(&names[index], &costs[index]);
        row.push(Cell::text(
            "",
            "function",
            label(args.names, &names[index], &functions[index], modules.len() > 1),
        ));
        row
    };
    Ok(Report { totals, tables: vec![("functions", wanted.into_iter().map(row).collect())], status })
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
    let with_cycles = |weight| profile.has_cycles().then_some(weight);
    let rows = lines.iter().map(|line| {
        let source = line.source.as_ref();
        let place = source.map(|source| format!("{}:{}", source.file, source.line));
        let mut row = vec![
            Cell::json("file", source.map(|source| &*source.file)),
            Cell::json("line", source.map(|source| source.line)),
            Cell::json("module", &*line.module),
            share("self", unit, line.own, whole),
            Cell::time("self_time", "self time", unit, line.own.time),
            Cell::count("self_instructions", "self insns", line.instructions),
        ];
        row.extend(Cell::cycles("self_cycles", "self cycles", with_cycles(line.own)));
        row.push(Cell::text(
            "",
            "line",
            place.unwrap_or_else(|| format!("[no line information] {}", line.module)),
        ));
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

pub(super) fn slowest(args: &Args, pattern: &str, count: usize) -> Result<Report> {
    let [path] = &args.inputs.paths[..] else {
        bail!(Usage("--slowest points into one recording; give just one".into()));
    };
    let session = Session::open_path(path, &args.inputs.reading)?;
    let options = args.frames.options(true);
    let found =
        session.with_progress(|| SlowestCalls::find_with(&session.recording, pattern, count, options));
    let status = session.end(&found.summary, found.summary.has_flow)?;
    let names =
        distinct_names(found.functions.as_ref().map_err(|error| report::no_such_function(error.clone()))?);
    let mut totals = unit_cells(found.time_unit);
    if found.calls.is_empty() {
        bail!("no call of {pattern} was seen from start to end; `unspool calls --function` lists the others");
    }
    totals.extend([Cell::json("function", pattern), Cell::json("calls", found.call_count)]);
    let row = |call: &SlowCall| {
        let mut row = slow_call(call, found.time_unit, found.has_cycles);
        let name = &names[call.function];
        row.push(Cell::json("name", &**name));
        row.push(Cell::text("", if names.len() > 1 { "function" } else { "" }, args.names.of(name)));
        row
    };
    Ok(Report { totals, tables: vec![("slowest", found.calls.iter().map(row).collect())], status })
}
