//! Threads that sleep, move and start other programs, and trace that stops or is lost.

use unspool_analysis::{Backtraces, SlowestCalls};
use unspool_pt::Packet;
use unspool_testkit::perf::{PerfFile, Setup};

use super::*;

const SLEEPER: Program<2> = &[("main", &[CALL, JUMP]), ("sleep", &[SYSCALL, RET]), ("start", &[CALL])];

fn sync_at(time: u64) -> TraceBuilder {
    TraceBuilder::new().sync_with(None, &[Packet::Tsc(time)]).clone()
}

/// Runs from the start of `main` into a system call, or from its end out of `sleep` and into the next.
fn first_sleep(time: u64) -> Vec<u8> {
    sync_at(time).enable(0x100).tip(0x200).disable(None).build()
}

fn next_sleep(time: u64) -> Vec<u8> {
    sync_at(time).enable(0x202).tip(0x102).tip(0x100).tip(0x200).disable(None).build()
}

fn on_two_cpus(snapshot: bool) -> PerfFile {
    let mut file = PerfFile::new(Setup { cpus: 2, snapshot, ..Setup::default() });
    file.at(1).thread(7, 7).comm("app").itrace_start();
    file
}

fn open(file: &PerfFile, cpus: &[u32]) -> Scenario {
    let mut options = Options::default();
    options.selection.cpus = cpus.into();
    Scenario::new(EM_X86_64, SLEEPER, &file.to_bytes(), options)
}

#[test]
fn a_stack_follows_its_thread_to_another_cpu_and_back() {
    let mut file = on_two_cpus(false);
    file.at(150).switch_out().on(1).at(290).switch_in().at(350).switch_out().on(0).at(490).switch_in();
    file.at(600).trace(&[first_sleep(100), next_sleep(500)].concat()).on(1).trace(&next_sleep(300));
    assert_eq!(open(&file, &[]).story(), "?main(sleep( 200 switched-out )sleep( 200 switched-out )sleep())");

    // On one CPU the callers are the same, but no call is whole and the time away is nobody's.
    let one = open(&file, &[1]);
    assert_eq!(one.story(), "?main(sleep()sleep())");
    assert_eq!(SlowestCalls::find(&one.recording, "sleep", 9).call_count, 0);
    assert!(one.profile().functions().iter().all(|cost| cost.total.time == 0));
}

#[test]
fn a_trace_with_no_times_is_in_no_selected_time() {
    let mut scenario =
        Scenario::x86(SLEEPER, |trace| trace.sync(None).enable(0x100).tip(0x200).disable(None));
    assert_eq!(scenario.profile().functions().len(), 2);
    let mut selection = scenario.recording.selection().clone();
    selection.time = Some(0..5);
    scenario.recording.select(selection);
    assert_eq!((scenario.profile().functions().len(), scenario.story().as_str()), (0, ""));
}

#[test]
fn threads_of_one_name_can_share_their_stacks_within_and_across_recordings() {
    let with_threads = |first: u32| {
        let mut file = PerfFile::new(Setup { cpus: 2, ..Setup::default() });
        for cpu in 0..2 {
            file.on(cpu).at(1).thread(first, first + cpu).comm("app").itrace_start();
            file.at(600).trace(&first_sleep(100));
        }
        open(&file, &[])
    };
    let [early, late] = [7, 20].map(with_threads);
    for (threads_by_name, stacks, wanted) in [
        (false, 8, vec![(Some(7), 4), (Some(8), 4), (Some(20), 2), (Some(21), 2)]),
        (true, 4, vec![(None, 12)]),
    ] {
        let mut options = StackOptions::default();
        options.threads_by_name = threads_by_name;
        let mut tree = CallTree::new(options);
        [&early, &late, &early].iter().for_each(|scenario| _ = tree.add(&scenario.recording));
        let mut instructions = BTreeMap::new();
        for node in tree.nodes() {
            assert_eq!(node.thread_name(), Some("app"));
            *instructions.entry(node.thread().map(|it| it.tid)).or_default() += node.weight().instructions;
        }
        // Each of the two programs has its own `main` and `sleep`.
        assert_eq!(tree.nodes().count(), stacks);
        assert_eq!(Vec::from_iter(instructions), wanted);
    }
}

