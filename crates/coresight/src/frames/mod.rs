//! The CoreSight formatter's frames, which interleave the trace of several sources in one buffer. The CoreSight
//! architecture specification (Arm IHI 0029) defines them.
//!
//! ```
//! use unspool_coresight::frames::{Deformatter, Formatter, Framing};
//!
//! let mut formatter = Formatter::new(Framing::Port);
//! formatter.write(0x10, b"first ");
//! formatter.write(0x12, b"other");
//! formatter.write(0x10, b"source");
//! let buffer = formatter.finish();
//!
//! let mut stream = Vec::new();
//! let progress = Deformatter::new(Framing::recognise(&buffer)).extract(0x10, &buffer, &mut stream);
//! assert_eq!((progress.consumed, progress.loss), (buffer.len(), None));
//! assert_eq!(stream, b"first source");
//! ```

mod aligner;
mod cost;
mod deformatter;
mod formatter;
mod frame;
mod phase;
mod recognise;

pub use aligner::Aligner;
pub use deformatter::{Deformatter, Loss, Progress};
pub use formatter::Formatter;

/// How the bytes of trace sources are laid out in a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Framing {
    /// The bytes of one source, as it made them.
    Unformatted,
    /// Frames of 16 bytes with nothing between them, as an ETB, ETF or ETR stores them. A [`Deformatter`] takes them
    /// from the first byte on, and an [`Aligner`] finds them in a capture from a pin.
    Memory,
    /// What a TPIU sends: frames with full and half syncs among them. It is read from the first full sync.
    Port,
    /// What a TPIU sends, as a DSTREAM probe stores it: the last 8 of every 512 bytes are the probe's own.
    Dstream,
}

impl Framing {
    /// The name used in listings, such as `tpiu`.
    pub fn name(self) -> &'static str {
        match self {
            Framing::Unformatted => "unformatted",
            Framing::Memory => "frames",
            Framing::Port => "tpiu",
            Framing::Dstream => "dstream",
        }
    }
}

const FULL_SYNC: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];
const DSTREAM_BLOCK: usize = 512;
const DSTREAM_PAYLOAD: usize = 504;
