//! `calls` and `profile` on the samples, whose source says what is called how often.

use super::*;

#[test]
fn the_profile_counts_the_calls_that_the_source_makes() {
    for machine in Machine::ALL {
        let case = Case::sample(machine);
        let report = profile(&case, &[]);
        let counts = ["main", "serve_request", "handle_get", "handle_put", "handle_count", "rebuild_index"]
            .map(|name| function(&report, name)["calls"].as_u64().unwrap());
        assert_eq!(counts, [1, 40, 34, 1, 4, 1]);

        let stats: Value =
            serde_json::from_str(&output_of(unspool(&case, "stats").args(["--format", "json"]))).unwrap();
        assert_eq!(function(&report, "_start")["total_instructions"], stats["instructions"]);
        for (grouping, rows) in [("function", "functions"), ("module", "modules"), ("line", "lines")] {
            let report = profile(&case, &["--by", grouping]);
            let own =
                report[rows].as_array().unwrap().iter().map(|row| row["self_instructions"].as_u64().unwrap());
            assert_eq!(own.sum::<u64>(), stats["instructions"], "{grouping}");
        }
    }
}

#[test]
fn the_text_profile_starts_with_the_function_that_took_longest() {
    let table = output_of(unspool(&Case::sample(Machine::X86_64), "profile").args(["--top", "2"]));
    let lines: Vec<_> = table.lines().collect();
    assert!(lines[0].contains("self time") && lines[1].ends_with("  selection_sort"), "{table}");
    assert!(lines.len() == 4 && lines[3].contains("--top 0"), "{table}");
}

#[test]
fn the_last_calls_are_the_end_of_the_listing() {
    let case = Case::sample(Machine::X86_64);
    let whole = output_of(&mut unspool(&case, "calls"));
    let lines: Vec<_> = whole.lines().collect();
    for count in [1, 50, lines.len() + 1] {
        let last = output_of(unspool(&case, "calls").args(["--last", &count.to_string()]));
        assert_eq!(last.lines().collect::<Vec<_>>(), lines[lines.len().saturating_sub(count)..]);
    }
}

#[test]
fn a_backtrace_gives_the_line_of_each_call() {
    let source =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/requests.c")).unwrap();
    for machine in Machine::ALL {
        let case = Case::sample(machine);
        let sort = &calls(&case, &["--function", "selection_sort", "--depth", "1"])[0];
        let middle = sort["time"].as_u64().unwrap() + sort["duration"].as_u64().unwrap() / 2;
        let at = match machine {
            Machine::X86_64 => format!("{}.{:09}", middle / 1_000_000_000, middle % 1_000_000_000),
            _ => middle.to_string(),
        };
        let report = output_of(unspool(&case, "backtrace").args(["--at", &at, "--format", "json"]));
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        let frames = report["threads"][0]["frames"].as_array().unwrap();
        assert_eq!(frames[0]["function"], "selection_sort");
        assert!(frames.iter().all(|frame| frame["file_address"] == frame["address"]), "{report}");
        for pair in frames[..3].windows(2) {
            let line = source.lines().nth(pair[1]["line"].as_u64().unwrap() as usize - 1).unwrap();
            assert!(line.contains(pair[0]["function"].as_str().unwrap()), "{line} in {report}");
        }
    }
}

#[test]
fn recordings_add_up() {
    let case = Case::sample(Machine::X86_64);
    let (once, twice) = (profile(&case, &[]), profile(&case, &["perf.data"]));
    for field in ["calls", "self_instructions", "total_time"] {
        assert_eq!(
            function(&twice, "find_item")[field],
            2 * function(&once, "find_item")[field].as_u64().unwrap()
        );
    }
    assert!(
        folded(&case, &["perf.data"]).into_values().eq(folded(&case, &[]).into_values().map(|it| 2 * it))
    );
}

