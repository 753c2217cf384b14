//! ETMv3's packets and flow.

use unspool_coresight::etm3::{ISync, InstructionSet, Location, Packet, SyncReason};
use unspool_flow::{BranchKind, Depth, Resync};

use super::script::a32::*;
use super::script::*;
use crate::invariants::check_chunks;
use crate::support::{IRQ, at_depth, core, decode, halves, t32, words};

const SYNC: [u8; 6] = [0, 0, 0, 0, 0, 0x80];
const CYCLE_ACCURATE: &str = "ETMCR=0x1000";

#[test]
fn every_form_of_atoms_is_read() {
    let plain = listing(&core("cortex-a7", &[]), &[&SYNC[..], &[0x88, 0xc4, 0x8a, 0x92]].concat());
    assert_eq!(plain[1..], ["atoms atoms=EE", "atoms atoms=EN", "atoms atoms=NE", "bad header=0x92"]);
    let trace = [&SYNC[..], &[0xc8, 0x86, 0xe8, 0xbc, 0x96, 0x04, 0x81, 0x01]].concat();
    let timed = listing(&core("cortex-a7", &[CYCLE_ACCURATE]), &trace);
    let wanted = ["EEN cycles=3", "EN cycles=1", "E cycles=3", " cycles=8", "N cycles=0"];
    assert_eq!(timed[1..6], wanted.map(|rest| format!("atoms atoms={rest}")));
    assert_eq!(timed[6], "cycle-count cycles=129");
}

#[test]
fn the_two_branch_encodings_read_the_same_bytes_differently() {
    let trace = [&SYNC[..], &[0x08, 0x01, 0x01, 0x00, 0x00, 0x70, 0x83, 0x41, 0x16]].concat();
    assert_eq!(listing(&core("cortex-r5", &[]), &trace)[2], "branch address=0x70002082 t32=true");
    assert_eq!(
        listing(&core("cortex-m4", &[]), &trace)[2],
        "branch address=0x70000082 t32=true exception=0xb"
    );
}

#[test]
fn the_oldest_form_of_exception_gets_its_later_number() {
    let trace = [&SYNC[..], &[0x8d, 0x80, 0x80, 0x80, 0xc8, 0x85, 0x80, 0x80, 0x80, 0x80]].concat();
    let wanted = ["branch address=0x18 exception=0xe cancels=true", "branch address=0x8 exception=0xa"];
    assert_eq!(listing(&core("cortex-a8", &[]), &trace)[1..], wanted);
}

#[test]
fn each_instruction_takes_an_atom() {
    let image = words(&[NOP, b_ne(-1), bl(2), NOP, BX_LR]);
    let log = run(&core("cortex-a7", &[]), &image, 0x1000, &[atoms("EENNEE"), branch(0x100c), atoms("E")]);
    assert_eq!(log.story(), ["1000-1004>1000", "1000-1004", "1008-1008>1010", "1010-1010>100c", "100c-100c"]);
}

#[test]
fn an_exception_can_cancel_the_latest_instruction_even_after_other_packets() {
    let (config, image) = (core("cortex-a7", &[CYCLE_ACCURATE]), words(&[NOP, NOP, NOP, NOP]));
    let stall = Packet::Atoms { bits: 0, count: 0, cycles: Some(2000) };
    for (cancels, ran) in [(false, vec![0x1000, 0x1004, 0x100c]), (true, vec![0x1000, 0x100c])] {
        let log =
            run(&config, &image, 0x1000, &[atoms("EE"), stall, exception(12, cancels, 0x100c), atoms("E")]);
        assert_eq!(log.addresses(), ran);
        let fault = format!("data-fault at {:x}", if cancels { 0x1004 } else { 0x1008 });
        assert!(log.story().contains(&fault) && log.story().contains(&"time 0+2003".to_owned()));
    }
}