#[test]
fn a_thread_that_ran_between_two_snapshots_has_no_call_across_them() {
    for (runs_between, story) in [
        (true, "?main(sleep()#)#?main(?sleep()sleep())"),
        (false, "?main(sleep( 8900 switched-out )sleep())"),
    ] {
        let mut file = on_two_cpus(true);
        let other = sync_at(160).enable(0x300).fup(0x300).disable(None).build();
        file.at(150).switch_to(9, 9).at(200).auxtrace(0, &[first_sleep(100), other.clone()].concat());
        if runs_between {
            file.at(4000).switch_to(7, 7).at(5000).switch_to(9, 9);
        }
        let other = sync_at(8000).enable(0x300).fup(0x300).disable(None).build();
        file.at(8990).switch_to(7, 7).at(9500).auxtrace(1 << 20, &[other, next_sleep(9000)].concat());
        let mut scenario = open(&file, &[]);
        let mut selection = scenario.recording.selection().clone();
        selection.tids = vec![7];
        scenario.recording.select(selection);
        assert_eq!(scenario.story(), story);
    }
}

#[test]
fn a_thread_that_ran_where_the_ring_buffer_has_since_wrapped_has_no_call_across_that() {
    let mut file = on_two_cpus(true);
    file.at(150)
        .switch_out()
        .on(1)
        .at(290)
        .switch_in()
        .at(350)
        .switch_to(9, 9)
        .on(0)
        .at(490)
        .thread(7, 7)
        .switch_in();
    let other = sync_at(400).enable(0x300).fup(0x300).disable(None).build();
    file.at(600).auxtrace(0, &[first_sleep(100), next_sleep(500)].concat()).on(1).auxtrace(1 << 20, &other);
    let story = open(&file, &[0]).story();
    assert_eq!(story, "?main(sleep()#)#?main(?sleep()sleep())");
}

#[test]
fn the_sideband_tells_an_exec_whatever_function_makes_it() {
    for (execs, story) in [
        (true, "?main(sleep()~)~?start(main(start()))"),
        (false, "?main(sleep( 200 kernel *start(main(start()))))"),
    ] {
        let mut file = on_two_cpus(false);
        if execs {
            file.at(200).exec("other");
        }
        file.at(400)
            .trace(&[first_sleep(100), sync_at(300).enable(0x300).tip(0x100).tip(0x300).build()].concat());
        assert_eq!(open(&file, &[]).story(), story);
    }
}

#[test]
fn a_stack_survives_a_driver_that_stops_and_starts_the_trace() {
    let program: Program<2> = &[
        ("worker", &[CALL, NOP]),
        ("schedule", &[CALL, CALL, RET]),
        ("stop", &[CALL, RET]),
        ("start", &[CALL, RET]),
        ("write_msr", &[NOP, RET]),
    ];
    let scenario = Scenario::x86(program, |trace| {
        let through =
            |trace: &mut TraceBuilder, targets: [u64; 3]| targets.map(|to| _ = trace.tip(KERNEL + to));
        through(trace.sync(Some(KERNEL + 0x100)), [0x200, 0x300, 0x500]);
        through(trace.fup(KERNEL + 0x500).disable(None).enable(KERNEL + 0x502), [0x402, 0x204, 0x102]);
        trace
    });
    assert_eq!(scenario.story(), "?worker(schedule(stop(write_msr()_)_?start(?write_msr())))");
}

#[test]
fn threads_that_run_fibers_each_go_back_to_their_own_scheduler() {
    let program: Program<2> = &[
        ("left", &[CALL]),
        ("right", &[CALL]),
        ("schedule", &[CALL, CALL]),
        ("swap", &[RET]),
        ("fiber", &[SYSCALL, CALL]),
        ("idle", &[SYSCALL]),
        // `mov rsp, [rdi]`
        ("loader", &[[0x48, 0x8b], [0x27, 0x90], JUMP]),
    ];
    for (second, name) in [(0x100, "left"), (0x200, "right")] {
        let start = |time, at| {
            sync_at(time).enable(0x700).tip(at).tip(0x300).tip(0x400).tip(0x500).disable(None).build()
        };
        let back = sync_at(300).enable(0x502).tip(0x400).tip(0x302).tip(0x600).disable(None).build();
        let mut file = on_two_cpus(false);
        file.at(150).switch_to(7, 8).at(400).trace(&[start(100, 0x100), start(200, second), back].concat());
        let scenario = Scenario::new(EM_X86_64, program, &file.to_bytes(), Options::default());
        let threads = Backtraces::at(&scenario.recording, None, timed()).threads;
        let names: Vec<_> = threads[1].frames.iter().map(|frame| &*frame.function.name).collect();
        assert_eq!(names, ["idle", "schedule", name]);
        let mut starts = Vec::new();
        let Ok(_) = Calls::new(&scenario.recording, timed()).for_each(|event| {
            if let CallEventKind::Leave(call, Ending::End) = event.kind
                && &*call.function.name == name
            {
                starts.push(call.start.time);
            }
            Ok::<_, Infallible>(())
        });
        assert_eq!(starts, [200]);
    }
}
