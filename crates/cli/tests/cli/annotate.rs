//! `annotate`, and sources that have moved.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::harness::{objects, printed, run_in, sample};

/// The samples' source is `./samples/requests.c`, and commands run in a sample's directory.
const MAP: &str = "--source-map samples=..";

fn function(name: &str, arguments: &str) -> Value {
    let report: Value =
        serde_json::from_str(&printed(name, &format!("annotate {arguments} {MAP} --format json"))).unwrap();
    report["functions"][0].clone()
}

#[test]
fn counts_and_text_are_those_of_the_listing() {
    for name in ["x86-64", "aarch64"] {
        let mut listed = BTreeMap::new();
        for row in
            objects(&printed(name, "insns --format jsonl")).iter().filter(|row| row["symbol"] == "find_item")
        {
            listed.entry(row["symbol_offset"].as_u64()).or_insert((row["text"].clone(), 0)).1 += 1;
        }
        assert!(listed.values().any(|(text, _)| text.as_str().unwrap().ends_with(" <rebuild_index>")));
        let function = function(name, "--function find_item");
        let rows = function["instructions"].as_array().unwrap().iter().filter(|row| row["count"] != 0);
        let rows = rows.map(|row| {
            (row["symbol_offset"].as_u64(), (row["text"].clone(), row["count"].as_u64().unwrap()))
        });
        assert_eq!(BTreeMap::from_iter(rows), listed);
        let line = function["lines"].as_array().unwrap().iter().find(|line| line["line"] == 116).unwrap();
        assert_eq!(
            (line["count"].as_u64(), line["text"].as_str()),
            (Some(1), Some("        rebuild_index();"))
        );
    }
}

#[test]
fn an_inlined_function_is_shown_in_its_host_with_its_loop() {
    let arguments = format!("annotate perf.data --symfs symfs --function find_smallest {MAP}");
    let (text, note) = run_in(&sample("x86-64"), &arguments, 0);
    assert!(text.starts_with("selection_sort (requests): 51,816 instructions"), "{text}");
    // 101 items, so the inner loop runs 100 + 99 + ... + 1 times.
    assert!(text.contains("; loop: 100 entries, 5,050 iterations, 50.5 trips on average"), "{text}");
    assert!(text.contains("; taken 4,950 of 5,050") && text.contains(" never "), "{text}");
    assert!(note.contains("find_smallest ran only inlined"), "{note}");
}

#[test]
fn a_selection_counts_only_its_own_instructions() {
    let function = function("x86-64", "--function find_item --time 6222.051861798..6222.051871356");
    let listed =
        printed("x86-64", "insns --time 6222.051861798..6222.051871356").matches(" find_item+").count();
    assert!(listed < 200 && function["self_instructions"] == listed, "{listed}: {function}");
}

#[test]
fn a_source_that_is_not_here_is_named_with_the_remedy() {
    let directory = sample("x86-64");
    let (text, note) = run_in(&directory, "annotate perf.data --symfs symfs --function find_item", 0);
    assert!(text.contains("requests.c:116\n") && text.contains("<rebuild_index>"), "{text}");
    assert!(note.contains("./samples/requests.c is not here") && note.contains("--source-map"), "{note}");
    let (_, error) = run_in(&directory, "annotate perf.data --function main --source-map samples", 2);
    assert!(error.contains("FROM=TO"), "{error}");
}

#[test]
fn lcov_names_sources_where_they_are_now() {
    let plain = printed("x86-64", "export --format lcov -o -");
    let moved = printed("x86-64", &format!("export --format lcov -o - {MAP}"));
    assert_eq!(moved, plain.replace("SF:./samples/requests.c", "SF:../requests.c"));
    assert_ne!(moved, plain);
    run_in(&sample("x86-64"), &format!("export perf.data --format folded -o - {MAP}"), 2);
}
