//! How a recording ends, where it goes, and what is said of it.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use unspool_testkit::perf::{PerfFile, Setup};

use super::support::{Scene, UNTIL_INTERRUPTED, assert_says};
use crate::harness::{output_of, run, stderr_of};

#[test]
fn it_ends_with_what_was_recorded_and_lost_and_a_command_that_works() {
    let scene = Scene::intel();
    let messages = scene.record("-- ./requests", 0);
    assert_says(
        &messages,
        &["recorded: 66,738 instructions", "with cycle counts, to perf.data\nlost: nothing\n"],
    );
    let next = messages.lines().last().unwrap().strip_prefix("next: unspool ").unwrap();
    assert_says(&output_of(&mut scene.unspool(next)), &["selection_sort"]);

    fs::remove_dir_all(scene.0.path("cache")).unwrap();
    assert_says(&scene.record("-o blind.data -- ./requests", 1), &["missing-code in /opt/sample/requests"]);
    assert!(scene.has("blind.data"));
}

#[test]
fn a_command_that_fails_or_crashes_is_recorded() {
    let scene = Scene::intel();
    scene.perf("save; exit 7");
    assert_says(&scene.record("-- ./requests", 0), &["exited with status 7", "next: unspool profile"]);
    scene.perf("save; ulimit -c 0; kill -SEGV $$");
    assert_says(
        &scene.record("--snapshot -- ./requests", 0),
        &["killed by SIGSEGV", "next: unspool backtrace"],
    );
}

#[test]
fn a_signal_a_duration_or_the_end_of_the_process_stops_perf() {
    let scene = Scene::intel();
    scene.perf(UNTIL_INTERRUPTED);
    let own = std::process::id();
    assert_says(&scene.record(&format!("-p {own} --duration 30ms"), 0), &["recorded:"]);
    assert_says(&fs::read_to_string(scene.0.path("arguments")).unwrap(), &[&format!("-p\n{own}\n")]);

    for signal in [Some(Signal::INT), Some(Signal::TERM), None] {
        fs::remove_file(scene.0.path("started")).unwrap();
        let mut process = Command::new("/bin/sh").stdin(Stdio::piped()).spawn().unwrap();
        let recorder = scene.command(&format!("-p {}", process.id())).stderr(Stdio::piped()).spawn().unwrap();
        let deadline = Instant::now() + Duration::from_secs(120);
        while !scene.has("started") {
            assert!(Instant::now() < deadline);
            std::thread::sleep(Duration::from_millis(5));
        }
        match signal {
            Some(signal) => kill_process(Pid::from_child(&recorder), signal).unwrap(),
            None => process.kill().unwrap(),
        }
        let ended = recorder.wait_with_output().unwrap();
        assert!(ended.status.success() && stderr_of(&ended).contains("recorded:"), "{ended:?}");
        assert!(signal.is_none() || process.try_wait().unwrap().is_none());
        process.wait().unwrap();
    }
}

#[test]
fn an_earlier_recording_is_kept_and_nothing_else_is_touched() {
    let scene = Scene::intel();
    let content = |name| fs::read(scene.0.path(name)).unwrap();
    let earlier = [content("sample"), vec![0; 8]].concat();
    scene.0.write("perf.data", &earlier);
    assert_says(&scene.record("-- ./requests", 0), &["the earlier recording is now perf.data.old"]);
    assert!(content("perf.data.old") == earlier && content("perf.data") == content("sample"));

    scene.0.write("mixed/data", &earlier);
    scene.0.write("mixed/notes", "mine");
    scene.0.write("perf.data.old", "mine");
    fs::remove_file(scene.0.path("arguments")).unwrap();
    for output in ["requests", "mixed", "perf.data", "/dev/null", "-", "."] {
        assert_says(&scene.record(&format!("-o {output} -- ./requests"), 2), &["give -o"]);
    }
    assert_says(&scene.record("-o absent/a.data -- ./requests", 1), &["cannot write absent/a.data"]);
    assert!(!scene.has("arguments") && content("perf.data.old") == b"mine");
}

#[test]
fn half_a_recording_or_an_empty_one_replaces_nothing() {
    let scene = Scene::intel();
    scene.record("-- ./requests", 0);
    scene.0.write("empty", PerfFile::new(Setup::default()).to_bytes());
    let cases = [
        (r#"head -c 3000 sample >"$output"; kill -KILL $$"#, "perf failed"),
        (r#"cat empty >"$output""#, "nothing was traced"),
    ];
    for (script, message) in cases {
        scene.perf(script);
        assert_says(&scene.record("-- ./requests", 1), &[message]);
        assert!(!scene.has("perf.data.old"));
        assert!(fs::read(scene.0.path("perf.data")).unwrap() == fs::read(scene.0.path("sample")).unwrap());
    }
}

#[test]
fn a_bundle_decodes_with_nothing_else() {
    let scene = Scene::intel();
    // The third takes the place of a directory.
    for _ in 0..3 {
        assert_says(&scene.record("--bundle -- ./requests", 0), &["lost: nothing"]);
    }
    fs::remove_dir_all(scene.0.path("cache")).unwrap();
    fs::rename(scene.0.path("perf.data"), scene.0.path("moved")).unwrap();
    assert_says(&run(&mut scene.unspool("profile moved --strict"), 0).0, &["selection_sort"]);
}
