//! What the trace of a Cortex-M means: the sample's answers, clocks, and the names of handlers and variables.

use std::collections::BTreeMap;
use std::fs;

use object::elf::{EM_ARM, ET_EXEC, SHF_ALLOC, SHF_WRITE, SHT_PROGBITS, STB_GLOBAL, STT_OBJECT};
use serde_json::Value;
use sha2::{Digest, Sha256};
use unspool::analysis::{LineOptions, LineProfile, Profile, StackOptions};
use unspool::coresight::etm4::TraceBuilder;
use unspool::coresight::{Config, Protocol};
use unspool::symbols::Binary;
use unspool::{Options, Recording, RecordingBuilder, Stream};
use unspool_testkit::elf::Elf;

use crate::harness::{objects, run_in, sample};

const ETM: &str = "etm.bin --core cortex-m7 --elf firmware.elf";
const SWO: &str = "swo.bin --protocol itm --elf firmware.elf";

fn printed(arguments: &str) -> String {
    let (stdout, stderr) = run_in(&sample("cortex-m"), &format!("{arguments} --strict"), 0);
    assert_eq!(stderr, "");
    stdout
}

fn rows(profile: &str, field: &str) -> BTreeMap<String, u64> {
    let profile: Value = serde_json::from_str(profile).unwrap();
    let rows = profile["functions"].as_array().unwrap().iter();
    rows.filter_map(|row| Some((row["name"].as_str()?.to_owned(), row[field].as_u64()?))).collect()
}

/// Runs a command on a trace and an ELF file, which it knows as `trace` and `elf`.
fn run_on(trace: &[u8], elf: Elf, arguments: &str, status: i32) -> (String, String) {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("trace"), trace).unwrap();
    fs::write(directory.path().join("elf"), elf.bytes()).unwrap();
    run_in(directory.path(), &format!("{arguments} trace --elf elf --framing unformatted"), status)
}

/// A vector table at 0x8000 in which two interrupts share a handler, and a variable at 0x2000_1010.
fn firmware() -> Elf {
    let mut vectors = [0_u32; 18];
    vectors[..4].copy_from_slice(&[0x2000_8000, 0x101, 0x111, 0x111]);
    vectors[15..].copy_from_slice(&[0x121, 0x111, 0x111]);
    Elf::new(EM_ARM, ET_EXEC)
        .code(".text", 0x100, &[0xfe, 0xe7].repeat(0x18))
        .section(".table", SHT_PROGBITS, SHF_ALLOC, 0x8000, vectors.map(u32::to_le_bytes).as_flattened())
        .section(".data", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE, 0x2000_1010, &[0; 8])
        .function("reset", 0x101, 0x10)
        .function("unexpected", 0x111, 0x10)
        .function("tick", 0x121, 0x10)
        .symbol("levels", STB_GLOBAL << 4 | STT_OBJECT, 3, 0x2000_1010, 8)
}

#[test]
fn the_sample_has_the_instructions_and_the_stacks_that_the_emulator_ran() {
    let digest = format!("{:x}", Sha256::digest(printed(&format!("insns {ETM} --format addr"))));
    assert!(fs::read_to_string(sample("README.md")).unwrap().contains(&digest));
    let calls = objects(&printed(&format!("calls {ETM} --format jsonl")));
    assert!(calls.iter().all(|call| call["ending"] != "lost"));
    let count = |task: &str, function: &str| {
        let is_it = |call: &&Value| call["task_name"] == task && call["function"] == function;
        calls.iter().filter(is_it).filter(|call| call["ending"] == "return").count()
    };
    assert_eq!([count("sensor_task", "os_sleep"), count("sensor_task", "filter")], [12, 12]);
    assert_eq!([count("logger_task", "os_sleep"), count("logger_task", "report")], [5, 4]);
}

#[test]
fn exception_trace_and_instruction_trace_agree_on_the_handlers() {
    let [swo, etm] = [SWO, ETM].map(|input| printed(&format!("profile {input} --clock 16MHz --format json")));
    for (handler, runs) in [("Timer_Handler", 54), ("SysTick_Handler", 25), ("PendSV_Handler", 43)] {
        assert_eq!([&swo, &etm].map(|profile| rows(profile, "calls")[handler]), [runs; 2]);
        // The ETM's timestamp comes after the 12 cycles that leaving takes.
        let [swo, etm] = [&swo, &etm].map(|profile| rows(profile, "longest")[handler]);
        assert!(swo.abs_diff(etm) < 1500, "{handler}: {swo} and {etm}");
    }
    let samples = rows(&swo, "samples");
    assert_eq!((samples.values().sum::<u64>(), samples["filter"]), (532, 58));
}

#[test]
fn a_span_of_time_has_its_own_samples_and_handlers() {
    let profile = printed(&format!("profile {SWO} --clock 16MHz --time 0.0024..0.00252 --format json"));
    assert_eq!(rows(&profile, "longest"), [("Timer_Handler".into(), 76_687)].into());
    // Samples are 12 us apart, and the edges of a selection lie at their timestamps.
    assert_eq!(rows(&profile, "samples").values().sum::<u64>(), 10);
    assert!(rows(&profile, "total_time")["[thread mode]"].abs_diff(120_000) <= 12_000);
}

