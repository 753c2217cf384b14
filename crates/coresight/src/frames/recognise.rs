//! Telling a buffer's framing from its bytes.

use std::collections::BTreeSet;

use super::{Deformatter, FULL_SYNC, Framing, frame};

/// Twice the longest period that a TPIU's full syncs can have.
const SYNC_SAMPLE: usize = 128 << 10;
/// A lone full sync later than the usual period is taken for chance.
const USUAL_SYNC_PERIOD: usize = 65 * frame::LEN;
const FRAME_SAMPLE: usize = 256;
/// So many legal frames in a row are no chance.
const CONVINCING_FRAMES: usize = 16;

impl Framing {
    /// The framing that the start of `buffer` most likely has.
    ///
    /// Frames without syncs have no signature, so a buffer of a few dozen bytes, or unformatted trace that
    /// repeats one packet, can be mistaken.
    pub fn recognise(buffer: &[u8]) -> Framing {
        match Framing::recognise_formatted(buffer) {
            Framing::Memory if !has_frames(buffer) => Framing::Unformatted,
            framing => framing,
        }
    }

    /// As [`Framing::recognise`], for a buffer that is known to have frames.
    pub fn recognise_formatted(buffer: &[u8]) -> Framing {
        let sample = &buffer[..buffer.len().min(SYNC_SAMPLE)];
        let mut syncs = (0..sample.len())
            .filter(|&at| sample[at..].starts_with(&FULL_SYNC))
            .filter(|&at| !sample[at - at % frame::LEN..].first_chunk().is_some_and(frame::is_barrier));
        let Some(first) = syncs.next().filter(|&at| at < USUAL_SYNC_PERIOD || syncs.next().is_some()) else {
            return Framing::Memory;
        };
        // Stale memory can hold a sync's bytes too, but then it reads no better with syncs than without.
        let [memory, port, dstream] =
            [Framing::Memory, Framing::Port, Framing::Dstream].map(|framing| losses(framing, sample, first));
        if dstream * 2 < port && dstream * 2 < memory {
            Framing::Dstream
        } else if port * 2 < memory {
            Framing::Port
        } else {
            Framing::Memory
        }
    }
}

/// How many losses `sample` has past the offset `from`, when it is read with this framing.
fn losses(framing: Framing, mut sample: &[u8], from: usize) -> usize {
    if framing == Framing::Memory {
        let frames = sample[from - from % frame::LEN..].as_chunks().0.iter();
        return frames
            .filter(|frame| !frame::is_filler(frame) && !frame::ids(frame).all(frame::is_legal))
            .count();
    }
    let (mut deformatter, mut count) = (Deformatter::new(framing), 0);
    while !sample.is_empty() {
        let progress = deformatter.push(sample, |_, _| {});
        count += usize::from(progress.loss.is_some());
        sample = &sample[progress.consumed..];
    }
    count
}

/// Frames name a few IDs again and again, where other bytes would seem to name many, and illegal ones.
fn has_frames(buffer: &[u8]) -> bool {
    let (frames, tail) = buffer.as_chunks();
    let frames = frames
        .iter()
        .filter(|frame| !frame::is_barrier(frame) && !frame::is_filler(frame))
        .take(FRAME_SAMPLE);
    let legal: Vec<_> = frames.clone().take_while(|frame| frame::ids(frame).all(frame::is_legal)).collect();
    let ids: Vec<u8> = legal.iter().flat_map(|frame| frame::ids(frame)).collect();
    let sources = ids.iter().filter(|&&id| frame::is_source(id)).collect::<BTreeSet<_>>().len();
    if legal.len() < CONVINCING_FRAMES {
        let is_whole = tail.is_empty() && legal.len() == frames.count();
        return is_whole
            && legal.first().is_some_and(|frame| frame[0] & 1 != 0)
            && (1..=2).contains(&sources);
    }
    let switches_rarely = ids.len() <= legal.len();
    let switches_among_few = (1..=8).contains(&sources) && ids.len() <= 6 * legal.len();
    switches_rarely || switches_among_few
}
