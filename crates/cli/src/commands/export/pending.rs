//! An export in progress.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use unspool::{Recording, Summary};

use super::args::Args;
use crate::batch;
use crate::destination::Destination;

/// What a format works with. The file appears only once the format has succeeded.
pub(super) struct Export<'a> {
    pub(super) args: &'a Args,
    destination: Destination,
    status: ExitCode,
}

impl<'a> Export<'a> {
    pub(super) fn open(args: &'a Args) -> Result<Export<'a>> {
        let destination = Destination::open(&args.output, &args.inputs)?;
        Ok(Export { args, destination, status: ExitCode::SUCCESS })
    }

    /// Has `decode` decode each recording. A format too large for memory can write as it goes.
    pub(super) fn decode(
        &mut self,
        mut decode: impl FnMut(&Recording, &mut Destination) -> Result<Summary>,
    ) -> Result<()> {
        self.status = batch::decode_each(&self.args.inputs, |session| {
            self.destination.refuse_if_part_of(&session.recording)?;
            session.with_progress(|| decode(&session.recording, &mut self.destination))
        })?;
        Ok(())
    }

    pub(super) fn write<T>(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> Result<T> {
        self.destination.write(write)
    }

    /// Puts the file in its place, and gives the exit status.
    pub(super) fn finish(self) -> Result<ExitCode> {
        self.destination.finish()?;
        Ok(self.status)
    }
}
