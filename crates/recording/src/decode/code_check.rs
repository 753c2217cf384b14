//! Telling that a raw trace was given the wrong code. Such a trace has no build id to compare.

use unspool_base::{Error, ErrorKind};
use unspool_flow::{Block, Cache, Delivery, GapCause, Sink};
use unspool_input::{InputKind, Stream};

use super::plan::Job;
use super::running_job::RunningJob;
use super::summary::{PartialSummary, Summary};
use crate::Recording;

/// So much of each stream is tried first, so that the right code costs next to nothing.
const SAMPLE_BYTES: u64 = 16 << 10;
/// Fewer mismatches can be a seam or a bad byte in a short trace.
const LEAST_MISMATCHES: u64 = 4;
/// Wrong code is followed for a few packets before it shows, so each mismatch counts for so many bytes beside its gap.
const UNNOTICED_BYTES: u64 = 16;

struct Nothing;

impl Sink for Nothing {
    fn block(&mut self, _: &Block) {}

    fn delivery(&self) -> Delivery {
        Delivery::Skipped
    }
}

impl Recording {
    /// Fails if this is a raw trace, and most of it does not fit the code that was given. What does fit such code is
    /// chance. It decodes the start of the trace, and the rest only if that is in doubt.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::WrongBuild`].
    pub fn check_code(&self) -> Result<(), Error> {
        if self.kind() != InputKind::Raw || !self.has_code() {
            return Ok(());
        }
        let (mut cache, mut sample) = (Cache::new(), PartialSummary::default());
        for stream in self.selected_instruction_streams() {
            let fragments = stream.fragments().iter();
            let Some(fragment) = fragments.max_by_key(|it| it.offsets().end - it.offsets().start) else {
                continue;
            };
            let job = Job { stream, fragment, start: fragment.offsets().start, next: None, time: None };
            RunningJob::new(self, job).run_start(SAMPLE_BYTES, &mut cache, &mut sample, &mut Nothing);
        }
        let sample = sample.finish();
        if sample
            .gaps
            .iter()
            .filter(|total| is_misfit(total.first.cause))
            .map(|total| total.count)
            .sum::<u64>()
            > 1
        {
            return self.check_fit(&self.count().summary);
        }
        Ok(())
    }

    /// The same, from what decoding has come across, if that was most of the trace.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::WrongBuild`].
    pub fn check_fit(&self, summary: &Summary) -> Result<(), Error> {
        let (mut count, mut misfit_bytes, mut judged_bytes) = (0, 0, summary.instruction_bytes);
        // A dump of memory can be of a kernel that has patched itself since, in many places that each cost little.
        let unnoticed = if self.has_dumped_code() { 0 } else { UNNOTICED_BYTES };
        for total in &summary.gaps {
            if is_misfit(total.first.cause) {
                count += total.count;
                misfit_bytes += total.trace_bytes + total.count * unnoticed;
            } else {
                judged_bytes = judged_bytes.saturating_sub(total.trace_bytes);
            }
        }
        let size: u64 = self.selected_instruction_streams().map(Stream::size).sum();
        let is_most = self.kind() == InputKind::Raw && summary.instruction_bytes * 2 >= size;
        if !is_most || count < LEAST_MISMATCHES || misfit_bytes * 2 <= judged_bytes {
            return Ok(());
        }
        let names: Vec<_> = self.modules().map(|module| module.name().to_owned()).collect();
        let problem = format_args!(
            "most of the trace does not fit {}, which it contradicts {count} times; give the build that ran, at the \
             address where it ran, and check the trace unit's settings",
            names.join(" and ")
        );
        Err(Error::new(ErrorKind::WrongBuild, problem))
    }
}

fn is_misfit(cause: GapCause) -> bool {
    matches!(cause, GapCause::Mismatch { .. } | GapCause::BadInstruction | GapCause::EndlessWalk)
}
