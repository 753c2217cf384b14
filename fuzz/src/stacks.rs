//! The analyses of call stacks, which must account for every instruction.

use std::collections::HashMap;
use std::convert::Infallible;

use unspool::analysis::{Backtraces, CallEventKind, CallFilter, CallTree, Calls, Profile, StackOptions};
use unspool::{Recording, Selection};

/// Checks the whole recording, and then the middle third of its time.
pub fn check(recording: &mut Recording) {
    let mut options = StackOptions::default();
    options.time = true;
    check_selected(recording, options, None);

    let times = recording.entries().filter_map(|entry| entry.time);
    let (first, last) = times.fold((u64::MAX, 0), |(first, last), time| (time.min(first), time.max(last)));
    let Some(span) = last.checked_sub(first) else { return };
    let mut selection = Selection::default();
    selection.time = Some(first + span / 3..(last - span / 3).saturating_add(1));
    recording.select(selection);
    check_selected(recording, options, Some(first + span / 2));
}

fn check_selected(recording: &Recording, mut options: StackOptions, time: Option<u64>) {
    let tally = recording.count().tally;
    let counted: u64 = tally.blocks().map(|(block, times)| block.instruction_count() as u64 * times).sum();

    let mut profile = Profile::new(options);
    profile.add(recording);
    assert_eq!(profile.functions().iter().map(|cost| cost.own.instructions).sum::<u64>(), counted);

    if time.is_none() {
        crate::explorer::check(recording, counted);
    }

    let mut tree = CallTree::new(options);
    tree.add(recording);
    assert_eq!(tree.nodes().map(|node| node.weight().instructions).sum::<u64>(), counted);

    options.call_sites = true;
    let calls = Calls::new(recording, options);
    let mut filter = CallFilter::default();
    check_nesting(&calls, filter);
    (filter.shortest, filter.hide_stubs, filter.fold) = (2, true, true);
    check_nesting(&calls, filter);
    let backtraces = Backtraces::at(recording, time, options);
    assert!(backtraces.threads.is_sorted_by_key(|backtrace| backtrace.thread));
}

/// Each frame that enters also leaves, and the frames of a track nest.
fn check_nesting(calls: &Calls<'_>, filter: CallFilter) {
    let mut stacks = HashMap::<usize, Vec<usize>>::new();
    let Ok(_) = calls.for_each_with(filter, |event| {
        let stack = stacks.entry(event.track).or_default();
        match event.kind {
            CallEventKind::Enter(call) => stack.push(call.function_index),
            CallEventKind::Leave(call, _) => assert_eq!(stack.pop(), Some(call.function_index)),
            _ => {}
        }
        Ok::<_, Infallible>(())
    });
    assert!(stacks.values().all(Vec::is_empty));
}
