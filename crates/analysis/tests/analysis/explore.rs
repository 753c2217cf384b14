//! An explorer gives what the plainer analyses do, whichever way it comes by that.

use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unspool_analysis::{
    CallDiff, CallPlace, CallStep, Explorer, Lane, Moment, Picture, SlowCall, SlowestCalls, Subject, View,
    Watch,
};
use unspool_flow::Item;

use super::senseless::{senseless, senseless_threads};
use super::tasks::along;
use super::zoom::{sample, select};
use super::*;

const GO_ON: Watch<'static> = &|_| true;

fn explore(recording: &Recording, options: StackOptions) -> Explorer<'_> {
    Explorer::new(recording, options, &|_| {})
}

fn everything(explorer: &Explorer<'_>, grain: f64) -> Picture {
    explorer.picture(&View::new(0.0..explorer.length() as f64, grain), GO_ON).unwrap()
}

/// A frame, as a list of calls has it.
#[derive(Clone, Debug)]
struct Listed {
    place: CallPlace,
    name: String,
    start: Moment,
    end: Moment,
}

fn listed(recording: &Recording, options: StackOptions) -> Vec<Listed> {
    let mut frames = Vec::new();
    let Ok(_) = Calls::new(recording, options).for_each(|event| {
        if let CallEventKind::Leave(call, _) = event.kind {
            let place =
                CallPlace { track: event.track, depth: event.depth, position: call.start.instructions };
            frames.push(Listed {
                place,
                name: call.function.name.to_string(),
                start: call.start,
                end: event.now,
            });
        }
        Ok::<_, Infallible>(())
    });
    frames
}

/// Holds the bars of a picture to plain merging of all calls. Returns whether any bar stands for several.
fn check_bars(explorer: &Explorer<'_>, frames: &[Listed], span: Range<u64>, grain: u64) -> bool {
    let origin = explorer.origin().unwrap();
    let mut cells = BTreeMap::<_, Vec<&Listed>>::new();
    for frame in frames {
        let is_long = frame.end.time - frame.start.time >= grain;
        cells
            .entry((frame.place.track, frame.place.depth, frame.start.time / grain, is_long))
            .or_default()
            .push(frame);
    }
    let expected = cells.iter().map(|(&(track, depth, ..), frames)| {
        let longest = frames.iter().map(|frame| frame.end.time - frame.start.time).max().unwrap();
        let times = frames[0].start.time - origin..frames[frames.len() - 1].end.time - origin;
        (track, depth, times, frames.len() as u64, longest)
    });
    let expected: Vec<_> = expected.filter(|it| it.2.start <= span.end && span.start <= it.2.end).collect();

    let picture =
        explorer.picture(&View::new(span.start as f64..span.end as f64, grain as f64), GO_ON).unwrap();
    let mut found = Vec::new();
    for (_, _, bars) in &picture.rows {
        for bar in
            bars.iter().filter(|bar| bar.span.start <= span.end as f64 && span.start as f64 <= bar.span.end)
        {
            let Subject::Call(function, place) = bar.subject else { continue };
            let name = &*explorer.functions()[function].name;
            let mut cell = cells[&(
                place.track,
                place.depth,
                (bar.span.start as u64 + origin) / grain,
                bar.duration >= grain,
            )]
                .iter();
            assert!(
                cell.any(
                    |it| (it.place, &*it.name, it.end.time - it.start.time) == (place, name, bar.duration)
                )
            );
            found.push((
                place.track,
                place.depth,
                bar.span.start as u64..bar.span.end as u64,
                bar.count,
                bar.duration,
            ));
        }
    }
    assert_eq!(found, expected);
    found.iter().any(|bar| bar.3 > 1)
}

fn costs(profile: &Profile) -> String {
    format!("{:#?}", profile.functions())
}

fn stacks(tree: &CallTree) -> Vec<String> {
    let names = |node: unspool_analysis::Node<'_>| Vec::from_iter(node.stack().map(|it| &*it.name)).join(";");
    tree.nodes().map(|node| format!("{:?} {} {:?}", node.thread(), names(node), node.weight())).collect()
}

