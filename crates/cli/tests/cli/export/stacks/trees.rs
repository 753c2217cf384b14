//! The options that make a tree of calls readable, and the fields that tie its rows together.

use super::*;

fn number(row: &Value, field: &str) -> u64 {
    row[field].as_u64().unwrap_or_else(|| panic!("no {field} in {row}"))
}

fn only_calls(case: &Case, arguments: &[&str]) -> Vec<Value> {
    calls(case, arguments).into_iter().filter(|row| row["kind"] == "call").collect()
}

#[test]
fn ids_tie_each_row_to_its_caller_and_its_call_site() {
    let source = fs::read_to_string(crate::harness::sample("requests.c")).unwrap();
    for machine in Machine::ALL {
        let case = Case::sample(machine);
        let rows = calls(&case, &["--source"]);
        let by_id: BTreeMap<_, _> = rows.iter().filter_map(|row| Some((row["id"].as_u64()?, row))).collect();
        assert!(by_id.keys().copied().eq(1..=only_calls(&case, &[]).len() as u64));
        for row in rows.iter().filter(|row| row["function"] != "_start") {
            let parent = by_id[&number(row, "parent_id")];
            assert_eq!(number(parent, "depth") + 1, number(row, "depth"));
            assert_eq!(row["entrance"] == "call", row["call_site"].is_string(), "{row}");
            if row["entrance"] == "call" {
                assert_eq!(row["call_site_symbol"], parent["function"]);
                let line = source.lines().nth(number(row, "call_site_line") as usize - 1).unwrap();
                assert!(
                    line.contains(row["function"].as_str().unwrap()) || line.contains("->handle("),
                    "{line}"
                );
            }
        }

        let branches = output_of(unspool(&case, "branches").args(["--format", "jsonl"]));
        let branches = crate::harness::objects(&branches).into_iter().filter(|row| row["kind"] == "call");
        let sites =
            by_id.values().filter(|row| row["entrance"] == "call").map(|row| row["call_site"].clone());
        assert!(sites.eq(branches.map(|row| row["from"].clone())));

        let line = crate::export::support::line_of(&source, "serve_request(script");
        let listing = output_of(unspool(&case, "calls").arg("--source"));
        assert_eq!(
            listing.matches(&format!("serve_request from ./samples/requests.c:{line} {{")).count(),
            40
        );
    }
}

#[test]
fn a_least_duration_leaves_the_same_rows_as_a_filter_would() {
    for (machine, least, wrong) in [(Machine::X86_64, "0.1us", "100"), (Machine::Aarch64, "100", "1us")] {
        let case = Case::sample(machine);
        let (mut all, long) = (calls(&case, &[]), calls(&case, &["--min-duration", least]));
        assert!(long.len() > 5 && long.len() < all.len());
        all.retain(|row| number(row, "duration") >= 100);
        assert_eq!(long, all);
        let listing = output_of(unspool(&case, "calls").args(["--min-duration", least]));
        assert_eq!(listing.lines().filter(|line| !line.ends_with('{')).count(), long.len());
        assert!(
            messages(unspool(&case, "calls").args(["--min-duration", wrong]), 2).contains("--min-duration")
        );
    }
    let case = Case::sample(Machine::X86_64);
    assert!(
        messages(unspool(&case, "calls").args(["--min-duration", "1s"]), 0)
            .contains("no call took that long")
    );
}

#[test]
fn folded_calls_add_up_to_the_calls() {
    for machine in Machine::ALL {
        let case = Case::sample(machine);
        let sums = |rows: &[Value]| {
            let mut sums = BTreeMap::<_, [u64; 4]>::new();
            for row in rows {
                let sum = sums.entry((row["function"].to_string(), number(row, "depth"))).or_default();
                sum[0] += row["count"].as_u64().unwrap_or(1);
                sum[1] += number(row, "duration");
                sum[2] += row["instructions"].as_u64().unwrap_or(0);
                sum[3] = sum[3].max(row["longest"].as_u64().unwrap_or(number(row, "duration")));
            }
            sums
        };
        let rows = calls(&case, &["--fold"]);
        assert_eq!(sums(&rows), sums(&calls(&case, &[])));
        let listing = output_of(unspool(&case, "calls").arg("--fold"));
        assert!(rows.len() < 50 && listing.contains("  serve_request x40 {\n"), "{listing}");
        assert!(listing.contains("} find_item x34 (longest "), "{listing}");
    }
}

#[test]
fn an_export_starts_at_the_chosen_function() {
    let case = Case::sample(Machine::X86_64);
    for name in ["handle_get", "append_number"] {
        let stacks = folded(&case, &["--function", name]);
        assert!(stacks.keys().all(|stack| stack.starts_with(&format!("requests;{name}"))), "{stacks:?}");
        assert_eq!(stacks.values().sum::<u64>(), function(&profile(&case, &[]), name)["total_instructions"]);
    }
    // The budget goes to the calls in it alone.
    let options = ["-o", "a.pftrace", "--function", "rebuild_index", "--max-slices"];
    assert_eq!(messages(case.export().args(options).arg("2"), 0), "");
    assert!(messages(case.export().args(options).arg("1"), 0).contains("dropped"));

    for output in ["b.svg", "b.pftrace"] {
        let said = messages(case.export().args(["-o", output, "--function", "handle_gte"]), 1);
        assert!(said.starts_with("error: no function") && said.contains("`handle_get`"), "{said}");
        let early = ["-o", output, "--function", "selection_sort", "--time", "..6222.05186"];
        assert!(
            messages(case.export().args(early), 1).contains("did not run") && !case.path(output).exists()
        );
    }
    assert!(messages(case.export().args(["-o", "a.info", "--function", "main"]), 2).contains("--function"));
}

#[test]
#[ignore = "needs tracegen, QEMU and GCC for both machines"]
fn stubs_can_be_hidden_and_addresses_are_also_given_as_in_the_file() {
    for machine in Machine::ALL {
        let case = Case::words(machine, &["-O1", "-Wl,-z,lazy"]);
        let is_stub = |row: &Value| row["function"].as_str().unwrap().ends_with("plt");
        let starts = |rows: Vec<Value>| {
            Vec::from_iter(rows.iter().map(|it| [&it["function"], &it["position"]].map(Value::clone)))
        };
        let (stubs, others): (Vec<_>, Vec<_>) = only_calls(&case, &[]).into_iter().partition(is_stub);
        assert!(!stubs.is_empty() && starts(only_calls(&case, &["--hide-plt"])) == starts(others));

        let symbols = output_of(machine.tool("nm").arg(&case.binary));
        let main =
            u64::from_str_radix(&symbols.lines().find(|line| line.ends_with(" main")).unwrap()[..16], 16)
                .unwrap();
        let listings = [("insns", ""), ("branches", "from_"), ("edges", "to_"), ("calls", "call_site_")];
        for (command, prefix) in listings {
            let rows =
                crate::harness::objects(&output_of(unspool(&case, command).args(["--format", "jsonl"])));
            let row = rows.iter().find(|row| row[format!("{prefix}symbol")] == "main").unwrap();
            let address = main + number(row, &format!("{prefix}symbol_offset"));
            assert_eq!(row[format!("{prefix}file_address")], format!("{address:#x}"));
        }
    }
}
