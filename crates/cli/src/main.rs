//! The `unspool` command.

mod args;
mod batch;
mod commands;
mod destination;
mod flags;
mod listing;
mod report;
mod session;
mod text;
mod wire;

use std::io;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::Cli;
use crate::session::Usage;

/// mimalloc asks for huge pages, which spares a short run most of its page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let error = match commands::run(Cli::parse_from(commands::intel::command_line()).command) {
        Ok(status) => return status,
        Err(error) => error,
    };
    // A reader such as `head` has closed the pipe, which is no failure.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    report::error(format_args!("{error:#}"));
    let is_usage = error.is::<Usage>() || error.downcast_ref().is_some_and(unspool::Error::is_usage);
    ExitCode::from(if is_usage { 2 } else { 1 })
}