#[test]
fn a_cancelled_exception_return_did_not_run() {
    let packets = [atoms("EE"), Packet::ExceptionReturn, exception(IRQ, true, 0x1000)];
    let log = run(&core("cortex-a7", &[]), &words(&[NOP, ERET]), 0x1000, &packets);
    assert_eq!(log.story(), ["1000-1000", "irq at 1004", "async 1004>1000"]);
}

#[test]
fn m_profile_handlers_chain() {
    let image = halves(&[t32::NOP, t32::NOP, t32::BX_LR]);
    let (enter, chain, leave) =
        (exception(15, false, 0x1005), exception(0x1ff, true, 0x1005), branch(0x1003));
    let handler = [atoms("E"), Packet::ExceptionReturn];
    let packets = [&[atoms("E"), enter], &handler[..], &[chain], &handler, &[leave, atoms("E")]].concat();
    let log = run(&core("cortex-m3", &[]), &image, 0x1001, &packets);
    let first = ["1000-1000", "systick at 1002", "async 1002>1004", "1004-1004>?", "exception-return"];
    let second = ["irq at ?", "async ?>1004", "1004-1004>1002", "exception-return", "1002-1002"];
    assert_eq!(log.story(), [first, second].concat());
    assert!(log.blocks().filter_map(|block| block.branch()).all(|it| it.kind == BranchKind::InterruptReturn));
}

#[test]
fn a_halt_disables_tracing_and_an_overflow_is_a_gap() {
    let (halt, resume) = (exception(1, false, 0), isync(SyncReason::DebugExit, 0x1004));
    let packets = [atoms("E"), halt, resume, atoms("E"), isync(SyncReason::Overflow, 0x1000), atoms("E")];
    let log = run(&core("cortex-r5", &[]), &words(&[NOP; 3]), 0x1000, &packets);
    let halted = ["1000-1000", "debug-halt at 1004", "disable", "sync", "enable 1004"];
    assert_eq!(
        log.story(),
        [halted, ["1004-1004", "overflow", "overflow 1008..?", "sync", "1000-1000"]].concat()
    );
}

#[test]
fn a_halt_cancels_only_the_instruction_that_it_stops_at() {
    for (halted_at, ran) in [(0x1004, vec![0x1000]), (0x1008, vec![0x1000, 0x1004])] {
        let packets = [atoms("EE"), exception(1, true, halted_at)];
        assert_eq!(run(&core("cortex-r5", &[]), &words(&[NOP; 3]), 0x1000, &packets).addresses(), ran);
    }
}

#[test]
fn the_context_id_names_the_thread() {
    let packets = [atoms("E"), Packet::ContextId(7), atoms("E"), Packet::ContextId(7)];
    let log = run(&core("cortex-a7", &["ETMCR=0xc000"]), &words(&[NOP; 2]), 0x1000, &packets);
    assert_eq!(log.story(), ["thread 0", "1000-1000", "thread 7", "context", "1004-1004"]);
}

#[test]
fn the_wrong_code_and_java_are_gaps() {
    let java = Some(Location::new(0x2001, InstructionSet::Jazelle));
    let java = Packet::Branch { target: java, change: None, cycles: None };
    let packets = [
        atoms("E"),
        branch(0x8000_1008),
        branch(0x1008),
        atoms("E"),
        java,
        atoms("EE"),
        branch(0x1000),
        atoms("E"),
    ];
    let log = run(&core("cortex-a8", &[]), &words(&[NOP, NOP, BX_LR]), 0x1000, &packets);
    let wanted = [
        "1000-1000",
        "mismatch 1004..80001008",
        "mismatch 80001008..1008",
        "1008-1008>?",
        "unsupported 1008..1000",
        "1000-1000",
    ];
    assert_eq!(log.story(), wanted);
}

#[test]
fn after_a_mismatch_a_compressed_address_resumes_nothing() {
    let again = [isync(SyncReason::Periodic, 0x1004), atoms("E")];
    let packets =
        [&[atoms("E"), branch(0x1008), atoms("E"), branch(0x1000), atoms("EE")], &again[..]].concat();
    let log = run(&core("cortex-r5", &[]), &words(&[NOP, NOP, BX_LR]), 0x1000, &packets);
    assert_eq!((log.addresses(), log.gaps().count()), (vec![0x1000, 0x1004], 1));
}

