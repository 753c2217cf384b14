//! Two recordings, and two calls, against each other.

use unspool_analysis::{
    CallDiff, CallGraph, FlowDiff, FlowOptions, FlowOutcome, NothingToCompare, ProfileDiff, StackDiff,
    ThreadDiff,
};
use unspool_pt::Packet;
use unspool_testkit::random::Random;

use super::*;

const PROGRAM: Program<2> = &[
    ("main", &[CALL, SYSCALL, JUMP]),
    ("f", &[NOP, JUMP, RET, NOP, RET]),
    ("handler", &[CALL, IRET, SYSCALL]),
    ("g", &[CALL, RET]),
];

fn traced(build: impl FnOnce(&mut TraceBuilder) -> &mut TraceBuilder) -> Scenario {
    Scenario::x86(PROGRAM, |trace| build(trace.sync(Some(0x100))))
}

/// `main` calls `f`, makes a system call and jumps back: 6 instructions.
fn plain() -> Scenario {
    traced(|trace| trace.tip(0x200).tip(0x204).tip(0x102).disable(None).enable(0x104).tip(0x100))
}

fn compare(a: &Scenario, b: &Scenario) -> ThreadDiff {
    let mut diff = FlowDiff::between(&a.recording, &b.recording, &FlowOptions::default()).unwrap();
    assert_eq!(diff.threads.len(), 1);
    diff.threads.remove(0)
}

fn outcome(a: &Scenario, b: &Scenario) -> (FlowOutcome, u64) {
    let diff = compare(a, b);
    (diff.outcome, diff.common_instructions)
}

#[test]
fn what_interrupts_flow_and_returns_to_it_makes_no_difference() {
    let untraced_interrupt = traced(|trace| {
        trace.tip(0x200).fup(0x202).disable(None).enable(0x202).tip(0x204).tip(0x102);
        trace.disable(None).enable(0x104).tip(0x100)
    });
    let traced_kernel = traced(|trace| {
        trace
            .tip(0x200)
            .interrupt(0x202, KERNEL + 0x302)
            .tip(0x202)
            .interrupt(0x202, KERNEL + 0x302)
            .tip(0x202);
        trace.tip(0x204).tip(0x102).tip(KERNEL + 0x302).tip(0x104).tip(0x100)
    });
    // The handler runs the very instruction that it has interrupted.
    let firmware = traced(|trace| {
        trace.tip(0x200).interrupt(0x200, 0x300).tip(0x200).tip(0x204).tip(0x302).tip(0x200);
        trace.tip(0x204).tip(0x102).disable(None).enable(0x104).tip(0x100)
    });
    let signal_and_restart = traced(|trace| {
        trace.tip(0x200).tip(0x204).tip(0x102).disable(None).enable(0x304).disable(None);
        trace.enable(0x102).disable(None).enable(0x104).tip(0x100)
    });
    assert_eq!(compare(&plain(), &firmware).b.map(|side| (side.instructions, side.left_out)), Some((6, 5)));
    let moved = Scenario::x86(PROGRAM, |trace| {
        trace.sync(Some(KERNEL + 0x100)).tip(KERNEL + 0x200).tip(KERNEL + 0x204).tip(KERNEL + 0x102);
        trace.disable(None).enable(KERNEL + 0x104).tip(KERNEL + 0x100)
    });
    for (number, other) in
        [untraced_interrupt, traced_kernel, firmware, signal_and_restart, moved].iter().enumerate()
    {
        assert_eq!(outcome(&plain(), other), (FlowOutcome::Same, 6), "case {number}");
    }
}

#[test]
fn a_divergence_has_its_stack_and_both_ways_on() {
    let other = traced(|trace| trace.tip(0x200).interrupt(0x202, 0x302).tip(0x202).tip(0x206).tip(0x102));
    let diff = compare(&plain(), &other);
    assert_eq!((diff.outcome, diff.common_instructions), (FlowOutcome::Parted, 3));
    for (side, next) in [(diff.a.unwrap(), "f+0x4"), (diff.b.unwrap(), "f+0x6")] {
        let frames: Vec<_> = side.frames.iter().map(|it| (&*it.function.name, it.address)).collect();
        assert_eq!(frames, [("f", Some(0x202)), ("main", Some(0x102))]);
        assert_eq!(side.next.unwrap().to_string(), next);
    }
}

