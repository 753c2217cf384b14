//! All that a trace tells besides plain flow.

use crate::{CodeId, ExceptionClass, Isa, Security};

/// Something that happened between two instructions. It follows the last block that ran before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The offset in the trace of the packet that reports it.
    pub offset: u64,
    /// The instruction that it belongs to, if that is known; each [`EventKind`] says which that is.
    pub address: Option<u64>,
    /// The code that `address` refers to.
    pub code: CodeId,
    /// What happened.
    pub kind: EventKind,
}

impl Event {
    /// An event reported at `offset`.
    pub fn new(offset: u64, address: Option<u64>, code: CodeId, kind: EventKind) -> Event {
        Event { offset, address, code, kind }
    }
}

/// What an [`Event`] reports. Unless a kind says otherwise, its address is that of the next instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// A sync point, where decoding can start.
    Sync,
    /// Tracing starts.
    Enable,
    /// Tracing stops. The address is that of the instruction that stopped it, or was interrupted.
    Disable {
        /// Where flow went.
        to: Option<u64>,
        /// Whether an interrupt or exception stopped it, so that the instruction has not run.
        asynchronous: bool,
    },
    /// An interrupt, exception or abort diverts flow. The instruction at the address has not run.
    AsyncBranch {
        /// Where flow went.
        to: Option<u64>,
    },
    /// The processor dropped trace. A [`Gap`](crate::Gap) follows once it is known where flow resumes.
    Overflow,
    /// The execution mode is set.
    Mode {
        /// The instruction set from here on.
        isa: Isa,
        /// Whether interrupts are enabled. Processors that do not trace this give `false`.
        interruptible: bool,
    },
    /// A hardware transaction begins or ends.
    Transaction(TransactionStep),
    /// Other page tables are in use.
    PageTable {
        /// Their physical address.
        root: u64,
        /// Whether a guest is running.
        guest: bool,
    },
    /// Another virtual machine is selected.
    VirtualMachine {
        /// What names it: the address of the VMCS on x86.
        id: u64,
    },
    /// Flow entered a range that ends the recording.
    Stop,
    /// The instruction at the address wrote a value into the trace.
    PtWrite {
        /// The value.
        value: u64,
        /// Its size in bytes.
        size: u8,
    },
    /// The core's clock changes.
    Frequency {
        /// Core cycles per bus cycle.
        ratio: u8,
    },
    /// Software asks for a sleep state.
    SleepRequest {
        /// The hints given to `mwait`.
        hints: u32,
        /// The extensions given to `mwait`.
        extensions: u32,
    },
    /// The core stops executing.
    ExecutionStop,
    /// The core enters a sleep state. States are encoded as for `mwait`, where 0 is C1.
    PowerEntry {
        /// The state.
        state: u8,
        /// The sub-state.
        substate: u8,
        /// Whether hardware chose to sleep.
        hardware: bool,
    },
    /// The core wakes.
    PowerExit {
        /// The state that it leaves.
        last: u8,
        /// The deepest state that it reached.
        deepest: u8,
        /// Why: bit 0 an interrupt, 1 a timer, 2 a store to a monitored address, 3 hardware.
        reasons: u8,
    },
    /// Event tracing names why flow changes. For a cause that is an instruction, the address is its own.
    ControlFlow {
        /// The cause.
        cause: ControlFlowCause,
        /// The interrupt's vector, for the causes that have one.
        vector: Option<u8>,
        /// The address that a page fault was for.
        fault_address: Option<u64>,
        /// Why a guest exited.
        exit_reason: Option<u64>,
        /// The detail of that exit.
        exit_qualification: Option<u64>,
    },
    /// Counters, breakpoints or the events chosen in an Arm trace unit fired.
    Trigger {
        /// A bit for each that fired.
        sources: u8,
    },
    /// One value of a sample that the processor wrote into the trace (PEBS).
    SampleValue {
        /// The group of values, such as registers or memory information.
        group: u8,
        /// Which value of the group.
        index: u8,
        /// The value.
        value: u64,
    },
    /// Model-specific data.
    Maintenance {
        /// The data.
        payload: u64,
    },
    /// An Arm core takes an exception. The address is the one to return to: past an `svc`, but at an
    /// instruction that faulted or was interrupted.
    ///
    /// An [`AsyncBranch`](EventKind::AsyncBranch) follows if the handler is traced, and a
    /// [`Disable`](EventKind::Disable) if the trace resumes elsewhere.
    Exception {
        /// What it is, whatever the protocol.
        class: ExceptionClass,
        /// The number that the protocol gives it.
        number: u16,
    },
    /// An Arm core returns from an exception.
    ExceptionReturn,
    /// The process, virtual machine or privilege is set. What the trace has not given so far is `None`.
    Context {
        /// CONTEXTIDR, in which Linux keeps the thread id.
        context_id: Option<u32>,
        /// The VMID, or CONTEXTIDR_EL2.
        virtual_machine: Option<u32>,
        /// The exception level, from 0 to 3.
        exception_level: Option<u8>,
        /// The security state.
        security: Option<Security>,
    },
    /// From the address on, instructions ran whose branches were not traced (a Q element).
    UnknownPath {
        /// How many, if the trace says.
        instructions: Option<u32>,
        /// Where flow came to.
        to: Option<u64>,
    },
    /// A `trcit` instruction wrote a value into the trace.
    Instrumentation {
        /// The exception level at which it ran.
        exception_level: u8,
        /// The value.
        value: u64,
    },
    /// Software wrote to a stimulus port of an ITM or STM.
    SoftwareWrite {
        /// Who wrote, as an STM numbers them; 0 for an ITM.
        master: u16,
        /// The port.
        channel: u16,
        /// The value.
        value: u64,
        /// Its size in bits; 0 for a write that only sets a flag.
        bits: u8,
        /// Whether the write is marked, as at the end of a message.
        marked: bool,
    },
    /// A watchpoint and trace unit (DWT) wrote into the trace. [`EventKind::dwt`] says what that means. The address is
    /// that of the instruction which was sampled, or which a watchpoint caught.
    HardwareWrite {
        /// What it reports: 0 counters, 1 an exception, 2 a sample of the PC, 8 to 23 watchpoints.
        source: u8,
        /// The value.
        value: u32,
        /// Its size in bytes.
        size: u8,
    },
    /// An ITM gives the system's clock, in a trace whose time is that of its local timestamps.
    GlobalTimestamp {
        /// The reading.
        ticks: u64,
    },
    /// The instruction at the address read or wrote memory. What was not traced is `None`.
    DataAccess {
        /// Whether it wrote.
        store: Option<bool>,
        /// The address of the data.
        location: Option<u64>,
        /// The data.
        value: Option<u64>,
    },
    /// The latest store, by the instruction at the address, was exclusive and failed.
    StoreFailed,
    /// Loads and stores are left out for a while, to prevent an overflow.
    DataSuppressed,
}

