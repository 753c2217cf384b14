//! Stopping a decode from another thread. It unwinds, so that no analysis can take a part of the trace for all of it.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering;

use crate::Recording;

/// What a cancelled decode unwinds with.
struct Cancelled;

impl Recording {
    /// Stops all decoding of this recording, now and later. Any thread may call it.
    ///
    /// The decoding must be inside [`Recording::unless_cancelled`], in a program whose panics unwind.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether it has been [cancelled](Recording::cancel).
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }

    /// The result of `decode`, or `None` if it was [cancelled](Recording::cancel). Whatever it was adding to is then
    /// incomplete.
    pub fn unless_cancelled<T>(&self, decode: impl FnOnce() -> T) -> Option<T> {
        match panic::catch_unwind(AssertUnwindSafe(decode)) {
            _ if self.is_cancelled() => None,
            Ok(result) => Some(result),
            Err(panic) => panic::resume_unwind(panic),
        }
    }

    pub(crate) fn stop_if_cancelled(&self) {
        if self.is_cancelled() {
            // Unlike a panic, this prints nothing.
            panic::resume_unwind(Box::new(Cancelled));
        }
    }
}
