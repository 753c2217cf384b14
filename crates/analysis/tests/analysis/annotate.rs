//! Instructions with their counts, times and loops.

use unspool_analysis::{AnnotatedFunction, Annotations, LineOptions, LineProfile};
use unspool_pt::Packet;

use super::*;

/// With a `nop` after it.
const HLT: [u8; 2] = [0xf4, 0x90];

/// `jne` and `jmp`, by so many instructions from the next.
const fn jne(by: i8) -> [u8; 2] {
    [0x75, (2 * by) as u8]
}

const fn jmp(by: i8) -> [u8; 2] {
    [0xeb, (2 * by) as u8]
}

fn annotate(scenario: &Scenario, name: &str) -> AnnotatedFunction {
    let mut functions = Annotations::find(&scenario.recording, name).functions.unwrap();
    assert_eq!(functions.len(), 1);
    functions.remove(0)
}

fn counts(function: &AnnotatedFunction, first: usize) -> Vec<u64> {
    function.instructions[..first].iter().map(|it| it.own.instructions).collect()
}

fn loops(function: &AnnotatedFunction) -> Vec<(usize, u64, Option<u64>)> {
    function.loops.iter().map(|it| (it.header, it.iterations, it.entries)).collect()
}

#[test]
fn nested_loops_have_their_own_trips() {
    let program: Program<2> = &[("f", &[NOP, NOP, NOP, jne(-2), jne(-4), SYSCALL])];
    let scenario = Scenario::x86(program, |trace| trace.sync(Some(0x100)).tnt("TTNTTTTTNN").disable(None));
    let function = annotate(&scenario, "f");
    assert_eq!(counts(&function, 7), [1, 2, 8, 8, 2, 1, 0]);
    assert_eq!(loops(&function), [(1, 2, Some(1)), (2, 8, Some(2))]);
    assert_eq!(function.loops[1].trips(), Some(4.0));
    let inner = &function.instructions[3];
    assert_eq!(inner.text, "jne 0x104 <f+0x4>");
    assert_eq!(inner.branch.as_ref().map(|it| (it.taken, it.not_taken)), Some((6, 2)));
    assert_eq!(function.instructions.iter().map(|it| it.size).sum::<usize>(), 0x100);
}

#[test]
fn a_backward_jump_is_not_always_a_loop_and_a_loop_can_be_entered_at_its_end() {
    let aside: Program<2> = &[("f", &[jne(2), NOP, SYSCALL, jmp(-3)])];
    let scenario = Scenario::x86(aside, |trace| trace.sync(Some(0x100)).tnt("T").disable(None));
    assert_eq!(loops(&annotate(&scenario, "f")), []);

    let rotated: Program<2> = &[("f", &[jmp(1), NOP, jne(-2), SYSCALL])];
    let scenario = Scenario::x86(rotated, |trace| trace.sync(Some(0x100)).tnt("TTTN").disable(None));
    assert_eq!(loops(&annotate(&scenario, "f")), [(2, 4, Some(1))]);
}

#[test]
fn a_gap_in_a_loop_hides_its_trips_and_an_interrupt_does_not() {
    let program: Program<2> = &[("f", &[NOP, NOP, jne(0), jne(-3), SYSCALL])];
    let scenario = Scenario::x86(program, |trace| {
        trace.sync(Some(0x100)).tnt("NTNT").packet(Packet::Ovf).fup(0x106).tnt("TNN").disable(None)
    });
    assert_eq!(loops(&annotate(&scenario, "f")), [(1, 3, None)]);
    let scenario = Scenario::x86(program, |trace| {
        trace.sync(Some(0x100)).tnt("NTNT").fup(0x104).disable(None).enable(0x104).tnt("NN").disable(None)
    });
    assert_eq!(loops(&annotate(&scenario, "f")), [(1, 3, Some(1))]);
}

