//! A selection of time shows the same part of the whole result.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unspool_analysis::{Backtraces, Function, Moment};

use super::senseless::senseless;
use super::*;

/// A track, a depth, a function, the instruction count, time and stamp of the start and of the end, and the ending.
type Row = (usize, usize, String, [u64; 3], [u64; 3], &'static str);

pub(crate) fn select(recording: &mut Recording, time: Option<Range<u64>>) {
    let mut selection = recording.selection().clone();
    selection.time = time;
    recording.select(selection);
}

fn name(function: &Function) -> String {
    function.name.replace(function.short_module(), "")
}

fn calls(recording: &Recording, options: StackOptions) -> BTreeSet<Row> {
    let mut rows = BTreeSet::new();
    let mut depths = BTreeMap::new();
    let Ok(_) = Calls::new(recording, options).for_each(|event| {
        let point = |moment: Moment| [moment.instructions, moment.time, moment.stamp];
        let depth = depths.entry(event.track).or_insert(0);
        if let CallEventKind::Leave(call, ending) = event.kind {
            *depth -= 1;
            rows.insert((
                event.track,
                event.depth,
                name(call.function),
                point(call.start),
                point(event.now),
                ending.name(),
            ));
        }
        assert_eq!(event.depth, *depth);
        *depth += usize::from(matches!(event.kind, CallEventKind::Enter(_)));
        Ok::<_, Infallible>(())
    });
    assert!(depths.values().all(|&depth| depth == 0));
    rows
}

/// Adds the calls of each function, and the instructions and the time of each function and each stack.
fn add_costs(recording: &Recording, options: StackOptions, sums: &mut BTreeMap<String, [u64; 6]>) {
    let mut add = |key: String, values: [u64; 6]| {
        if values != [0; 6] {
            sums.entry(key).or_default().iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        }
    };
    let mut profile = Profile::new(options);
    profile.add(recording);
    for cost in profile.functions() {
        let (own, total) = (cost.own, cost.total);
        add(
            name(&cost.function),
            [own.instructions, own.time, cost.untraced_time, total.instructions, total.time, cost.calls],
        );
    }
    let mut tree = CallTree::new(options);
    tree.add(recording);
    for node in tree.nodes() {
        let stack = node.stack().map(|function| name(function) + ";").collect();
        add(stack, [node.weight().instructions, node.weight().time, 0, 0, 0, 0]);
    }
}

/// Holds `zoomed`, in three windows that meet at the ends of `window`, to `whole`.
fn check(whole: &Recording, zoomed: &mut Recording, window: Range<u64>, options: StackOptions) {
    let all = calls(whole, options);
    select(zoomed, Some(window.clone()));
    let part = calls(zoomed, options);
    assert_eq!(part.difference(&all).next(), None);
    let begins_inside = all.iter().filter(|(.., [_, _, stamp], _, _)| window.contains(stamp));
    assert_eq!(begins_inside.clone().find(|row| !part.contains(row)), None);
    assert!(begins_inside.count() > 0 || !options.time && !part.is_empty());

    let mut expected = BTreeMap::new();
    add_costs(whole, options, &mut expected);
    let mut found = BTreeMap::new();
    for part in [0..window.start, window.clone(), window.end..u64::MAX] {
        select(zoomed, Some(part));
        add_costs(zoomed, options, &mut found);
    }
    assert_eq!(
        expected.iter().find(|&(key, sums)| found.get(key) != Some(sums)).map(|(key, sums)| (
            key,
            sums,
            found.get(key)
        )),
        None
    );
    assert_eq!(found.len(), expected.len());

    select(zoomed, Some(window));
    let mut profile = Profile::new(options);
    profile.add(zoomed);
    let counted: u64 =
        zoomed.count().tally.blocks().map(|(block, times)| block.instruction_count() as u64 * times).sum();
    assert_eq!(profile.modules().iter().map(|cost| cost.own.instructions).sum::<u64>(), counted);
}

pub(crate) fn sample(architecture: &str, jobs: usize) -> Recording {
    let folder = format!("{}/../../samples/{architecture}", env!("CARGO_MANIFEST_DIR"));
    let mut options = Options::default();
    options.symfs = Some(format!("{folder}/symfs").into());
    options.jobs = NonZeroUsize::new(jobs);
    let mut recording = Recording::open(format!("{folder}/perf.data"), &options).unwrap();
    recording.set_job_bytes(512);
    recording
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, max_shrink_iters: 8, failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_window_of_senseless_flow_is_part_of_the_whole(seed: u64, start in 1100..9000u64, length in 600..2000u64, jobs in 1..5usize, time: bool) {
        let [whole, mut zoomed] = [1, jobs].map(|jobs| {
            let mut scenario = senseless(seed, 1000, jobs);
            scenario.recording.set_job_bytes(400);
            scenario
        });
        prop_assert!(whole.recording.job_count() > 5);
        let mut options = StackOptions::default();
        options.time = time;
        check(&whole.recording, &mut zoomed.recording, start..start + length, options);
    }

    #[test]
    fn a_window_of_a_program_is_part_of_the_whole(is_arm: bool, inlined: bool, ends: [prop::sample::Index; 2], jobs in 1..5usize) {
        let architecture = if is_arm { "aarch64" } else { "x86-64" };
        let whole = sample(architecture, 1);
        let stamps: Vec<u64> = calls(&whole, timed()).iter().map(|(.., [_, _, stamp], _, _)| *stamp).collect();
        let [first, second] = ends.map(|index| *index.get(&stamps));
        let mut options = timed();
        options.inlined = inlined;
        check(&whole, &mut sample(architecture, jobs), first.min(second)..first.max(second) + 1, options);
    }
}

#[test]
fn a_backtrace_has_the_frames_that_are_open_at_its_time() {
    for architecture in ["x86-64", "aarch64"] {
        let recording = sample(architecture, 2);
        let rows = calls(&recording, timed());
        let long_ones = rows.iter().filter(|(.., start, end, _)| end[1] - start[1] > 50);
        assert!(long_ones.clone().count() > 10);
        for (.., start, end, _) in long_ones.step_by(7) {
            let time = start[1].midpoint(end[1]);
            let open = rows.iter().filter(|(.., start, end, _)| (start[1]..end[1]).contains(&time));
            let expected: Vec<_> = open.rev().map(|(_, _, name, ..)| name.clone()).collect();
            let found = Backtraces::at(&recording, Some(time), StackOptions::default());
            let frames = &found.threads[0].frames;
            assert_eq!(frames.iter().map(|frame| name(&frame.function)).collect::<Vec<_>>(), expected);
            // Whatever has an address has it in its own function.
            let code = recording.count().tally.blocks().next().unwrap().0.code();
            for (frame, address) in frames.iter().filter_map(|frame| Some((frame, frame.address?))) {
                let names = [address, address - 1].map(|it| Some(recording.locate(code, it)?.symbol()?.name));
                assert!(names.contains(&Some(&frame.function.name)), "{frame:?} at {time}");
            }
        }
    }
}
