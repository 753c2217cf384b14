//! Errors as the exceptions of `unspool.errors`.

use std::io;

use pyo3::import_exception;
use pyo3::prelude::*;
use unspool::ErrorKind;
use unspool_cli::embed;

import_exception!(unspool.errors, Error);
import_exception!(unspool.errors, CodeError);
import_exception!(unspool.errors, FileError);
import_exception!(unspool.errors, InputError);
import_exception!(unspool.errors, MissingFileError);
import_exception!(unspool.errors, NoResultError);
import_exception!(unspool.errors, UsageError);

pub(crate) fn exception(error: impl Into<anyhow::Error>) -> PyErr {
    let error = error.into();
    let message = embed::with_flags(&unspool::printable(format!("{error:#}")));
    let of_file = || error.downcast_ref().map(|error: &io::Error| ErrorKind::Io(error.kind()));
    match error.downcast_ref().map(unspool::Error::kind).or_else(of_file) {
        _ if embed::is_usage(&error) => UsageError::new_err(message),
        Some(ErrorKind::Io(io::ErrorKind::NotFound)) => MissingFileError::new_err(message),
        Some(ErrorKind::Io(_)) => FileError::new_err(message),
        Some(ErrorKind::UnusableCode | ErrorKind::WrongBuild) => CodeError::new_err(message),
        Some(_) => InputError::new_err(message),
        None => NoResultError::new_err(message),
    }
}

pub(crate) fn panicked() -> PyErr {
    Error::new_err("unspool has a bug, which standard error describes; please report it with the recording")
}
