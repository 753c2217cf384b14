//! `unspool profile` and `unspool export` of many recordings, which other processes decode.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use unspool::analysis::{Draft, StackOptions, Sum};
use unspool::{Error, Part, Recording, Summary};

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

/// What a recording adds.
#[derive(Debug)]
pub struct Summed {
    /// For [`Sum::merge`].
    pub sum: Sum,
    /// Why it adds nothing, if it does not.
    pub why_nothing: Option<&'static str>,
}

impl Summed {
    fn new(selected: &Selected, sum: Sum, summary: &Summary) -> Result<Summed> {
        selected.session.end(summary, true)?;
        let why_nothing = (!summary.has_flow).then(|| report::why_nothing(selected.recording(), summary));
        Ok(Summed { sum, why_nothing })
    }
}

/// A part of a recording, for [`Merge::join`].
#[derive(Debug)]
pub struct Decoded<B = Vec<u8>> {
    /// A [`Draft`], or the [`Sum`] of an execution.
    pub bytes: B,
    /// Whether any instruction was decoded.
    pub has_flow: bool,
    /// Whether gaps were reported.
    pub has_gaps: bool,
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

    /// Whether processes can share the decoding of one recording.
    pub fn has_parts(&self) -> bool {
        match self.analysis {
            Analysis::Profile(options) | Analysis::Tree(options) => !options.inlined,
            Analysis::Execution => true,
        }
    }

    /// Decodes the recording with this number.
    pub fn sum(&self, selected: &Selected, number: u32) -> Result<Summed> {
        let recording = selected.recording();
        let (sum, summary) = match self.analysis {
            Analysis::Profile(options) => Sum::of_profile(recording, number, options),
            Analysis::Tree(options) => Sum::of_tree(recording, number, options),
            Analysis::Execution => Sum::of_execution(recording, number, Part::WHOLE),
        };
        Summed::new(selected, sum, &summary)
    }

    /// Decodes a part of it.
    pub fn part(&self, selected: &Selected, number: u32, part: Part) -> Result<Decoded> {
        let recording = selected.recording();
        let bytes = |(draft, summary): (Draft, _)| (draft.to_bytes(), summary);
        let (bytes, summary) = match self.analysis {
            Analysis::Profile(options) => bytes(Draft::of_profile(recording, part, options)),
            Analysis::Tree(options) => bytes(Draft::of_tree(recording, part, options)),
            Analysis::Execution => {
                let (sum, summary) = Sum::of_execution(recording, number, part);
                (sum.to_bytes(), summary)
            }
        };
        selected.session.end(&summary, true)?;
        Ok(Decoded { bytes, has_flow: summary.has_flow, has_gaps: !summary.gaps.is_empty() })
    }

    /// What [`Merge::sum`] gives, from all parts in order.
    pub fn join(
        &self,
        selected: &Selected,
        number: u32,
        parts: &[Decoded<impl AsRef<[u8]>>],
    ) -> Result<Summed> {
        let bytes = parts.iter().map(|part| part.bytes.as_ref());
        let (sum, mut summary) = if let Analysis::Execution = self.analysis {
            let mut sums = bytes.map(Sum::from_bytes);
            let mut sum = sums.next().context("there are no parts")??;
            sums.try_for_each(|other| sum.merge(other?))?;
            let mut summary = Summary::default();
            summary.has_flow = parts.iter().any(|part| part.has_flow);
            (sum, summary)
        } else {
            Draft::join(
                bytes.map(Draft::from_bytes).collect::<Result<_, _>>()?,
                selected.recording(),
                number,
            )?
        };
        if !parts.iter().any(|part| part.has_gaps) {
            return Summed::new(selected, sum, &summary);
        }
        // The parts have reported them.
        summary.gaps.clear();
        let summed = Summed::new(selected, sum, &summary)?;
        Ok(Summed { why_nothing: summed.why_nothing.and(Some(report::SEE_GAPS)), ..summed })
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
