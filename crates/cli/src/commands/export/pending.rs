//! An export in progress.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use unspool::analysis::{CallTree, Execution, Reopen, Sum};
use unspool::{Recording, Summary};

use super::args::Args;
use super::format::Format;
use crate::batch;
use crate::destination::Destination;
use crate::session::Session;

/// What is exported.
pub(crate) enum Source<'a> {
    /// The recordings that the arguments name.
    Inputs,
    /// The same, which is one and is open already.
    Open(&'a Session),
    /// The same, which other processes have decoded.
    Sum(Box<Sum>, Reopen<'a>),
}

/// What a format works with. The file appears only once the format has succeeded.
pub(super) struct Export<'a> {
    pub(super) args: &'a Args,
    format: Format,
    session: Option<&'a Session>,
    sum: Option<(Box<Sum>, Reopen<'a>)>,
    destination: Destination,
    status: ExitCode,
}

impl<'a> Export<'a> {
    pub(super) fn open(args: &'a Args, format: Format, source: Source<'a>) -> Result<Export<'a>> {
        let destination = Destination::open(&args.output, &args.inputs)?;
        let (session, sum) = match source {
            Source::Inputs => (None, None),
            Source::Open(session) => (Some(session), None),
            Source::Sum(sum, reopen) => (None, Some((sum, reopen))),
        };
        Ok(Export { args, format, session, sum, destination, status: ExitCode::SUCCESS })
    }

    /// Has `decode` decode each recording. A format too large for memory can write as it goes.
    pub(super) fn decode(
        &mut self,
        mut decode: impl FnMut(&Recording, &mut Destination) -> Result<Summary>,
    ) -> Result<()> {
        let mut decode = |session: &Session| {
            self.destination.refuse_if_part_of(&session.recording)?;
            session.with_progress(|| decode(&session.recording, &mut self.destination))
        };
        self.status = match self.session {
            Some(session) => decode(session).and_then(|summary| session.end(&summary, summary.has_flow))?,
            None => batch::decode_each(&self.args.inputs, decode)?,
        };
        Ok(())
    }

    pub(super) fn call_tree(&mut self) -> Result<CallTree> {
        if let Some((sum, reopen)) = self.sum.take() {
            return Ok(sum.into_tree(reopen)?);
        }
        let mut tree = CallTree::new(self.args.stacks.options(self.format));
        self.decode(|recording, _| Ok(tree.add(recording)))?;
        Ok(tree)
    }

    pub(super) fn execution(&mut self) -> Result<Execution> {
        if let Some((sum, reopen)) = self.sum.take() {
            return Ok(sum.into_execution(reopen)?);
        }
        let mut execution = Execution::new();
        self.decode(|recording, _| Ok(execution.add(recording)))?;
        Ok(execution)
    }

    pub(super) fn write<T>(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> Result<T> {
        self.destination.write(|out| write(out))
    }

    /// Puts the file in its place, and gives the exit status.
    pub(super) fn finish(self) -> Result<ExitCode> {
        if self.session.is_some_and(|session| session.recording.is_cancelled()) {
            bail!("the export was cancelled");
        }
        // An embedding program raises an error for gaps under `--strict`, and no error leaves a file.
        if self.session.is_none() || self.status == ExitCode::SUCCESS {
            self.destination.finish()?;
        }
        Ok(self.status)
    }
}
