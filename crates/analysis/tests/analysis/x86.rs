//! What x86 code does to stacks.

use unspool_pt::Packet;

use super::*;

/// Flow starts at the first address, and each branch leads to the next.
pub(crate) fn story(program: Program<'_, 2>, addresses: &[u64]) -> String {
    let build = |trace: &mut TraceBuilder| {
        addresses[1..].iter().fold(trace.sync(Some(addresses[0])), |trace, &to| trace.tip(to)).build()
    };
    Scenario::new(EM_X86_64, program, &build(&mut TraceBuilder::new()), Options::default()).story()
}

#[test]
fn one_return_closes_a_chain_of_tail_calls() {
    let program: Program<2> = &[("main", &[CALL, CALL]), ("f", &[JUMP]), ("g", &[JUMP]), ("h", &[RET])];
    assert_eq!(story(program, &[0x100, 0x200, 0x300, 0x400, 0x102, 0x400]), "?main(f(>g(>h()))h())");
}

#[test]
fn tail_calls_in_a_circle_do_not_nest() {
    let program: Program<2> = &[("main", &[CALL]), ("even", &[JUMP]), ("odd", &[JUMP])];
    assert_eq!(story(program, &[0x100, 0x200, 0x300, 0x200, 0x300]), "?main(even(>odd())even(>odd()))");
}

#[test]
fn a_cold_part_belongs_to_its_parent() {
    let program: Program<2> =
        &[("main", &[CALL]), ("f", &[JUMP, RET]), ("f.cold", &[CALL, JUMP]), ("g", &[RET])];
    assert_eq!(story(program, &[0x100, 0x200, 0x300, 0x400, 0x302, 0x202, 0x102]), "?main(f(g()))");
}

#[test]
fn running_on_into_the_next_symbol_is_a_tail_call() {
    let program: Program<2> = &[("main", &[CALL]), ("f", &[NOP]), ("g", &[RET])];
    assert_eq!(story(program, &[0x100, 0x2fd, 0x102]), "?main(f(>g()))");
}

#[test]
fn stubs_and_the_lazy_resolver_make_way_for_the_function() {
    let program: Program<2> = &[
        ("main", &[CALL, CALL]),
        ("puts@plt", &[JUMP]),
        (".plt", &[NOP, JUMP]),
        ("resolve", &[CALL, JUMP]),
        ("fixup", &[RET]),
        ("puts", &[RET]),
    ];
    assert_eq!(
        story(program, &[0x100, 0x200, 0x302, 0x400, 0x500, 0x402, 0x600, 0x102, 0x200, 0x600, 0x104]),
        "?main(puts@plt().plt()resolve(fixup())puts()puts@plt()puts())"
    );
}

/// `call 1f; jmp .; 1: mov [rsp], rax; ret`, with the `ret` at byte 11.
const RETPOLINE: [[u8; 2]; 6] = [[0xe8, 2], [0, 0], [0, 0xeb], [0xfe, 0x48], [0x89, 0x04], [0x24, 0xc3]];

#[test]
fn a_retpoline_is_a_jump() {
    let program: Program<2> = &[("main", &[CALL]), ("__x86_indirect_thunk_rax", &RETPOLINE), ("f", &[RET])];
    assert_eq!(story(program, &[0x100, 0x200, 0x300, 0x102]), "?main(f())");
}

#[test]
fn an_inlined_retpoline_can_stay_in_its_function() {
    let body = [&RETPOLINE[..], &[RET]].concat();
    assert_eq!(story(&[("main", &[CALL]), ("f", &body)], &[0x100, 0x200, 0x20c, 0x102]), "?main(f())");
}

#[test]
fn an_inlined_retpoline_can_be_a_call() {
    let body = [&RETPOLINE[..], &[[0xe8, 0xef], [0xff, 0xff], [0xff, 0x90], RET]].concat();
    let program: Program<2> = &[("main", &[CALL]), ("f", &body), ("g", &[RET])];
    assert_eq!(story(program, &[0x100, 0x20c, 0x300, 0x211, 0x102]), "?main(f(g()))");
}

