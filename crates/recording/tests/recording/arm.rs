//! CoreSight inputs.

use unspool_coresight::etm4::TraceBuilder;
use unspool_coresight::frames::{Formatter, Framing};
use unspool_coresight::{Config, Protocol, Register};
use unspool_input::Stream;
use unspool_recording::{CodeFile, Options, Recording};
use unspool_symbols::Binary;
use unspool_testkit::Tree;
use unspool_testkit::perf::{PerfFile, Setup, Trace, Unit, aux_flags};

use super::{addresses, losses, open, runs};

pub(super) const CONTEXT_IDS: u32 = 1 << 6;
const TIMESTAMPS: u32 = 1 << 11;

/// A64 `nop`s, and a branch back to the first.
fn a64_loop(count: u32) -> Vec<u8> {
    let branch = 0x1400_0000 | count.wrapping_neg() & 0x3ff_ffff;
    std::iter::repeat_n(0xd503_201f_u32, count as usize).chain([branch]).flat_map(u32::to_le_bytes).collect()
}

/// One pass of the loop at 0x1000, in a thread.
pub(super) fn pass(tid: u32, ticks: Option<u64>) -> Vec<u8> {
    let mut trace = TraceBuilder::new(&Config::preset("cortex-a53").unwrap());
    trace.with_ids(Some(tid), None).start(0x1000);
    if let Some(ticks) = ticks {
        trace.timestamp(ticks);
    }
    trace.atoms("E").build()
}

pub(super) fn framed(framing: Framing, sources: &[(u8, Vec<u8>)]) -> Vec<u8> {
    let mut formatter = Formatter::new(framing);
    sources.iter().for_each(|(id, bytes)| formatter.write(*id, bytes));
    formatter.finish()
}

/// Processes 1 and 2 have different code at 0x1000, and CPUs 0 and 1 have the trace IDs 0x10 and 0x12.
pub(super) fn two_programs(tree: &Tree, config: u32, cpus: u32) -> PerfFile {
    let units = vec![Unit::etm4(config, 0x10), Unit::etm4(config, 0x12)];
    let mut file =
        PerfFile::new(Setup { trace: Trace::CoreSight { version: 1, units }, cpus, ..Setup::default() });
    for pid in [1, 2] {
        tree.write(&format!("symfs/{pid}"), a64_loop(pid));
        file.at(1).thread(pid, pid).exec("app").mmap(0x1000..0x2000, 0, &format!("/{pid}"));
    }
    file
}

#[test]
fn a_shared_sink_gives_each_cpu_its_own_trace_in_time_order() {
    let tree = Tree::new();
    let mut file = two_programs(&tree, CONTEXT_IDS | TIMESTAMPS, 2);
    file.at(10)
        .on(1)
        .trace(&framed(Framing::Memory, &[(0x10, pass(1, Some(20))), (0x12, pass(2, Some(10)))]));
    file.at(20)
        .on(0)
        .trace(&framed(Framing::Memory, &[(0x12, pass(1, Some(40))), (0x10, pass(2, Some(30)))]));
    let recording = open(&tree, &file);
    assert_eq!(runs(&recording), [(2, 3), (1, 2), (2, 3), (1, 2)]);
    let mut cpus: Vec<_> = recording.entries().map(|entry| recording.streams()[entry.stream].cpu()).collect();
    cpus.dedup();
    assert_eq!(cpus, [Some(1), Some(0), Some(1)]);
}

#[test]
fn a_thread_that_moves_between_cpus_keeps_its_order_with_no_timestamps() {
    let tree = Tree::new();
    let mut file = two_programs(&tree, CONTEXT_IDS, 0);
    for (time, id) in [(10, 0x12), (20, 0x10), (30, 0x12)] {
        file.at(time).trace(&framed(Framing::Memory, &[(id, pass(2, None))]));
    }
    let recording = open(&tree, &file);
    let mut cpus: Vec<_> = recording.entries().map(|entry| recording.streams()[entry.stream].cpu()).collect();
    cpus.dedup();
    assert_eq!((runs(&recording), cpus), (vec![(2, 3); 3], vec![Some(1), Some(0), Some(1)]));
}

#[test]
fn a_loss_is_one_gap_however_soon_after_a_cut_it_comes() {
    let tree = Tree::new();
    let trace = pass(1, None).repeat(3);
    for length in 1..=trace.len() {
        let mut file = two_programs(&tree, CONTEXT_IDS, 2);
        file.at(10).trace_with_flags(&trace[..length], aux_flags::TRUNCATED | aux_flags::UNFORMATTED);
        let mut recording = open(&tree, &file);
        recording.set_job_bytes(trace.len() as u64 / 3);
        assert_eq!(losses(&recording), 1, "cut at {length}");
    }
}

#[test]
fn a_firmware_dump_needs_only_its_code_and_its_core() {
    let tree = Tree::new();
    // nop; b 0x100
    let code = vec![CodeFile::Raw {
        path: tree.write("fw", [0, 0xbf, 0xfd, 0xe7]),
        offset: 0,
        size: None,
        address: 0x100,
    }];
    let mut trace = TraceBuilder::new(&Config::preset("cortex-m7").unwrap());
    trace.in_state(0, false).start(0x101);
    (0..100).for_each(|_| _ = trace.atoms("E"));
    for framing in [Framing::Unformatted, Framing::Memory, Framing::Port] {
        let mut options = Options::default();
        options.code = code.clone();
        options.core = Some(" Cortex-M7".into());
        let recording = Recording::read(&framed(framing, &[(2, trace.build())])[..], &options).unwrap();
        assert_eq!(recording.streams()[0].protocol(), unspool_input::Protocol::CoreSight(Protocol::Etm4));
        assert_eq!(addresses(&recording), [0x100, 0x102].repeat(100), "{framing:?}");
    }
}

#[test]
fn cycle_counts_before_the_first_timestamp_leave_the_time_as_it_is() {
    let mut config = Config::new(Protocol::Etm3);
    config.set(Register::ETMCR, 0x1000_1000).set(Register::ETMIDR, 0x410c_f250);
    config.set(Register::ETMCCER, 0x3440_08f2);
    // A-sync, I-sync at 0x1000, four atoms with their cycles, the timestamp 572, and four more.
    let timestamp = [0x42, 0xbc, 0x84, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0];
    let trace = [&[0, 0, 0, 0, 0, 0x80, 0x08, 0x20, 0, 0x10, 0, 0, 0x90][..], &timestamp, &[0x90]].concat();
    let mut stream = Stream::new("etm", config);
    stream.push(trace);
    let nops =
        Binary::with_functions("nops".as_ref(), [0, 0xf0, 0x20, 0xe3].repeat(9).into(), [("f", 0..36)]);
    let mut options = Options::default();
    options.selection.time = Some(572..573);
    let recording = Recording::builder(&options).stream(stream).code(nops, 0x1000).build().unwrap();
    assert_eq!(addresses(&recording), Vec::from_iter((0x1000..0x1020).step_by(4)));
    assert!(recording.entries().all(|entry| entry.time == Some(572)));
}

#[test]
fn an_unknown_core_or_register_is_a_fault_of_usage() {
    for (core, registers) in [("z80", vec![]), ("cortex-m7", vec!["PC=1".to_owned()])] {
        let mut options = Options::default();
        options.core = Some(core.into());
        options.registers = registers;
        let error = Recording::read(&[0u8; 64][..], &options).unwrap_err();
        assert!(error.is_usage() && error.to_string().contains("choose one of"), "{error}");
    }
}
