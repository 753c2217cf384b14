//! lcov and drcov. The figures follow from the sample's source.

use std::fs;

use unspool::coresight::{Config, etm4};
use unspool::{Options, Recording};
use unspool_testkit::tracegen::Machine;

use crate::export::support::{Case, Lcov, line_of, messages, text};
use crate::harness::{UNSPOOL, output_of};

const SOURCE: &str = include_str!("../../../../../samples/requests.c");

fn lcov(command: &mut std::process::Command) -> Lcov {
    Lcov::parse(&text(command, "lcov"), "requests.c")
}

fn replace(case: &Case, old: &[u8], new: &[u8]) {
    let mut bytes = fs::read(&case.binary).unwrap();
    while let Some(at) = bytes.windows(old.len()).position(|window| window == old) {
        bytes[at..][..old.len()].copy_from_slice(new);
    }
    fs::write(&case.binary, bytes).unwrap();
}

#[test]
fn lines_functions_and_branches_are_counted() {
    for machine in Machine::ALL {
        let lcov = lcov(&mut Case::sample(machine).export());
        let calls = ["main", "serve_request", "handle_get", "handle_put", "handle_count"]
            .map(|name| lcov.calls[name]);
        assert_eq!(calls, [1, 40, 34, 1, 4]);
        let count = |text| lcov.lines[&line_of(SOURCE, text)];
        assert_eq!(
            ["507 full", "400 bad request", "404 no such", "serve_request(script"].map(count),
            [0, 1, 3, 40]
        );
        // Inlined into two functions.
        assert_eq!(count("item_count++"), 101);
        assert_eq!(count("by_id[i]->id < by_id[smallest]"), 101 * 100 / 2);
        assert!(!lcov.lines.contains_key(&line_of(SOURCE, "Quadratic")));

        let mut ways = lcov.branches[&line_of(SOURCE, "if (index_is_stale)")].clone();
        ways.sort();
        assert_eq!(ways, [Some(1), Some(33)]);
    }
}

#[test]
fn what_never_ran_is_listed_too() {
    let case = Case::sample(Machine::X86_64);
    let whole = lcov(&mut case.export());
    // From the entry point into `main`, and on to the first loop's first turn.
    let entry = u64::from_le_bytes(fs::read(&case.binary).unwrap()[24..32].try_into().unwrap());
    case.write_trace("start.pt", |trace| trace.sync(Some(entry)).tnt("T"));
    let start = lcov(case.command().args(["start.pt", "--elf"]).arg(&case.binary));

    assert!(start.lines.keys().eq(whole.lines.keys()) && start.calls.keys().eq(whole.calls.keys()));
    assert_eq!((start.calls["main"], start.calls["serve_request"]), (1, 0));
    let sizes =
        |lcov: &Lcov| lcov.branches.iter().map(|(&line, ways)| (line, ways.len())).collect::<Vec<_>>();
    assert_eq!(sizes(&start), sizes(&whole));
    assert_eq!(start.branches[&line_of(SOURCE, "if (index_is_stale)")], [None, None]);
}

#[test]
fn recordings_add_up_even_of_two_machines() {
    let (x86, arm) = (Case::sample(Machine::X86_64), Case::sample(Machine::Aarch64));
    let (once, twice) = (lcov(&mut x86.export()), lcov(x86.export().arg("perf.data")));
    assert!(once.lines.values().map(|count| 2 * count).eq(twice.lines.values().copied()));
    assert_eq!(twice.branches.values().flatten().count(), once.branches.values().flatten().count());

    // The build id finds the other program, which was recorded under the same name.
    let recording = Recording::open(arm.path("perf.data"), &Options::default()).unwrap();
    let build_id = recording.modules().find_map(|module| module.build_id()).unwrap();
    let entry = x86.path(&format!("cache/.build-id/{}/{}", &build_id[..2], &build_id[2..]));
    fs::create_dir_all(&entry).unwrap();
    fs::copy(&arm.binary, entry.join("elf")).unwrap();
    let both = || {
        let mut command = x86.export();
        command.arg(arm.path("perf.data")).args(["--buildid-dir", "cache"]);
        command
    };
    assert_eq!(lcov(&mut both()).calls["serve_request"], 80);
    assert_eq!(lcov(both().arg("--binary").arg(&arm.binary)), lcov(&mut arm.export()));
    assert!(messages(both().args(["-o", "a.info"]), 0).contains("1 of 1 source files are not here"));
    assert!(messages(both().args(["-o", "a.bolt"]), 2).contains("a profile is of one binary"));
}

