//! The real tools read our files, and show figures that follow from the programs' source.

use std::fs;

use unspool_testkit::tracegen::Machine;

use crate::export::support::{Case, messages};
use crate::harness::{UNSPOOL, output_of, repository};

/// Under Debian's name `perf2bolt-19`, the program takes itself for `llvm-bolt`.
const PERF2BOLT: &str = "/usr/lib/llvm-19/bin/perf2bolt";

/// A program, and how often its `main` calls a function.
struct Known {
    machine: Machine,
    case: Case,
    callee: &'static str,
    calls: u64,
}

/// Exports the sample, and two recordings together of a PIE that loaded at different addresses.
fn exported(name: &str) -> impl Iterator<Item = Known> {
    Machine::ALL.into_iter().flat_map(move |machine| {
        let (sample, words) = (Case::sample(machine), Case::words(machine, &["-O1"]));
        messages(sample.export().args(["-o", name]), 0);
        words.trace(machine, "again", "2");
        let share = messages(words.export().args(["again/perf.data", "-o", name, "--binary", "words"]), 0);
        assert!(share.contains("words ran") && !share.contains("100.0%"), "{share}");
        [
            Known { machine, case: sample, callee: "serve_request", calls: 40 },
            Known { machine, case: words, callee: "classify", calls: 2 * 26 },
        ]
    })
}

#[test]
#[ignore = "needs lcov"]
fn genhtml() {
    for machine in Machine::ALL {
        let case = Case::sample(machine);
        messages(case.export().args(["-o", "a.info"]), 0);
        let mut genhtml = case.tool("genhtml");
        genhtml.current_dir(repository()).arg("--branch-coverage").arg(case.path("a.info"));
        let report = output_of(genhtml.arg("-o").arg(case.path("html")));
        assert!(report.contains("(15 of 15 functions)") && report.contains(" branches)"), "{report}");

        let page = fs::read_to_string(case.path("html/samples/requests.c.gcov.html")).unwrap();
        let line = |text| page.lines().find(|line| line.contains(text)).unwrap();
        assert!(line("507 full").contains(" 0 : "), "{}", line("507 full"));
        assert!(line("serve_request(script").contains(" 40 : "));
    }
}

#[test]
#[ignore = "needs bolt-19 and tracegen"]
fn perf2bolt() {
    for Known { case, callee, calls, .. } in exported("a.bolt") {
        let log =
            output_of(case.tool(PERF2BOLT).arg(&case.binary).args(["-pa", "-p", "a.bolt", "-o", "a.fdata"]));
        let profile = fs::read_to_string(case.path("a.fdata")).unwrap();
        // Each line is: 1 FUNCTION OFFSET 1 FUNCTION OFFSET MISPREDICTED COUNT.
        let edges: Vec<Vec<_>> = profile.lines().map(|line| line.split(' ').collect()).collect();
        let entries = |name: &str| {
            let inward =
                edges.iter().filter(|edge| edge[4].split('/').next() == Some(name) && edge[5] == "0");
            inward.map(|edge| edge[7].parse::<u64>().unwrap()).sum::<u64>()
        };
        assert_eq!(entries(callee), calls, "{profile}");
        if callee == "classify" {
            assert_eq!([entries("main"), entries("compare"), entries("never_called")], [2, 14, 0]);
        } else {
            // Only here, since BOLT cannot follow the stubs and start-up code of a C library.
            assert!(log.contains("mismatching disassembled function contents: 0 "), "{log}");
            // Both ways of `if (parse_request(...))`, and the returns from the handlers into a new block.
            let within = edges.iter().filter(|edge| edge[1] == "serve_request/1" && edge[4] == edge[1]);
            assert_eq!(within.map(|edge| edge[7]).collect::<Vec<_>>(), ["39", "1", "39", "1"]);
        }
    }
}