#[test]
fn a_return_thunk_returns_for_its_user() {
    let thunk = [[0xe8, 2], [0, 0], [0, 0xeb], [0xfe, 0x48], [0x8d, 0x64], [0x24, 8], [0xc3, 0x90]];
    let program: Program<2> = &[("main", &[CALL]), ("f", &[JUMP]), ("__x86_return_thunk", &thunk)];
    assert_eq!(story(program, &[0x100, 0x200, 0x300, 0x102]), "?main(f())");
}

#[test]
fn a_call_that_reads_its_own_address_is_none() {
    let program: Program<2> = &[("main", &[CALL]), ("f", &[[0xe8, 0], [0, 0], [0, 0x58], RET])];
    assert_eq!(story(program, &[0x100, 0x200, 0x102]), "?main(f())");
}

#[test]
fn landing_inside_a_function_unwinds_to_its_nearest_frame() {
    for way in [JUMP, RET] {
        let program: Program<2> =
            &[("main", &[CALL]), ("f", &[CALL, RET, RET]), ("g", &[CALL]), ("longjmp", &[way])];
        assert_eq!(
            story(program, &[0x100, 0x200, 0x200, 0x300, 0x400, 0x204, 0x202, 0x102]),
            "?main(f(f(g(longjmp()^)^)))"
        );
    }
}

#[test]
fn later_returns_tell_which_frame_of_a_recursion_was_unwound_to() {
    let program: Program<2> = &[("main", &[CALL]), ("f", &[CALL, RET, RET]), ("longjmp", &[JUMP])];
    let down = [0x100, 0x200, 0x200, 0x200, 0x300, 0x204];
    assert_eq!(story(program, &[&down[..], &[0x102]].concat()), "?main(f(f(f(longjmp()^)^)^))");
    assert_eq!(story(program, &[&down[..], &[0x202, 0x102]].concat()), "?main(f(f(f(longjmp()^)^)))");
}

#[test]
fn calls_that_fill_the_return_predictor_are_none() {
    // Twice `call 1f; int3; 1:`.
    let stuffing = [[0xe8, 1], [0, 0], [0, 0xcc], [0xe8, 1], [0, 0], [0, 0xcc], RET];
    assert_eq!(story(&[("main", &[CALL]), ("switch", &stuffing)], &[0x100, 0x200, 0x102]), "?main(switch())");
}

#[test]
fn a_trap_that_is_not_traced_goes_on_past_its_instruction() {
    for instruction in [INT3, NOP] {
        let scenario = Scenario::x86(&[("main", &[CALL]), ("f", &[instruction, RET])], |trace| {
            trace.sync(Some(0x100)).tip(0x200).fup(0x200).disable(None).enable(0x202).tip(0x102)
        });
        assert_eq!(scenario.story(), "?main(f())");
    }
}

#[test]
fn a_probe_can_make_the_call_that_it_replaces() {
    let scenario = Scenario::x86(&[("main", &[NOP, CALL, NOP]), ("f", &[RET])], |trace| {
        trace.sync(Some(0x100)).fup(0x102).disable(None).enable(0x200).tip(0x104)
    });
    assert_eq!(scenario.story(), "?main(f())");
}

#[test]
fn the_windows_of_a_paused_trace_stand_side_by_side() {
    let scenario = Scenario::x86(&[("handle", &[CALL]), ("reply", &[RET])], |trace| {
        (0..3).fold(trace.sync(None), |trace, _| trace.enable(0x100).tip(0x200).fup(0x200).disable(None))
    });
    assert_eq!(scenario.story(), "?handle(reply()~)~?handle(reply()~)~?handle(reply())");
}

