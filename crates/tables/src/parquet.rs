//! Tables as Parquet files.

use std::io::{self, Write};

use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use unspool_recording::{Recording, Summary};

use crate::Query;

/// Decodes a table, and writes it as Parquet. One row group is in memory at a time.
pub fn write_parquet(query: &Query, recording: &Recording, out: impl Write + Send) -> io::Result<Summary> {
    let write = || {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut writer = ArrowWriter::try_new(out, query.schema(recording), Some(properties))?;
        let summary = query.for_each_batch(recording, |batch| writer.write(&batch))?;
        writer.close().map(|_| summary)
    };
    write().map_err(|error| match error {
        // A full disk or a closed pipe keeps its kind.
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |error| *error),
        other => other.into(),
    })
}
