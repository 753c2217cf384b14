//! The `unspool` command, for the program of that name and for the Python package. Other programs use the crate `unspool`.

mod args;
mod batch;
mod commands;
mod destination;
#[doc(hidden)]
pub mod embed;
mod flags;
mod listing;
mod messages;
mod report;
mod session;
mod text;
mod wire;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::Cli;

/// Runs a command line, whose first word names the program.
pub fn run(line: Vec<OsString>) -> ExitCode {
    let error = match commands::run(Cli::parse_from(commands::intel::command_line(line)).command) {
        Ok(status) => return status,
        Err(error) => error,
    };
    // A reader such as `head` has closed the pipe, which is no failure.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    report::error(format_args!("{error:#}"));
    ExitCode::from(if embed::is_usage(&error) { 2 } else { 1 })
}
