//! A decoder for the Micro Trace Buffer of the Cortex-M0+, M23 and M33 (Arm DDI 0486, "MTB execution trace packet
//! format").
//!
//! The MTB writes the source and the destination of each taken branch and exception to RAM. It keeps no time.
//!
//! ```
//! use unspool_flow::{Cache, Image, Item, Part, TraceProtocol};
//! use unspool_mtb::{Mtb, Packet};
//!
//! let mut image = Image::new();
//! image.map(0x100, [0x01, 0x38, 0xfd, 0xd1, 0x70, 0x47]); // subs r0, #1; bne 0x100; bx lr
//! let packets = [Packet::branch(0x80, 0x100), Packet::branch(0x102, 0x100), Packet::branch(0x104, 0x84)];
//! let trace = packets.map(Packet::to_bytes).concat();
//!
//! let (mut cache, mut items) = (Cache::new(), Vec::new());
//! Mtb.decoder(Part::default()).push(&trace, &mut cache, &mut image, &mut items);
//!
//! let blocks = items.iter().filter_map(|item| if let Item::Block(block) = item { Some(block) } else { None });
//! let addresses: Vec<u64> = blocks.flat_map(|block| block.addresses()).collect();
//! assert_eq!(addresses, [0x100, 0x102, 0x100, 0x102, 0x104]);
//! ```

mod decoder;
mod handlers;
mod packet;
mod walker;

use unspool_flow::{Decoder, Isa, PacketReader, Part, TraceProtocol};

pub use packet::Packet;

/// The protocol. It has no settings.
#[derive(Clone, Copy, Debug)]
pub struct Mtb;

impl TraceProtocol for Mtb {
    fn name(&self) -> &'static str {
        "mtb"
    }

    fn decoder(&self, part: Part) -> Box<dyn Decoder> {
        Box::new(decoder::MtbDecoder::new(part))
    }

    fn instruction_sets(&self) -> &'static [Isa] {
        &[Isa::T32]
    }

    fn packet_reader(&self) -> Option<Box<dyn PacketReader>> {
        Some(Box::<packet::Reader>::default())
    }
}