#[test]
fn copies_at_other_addresses_add_up_with_their_targets() {
    let program: Program<2> =
        &[("main", &[CALL, JUMP]), ("f", &[RET]), ("", &[NOP, RET]), ("unused", &[RET])];
    let scenario = Scenario::x86(program, |trace| {
        trace.sync(Some(0x100)).tip(0x200).tip(0x102).tip(0x100).tip(0x300).tip(0x102).tip(0x100);
        trace.tip(0x200).tip(0x102).tip(KERNEL + 0x100).tip(KERNEL + 0x200).tip(KERNEL + 0x102)
    });
    let main = annotate(&scenario, "main");
    assert_eq!(counts(&main, 3), [4, 3, 0]);
    let targets = &main.instructions[0].branch.as_ref().unwrap().targets;
    let targets: Vec<_> = targets.iter().map(|it| (it.place.address, it.count)).collect();
    assert_eq!(targets, [(0x200, 3), (0x300, 1)]);

    let unused = annotate(&scenario, "unused");
    assert_eq!((unused.own.instructions, &*unused.instructions[0].text), (0, "rep ret"));
    assert_eq!(counts(&annotate(&scenario, "code*+0x300"), 2), [1, 1]);
    let error = Annotations::find(&scenario.recording, "mian").functions.unwrap_err();
    assert_eq!(error.suggestions, ["main".into()]);
}

#[test]
fn a_cold_part_is_listed_last_whether_or_not_it_ran() {
    // To 0x100 from the instruction at 0x200.
    let to_cold = [[0x0f, 0x85], [0xfa, 0xfe], [0xff, 0xff]];
    let program: Program<2> =
        &[("f.cold", &[SYSCALL]), ("f", &[to_cold[0], to_cold[1], to_cold[2], SYSCALL])];
    for (outcome, count) in [("N", 0), ("T", 1)] {
        let scenario = Scenario::x86(program, |trace| trace.sync(Some(0x200)).tnt(outcome).disable(None));
        let function = annotate(&scenario, "f");
        assert_eq!(function.instructions[0].text, "jne 0x100 <f.cold>");
        let cold = function.instructions.iter().find(|it| it.place.to_string() == "f.cold").unwrap();
        assert_eq!(cold.own.instructions, count);
    }
}

#[test]
fn cycles_go_to_the_instructions_before_their_branch_and_none_pass_in_a_stop() {
    let scenario = Scenario::x86(&[("main", &[CALL, SYSCALL, CALL]), ("slow", &[NOP, RET])], |trace| {
        trace.sync(Some(0x100)).packet(Packet::Cyc(1)).tip(0x200).packet(Packet::Cyc(501)).tip(0x102);
        trace.packet(Packet::Cyc(2)).disable(None).packet(Packet::Cyc(9000)).enable(0x104);
        trace.packet(Packet::Cyc(4)).tip(0x200)
    });
    let cycles =
        |name| Vec::from_iter(annotate(&scenario, name).instructions[..3].iter().map(|it| it.own.cycles));
    assert_eq!((cycles("main"), cycles("slow")), (vec![1, 2, 4], vec![251, 250, 0]));
}

#[test]
fn a_halt_has_the_time_that_it_waited() {
    let scenario = Scenario::x86(&[("idle", &[NOP, HLT, NOP]), ("handler", &[SYSCALL])], |trace| {
        trace.sync_with(Some(0x100), &[Packet::Tsc(1000)]).packet(Packet::Tsc(6000));
        trace.interrupt(0x104, 0x200).disable(None)
    });
    let idle = annotate(&scenario, "idle");
    assert_eq!([0, 1].map(|index| idle.instructions[index].own.time), [0, 5000]);
}

#[test]
fn lines_have_the_instructions_and_the_time_of_the_profile() {
    for seed in 0..20 {
        let scenario = senseless::senseless(seed, 400, 2);
        let mut options = LineOptions::default();
        options.time = true;
        let mut lines = LineProfile::with_options(options);
        lines.add(&scenario.recording);
        let lines =
            lines.lines().iter().fold([0, 0], |sum, it| [sum[0] + it.instructions, sum[1] + it.own.time]);
        let modules = scenario.profile().modules();
        let [instructions, time] =
            modules.iter().fold([0, 0], |sum, it| [sum[0] + it.own.instructions, sum[1] + it.own.time]);
        assert_eq!(lines[0], instructions, "seed {seed}");
        assert!(lines[1].abs_diff(time) * 20 <= time, "seed {seed}: {lines:?} against {time}");
    }
}
