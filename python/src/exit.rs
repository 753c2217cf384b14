//! Keeps other libraries' threads out of Python while it shuts down.
//!
//! A thread that asks for the GIL then is stopped for good, and the library that owns it would wait for it for ever.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

pub(crate) const MESSAGE: &str = "Python is shutting down";

/// The child of a fork counts threads that it does not have.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The thread that shuts Python down. It can still read tables in later exit handlers.
static EXITING: OnceLock<ThreadId> = OnceLock::new();
/// How many threads are in [`attach`].
static ATTACHED: AtomicUsize = AtomicUsize::new(0);

/// Whether this thread must leave Python.
pub(crate) fn is_due() -> bool {
    EXITING.get().is_some_and(|&exiting| exiting != thread::current().id())
}

/// Runs `work` in Python, unless that is shutting down.
pub(crate) fn attach<T>(work: impl FnOnce(Python<'_>) -> T) -> Option<T> {
    ATTACHED.fetch_add(1, Ordering::SeqCst);
    let result = if is_due() { None } else { Python::try_attach(work) };
    ATTACHED.fetch_sub(1, Ordering::SeqCst);
    result
}

/// For `atexit`.
#[pyfunction]
pub(crate) fn end_streams(py: Python<'_>) {
    EXITING.get_or_init(|| thread::current().id());
    let start = Instant::now();
    py.detach(|| {
        while ATTACHED.load(Ordering::SeqCst) > 0 && start.elapsed() < LONGEST_WAIT {
            thread::sleep(Duration::from_millis(1));
        }
    });
}
