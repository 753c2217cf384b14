//! Stacks that are parked and resumed.

use unspool_analysis::SlowestCalls;

use super::x86::story;
use super::*;

/// `mov rsp, [rdi]`, and a `nop`.
const LOAD_STACK: [[u8; 2]; 2] = [[0x48, 0x8b], [0x27, 0x90]];

pub(crate) fn along(program: Program<'_, 2>, addresses: &[u64]) -> Scenario {
    Scenario::x86(program, |trace| {
        addresses[1..].iter().fold(trace.sync(Some(addresses[0])), |trace, &to| trace.tip(to))
    })
}

#[test]
fn a_fiber_keeps_its_stack_while_it_is_parked() {
    let program: Program<2> =
        &[("main", &[CALL, CALL, NOP]), ("swap", &[RET]), ("fiber", &[CALL, CALL]), ("work", &[CALL, RET])];
    let scenario =
        along(program, &[0x100, 0x200, 0x300, 0x400, 0x200, 0x102, 0x200, 0x402, 0x302, 0x200, 0x104]);
    assert_eq!(scenario.story(), "?main(swap(+fiber(work(swap()swap())swap()~)~))");
    assert_eq!(
        scenario.folded(),
        "fiber 2\nfiber;swap 1\nfiber;work 2\nfiber;work;swap 1\nmain 2\nmain;swap 2\n"
    );
    // What the other stack ran meanwhile is not the call's.
    let work = SlowestCalls::find(&scenario.recording, "work", 9).calls;
    assert_eq!((work.len(), work[0].weight().instructions, work[0].task), (1, 3, Some(2)));
}

#[test]
fn a_fiber_can_end_in_a_tail_call_of_the_switch() {
    let program: Program<2> = &[("main", &[CALL; 3]), ("swap", &[RET]), ("fiber", &[CALL, JUMP])];
    let scenario = along(program, &[0x100, 0x200, 0x300, 0x200, 0x102, 0x200, 0x302, 0x200, 0x104, 0x200]);
    assert_eq!(scenario.folded(), "fiber 2\nfiber;swap 2\nmain 3\nmain;swap 2\n");
}

const WAITERS: Program<2> = &[
    ("main", &[CALL, CALL, CALL, NOP]),
    ("swap", &[RET]),
    ("wait", &[CALL, RET, RET]),
    ("reader", &[CALL, CALL]),
    ("writer", &[CALL, CALL]),
];
/// Starts a reader and a writer, which both wait, and then resumes one of them.
const BOTH_WAIT: [u64; 13] =
    [0x100, 0x200, 0x400, 0x300, 0x200, 0x102, 0x200, 0x500, 0x300, 0x200, 0x104, 0x200, 0x302];

#[test]
fn later_returns_tell_which_of_two_waiting_fibers_goes_on() {
    for (caller, line) in [(0x402, "reader;wait 2\n"), (0x502, "writer;wait 2\n")] {
        let folded = along(WAITERS, &[&BOTH_WAIT[..], &[caller]].concat()).folded();
        assert!(folded.contains(line) && !folded.contains("unknown"), "{folded}");
    }
}

#[test]
fn returns_tell_so_after_a_context_switch_in_a_traced_kernel_too() {
    let kernel: Program<2> = &[("entry", &[CALL, IRET]), ("stop", &[NOP]), ("start", &[NOP, RET])];
    let scenario = Scenario::x86(&[WAITERS, kernel].concat(), |trace| {
        BOTH_WAIT[1..].iter().fold(trace.sync(Some(0x100)), |trace, &to| trace.tip(to));
        trace.interrupt(0x302, KERNEL + 0x600).tip(KERNEL + 0x700).fup(KERNEL + 0x700).disable(None);
        trace.enable(KERNEL + 0x802).tip(KERNEL + 0x602).tip(0x302).tip(0x502)
    });
    let folded = scenario.folded();
    assert!(folded.contains("writer;wait 2\n") && !folded.contains("unknown"), "{folded}");
}

