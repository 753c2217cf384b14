//! The orders and the views of `profile`.

use std::fs;

use serde_json::Value;
use unspool_testkit::tracegen::{Machine, output_of, tracegen};

use crate::harness::{printed, run_in, sample};

fn report(arguments: &str) -> Value {
    serde_json::from_str(&printed("x86-64", &format!("profile {arguments} --format json"))).unwrap()
}

fn column(rows: &Value, field: &str) -> Vec<u64> {
    rows.as_array().unwrap().iter().filter_map(|row| row[field].as_u64()).collect()
}

#[test]
fn rows_are_sorted_before_they_are_cut() {
    for (key, field) in [("calls", "calls"), ("total", "total_time"), ("longest", "longest")] {
        let mut all = column(&report("--top 0")["functions"], field);
        all.sort_unstable_by(|a, b| b.cmp(a));
        assert_eq!(column(&report(&format!("--sort {key} --top 3"))["functions"], field), all[..3]);
    }
    assert_eq!(report("--sort name")["functions"][0]["name"], "_start");
    assert!(column(&report("--by line --sort name")["lines"], "line").is_sorted());
    let (_, error) = run_in(&sample("x86-64"), "profile perf.data --symfs symfs --by line --sort calls", 2);
    assert!(error.contains("no `calls` to sort by"), "{error}");
}

#[test]
fn callers_and_callees_add_up_to_the_function() {
    let (row, edges) =
        (&report("--function find_item")["functions"][0], report("--function find_item --callers --callees"));
    let sum = |table: &str, field| column(&edges[table], field).iter().sum::<u64>();
    assert_eq!(
        [&row["calls"], &row["total_time"]],
        [sum("callers", "calls"), sum("callers", "total_time")].map(Value::from).each_ref()
    );
    assert_eq!(
        row["self_instructions"].as_u64().unwrap() + sum("callees", "total_instructions"),
        row["total_instructions"]
    );
    assert_eq!([&edges["callers"][0]["name"], &edges["callees"][0]["name"]], ["handle_get", "rebuild_index"]);
}

#[test]
fn lines_have_the_time_and_the_cycles_of_the_functions() {
    let (lines, functions) = (report("--by line"), report("--top 0"));
    for field in ["self_instructions", "self_time", "self_cycles"] {
        let [lines, functions] =
            [&lines["lines"], &functions["functions"]].map(|rows| column(rows, field).iter().sum::<u64>());
        assert!(lines > 0 && lines.abs_diff(functions) * 200 < functions, "{field}: {lines} and {functions}");
    }
}

#[test]
#[ignore = "needs UNSPOOL_CORPUS, GCC and QEMU"]
fn inlined_library_code_is_charged_to_the_line_that_calls_it() {
    let directory = tempfile::tempdir().unwrap();
    let root = &directory.path().canonicalize().unwrap();
    fs::create_dir(root.join("vendor")).unwrap();
    let library = "static inline void spin(int n) {\n  for (volatile int i = 0; i < n; i++);\n}\n";
    let program = "#include \"vendor/spin.h\"\nstatic inline void own(void) {\n  spin(90000);\n}\nint main(void) {\n  own();\n}\n";
    fs::write(root.join("vendor/spin.h"), library).unwrap();
    fs::write(root.join("main.c"), program).unwrap();
    output_of(Machine::X86_64.tool("gcc").args(["-O2", "-g", "main.c", "-o", "main"]).current_dir(root));
    output_of(tracegen(env!("CARGO_TARGET_TMPDIR"), Machine::X86_64, root).arg("--").arg(root.join("main")));

    let hottest = |arguments: &str| {
        run_in(root, &format!("profile perf.data --symfs symfs --by line --top 1{arguments}"), 0).0
    };
    assert!(hottest(" --user-lines").contains("/vendor/spin.h:2\n"));
    assert!(hottest(" --library vendor").contains("/main.c:3\n"));
}