/// The addresses of all that ran in a call, from stepping through it and its callees a few steps at a time.
fn step_through(explorer: &Explorer<'_>, call: &SlowCall, addresses: &mut Vec<u64>) {
    let mut position = call.start.instructions;
    while position < call.end.instructions {
        for step in explorer.steps(call, position, 500, GO_ON).unwrap().steps {
            match step {
                CallStep::Instruction(it) if it.position == position => {
                    addresses.push(it.place.address);
                    position += 1;
                }
                CallStep::Call(inner, _) if inner.start.instructions == position => {
                    step_through(explorer, &inner, addresses);
                    position = inner.end.instructions;
                }
                _ => {}
            }
        }
    }
}

fn addresses(recording: &Recording) -> Vec<u64> {
    let blocks = recording
        .entries()
        .filter_map(|it| if let Item::Block(block) = it.item { Some(block) } else { None });
    blocks.flat_map(|block| block.addresses()).collect()
}

/// Main calls f, which calls g, so many times and with no timing.
fn untimed(times: usize) -> Scenario {
    let mut scenario =
        Scenario::x86(&[("main", &[CALL, JUMP]), ("f", &[NOP, CALL, RET]), ("g", &[NOP, RET])], |trace| {
            for _ in 0..times {
                trace.sync(Some(0x100)).tip(0x200).tip(0x300).tip(0x204).tip(0x102).tip(0x100);
            }
            trace.fup(0x100).disable(None)
        });
    scenario.recording.set_job_bytes(100);
    scenario
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, max_shrink_iters: 8, failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn threads_and_tasks_have_their_calls(seed: u64) {
        let scenario = senseless_threads(seed);
        let (explorer, frames) = (explore(&scenario.recording, timed()), listed(&scenario.recording, timed()));
        for grain in [1, 64] {
            check_bars(&explorer, &frames, 0..explorer.length(), grain);
        }
        for frame in frames.iter().filter(|frame| frame.start.instructions < frame.end.instructions) {
            let found = explorer.call(CallPlace { position: frame.end.instructions - 1, ..frame.place }, GO_ON).unwrap();
            prop_assert_eq!((explorer.place_of(&found.call), found.call.weight()), (frame.place, frame.end - frame.start));
            prop_assert_eq!((found.stack.len(), &*found.stack[0].1.function.name), (frame.place.depth + 1, &*frame.name));
        }
        let ran: u64 = explorer.tracks().iter().map(|track| track.instructions).sum();
        prop_assert_eq!(ran, scenario.recording.totals().instructions);
    }

    #[test]
    fn a_part_has_the_costs_of_a_selection(is_arm: bool, inlined: bool, ends: [prop::sample::Index; 2], jobs in 1..4usize) {
        let [whole, mut selected] = [jobs, 1].map(|jobs| sample(if is_arm { "aarch64" } else { "x86-64" }, jobs));
        let mut options = timed();
        options.inlined = inlined;
        let explorer = explore(&whole, options);
        let mut ends = ends.map(|end| 1 + end.index(explorer.length() as usize) as u64);
        ends.sort_unstable();
        for part in [None, Some(ends[0]..ends[1])] {
            let origin = explorer.origin().unwrap();
            select(&mut selected, part.clone().map(|part| origin + part.start..origin + part.end));
            let (mut profile, mut tree) = (Profile::new(options), CallTree::new(options));
            // A profile with no instructions has no unit for its untraced time.
            if !profile.add(&selected).has_flow {
                prop_assert_eq!(explorer.profile(part, GO_ON).unwrap().modules()[0].own.instructions, 0);
                continue;
            }
            tree.add(&selected);
            prop_assert_eq!(costs(&explorer.profile(part.clone(), GO_ON).unwrap()), costs(&profile));
            prop_assert_eq!(stacks(&explorer.call_tree(part, GO_ON).unwrap().0), stacks(&tree));
        }
    }
}

