//! The `unspool` command.

use std::process::ExitCode;

/// mimalloc asks for huge pages, which spares a short run most of its page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    unspool_cli::run(std::env::args_os().collect())
}
