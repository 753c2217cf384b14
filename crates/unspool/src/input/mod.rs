//! Readers that turn a recording into streams of trace, their settings and their sideband.

pub(crate) mod perf;
pub(crate) mod snapshot;
