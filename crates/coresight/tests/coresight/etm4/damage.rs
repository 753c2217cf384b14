//! Missing code, wrong code and broken trace.

use unspool_coresight::Decoder;
use unspool_coresight::etm4::TraceBuilder;
use unspool_flow::{Cache, GapCause, Image, Resync};

use crate::invariants::check_chunks;
use crate::support::a64::*;
use crate::support::*;

/// The story of a trace of `nop; b 0x1000; ret`, without what merely says that flow resumes.
#[track_caller]
fn story(write: impl FnOnce(&mut TraceBuilder) -> &mut TraceBuilder) -> Vec<String> {
    let mut lines = run(&core("cortex-a53", &[]), &words(&[NOP, b(-1), RET]), write).story();
    lines.retain(|line| !["sync", "context", "disable", "enable"].iter().any(|name| line.starts_with(name)));
    lines
}

#[test]
fn every_traced_address_without_code_is_reported() {
    let lines = story(|trace| {
        trace.start(0x5000).atoms("EE").address(0x6000).atoms("NE").address(0x7000).exception(IRQ, 0x7000);
        trace.address(0x8000).atoms("E").address(0x1008).atoms("E")
    });
    let wanted = [
        "missing-code 5000..6000",
        "missing-code 6000..7000",
        "irq at 7000",
        "async 7000>8000",
        "missing-code 8000..1008",
        "1008-1008>?",
    ];
    assert_eq!(lines, wanted);
}

#[test]
fn each_way_in_which_the_wrong_binary_shows_is_a_gap() {
    let another_target = story(|trace| trace.start(0x1000).atoms("E").address(0x1008));
    assert_eq!(another_target, ["1000-1004>1000", "mismatch 1000..1008"]);
    let no_target = story(|trace| trace.start(0x1008).atoms("EEE").address(0x1000));
    assert_eq!(no_target, ["1008-1008>?", "mismatch 1008..1000"]);
    let not_taken = story(|trace| trace.start(0x1000).atoms("NE"));
    assert_eq!(not_taken, ["1000-1004", "mismatch 1004..1008", "1008-1008>?"]);
    let past_a_branch = story(|trace| trace.start(0x1000).exception(IRQ, 0x1008));
    assert_eq!(past_a_branch, ["mismatch 1000..?", "irq at 1008"]);
}

#[test]
fn resync_can_wait_for_a_sync_point() {
    let mut config = core("cortex-a53", &[]);
    config.resync = Resync::SyncPoint;
    let log = run(&config, &words(&[b(0), RET]), |trace| {
        trace
            .start(0x1000)
            .atoms("NE")
            .address(0x1004)
            .atoms("E")
            .sync(0)
            .address_with_context(0x1004)
            .atoms("E")
    });
    assert_eq!(log.story(), ["1000-1000", "mismatch 1000..?", "sync", "context", "1004-1004>?"]);
}

#[test]
fn a_sync_point_that_shows_a_fault_is_also_where_flow_resumes() {
    let (mut config, image) = (core("cortex-a53", &[]), words(&[b(0), RET]));
    config.resync = Resync::SyncPoint;
    let trace = TraceBuilder::new(&config)
        .start(0x1000)
        .atoms("E")
        .sync(0)
        .address_with_context(0x1004)
        .atoms("E")
        .build();
    let wanted = ["1000-1000>1000", "sync", "context", "mismatch 1000..1004", "1004-1004>?"];
    assert_eq!(decode(&trace, &config, &image).story(), wanted);
    check_chunks(&trace, &config, &image, 1);
}

#[test]
fn a_return_to_a_call_in_a_gap_is_another_gap() {
    let log = run(&core("cortex-a53", &[RETURN_STACK]), &words(&[bl(0x100), RET]), |trace| {
        trace.start(0x1000).atoms("EE").address(0x1004).atoms("EE")
    });
    assert_eq!(
        log.story(),
        ["1000-1000>1400", "missing-code 1400..1004", "1004-1004>?", "unknown-caller 1004..?"]
    );
}