impl EventKind {
    /// Whether the next instruction is not the successor of the previous one.
    pub fn breaks_flow(&self) -> bool {
        use EventKind::*;
        matches!(
            self,
            Enable | Disable { .. } | AsyncBranch { .. } | Overflow | Exception { .. } | UnknownPath { .. }
        )
    }

    /// The name used in listings, such as `ptwrite`.
    pub fn name(&self) -> &'static str {
        match self {
            EventKind::Sync => "sync",
            EventKind::Enable => "enable",
            EventKind::Disable { .. } => "disable",
            EventKind::AsyncBranch { .. } => "async-branch",
            EventKind::Overflow => "overflow",
            EventKind::Mode { .. } => "mode",
            EventKind::Transaction(_) => "transaction",
            EventKind::PageTable { .. } => "page-table",
            EventKind::VirtualMachine { .. } => "virtual-machine",
            EventKind::Stop => "stop",
            EventKind::PtWrite { .. } => "ptwrite",
            EventKind::Frequency { .. } => "frequency",
            EventKind::SleepRequest { .. } => "sleep-request",
            EventKind::ExecutionStop => "execution-stop",
            EventKind::PowerEntry { .. } => "power-entry",
            EventKind::PowerExit { .. } => "power-exit",
            EventKind::ControlFlow { .. } => "control-flow",
            EventKind::Trigger { .. } => "trigger",
            EventKind::SampleValue { .. } => "sample-value",
            EventKind::Maintenance { .. } => "maintenance",
            EventKind::Exception { .. } => "exception",
            EventKind::ExceptionReturn => "exception-return",
            EventKind::Context { .. } => "context",
            EventKind::UnknownPath { .. } => "unknown-path",
            EventKind::Instrumentation { .. } => "instrumentation",
            EventKind::SoftwareWrite { .. } => "software-write",
            EventKind::HardwareWrite { .. } => "hardware-write",
            EventKind::GlobalTimestamp { .. } => "global-timestamp",
            EventKind::DataAccess { store: Some(true), .. } => "store",
            EventKind::DataAccess { store: Some(false), .. } => "load",
            EventKind::DataAccess { store: None, .. } => "data-access",
            EventKind::StoreFailed => "store-failed",
            EventKind::DataSuppressed => "data-suppressed",
        }
    }
}

