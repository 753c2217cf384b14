//! Commits, cancels and mispredictions.

use unspool_coresight::etm4::TraceBuilder;

use crate::support::a64::*;
use crate::support::*;

/// The story of a trace of `b.ne 0x1008; br; br`, from a core that is up to four elements ahead.
#[track_caller]
fn story(write: impl FnOnce(&mut TraceBuilder) -> &mut TraceBuilder) -> Vec<String> {
    let commits_in_cycle_counts = "TRCIDR0=0x08000ea1";
    run(&core("cortex-a53", &["TRCIDR8=4", commits_in_cycle_counts]), &words(&[b_ne(2), BR, BR]), write)
        .story()
}

#[test]
fn only_what_is_committed_ran() {
    assert_eq!(story(|trace| trace.start(0x1000).atoms("NE").commit(1)), ["1000-1000"]);
}

#[test]
fn a_full_queue_commits_its_oldest() {
    let lines = story(|trace| {
        trace.start(0x1000).atoms("NE").address(0x1000).atoms("EE").address(0x1000).atoms("N").commit(0)
    });
    assert_eq!(lines, ["1000-1000"]);
}

#[test]
fn a_cancel_takes_addresses_and_contexts_with_it_and_leaves_time() {
    let lines = story(|trace| {
        trace.start(0x1000).atoms("NE").address_with_context(0x7000).timestamp(9).atoms("E").cancel(2);
        trace.atoms("E").address(0x1008).commit(2)
    });
    assert_eq!(lines, ["1000-1000", "time 9+0", "1004-1004>1008"]);
}

#[test]
fn a_mispredict_turns_the_atom_round_and_voids_its_address() {
    let lines =
        story(|trace| trace.start(0x1000).atoms("E").address(0x1008).mispredict().atoms("E").commit(2));
    assert_eq!(lines, ["1000-1000", "1004-1004>?"]);
}

#[test]
fn a_short_cancel_adds_its_atoms_then_cancels_then_mispredicts() {
    let two_atoms_cancel_one = 0x36;
    assert_eq!(story(|trace| trace.start(0x1000).bytes(&[two_atoms_cancel_one]).commit(1)), ["1000-1000"]);
}

#[test]
fn an_exception_can_be_cancelled() {
    let lines = story(|trace| {
        trace.start(0x1000).exception(IRQ, 0x1000).address(0x1004).cancel(1).atoms("E").commit(1)
    });
    assert_eq!(lines, ["1000-1000>1008"]);
}

#[test]
fn a_discard_drops_the_rest_and_flow_resumes() {
    let lines = story(|trace| {
        trace.start(0x1000).atoms("NE").commit(1).discard().trace_on().address(0x1008).atoms("E").commit(1)
    });
    assert_eq!(lines, ["1000-1000", "disable", "enable 1008", "1008-1008>?"]);
}

#[test]
fn cycle_counts_of_every_format_commit() {
    let (format_2, format_2_from_the_top, format_3) = ([0x0c, 0x03], [0x0d, 0xc3], [0x13]);
    let long = TraceBuilder::new(&core("cortex-a53", &["TRCIDR0=0"])).cycle_count(3, 1).build();
    for packet in [&long[..], &format_2, &format_2_from_the_top, &format_3] {
        assert_eq!(story(|trace| trace.start(0x1000).atoms("NE").bytes(packet)), ["1000-1000", "time 0+3"]);
    }
}

#[test]
fn commits_go_first_to_what_was_speculated_before_the_sync_point() {
    let start = |trace: &mut TraceBuilder, commit| {
        trace.sync(2).address_with_context(0x1000).atoms("NE").commit(commit);
    };
    for (commit, wanted) in [(2, 0), (3, 1), (4, 2)] {
        let lines = story(|trace| {
            start(trace, commit);
            trace
        });
        assert_eq!(lines.len(), wanted);
    }
}

#[test]
fn a_cancel_that_reaches_before_the_sync_point_voids_its_address() {
    let lines = story(|trace| {
        trace.sync(2).address_with_context(0x1000).cancel(1).address_with_context(0x1008).atoms("E").commit(2)
    });
    assert_eq!(lines, ["1008-1008>?"]);
}

#[test]
fn a_commit_of_too_much_is_a_gap_up_to_the_next_sync_point() {
    let lines =
        story(|trace| trace.start(0x1000).atoms("N").commit(2).atoms("E").start(0x1008).atoms("E").commit(1));
    assert_eq!(lines[..3], ["1000-1000", "misplaced-packet 1004..?", "sync"]);
    assert_eq!(lines.last().unwrap(), "1008-1008>?");
}

#[test]
fn a_cortex_m7_can_cancel_its_newest_element() {
    let (systick, branch_back) = (15, 0xe7fd);
    let log = run(&core("cortex-m7", &[]), &halves(&[t32::NOP, branch_back, t32::BX_LR]), |trace| {
        trace.start(0x1001).atoms("EEE").atoms("EE").cancel(1).exception(systick, 0x1003).address(0x1005);
        trace.atoms("E").exception_return().address(0x1003).atoms("E").commit(1)
    });
    assert_eq!(log.gaps().next(), None);
    assert_eq!(log.addresses(), [&[0x1000, 0x1002].repeat(4)[..], &[0x1000, 0x1004, 0x1002]].concat());
}

#[test]
fn the_last_element_of_a_cortex_m7_stands_unless_it_resolves_elements_by_packet() {
    let code = halves(&[t32::NOP, 0xe7fd]);
    let plain = run(&core("cortex-m7", &[]), &code, |trace| trace.start(0x1001).atoms("EEE"));
    assert_eq!(plain.addresses(), [0x1000, 0x1002].repeat(3));
    let resolving =
        run(&core("cortex-m7", &[]), &code, |trace| trace.start(0x1001).atoms("E").commit(1).atoms("EE"));
    assert_eq!(resolving.addresses(), [0x1000, 0x1002].repeat(2));
}
