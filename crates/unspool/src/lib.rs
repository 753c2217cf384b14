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
//! | decode bytes with no files or threads | [`pt`], [`coresight`] |
//! | read sideband alone | [`sideband`] |

pub mod analysis;
mod bytes;
mod decode;
pub mod export;
mod input;
mod symbols;

pub use decode::{
    CodeFile, Counts, Entries, Entry, Error, GapTotal, InputKind, Listing, Location, Module, NotFound,
    Options, Order, Packet, PacketEntry, Protocol, Recording, Selection, Stream, Summary, Symbol, TimeUnit,
};
pub use symbols::{SourceLine, printable};
pub use unspool_coresight as coresight;
pub use unspool_flow as flow;
#[doc(no_inline)]
pub use unspool_flow::{
    Block, Branch, BranchKind, Edge, Event, EventKind, Gap, GapCause, Item, Sink, Thread,
};
pub use unspool_isa as isa;
pub use unspool_pt as pt;
pub use unspool_sideband as sideband;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
