//! What to do about a gap, where that depends on the hardware.

use unspool_flow::GapCause;

use crate::{Config, Profile, Protocol};

pub(crate) fn of(config: &Config, cause: GapCause) -> Option<&'static str> {
    let is_firmware = config.core.profile != Profile::A;
    Some(match (cause, config.protocol) {
        (GapCause::Overflow, Protocol::Itm) => {
            "the ITM had more to send than its port could carry; raise the SWO baud rate, sample the PC less often, \
             or turn off the watchpoints, exception trace or timestamps that you do not need"
        }
        (GapCause::Overflow, Protocol::Stm) => {
            "the STM had more to send than its port could carry; write less, or use its guaranteed ports, which stall"
        }
        (GapCause::Overflow, _) if is_firmware => {
            "the trace unit made more trace than its port could carry; use a wider or faster port, turn off branch \
             broadcasting, cycle counts and data trace, or let the unit stall the core"
        }
        (GapCause::BadPacket, Protocol::Itm) => {
            "the capture began inside a packet, or bytes were damaged on the way; if there are many, check that the \
             probe's baud rate is the SWO pin's at the present core clock, and check `Options::framing`"
        }
        (GapCause::MissingCode, _) if is_firmware => {
            "give all code that ran with `CodeFile::Elf` or `CodeFile::Raw`, that of a bootloader, a ROM or RAM too"
        }
        _ => return None,
    })
}
