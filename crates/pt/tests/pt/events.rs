//! Each event stands at the right instruction.

use unspool_flow::{ControlFlowCause, EventKind, Item, TransactionStep};
use unspool_pt::Packet::*;
use unspool_pt::{Config, Depth, TraceBuilder};

use crate::support::{configured, decode, flow, flow_with, image, trace};

/// Three nops, then a system call at 13.
const NOPS: &str = "90 90 90 0f05";

fn kinds(code: &str, trace: &TraceBuilder) -> Vec<EventKind> {
    let items = decode(&trace.build(), &Config::default(), &mut image(code));
    items
        .iter()
        .filter_map(|item| if let Item::Event(event) = item { Some(event.kind) } else { None })
        .skip(1)
        .collect()
}

#[test]
fn enable_and_disable() {
    let mut trace = TraceBuilder::new();
    trace.sync(None).enable(0x11).disable(None).enable(0x10).fup(0x12).disable(Some(0x99));
    assert_eq!(flow(NOPS, &trace), "[enable@11] 11 12 13 [disable@13] [enable@10] 10 11 [disable@12]");
    let disables =
        [(None, false), (Some(0x99), true)].map(|(to, asynchronous)| EventKind::Disable { to, asynchronous });
    assert_eq!(kinds(NOPS, &trace), [EventKind::Enable, disables[0], EventKind::Enable, disables[1]]);
}

#[test]
fn flow_leaves_the_traced_range_by_any_instruction() {
    assert_eq!(flow("90 eb00 eb7f", trace().disable(Some(0x94))), "10 11 13 [disable@13]");
    assert_eq!(flow("90 747f", trace().disable(Some(0x92))), "10 11 [disable@11]");
    assert_eq!(flow(NOPS, trace().disable(Some(0x12))), "10 11 [disable@11]");
    assert_eq!(flow("90 0f22d8 90", trace().disable(None)), "10 11 [disable@11]");
}

#[test]
fn an_interrupt_comes_before_its_instruction() {
    let found = flow("90 90 0f05 48cf", trace().interrupt(0x11, 0x14).tip(0x11).disable(None));
    assert_eq!(found, "10 [async-branch@11] 14 11 12 [disable@12]");
}

#[test]
fn an_interrupt_in_a_loop_waits_for_its_outcomes() {
    let found = flow("90 75fd 0f05", trace().tnt("TT").interrupt(0x11, 0x13).disable(None));
    assert_eq!(found, "10 11 10 11 10 [async-branch@11] 13 [disable@13]");
}

#[test]
fn an_overflow_ends_flow_at_the_last_evidence() {
    let on = flow("7400 90 0f05", trace().tnt("T").packet(Ovf).fup(0x13).disable(None));
    assert_eq!(on, "10 [overflow@12] <overflow@12> 13 [disable@13]");
    let off = flow(NOPS, trace().packet(Ovf).enable(0x13).disable(None));
    assert_eq!(off, "[overflow@10] <overflow@10> [enable@13] 13 [disable@13]");
}

#[test]
fn transactions() {
    let tsx = |in_transaction, abort| ModeTsx { in_transaction, abort };
    let mut trace = trace();
    trace.packet(tsx(true, false)).fup(0x11).packet(tsx(false, false)).fup(0x12);
    trace.packet(tsx(false, true)).interrupt(0x13, 0x12).disable(None);
    let expected =
        "10 [transaction@11] 11 [transaction@12] 12 [transaction@13] [async-branch@13] 12 13 [disable@13]";
    assert_eq!(flow(NOPS, &trace), expected);
    let steps = [TransactionStep::Begin, TransactionStep::Commit, TransactionStep::Abort];
    assert_eq!(kinds(NOPS, &trace)[..3], steps.map(EventKind::Transaction));
}

#[test]
fn page_tables_change_after_the_instruction_or_branch_that_changes_them() {
    let pip = Pip { cr3: 0x5000, non_root: true };
    assert_eq!(
        flow("90 0f22d8 0f05", trace().packet(pip).disable(None)),
        "10 11 [page-table@14] 14 [disable@14]"
    );
    assert_eq!(
        flow(NOPS, trace().packet(pip).tip(0x13).disable(None)),
        "10 11 12 13 [page-table@13] 13 [disable@13]"
    );
    let mut interrupted = trace();
    interrupted.fup(0x11).packet(pip).tip(0x13);
    assert_eq!(flow(NOPS, &interrupted), "10 [async-branch@11] [page-table@13]");
    assert_eq!(kinds(NOPS, &interrupted)[1], EventKind::PageTable { root: 0x5000, guest: true });
}

#[test]
fn a_vmcs_follows_vmptrld() {
    let found = flow("90 0fc730 0f05", trace().packet(Vmcs(0x7000)).disable(None));
    assert_eq!(found, "10 11 [virtual-machine@14] 14 [disable@14]");
}

