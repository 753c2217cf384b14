//! Taking the streams of CoreSight sources out of their frames, so that they can be cut like any other.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::ops::Range;

use unspool_base::{Bytes, Error, ErrorKind, Warning, WarningKind, on_threads, thread_count};
use unspool_coresight::frames::{Aligner, Deformatter, Framing};
use unspool_flow::GapCause;

use crate::{Fragment, Stream};

/// Beyond this much, streams go to a temporary file, so that a trace of any size costs no heap.
const MOST_IN_MEMORY: usize = 64 << 20;
/// How much of a buffer is split at a time, which bounds the bytes that wait to be stored.
const BATCH_BYTES: usize = 128 << 10;
/// Less than this is split sooner than a thread starts.
const LEAST_PER_THREAD: usize = 256 << 10;
/// Frames are released in pieces of this size, since each release is a system call that interrupts the other threads.
const RELEASE_BYTES: usize = 2 << 20;
const IDS: usize = 128;

/// A buffer of trace as it was recorded.
pub(crate) struct FramedTrace {
    pub(crate) bytes: Bytes,
    pub(crate) range: Range<usize>,
    pub(crate) framing: Framing,
    /// Whether it may have come over a wire, so that frames without syncs need not start at its first byte.
    pub(crate) may_slip: bool,
}

/// The bytes of one trace source in a buffer.
pub(crate) struct SourceTrace {
    /// `None` in an unformatted buffer.
    pub(crate) id: Option<u8>,
    bytes: Bytes,
    ranges: Ranges,
}

impl SourceTrace {
    /// Its first bytes, whatever was lost among them.
    pub(crate) fn sample(&self, most: usize) -> Vec<u8> {
        self.ranges.iter().flat_map(|(range, _)| &self.bytes[range.clone()]).copied().take(most).collect()
    }

    /// Adds it to a stream, apart from what is there. `describe` sees each fragment that it makes.
    pub(crate) fn append_to(&self, stream: &mut Stream, mut describe: impl FnMut(&mut Fragment)) {
        let mut continues = false;
        for (range, loss) in &self.ranges {
            let fragment = stream.append(self.bytes.clone(), range.clone(), continues);
            describe(fragment);
            fragment.loss = loss.or(fragment.loss);
            continues = loss.is_none();
        }
    }
}

/// The sources in each buffer.
pub(crate) fn split(
    buffers: &[FramedTrace],
    jobs: Option<NonZeroUsize>,
) -> Result<Vec<Vec<SourceTrace>>, Error> {
    let threads = thread_count(jobs, framed_size(buffers) / LEAST_PER_THREAD);
    let groups: Vec<_> = buffers.chunks(buffers.len().div_ceil(threads).max(1)).collect();
    let mut parts = Vec::new();
    for group in on_threads(groups.len(), |group| split_group(groups[group], MOST_IN_MEMORY / threads)) {
        parts.extend(group.map_err(|error| {
            Error::new(ErrorKind::Io(error.kind()), format_args!("cannot remove the trace's frames: {error}"))
        })?);
    }
    Ok(parts)
}

/// The warning, if there is trace under IDs that no source has. Stale memory in a buffer makes many.
pub(crate) fn unknown_sources(ids: impl IntoIterator<Item = u8>, place: &str) -> Option<Warning> {
    let message =
        format!("{place} has trace under IDs that no known source has, which is left out: {}", id_list(ids)?);
    Some(Warning::new(WarningKind::UnknownSource, message))
}

/// The first few IDs in words, if there is any.
pub(crate) fn id_list(ids: impl IntoIterator<Item = u8>) -> Option<String> {
    const MOST_NAMED: usize = 4;
    let ids: Vec<_> = ids.into_iter().map(|id| format!("{id:#04x}")).collect();
    let mut named = ids[..ids.len().min(MOST_NAMED)].join(", ");
    if ids.len() > MOST_NAMED {
        named += &format!(" and {} more", ids.len() - MOST_NAMED);
    }
    (!ids.is_empty()).then_some(named)
}

fn framed_size(buffers: &[FramedTrace]) -> usize {
    buffers
        .iter()
        .filter(|buffer| buffer.framing != Framing::Unformatted)
        .map(|buffer| buffer.range.len())
        .sum()
}