#[test]
fn a_call_is_not_whole_if_flow_comes_back_elsewhere_in_it() {
    // Any number of calls of `f` may have come and gone meanwhile.
    let body = [[NOP; 20].as_slice(), &[RET]].concat();
    let scenario = Scenario::x86(&[("main", &[CALL]), ("f", &body)], |trace| {
        trace.sync(Some(0x100)).tip(0x200).fup(0x202).disable(None).enable(0x220).tip(0x102)
    });
    assert_eq!(scenario.story(), "?main(f()~)~?main(?f())");
}

#[test]
fn returns_reveal_callers_that_began_with_the_trace() {
    let program: Program<2> = &[("main", &[CALL, CALL]), ("f", &[CALL, RET]), ("g", &[RET])];
    assert_eq!(story(program, &[0x300, 0x202, 0x202, 0x102, 0x300]), "?main(?f(?f(?g()))g())");
}

#[test]
fn a_switch_to_another_stack_begins_afresh() {
    let program: Program<2> =
        &[("main", &[CALL]), ("switch", &[RET]), ("yield", &[CALL, RET]), ("fiber", &[CALL])];
    assert_eq!(story(program, &[0x100, 0x200, 0x302, 0x402]), "?main(switch()~)~?fiber(?yield())");
}

#[test]
fn code_with_no_symbols_is_named_by_where_it_is_called() {
    let program: Program<2> = &[("", &[CALL, CALL]), ("", &[JUMP, CALL, RET]), ("", &[RET])];
    assert_eq!(
        story(program, &[0x100, 0x200, 0x202, 0x300, 0x204, 0x102]),
        "?[code](code+0x200(code+0x300()))"
    );
}

#[test]
fn an_indirect_jump_into_nameless_code_returns_only_to_a_place_after_a_call() {
    let program: Program<2> = &[("", &[CALL, CALL]), ("f", &[JUMP]), ("", &[RET])];
    assert_eq!(story(program, &[0x100, 0x200, 0x300, 0x102, 0x200]), "?[code](f(>code+0x300())f())");
    assert_eq!(story(program, &[0x100, 0x200, 0x102, 0x200]), "?[code](f()f())");
}

#[test]
fn a_page_fault_and_a_restarted_system_call_are_no_calls() {
    let scenario = Scenario::x86(&[("main", &[CALL]), ("f", &[SYSCALL, RET])], |trace| {
        trace.sync(Some(0x100)).tip(0x200).fup(0x200).disable(None).enable(0x200);
        trace.disable(None).enable(0x200).disable(None).enable(0x202).tip(0x102)
    });
    assert_eq!(scenario.story(), "?main(f())");
}

const SIGNALLED: Program<2> =
    &[("main", &[CALL]), ("f", &[NOP, NOP, RET]), ("handler", &[RET]), ("restore", &[SYSCALL])];

#[test]
fn a_signal_handler_starts_with_no_call() {
    let scenario = Scenario::x86(SIGNALLED, |trace| {
        trace.sync(Some(0x100)).tip(0x200).fup(0x202).disable(None);
        trace.enable(0x300).tip(0x400).disable(None).enable(0x300).tip(0x400).disable(None);
        trace.enable(0x202).tip(0x102)
    });
    assert_eq!(scenario.story(), "?main(f(*handler()*restore()*handler()*restore()))");
}

#[test]
fn a_traced_kernel_nests_in_what_it_interrupts() {
    let program: Program<2> =
        &[("main", &[SYSCALL, CALL]), ("f", &[RET]), ("entry", &[CALL, IRET]), ("irq", &[IRET])];
    let scenario = Scenario::x86(program, |trace| {
        trace.sync(Some(0x100)).tip(0x300).tip(0x200).interrupt(0x200, 0x400).tip(0x200);
        trace.tip(0x302).tip(0x102).tip(0x200)
    });
    assert_eq!(scenario.story(), "?main(!entry(f(!irq()))f())");
}

