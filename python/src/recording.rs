//! An opened recording.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use unspool::TimeUnit;
use unspool_cli::embed::{Opened, ProfileReport, Selected};

use crate::errors::exception;
use crate::table::Batches;
use crate::work;

pub(crate) type Words = Vec<OsString>;

/// Its text, its JSON and its table.
pub(crate) type Profile = (String, String, Batches);

pub(crate) fn profile(ProfileReport { text, json, table }: ProfileReport) -> Profile {
    (text, json, Batches::of(table.schema(), vec![table]))
}

#[derive(IntoPyObject)]
struct Place {
    module: String,
    file_address: Option<u64>,
    symbol: Option<String>,
    symbol_offset: Option<u64>,
    file: Option<String>,
    line: Option<u32>,
}

#[pyfunction]
pub(crate) fn check_options(options: Words) -> PyResult<()> {
    Opened::check_options(&options).map_err(exception)
}

#[pyclass(frozen, module = "unspool._native")]
pub(crate) struct Recording(Opened);

impl Recording {
    pub(crate) fn select(&self, options: &[OsString]) -> PyResult<Selected> {
        self.0.select(options).map_err(exception)
    }
}

#[pymethods]
impl Recording {
    #[new]
    fn new(path: PathBuf, options: Words, report: &Bound<'_, PyAny>) -> PyResult<Recording> {
        work::run(report, move || Opened::new(&path, &options)).map(Recording)
    }

    #[getter]
    fn time_unit(&self) -> &'static str {
        if self.0.recording().time_unit() == TimeUnit::Nanoseconds { "ns" } else { "ticks" }
    }

    fn info(&self, options: Words, report: &Bound<'_, PyAny>) -> PyResult<String> {
        work::decode(report, self.select(&options)?, |selected| Ok(selected.info()))
    }

    fn stats(&self, options: Words, report: &Bound<'_, PyAny>) -> PyResult<String> {
        work::decode(report, self.select(&options)?, Selected::stats)
    }

    fn backtrace(&self, words: Words, options: Words, report: &Bound<'_, PyAny>) -> PyResult<String> {
        work::decode(report, self.select(&options)?, move |selected| selected.backtrace(&words))
    }

    fn slowest(&self, words: Words, options: Words, report: &Bound<'_, PyAny>) -> PyResult<String> {
        work::decode(report, self.select(&options)?, move |selected| selected.slowest(&words))
    }

    fn profile(&self, words: Words, options: Words, report: &Bound<'_, PyAny>) -> PyResult<Profile> {
        work::decode(report, self.select(&options)?, move |selected| selected.profile(&words)).map(profile)
    }

    fn export(&self, words: Words, options: Words, report: &Bound<'_, PyAny>) -> PyResult<()> {
        work::decode(report, self.select(&options)?, move |selected| selected.export(&words))
    }

    fn locate(
        &self,
        py: Python<'_>,
        address: u64,
        pid: Option<u32>,
        time: Option<u64>,
    ) -> PyResult<Option<Place>> {
        let find = |recording: &unspool::Recording| {
            let location = recording.locate_in(pid, time, address)?;
            let (symbol, symbol_offset) = location.symbol().map(|it| (it.name.to_owned(), it.offset)).unzip();
            let (file, line) = location.source_line().map(|it| (it.file.to_string(), it.line)).unzip();
            let (module, file_address) = (location.module().name().to_owned(), location.file_address());
            Some(Place { module, file_address, symbol, symbol_offset, file, line })
        };
        py.detach(|| self.0.look_up(find)).map_err(exception)
    }
}