#[test]
fn fibers_that_switch_from_the_same_call_are_told_apart_at_once() {
    let swap = [&LOAD_STACK[..], &[RET]].concat();
    let program: Program<2> =
        &[("main", &[CALL, CALL]), ("yield", &[CALL, RET]), ("swap", &swap), ("fiber", &[CALL, CALL])];
    let folded = along(program, &[0x100, 0x200, 0x300, 0x400, 0x200, 0x300, 0x202, 0x102, 0x200]).folded();
    assert!(folded.contains("fiber;yield 1\n") && folded.contains("main;yield 2\n"), "{folded}");
}

#[test]
fn a_fiber_with_no_symbol_is_not_taken_for_a_frame_of_its_scheduler() {
    let swap = [&LOAD_STACK[..], &[RET]].concat();
    let program: Program<2> = &[("main", &[CALL]), ("", &[CALL, RET]), ("swap", &swap), ("", &[CALL])];
    let story = along(program, &[0x100, 0x200, 0x300, 0x400, 0x300, 0x202, 0x102]).story();
    assert_eq!(story, "?main(code+0x200(swap(?[code](swap()~)~)))");
}

#[test]
fn with_no_return_to_tell_them_apart_the_callers_are_unknown() {
    let program = [&WAITERS[..2], &[("wait", &[CALL, CALL])], &WAITERS[3..]].concat();
    let folded = along(&program, &[&BOTH_WAIT[..], &[0x200]].concat()).folded();
    assert!(folded.contains("[unknown callers];wait 1\n"), "{folded}");
}

#[test]
fn a_return_to_the_start_of_a_function_that_returns_in_its_place_is_a_jump() {
    let program: Program<2> = &[("main", &[CALL]), ("trampoline", &[RET]), ("f", &[RET])];
    assert_eq!(story(program, &[0x100, 0x200, 0x300, 0x102]), "?main(trampoline(>f()))");
}

#[test]
fn a_goroutine_is_parked_when_it_calls_its_scheduler_on_another_stack() {
    let enter = [&LOAD_STACK[..], &[CALL, RET]].concat();
    let leave = [&LOAD_STACK[..], &[JUMP]].concat();
    let program: Program<2> =
        &[("main", &[CALL, NOP]), ("mcall", &enter), ("schedule", &leave), ("system", &[RET])];
    assert_eq!(story(program, &[0x100, 0x200, 0x300, 0x102]), "?main(mcall(+schedule()~))");
    assert_eq!(story(program, &[0x100, 0x200, 0x400, 0x206, 0x102]), "?main(mcall(system()))");
}

#[test]
fn an_rtos_task_goes_on_where_an_exception_took_it_away() {
    const BLX: [u8; 2] = 0x4780_u16.to_le_bytes();
    const BX_LR: [u8; 2] = 0x4770_u16.to_le_bytes();
    const THUMB_NOP: [u8; 2] = 0xbf00_u16.to_le_bytes();
    const PEND_SV: u16 = 14;
    let program: Program<2> = &[
        ("blink", &[BLX, BLX]),
        ("delay", &[THUMB_NOP, BX_LR]),
        ("pendsv", &[BX_LR]),
        ("poll", &[BLX, BLX]),
        ("read", &[THUMB_NOP, BX_LR]),
    ];
    let scenario = Scenario::arm("cortex-m33", program, |trace| {
        let switch = |trace: &mut etm4::TraceBuilder, from, to| {
            trace.exception(PEND_SV, from).address(0x301).atoms("E").exception_return().address(to);
        };
        trace.start(0x101).atoms("E").address(0x201);
        switch(trace, 0x203, 0x401);
        trace.atoms("E").address(0x501);
        switch(trace, 0x503, 0x203);
        trace.atoms("E").address(0x103).atoms("E").address(0x201);
        switch(trace, 0x203, 0x503);
        trace.atoms("E").address(0x403)
    });
    scenario.check_sums();
    assert_eq!(
        scenario.folded(),
        "blink 2\nblink;delay 3\nblink;delay;pendsv 2\npoll 1\npoll;read 2\npoll;read;pendsv 1\n"
    );
}
