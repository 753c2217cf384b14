//! Reads perf.data, Arm snapshots and raw dumps as streams of trace, their settings, and sideband.
//!
//! An [`Input`] recognises a file and gives its [`Stream`]s. Each has its bytes and a
//! [`TraceProtocol`](unspool_flow::TraceProtocol) with the settings that decode them. Nothing here decodes flow or opens a
//! binary.
//!
//! ```
//! use unspool_input::{Input, Overrides};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
//! let input = Input::open("samples/x86-64/perf.data")?;
//! let timeline = input.perf_data().map(|data| data.timeline()).unwrap_or_default();
//! for stream in input.streams(&Overrides::default(), &timeline, &|_| None)?.streams {
//!     let config = stream.config::<unspool_pt::Config>().unwrap();
//!     assert!(config.return_compression);
//!     assert!(stream.bytes().next().unwrap().starts_with(&unspool_pt::sync::PSB));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod archive;
mod demux;
mod open;
mod overrides;
mod packet;
pub mod perf;
mod protocol;
mod raw;
pub mod snapshot;
mod stream;
mod timing;
mod unused;

pub use open::{Input, InputKind};
pub use overrides::Overrides;
pub use packet::{OtherPacket, Packet};
pub use protocol::Protocol;
pub use raw::{Arrival, LiveInput, Piece};
pub use stream::{END_OF_TIME, Fragment, Resolution, Stream, Streams, ThreadSource};
#[doc(no_inline)]
pub use unspool_coresight::{Core, frames::Framing};
#[doc(no_inline)]
pub use unspool_pt::CpuModel;
pub use unused::UnusedOptions;