#[test]
fn bars_are_the_calls_merged() {
    for (seed, job_bytes, threads) in [(1, 1 << 20, 1), (2, 400, 3)] {
        let mut scenario = senseless(seed, 20_000, threads);
        scenario.recording.set_job_bytes(job_bytes);
        let (explorer, frames) =
            (explore(&scenario.recording, timed()), listed(&scenario.recording, timed()));
        for span in [0..3000, 71_234..99_999, 190_000..explorer.length()] {
            let are_merged =
                [1, 16, 256, 4096].map(|grain| check_bars(&explorer, &frames, span.clone(), grain));
            assert!(are_merged[3]);
        }

        // One large job has to be decoded, and small ones need not be.
        let mut view = View::new(0.0..100_000.0, 1.0);
        view.budget = 0;
        let picture = explorer.picture(&view, GO_ON).unwrap();
        assert_eq!(picture.is_coarse, scenario.recording.job_count() == 1);
        assert_eq!(picture.rows, explorer.picture(&View::new(view.span, picture.grain), GO_ON).unwrap().rows);
    }
}

#[test]
fn zooming_reveals_every_call_and_then_every_instruction() {
    let recording = sample("x86-64", 2);
    let (explorer, frames) = (explore(&recording, timed()), listed(&recording, timed()));
    let origin = explorer.origin().unwrap();
    assert!(frames.iter().any(|frame| frame.start.time == frame.end.time));
    let all = addresses(&recording);
    for frame in frames.iter().filter(|frame| frame.end.time - frame.start.time < 5).step_by(3) {
        let span = (frame.start.time - origin) as f64..(frame.end.time - origin + 1) as f64;
        let picture = explorer.picture(&View::new(span, 0.001), GO_ON).unwrap();
        let mut bars = picture.rows.iter().flat_map(|(_, _, bars)| bars);
        let bar =
            bars.find(|bar| matches!(bar.subject, Subject::Call(_, place) if place == frame.place)).unwrap();
        assert_eq!((bar.count, bar.duration), (1, frame.end.time - frame.start.time));

        let inside = bar.span.start + 0.001..bar.span.end - 0.001;
        let found = explorer.instructions(frame.place.track, inside.clone(), 100, GO_ON).unwrap();
        let expected = &all[frame.start.instructions as usize..frame.end.instructions as usize];
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.place.address)), expected);
        assert_eq!(found[0].depth, frame.place.depth);
        assert!(
            explorer
                .instructions(frame.place.track, inside, expected.len() as u64 - 1, GO_ON)
                .unwrap()
                .is_empty()
        );
    }
}

#[test]
fn stepping_gives_the_instructions_that_ran() {
    for architecture in ["x86-64", "aarch64"] {
        let recording = sample(architecture, 1);
        let (explorer, all) = (explore(&recording, timed()), addresses(&recording));
        let frames = listed(&recording, timed());
        let requests = frames.iter().filter(|frame| frame.name == "serve_request");
        for frame in requests.filter(|frame| (frame.end - frame.start).instructions < 1000).step_by(4) {
            let call = explorer.call(frame.place, GO_ON).unwrap().call;
            let mut found = Vec::new();
            step_through(&explorer, &call, &mut found);
            assert_eq!(found, all[frame.start.instructions as usize..frame.end.instructions as usize]);
        }

        // These steps are found backwards too.
        let sort = frames.iter().find(|frame| frame.name == "selection_sort").unwrap();
        let call = explorer.call(sort.place, GO_ON).unwrap().call;
        let middle = sort.start.instructions + 20_000;
        let steps = explorer.steps(&call, middle, 15_000, GO_ON).unwrap();
        assert_eq!(steps.positions, middle - 15_000..middle + 15_001);
        let found = steps
            .steps
            .iter()
            .map(|it| if let CallStep::Instruction(it) = it { it.place.address } else { 0 });
        assert_eq!(Vec::from_iter(found), all[steps.positions.start as usize..steps.positions.end as usize]);

        let annotated =
            &unspool_analysis::Annotations::find(&recording, "selection_sort").functions.unwrap()[0];
        let expected =
            annotated.lines.iter().filter(|line| line.count > 0).map(|it| (it.source.clone(), it.count));
        assert_eq!(explorer.lines(&call, GO_ON).unwrap(), Vec::from_iter(expected));
    }
}

