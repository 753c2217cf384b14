//! The packets of Arm IHI 0014Q, and those of IHI 0035B, which are mostly the same.

/// One packet of ETMv3 or PTM, with what compression left out filled in.
///
/// An address is `None` until a packet has given all its bits. `cycles` is `None` unless the trace is
/// cycle-accurate and this protocol puts a count in this packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Packet {
    /// A packet starts after this one.
    Sync,
    /// The state of the core.
    ISync(ISync),
    /// Whether instructions passed their conditions: each instruction in ETMv3, each waypoint in PTM.
    Atoms {
        /// 1 for passed, with the newest in bit 0.
        bits: u16,
        /// How many: up to 16.
        count: u8,
        /// The cycles that they took.
        cycles: Option<u32>,
    },
    /// Flow goes to an address. In PTM, one with no exception also stands for an atom that passed.
    Branch {
        /// Where to.
        target: Option<Location>,
        /// An exception or a change of state that it comes with.
        change: Option<Change>,
        /// The cycles since the last count.
        cycles: Option<u32>,
    },
    /// PTM: instructions ran, up to and including this one.
    WaypointUpdate(Option<Location>),
    /// ETMv3: cycles passed.
    CycleCount(u32),
    /// The trigger fired.
    Trigger,
    /// CONTEXTIDR changes.
    ContextId(u32),
    /// The virtual machine changes.
    Vmid(u8),
    /// The time.
    Timestamp {
        /// In plain binary, also where the trace has Gray code; `None` until a packet has given all its bits.
        ticks: Option<u64>,
        /// The cycles since the last count.
        cycles: Option<u32>,
    },
    /// ETMv3: the data that follows is what an M-profile core stacks on taking an exception.
    ExceptionEntry,
    /// The last instruction returns from an exception.
    ExceptionReturn,
    /// Padding.
    Ignore,
    /// ETMv3: a transfer by the latest load or store.
    Data {
        /// Its address.
        address: DataAddress,
        /// Its value, if values are traced.
        value: Option<u32>,
    },
    /// ETMv3: a transfer whose value is left out.
    ValueNotTraced(DataAddress),
    /// ETMv3: a transfer whose value comes later.
    Placeholder {
        /// Its address.
        address: DataAddress,
        /// What the value will be known by, from 1 to 3.
        tag: u8,
    },
    /// ETMv3: the value for a [`Packet::Placeholder`].
    LateData {
        /// The placeholder's tag.
        tag: u8,
        /// The value.
        value: u32,
    },
    /// ETMv3: the latest transfer was an exclusive store that failed.
    StoreFailed,
    /// ETMv3: transfers are left out for a while, to prevent an overflow.
    DataSuppressed,
    /// Bytes that start no packet here, by the first of them.
    Bad(u8),
}

/// An instruction's address and its instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The address.
    pub address: u32,
    /// The instruction set.
    pub set: InstructionSet,
}

impl Location {
    /// The instruction at `address`.
    pub const fn new(address: u32, set: InstructionSet) -> Location {
        Location { address, set }
    }

    /// The address with bit 0 set for T32; `None` for Java bytecode, which is not walked.
    pub(crate) fn pointer(self) -> Option<u64> {
        let is_thumb = self.set != InstructionSet::A32;
        (self.set != InstructionSet::Jazelle).then_some(u64::from(self.address) | u64::from(is_thumb))
    }
}

/// An instruction set as a packet names it. Unlike [`Isa`](unspool_flow::Isa), this has the two for Java.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InstructionSet {
    /// Once called ARM.
    A32,
    /// Once called Thumb.
    T32,
    /// T32 as changed for compiled Java.
    ThumbEe,
    /// Java bytecode.
    Jazelle,
}

impl InstructionSet {
    /// How many low bits of an address are always 0.
    pub(crate) fn alignment_bits(self) -> u32 {
        match self {
            InstructionSet::A32 => 2,
            InstructionSet::T32 | InstructionSet::ThumbEe => 1,
            InstructionSet::Jazelle => 0,
        }
    }
}

/// The content of a [`Packet::ISync`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ISync {
    /// Why it is sent.
    pub reason: SyncReason,
    /// The next instruction; `None` in a trace of data alone.
    pub next: Option<Location>,
    /// ETMv3: a load or store that has run, and whose transfers are still to come.
    pub in_progress: Option<Location>,
    /// CONTEXTIDR, if it is traced.
    pub context_id: Option<u32>,
    /// Whether the core is in the normal world.
    pub non_secure: bool,
    /// Whether it is in Hyp mode.
    pub hyp: bool,
    /// The cycles that passed with tracing off.
    pub cycles: Option<u32>,
}

/// Why a [`Packet::ISync`] is sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SyncReason {
    /// It is time for one; flow goes on.
    #[default]
    Periodic,
    /// Tracing was off.
    Enabled,
    /// Trace was dropped.
    Overflow,
    /// The core was halted.
    DebugExit,
}

/// What a [`Packet::Branch`] says besides its target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The number of the exception, or 0 for none.
    pub exception: u16,
    /// ETMv3: the latest instruction did not complete after all.
    pub cancels: bool,
    /// Whether the core is now in the normal world.
    pub non_secure: bool,
    /// Whether it is now in Hyp mode.
    pub hyp: bool,
    /// ETMv3, M profile: how many transfers the interrupted instruction at the target has already made.
    pub resume: u8,
}

/// The address of a data transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DataAddress {
    /// The word after the previous transfer's, or none for a transfer to a coprocessor.
    Next,
    /// Another one, which is not traced or not known in full.
    Unknown,
    /// This one.
    At(u32),
}
