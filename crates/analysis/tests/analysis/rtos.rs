//! The tasks of an RTOS.

use super::*;

const BLX: [u8; 2] = 0x4780_u16.to_le_bytes();
const BX_LR: [u8; 2] = 0x4770_u16.to_le_bytes();
const NOP: [u8; 2] = 0xbf00_u16.to_le_bytes();
/// `msr psp, r0; bx lr`
const SWITCH: [[u8; 2]; 3] = [[0x80, 0xf3], [0x09, 0x88], BX_LR];
const PEND_SV: u16 = 14;

/// Two tasks, which both wait two calls deep in the same code.
const KERNEL_AND_TASKS: Program<2> = &[
    ("pendsv", &SWITCH),
    ("yield", &[NOP, BX_LR]),
    ("sleep", &[BLX, BX_LR]),
    ("blink", &[BLX; 4]),
    ("poll", &[BLX; 4]),
    ("shell", &[BLX; 4]),
];

/// Follows a script of addresses to branch to, and of `FROM>TO` for a switch by PendSV. `!` is an overflow.
fn run(program: Program<'_, 2>, script: &str) -> Scenario {
    let thumb = |text: &str| u64::from_str_radix(text, 16).unwrap() | 1;
    Scenario::arm("cortex-m33", program, |trace| {
        let mut words = script.split(' ');
        trace.start(thumb(words.next().unwrap()));
        while let Some(word) = words.next() {
            match word.split_once('>') {
                Some((from, to)) => trace
                    .exception(PEND_SV, thumb(from))
                    .address(0x101)
                    .atoms("E")
                    .exception_return()
                    .address(thumb(to)),
                None if word == "!" => trace.overflow().start(thumb(words.next().unwrap())),
                None => trace.atoms("E").address(thumb(word)),
            };
        }
        trace
    })
}

/// The calls of a function as they end, each with the name of its task, its instructions and its ending.
fn calls_of(scenario: &Scenario, function: &str) -> Vec<String> {
    scenario.check_sums();
    let calls = Calls::new(&scenario.recording, timed());
    let mut found = Vec::new();
    let Ok(_) = calls.for_each(|event| {
        if let CallEventKind::Leave(call, ending) = event.kind
            && &*call.function.name == function
        {
            let task = event.task.map_or("-", |task| &calls.tasks().nth(task - 1).unwrap().name);
            found.push(format!("{task} {} {}", (event.now - call.start).instructions, ending.name()));
        }
        Ok::<_, Infallible>(())
    });
    found
}

#[test]
fn tasks_that_wait_at_one_address_keep_the_calls_that_they_share() {
    let scenario =
        run(KERNEL_AND_TASKS, "400 300 200 202>500 300 200 202>202 302 402 300 200 202>202 302 502");
    assert_eq!(calls_of(&scenario, "yield"), ["blink 4 return", "blink 3 end", "poll 4 return"]);
}

#[test]
fn a_switch_may_go_back_to_the_task_that_it_left() {
    let scenario = run(KERNEL_AND_TASKS, "400 300 200 202>500 300 200 202>202 302 502");
    assert_eq!(calls_of(&scenario, "sleep"), ["- 4 end", "poll 6 return"]);
}

#[test]
fn a_task_that_waited_before_the_trace_began_takes_no_frames_of_another() {
    let scenario = run(KERNEL_AND_TASKS, "400 300 200 202>202 302 502 300 200 202>202 302 402");
    assert_eq!(
        scenario.folded().lines().filter(|line| line.contains("blink") && line.contains("poll")).count(),
        0
    );
    assert_eq!(calls_of(&scenario, "sleep"), ["poll 2 return", "poll 4 end", "blink 6 return"]);
}

#[test]
fn no_call_of_a_waiting_task_spans_an_overflow() {
    let scenario = run(KERNEL_AND_TASKS, "400 300 200 202>500 300 ! 502 300 200 202>202 302 402");
    let sleeps = calls_of(&scenario, "sleep");
    assert_eq!((&*sleeps[0], &*sleeps[sleeps.len() - 1]), ("- 4 gap", "blink 2 return"));
}

#[test]
fn tasks_that_start_in_one_function_of_the_kernel_are_named_after_its_callee() {
    let scenario = run(KERNEL_AND_TASKS, "200 202>600 400 400>600 500 500>400 300");
    let calls = Calls::new(&scenario.recording, timed());
    assert_eq!(Vec::from_iter(calls.tasks().map(|function| &*function.name)), ["blink", "poll"]);
}

#[test]
fn a_scheduler_that_is_called_starts_and_resumes_tasks_with_no_exception() {
    const BLX: [u8; 4] = 0xe12f_ff30_u32.to_le_bytes();
    const BX_LR: [u8; 4] = 0xe12f_ff1e_u32.to_le_bytes();
    const BX_R0: [u8; 4] = 0xe12f_ff10_u32.to_le_bytes();
    const LDR_SP: [u8; 4] = 0xe590_d008_u32.to_le_bytes();
    const RFE: [u8; 4] = 0xf8bd_0a00_u32.to_le_bytes();
    let program: Program<4> = &[
        ("boot", &[BLX]),
        ("schedule", &[LDR_SP, BX_R0, RFE, BX_LR]),
        ("sleep", &[BLX, BX_LR]),
        ("blink", &[BLX; 3]),
        ("poll", &[BLX; 3]),
    ];
    let mut trace = etm4::TraceBuilder::new(&Config::preset("cortex-r52").unwrap());
    trace.start(0x100);
    for to in [0x200, 0x208, 0x400, 0x300, 0x200, 0x208, 0x500, 0x300, 0x200, 0x20c, 0x304, 0x404] {
        trace.atoms("E").address(to);
    }
    let mut options = Options::default();
    (options.core, options.framing) = (Some("cortex-r52".into()), Some(Framing::Unformatted));
    let scenario = Scenario::new(EM_ARM, program, &trace.build(), options);
    assert_eq!(calls_of(&scenario, "sleep"), ["poll 4 end", "blink 5 return"]);
    assert_eq!(calls_of(&scenario, "boot"), ["- 4 end"]);
}