#[test]
fn stepping_goes_on_across_jobs_and_interrupts() {
    let mut scenario = senseless(3, 600, 1);
    scenario.recording.set_job_bytes(200);
    for recording in [&scenario.recording, &untimed(20).recording] {
        let (explorer, mut found) = (explore(recording, timed()), Vec::new());
        let outermost = listed(recording, timed()).into_iter().filter(|frame| frame.place.depth == 0);
        for frame in outermost.filter(|frame| frame.start.instructions < frame.end.instructions) {
            step_through(&explorer, &explorer.call(frame.place, GO_ON).unwrap().call, &mut found);
        }
        let mut expected = addresses(recording);
        // Tasks take turns.
        [&mut found, &mut expected].into_iter().for_each(|addresses| addresses.sort_unstable());
        assert_eq!(found, expected);
    }
}

#[test]
fn durations_and_comparisons_are_those_of_the_other_analyses() {
    for (architecture, inlined) in [("x86-64", false), ("aarch64", false), ("x86-64", true)] {
        let (recording, mut options) = (sample(architecture, 2), timed());
        options.inlined = inlined;
        let explorer = explore(&recording, options);
        for cost in explorer.profile(None, GO_ON).unwrap().functions() {
            let (name, function) =
                (&cost.function.name, explorer.functions().iter().position(|it| *it == cost.function));
            let found = explorer.durations(function.unwrap(), None, 3, GO_ON).unwrap();
            let slowest = SlowestCalls::find_with(&recording, name, 3, options);
            let places = |calls: &[SlowCall]| {
                Vec::from_iter(calls.iter().map(|it| (explorer.place_of(it), it.weight())))
            };
            assert_eq!((found.count, found.spread), (slowest.call_count, cost.durations), "{name}");
            assert_eq!(places(&found.slowest), places(&slowest.calls), "{name}");
            assert_eq!(found.bins.iter().map(|bin| bin.count).sum::<u64>(), found.count);

            let Ok(expected) = CallDiff::find(&recording, name, options).calls else { continue };
            let (diff, _) = explorer.compare([&found.median.unwrap(), &found.slowest[0]], GO_ON).unwrap();
            assert_eq!(format!("{diff:?}"), format!("{:?}", expected.stacks), "{name}");
        }
    }
}

#[test]
fn with_no_timing_the_axis_is_instructions() {
    let scenario = untimed(50);
    let explorer = explore(&scenario.recording, timed());
    assert!(scenario.recording.job_count() > 5);
    assert_eq!((explorer.time_unit(), explorer.origin(), explorer.length()), (None, None, 350));
    let picture = everything(&explorer, 1.0);
    let spans = |depth| {
        let (.., bars) = picture.rows.iter().find(|(_, lane, _)| *lane == Lane::Calls(depth)).unwrap();
        Vec::from_iter(bars.iter().map(|bar| bar.span.start as u64..bar.span.end as u64))
    };
    assert_eq!(spans(0), Vec::from_iter(Some(0..350)));
    assert_eq!(spans(1), Vec::from_iter((0..50).map(|turn| 7 * turn + 1..7 * turn + 6)));
    assert_eq!(costs(&explorer.profile(None, GO_ON).unwrap()), costs(&scenario.profile()));
    for part in [0..1, 3..4, 20..211, 349..350] {
        let functions = explorer.profile(Some(part.clone()), GO_ON).unwrap().functions();
        assert_eq!(functions.iter().map(|cost| cost.own.instructions).sum::<u64>(), part.end - part.start);
    }
}

