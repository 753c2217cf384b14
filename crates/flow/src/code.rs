//! Where a decoder gets the traced program's instructions, and how it follows a change of process.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::Security;

/// Names one content of memory. A [`Cache`](crate::Cache) reuses what it decoded for as long as the id is
/// the same, so code that changes must change its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CodeId {
    family: u64,
    version: u64,
}

impl CodeId {
    /// An id that differs from every other, and from all their versions.
    pub fn unique() -> CodeId {
        static FAMILIES: AtomicU64 = AtomicU64::new(0);
        CodeId { family: FAMILIES.fetch_add(1, Ordering::Relaxed), version: 0 }
    }

    /// A relative of this id, for a source that numbers its own contents.
    pub fn with_version(self, version: u64) -> CodeId {
        CodeId { version, ..self }
    }

    /// The number given to [`CodeId::with_version`], or 0.
    pub fn version(self) -> u64 {
        self.version
    }
}

/// The memory of the traced program.
pub trait Code {
    /// Names what [`Code::read`] now returns.
    fn id(&self) -> CodeId;

    /// Copies the bytes at `address` into `buffer`, and returns how many there were: 0 if none is mapped.
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize;

    /// Switches to the memory that holds at `place`.
    ///
    /// The decoder calls this wherever flow starts, when the trace shows another address space, and once
    /// [`Context::until`] has passed.
    fn locate(&mut self, place: &Place) -> Context {
        let _ = place;
        Context::default()
    }

    /// Whether [`Code::locate`] never changes anything. A decoder then need not stop to call it, for a sink that
    /// [wants no events](crate::Sink::wants_events).
    fn is_fixed(&self) -> bool {
        false
    }
}

/// What a decoder knows of its place in a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The time, in ticks of the trace's clock.
    pub time: Option<u64>,
    /// The next instruction.
    pub address: Option<u64>,
    /// Whether flow came here from the previous instruction, with tracing on all the way.
    pub continues: bool,
    /// The root of the page tables: CR3 on x86.
    pub page_table: Option<u64>,
    /// The virtual machine: the address of the VMCS on x86; the VMID or CONTEXTIDR_EL2 on Arm.
    pub virtual_machine: Option<u64>,
    /// Arm's CONTEXTIDR, in which Linux keeps the thread id.
    pub context_id: Option<u32>,
    /// Arm's exception level, from 0 to 3.
    pub exception_level: Option<u8>,
    /// Arm's security state.
    pub security: Option<Security>,
}

/// A thread of the traced system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Thread {
    /// The process id.
    pub pid: u32,
    /// The thread id.
    pub tid: u32,
}

/// The answer to [`Code::locate`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Context {
    /// The thread that runs, if it is known.
    pub thread: Option<Thread>,
    /// The time from which the decoder must ask again. While that is in the past, it asks before each block.
    pub until: Option<u64>,
}

impl Context {
    /// `thread` runs until the given time, or for good.
    pub fn new(thread: Option<Thread>, until: Option<u64>) -> Context {
        Context { thread, until }
    }
}

/// Code that a function supplies, such as a debugger's view of a live process. It is cached like any other.
pub struct CodeFn<F> {
    id: CodeId,
    read: F,
}

impl<F: FnMut(u64, &mut [u8]) -> usize> CodeFn<F> {
    /// `read` behaves as [`Code::read`] does. A failed read is not cached, so it can succeed later.
    pub fn new(read: F) -> Self {
        CodeFn { id: CodeId::unique(), read }
    }

    /// Says that bytes which were read before have changed.
    pub fn invalidate(&mut self) {
        self.id = CodeId::unique();
    }
}

impl<F: FnMut(u64, &mut [u8]) -> usize> Code for CodeFn<F> {
    fn id(&self) -> CodeId {
        self.id
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        (self.read)(address, buffer).min(buffer.len())
    }

    fn is_fixed(&self) -> bool {
        true
    }
}
