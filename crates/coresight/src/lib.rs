//! An exact and fast decoder for Arm CoreSight trace: ETMv4, ETE, ETMv3, PTM, ITM and STM.
//!
//! A [`Config`] describes one trace source. Its stream, taken out of any [`frames`], goes to a [`Decoder`] for
//! the instructions that ran, or to [`Packets`] for what the trace itself says.
//!
//! ```
//! use unspool_coresight::etm4::TraceBuilder;
//! use unspool_coresight::{Config, Decoder};
//! use unspool_flow::{Cache, Image, Item};
//!
//! let config = Config::preset("cortex-m7")?;
//! let mut image = Image::new();
//! image.map(0x1000, [0x01, 0x38, 0xfd, 0xd1, 0x70, 0x47]); // subs r0, #1; bne 0x1000; bx lr
//! let trace = TraceBuilder::new(&config).start(0x1001).atoms("ENE").build();
//!
//! let (mut cache, mut items) = (Cache::new(), Vec::new());
//! let mut decoder = Decoder::new(config);
//! decoder.push(&trace, &mut cache, &mut image, &mut items);
//! decoder.finish(&mut cache, &mut image, &mut items);
//!
//! let blocks = items.iter().filter_map(|item| if let Item::Block(block) = item { Some(block) } else { None });
//! let addresses: Vec<u64> = blocks.flat_map(|block| block.addresses()).collect();
//! assert_eq!(addresses, [0x1000, 0x1002, 0x1000, 0x1002, 0x1004]);
//! # Ok::<(), unspool_coresight::ConfigError>(())
//! ```

mod chunk;
mod config;
mod decoder;
pub mod etm3;
pub mod etm4;
pub mod frames;
pub mod itm;
mod packet;
mod packet_loop;
mod parse;
mod protocol;
mod ptm;
mod remedy;
pub mod stm;
mod unsupported;
mod walker;

pub use config::{Config, ConfigError, Core, Hypervisor, Profile, Protocol, Register};
pub use decoder::Decoder;
pub use packet::{Packet, PacketKind, PacketReader, Packets};
pub use unspool_flow::{Field, Value};
