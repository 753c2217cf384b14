//! Finds where two flows part, by decoding again only the jobs that a bisection of their digests leads to.

use std::ops::Range;
use std::path::PathBuf;

use unspool_flow::{Block, Cache, CodeId, Sink};
use unspool_recording::{Job, Recording};

use super::digest::{Digest, Tokens};
use super::threads::{Flow, Part};

/// So few instructions are compared one by one.
const WINDOW: u64 = 1 << 12;

/// An instruction of a [`Flow`].
#[derive(Clone, Copy)]
pub(super) struct Executed {
    token: u64,
    pub(super) code: CodeId,
    pub(super) address: u64,
    /// As [`Part::position`].
    pub(super) position: u64,
}

/// Reads any part of the flows of one recording.
pub(super) struct Reader<'a> {
    recording: &'a Recording,
    jobs: &'a [Job<'a>],
    tokens: Tokens<'a>,
    cache: Cache,
}

/// How many instructions two flows begin with that are the same.
pub(super) fn common_length(readers: &mut [Reader<'_>; 2], flows: [&Flow; 2]) -> u64 {
    let mut read = |range: Range<u64>| [0, 1].map(|side| readers[side].read(flows[side], range.clone()));
    let mut agree = |length| {
        let [(a, _), (b, _)] = read(length..length);
        a == b
    };
    let shorter = flows[0].whole.length.min(flows[1].whole.length);
    if agree(shorter) {
        return shorter;
    }
    // Most flows that part do so early, so the steps begin small.
    let (mut same, mut different) = (0, shorter);
    while different - same > WINDOW {
        let length = (same + (different - same) / 2).min(8 * same + WINDOW);
        *(if agree(length) { &mut same } else { &mut different }) = length;
    }
    let [(_, a), (_, b)] = read(same..different);
    same + a.iter().zip(&b).take_while(|(a, b)| a.token == b.token).count() as u64
}

impl<'a> Reader<'a> {
    pub(super) fn new(recording: &'a Recording, jobs: &'a [Job<'a>], binaries: &'a [PathBuf]) -> Reader<'a> {
        Reader { recording, jobs, tokens: Tokens::new(recording, binaries), cache: Cache::new() }
    }

    /// The digest of a flow up to a range of its instructions, and those.
    pub(super) fn read(&mut self, flow: &Flow, range: Range<u64>) -> (Digest, Vec<Executed>) {
        if range.start >= flow.whole.length {
            return (flow.whole, Vec::new());
        }
        let first = flow.parts.partition_point(|part| part.before.length <= range.start) - 1;
        let parts =
            &flow.parts[first..flow.parts.partition_point(|part| part.before.length < range.end).max(first)];
        let mut sink = Collector {
            tokens: &mut self.tokens,
            range,
            parts: &[],
            position: 0,
            before: flow.parts[first].before,
            found: Vec::new(),
        };
        for parts in parts.chunk_by(|one, next| one.job == next.job) {
            (sink.parts, sink.position) = (parts, 0);
            self.recording.job_decoder(self.jobs[parts[0].job as usize]).run(&mut self.cache, &mut sink);
        }
        (sink.before, sink.found)
    }
}

struct Collector<'a, 't> {
    tokens: &'a mut Tokens<'t>,
    range: Range<u64>,
    /// Those of the job that have not ended.
    parts: &'a [Part],
    /// How many instructions of the job have run.
    position: u64,
    before: Digest,
    found: Vec<Executed>,
}

impl Collector<'_, '_> {
    fn is_done(&self) -> bool {
        self.before.length + self.found.len() as u64 >= self.range.end
    }

    /// Takes a block whole if that can be done: one before the next part, or before the range.
    #[inline]
    fn skip(&mut self, block: &Block) -> bool {
        let end = self.position + block.instruction_count() as u64;
        if let Some(part) = self.parts.first().filter(|part| end > part.skipped) {
            let is_inside = self.position >= part.skipped && end <= part.skipped + part.instructions;
            let digest = self.tokens.digest(block);
            if !is_inside || self.before.length + digest.length > self.range.start {
                return false;
            }
            self.before = self.before.then(digest);
        }
        self.position = end;
        true
    }

    fn take(&mut self, block: &Block) {
        for address in block.addresses() {
            let position = self.position;
            self.position += 1;
            while self.parts.first().is_some_and(|part| part.skipped + part.instructions <= position) {
                self.parts = &self.parts[1..];
            }
            let Some(part) = self.parts.first().filter(|part| part.skipped <= position && !self.is_done())
            else {
                continue;
            };
            let Some(token) = self.tokens.token(block.code(), address) else { continue };
            if self.before.length < self.range.start {
                self.before = self.before.then(Digest::of(token));
            } else {
                let position = part.position + position - part.skipped;
                self.found.push(Executed { token, code: block.code(), address, position });
            }
        }
    }
}

impl Sink for Collector<'_, '_> {
    fn block(&mut self, block: &Block) {
        if !self.skip(block) {
            self.take(block);
        }
    }

    fn is_full(&self) -> bool {
        self.parts.is_empty() || self.is_done()
    }
}
