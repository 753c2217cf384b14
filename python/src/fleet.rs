//! Sums of recordings, as bytes that pass between processes.

use std::io;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use unspool::analysis::Sum;
use unspool::{Error, ErrorKind};
use unspool_cli::embed::{self, Decoded, Summed};

use crate::errors::exception;
use crate::recording::{self, Profile, Recording, Words};
use crate::{table, work};

/// A sum, and why that is nothing if it is.
type Added = (Vec<u8>, Option<&'static str>);

fn added(Summed { sum, why_nothing }: Summed) -> Added {
    (sum.to_bytes(), why_nothing)
}

#[pyclass(frozen, module = "unspool._native")]
pub(crate) struct Merge(embed::Merge);

#[pymethods]
impl Merge {
    #[new]
    fn new(is_export: bool, words: Words, options: Words) -> PyResult<Merge> {
        let new = if is_export { embed::Merge::export } else { embed::Merge::profile };
        new(words, options).map(Merge).map_err(exception)
    }

    #[getter]
    fn has_parts(&self) -> bool {
        self.0.has_parts()
    }

    fn try_output(&self, inputs: Vec<PathBuf>) -> PyResult<()> {
        self.0.try_output(&inputs).map_err(exception)
    }

    fn sum(
        &self,
        recording: &Recording,
        number: u32,
        options: Words,
        report: &Bound<'_, PyAny>,
    ) -> PyResult<Added> {
        let merge = self.0.clone();
        work::decode(report, recording.select(&options)?, move |selected| {
            merge.sum(selected, number).map(added)
        })
    }

    fn part(
        &self,
        recording: &Recording,
        number: u32,
        part: (u32, u32),
        options: Words,
        report: &Bound<'_, PyAny>,
    ) -> PyResult<(Vec<u8>, bool, bool)> {
        let (merge, part) = (self.0.clone(), table::part(part)?);
        work::decode(report, recording.select(&options)?, move |selected| {
            let Decoded { bytes, has_flow, has_gaps } = merge.part(selected, number, part)?;
            Ok((bytes, has_flow, has_gaps))
        })
    }

    fn join(
        &self,
        recording: &Recording,
        number: u32,
        parts: Vec<(PyBackedBytes, bool, bool)>,
        options: Words,
        report: &Bound<'_, PyAny>,
    ) -> PyResult<Added> {
        let parts =
            parts.into_iter().map(|(bytes, has_flow, has_gaps)| Decoded { bytes, has_flow, has_gaps });
        let (merge, parts) = (self.0.clone(), Vec::from_iter(parts));
        work::decode(report, recording.select(&options)?, move |selected| {
            merge.join(selected, number, &parts).map(added)
        })
    }

    fn finish(
        &self,
        sum: PyBackedBytes,
        inputs: Vec<PathBuf>,
        locate: Py<PyAny>,
        report: &Bound<'_, PyAny>,
    ) -> PyResult<Option<Profile>> {
        let merge = self.0.clone();
        let locate = move |number| {
            let path = Python::attach(|py| locate.bind(py).call1((number,))?.extract::<PathBuf>());
            path.map_err(|error| Error::new(ErrorKind::Io(io::ErrorKind::Other), error))
        };
        let profile = work::run(report, move || merge.finish(Sum::from_bytes(&sum)?, &inputs, locate))?;
        Ok(profile.map(recording::profile))
    }
}

#[pyfunction]
pub(crate) fn add_sums(
    py: Python<'_>,
    first: PyBackedBytes,
    others: Vec<PyBackedBytes>,
) -> PyResult<Vec<u8>> {
    let add = || -> Result<_, Error> {
        let mut sum = Sum::from_bytes(&first)?;
        others.iter().try_for_each(|other| sum.merge(Sum::from_bytes(other)?))?;
        Ok(sum.to_bytes())
    };
    py.detach(add).map_err(exception)
}
