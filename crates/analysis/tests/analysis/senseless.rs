//! Flow that follows no convention.

use std::num::NonZeroUsize;

use unspool_analysis::{Backtrace, Backtraces};
use unspool_pt::Packet;
use unspool_testkit::perf::{PerfFile, Setup};
use unspool_testkit::random::Random;

use super::*;

/// Any branch to anywhere, with interrupts, stops and gaps. Step `n` is at about the time `1000 + 10 * n`.
pub(crate) fn senseless(seed: u64, steps: u64, jobs: usize) -> Scenario {
    let body = [CALL, CALL, RET, JUMP, RET, SYSCALL, IRET];
    let program = ["a", "b", "a.cold", "", "c@plt", ".plt", "execve"].map(|name| (name, &body[..]));
    let mut random = Random::new(seed);
    let mut trace = TraceBuilder::new();
    let mut at = 0x100;
    let mut returns = Vec::new();
    for step in 0..steps {
        let time = 1000 + 10 * step;
        if step % 50 == 0 {
            trace.sync_with(Some(at), &[Packet::Tsc(time)]);
        } else if random.below(4) == 0 {
            trace.packet(Packet::Tsc(time));
        }
        let mut to = 0x100 * (1 + random.below(7)) + 2 * random.below(7);
        // Most returns are honest, so that stacks live for a while.
        match body[at as usize % 0x100 / 2] {
            CALL => returns.push(at + 2),
            RET if random.below(8) > 0 => to = returns.pop().unwrap_or(to),
            _ => {}
        }
        let later = Packet::Tsc(time + 5);
        match random.below(40) {
            0 | 1 => trace.interrupt(at, to),
            2 => trace.fup(at).disable(None).packet(later).enable(to),
            3 | 4 => trace.fup(at).disable(None).packet(later).enable(at).tip(to),
            5 => trace.disable(None).packet(later).enable(to),
            6 => trace.tip(0x9000).tnt("N").tip(to),
            7 => trace.packet(Packet::Ovf).fup(to),
            _ => trace.tip(to),
        };
        at = to;
    }
    let mut options = Options::default();
    options.jobs = NonZeroUsize::new(jobs);
    Scenario::new(EM_X86_64, &program, &trace.build(), options)
}

/// Three threads of one process take turns on two CPUs, with the same flow and with switches of stack.
pub(crate) fn senseless_threads(seed: u64) -> Scenario {
    // The last is `mov rsp, [rdi]`.
    let body = [
        CALL,
        CALL,
        RET,
        JUMP,
        RET,
        SYSCALL,
        IRET,
        [0x48, 0x8b],
        [0x27, 0x90],
        JUMP,
        [0x48, 0x8b],
        [0x27, 0x90],
        CALL,
        RET,
    ];
    let starts = [0, 1, 2, 3, 4, 5, 6, 7, 10, 13];
    let program = ["a", "b", "_Unwind_Resume", "", "c@plt", "execve"].map(|name| (name, &body[..]));
    let mut random = Random::new(seed);
    let mut file = PerfFile::new(Setup { cpus: 2, ..Setup::default() });
    file.at(1).thread(7, 7).comm("app").itrace_start().on(1).itrace_start();
    let mut traces = [TraceBuilder::new(), TraceBuilder::new()];
    let mut places = [0x100; 3];
    let mut returns = Vec::new();
    for time in (100..).step_by(100).take(40) {
        let (cpu, thread) = (random.below(2) as usize, random.below(3) as usize);
        file.on(cpu as _).at(time).thread(7, 7 + thread as u32).switch_in().at(time + 50).switch_out();
        let at = &mut places[thread];
        let trace = traces[cpu].sync_with(None, &[Packet::Tsc(time + 10)]).enable(*at);
        for _ in 0..random.below(12) {
            let mut to = 0x100 * (1 + random.below(6)) + 2 * starts[random.below(10) as usize];
            match *at % 0x100 / 2 {
                0 | 1 => returns.push(*at + 2),
                10 => returns.push(*at + 6),
                2 | 4 | 13 if random.below(4) > 0 => to = returns.pop().unwrap_or(to),
                3 | 7 if random.below(2) > 0 => to = returns.pop().unwrap_or(to),
                _ => {}
            }
            match random.below(30) {
                0 => trace.interrupt(*at, to),
                1 => trace.fup(*at).disable(None).enable(to),
                2 => trace.packet(Packet::Ovf).fup(to),
                _ => trace.tip(to),
            };
            *at = to;
        }
        trace.fup(*at).disable(None);
    }
    file.at(9000).on(0).trace(&traces[0].build()).on(1).trace(&traces[1].build());
    Scenario::new(EM_X86_64, &program, &file.to_bytes(), Options::default())
}

#[test]
fn senseless_threads_add_up_to_their_process() {
    for seed in 0..12 {
        let mut scenario = senseless_threads(seed);
        scenario.story();
        let whole = Backtraces::at(&scenario.recording, Some(2030), timed()).threads;
        let instructions = |scenario: &Scenario| -> u64 {
            scenario.profile().functions().iter().map(|cost| cost.own.instructions).sum()
        };
        let mut left = instructions(&scenario);
        for tid in 7..10 {
            let mut selection = scenario.recording.selection().clone();
            selection.tids = vec![tid];
            scenario.recording.select(selection);
            scenario.story();
            left -= instructions(&scenario);
            let of_thread = |threads: &[Backtrace]| -> Vec<_> {
                let own = threads.iter().filter(|it| it.thread.is_some_and(|thread| thread.tid == tid));
                own.flat_map(|it| &it.frames).map(|frame| (frame.entrance, frame.address)).collect()
            };
            let alone = Backtraces::at(&scenario.recording, Some(2030), timed()).threads;
            assert_eq!(of_thread(&alone), of_thread(&whole), "seed {seed}");
        }
        assert_eq!(left, 0, "seed {seed}");
    }
}