#[test]
fn an_itm_beside_an_etm_adds_samples_and_lends_it_no_time() {
    let itm = [0x17, 0, 1, 0, 0, 0x50, 0x70, 0x0e, 15, 0x10, 0x50, 0x70, 0x01, 0x41, 0x50];
    let config = Config::preset("cortex-m33").unwrap();
    let mut streams = [Stream::new("itm", Config::new(Protocol::Itm)), Stream::new("etm", config.clone())];
    streams[0].push(itm.to_vec());
    streams[1].push(TraceBuilder::new(&config).start(0x101).atoms("EEE").build());
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, firmware().bytes()).unwrap();
    let builder = Recording::builder(&Options::default()).code(Binary::open_elf(file.path()).unwrap(), 0);
    let recording = streams.into_iter().fold(builder, RecordingBuilder::stream).build().unwrap();

    let mut options = StackOptions::default();
    options.time = true;
    let mut profile = Profile::new(options);
    assert_eq!(profile.add(&recording).gap_count(), 2);
    let costs = profile.functions();
    let costs =
        Vec::from_iter(costs.iter().map(|cost| (&*cost.function.name, cost.own.instructions, cost.samples)));
    assert_eq!((costs, profile.time_unit()), (vec![("reset", 3, 1)], None));
    let mut lines = LineOptions::default();
    lines.time = true;
    let mut lines = LineProfile::with_options(lines);
    lines.add(&recording);
    assert_eq!((lines.lines()[0].samples, lines.time_unit()), (1, None));
}

#[test]
fn a_timeline_has_a_track_named_after_each_task() {
    let timeline = printed(&format!("export {ETM} --clock 16MHz --format perfetto -o -"));
    for track in ["sensor_task (task 1)", "logger_task (task 2)", "idle_task (task 3)"] {
        assert!(timeline.contains(track), "{track}");
    }
}

#[test]
fn a_clock_makes_time_of_timestamps_or_else_of_cycle_counts() {
    let config = Config::preset("cortex-m33").unwrap();
    for (has_timestamps, wanted) in [(false, 72 * 40), (true, 144 * 40)] {
        let mut trace = TraceBuilder::new(&config);
        trace.start(0x101).cycle_count(1, 0);
        for round in 0..=40 {
            if has_timestamps {
                trace.timestamp(1000 + 144 * round);
            }
            if round < 40 {
                trace.atoms("EEE").cycle_count(72, 0).sync(0).address_with_context(0x101);
            }
        }
        let arguments = "profile --core cortex-m33 --clock 72MHz --format json";
        let time = rows(&run_on(&trace.build(), firmware(), arguments, 0).0, "total_time")["reset"];
        assert!(time.abs_diff(wanted * 1000 / 72) <= 1, "{time}");
    }
}

#[test]
fn a_clock_must_be_a_rate_and_is_not_for_perf_data() {
    for rate in ["0", "fast", "0.5"] {
        assert!(run_in(&sample("cortex-m"), &format!("info {SWO} --clock {rate}"), 2).1.contains("72MHz"));
    }
    let (_, messages) = run_in(&sample("x86-64"), "info perf.data --clock 1GHz", 0);
    assert!(messages.contains("--clock does not apply"), "{messages}");
}

#[test]
fn handlers_are_named_by_the_vector_table_and_a_shared_one_by_its_exception_too() {
    let run = |number: u8| [0x0e, number, 0x10, 0x10, 0x0e, number, 0x20, 0x20];
    let trace = [15, 16, 17, 18].map(run);
    let calls =
        objects(&run_on(trace.as_flattened(), firmware(), "calls --protocol itm --format jsonl", 0).0);
    let names = Vec::from_iter(calls.iter().map(|call| call["function"].as_str().unwrap()));
    assert_eq!(names, ["tick", "unexpected [IRQ0]", "unexpected [IRQ1]", "IRQ2", "[thread mode]"]);
}

#[test]
fn a_variable_is_certain_only_with_the_address_of_its_comparator() {
    let access = [0x4e, 0x14, 0x10, 0x8d, 7];
    let fields = |registers: &str| {
        let events =
            run_on(&access, firmware(), &format!("events --protocol itm --format jsonl{registers}"), 0).0;
        let write = &objects(&events)[1];
        assert_eq!((&write["dwt"], &write["value"]), (&"watchpoint-write".into(), &"0x7".into()));
        ["location", "variable", "possible_variable", "variable_offset"]
            .map(|name| write[name].to_string())
            .join(" ")
    };
    assert_eq!(fields(""), r#"null null "levels" 4"#);
    assert_eq!(fields(" --reg DWT_COMP0=0x20001010"), r#""0x20001014" "levels" null 4"#);
    assert_eq!(fields(" --reg DWT_COMP0=0x40011000"), r#""0x40011014" null null null"#);
}

#[test]
fn advice_fits_an_itm() {
    let (_, messages) = run_on(&[0x01, 0x41, 0x70, 0x01, 0x42], firmware(), "calls --protocol itm", 1);
    assert!(messages.contains("baud rate") && messages.contains("EXCTRCENA"), "{messages}");
    assert!(!messages.contains("address filter"), "{messages}");
    let (_, messages) = run_on(&[0x0e, 15, 0x10], firmware(), "export --protocol itm -o out.pftrace", 1);
    assert!(messages.contains("TSENA"), "{messages}");
}
