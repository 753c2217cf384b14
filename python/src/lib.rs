//! `unspool._native`. The package's Python makes words of a command line of its arguments, and this runs them.
//!
//! `unspool/_native.pyi` describes each item.

mod errors;
mod exit;
mod fleet;
mod parts;
mod recording;
mod stream;
mod table;
mod work;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use pyo3::prelude::*;

/// As in the command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyfunction]
fn main(py: Python<'_>, line: Vec<OsString>) -> u8 {
    let status = py.detach(|| unspool_cli::run(line));
    // No runtime of Rust's does this at the exit.
    let _ = io::stdout().flush();
    (0..=u8::MAX).find(|&code| ExitCode::from(code) == status).unwrap_or(1)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::exit::end_streams;
    #[pymodule_export]
    use super::fleet::{Merge, add_sums};
    #[pymodule_export]
    use super::main;
    #[pymodule_export]
    use super::parts::Parts;
    #[pymodule_export]
    use super::recording::{Recording, check_options};
    #[pymodule_export]
    use super::table::{Batches, Query, Table};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
