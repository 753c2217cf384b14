//! Work on a thread of its own, so that Python's can wait for it without the GIL, and see Ctrl-C.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;
use unspool_cli::embed::{self, Message, Selected, Severity};

use crate::errors::{Error, exception, panicked};
use crate::exit;

/// How long Ctrl-C can go unseen.
const PATIENCE: Duration = Duration::from_millis(50);
/// As much as the command's main thread has.
const STACK_BYTES: usize = 8 << 20;

/// A result, and the messages that came with it.
pub(crate) type Outcome<T> = (anyhow::Result<T>, Vec<Message>);

/// Cancels the decoding of a selection when it is dropped.
pub(crate) struct Canceller(pub(crate) Arc<Selected>);

impl Drop for Canceller {
    fn drop(&mut self) {
        self.0.recording().cancel();
    }
}

pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> PyResult<()> {
    Ok(thread::Builder::new().name("unspool".into()).stack_size(STACK_BYTES).spawn(work).map(drop)?)
}

pub(crate) fn receive<T: Send>(py: Python<'_>, receiver: &mut Receiver<T>) -> PyResult<T> {
    loop {
        py.check_signals()?;
        if exit::is_due() {
            return Err(Error::new_err(exit::MESSAGE));
        }
        let receiver = &mut *receiver;
        match py.detach(move || receiver.recv_timeout(PATIENCE)) {
            Ok(value) => return Ok(value),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(panicked()),
        }
    }
}

/// Gives the messages to `report`, which can raise an exception, and then the result.
pub(crate) fn conclude<T>(report: &Bound<'_, PyAny>, (result, messages): Outcome<T>) -> PyResult<T> {
    for Message { severity, text } in messages {
        let severity = match severity {
            Severity::Note => "note",
            Severity::Warning => "warning",
            Severity::Gaps => "gaps",
        };
        report.call1((severity, text))?;
    }
    result.map_err(exception)
}

/// After Ctrl-C, the work is left to end by itself.
pub(crate) fn run<T: Send + 'static>(
    report: &Bound<'_, PyAny>,
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> PyResult<T> {
    let (sender, mut receiver) = mpsc::channel();
    spawn(move || _ = sender.send(embed::capture(work)))?;
    conclude(report, receive(report.py(), &mut receiver)?)
}

/// The same for work that decodes, which Ctrl-C cancels.
pub(crate) fn decode<T: Send + 'static>(
    report: &Bound<'_, PyAny>,
    selected: Selected,
    work: impl FnOnce(&Selected) -> anyhow::Result<T> + Send + 'static,
) -> PyResult<T> {
    let selected = Arc::new(selected);
    let _canceller = Canceller(Arc::clone(&selected));
    run(report, move || {
        selected
            .recording()
            .unless_cancelled(|| work(&selected))
            .unwrap_or_else(|| anyhow::bail!("cancelled"))
    })
}