#[test]
#[ignore = "needs llvm-14, llvm-19 and tracegen"]
fn llvm_profgen() {
    for Known { machine, case, callee, calls } in exported("a.profgen") {
        // Version 14 knows only x86.
        for version in [14, 19].into_iter().filter(|&version| machine == Machine::X86_64 || version > 14) {
            let mut tool = case.tool(&format!("llvm-profgen-{version}"));
            tool.arg("--binary").arg(&case.binary).args(["--unsymbolized-profile", "a.profgen"]);
            output_of(tool.args(["--format", "text", "--output", "a.prof"]));
            let profile = fs::read_to_string(case.path("a.prof")).unwrap();
            // A function starts with NAME:SAMPLES:CALLS.
            let head = |name: &str| {
                profile
                    .lines()
                    .find_map(|line| line.strip_prefix(&format!("{name}:"))?.split_once(':')?.1.parse().ok())
            };
            assert_eq!(head(callee), Some(calls), "{profile}");
            assert!(profile.contains(&format!(": {calls} {callee}:{calls}\n")), "{profile}");
            assert!(callee != "classify" || head("compare") == Some(14), "{profile}");
        }
    }
}

#[test]
#[ignore = "needs autofdo and tracegen"]
fn create_gcov() {
    for Known { case, callee, calls, .. } in exported("a.autofdo") {
        let mut tool = case.tool("create_gcov");
        tool.args(["--profiler=text", "--profile", "a.autofdo", "--gcov", "a.gcov", "--gcov_version=1"]);
        output_of(tool.arg("--binary").arg(&case.binary));
        let profile = output_of(case.tool("dump_gcov").args(["--gcov_version=1", "a.gcov"]));
        let head = profile.lines().find(|line| line.starts_with(&format!("{callee} total:")));
        assert!(head.is_some_and(|head| head.ends_with(&format!(" head:{calls}"))), "{profile}");
        assert!(profile.contains(&format!(": {calls}  {callee}:{calls}\n")), "{profile}");
    }
}

#[test]
#[ignore = "needs clang-19, llvm-19 and tracegen"]
fn clang_builds_a_program_that_does_less_from_our_profile() {
    let case = Case::empty("machine");
    fs::write(case.path("machine.c"), include_str!("programs/machine.c")).unwrap();
    let build = |flags: &[&str]| {
        output_of(case.tool("clang-19").args(["-O2", "-g", "machine.c", "-o", "machine"]).args(flags));
        case.trace(Machine::X86_64, "", "1");
        let stats = output_of(case.tool(UNSPOOL).args([
            "stats",
            "perf.data",
            "--symfs",
            "symfs",
            "--format",
            "json",
        ]));
        let stats: serde_json::Value = serde_json::from_str(&stats).unwrap();
        (output_of(&mut case.tool("./machine")), stats["taken_branches"].as_u64().unwrap())
    };
    let (result, before) = build(&[]);
    messages(case.export().args(["--binary", "./machine", "-o", "a.profgen"]), 0);
    let options = ["--binary", "./machine", "--unsymbolized-profile", "a.profgen", "--output", "a.prof"];
    output_of(case.tool("llvm-profgen-19").args(options));
    fs::remove_dir_all(case.path("symfs")).unwrap();

    // The common operation is inlined, which saves its call and its return.
    let (same_result, after) = build(&["-fprofile-sample-use=a.prof"]);
    assert!(same_result == result && after + 25_000 <= before, "{before} taken branches, and then {after}");
}

#[test]
#[ignore = "needs lcov and tracegen"]
fn genhtml_reads_the_coverage_of_a_rust_program() {
    let case = Case::empty("program");
    fs::create_dir(case.path("src")).unwrap();
    let source = "fn main() {\n    let words = vec![\"a\", \"bc\"];\n    if words.concat().len() != 3 {\n        \
                  println!(\"never\");\n    }\n}\n";
    fs::write(case.path("src/main.rs"), source).unwrap();
    output_of(case.tool("rustc").args(["-g", "src/main.rs", "-o", "program"]));
    case.trace(Machine::X86_64, "", "1");
    let whole = messages(case.export().args(["--binary", "./program", "-o", "a.info"]), 0);
    assert!(whole.contains("source files are not here") && whole.contains("--include"), "{whole}");

    assert_eq!(
        messages(case.export().args(["--binary", "./program", "--include", "src", "-o", "a.info"]), 0),
        ""
    );
    let report = output_of(case.tool("genhtml").args(["--branch-coverage", "a.info", "-o", "html"]));
    assert!(report.contains("(1 of 1 function)") && report.contains("(4 of 5 lines)"), "{report}");
}