/// A step in the life of a hardware transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TransactionStep {
    /// Instructions are speculative from here.
    Begin,
    /// They take effect.
    Commit,
    /// They are undone. They remain in the flow, since they ran.
    Abort,
}

impl TransactionStep {
    /// The name used in listings.
    pub fn name(self) -> &'static str {
        match self {
            TransactionStep::Begin => "begin",
            TransactionStep::Commit => "commit",
            TransactionStep::Abort => "abort",
        }
    }
}

/// Why flow changes, as event tracing names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ControlFlowCause {
    /// An interrupt or exception.
    Interrupt,
    /// A return from one.
    InterruptReturn,
    /// A system management interrupt.
    SystemManagement,
    /// A return from one.
    SystemManagementReturn,
    /// A start-up interrupt from another processor.
    Startup,
    /// An INIT signal.
    Init,
    /// An entry into a guest.
    VmEntry,
    /// An exit from a guest.
    VmExit,
    /// An exit from a guest for an interrupt.
    VmExitInterrupt,
    /// The processor shuts down.
    Shutdown,
    /// A user interrupt.
    UserInterrupt,
    /// A return from one.
    UserInterruptReturn,
    /// An instruction that raises an interrupt.
    SoftwareInterrupt,
    /// A system call.
    SystemCall,
    /// A cause that this decoder has no name for.
    Unknown,
}

impl ControlFlowCause {
    /// The name used in listings.
    pub fn name(self) -> &'static str {
        match self {
            ControlFlowCause::Interrupt => "interrupt",
            ControlFlowCause::InterruptReturn => "iret",
            ControlFlowCause::SystemManagement => "smi",
            ControlFlowCause::SystemManagementReturn => "rsm",
            ControlFlowCause::Startup => "sipi",
            ControlFlowCause::Init => "init",
            ControlFlowCause::VmEntry => "vmentry",
            ControlFlowCause::VmExit => "vmexit",
            ControlFlowCause::VmExitInterrupt => "vmexit-interrupt",
            ControlFlowCause::Shutdown => "shutdown",
            ControlFlowCause::UserInterrupt => "user-interrupt",
            ControlFlowCause::UserInterruptReturn => "uiret",
            ControlFlowCause::SoftwareInterrupt => "int",
            ControlFlowCause::SystemCall => "syscall",
            ControlFlowCause::Unknown => "unknown",
        }
    }
}
