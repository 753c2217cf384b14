//! The stacks and the profile of a DWT's exception trace and PC samples.

use std::num::NonZeroU64;

use unspool_coresight::Protocol;
use unspool_input::Stream;
use unspool_testkit::random::Random;

use super::*;

/// Words such as `+15` (entry), `-15` (exit), `=0` (return), `@100` (a PC sample), `z` (a sleep sample), `!` (overflow)
/// and `5` (a local timestamp).
fn packets(script: &str) -> Vec<u8> {
    let packet = |word: &str| {
        let exception = |function: u16| (function << 12 | word[1..].parse::<u16>().unwrap()).to_le_bytes();
        match &word[..1] {
            "+" => [&[0x0e][..], &exception(1)].concat(),
            "-" => [&[0x0e][..], &exception(2)].concat(),
            "=" => [&[0x0e][..], &exception(3)].concat(),
            "@" => [&[0x17][..], &u32::from_str_radix(&word[1..], 16).unwrap().to_le_bytes()].concat(),
            "z" => vec![0x15, 0],
            "!" => vec![0x70],
            _ => vec![0xc0, word.parse().unwrap()],
        }
    };
    script.split(' ').flat_map(packet).collect()
}

/// With a fragment for each script.
fn recording(scripts: &[&str]) -> Recording {
    let mut stream = Stream::new("itm", Config::new(Protocol::Itm));
    for (index, script) in scripts.iter().enumerate() {
        if index > 0 {
            stream.lose_trace();
        }
        stream.push(packets(script));
    }
    stream.settle_time(NonZeroU64::new(1_000_000_000));
    Recording::builder(&Options::default()).stream(stream).build().unwrap()
}

/// Each handler as it ends, with its depth, start and duration, and how it began and ended if that was not seen.
fn runs(scripts: &[&str]) -> Vec<String> {
    let mut runs = Vec::new();
    let Ok(_) = Calls::new(&recording(scripts), timed()).for_each(|event| {
        if let CallEventKind::Leave(call, ending) = event.kind
            && &*call.function.name != "[thread mode]"
        {
            let (name, start, depth) = (&call.function.name, call.start.time, event.depth);
            let inferred = if call.entrance == Entrance::Exception { "" } else { "?" };
            let ending = if ending == Ending::Return { "" } else { ending.name() };
            runs.push(format!("{depth} {inferred}{name} {start}+{}{ending}", event.now.time - start));
        }
        Ok::<_, Infallible>(())
    });
    runs
}

#[test]
fn a_handler_nests_in_the_one_that_it_preempts_and_a_chained_one_does_not() {
    let script = "+15 1 +17 10 -17 20 +16 3 -16 5 =15 2 -15 4 =0 1";
    assert_eq!(runs(&[script]), ["2 IRQ1 11+20", "2 IRQ0 34+5", "1 SysTick 1+44"]);
}

#[test]
fn handlers_that_were_active_before_the_trace_are_inferred() {
    let script = "+17 1 -17 20 =16 2 -16 5 =15 2 -15 4 =0 1";
    assert_eq!(runs(&[script]), ["3 IRQ1 1+20", "2 ?IRQ0 1+27", "1 ?SysTick 1+33"]);
}

#[test]
fn no_run_spans_an_overflow_or_a_missing_packet() {
    assert_eq!(runs(&["+15 1 ! -15 9 =0 1"]), ["1 SysTick 1+0gap", "1 ?SysTick 10+0"]);
    assert_eq!(runs(&["+15 1 +15 50 -15 9 =0 1"]), ["1 SysTick 1+0lost", "1 SysTick 51+9"]);
    assert_eq!(runs(&["=0 1 +15 1 =0 50"]), ["1 SysTick 2+0lost"]);
}

#[test]
fn an_exit_whose_timestamp_is_lost_gives_no_duration() {
    assert_eq!(runs(&["+15 1 -15 !"]), ["1 SysTick 1+0gap"]);
    assert_eq!(runs(&["+15 1 -15"]), ["1 SysTick 1+0end"]);
}

#[test]
fn time_goes_on_after_lost_trace() {
    assert_eq!(runs(&["+15 50 -15 9 =0 1", "+14 2 -14 7 =0 1"]), ["1 SysTick 50+9", "1 PendSV 62+7"]);
}

#[test]
fn a_profile_has_samples_and_the_spread_of_durations() {
    let script = "+15 1 @100 2 -15 3 =0 1 z 9 z 9 +15 1 -15 7 =0 1 +15 1 -15 30 =0 1";
    let mut profile = Profile::new(timed());
    assert!(profile.add(&recording(&[script])).has_flow && !profile.has_instructions());
    let row = |cost: &unspool_analysis::FunctionCost| {
        let spread = cost.durations.map(|spread| (spread.median, spread.longest));
        format!("{} {} {} {spread:?}", cost.function.name, cost.samples, cost.own.time)
    };
    let wanted =
        ["SysTick 0 42 Some((7, 30))", "[thread mode] 0 23 None", "[sleep] 2 0 None", "[unknown] 1 0 None"];
    assert_eq!(Vec::from_iter(profile.functions().iter().map(row)), wanted);
}

#[test]
fn frames_nest_whatever_the_packets_say() {
    for seed in 0..200 {
        let mut random = Random::new(seed);
        let words = [
            "+15", "+16", "+17", "+0", "-15", "-16", "-17", "-0", "=0", "=15", "=16", "3", "5", "7", "9", "!",
        ];
        let script = Vec::from_iter((0..80).map(|_| words[random.below(16) as usize])).join(" ");
        let mut open = Vec::new();
        let Ok(_) = Calls::new(&recording(&[&script]), timed()).for_each(|event| {
            match event.kind {
                CallEventKind::Enter(call) => {
                    assert!(!open.contains(&call.function_index), "{script}");
                    open.push(call.function_index);
                }
                CallEventKind::Leave(call, _) => {
                    assert_eq!(open.pop(), Some(call.function_index), "{script}")
                }
                _ => {}
            }
            Ok::<_, Infallible>(())
        });
        assert!(open.is_empty(), "{script}");
    }
}