#[test]
fn sources_are_chosen_by_directory_or_glob() {
    let case = Case::sample(Machine::X86_64);
    let whole = text(&mut case.export(), "lcov");
    let absolute = case.path("").canonicalize().unwrap().join("samples");
    for pattern in [".", "samples/", "*.c", "*/samples", "src/../samples/req*", absolute.to_str().unwrap()] {
        assert_eq!(text(case.export().args(["--include", "other", "--include", pattern]), "lcov"), whole);
        let said = messages(case.export().args(["-o", "a.info", "--include", ".", "--exclude", pattern]), 1);
        assert!(said.contains("leave no source file") && said.contains("samples/requests.c"), "{said}");
    }
    for pattern in ["sample", "requests.c", "*.h", "/samples"] {
        assert_eq!(text(case.export().args(["--exclude", pattern]), "lcov"), whole);
        messages(case.export().args(["-o", "a.info", "--include", pattern]), 1);
    }
    assert!(messages(case.export().args(["-o", "a.info", "--include", "[a"]), 2).contains("no glob"));
    assert!(messages(case.export().args(["-o", "a.drcov", "--include", "."]), 2).contains("--include"));
}

#[test]
fn odd_names_stay_text() {
    let case = Case::sample(Machine::X86_64);
    replace(&case, b"serve_request", b"a,b\n<i>\x1b[1m;\"");
    replace(&case, b"requests.c", b"a\nDA:1,1.c");
    let text = text(&mut case.export(), "lcov");
    assert!(!text.contains('\x1b'));
    let lcov = Lcov::parse(&text, r"a\nDA:1,1.c");
    assert_eq!((lcov.calls[r#"a\u{2c}b\n<i>\u{1b}[1m;""#], lcov.lines.get(&1)), (40, None));
}

#[test]
fn lcov_needs_source_lines() {
    let case = Case::sample(Machine::X86_64);
    replace(&case, b".debug_", b".other_");
    assert!(messages(case.export().args(["-o", "a.info"]), 1).contains("build with -g"));
    messages(case.export().args(["-o", "a.drcov"]), 0);
}

#[test]
fn drcov_holds_the_instructions_that_ran() {
    for machine in Machine::ALL {
        let case = Case::sample(machine);
        messages(case.export().args(["perf.data", "-o", "a.drcov"]), 0);
        let log = drcov::from_file(case.path("a.drcov")).unwrap();
        let [module] = &log.modules[..] else { panic!("{:?}", log.modules) };
        assert_eq!((&*module.path, module.base), ("/opt/sample/requests", 0x40_0000));
        let block = |it: &drcov::BasicBlock| (module.base + u64::from(it.start), u64::from(it.size));
        let mut found: Vec<_> =
            log.basic_blocks.iter().map(block).flat_map(|(start, size)| start..start + size).collect();

        let mut insns = case.tool(UNSPOOL);
        let ranges = output_of(insns.args(["insns", "perf.data", "--symfs", "symfs", "--format", "ranges"]));
        let field = |line: &str, index| u64::from_str_radix(line.split(' ').nth(index).unwrap(), 16).unwrap();
        let mut wanted: Vec<_> = ranges.lines().flat_map(|line| field(line, 0)..field(line, 1)).collect();
        for bytes in [&mut found, &mut wanted] {
            bytes.sort_unstable();
            bytes.dedup();
        }
        assert_eq!(found, wanted);
        assert!(found.last().unwrap() < &module.end);
    }
}

#[test]
#[cfg(unix)]
fn drcov_keeps_an_odd_path_on_its_line() {
    let case = Case::empty("a, b\nBB Table: 0 bbs");
    fs::write(&case.binary, [0x0f, 0x05]).unwrap();
    case.write_trace("trace.pt", |trace| trace.sync(Some(0x1000)).disable(None));
    messages(case.command().args(["trace.pt", "--raw", "a, b\nBB Table: 0 bbs@0x1000", "-o", "a.drcov"]), 0);
    let log = drcov::from_file(case.path("a.drcov")).unwrap();
    assert_eq!((&*log.modules[0].path, log.basic_blocks.len()), (r"a, b\nBB Table: 0 bbs", 1));
}

#[test]
#[ignore = "needs llvm-19 and binutils-aarch64-linux-gnu"]
fn branches_are_found_in_mixed_a32_and_t32_code() {
    const MIXED: &str = include_str!("programs/mixed.s");
    let case = Case::empty("mixed");
    fs::write(case.path("mixed.s"), MIXED).unwrap();
    output_of(case.tool("llvm-mc-19").args([
        "-triple=armv7-eabi",
        "-g",
        "-filetype=obj",
        "mixed.s",
        "-o",
        "mixed.o",
    ]));
    output_of(case.tool("aarch64-linux-gnu-ld").args([
        "-marmelf",
        "-Ttext=0x8000",
        "mixed.o",
        "-o",
        "mixed",
    ]));
    let mut trace = etm4::TraceBuilder::new(&Config::preset("cortex-a53").unwrap());
    fs::write(case.path("trace"), trace.in_state(0, false).start(0x8000).atoms("NE").address(0x9000).build())
        .unwrap();

    let lcov = Lcov::parse(
        &text(case.command().args(["trace", "--core", "cortex-a53", "--elf", "mixed"]), "lcov"),
        "mixed.s",
    );
    let wanted = [("bxeq", [Some(1), Some(0)]), ("cbz", [None; 2]), ("popeq", [None; 2])];
    assert_eq!(lcov.branches, wanted.map(|(text, ways)| (line_of(MIXED, text), ways.to_vec())).into());
    assert_eq!((lcov.calls["_start"], lcov.calls["idle"]), (1, 0));
}
