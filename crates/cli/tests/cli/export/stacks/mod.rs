//! Call stacks, in the exports and in the two commands that show them.

mod commands;
mod formats;
mod programs;
mod trees;
mod viewers;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::Value;
use unspool_testkit::tracegen::Machine;

use crate::export::support::{Case, messages, text};
use crate::harness::{UNSPOOL, output_of};

fn unspool(case: &Case, command: &str) -> Command {
    let mut unspool = case.tool(UNSPOOL);
    unspool.args([command, "perf.data", "--symfs", "symfs"]);
    unspool
}

fn profile(case: &Case, arguments: &[&str]) -> Value {
    serde_json::from_str(&output_of(unspool(case, "profile").args(["--format", "json"]).args(arguments)))
        .unwrap()
}

#[track_caller]
fn function<'a>(profile: &'a Value, name: &str) -> &'a Value {
    let found = profile["functions"].as_array().unwrap().iter().find(|function| function["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {profile}"))
}

fn calls(case: &Case, arguments: &[&str]) -> Vec<Value> {
    let lines = output_of(unspool(case, "calls").args(["--format", "jsonl"]).args(arguments));
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn folded(case: &Case, arguments: &[&str]) -> BTreeMap<String, u64> {
    let parse =
        |line: &str| line.rsplit_once(' ').map(|(stack, weight)| (stack.into(), weight.parse().unwrap()));
    text(case.export().args(arguments), "folded").lines().map(|line| parse(line).unwrap()).collect()
}

/// As long as `selection_sort`, whose place it takes.
const AWKWARD: &str = "a;<b>\"\n\x1b[m' 12";
const AWKWARD_AS_TEXT: &str = "a;<b>\"\\n\\u{1b}[m' 12";

fn sample_with_awkward_name() -> Case {
    let case = Case::sample(Machine::X86_64);
    let mut bytes = fs::read(&case.binary).unwrap();
    while let Some(at) = bytes.windows(AWKWARD.len()).position(|window| window == b"selection_sort") {
        bytes[at..][..AWKWARD.len()].copy_from_slice(AWKWARD.as_bytes());
    }
    fs::write(&case.binary, bytes).unwrap();
    case
}

fn corpus() -> std::path::PathBuf {
    fs::canonicalize(std::env::var_os("UNSPOOL_CORPUS").expect("UNSPOOL_CORPUS is not set")).unwrap()
}

/// A generated recording of the corpus.
fn corpus_case(name: &str) -> Case {
    let (case, generated) = (Case::empty(""), corpus().join("generated"));
    let sources = [generated.join(name).join("perf.data"), generated.join("symfs")];
    output_of(case.tool("ln").arg("-s").args(sources).arg("."));
    case
}
