//! Tables by the Arrow PyCapsule interface.

use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use unspool::tables::arrow_array::ffi::FFI_ArrowSchema;
use unspool::tables::arrow_array::ffi_stream::FFI_ArrowArrayStream;
use unspool::tables::arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use unspool::tables::arrow_schema::{Schema, SchemaRef};
use unspool::{Part, tables};
use unspool_cli::embed;

use crate::errors::{UsageError, exception};
use crate::recording::{Recording, Words};
use crate::stream::Stream;

/// A consumer moves the value out of the capsule. If none does, dropping the value releases it.
type Capsule<'py> = PyResult<Bound<'py, PyCapsule>>;

fn schema_capsule<'py>(py: Python<'py>, schema: &Schema) -> Capsule<'py> {
    PyCapsule::new_with_value(py, FFI_ArrowSchema::try_from(schema).map_err(exception)?, c"arrow_schema")
}

fn stream_capsule(py: Python<'_>, reader: impl RecordBatchReader + Send + 'static) -> Capsule<'_> {
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), c"arrow_array_stream")
}

pub(crate) fn part((index, count): (u32, u32)) -> PyResult<Part> {
    Part::new(index, count)
        .ok_or_else(|| UsageError::new_err(format!("there is no part {index} among {count}")))
}

#[pyclass(frozen, module = "unspool._native")]
pub(crate) struct Query(pub(crate) tables::Query);

#[pymethods]
impl Query {
    #[new]
    fn new(table: &str, columns: Option<Vec<String>>, source: bool, inlined: bool) -> PyResult<Query> {
        embed::query(table.parse().map_err(exception)?, columns.as_deref(), source, inlined)
            .map(Query)
            .map_err(exception)
    }

    #[getter]
    fn table(&self) -> &'static str {
        self.0.table().name()
    }

    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.0.fields().iter().map(|field| &**field.name()).collect()
    }

    #[getter]
    fn has_parts(&self) -> bool {
        self.0.table().has_parts()
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> Capsule<'py> {
        schema_capsule(py, &Schema::new(self.0.fields().to_vec()))
    }
}

#[pyclass(frozen, module = "unspool._native")]
pub(crate) struct Table {
    recording: Py<Recording>,
    query: tables::Query,
    options: Words,
    report: Py<PyAny>,
    schema: SchemaRef,
}

impl Table {
    fn decode(&self, py: Python<'_>) -> PyResult<Stream> {
        Ok(Stream::new(
            self.recording.get().select(&self.options)?,
            self.query.clone(),
            self.report.clone_ref(py),
        ))
    }
}

#[pymethods]
impl Table {
    #[new]
    fn new(recording: Py<Recording>, query: &Query, options: Words, report: Py<PyAny>) -> PyResult<Table> {
        let query = query.0.clone();
        let schema = query.schema(recording.get().select(&options)?.recording());
        Ok(Table { recording, query, options, report, schema })
    }

    fn schema<'py>(&self, py: Python<'py>) -> Capsule<'py> {
        schema_capsule(py, &self.schema)
    }

    fn stream<'py>(&self, py: Python<'py>) -> Capsule<'py> {
        stream_capsule(py, self.decode(py)?)
    }

    fn read(&self, py: Python<'_>) -> PyResult<Batches> {
        let mut stream = self.decode(py)?;
        let batches = std::iter::from_fn(|| stream.next_batch(py).transpose()).collect::<PyResult<_>>()?;
        Ok(Batches::of(self.schema.clone(), batches))
    }
}

#[pyclass(frozen, module = "unspool._native")]
pub(crate) struct Batches {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl Batches {
    pub(crate) fn of(schema: SchemaRef, batches: Vec<RecordBatch>) -> Batches {
        Batches { schema, batches }
    }
}

#[pymethods]
impl Batches {
    #[new]
    fn new(stream: &[u8]) -> PyResult<Batches> {
        let reader = StreamReader::try_new(stream, None).map_err(exception)?;
        Ok(Batches::of(reader.schema(), reader.collect::<Result<_, _>>().map_err(exception)?))
    }

    /// For pickle.
    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        let mut writer = StreamWriter::try_new(Vec::new(), &self.schema).map_err(exception)?;
        self.batches.iter().try_for_each(|batch| writer.write(batch)).map_err(exception)?;
        Ok((writer.into_inner().map_err(exception)?,))
    }

    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|field| &**field.name()).collect()
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn schema<'py>(&self, py: Python<'py>) -> Capsule<'py> {
        schema_capsule(py, &self.schema)
    }

    fn stream<'py>(&self, py: Python<'py>) -> Capsule<'py> {
        stream_capsule(
            py,
            RecordBatchIterator::new(self.batches.clone().into_iter().map(Ok), self.schema.clone()),
        )
    }
}
