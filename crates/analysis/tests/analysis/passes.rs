//! Every way to the stacks gives the same: in one pass or two, and along cached paths or a block at a time.

use unspool_flow::{Cache, Depth, Tally};
use unspool_input::Stream;
use unspool_pt::{Decoder, Packet};
use unspool_symbols::Binary;
use unspool_testkit::perf::{PerfFile, Setup};
use unspool_testkit::pt::{Scenario as Simulated, Simulation};
use unspool_testkit::random::Random;

use super::senseless::{senseless, senseless_threads};
use super::*;

/// All of a profile, and of a call tree.
fn costs(recording: &Recording) -> Vec<String> {
    let mut profile = Profile::new(timed());
    profile.add(recording);
    let functions = profile.functions().into_iter().map(|cost| {
        let name = &cost.function.name;
        format!("{name} {:?}", (cost.own, cost.untraced_time, cost.total, cost.calls, cost.durations))
    });
    let mut tree = CallTree::new(timed());
    tree.add(recording);
    let stacks = tree
        .nodes()
        .map(|node| format!("{:?}", (node.stack().map(|it| &it.name).collect::<Vec<_>>(), node.weight())));
    functions.chain(profile.modules().iter().map(|cost| format!("{cost:?}"))).chain(stacks).collect()
}

/// With a selection of time, the second pass decodes every job and plays its steps by the plain rules.
#[track_caller]
fn assert_one_pass_equals_two(recording: &mut Recording) {
    let in_one = costs(recording);
    let mut selection = recording.selection().clone();
    selection.time = Some(0..u64::MAX);
    recording.select(selection.clone());
    assert!(!in_one.is_empty());
    assert_eq!(in_one, costs(recording));
    selection.time = None;
    recording.select(selection);
}

/// Functions start at every `spacing` bytes, whatever the code does there, and a third of them have no name.
fn simulated(run: &Simulation, spacing: usize, depth: Depth) -> Recording {
    let starts = (0..run.code.len() as u64).step_by(spacing).filter(|start| start % 3 != 1);
    let names: Vec<_> = starts.map(|start| (format!("f{start}"), start..start + spacing as u64)).collect();
    let functions = names.iter().map(|(name, range)| (name.as_str(), range.clone()));
    let binary = Binary::with_functions("program".as_ref(), run.code.clone().into(), functions);
    let mut config = run.config.clone();
    config.depth = depth;
    let mut stream = Stream::new("cpu", config);
    stream.push(run.trace.clone());
    Recording::builder(&Options::default()).stream(stream).code(binary, run.address).build().unwrap()
}

fn moments(recording: &Recording) -> Vec<String> {
    let mut moments = Vec::new();
    let Ok(_) = Calls::new(recording, timed()).for_each(|event| {
        moments.push(format!("{} {:?}", event.depth, event.now));
        Ok::<_, Infallible>(())
    });
    moments
}

#[test]
fn a_profile_of_senseless_flow_is_the_same_in_one_pass() {
    for seed in 0..20 {
        let mut scenario = senseless(seed, 600, 2);
        scenario.recording.set_job_bytes(if seed % 2 == 0 { 1 << 16 } else { 300 });
        assert_one_pass_equals_two(&mut scenario.recording);
    }
}

#[test]
fn so_is_that_of_some_threads() {
    for seed in 0..12 {
        let mut scenario = senseless_threads(seed);
        for tids in [vec![], vec![7], vec![8, 9]] {
            let mut selection = scenario.recording.selection().clone();
            selection.tids = tids;
            scenario.recording.select(selection);
            assert_one_pass_equals_two(&mut scenario.recording);
        }
    }
}

#[test]
fn time_stands_still_while_a_thread_is_on_a_cpu_whose_clock_is_behind() {
    let program: Program<2> = &[("main", &[CALL, CALL, NOP]), ("f", &[RET])];
    let mut file = PerfFile::new(Setup { cpus: 2, ..Setup::default() });
    file.at(1).thread(7, 7).comm("app").itrace_start().on(1).itrace_start();
    file.on(0).at(100).switch_in().at(190).switch_out().on(1).at(195).switch_in().at(400).switch_out();
    let (mut first, mut second) = (TraceBuilder::new(), TraceBuilder::new());
    first.sync_with(None, &[Packet::Tsc(110)]).enable(0x100).tip(0x200);
    first.packet(Packet::Tsc(189)).tip(0x102).fup(0x102).disable(None);
    second.sync_with(None, &[Packet::Tsc(180)]).enable(0x102).tip(0x200);
    second.packet(Packet::Tsc(200)).tip(0x104).fup(0x106).disable(None);
    file.at(900).on(0).trace(&first.build()).on(1).trace(&second.build());
    assert_one_pass_equals_two(
        &mut Scenario::new(EM_X86_64, program, &file.to_bytes(), Options::default()).recording,
    );
}

#[test]
fn cached_paths_give_the_moments_that_blocks_do() {
    for seed in 0..40 {
        let run = Simulated { timing: true, ..Simulated::random(seed) }.run();
        let [mut fast, plain] = [Depth::Flow, Depth::PlainFlow].map(|depth| simulated(&run, 40, depth));
        assert_eq!(moments(&fast), moments(&plain), "seed {seed}");
        assert_eq!(costs(&fast), costs(&plain), "seed {seed}");
        assert_one_pass_equals_two(&mut fast);
    }
}

/// There are so many that the cache does not keep them all.
#[test]
fn so_do_paths_that_run_once() {
    // At 0: jz 0; call 12; jmp 0. At 12: jz 14; ret
    let code = vec![0x74, 0xfe, 0xe8, 5, 0, 0, 0, 0xeb, 0xf7, 0x90, 0x90, 0x90, 0x74, 0, 0xc3];
    let (mut trace, mut random) = (TraceBuilder::new(), Random::new(1));
    trace.sync(Some(0));
    for _ in 0..100_000 {
        trace.tnt(["T", "NTT", "NNT"][random.below(3) as usize]);
        if random.one_in(10) {
            trace.packet(Packet::Cyc(random.below(100)));
        }
    }
    let run = Simulation {
        address: 0,
        code,
        config: Default::default(),
        trace: trace.build(),
        stretches: Vec::new(),
    };
    let mut cache = Cache::new();
    Decoder::new(run.config.clone()).push(&run.trace, &mut cache, &mut run.image(), &mut Tally::new());
    assert!(cache.statistics().misses > 6000, "{:?}", cache.statistics());
    let [fast, plain] = [Depth::Flow, Depth::PlainFlow].map(|depth| costs(&simulated(&run, 12, depth)));
    assert_eq!(fast, plain);
}