#[test]
fn after_a_bad_packet_flow_resumes_at_the_next_sync() {
    let again = [Packet::Sync, atoms("E"), isync(SyncReason::Periodic, 0x1004), atoms("E")];
    let packets = [&[atoms("E"), Packet::Bad(0x10), atoms("EE")], &again[..]].concat();
    let log = run(&core("cortex-a7", &[]), &words(&[NOP; 3]), 0x1000, &packets);
    assert_eq!(log.addresses(), [0x1000, 0x1004]);
    assert_eq!(log.gaps().map(|gap| gap.cause.name()).collect::<Vec<_>>(), ["bad-packet"]);
}

#[test]
fn events_need_no_code() {
    let config = at_depth(&core("cortex-m4", &[]), Depth::Events);
    let start = isync(SyncReason::Periodic, 0x1001);
    let trace =
        encode(&config, &[Packet::Sync, start, atoms("EE"), exception(11, false, 0x2001), Packet::Trigger]);
    let mut log = crate::support::Log::default();
    crate::support::decode_into(&trace, &config, &mut Default::default(), &mut words(&[]), &mut log);
    assert_eq!(log.story(), ["call at ?", "async ?>2000", "trigger"]);
    assert_eq!(decode(&trace, &config, &words(&[])).gaps().count(), 1);
}

#[test]
fn a_packet_that_is_cut_short_does_not_hide_the_next_sync() {
    let (config, image) = (core("cortex-a7", &["ETMCR=0xc000"]), words(&[NOP; 2]));
    let period = encode(&config, &[Packet::Sync, isync(SyncReason::Enabled, 0x1000), atoms("EE")]);
    let state = encode(&config, &[isync(SyncReason::Periodic, 0x1008)]);
    for len in 1..state.len() {
        let trace = [&period, &state[..len], &period, &period].concat();
        let log = decode(&trace, &config, &image);
        assert_eq!(log.addresses(), [0x1000, 0x1004].repeat(3), "{len}");
        assert!(log.gaps().any(|gap| gap.cause.name() == "bad-packet"), "{len}");
        check_chunks(&trace, &config, &image, 1);
    }
}

#[test]
fn a_vmid_that_is_not_traced_ends_at_the_next_sync() {
    let config = core("cortex-a7", &["ETMCR=0xc000"]);
    let start = [Packet::Sync, isync(SyncReason::Periodic, 0x1000)];
    let trace = encode(&config, &[&start[..], &[Packet::Vmid(3)], &start, &[Packet::ContextId(7)]].concat());
    check_chunks(&trace, &config, &words(&[NOP]), 1);
}

#[test]
fn chunks_agree_where_a_sync_point_shows_a_fault() {
    let mut config = core("cortex-a8", &[]);
    config.resync = Resync::SyncPoint;
    let mut java = ISync::default();
    java.next = Some(Location::new(0x2001, InstructionSet::Jazelle));
    let start = [Packet::Sync, isync(SyncReason::Periodic, 0x1000), atoms("E")];
    for fault in [&start[..], &[Packet::Sync, Packet::ISync(java), branch(0x1000)]] {
        let (trace, image) = (encode(&config, &[&start, fault, &start].concat()), words(&[NOP; 2]));
        assert_ne!(decode(&trace, &config, &image).gaps().count(), 0);
        check_chunks(&trace, &config, &image, 1);
    }
}

#[test]
fn a_wide_instruction_that_is_traced_as_two_is_a_gap() {
    let code = halves(&[t32::NOP, 0xf3af, 0x8000, t32::NOP, t32::NOP]);
    let log = run(&core("cortex-r4", &["ETMIDR=0x4100f220"]), &code, 0x1001, &[atoms("EEEE")]);
    assert_eq!(log.story(), ["1000-1000", "unsupported 1002..?"]);
}
