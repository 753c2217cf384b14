//! Reading perf.data files and Arm snapshots.

mod opencsd;
mod perf;
mod raw;
mod snapshot;