#[test]
fn a_handler_that_never_returns_is_a_divergence_and_so_is_an_end() {
    let jumps_away = traced(|trace| trace.tip(0x200).interrupt(0x202, 0x300).tip(0x400));
    let diff = compare(&plain(), &jumps_away);
    assert_eq!((diff.common_instructions, diff.b.unwrap().next.unwrap().to_string()), (2, "handler".into()));

    let diff = compare(&traced(|trace| trace.tip(0x200).tip(0x204)), &plain());
    assert_eq!((diff.outcome, diff.common_instructions), (FlowOutcome::Ended, 3));
    assert_eq!([diff.a, diff.b].map(|side| side.unwrap().next.map(|it| it.address)), [None, Some(0x204)]);
}

#[test]
fn nothing_is_compared_across_a_gap() {
    let with_gap = |next| {
        traced(|trace| {
            trace
                .tip(0x200)
                .tip(0x204)
                .packet(Packet::Ovf)
                .fup(next)
                .tip(0x102)
                .disable(None)
                .enable(0x104)
                .tip(0x100)
        })
    };
    for next in [0x204, 0x206] {
        let diff = compare(&plain(), &with_gap(next));
        assert_eq!((diff.outcome, diff.common_instructions), (FlowOutcome::Gap, 3));
        assert_eq!([diff.a, diff.b].map(|side| side.unwrap().has_gap), [false, true]);
    }
    let parts_first = traced(|trace| trace.tip(0x400).tip(0x200).packet(Packet::Ovf).fup(0x204).tip(0x102));
    assert_eq!(outcome(&plain(), &parts_first), (FlowOutcome::Parted, 1));
}

#[test]
fn the_first_of_many_outcomes_that_differs_is_found_in_any_job() {
    const ROUNDS: u64 = 9000;
    // Either way round has three instructions.
    let program: Program<2> =
        &[("main", &[[0x75, 4], NOP, [0xeb, 0xfa], NOP, [0xeb, 0xf6]]), ("handler", &[IRET])];
    let run = |seed: u64, flipped: u64| {
        let (mut outcomes, mut noise) = (Random::new(7), Random::new(seed));
        let mut scenario = Scenario::x86(program, |trace| {
            trace.sync(Some(0x100));
            for round in 0..ROUNDS {
                match noise.below(200) {
                    0 => trace.sync(Some(0x100)),
                    1 => trace.interrupt(0x100, 0x200).tip(0x100),
                    _ => trace,
                };
                trace.tnt(if (outcomes.below(2) == 0) == (round == flipped) { "T" } else { "N" });
            }
            trace.fup(0x100).disable(None)
        });
        scenario.recording.set_job_bytes(1000);
        scenario
    };
    let a = run(1, ROUNDS);
    assert!(a.recording.job_count() > 5);
    assert_eq!(outcome(&a, &run(2, ROUNDS)), (FlowOutcome::Same, 3 * ROUNDS));
    for flipped in [0, 1365, 1366, 5000, ROUNDS - 1] {
        assert_eq!(outcome(&a, &run(2, flipped)), (FlowOutcome::Parted, 3 * flipped + 1));
    }
}

#[test]
fn senseless_flow_has_no_divergence_from_itself() {
    for seed in 0..20 {
        let [a, b] = [1, 3].map(|jobs| senseless::senseless(seed, 60, jobs));
        assert!(!compare(&a, &b).outcome.is_divergence(), "seed {seed}");
    }
}

