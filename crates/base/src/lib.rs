//! What the crates above unspool's decoders share: bytes from files, errors and warnings, printable text, threads.
//!
//! A message that speaks of an option names it as a Rust program would, as in `` `Options::symfs` ``. A front end puts
//! its own name for the option in that place.

mod bytes;
mod error;
mod prefetch;
mod printable;
mod threads;
mod warning;

pub use bytes::{Bytes, open_regular};
pub use error::{Error, ErrorKind};
pub use prefetch::{Prefetcher, Producer};
pub use printable::{printable, printable_path};
pub use threads::{JobQueue, on_threads, thread_count};
pub use warning::{Warning, WarningKind};
