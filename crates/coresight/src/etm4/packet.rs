//! What each packet says.

use unspool_flow::Security;

use super::{Address, Atoms};

/// A packet of an ETMv4 or ETE instruction stream, with compressed values made whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Packet {
    /// An alignment sync, which shows where packets begin.
    Sync,
    /// The state from which decoding can start.
    TraceInfo {
        /// Bit 0: cycles are counted. Bits 1 to 5: what is traced besides branches. Bit 6: in a transaction.
        info: u32,
        /// The key of the next P0 element, for data trace.
        key: u32,
        /// How many P0 elements before it are not yet committed.
        speculation: u32,
        /// The least cycle count.
        threshold: u32,
    },
    /// Tracing was off.
    TraceOn,
    /// Whether waypoints were taken.
    Atoms(Atoms),
    /// Where flow goes on, or the address that the packet before it lacks.
    Address(Address, Option<Context>),
    /// The context from here on.
    Context(Context),
    /// The waypoint at this address was taken, and none before it. ETE only.
    SourceAddress(Address),
    /// Instructions ran whose branches are not traced.
    Q {
        /// How many.
        count: Option<u32>,
        /// Where flow came to. Without it, an address packet follows.
        address: Option<Address>,
    },
    /// An exception is taken.
    Exception {
        /// Its type, as the core's profile numbers them.
        number: u16,
        /// What the next packet holds.
        address: ExceptionAddress,
        /// M profile: whether a serious fault is pending.
        fault_pending: bool,
    },
    /// A return from an exception. ETMv4 only.
    ExceptionReturn,
    /// A return that unstacks data. Armv8-M only.
    FunctionReturn,
    /// The oldest so many speculative P0 elements did run.
    Commit(u32),
    /// Speculation went wrong. The fields apply in their order.
    Cancel {
        /// Atoms that come first.
        atoms: Atoms,
        /// How many of the newest P0 elements did not run.
        count: u32,
        /// Whether the newest atom that is left went the other way.
        mispredict: bool,
    },
    /// All speculative elements are withdrawn.
    Discard,
    /// The trace unit dropped trace.
    Overflow,
    /// The time.
    Timestamp {
        /// The value of the system's clock.
        ticks: u64,
        /// The cycles since the last cycle count.
        cycles: Option<u32>,
    },
    /// The place to which the next timestamp belongs.
    TimestampMarker,
    /// The cycles between two commits.
    CycleCount {
        /// How many, if the trace unit knows.
        cycles: Option<u32>,
        /// How many P0 elements it commits.
        commit: u32,
    },
    /// Events that were chosen for tracing, a bit for each.
    Event(u8),
    /// A value from `trcit`. ETE only.
    Instrumentation {
        /// The exception level at which it ran.
        exception_level: u8,
        /// The value.
        value: u64,
    },
    /// A transaction starts. ETE only.
    TransactionStart,
    /// It takes effect.
    TransactionCommit,
    /// It is undone.
    TransactionFailure,
    /// Conditional instructions that are no branches ran.
    ConditionalInstruction {
        /// The format, from 1 to 3.
        format: u8,
        /// The key in format 1; otherwise the format's own bits.
        payload: u32,
    },
    /// The outcomes of such instructions.
    ConditionalResult {
        /// The format, from 1 to 4.
        format: u8,
        /// The format's own bits. Format 1 can have two results, of which the second is in the high half.
        payload: u64,
    },
    /// Conditional instructions without a result will get none.
    ConditionalFlush,
    /// A place that the data stream marks too.
    DataSync {
        /// Whether the mark has a number.
        numbered: bool,
        /// The number, or else how many E atoms come with the mark.
        value: u8,
    },
    /// Padding.
    Ignore,
    /// A byte that starts no packet here. Packets resume at the next [`Packet::Sync`].
    Bad(u8),
}

/// What follows an [exception](Packet::Exception) packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExceptionAddress {
    /// No address: the one to return to is unknown.
    Unknown,
    /// The address to return to.
    Follows,
    /// The address to return to, which is also where the last branch led.
    FollowsAsTarget,
}

/// The state in which instructions run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Context {
    /// From 0 to 3. On the M profile, 0 is thread mode and 3 handler mode.
    pub exception_level: u8,
    /// The security state.
    pub security: Security,
    /// Whether the core is in AArch64 state.
    pub aarch64: bool,
    /// The VMID or CONTEXTIDR_EL2, if the packet has it.
    pub virtual_machine: Option<u32>,
    /// CONTEXTIDR, if the packet has it.
    pub context_id: Option<u32>,
}

impl Packet {
    /// Whether it commits or withdraws elements.
    #[inline(always)]
    pub(super) fn resolves_speculation(&self) -> bool {
        matches!(
            self,
            Packet::Commit(_)
                | Packet::Cancel { .. }
                | Packet::Discard
                | Packet::CycleCount { commit: 1.., .. }
        )
    }
}

impl Context {
    /// What a trace info packet resets the context to.
    pub(super) const INITIAL: Context = Context {
        exception_level: 0,
        security: Security::Secure,
        aarch64: false,
        virtual_machine: None,
        context_id: None,
    };
}
