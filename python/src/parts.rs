//! A table that is read in parts, by the tasks of one process.

use std::convert::Infallible;
use std::sync::Arc;

use pyo3::prelude::*;
use unspool::tables::{self, Query};
use unspool_cli::embed::Selected;

use crate::recording::{Recording, Words};
use crate::table::{self, Batches};
use crate::work;

type Borrowed<'a> = tables::Parts<'a>;

self_cell::self_cell!(
    struct Prepared {
        owner: Selected,
        #[not_covariant]
        dependent: Borrowed,
    }
);

#[pyclass(frozen, module = "unspool._native")]
pub(crate) struct Parts {
    prepared: Arc<Prepared>,
    query: Query,
}

#[pymethods]
impl Parts {
    #[new]
    fn new(
        recording: &Recording,
        query: &table::Query,
        options: Words,
        report: &Bound<'_, PyAny>,
    ) -> PyResult<Parts> {
        let (selected, query) = (recording.select(&options)?, query.0.clone());
        work::run(report, move || {
            let prepared = Prepared::new(selected, |selected| query.parts(selected.recording()));
            Ok(Parts { prepared: Arc::new(prepared), query })
        })
    }

    #[getter]
    fn is_current(&self) -> bool {
        self.prepared.borrow_owner().check_files().is_ok()
    }

    fn read(&self, part: (u32, u32), report: &Bound<'_, PyAny>) -> PyResult<(Batches, Option<&'static str>)> {
        let (prepared, query, part) = (Arc::clone(&self.prepared), self.query.clone(), table::part(part)?);
        work::run(report, move || {
            prepared.with_dependent(|selected, parts| {
                let mut batches = Vec::new();
                let Ok(summary) = parts.for_each_batch(part, |batch| {
                    batches.push(batch);
                    Ok::<_, Infallible>(())
                });
                let why_nothing = selected.end_part(query.table(), part, &summary)?;
                Ok((Batches::of(query.schema(selected.recording()), batches), why_nothing))
            })
        })
    }
}
