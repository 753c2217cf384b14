//! The command inside another program, which so has the same options, reports and files. It serves the Python package,
//! and changes in any release.
//!
//! Options are words of a command line. Call everything here inside [`capture`], or its messages go to standard error.

mod merge;
mod opened;
mod stamps;

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use clap::{Args, Command, FromArgMatches};
use unspool::analysis::Profile;
use unspool::tables::arrow_array::RecordBatch;
use unspool::tables::profile_table;

pub use self::merge::{Decoded, Merge, Summed};
pub use self::opened::{Opened, Selected};
pub use crate::commands::export::tables::query;
use crate::commands::profile;
pub use crate::flags::with_flags;
pub use crate::messages::{Message, Severity, capture};
use crate::session::Usage;

/// A profile in each of its forms.
#[derive(Debug)]
pub struct ProfileReport {
    /// As `unspool profile` prints it.
    pub text: String,
    /// The same with `--format json`.
    pub json: String,
    /// The table `functions`.
    pub table: RecordBatch,
}

impl ProfileReport {
    fn of(profile: &Profile, line: &[OsString]) -> Result<ProfileReport> {
        let [text, json] = ["--format=text", "--format=json"]
            .map(|format| profile::print_costs(&parse(&[&[format.into()], line].concat())?, profile));
        Ok(ProfileReport { text: text?, json: json?, table: profile_table(profile) })
    }
}

/// Whether the options are at fault.
pub fn is_usage(error: &anyhow::Error) -> bool {
    error.is::<Usage>() || error.downcast_ref().is_some_and(unspool::Error::is_usage)
}

fn parse<T: Args + FromArgMatches>(words: &[OsString]) -> Result<T> {
    let command = T::augment_args(Command::new("unspool").no_binary_name(true).disable_help_flag(true));
    let parsed = command.try_get_matches_from(words).and_then(|matches| T::from_arg_matches(&matches));
    parsed.map_err(|error| {
        // The rest is of use only in a shell.
        let text = error.to_string();
        let lines = text.trim_start_matches("error: ").lines().map(str::trim).filter(|line| !line.is_empty());
        let lines = lines.take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
        Usage(Vec::from_iter(lines.filter(|line| !line.starts_with("tip: to pass"))).join(" ")).into()
    })
}

/// A subcommand's own words, those that say how to read its inputs, and those inputs.
fn line(words: &[OsString], options: &[OsString], inputs: &[impl AsRef<Path>]) -> Vec<OsString> {
    let inputs = inputs.iter().map(|path| path.as_ref().into());
    [words, options, &["--".into()]].concat().into_iter().chain(inputs).collect()
}
