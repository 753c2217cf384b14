//! `unspool profile` and `unspool export` of many recordings, which other processes decode.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use unspool::analysis::{StackOptions, Sum};
use unspool::{Error, Part, Recording};

use super::{ProfileReport, Selected, line, parse};
use crate::args::Reading;
use crate::commands::export::{self, Source};
use crate::commands::profile;
use crate::report;

/// What recordings are added up to.
#[derive(Clone, Debug)]
pub struct Merge {
    analysis: Analysis,
    words: Vec<OsString>,
    options: Vec<OsString>,
}

#[derive(Clone, Copy, Debug)]
enum Analysis {
    Profile(StackOptions),
    Tree(StackOptions),
    Execution,
}

/// What a part of a recording adds.
#[derive(Debug)]
pub struct Summed {
    /// For [`Sum::merge`].
    pub sum: Sum,
    /// Why it adds nothing, if it does not.
    pub why_nothing: Option<&'static str>,
}

/// Where no input is looked at, though the arguments need one.
const ANY_INPUT: &[&str] = &["-"];

impl Merge {
    /// To a profile.
    pub fn profile(words: Vec<OsString>, options: Vec<OsString>) -> Result<Merge> {
        let args: profile::Args = parse(&line(&words, &options, ANY_INPUT))?;
        Ok(Merge { analysis: Analysis::Profile(args.stack_options()), words, options })
    }

    /// To a file.
    pub fn export(words: Vec<OsString>, options: Vec<OsString>) -> Result<Merge> {
        let args: export::Args = parse(&line(&words, &options, ANY_INPUT))?;
        Ok(Merge {
            analysis: args.summed_stacks()?.map_or(Analysis::Execution, Analysis::Tree),
            words,
            options,
        })
    }

    /// Fails if the file cannot be written, or is among the `inputs`.
    pub fn try_output(&self, inputs: &[PathBuf]) -> Result<()> {
        match self.analysis {
            Analysis::Profile(_) => Ok(()),
            _ => parse::<export::Args>(&line(&self.words, &self.options, inputs))?.try_output(),
        }
    }

    /// Whether parts of a recording can be decoded by themselves. Call stacks depend on all the trace before them.
    pub fn has_parts(&self) -> bool {
        matches!(self.analysis, Analysis::Execution)
    }

    /// Decodes the recording with this number. `part` counts only if [`Merge::has_parts`].
    pub fn sum(&self, selected: &Selected, number: u32, part: Part) -> Result<Summed> {
        let recording = selected.recording();
        let (sum, summary) = match self.analysis {
            Analysis::Profile(options) => Sum::of_profile(recording, number, options),
            Analysis::Tree(options) => Sum::of_tree(recording, number, options),
            Analysis::Execution => Sum::of_execution(recording, number, part),
        };
        selected.session.end(&summary, true)?;
        Ok(Summed { sum, why_nothing: (!summary.has_flow).then(|| report::why_nothing(recording, &summary)) })
    }

    /// Gives the profile, or writes the file. `locate` gives the path of a recording by its number.
    pub fn finish(
        &self,
        sum: Sum,
        inputs: &[PathBuf],
        mut locate: impl FnMut(u32) -> Result<PathBuf, Error>,
    ) -> Result<Option<ProfileReport>> {
        let (line, options) =
            (line(&self.words, &self.options, inputs), parse::<Reading>(&self.options)?.options());
        let reopen = &mut |number| Recording::open(locate(number)?, &options);
        sum.warnings().iter().for_each(report::warning);
        match self.analysis {
            Analysis::Profile(_) => ProfileReport::of(&sum.into_profile(reopen)?, &line).map(Some),
            _ => export::write(&parse(&line)?, Source::Sum(Box::new(sum), reopen)).map(|_| None),
        }
    }
}
