//! Running decoders. The cuts between jobs depend on the trace alone, so results never depend on the threads.
//!
//! `plan.rs` cuts the streams into jobs, and a `RunningJob` pushes one job's bytes to its decoder. What that reports
//! passes through a `Filter`, which applies the selection, and then goes one of two ways:
//!
//! ```text
//! count:  decoder -> Filter -> Tally
//! list:   decoder -> Filter -> TimeMarks -> Listing   (a Worker on each thread)
//!                                              |
//!                                            Pool -> Merge -> the caller   (on the calling thread)
//! ```

mod code_check;
mod count;
mod cycle_counter;
mod cycle_probe;
mod entries;
mod filter;
mod job_decoder;
mod list;
mod listing;
mod live;
mod merge;
mod plan;
mod pool;
mod running_job;
mod summary;
mod survey;
mod tail;
mod totals;
mod worker;

pub use count::Counts;
pub use entries::{Entries, Entry};
pub use job_decoder::JobDecoder;
pub use listing::{Listing, Order};
pub use live::{LiveRecording, NewTrace};
pub use plan::Job;
pub use summary::{GapTotal, Summary};
pub use totals::{Cycles, Totals};
