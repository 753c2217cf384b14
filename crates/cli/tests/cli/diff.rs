//! `diff`

use std::fs;

use serde_json::Value;
use unspool::pt::TraceBuilder;
use unspool_testkit::elf::Elf;

use crate::harness::{printed, run_in, sample};

const EM_X86_64: u16 = 62;
const ET_EXEC: u16 = 2;

fn report(name: &str, arguments: &str) -> Value {
    serde_json::from_str(&printed(name, &format!("{arguments} --format json"))).unwrap()
}

#[test]
fn a_recording_does_not_differ_from_itself() {
    for name in ["x86-64", "aarch64"] {
        let (diff, profile) = (report(name, "diff perf.data"), report(name, "profile"));
        assert_eq!(diff["divergences"], Value::Array(Vec::new()));
        assert_eq!(diff["threads"][0]["outcome"], "same");
        assert_eq!(diff["threads"][0]["common_instructions"], profile["instructions"]);
        for row in profile["functions"].as_array().unwrap() {
            let change =
                diff["functions"].as_array().unwrap().iter().find(|it| it["name"] == row["name"]).unwrap();
            assert_eq!([&change["a"], &change["b"]], [row, row]);
        }
    }
}

#[test]
fn the_cause_of_the_slow_request_is_named_on_either_architecture() {
    for name in ["x86-64", "aarch64"] {
        let text = printed(name, "diff --function handle_get");
        assert!(
            text.lines().nth(1).unwrap().ends_with("find_item > rebuild_index > selection_sort."),
            "{text}"
        );
        assert!(
            text.contains("find_item calls rebuild_index once in the slowest, and never in the median."),
            "{text}"
        );

        let (diff, row) =
            (report(name, "diff --function handle_get"), report(name, "profile --function handle_get"));
        let (row, root) = (&row["functions"][0], &diff["stacks"][0]);
        assert_eq!([&diff["a"]["duration"], &diff["b"]["duration"]], [&row["median"], &row["longest"]]);
        assert_eq!([&root["a"]["total_time"], &root["b"]["total_time"]], [&row["median"], &row["longest"]]);
    }
}

#[test]
fn the_parts_of_an_inlined_call_add_up() {
    let diff = report("x86-64", "diff --function find_smallest --inlined");
    for side in ["a", "b"] {
        assert_eq!(diff["stacks"][0][side]["total_instructions"], diff[side]["instructions"]);
        assert_eq!(diff["stacks"][0][side]["calls"], 1);
    }
}

#[test]
fn a_flame_graph_is_red_where_the_slow_call_grew() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("slow.svg");
    assert_eq!(printed("x86-64", &format!("diff --function handle_get -o {}", path.display())), "");
    let picture = fs::read_to_string(path).unwrap();
    let frame = picture.split("<title>selection_sort (9,514 ns").nth(1).unwrap();
    assert!(frame.split("</g>").next().unwrap().contains("fill=\"rgb(255,"), "{frame}");
    let folded = printed("x86-64", "diff --function handle_get --format folded --weight instructions");
    assert!(folded.contains("\nhandle_get;find_item;rebuild_index;selection_sort 0 51816\n"), "{folded}");
}

#[test]
fn what_cannot_be_done_is_refused_with_the_reason() {
    let refusals = [
        ("diff perf.data", 2, "two recordings, or one with --function"),
        ("diff perf.data perf.data -o perf.data", 2, "never overwritten"),
        ("diff perf.data perf.data --weight time", 2, "--weight applies only to"),
        ("diff - -", 2, "only once"),
        ("diff perf.data --function main", 1, "fewer than two calls"),
        ("diff perf.data --function handle_gte", 1, "did you mean `handle_get`"),
        ("diff perf.data perf.data --binary other", 0, "ran no code of other"),
    ];
    for (arguments, status, reason) in refusals {
        let (_, message) = run_in(&sample("x86-64"), &format!("{arguments} --symfs symfs"), status);
        assert!(message.contains(reason), "{arguments}: {message}");
    }
}

#[test]
fn a_deep_cause_is_on_the_first_screen() {
    // `call rax; jmp rax`, and a function that either calls or returns: `jmp rax; call rax; ret`.
    let code = [0xff, 0xd0, 0xff, 0xe0, 0xff, 0xe0, 0xff, 0xd0, 0xc3];
    let elf = Elf::new(EM_X86_64, ET_EXEC)
        .code(".text", 0x100, &code)
        .function("main", 0x100, 4)
        .function("f", 0x104, 5);
    let mut trace = TraceBuilder::new();
    trace.sync(Some(0x100));
    for depth in std::iter::repeat_n(0, 60).chain([40]) {
        (0..depth).fold(trace.tip(0x104), |trace, _| trace.tip(0x106).tip(0x104));
        // The innermost call of the recursion spins.
        (0..100 * depth).fold(&mut trace, |trace, _| trace.tip(0x104));
        (0..depth).fold(trace.tip(0x108), |trace, _| trace.tip(0x108)).tip(0x102).tip(0x100);
    }
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("code"), elf.bytes()).unwrap();
    fs::write(directory.path().join("trace"), trace.build()).unwrap();
    let (text, _) = run_in(directory.path(), "diff trace --elf code --function f", 0);
    assert!(text.contains("f > ... (32 frames)\n") && text.lines().count() < 24, "{text}");
    assert!(text.lines().last().unwrap().starts_with("+4,002 "), "{text}");
}
