//! `unspool ptdump` and `unspool ptxed`, which read their own arguments.

use std::ffi::OsString;
use std::path::Path;

use clap::ValueHint;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Args {
    /// The arguments of Intel's tool; --help lists them
    #[arg(value_name = "ARGUMENT", allow_hyphen_values = true, trailing_var_arg = true, value_hint = ValueHint::FilePath)]
    pub(crate) rest: Vec<OsString>,
}

/// The program's arguments. Run through a link with the name of either command, it is that command.
pub(crate) fn command_line(mut line: Vec<OsString>) -> Vec<OsString> {
    let name = line.first().and_then(|program| Path::new(program).file_stem());
    if let Some(command) = name.filter(|&name| name == "ptdump" || name == "ptxed") {
        line.insert(1, command.into());
    }
    line
}
