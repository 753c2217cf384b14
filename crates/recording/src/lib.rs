//! Decodes streams of trace with the code that ran, on all cores.
//!
//! A [`Recording`] joins the streams of an input, its sideband and its binaries. It cuts each stream into jobs, gives
//! each job a decoder and the code of the thread that runs, and puts the results together.

mod builder;
mod cancel;
mod decode;
#[cfg(feature = "disassembly")]
mod disassembly;
mod dwt;
mod edges;
mod notices;
mod options;
mod packets;
mod part;
mod places;
mod program;
mod provenance;
mod recording;

pub use builder::RecordingBuilder;
pub use decode::{
    Counts, Cycles, Entries, Entry, GapTotal, Job, JobDecoder, Listing, LiveRecording, NewTrace, Order,
    Summary, Totals,
};
#[cfg(feature = "disassembly")]
pub use disassembly::Disassembled;
pub use dwt::{DwtNames, Handler};
pub use edges::MergeEdges;
pub use notices::{EventOrNotice, NoticeEntry};
pub use options::{CodeFile, Options, Selection};
pub use packets::PacketEntry;
pub use part::Part;
pub use program::{Location, Module, NotFound, Symbol};
pub use recording::{Recording, TimeUnit};
