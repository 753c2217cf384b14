//! The results of an [analysis](unspool_analysis), in the formats of other tools.
//!
//! The writers make many small writes, so give them a buffered output. The feature `flamegraph` adds
//! `write_flamegraph` and `write_differential_flamegraph`.

mod differential;
mod drcov;
mod firefox;
#[cfg(feature = "flamegraph")]
mod flamegraph;
mod folded;
mod lcov;
mod perfetto;
mod pgo;
mod pprof;

pub use differential::write_differential_folded;
pub use drcov::write_drcov;
pub use firefox::write_firefox;
#[cfg(feature = "flamegraph")]
pub use flamegraph::{write_differential_flamegraph, write_flamegraph};
pub use folded::write_folded;
pub use lcov::write_lcov;
pub use perfetto::{TimelineLimits, TimelineReport, write_perfetto};
pub use pgo::{write_autofdo, write_bolt, write_llvm_profgen};
pub use pprof::write_pprof;