#[test]
fn with_no_timing_a_call_counts_the_instructions_of_its_own_task() {
    let program: Program<2> = &[("main", &[CALL, CALL, NOP]), ("swap", &[RET]), ("fiber", &[CALL, CALL])];
    let scenario = along(program, &[0x100, 0x200, 0x300, 0x200, 0x102, 0x200, 0x302, 0x200, 0x104]);
    let (explorer, frames) = (explore(&scenario.recording, timed()), listed(&scenario.recording, timed()));
    let main = frames.iter().find(|frame| frame.name == "main").unwrap();
    let picture = everything(&explorer, 1.0);
    let mut bars = picture.rows.iter().flat_map(|(.., bars)| bars);
    let bar = bars.find(|bar| matches!(bar.subject, Subject::Call(_, place) if place == main.place)).unwrap();
    // The fiber runs two instructions among main's four.
    assert_eq!((bar.span.clone(), bar.duration, (main.end - main.start).instructions), (0.0..6.0, 4, 4));
}

#[test]
fn a_beginning_shows_what_the_whole_does_there() {
    let scenario = untimed(500);
    assert!(Explorer::of_beginning(&scenario.recording, timed(), 1 << 20).is_none());
    let beginning = Explorer::of_beginning(&scenario.recording, timed(), 1000).unwrap();
    let whole = explore(&scenario.recording, timed());
    assert!((100..whole.length() / 4).contains(&beginning.length()));
    let mut view = View::new(0.0..beginning.length() as f64 - 10.0, 1.0);
    view.depths = 1..3;
    let [part, all] = [&beginning, &whole].map(|explorer| {
        let rows = explorer.picture(&view, GO_ON).unwrap().rows.into_iter();
        let calls = rows.filter(|(_, lane, _)| matches!(lane, Lane::Calls(_)));
        Vec::from_iter(calls.flat_map(|(.., bars)| bars).map(|bar| bar.span))
    });
    assert!(part.len() > 20);
    assert_eq!(part, all);
}

#[test]
fn marks_are_those_of_a_list_of_calls() {
    let scenario = senseless(5, 3000, 2);
    let explorer = explore(&scenario.recording, timed());
    let (mut gaps, mut untraced) = (0, 0);
    let Ok(_) = Calls::new(&scenario.recording, timed()).for_each(|event| {
        gaps += u64::from(matches!(event.kind, CallEventKind::Gap(_)));
        untraced += u64::from(matches!(event.kind, CallEventKind::Untraced(..)));
        Ok::<_, Infallible>(())
    });
    for grain in [1.0, 1000.0] {
        let picture = everything(&explorer, grain);
        let count = |wanted| {
            let rows = picture.rows.iter().filter(|(_, lane, _)| *lane == wanted);
            rows.flat_map(|(.., bars)| bars).map(|bar| bar.count).sum::<u64>()
        };
        assert_eq!((count(Lane::Gaps), count(Lane::Untraced)), (gaps, untraced));
        assert!(gaps > 50 && untraced > 50 && count(Lane::Interrupts) > 50);
    }
}

#[test]
fn ipc_adds_up_to_the_profile() {
    let recording = sample("x86-64", 2);
    let explorer = explore(&recording, timed());
    let profile = explorer.profile(None, GO_ON).unwrap();
    let whole = profile.modules()[0].own;
    for grain in [1.0, 5000.0] {
        let picture = everything(&explorer, grain);
        let sums = picture.ipc[0]
            .1
            .iter()
            .fold((0, 0), |sums, bar| (sums.0 + bar.instructions, sums.1 + bar.cycles));
        assert_eq!(sums, (whole.instructions, whole.cycles));
    }
}

#[test]
fn work_stops_when_the_watch_says_so() {
    let mut scenario = senseless(1, 1000, 1);
    scenario.recording.set_job_bytes(400);
    let explorer = explore(&scenario.recording, timed());
    let asked = std::sync::atomic::AtomicUsize::new(0);
    let twice = |_| asked.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < 2;
    assert!(explorer.profile(None, &twice).is_none());
    assert_eq!(asked.into_inner(), 3);
}
