//! PTM's packets and flow.

use unspool_coresight::etm3::{Packet, SyncReason};

use super::script::a32::*;
use super::script::*;
use crate::support::{IRQ, core, words};

const RETURN_STACK: &str = "ETMCR=0x20000000";

#[test]
fn atoms_and_cycle_counts_have_the_specified_layout() {
    let trace = [0, 0, 0, 0, 0, 0x80, 0x80, 0x86, 0x8a, 0xd2, 0x01];
    let wanted = ["E", "N", "EN", "ENEEN"].map(|atoms| format!("atoms atoms={atoms}"));
    assert_eq!(listing(&core("cortex-a15", &[]), &trace)[1..5], wanted);
    let wanted =
        ["E cycles=0", "N cycles=1", "N cycles=2", "N cycles=20"].map(|rest| format!("atoms atoms={rest}"));
    assert_eq!(listing(&core("cortex-a15", &["ETMCR=0x1000"]), &trace)[1..], wanted);
}

#[test]
fn a_timestamp_is_gray_code_on_the_first_ptms_and_unknown_until_it_is_whole() {
    let trace = [0, 0, 0, 0, 0, 0x80, 0x42, 0x01, 0x42, 0x86, 0x80, 0x80, 0x80, 0x80, 0x80, 0x00, 0x42, 0x07];
    assert_eq!(
        listing(&core("cortex-a9", &[]), &trace)[1..],
        ["timestamp", "timestamp ticks=4", "timestamp ticks=5"]
    );
}

#[test]
fn a_branch_packet_is_also_an_atom_and_barriers_are_waypoints() {
    let image = words(&[ISB, DMB, b_ne(-2), BX_LR]);
    let log = run(&core("cortex-a15", &[]), &image, 0x1000, &[atoms("EN"), branch(0x1008), atoms("E")]);
    assert_eq!(log.story(), ["1000-1000", "1004-1008", "100c-100c>1008", "1008-1008>1000"]);
    let log = run(&core("cortex-a15", &["ETMCCER=0x1000000"]), &image, 0x1000, &[atoms("EEN")]);
    assert_eq!(log.story(), ["1000-1000", "1004-1004", "1008-1008"]);
}

#[test]
fn an_exception_follows_a_return_that_the_stack_predicted() {
    let image = words(&[bl(3), NOP, NOP, BX_LR]);
    let packets =
        [atoms("EE"), exception(IRQ, false, 0x100c), branch(0x1004), Packet::WaypointUpdate(at(0x1004))];
    let log = run(&core("cortex-a15", &[RETURN_STACK]), &image, 0x1000, &packets);
    let wanted =
        ["1000-1000>100c", "100c-100c>1004", "irq at 1004", "async 1004>100c", "100c-100c>1004", "1004-1004"];
    assert_eq!(log.story(), wanted);
}

#[test]
fn a_sync_empties_the_return_stack() {
    let packets = [atoms("E"), isync(SyncReason::Periodic, 0x1008), atoms("E")];
    let log = run(&core("cortex-a15", &[RETURN_STACK]), &words(&[bl(2), NOP, BX_LR]), 0x1000, &packets);
    assert_eq!(log.story(), ["1000-1000>1008", "sync", "1008-1008>?", "unknown-caller 1008..?"]);
}

#[test]
fn a_waypoint_update_cannot_pass_a_waypoint() {
    let packets = [Packet::WaypointUpdate(at(0x1008))];
    let log = run(&core("cortex-a9", &[]), &words(&[NOP, BX_LR, NOP]), 0x1000, &packets);
    assert_eq!(log.story(), ["mismatch 1000..?"]);
}
