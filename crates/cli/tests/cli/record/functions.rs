//! `--function` and `--trigger`, which find functions before the program runs.

use std::fs;
use std::process::Command;

use super::support::{INTEL_PT, Scene, UNTIL_INTERRUPTED, assert_says};
use crate::harness::{output_of, run, sample};

#[test]
fn a_filter_names_the_functions_place_in_its_file() {
    let scene = Scene::intel();
    let path = scene.0.path("requests").canonicalize().unwrap();
    let binary = unspool::symbols::Binary::open_elf(&path).unwrap();
    let range = |name| {
        let symbol = binary.symbols().find(|symbol| symbol.name == name).unwrap();
        let offset = binary.address_of(symbol.start).unwrap() - 0x40_0000;
        format!("filter {offset:#x}/{:#x}@{}", symbol.size, path.display())
    };
    let both = format!("--filter '{},{}' -m", range("handle_get"), range("main"));
    assert_says(&scene.options("--function main --function handle_g* -- ./requests"), &[&both]);

    let too_many = scene.record("--function handle_* -- ./requests", 1);
    assert_says(&too_many, &["takes 3 address filters", "has 2", "`handle_put`"]);
    fs::remove_file(scene.0.path(&format!("machine/{INTEL_PT}/nr_addr_filters"))).unwrap();
    assert_says(&scene.record("--function main -- ./requests", 1), &["no address filters", "unspool calls"]);
}

#[test]
fn coresight_has_filters_too_and_no_filter_can_quote_a_path() {
    let scene = Scene::arm(["0x28000ea1"; 2]);
    let program = fs::read(sample("aarch64/symfs/opt/sample/requests")).unwrap();
    scene.program("arm", &program);
    assert_eq!(scene.options("--function handle_* -- ./arm").matches("filter 0x").count(), 3);
    scene.program("a,b", &program);
    assert_says(&scene.record("--function main -- ./a,b", 1), &["cannot name", "no space or comma"]);
}

/// With `./calls`, whose two threads call `step` five times each, and which then calls `qsort` and leaves a file.
fn with_program() -> Scene {
    let scene = Scene::intel();
    scene
        .set("sys/devices/system/cpu/online", &fs::read_to_string("/sys/devices/system/cpu/online").unwrap());
    scene.perf(UNTIL_INTERRUPTED);
    scene.0.write("calls.c", include_str!("calls.c"));
    output_of(
        Command::new("gcc").args(["-O1", "-pthread", "calls.c", "-o", "calls"]).current_dir(scene.0.path("")),
    );
    scene
}

#[test]
#[ignore = "needs GCC and ptrace"]
fn functions_are_found_in_libraries_with_none_of_the_program_run() {
    let scene = with_program();
    assert_says(&scene.options("--function qsort -- ./calls"), &["libc.so.6"]);
    assert_says(&scene.options("--kernel --function do_syscall_64 -- ./calls"), &["'filter do_syscall_64'"]);
    assert_says(&scene.record("--function stepp -- ./calls", 1), &["did you mean `step`"]);
    assert_says(
        &scene.record("--trigger no_such_thing_at_all -- ./calls", 1),
        &["neither stripped nor inlined"],
    );
    assert_says(
        &scene.record("--trigger [sw][to]*[pk] -- ./calls", 1),
        &["one function", "`step`", "`work`"],
    );
    assert_says(
        &run(&mut scene.command("--dry-run --trigger step -- ./calls"), 0).0,
        &["--snapshot=e", "-p PID"],
    );
    scene.perf("exit 255");
    assert_says(&scene.record("--trigger step -- ./calls", 1), &["perf failed"]);
    assert!(!scene.has("ended"));
}

#[test]
#[ignore = "needs GCC, ptrace and hardware breakpoints"]
fn a_trigger_counts_the_calls_of_all_threads_and_lets_the_program_end() {
    let scene = with_program();
    let cases = [
        ("step --trigger-count 10", "trigger: call 10 of step, in thread"),
        ("step --trigger-count 11", "step had 10 calls and not 11"),
        ("qsort", "trigger: call 1 of qsort"),
    ];
    for (trigger, message) in cases {
        let messages = scene.record(&format!("--trigger {trigger} -- ./calls"), 0);
        assert!(messages.contains(message) && !messages.contains("overwrote"), "{messages}");
        fs::remove_file(scene.0.path("ended")).unwrap();
    }
}