#[test]
fn a_stop_follows_its_disable() {
    assert_eq!(flow("0f05", trace().disable(None).packet(TraceStop)), "10 [disable@10] [stop]");
}

#[test]
fn each_ptwrite_has_its_own_instruction() {
    let code = "90 f30faee0 f3480faee0 0f05";
    let mut writes = trace();
    writes
        .packet(Ptw { payload: 1, wide: false, fup: false })
        .packet(Ptw { payload: 2, wide: true, fup: true })
        .fup(0x15);
    assert_eq!(flow(code, &writes), "10 11 [ptwrite@11] 15 [ptwrite@15]");
    assert_eq!(
        kinds(code, &writes),
        [(1, 4), (2, 8)].map(|(value, size)| EventKind::PtWrite { value, size })
    );
    let without = flow("0f05", trace().packet(Ptw { payload: 1, wide: false, fup: false }));
    assert_eq!(without, "10 [ptwrite] <mismatch@10>");
}

#[test]
fn power_events_share_the_address_of_the_stop() {
    let mut trace = trace();
    trace.packet(Mwait { hints: 1, extensions: 0 }).packet(Pwre { state: 1, substate: 0, hardware: false });
    trace
        .packet(ExStop { fup: true })
        .fup(0x12)
        .packet(Pwrx { last: 1, deepest: 1, reasons: 1 })
        .packet(Cbr(9));
    let expected =
        "10 11 [sleep-request@12] [power-entry@12] [execution-stop@12] [power-exit@12] [frequency@12]";
    assert_eq!(flow(NOPS, &trace), expected);
}

#[test]
fn event_tracing_names_a_fault_and_the_return_from_it() {
    let code = "90 90 48cf";
    let mut trace = trace();
    trace
        .packet(Evd { kind: 0, payload: 0xbad })
        .packet(Cfe { kind: 1, vector: 14, fup: false })
        .interrupt(0x11, 0x12);
    trace.packet(Cfe { kind: 2, vector: 0, fup: false }).tip(0x11);
    assert_eq!(flow(code, &trace), "10 [control-flow@11] [async-branch@11] 12 [control-flow@12]");
    let fault = EventKind::ControlFlow {
        cause: ControlFlowCause::Interrupt,
        vector: Some(14),
        fault_address: Some(0xbad),
        exit_reason: None,
        exit_qualification: None,
    };
    assert_eq!(kinds(code, &trace)[0], fault);
}

#[test]
fn a_trigger_counts_instructions_from_the_last_branch_packet() {
    let trig = Trig { sources: 1, instructions: Some(2), multiple: false, fup: false };
    let found = flow("7400 90 90 90 90 0f05", trace().tnt("T").packet(trig).packet(trig));
    assert_eq!(found, "10 12 13 [trigger@14] 14 15 [trigger@16]");
}

#[test]
fn a_sample_belongs_to_the_fup_after_its_block() {
    let mut trace = trace();
    trace.packet(Bbp { kind: 4, wide: true }).packet(Bip { id: 1, payload: 7, wide: true });
    trace.packet(Bep { fup: true }).fup(0x12).disable(None);
    assert_eq!(flow(NOPS, &trace), "10 11 [sample-value@12] 12 13 [disable@13]");
    assert_eq!(kinds(NOPS, &trace)[0], EventKind::SampleValue { group: 4, index: 1, value: 7 });
}

#[test]
fn events_alone_need_no_code() {
    let config = configured(|config| config.depth = Depth::Events);
    let found =
        flow_with(&config, "", trace().tnt("TN").tip(0x50).interrupt(0x51, 0x60).disable(None).enable(0x70));
    assert_eq!(found, "[async-branch@51] [disable] [enable@70]");
}

#[test]
fn an_instruction_with_an_event_can_be_the_last_of_the_traced_range() {
    let (ptw, pip) = (Ptw { payload: 1, wide: false, fup: false }, Pip { cr3: 0x1000, non_root: false });
    assert_eq!(
        flow("f30faee0 90 0f05", trace().packet(ptw).disable(Some(0x14))),
        "10 [ptwrite@10] [disable@10]"
    );
    let switch = "0f22d8 90 0f05";
    assert_eq!(flow(switch, trace().packet(pip).disable(Some(0x13))), "10 [page-table@13] [disable@10]");
    // Page tables that stop tracing get no PIP, so this TIP.PGD is the system call's.
    assert_eq!(flow(switch, trace().packet(pip).disable(None)), "10 [page-table@13] 13 14 [disable@14]");
}

#[test]
fn a_trigger_counts_round_a_loop_that_leaves_no_trace() {
    let trigger = Trig { sources: 1, instructions: Some(7), multiple: false, fup: false };
    let found = flow("90 ebfd", trace().packet(trigger).fup(0x11).disable(None));
    assert_eq!(found, "10 11 10 11 10 11 10 [trigger@11] [disable@11]");
}