#[test]
fn a_traced_kernel_can_return_into_a_signal_handler() {
    let program = [SIGNALLED, &[("entry", &[IRET])]].concat();
    let scenario = Scenario::x86(&program, |trace| {
        trace.sync(Some(0x100)).tip(0x200).interrupt(0x202, 0x500).tip(0x300).tip(0x400);
        trace.tip(0x500).tip(0x202).tip(0x102)
    });
    assert_eq!(scenario.story(), "?main(f(!entry()*handler()*restore(!entry())))");
}

#[test]
fn a_call_out_of_the_traced_range_ends_when_flow_is_back() {
    let scenario = Scenario::x86(&[("main", &[CALL, CALL]), ("outside", &[RET])], |trace| {
        trace.sync(Some(0x100)).disable(Some(0x200)).enable(0x102).disable(None).enable(0x104)
    });
    assert_eq!(scenario.story(), "?main(outside())");
}

#[test]
fn another_program_starts_another_stack() {
    let scenario = Scenario::x86(&[("main", &[CALL]), ("execve", &[SYSCALL]), ("start", &[CALL])], |trace| {
        trace.sync(Some(0x100)).tip(0x200).disable(None).enable(0x300).tip(0x100)
    });
    assert_eq!(scenario.story(), "?main(execve()~)~?start(main())");
}

#[test]
fn an_aborted_transaction_unwinds() {
    let scenario = Scenario::x86(&[("main", &[CALL, NOP, CALL]), ("f", &[NOP, RET])], |trace| {
        trace.sync(Some(0x100)).tip(0x200).packet(Packet::ModeTsx { in_transaction: false, abort: true });
        trace.interrupt(0x202, 0x104).tip(0x200)
    });
    assert_eq!(scenario.story(), "?main(f()^f())");
}

#[test]
fn no_frame_spans_an_overflow() {
    let scenario = Scenario::x86(&[("main", &[CALL, CALL]), ("f", &[NOP, RET])], |trace| {
        trace.sync(Some(0x100)).tip(0x200).packet(Packet::Ovf).fup(0x202).tip(0x102)
    });
    assert_eq!(scenario.story(), "?main(f()#)# overflow ?main(?f())");
    assert_eq!(scenario.folded(), "[gap];main;f 1\nmain 1\n");
}

#[test]
fn a_return_from_missing_code_takes_up_the_callers_as_inferred() {
    let scenario = Scenario::x86(&[("main", &[CALL]), ("f", &[CALL, RET])], |trace| {
        trace.sync(Some(0x100)).tip(0x200).tip(0x9000).tnt("NN").tip(0x202).tip(0x102)
    });
    assert_eq!(scenario.story(), "?main(f([unknown]()#)#)# missing-code ?main(?f())");
}

#[test]
fn a_write_is_marked_in_its_frame() {
    let ptwrite = [[0xf3, 0x0f], [0xae, 0xe0], RET];
    let scenario = Scenario::x86(&[("main", &[CALL]), ("f", &ptwrite)], |trace| {
        trace
            .sync(Some(0x100))
            .tip(0x200)
            .packet(Packet::Ptw { payload: 7, wide: false, fup: false })
            .tip(0x102)
    });
    assert_eq!(scenario.story(), "?main(f( 7 ))");
}

#[test]
fn an_exception_leaves_each_frame_of_a_recursion_as_it_is_cleaned_up() {
    for way in [JUMP, RET] {
        let program: Program<2> = &[
            ("main", &[CALL, NOP, CALL]),
            ("f", &[CALL, RET, CALL, CALL]),
            ("throw", &[way]),
            ("drop", &[RET]),
            ("_Unwind_Resume", &[way]),
        ];
        let clean_up = [0x204, 0x400, 0x206, 0x500];
        let flow = [&[0x100, 0x200, 0x200, 0x300][..], &clean_up, &clean_up, &[0x104]].concat();
        assert_eq!(
            story(program, &flow),
            "?main(f(f(throw()^drop()_Unwind_Resume()^)^drop()_Unwind_Resume()^)^)"
        );
    }
}
