//! The places at which a stream can be cut.

/// A sync point from which a decoder of its own gives the results of one pass over the whole stream.
///
/// Each protocol's `Config::find_chunk` finds them, and its `Decoder::for_chunk` decodes up to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chunk {
    /// Its offset in the stream.
    pub offset: u64,
    /// The trace's clock there, if the trace gives it.
    pub ticks: Option<u64>,
}

impl Chunk {
    /// One that was found earlier, or the same with its offset counted from elsewhere.
    pub fn new(offset: u64, ticks: Option<u64>) -> Chunk {
        Chunk { offset, ticks }
    }
}
