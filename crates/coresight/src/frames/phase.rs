//! Finding where frames start, in bytes that have no syncs to tell.
//!
//! Each offset has the [cost](super::cost) of a frame there. The cheapest way through all the bytes, with a price for each
//! change of phase, shows where the frames are, and where bytes were added or lost.

use std::ops::Range;

use super::FULL_SYNC;
use super::cost::{JUNK, frame_costs};
use super::frame::LEN;

/// Leaving a phase.
pub(super) const SLIP: u32 = 112;

/// Where the frames of `bytes` start. Any first phase but `expected` costs `doubt` more.
pub(super) fn frame_starts(bytes: &[u8], expected: usize, doubt: u32) -> Vec<usize> {
    let mut costs = frame_costs(bytes);
    // In data with no pattern, some other phase is a little cheaper by chance.
    costs.iter_mut().skip(expected).step_by(LEN).for_each(|cost| *cost -= *cost / 64);
    if costs.is_empty() {
        return Vec::new();
    }
    // The cheapest way to each offset: one that ends with a frame or a sync, and one that ends with junk.
    let mut in_step = vec![(u32::MAX / 2, Step::Start); bytes.len() + 1];
    let mut in_junk = vec![(0, false); bytes.len() + 1];
    for at in 0..=bytes.len() {
        if at < LEN {
            // The bytes before the first frame are the end of one like it.
            let before = costs.get(at).map_or(JUNK * at as u32, |cost| cost * at as u32 / LEN as u32);
            in_step[at].0 = before + if at == expected { 0 } else { doubt };
        }
        in_junk[at] = match at.checked_sub(1) {
            None => (doubt, false),
            Some(last) => (in_junk[last].0 + JUNK, false).min((in_step[last].0 + SLIP + JUNK, true)),
        };
        if let Some(start) = at.checked_sub(LEN) {
            in_step[at] = (in_step[start].0 + costs[start], Step::Frame)
                .min((in_junk[start].0 + costs[start], Step::FrameAfterJunk));
        }
        if let Some(start) = at.checked_sub(FULL_SYNC.len()).filter(|&start| is_sync(bytes, start)) {
            in_step[at] = in_step[at].min((in_step[start].0 + 1, Step::Sync));
        }
    }

    // The bytes after the last frame are likewise the start of one like it.
    let total = |at: usize| {
        let last = at.checked_sub(LEN).map_or(JUNK * LEN as u32, |start| costs[start]);
        in_step[at].0 + last * (bytes.len() - at) as u32 / LEN as u32
    };
    let end = (bytes.len() + 1 - LEN..=bytes.len()).min_by_key(|&at| total(at)).unwrap_or(bytes.len());
    let (mut at, mut is_junk) =
        if total(end) <= in_junk[bytes.len()].0 { (end, false) } else { (bytes.len(), true) };
    let mut starts = Vec::new();
    while at > 0 {
        if is_junk {
            is_junk = !in_junk[at].1;
            at -= 1;
            continue;
        }
        match in_step[at].1 {
            Step::Start => break,
            Step::Sync => at -= FULL_SYNC.len(),
            step => {
                at -= LEN;
                starts.push(at);
                is_junk = step == Step::FrameAfterJunk;
            }
        }
    }
    starts.reverse();
    starts
}

/// Whether nothing but full syncs lies in this range.
pub(super) fn only_syncs(bytes: &[u8], range: Range<usize>) -> bool {
    bytes[range].chunks(FULL_SYNC.len()).all(|word| word == FULL_SYNC)
}

/// How an offset is reached. Of two that cost the same, the earlier here wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Start,
    Frame,
    Sync,
    FrameAfterJunk,
}

fn is_sync(bytes: &[u8], at: usize) -> bool {
    bytes[at..].starts_with(&FULL_SYNC)
}
