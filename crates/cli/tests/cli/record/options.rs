//! The options that perf gets, and what stands in the way of recording.

use std::fs;

use super::support::{CS_ETM, INTEL_PT, Scene, assert_says};
use crate::harness::run;

/// TRCIDR0 with 64-bit timestamps and cycle counts, and with the first alone.
const BOTH: &str = "0x28000ea1";
const NO_CYCLES: &str = "0x28000e21";

#[test]
fn intel_pt_counts_cycles_where_it_can() {
    let scene = Scene::intel();
    assert_eq!(scene.options("-- ./requests"), "-e intel_pt/cyc=1/u -m 1M,64M");
    assert_eq!(scene.options("--no-cycles --kernel -- ./requests"), "-e intel_pt// -m 1M,64M --kcore");
    scene.set(&format!("{INTEL_PT}/caps/psb_cyc"), "0");
    assert_eq!(scene.options("--snapshot -- ./requests"), "-e intel_pt//u -m 1M,4M --snapshot=e");
    assert!(!scene.has("arguments") && !scene.has("perf.data"));
}

#[test]
fn coresight_asks_only_for_what_every_core_has() {
    let options = |ids| Scene::arm(ids).options("-- ./requests");
    assert_eq!(options([BOTH, BOTH]), "-e cs_etm/timestamp=1,cycacc=1/u -m 1M,64M");
    assert_eq!(options([BOTH, NO_CYCLES]), "-e cs_etm/timestamp=1/u -m 1M,64M");
    assert_eq!(options(["0x20000e21", BOTH]), "-e cs_etm//u -m 1M,64M");

    let scene = Scene::arm([BOTH, BOTH]);
    assert_eq!(
        scene.options("--no-cycles --kernel -- ./requests"),
        "-e cs_etm/timestamp=1/ -m 1M,64M --kcore"
    );
    fs::remove_dir_all(scene.0.path(&format!("machine/{CS_ETM}/cpu1/trcidr"))).unwrap();
    scene.set(&format!("{CS_ETM}/cpu1/mgmt/etmccer"), "0x34c01ac2");
    assert_eq!(scene.options("-- ./requests"), "-e cs_etm/timestamp=1/u -m 1M,64M");
}

#[test]
fn coresight_needs_a_sink_and_a_unit_on_each_core() {
    let scene = Scene::arm([BOTH, BOTH]);
    fs::remove_file(scene.0.path(&format!("machine/{CS_ETM}/sinks/tmc_etr0"))).unwrap();
    assert_says(&scene.record("-- ./requests", 1), &["no sink", "modprobe"]);
    scene.set("sys/devices/system/cpu/online", "0-1,3");
    assert_says(&scene.record("-- ./requests", 1), &["CPU 3 has no", "modprobe"]);
}

#[test]
fn a_machine_with_no_trace_unit_is_told_why() {
    let scene = Scene::bare();
    let cases = [("flags : fpu hypervisor", "virtual machine"), ("CPU implementer : 0x41", "modprobe")];
    for (cpuinfo, remedy) in cases {
        scene.set("proc/cpuinfo", cpuinfo);
        assert_says(&scene.record("-- ./requests", 1), &["no trace unit", remedy]);
    }
}

#[test]
fn what_is_missing_is_named() {
    let scene = Scene::intel();
    assert_says(&scene.record("-- ./absent", 1), &["no program ./absent"]);
    assert_says(&scene.record("-p 2000000000", 1), &["no process 2000000000"]);
    fs::remove_file(scene.0.path("perf")).unwrap();
    assert_says(&scene.record("-- ./requests", 1), &["no ./perf", "linux-perf"]);
    let wrong = ["--snapshot", "-p 1 -- ./requests", "--trigger-count 2 -p 1", "--duration 1s -- ./requests"];
    wrong
        .iter()
        .chain(&["--buffer-size 4096 -p 1", "--duration 5 -p 1"])
        .for_each(|it| _ = scene.record(it, 2));
}

#[test]
fn a_refusal_is_explained_by_the_users_rights() {
    let scene = Scene::intel();
    scene.become_user(1 << 30);
    scene.set("proc/sys/kernel/perf_event_paranoid", "3");
    // perf can have capabilities of its own.
    assert_says(&scene.record("-o allowed.data -- ./requests", 0), &["recorded:"]);
    scene.perf("echo 'No permission' >&2; exit 255");
    let remedy = "sudo sysctl kernel.perf_event_paranoid=2";
    assert_says(&scene.record("-- ./requests", 1), &["No permission", "perf_event_paranoid is 3", remedy]);
    assert_says(&run(&mut scene.command("--dry-run -- ./requests"), 0).1, &["warning:", remedy]);
    scene.set("proc/sys/kernel/perf_event_paranoid", "1");
    assert_says(&scene.record("--kernel -- ./requests", 1), &["/proc/kcore", "sudo"]);
    assert_says(&scene.record("-- ./requests", 1), &["perf failed", "--dry-run"]);
}

#[test]
fn buffers_fit_the_memory_that_may_be_locked() {
    let scene = Scene::intel();
    let sizes =
        |options| scene.options(&format!("{options}-- ./requests")).split(' ').nth(3).unwrap().to_owned();
    assert_eq!([sizes("--buffer-size 200m "), sizes("--buffer-size 512KiB ")], ["1M,256M", "1M,512K"]);
    scene.set("proc/meminfo", "MemAvailable: 200000 kB");
    assert_eq!(sizes(""), "1M,16M");

    scene.become_user(8 << 20);
    assert_eq!(sizes(""), "256K,4M");
    assert_says(&scene.record("-- ./requests", 0), &["a buffer of 4M, not 16M", "`ulimit -l "]);
    scene.perf("exit 255");
    assert_says(
        &scene.record("--buffer-size 8M -- ./requests", 1),
        &["no room for a buffer of 8M", "`ulimit -l "],
    );
    scene.set("proc/sys/kernel/perf_event_paranoid", "-1");
    assert_eq!(sizes(""), "1M,16M");
}

#[test]
fn arguments_reach_perf_as_they_are() {
    let scene = Scene::intel();
    let words = ["a b", "$(touch hacked)", "-o", "'\";", ""];
    run(scene.command("-- ./requests").args(words), 0);
    let arguments = fs::read_to_string(scene.0.path("arguments")).unwrap();
    assert!(arguments.ends_with(&format!("--\n./requests\n{}\n", words.join("\n"))), "{arguments}");

    // A shell reads the same words from the line that is printed.
    let line = run(scene.command("--dry-run -- ./requests").args(words), 0).0;
    run(std::process::Command::new("/bin/sh").args(["-c", &line]).current_dir(scene.0.path("")), 0);
    let pasted = fs::read_to_string(scene.0.path("arguments")).unwrap();
    assert_eq!(pasted.split_once("--\n").unwrap().1, arguments.split_once("--\n").unwrap().1);
    assert!(!scene.has("hacked"));
}
