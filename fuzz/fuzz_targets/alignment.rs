//! Frames without syncs, and the recognition of a raw Arm trace that arrives in pieces.

#![no_main]

use unspool::coresight::frames::Aligner;
use unspool::{LiveRecording, Options};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[piece, copies], start)) = input.split_first_chunk() else { return };
    // Copies make a short input reach past one batch, and slip at each joint.
    let (capture, piece) = (start.repeat(1 + usize::from(copies % 8)), 1 + 8 * usize::from(piece));
    let whole = align(&capture, usize::MAX, false);
    assert!(whole.len().is_multiple_of(16));
    assert!(align(&capture, piece, false) == whole, "pieces change the frames");
    assert!(align(&capture, piece.max(capture.len() / 16), true).len().is_multiple_of(16));

    let mut options = Options::default();
    options.core = Some("cortex-m4".into());
    let mut live = LiveRecording::new(&options).unwrap();
    let ignore = |_: &_| Ok::<(), ()>(());
    for piece in capture.chunks(piece) {
        let Ok(trace) = live.push(piece) else { return };
        trace.for_each_event(ignore).unwrap();
    }
    if let Ok(trace) = live.finish() {
        trace.for_each_event(ignore).unwrap();
    }
});

fn align(capture: &[u8], piece: usize, stalls: bool) -> Vec<u8> {
    let (mut aligner, mut frames) = (Aligner::default(), Vec::new());
    for piece in capture.chunks(piece) {
        aligner.push(piece, &mut frames);
        if stalls {
            aligner.flush(&mut frames);
        }
    }
    aligner.flush(&mut frames);
    frames
}
