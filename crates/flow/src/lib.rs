//! The vocabulary, code images and path cache that unspool's trace decoders share.
//!
//! A decoder reads [`Code`], keeps what it learns in a [`Cache`], and reports [`Block`]s, [`Event`]s and
//! [`Gap`]s to a [`Sink`]. Nothing here knows a trace protocol or a file format: a protocol implements
//! [`TraceProtocol`], with the parts in [`engine`].

mod block;
mod chunk;
mod code;
mod dwt;
pub mod engine;
mod event;
mod event_fields;
mod field;
mod gap;
mod image;
mod instruction;
mod memo;
mod privilege;
mod protocol;
mod sink;
mod taken_branch;
mod tally;

pub use block::{Block, Branch};
pub use chunk::Chunk;
pub use code::{Code, CodeFn, CodeId, Context, Place, Thread};
pub use dwt::{Dwt, Watch};
pub use engine::cache::{Cache, CacheGroup, CacheStatistics};
pub use engine::taken::{Path, Paths, Stamp};
pub use event::{ControlFlowCause, Event, EventKind, TransactionStep};
pub use field::{Field, Value};
pub use gap::{Evidence, Gap, GapCause, Resync};
pub use image::{AddressSpaces, Image};
pub use instruction::{BranchKind, Effect, Instruction, InstructionError, Isa, Marker};
pub use memo::{BlockMemo, PathMemo};
pub use privilege::{ExceptionClass, Security};
pub use protocol::{Decoder, PacketReader, Part, Trace, TracePacket, TraceProtocol};
pub use sink::{Delivery, Depth, Item, Sink, Time};
pub use taken_branch::TakenBranch;
pub use tally::{Edge, Seam, Tally};