#[test]
fn a_walk_through_endless_straight_code_stops() {
    let code = Image::new().map(0, vec![0; 8 << 20]).clone();
    let config = core("cortex-a53", &[]);
    let log = run(&config, &code, |trace| trace.start(0).atoms("E"));
    assert!(log.gaps().map(|gap| gap.cause).eq([GapCause::EndlessWalk]));
}

#[test]
fn an_overflow_is_a_gap_up_to_the_next_sync_point() {
    let lines = story(|trace| trace.start(0x1000).atoms("E").overflow().atoms("EE").start(0x1008).atoms("E"));
    assert_eq!(lines, ["1000-1004>1000", "overflow", "overflow 1000..?", "1008-1008>?"]);
}

#[test]
fn a_bad_packet_costs_the_trace_up_to_the_next_sync_point() {
    let lines =
        story(|trace| trace.start(0x1000).atoms("E").bytes(&[0x08]).atoms("EE").start(0x1008).atoms("E"));
    assert_eq!(lines, ["1000-1004>1000", "bad-packet 1000..?", "1008-1008>?"]);
}

#[test]
fn a_packet_that_was_cut_short_does_not_hide_the_sync_point_after_it() {
    let lines =
        story(|trace| trace.start(0x1008).atoms("E").bytes(&[0x9a, 0x00, 0x08]).start(0x1000).atoms("E"));
    assert_eq!(lines, ["1008-1008>1000", "bad-packet 1000..?", "1000-1004>1000"]);
}

#[test]
fn zeros_are_padding_at_the_end_and_a_hole_elsewhere() {
    assert_eq!(story(|trace| trace.start(0x1000).atoms("E").bytes(&[0; 40])), ["1000-1004>1000"]);
    let lines = story(|trace| trace.start(0x1000).bytes(&[0; 40]).start(0x1008).atoms("E"));
    assert_eq!(lines, ["bad-packet 1000..?", "1008-1008>?"]);
}

#[test]
fn an_exception_without_its_address_is_a_gap() {
    let lines = story(|trace| trace.start(0x1000).bytes(&[0x06, 0x1d]).atoms("E").address(0x1008).atoms("E"));
    assert_eq!(lines, ["misplaced-packet 1000..?", "irq at ?", "async ?>1008", "1008-1008>?"]);
}

#[test]
fn lost_trace_drops_half_a_packet_and_a_reset_starts_afresh() {
    let config = core("cortex-a53", &[]);
    let first = TraceBuilder::new(&config).start(0x1000).atoms("E").bytes(&[0x9d, 1, 2]).build();
    let second =
        TraceBuilder::new(&config).atoms("EEN").sync(0).address_with_context(0x1000).atoms("E").build();
    let (mut decoder, mut cache, mut code) = (Decoder::new(config), Cache::new(), words(&[b(0)]));
    let [before, after] = [(); 2].map(|()| {
        let mut log = Log::default();
        decoder.push(&first, &mut cache, &mut code, &mut log);
        decoder.lose_trace(&mut cache, &mut code, &mut log);
        decoder.push(&second, &mut cache, &mut code, &mut log);
        decoder.reset();
        log
    });
    assert_eq!(before.story(), ["1000-1000>1000", "lost-trace 1000..?", "sync", "context", "1000-1000>1000"]);
    assert_eq!(before.gaps().next().unwrap().offset, first.len() as u64);
    assert_eq!(after, before);
}

#[test]
fn after_a_mismatch_in_firmware_only_a_long_address_resumes_flow() {
    let code = halves(&[t32::NOP, t32::BX_LR, t32::BX_LR]);
    for name in ["cortex-m33", "cortex-m7"] {
        let log = run(&core(name, &[]), &code, |trace| {
            // The second atom has no address before it. Short and exact-match addresses follow, and an exception.
            trace.start(0x1001).atoms("EE").address(0x1005).atoms("E").address(0x1001).atoms("E");
            trace.exception(IRQ, 0x1003).address(0x1005).atoms("E");
            trace.bytes(&[0x9b, 0x02, 0x10, 0, 0]).atoms("E")
        });
        assert_eq!(log.addresses(), [0x1000, 0x1002, 0x1004]);
        assert_eq!(log.gaps().last().and_then(|gap| gap.resume_address), Some(0x1004));
    }
}