#[test]
fn functions_and_stacks_are_paired_across_files_of_other_names() {
    let (a, b) = (plain(), traced(|trace| trace.tip(0x400).tip(0x200).tip(0x206).tip(0x402).tip(0x102)));
    let diff = ProfileDiff::between(&a.profile(), &b.profile());
    let changes =
        diff.functions.iter().map(|it| (&*it.name, it.a.is_some(), it.change(|cost| cost.own.instructions)));
    assert_eq!(Vec::from_iter(changes), [("g", false, 2), ("main", true, -2), ("f", true, 1)]);

    let diff = StackDiff::between(&a.tree(), &b.tree());
    let folded = |least| {
        let mut text = Vec::new();
        unspool_export::write_differential_folded(&diff, least, &mut text).unwrap();
        String::from_utf8(text).unwrap()
    };
    assert_eq!(folded(0), "main 3 1\nmain;f 3 0\nmain;g 0 2\nmain;g;f 0 4\n");
    assert_eq!(folded(5), "main 6 1\nmain;g 0 6\n");
}

#[test]
fn the_slowest_call_is_compared_with_a_median_one() {
    let program: Program<2> =
        &[("main", &[CALL, JUMP]), ("f", &[JUMP, CALL, RET]), ("sleep", &[SYSCALL, RET])];
    let scenario = Scenario::x86(program, |trace| {
        trace.sync_with(Some(0x100), &[Packet::Tsc(1000)]);
        let mut time = 1000;
        for sleep in [30, 5000, 10, 20, 40] {
            time += sleep;
            trace.tip(0x200).tip(0x202).tip(0x300).disable(None).packet(Packet::Tsc(time));
            trace.enable(0x302).tip(0x204).tip(0x102).tip(0x100);
        }
        trace
    });
    let find = |name| CallDiff::find(&scenario.recording, name, StackOptions::default()).calls;
    let calls = find("f").unwrap();
    assert_eq!((calls.call_count, calls.median.weight().time, calls.slowest.weight().time), (5, 30, 5000));
    let diff = &calls.stacks;
    let stacks =
        diff.stacks.iter().map(|it| (&*it.name, it.b.total.instructions, it.a.total.time, it.b.own.time));
    assert_eq!(
        Vec::from_iter(stacks),
        [("f", 5, 30, 0), ("sleep", 2, 30, 0), ("[untraced: kernel]", 0, 30, 5000)]
    );
    assert_eq!((diff.cause(), diff.outline(2)), (vec![0, 1, 2], vec![0, 1]));
    assert_eq!(find("main").unwrap_err(), NothingToCompare::TooFewCalls);
}

#[test]
fn compared_calls_and_edges_have_the_costs_of_the_profile() {
    for seed in 0..20 {
        let scenario = senseless::senseless(seed, 400, 2);
        let calls = CallDiff::find(&scenario.recording, "b", StackOptions::default()).calls.unwrap();
        let root = &calls.stacks.stacks[0];
        assert_eq!(
            [root.a.total, root.b.total],
            [calls.median, calls.slowest].map(|it| it.weight()),
            "seed {seed}"
        );

        let mut graph = CallGraph::new(timed());
        graph.add(&scenario.recording);
        for cost in scenario.profile().functions() {
            let edges =
                graph.edges().into_iter().filter(|edge| graph.functions()[edge.callee] == cost.function);
            assert_eq!(edges.map(|edge| edge.calls).sum::<u64>(), cost.calls, "seed {seed}");
        }
    }
}

#[test]
fn an_edge_counts_a_recursion_once() {
    let scenario = traced(|trace| {
        trace.tip(0x400).tip(0x400).tip(0x400).tip(0x204).tip(0x402).tip(0x402).tip(0x402).tip(0x102)
    });
    let mut graph = CallGraph::new(timed());
    graph.add(&scenario.recording);
    let name = |place: usize| &*graph.functions()[place].name;
    let edges = graph
        .edges()
        .into_iter()
        .map(|it| (it.caller.map(name), name(it.callee), it.calls, it.total.instructions));
    assert_eq!(
        Vec::from_iter(edges),
        [(None, "main", 0, 8), (Some("main"), "g", 1, 7), (Some("g"), "g", 2, 5), (Some("g"), "f", 1, 1)]
    );
}
