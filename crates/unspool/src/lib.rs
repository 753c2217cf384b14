//! Decodes hardware processor traces, Intel PT and Arm CoreSight, into the instructions that ran.
//!
//! ```
//! use unspool::{Item, Options, Recording};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
//! let mut options = Options::default();
//! options.symfs = Some("samples/x86-64/symfs".into());
//! let recording = Recording::open("samples/x86-64/perf.data", &options)?;
//! for entry in recording.entries() {
//!     if let Item::Block(block) = entry.item {
//!         let symbol = recording.locate(block.code(), block.start()).and_then(|place| place.symbol());
//!         println!("{:#x} {:?}", block.start(), symbol.map(|symbol| symbol.name));
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | loop over blocks, events and gaps | [`Recording::entries`] |
//! | count blocks and edges, on all cores | [`Recording::count`] |
//! | make output on all cores, and take it in time order | [`Recording::list`] |
//! | decode your own streams, code or sideband | [`Recording::builder`] |
//! | decode bytes with no files or threads | [`pt`], [`coresight`] |
//! | add a protocol | [`flow::TraceProtocol`] |
//! | read perf.data or a snapshot alone | [`input`] |
//! | read sideband alone | [`sideband`] |
//! | read binaries alone | [`symbols`] |
//!
//! The features `analysis`, `export` and `debuginfod` are on by default. `disassembly` adds
//! `Recording::disassemble` and `analysis::Annotations`, and `flamegraph` adds `export::write_flamegraph`. `tables` adds
//! Arrow tables, `parquet` files of them, and `sums` adds `analysis::Sum` and `analysis::Draft`.

#[cfg(feature = "analysis")]
pub use unspool_analysis as analysis;
pub use unspool_base::{Bytes, Error, ErrorKind, Warning, WarningKind, printable, printable_path};
pub use unspool_coresight as coresight;
#[cfg(feature = "export")]
pub use unspool_export as export;
pub use unspool_flow as flow;
#[doc(no_inline)]
pub use unspool_flow::{
    Block, Branch, BranchKind, Edge, Event, EventKind, Gap, GapCause, Item, Sink, Thread,
};
pub use unspool_input as input;
#[doc(no_inline)]
pub use unspool_input::{InputKind, Packet, Protocol, Stream};
pub use unspool_isa as isa;
pub use unspool_mtb as mtb;
pub use unspool_pt as pt;
#[cfg(feature = "disassembly")]
pub use unspool_recording::Disassembled;
pub use unspool_recording::Part;
pub use unspool_recording::{
    CodeFile, Counts, Entries, Entry, GapTotal, Job, JobDecoder, Listing, Location, Module, NotFound,
    Options, Order, PacketEntry, Recording, RecordingBuilder, Selection, Summary, Symbol, TimeUnit,
};
pub use unspool_recording::{
    Cycles, DwtNames, EventOrNotice, Handler, LiveRecording, MergeEdges, NewTrace, NoticeEntry, Totals,
};
pub use unspool_sideband as sideband;
pub use unspool_symbols as symbols;
#[doc(no_inline)]
pub use unspool_symbols::SourceLine;
#[cfg(feature = "tables")]
pub use unspool_tables as tables;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;

#[cfg(all(doctest, feature = "export"))]
#[doc = include_str!("../../../docs/architecture.md")]
struct Architecture;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
