//! Joins pieces into the flow of each thread, without what interrupted it, and pairs the threads of two recordings.

use std::collections::BTreeMap;
use std::sync::Arc;

use unspool_base::printable;
use unspool_flow::Thread;
use unspool_recording::{Job, Recording};

use super::digest::Digest;
use super::pieces::{Piece, is_kernel};

/// How many interruptions that have yet to resume a piece is matched against, from the latest.
const MAX_NESTING: usize = 64;

/// The instructions of a thread that are compared.
pub(super) struct Flow {
    pub(super) thread: Option<Thread>,
    /// The name of the thread; or, if that is unknown and there are several streams, of the stream.
    pub(super) name: Option<Arc<str>>,
    /// None is empty.
    pub(super) parts: Vec<Part>,
    pub(super) whole: Digest,
    /// How many selected instructions the thread ran, compared or not.
    pub(super) ran: u64,
}

/// A [`Piece`] that is compared.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub(super) job: u32,
    pub(super) skipped: u64,
    pub(super) instructions: u64,
    /// How many selected instructions the thread has run before, compared or not.
    pub(super) position: u64,
    /// That of the parts before.
    pub(super) before: Digest,
}

/// In order of their ids. An idle thread runs nothing but interrupts, and is left out.
pub(super) fn flows(recording: &Recording, jobs: &[Job<'_>], pieces: Vec<Piece>) -> Vec<Flow> {
    let mut threads = BTreeMap::<_, Vec<Piece>>::new();
    let mut latest = vec![0; recording.streams().len()];
    for mut piece in pieces.into_iter().filter(|piece| piece.thread.is_none_or(|thread| thread.tid != 0)) {
        // By time, or where there is none by the order of the recording. A stream's own order always holds.
        let job = &jobs[piece.job as usize];
        let stream = job.stream().index();
        let time = if piece.time == 0 { job.fragment().rank.unwrap_or(0) } else { piece.time };
        latest[stream] = latest[stream].max(time);
        piece.time = latest[stream];
        threads.entry((piece.thread, piece.thread.map_or(stream, |_| 0))).or_default().push(piece);
    }
    let flow = |((thread, stream), mut pieces): ((Option<Thread>, usize), Vec<Piece>)| {
        let name = match thread {
            Some(thread) => {
                recording.timeline().thread(thread.tid, u64::MAX - 1).and_then(|known| known.name)
            }
            None => (recording.streams().len() > 1).then(|| recording.streams()[stream].name()),
        };
        pieces.sort_by_key(|piece| piece.time);
        let mut flow = Flow {
            thread,
            name: name.map(|name| printable(name).into()),
            parts: Vec::new(),
            whole: Digest::EMPTY,
            ran: pieces.iter().map(|piece| piece.instructions).sum(),
        };
        for (&Piece { job, skipped, instructions, digest, .. }, position) in without_handlers(&pieces) {
            if digest.length > 0 {
                flow.parts.push(Part { job, skipped, instructions, position, before: flow.whole });
                flow.whole = flow.whole.then(digest);
            }
        }
        flow
    };
    threads.into_iter().map(flow).filter(|flow| !flow.parts.is_empty()).collect()
}

/// Leaves out all that ran between an interruption and the resumption of what it interrupted, and the kernel's code in a
/// thread that has any other. Each piece comes with its [`Part::position`].
fn without_handlers(pieces: &[Piece]) -> Vec<(&Piece, u64)> {
    let has_user_code = pieces.iter().any(|piece| piece.instructions > 0 && !is_kernel(piece.start));
    let mut kept = Vec::new();
    // The addresses that flow should resume at, each with how many pieces were kept up to then.
    let mut waiting: Vec<(u64, usize)> = Vec::new();
    let (mut next_position, mut has_broken) = (0, false);
    for piece in pieces {
        let position = next_position;
        next_position += piece.instructions;
        let may_resume = std::mem::replace(&mut has_broken, piece.breaks) || piece.follows_break;
        if is_kernel(piece.start) == has_user_code {
            continue;
        }
        // A system call that a signal has interrupted can start again, and counts once.
        let restarts = |address| piece.instructions == 1 && piece.resumes_at == Some(address);
        let mut candidates = waiting.iter().enumerate().rev().take(if may_resume { MAX_NESTING } else { 0 });
        let mut is_restart = false;
        if let Some((depth, &(address, count))) =
            candidates.find(|(_, it)| it.0 == piece.start || restarts(it.0))
        {
            is_restart = address != piece.start;
            kept.truncate(count);
            waiting.truncate(depth);
        }
        kept.extend((!is_restart).then_some((piece, position)));
        waiting.extend(piece.resumes_at.map(|address| (address, kept.len())));
    }
    kept
}

/// Pairs the threads of one name in the order of their ids. If only one name is left on each side, as when a program has
/// been renamed, those threads are paired too. Threads with no partner come last.
pub(super) fn pair(sides: [&[Flow]; 2]) -> Vec<[Option<usize>; 2]> {
    let mut names = BTreeMap::<_, [Vec<usize>; 2]>::new();
    for (side, flows) in sides.into_iter().enumerate() {
        for (place, flow) in flows.iter().enumerate() {
            names.entry(flow.name.clone()).or_default()[side].push(place);
        }
    }
    let (mut alone, mut groups): (Vec<_>, Vec<_>) =
        names.into_values().partition(|it| it.iter().any(Vec::is_empty));
    if let [one, other] = &alone[..]
        && one[0].is_empty() != other[0].is_empty()
    {
        alone = vec![[0, 1].map(|side| [&one[side][..], &other[side]].concat())];
    }
    groups.extend(alone);
    let zip = |group: &[Vec<usize>; 2]| {
        let count = group[0].len().max(group[1].len());
        Vec::from_iter((0..count).map(|rank| group.each_ref().map(|places| places.get(rank).copied())))
    };
    let mut pairs: Vec<_> = groups.iter().flat_map(zip).collect();
    pairs.sort_by_key(|pair| (pair.contains(&None), pair[0].is_none(), *pair));
    pairs
}