fn split_group(buffers: &[FramedTrace], most_in_memory: usize) -> io::Result<Vec<Vec<SourceTrace>>> {
    let size = framed_size(buffers);
    let split_into = |out: &mut dyn Write| {
        let mut store = Store { out, len: 0, waiting: vec![Vec::new(); IDS], used: 0..0 };
        buffers.iter().map(|buffer| store.split(buffer)).collect::<io::Result<Vec<_>>>()
    };
    let (stored, ranges) = if size <= most_in_memory {
        let mut bytes = Vec::with_capacity(size);
        let ranges = split_into(&mut bytes)?;
        (bytes.into(), ranges)
    } else {
        Bytes::spool(|file| split_into(file))?
    };
    let parts = buffers.iter().zip(ranges).map(|(buffer, ranges)| match buffer.framing {
        Framing::Unformatted => {
            vec![SourceTrace {
                id: None,
                bytes: buffer.bytes.clone(),
                ranges: vec![(buffer.range.clone(), None)],
            }]
        }
        _ => ranges
            .into_iter()
            .map(|(id, ranges)| SourceTrace { id: Some(id), bytes: stored.clone(), ranges })
            .collect(),
    });
    Ok(parts.collect())
}

/// Ranges of bytes, each with why trace is missing after it, if any is.
type Ranges = Vec<(Range<usize>, Option<GapCause>)>;

struct Store<'a> {
    out: &'a mut dyn Write,
    len: usize,
    /// By trace ID.
    waiting: Vec<Vec<u8>>,
    /// The frames that have been split and not yet released, with what lies between their buffers.
    used: Range<usize>,
}

impl Store<'_> {
    fn split(&mut self, buffer: &FramedTrace) -> io::Result<Vec<(u8, Ranges)>> {
        if buffer.framing == Framing::Unformatted {
            return Ok(Vec::new());
        }
        let mut deformatter = Deformatter::new(buffer.framing);
        let mut aligner = (buffer.may_slip && buffer.framing == Framing::Memory).then(Aligner::default);
        let (mut ranges, mut aligned) = (vec![Ranges::new(); IDS], Vec::new());
        for start in buffer.range.clone().step_by(BATCH_BYTES) {
            let batch = start..buffer.range.end.min(start + BATCH_BYTES);
            let mut frames = &buffer.bytes[batch.clone()];
            if let Some(aligner) = &mut aligner {
                aligned.clear();
                aligner.push(frames, &mut aligned);
                if batch.end == buffer.range.end {
                    aligner.flush(&mut aligned);
                }
                frames = &aligned;
            }
            self.store(frames, &mut deformatter, &mut ranges)?;
            self.release(&buffer.bytes, batch);
        }
        Ok((0..).zip(ranges).filter(|(_, ranges)| !ranges.is_empty()).collect())
    }

    /// Stores the data of some frames, and notes in `ranges` where that of each ID went.
    fn store(
        &mut self,
        mut frames: &[u8],
        deformatter: &mut Deformatter,
        ranges: &mut [Ranges],
    ) -> io::Result<()> {
        while !frames.is_empty() {
            let wait = |id: u8, bytes: &[u8]| self.waiting[usize::from(id) % IDS].extend_from_slice(bytes);
            let progress = deformatter.push(frames, wait);
            frames = &frames[progress.consumed..];
            for (waiting, ranges) in self.waiting.iter_mut().zip(&mut *ranges) {
                if !waiting.is_empty() {
                    self.out.write_all(waiting)?;
                    let start = ranges
                        .pop_if(|(range, loss)| range.end == self.len && loss.is_none())
                        .map_or(self.len, |(range, _)| range.start);
                    self.len += waiting.len();
                    ranges.push((start..self.len, None));
                    waiting.clear();
                }
                if let (Some(loss), Some((_, after))) = (progress.loss, ranges.last_mut()) {
                    after.get_or_insert(loss.cause);
                }
            }
        }
        Ok(())
    }

    /// Notes that frames have been split. Left to the end, a large file's would all be unmapped on one thread.
    fn release(&mut self, bytes: &Bytes, frames: Range<usize>) {
        let continues = (self.used.end..self.used.end + RELEASE_BYTES).contains(&frames.start);
        self.used = if continues { self.used.start..frames.end } else { frames };
        if self.used.len() >= RELEASE_BYTES {
            bytes.release(self.used.clone());
            self.used.start = self.used.end;
        }
    }
}

#[cfg(test)]
mod tests {
    use unspool_coresight::frames::Formatter;

    use super::*;

    #[test]
    fn a_temporary_file_holds_what_memory_does() {
        let sources = [(Some(1), vec![7; 2 * BATCH_BYTES]), (Some(2), vec![8; 100])];
        let mut formatter = Formatter::new(Framing::Memory);
        sources.iter().for_each(|(id, bytes)| formatter.write(id.unwrap(), bytes));
        let bytes = Bytes::from(formatter.finish());
        let buffers =
            [FramedTrace { range: 0..bytes.len(), bytes, framing: Framing::Memory, may_slip: false }];
        let content = |part: &SourceTrace| {
            (part.id, part.ranges.iter().flat_map(|(range, _)| &part.bytes[range.clone()]).copied().collect())
        };
        for most_in_memory in [0, usize::MAX] {
            let parts = split_group(&buffers, most_in_memory).unwrap();
            assert!(parts[0].iter().map(content).eq(sources.clone()), "{most_in_memory}");
        }
    }
}
