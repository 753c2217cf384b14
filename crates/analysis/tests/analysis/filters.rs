//! What a filter leaves of the calls, on traces that are deep or senseless.

use unspool_analysis::CallFilter;

use super::senseless::senseless;
use super::*;

/// The number and the instructions of the frames, by function and depth. Checks that they nest by their ids.
fn sums(
    calls: &Calls<'_>,
    filter: CallFilter,
    keep: impl Fn(u64, usize) -> bool,
) -> BTreeMap<(usize, usize), (u64, u64)> {
    let (mut stacks, mut sums) = (BTreeMap::<usize, Vec<u64>>::new(), BTreeMap::<_, (u64, u64)>::new());
    let Ok(_) = calls.for_each_with(filter, |event| {
        let stack = stacks.entry(event.track).or_default();
        match event.kind {
            CallEventKind::Enter(call) => {
                assert_eq!((event.parent_id, event.depth), (stack.last().copied(), stack.len()));
                stack.push(call.id);
            }
            CallEventKind::Leave(call, _) => {
                assert_eq!((stack.pop(), event.parent_id), (Some(call.id), stack.last().copied()));
                let (count, weight) =
                    event.folded.map_or((1, event.now - call.start), |it| (it.count, it.weight));
                if keep(weight.instructions, event.depth) {
                    let sum = sums.entry((call.function_index, event.depth)).or_default();
                    *sum = (sum.0 + count, sum.1 + weight.instructions);
                }
            }
            _ => {}
        }
        Ok::<_, Infallible>(())
    });
    assert!(stacks.values().all(Vec::is_empty) && !sums.is_empty());
    sums
}

#[test]
fn a_filter_leaves_what_its_limits_say_and_folding_keeps_the_sums() {
    // Folding holds back far fewer levels than this.
    const DEPTH: u64 = 20_000;
    let deep = Scenario::x86(&[("main", &[CALL, CALL]), ("f", &[CALL, RET]), ("g", &[NOP, RET])], |trace| {
        (0..DEPTH).fold(trace.sync(Some(0x100)), |trace, _| trace.tip(0x200)).tip(0x300);
        (0..DEPTH).fold(trace, |trace, _| trace.tip(0x202)).tip(0x102).tip(0x300).tip(0x104)
    });
    for scenario in [deep, senseless(1, 5000, 1), senseless(2, 5000, 1)] {
        let calls = Calls::new(&scenario.recording, StackOptions::default());
        for (shortest, depth, fold) in
            [(0, usize::MAX, true), (5, usize::MAX, false), (0, 3, false), (3, 4, true)]
        {
            let mut filter = CallFilter::default();
            (filter.shortest, filter.depth, filter.fold) = (shortest, depth, fold);
            let expected =
                sums(&calls, CallFilter::default(), |length, level| length >= shortest && level < depth);
            assert!(sums(&calls, filter, |_, _| true) == expected, "{filter:?}");
        }
    }
}
