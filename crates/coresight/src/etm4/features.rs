//! What the registers say about the trace. The comments name their fields as Arm IHI 0064 does.

use crate::Register::{TRCCONFIGR, TRCDEVARCH, TRCIDR0, TRCIDR1, TRCIDR2, TRCIDR8};
use crate::walker::Waypoints;
use crate::{Config, Profile, Protocol};

/// Far beyond any real core. It bounds what a wrong TRCIDR8 can cost.
pub(super) const MAX_SPECULATION: u32 = 1024;

#[derive(Clone, Copy, Debug)]
pub(super) struct Features {
    pub(super) ete: bool,
    pub(super) m_profile: bool,
    pub(super) context_id_bytes: usize,
    pub(super) vmid_bytes: usize,
    pub(super) max_speculation: u32,
    pub(super) counts_cycles: bool,
    pub(super) cycle_counts_commit: bool,
    pub(super) transaction_start_is_p0: bool,
    pub(super) timestamps: bool,
    pub(super) q_packets: bool,
    pub(super) conditional_packets: bool,
    pub(super) data_sync_packets: bool,
    pub(super) waypoints: Waypoints,
}

impl Features {
    pub(super) fn new(config: &Config) -> Features {
        let flag = |register, bit| config.field(register, bit, 1) != 0;
        // Recorders have called ETMv4 units ETE, so the registers have the last word.
        let ete = match (config.field(TRCDEVARCH, 12, 4), config.field(TRCIDR1, 8, 4)) {
            (5, _) => true,
            (4, _) | (_, 4) => false,
            _ => config.protocol == Protocol::Ete,
        };
        let traces_transfers = !ete && config.field(TRCIDR0, 1, 2) != 0;
        // No real TRCIDR2 is 0. Without it, only the size of ETMv4's VMID is open: it has 1, 2 or 4 bytes.
        let id_bytes = |low, only_size| match config.register(TRCIDR2) {
            0 => only_size,
            _ => config.field(TRCIDR2, low, 5).min(4) as usize,
        };
        Features {
            ete,
            m_profile: config.core.profile == Profile::M,
            // CIDSIZE and VMIDSIZE
            context_id_bytes: id_bytes(5, 4),
            vmid_bytes: id_bytes(10, if ete { 4 } else { 0 }),
            max_speculation: config.register(TRCIDR8).min(MAX_SPECULATION),
            // CCI
            counts_cycles: flag(TRCCONFIGR, 4),
            // COMMOPT
            cycle_counts_commit: !flag(TRCIDR0, 29),
            // COMMTRANS
            transaction_start_is_p0: !flag(TRCIDR0, 30),
            // TS
            timestamps: flag(TRCCONFIGR, 11),
            // QSUPP
            q_packets: config.field(TRCIDR0, 15, 2) != 0,
            // TRCCOND
            conditional_packets: !ete && flag(TRCIDR0, 6),
            // TRCDATA
            data_sync_packets: !ete && config.field(TRCIDR0, 3, 2) != 0,
            waypoints: Waypoints {
                instruction_barriers: true,
                data_barriers: false,
                // WFXMODE
                waits: flag(TRCIDR2, 31),
                transaction_starts: ete,
                // INSTP0
                loads: traces_transfers && flag(TRCCONFIGR, 1),
                stores: traces_transfers && flag(TRCCONFIGR, 2),
                // RS
                return_stack: flag(TRCCONFIGR, 12),
                implicit_exception_returns: ete,
                every_instruction: false,
                splits_t32: false,
            },
        }
    }
}