#[test]
fn the_slowest_call_comes_with_the_options_that_show_it() {
    let case = Case::sample(Machine::X86_64);
    let report = profile(&case, &["--function", "handle_get", "--slowest", "2"]);
    assert_eq!((report["calls"].as_u64(), report["slowest"].as_array().unwrap().len()), (Some(34), 2));
    let slowest = &report["slowest"][0];
    let zoom: Vec<_> =
        slowest["arguments"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    assert_eq!((zoom[0], zoom[2]), ("--tid", "--time"));

    let shown = calls(&case, &zoom);
    let is_it =
        |call: &Value| call["function"] == "handle_get" && call["instructions"] == slowest["instructions"];
    assert!(shown.iter().any(is_it) && shown.iter().any(|call| call["function"] == "rebuild_index"));
    assert!(shown.len() < calls(&case, &[]).len() / 4);
}

#[test]
fn calls_are_indented_below_the_chosen_function() {
    for machine in Machine::ALL {
        let case = Case::sample(machine);
        let listing = output_of(unspool(&case, "calls").args(["--function", "rebuild_index"]));
        let lines: Vec<_> = listing.lines().collect();
        let column = lines[0].find("rebuild_index").unwrap();
        let names: Vec<_> = lines.iter().map(|line| &line[column..]).collect();
        let inner: &[&str] = match machine {
            Machine::X86_64 => &["  selection_sort"],
            // A timer interrupts the sort.
            _ => &["  selection_sort {", "    --- untraced: kernel ---", "  } selection_sort"],
        };
        assert_eq!(names, [&["rebuild_index {"], inner, &["} rebuild_index"]].concat());
        assert_eq!(calls(&case, &["--function", "serve_request", "--depth", "1"]).len(), 40);
        assert_eq!(calls(&case, &["--depth", "1"])[0]["inferred"], true);
    }
}

#[test]
fn inlined_functions_get_frames_on_request() {
    for machine in Machine::ALL {
        let case = Case::sample(machine);
        let (plain, inlined) = (folded(&case, &[]), folded(&case, &["--inlined"]));
        assert!(inlined.keys().any(|stack| stack.ends_with(";rebuild_index;selection_sort;find_smallest")));
        assert!(!plain.keys().any(|stack| stack.contains("find_smallest")));
        assert_eq!(plain.values().sum::<u64>(), inlined.values().sum::<u64>());

        // The sort calls it once for each item that was added.
        let options = ["--inlined", "--function", "find_smallest", "--slowest", "1", "--format", "json"];
        let report: serde_json::Value =
            serde_json::from_str(&output_of(unspool(&case, "profile").args(options))).unwrap();
        assert_eq!(report["calls"], 101);
    }
}

#[test]
fn with_no_timing_calls_are_weighed_in_instructions() {
    let case = Case::empty("code");
    fs::write(&case.binary, [0xff, 0xd0, 0xc3]).unwrap();
    case.write_trace("trace", |trace| trace.sync(Some(0x100)).tip(0x102).tip(0x102).tip(0x100));
    for command in [&["profile"][..], &["calls"], &["export", "-o", "out.folded", "--weight", "time"]] {
        let mut unspool = case.tool(UNSPOOL);
        assert!(
            messages(unspool.args(command).args(["trace", "--raw", "code@0x100"]), 0).contains("no timing")
        );
    }
}

#[test]
fn mistakes_are_named() {
    let case = Case::sample(Machine::X86_64);
    for command in ["calls", "profile"] {
        assert!(messages(unspool(&case, command).args(["--function", "absent"]), 1).contains("absent"));
    }
    assert!(messages(unspool(&case, "profile").args(["--slowest", "1"]), 2).contains("--function"));
    assert!(messages(case.export().args(["-o", "a.svg", "--max-slices", "9"]), 2).contains("--max-slices"));
    assert!(messages(case.export().args(["perf.data", "-o", "a.pftrace"]), 2).contains("one recording"));
}

#[test]
fn an_awkward_name_stays_text() {
    let case = sample_with_awkward_name();
    for command in ["calls", "profile"] {
        let listing = output_of(&mut unspool(&case, command));
        assert!(listing.contains(AWKWARD_AS_TEXT) && !listing.contains('\x1b'), "{listing}");
    }
    assert_eq!(function(&profile(&case, &[]), AWKWARD_AS_TEXT)["calls"], 1);
    assert!(calls(&case, &[]).iter().any(|call| call["function"] == AWKWARD_AS_TEXT));
}
