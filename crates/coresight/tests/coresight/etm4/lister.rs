//! OpenCSD's reading of what the tests' own trace unit writes, for features that no real capture shows.

use unspool_coresight::Config;
use unspool_coresight::etm4::TraceBuilder;

use super::machine::{Kind, Options, record};
use crate::opencsd::outlines;
use crate::support::*;

#[test]
#[ignore = "needs trc_pkt_lister, from libopencsd-bin"]
fn opencsd_reads_random_programs_alike() {
    for kind in [Kind::AArch64, Kind::AArch32, Kind::Microcontroller] {
        for seed in 0..16 {
            let [return_stack, broadcast, speculates] = [1, 2, 4].map(|bit| seed & bit != 0);
            let options = Options {
                seed,
                kind,
                return_stack,
                broadcast,
                speculates,
                timestamps: true,
                counts_cycles: false,
                unusual: false,
            };
            let recording = record(options, 500);
            let [ours, theirs] = outlines(&recording.config, &recording.code, &recording.trace);
            assert_eq!(ours, theirs, "{options:?}");
        }
    }
}

#[test]
#[ignore = "needs trc_pkt_lister, from libopencsd-bin"]
fn opencsd_reads_m_profile_exceptions_alike() {
    let config: Config = core("cortex-m7", &[]);
    let code = [t32::NOP, t32::NOP, t32::BX_LR, t32::NOP, t32::BX_LR].map(u16::to_le_bytes).concat();
    let mut trace = TraceBuilder::new(&config);
    trace.start(0x1001);
    for number in [2, 3, 11, 15, 16, 0x208, 0x3ef] {
        trace
            .exception(number, 0x1003)
            .in_state(3, false)
            .address_with_context(0x1007)
            .atoms("E")
            .exception_return();
        trace.in_state(0, false).address_with_context(0x1003).atoms("E").address(0x1001);
    }
    let [ours, theirs] = outlines(&config, &code, &trace.build());
    assert_eq!(ours.exceptions.len(), 7);
    assert_eq!(ours, theirs);
}
