//! The packets of the Intel SDM, volume 3C, "Packet Definitions", under its names.

mod encode;
mod listing;
mod opcode;
mod parse;
pub(crate) mod scan;

pub(crate) use opcode::{
    CYC, CYC_MASK, EXTENDED, IP_OPCODE_MASK, LONG_TNT, MTC, OVF, PAD, TIP, TIP_PGD, TIP_PGE,
};
pub(crate) use parse::{Parser, cyc, pad_or_tnt, pads_and_tnts};

/// One packet. A field named `fup` says that a FUP with the packet's address follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Packet {
    /// Padding.
    Pad,
    /// A sync point. The packets up to the next [`Packet::PsbEnd`] restate the processor's state.
    Psb,
    /// The end of that statement.
    PsbEnd,
    /// The processor dropped packets.
    Ovf,
    /// Flow entered a range that stops the recording.
    TraceStop,
    /// Outcomes of conditional branches and compressed returns.
    Tnt {
        /// 1 for taken, with the newest in bit 0.
        bits: u64,
        /// How many: up to 6, or 47 in a long packet.
        count: u8,
        /// Whether this is the eight-byte form.
        long: bool,
    },
    /// The target of an indirect branch or an interrupt.
    Tip(Ip),
    /// Tracing starts at this address.
    TipPge(Ip),
    /// Tracing stops, and flow goes to this address.
    TipPgd(Ip),
    /// The address at which something happened.
    Fup(Ip),
    /// The execution mode.
    ModeExec {
        /// CS.L, in long mode: 64-bit code.
        cs_l: bool,
        /// CS.D: 32-bit code.
        cs_d: bool,
        /// The interrupt flag, with event tracing.
        interrupts: bool,
    },
    /// The state of hardware transactions.
    ModeTsx {
        /// Whether one is open.
        in_transaction: bool,
        /// Whether one has just aborted.
        abort: bool,
    },
    /// The page tables.
    Pip {
        /// Their address.
        cr3: u64,
        /// Whether a guest is running.
        non_root: bool,
    },
    /// The address of the VMCS.
    Vmcs(u64),
    /// The low 56 bits of the time-stamp counter.
    Tsc(u64),
    /// Relates the preceding TSC to the crystal clock.
    Tma {
        /// The low bits of the crystal clock.
        ctc: u16,
        /// TSC ticks since it last advanced.
        fast_counter: u16,
    },
    /// Eight bits of the crystal clock.
    Mtc(u8),
    /// Core cycles since the last such packet.
    Cyc(u64),
    /// Core cycles per bus cycle.
    Cbr(u8),
    /// The operand of a `ptwrite`.
    Ptw {
        /// The value.
        payload: u64,
        /// Whether it has eight bytes, or else four.
        wide: bool,
        /// A FUP follows.
        fup: bool,
    },
    /// The core stops executing.
    ExStop {
        /// A FUP follows.
        fup: bool,
    },
    /// The operands of an `mwait`.
    Mwait {
        /// EAX.
        hints: u32,
        /// ECX.
        extensions: u32,
    },
    /// The core enters a sleep state.
    Pwre {
        /// The C-state, encoded as for `mwait`.
        state: u8,
        /// The sub-state.
        substate: u8,
        /// Whether hardware chose it.
        hardware: bool,
    },
    /// The core wakes.
    Pwrx {
        /// The C-state that it leaves.
        last: u8,
        /// The deepest that it reached.
        deepest: u8,
        /// Why: bit 0 an interrupt, 1 a timer, 2 a store, 3 hardware.
        reasons: u8,
    },
    /// Model-specific data.
    Mnt(u64),
    /// A control-flow event.
    Cfe {
        /// Its type, from 0 to 31.
        kind: u8,
        /// The interrupt's vector, for some types.
        vector: u8,
        /// A FUP follows.
        fup: bool,
    },
    /// Data for the next CFE.
    Evd {
        /// Its type, from 0 to 63.
        kind: u8,
        /// The data.
        payload: u64,
    },
    /// Counters or breakpoints fired.
    Trig {
        /// A bit for each.
        sources: u8,
        /// Instructions since the last packet that fixed a place.
        instructions: Option<u16>,
        /// Whether several instructions fired, of which this names the first.
        multiple: bool,
        /// A FUP follows.
        fup: bool,
    },
    /// A block of PEBS values begins.
    Bbp {
        /// Its type, from 0 to 31.
        kind: u8,
        /// Whether its values have eight bytes, or else four.
        wide: bool,
    },
    /// One value of the block.
    Bip {
        /// Which, from 0 to 31.
        id: u8,
        /// The value.
        payload: u64,
        /// As in the block's [`Packet::Bbp`].
        wide: bool,
    },
    /// The block ends.
    Bep {
        /// A FUP follows.
        fup: bool,
    },
    /// The eight bytes that erratum SKZ84 leaves in place of a TMA.
    CorruptTma,
}

/// An address as a packet holds it. [`LastIp`](crate::LastIp) completes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ip {
    /// None is given.
    Suppressed,
    /// The low 16 bits change.
    Low16(u16),
    /// The low 32 bits change.
    Low32(u32),
    /// 48 bits, to be sign-extended.
    SignExtended48(u64),
    /// The low 48 bits change.
    Low48(u64),
    /// All 64 bits.
    Full(u64),
}

impl Ip {
    /// The value of the packet's IPBytes field, and the payload.
    pub fn parts(self) -> (u8, u64) {
        match self {
            Ip::Suppressed => (0, 0),
            Ip::Low16(low) => (1, low.into()),
            Ip::Low32(low) => (2, low.into()),
            Ip::SignExtended48(low) => (3, low),
            Ip::Low48(low) => (4, low),
            Ip::Full(address) => (6, address),
        }
    }
}

/// Why bytes are no packet, or a packet has no bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PacketError {
    /// The bytes end before the packet does.
    #[error("the trace ends inside a packet")]
    Truncated,
    /// No packet starts with these bytes.
    #[error("no packet has this opcode")]
    UnknownOpcode,
    /// A field has a reserved value, or one that does not fit.
    #[error("a field of the packet has an impossible value")]
    BadPayload,
}
