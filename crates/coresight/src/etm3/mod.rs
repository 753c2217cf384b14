//! ETMv3, which has an atom for every instruction, and the packets of PTM, which grew out of it.

mod data;
mod decoder;
mod encoder;
mod flow;
mod header;
mod listing;
mod options;
mod outline;
mod p_header;
mod packet;
mod parser;
mod tokeniser;

pub(crate) use decoder::Decoder;
#[doc(hidden)]
pub use encoder::Encoder;
pub(crate) use flow::Flow;
pub(crate) use options::Options;
pub use packet::{Change, DataAddress, ISync, InstructionSet, Location, Packet, SyncReason};
pub(crate) use parser::{Parser, find_chunk};

/// Whether each atom of a [`Packet::Atoms`] passed, oldest first.
pub(crate) fn outcomes(bits: u16, count: u8) -> impl Iterator<Item = bool> {
    (0..count).rev().map(move |index| bits.unbounded_shr(index.into()) & 1 != 0)
}
