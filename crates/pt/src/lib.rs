//! An exact and fast Intel Processor Trace decoder.
//!
//! "SDM" in this crate is the chapter "Intel Processor Trace" in volume 3C of Intel's Software Developer's Manual.
//!
//! | Layer | Entry | Needs code |
//! | --- | --- | --- |
//! | sync points | [`sync`] | no |
//! | packets | [`Packets`], and [`TraceBuilder`] to write them | no |
//! | events | [`Decoder`] with [`Depth::Events`] | no |
//! | blocks and instructions | [`Decoder`] | yes |
//!
//! ```
//! use unspool_flow::{Cache, Image, Item};
//! use unspool_pt::{Config, Decoder, TraceBuilder};
//!
//! let mut image = Image::new();
//! image.map(0x1000, [0x90, 0x75, 0xfd, 0xff, 0xe0]); // nop; jne 0x1000; jmp rax
//! let trace = TraceBuilder::new().sync(Some(0x1000)).tnt("TN").disable(None).build();
//!
//! let (mut cache, mut items) = (Cache::new(), Vec::new());
//! let mut decoder = Decoder::new(Config::default());
//! decoder.push(&trace, &mut cache, &mut image, &mut items);
//! decoder.finish(&mut cache, &mut image, &mut items);
//!
//! let blocks = items.iter().filter_map(|item| if let Item::Block(block) = item { Some(block) } else { None });
//! let addresses: Vec<u64> = blocks.flat_map(|block| block.addresses()).collect();
//! assert_eq!(addresses, [0x1000, 0x1001, 0x1000, 0x1001, 0x1003]);
//! ```

mod builder;
mod chunk;
mod clock;
mod config;
mod decoder;
mod errata;
mod host_clock;
mod last_ip;
mod origin;
mod packet;
mod packet_loop;
mod packet_reader;
mod packets;
mod protocol;
#[doc(hidden)]
pub mod signal;
pub mod sync;
mod tokenise;
#[doc(hidden)]
pub mod walk;
mod walker;

pub use builder::TraceBuilder;
pub use clock::{Clock, Timing};
pub use config::Config;
pub use decoder::Decoder;
pub use errata::{CpuModel, CpuModelError, Errata, Erratum};
pub use last_ip::{LastIp, NoIp};
pub use packet::{Ip, Packet, PacketError};
pub use packets::Packets;
pub use protocol::ListedPacket;
#[doc(no_inline)]
pub use unspool_flow::Depth;
