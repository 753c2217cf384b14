//! ETMv4 (Arm IHI 0064) and ETE, which is its successor and shares most of its packets.
//!
//! Packets become *elements*. Those wait in a queue until they are committed, and then go to the walker.

mod address;
mod atoms;
mod batches;
mod builder;
mod decoder;
mod element;
mod exception;
mod features;
mod flow;
mod guest;
mod header;
mod listing;
mod packet;
mod parser;
mod speculation;
mod tokeniser;

pub use address::Address;
pub use atoms::Atoms;
pub use builder::TraceBuilder;
pub(crate) use decoder::Decoder;
pub(crate) use guest::find_host_sync;
pub use packet::{Context, ExceptionAddress, Packet};
pub(crate) use parser::{Parser, find_sync};
