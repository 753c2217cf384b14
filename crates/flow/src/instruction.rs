//! What a decoder needs to know of one instruction.

/// An instruction set, in one of its modes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Isa {
    /// x86 in real mode or a 16-bit code segment.
    X86_16,
    /// x86 in a 32-bit code segment.
    X86_32,
    /// x86 in 64-bit mode.
    X86_64,
    /// Arm's instruction set in AArch64 state.
    A64,
    /// Arm's fixed-length instruction set in AArch32 state, once called ARM.
    A32,
    /// Arm's mixed-length instruction set in AArch32 state and on M-profile cores, once called Thumb.
    T32,
}

impl Isa {
    /// The name used in listings, such as `x86-64`.
    pub fn name(self) -> &'static str {
        match self {
            Isa::X86_16 => "x86-16",
            Isa::X86_32 => "x86-32",
            Isa::X86_64 => "x86-64",
            Isa::A64 => "a64",
            Isa::A32 => "a32",
            Isa::T32 => "t32",
        }
    }
}

/// An instruction's length and what it does to control flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instruction {
    /// The length in bytes, from 1 to [`Instruction::MAX_LEN`].
    pub len: u8,
    /// What it does to control flow.
    pub effect: Effect,
    /// Whether the target of this direct branch is T32 code if this is A32, and the reverse: `blx`.
    pub switches_isa: bool,
    /// How many of the following instructions this one makes conditional: 1 to 4 for T32's `it`, else 0.
    pub predicates: u8,
}

impl Instruction {
    /// No instruction of any supported set is longer.
    pub const MAX_LEN: usize = 15;

    /// An instruction of `len` bytes that switches no instruction set and predicates nothing.
    #[inline]
    pub fn new(len: u8, effect: Effect) -> Self {
        Instruction { len, effect, switches_isa: false, predicates: 0 }
    }
}

/// Why some bytes give no instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InstructionError {
    /// The bytes end before the instruction does.
    Truncated,
    /// No instruction starts with these bytes.
    Invalid,
}

/// What an instruction does to control flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// The next instruction follows.
    None,
    /// The next instruction follows, and a trace can refer to this one without giving its address.
    Marked(Marker),
    /// Flow can go elsewhere.
    Branch {
        /// What the branch is for.
        kind: BranchKind,
        /// Whether it can also fall through, going by its own encoding and not by an `it` before it.
        conditional: bool,
        /// Where it leads, or `None` if only the trace can tell.
        target: Option<u64>,
    },
}

/// An instruction that is no branch but leaves a mark in the trace.
///
/// Which of Arm's do so depends on the trace protocol and its configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Marker {
    /// Switches the page tables, as `mov cr3` does.
    PageTable,
    /// Selects a virtual machine, as `vmptrld` does.
    VirtualMachine,
    /// Writes a value into the trace, as `ptwrite` does.
    SoftwareWrite,
    /// Arm's `isb`, or its older form as a write to CP15.
    InstructionBarrier,
    /// Arm's `dmb` and `dsb`, or their older forms as writes to CP15.
    DataBarrier,
    /// Arm's `wfi`, `wfe`, `wfit` and `wfet`.
    Wait,
    /// Arm's `tstart`.
    TransactionStart,
    /// A load or store, in an Arm trace that counts those.
    DataTransfer,
}

/// What a branch instruction is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum BranchKind {
    /// A jump, conditional or not.
    Jump,
    /// A call to a function.
    Call,
    /// A return from a function.
    Return,
    /// A jump to another code segment.
    FarJump,
    /// A call to another code segment.
    FarCall,
    /// A return to another code segment.
    FarReturn,
    /// A call to the operating system: `syscall`, `sysenter`.
    SystemCall,
    /// A return from the operating system: `sysret`, `sysexit`.
    SystemReturn,
    /// An instruction that raises an interrupt: `int`, `int1`, `int3`.
    SoftwareInterrupt,
    /// A return from a handler: `iret`, `erets`, `eretu`, `uiret`, `rsm`; Arm's `eret`, `rfe`, `subs pc, lr`.
    InterruptReturn,
    /// A call to the hypervisor: `vmcall`.
    HypervisorCall,
    /// An entry into a virtual machine: `vmlaunch`, `vmresume`.
    VmEntry,
}

impl BranchKind {
    /// Whether the branch can change privilege level, mode or address space.
    #[inline]
    pub fn is_far(self) -> bool {
        !matches!(self, BranchKind::Jump | BranchKind::Call | BranchKind::Return)
    }

    /// The name used in listings, such as `call`.
    pub fn name(self) -> &'static str {
        match self {
            BranchKind::Jump => "jump",
            BranchKind::Call => "call",
            BranchKind::Return => "return",
            BranchKind::FarJump => "far-jump",
            BranchKind::FarCall => "far-call",
            BranchKind::FarReturn => "far-return",
            BranchKind::SystemCall => "syscall",
            BranchKind::SystemReturn => "sysret",
            BranchKind::SoftwareInterrupt => "int",
            BranchKind::InterruptReturn => "iret",
            BranchKind::HypervisorCall => "vmcall",
            BranchKind::VmEntry => "vmentry",
        }
    }
}
