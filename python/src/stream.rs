//! A table that is decoded as it is read.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use unspool::tables::Query;
use unspool::tables::arrow_array::{RecordBatch, RecordBatchReader};
use unspool::tables::arrow_schema::{ArrowError, SchemaRef};
use unspool_cli::embed::{self, Selected};

use crate::exit;
use crate::work::{self, Canceller, Outcome};

/// How many batches decoding may be ahead of the reader.
const BATCHES_AHEAD: usize = 8;

pub(crate) struct Stream {
    selected: Canceller,
    query: Query,
    report: Py<PyAny>,
    state: State,
}

enum State {
    /// Some consumers take a stream only to see its schema.
    Unread,
    Decoding(Receiver<Next>),
    Ended,
    Failed(PyErr),
}

enum Next {
    Batch(RecordBatch),
    End(Outcome<()>),
}

impl Stream {
    pub(crate) fn new(selected: Selected, query: Query, report: Py<PyAny>) -> Stream {
        Stream { selected: Canceller(Arc::new(selected)), query, report, state: State::Unread }
    }

    pub(crate) fn next_batch(&mut self, py: Python<'_>) -> PyResult<Option<RecordBatch>> {
        self.advance(py).inspect_err(|error| {
            self.selected.0.recording().cancel();
            self.state = State::Failed(error.clone_ref(py));
        })
    }

    fn advance(&mut self, py: Python<'_>) -> PyResult<Option<RecordBatch>> {
        loop {
            match &mut self.state {
                State::Unread => self.state = State::Decoding(self.start()?),
                State::Decoding(receiver) => match work::receive(py, receiver)? {
                    Next::Batch(batch) => return Ok(Some(batch)),
                    Next::End(outcome) => {
                        work::conclude(self.report.bind(py), outcome)?;
                        self.state = State::Ended;
                    }
                },
                State::Ended => return Ok(None),
                State::Failed(error) => return Err(error.clone_ref(py)),
            }
        }
    }

    fn start(&self) -> PyResult<Receiver<Next>> {
        let (selected, query) = (Arc::clone(&self.selected.0), self.query.clone());
        let (sender, receiver) = mpsc::sync_channel(BATCHES_AHEAD);
        work::spawn(move || {
            let recording = selected.recording();
            recording.unless_cancelled(|| {
                let summary =
                    query.for_each_batch(recording, |batch| sender.send(Next::Batch(batch)).map_err(drop))?;
                sender
                    .send(Next::End(embed::capture(|| selected.end_table(query.table(), &summary))))
                    .map_err(drop)
            });
        })?;
        Ok(receiver)
    }
}

/// Only text passes through Arrow's interface, and the consumer raises an exception of its own with that.
impl Iterator for Stream {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = exit::attach(|py| {
            let has_failed = matches!(self.state, State::Failed(_));
            self.next_batch(py).map_err(|error| {
                // This runs Python's signal handlers, so it comes first.
                let message = error.to_string();
                if !has_failed && !error.is_instance_of::<PyException>(py) {
                    let _ = raise_later(py, error);
                }
                message
            })
        });
        let next = next.unwrap_or_else(|| Err(exit::MESSAGE.into()));
        next.map_err(|message| ArrowError::ExternalError(message.into())).transpose()
    }
}

/// What a signal's handler has raised, such as `KeyboardInterrupt`, is raised again once the consumer has returned.
fn raise_later(py: Python<'_>, error: PyErr) -> PyResult<()> {
    py.import("unspool._messages")?.call_method1("raise_on_interrupt", (error,))?;
    // Any further line of Python would be the one to raise it.
    py.import("_thread")?.call_method0("interrupt_main").map(drop)
}

impl RecordBatchReader for Stream {
    fn schema(&self) -> SchemaRef {
        self.query.schema(self.selected.0.recording())
    }
}
