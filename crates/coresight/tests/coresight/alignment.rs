//! Frames that come without syncs, from any byte on and with bytes added or lost.

use std::collections::BTreeMap;

use unspool_coresight::frames::{Aligner, Deformatter, Formatter, Framing};
use unspool_testkit::random::Random;

const FRAME: usize = 16;

/// What an SWO pin carries. A formatter pads its frame whenever its sources pause.
#[derive(Clone, Copy, Debug)]
enum Traffic {
    /// A sample of the PC in each frame.
    Idle,
    /// Text and a loop's instruction trace, in bursts.
    Mixed,
    /// One source that never pauses, and names itself every tenth frame.
    Dense,
    /// Bytes that never repeat, from four sources.
    Noisy,
}

const ALL: [Traffic; 4] = [Traffic::Idle, Traffic::Mixed, Traffic::Dense, Traffic::Noisy];

fn capture(traffic: Traffic, seed: u64, size: usize) -> Vec<u8> {
    let (mut random, mut frames) = (Random::new(seed), Vec::new());
    let paths: [&[u8]; 4] =
        [b"\xbc\x88\xe5\x4a", b"\xc0\x98\x77\x84\xd0", b"\xf3\x9b\x0d\xa0", b"\xac\x4b\xdc\xec\xdc\x85\x11"];
    while frames.len() < size {
        let mut formatter = Formatter::new(Framing::Memory);
        let mut flow = |count| (0..count).flat_map(|_| *random.pick(&paths)).copied().collect::<Vec<u8>>();
        match traffic {
            Traffic::Idle => formatter.write(1, &[0x17, 0x10 + 2 * random.below(8) as u8, 0x02, 0x00, 0x08]),
            Traffic::Mixed => {
                formatter.write(2, &flow(9));
                formatter
                    .write(1, &b"\x01o\x01k\x01\n\x17\x18\x02\x00\x08"[..2 + 2 * random.below(3) as usize]);
            }
            Traffic::Dense => formatter.write(2, &flow(40)[..14 + 9 * 15]),
            Traffic::Noisy => (0..9).for_each(|_| {
                let bytes: Vec<u8> = (0..=random.below(30)).map(|_| random.any() as u8).collect();
                formatter.write(0x10 + random.below(4) as u8, &bytes);
            }),
        }
        frames.extend(formatter.finish());
    }
    frames
}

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

/// Each source's bytes, and how many losses there were.
fn deformat(mut frames: &[u8]) -> (BTreeMap<u8, Vec<u8>>, usize) {
    let (mut deformatter, mut streams, mut losses) =
        (Deformatter::new(Framing::Memory), BTreeMap::<u8, Vec<u8>>::new(), 0);
    while !frames.is_empty() {
        let progress = deformatter.push(frames, |id, bytes| streams.entry(id).or_default().extend(bytes));
        losses += usize::from(progress.loss.is_some());
        frames = &frames[progress.consumed..];
    }
    (streams, losses)
}

#[test]
fn frames_are_found_from_any_byte_on() {
    for traffic in ALL {
        let frames = capture(traffic, 1, 8 << 10);
        for start in 0..FRAME {
            let found = align(&frames[start..], usize::MAX, false);
            assert!(found == frames[start.next_multiple_of(FRAME)..], "{traffic:?} from {start}");
        }
    }
}

#[test]
fn whole_frames_stay_as_they_are_however_few_and_however_they_come() {
    for (traffic, seed) in ALL.into_iter().flat_map(|traffic| (0..6).map(move |seed| (traffic, seed))) {
        let frames = capture(traffic, seed, 1 << (2 * seed + 3));
        for (piece, stalls) in [(usize::MAX, false), (7, false), (FRAME * 40 + 3, true)] {
            assert!(align(&frames, piece, stalls) == frames, "{traffic:?} {seed} in pieces of {piece}");
        }
    }
}

#[test]
fn a_slip_costs_the_frames_around_it_and_invents_none() {
    for traffic in ALL {
        let frames = capture(traffic, 2, 10 << 10);
        let mut random = Random::new(3);
        for (lost, added) in [(1, 0), (0, 1), (0, 1), (1, 0), (3, 0), (0, 5)] {
            let at = 3000 + random.below(4000) as usize;
            let mut damaged = frames.clone();
            damaged.splice(at..at + lost, (0..added).map(|_| random.any() as u8));
            let found = align(&damaged, 1000, false);

            let (found, frames) = (found.as_chunks::<FRAME>().0, frames.as_chunks::<FRAME>().0);
            let before = found.iter().zip(frames).take_while(|(a, b)| a == b).count();
            let after =
                found[before..].iter().rev().zip(frames.iter().rev()).take_while(|(a, b)| a == b).count();
            let case = format!("{traffic:?}: {lost} lost and {added} added at {at}");
            if let Traffic::Noisy = traffic {
                // Only its IDs show its phase, so the place of the slip is not found exactly.
                assert!(frames.len() - before - after <= 40, "{case}: {before} and {after}");
                continue;
            }
            assert!(frames.len() - before - after <= 5, "{case}: {before} and {after} of {}", frames.len());
            assert_eq!(
                deformat(found[before..found.len() - after].as_flattened()),
                (BTreeMap::new(), 1),
                "{case}"
            );
        }
    }
}

#[test]
fn a_stream_that_trickles_finds_its_phase_again() {
    let frames = capture(Traffic::Idle, 4, 2 << 10);
    let damaged = [&frames[..512], &[0xff], &frames[512..]].concat();
    let found = align(&damaged, FRAME, true);
    assert!(found.starts_with(&frames[..512]) && found.ends_with(&frames[1024..]));
}

#[test]
fn filler_and_a_rare_sync_cost_nothing() {
    for traffic in ALL {
        let frames = capture(traffic, 5, 6 << 10);
        let sync = [0xff, 0xff, 0xff, 0x7f];
        let padded = [
            &frames[..1600],
            &[0xff; 5 * FRAME],
            &frames[1600..4800],
            &sync,
            &frames[4800..],
            &[0xff; FRAME],
        ]
        .concat();
        assert_eq!(deformat(&align(&padded, 500, false)), deformat(&frames), "{traffic:?}");
    }
}

#[test]
fn a_burst_of_noise_is_one_loss() {
    let (frames, mut random) = (capture(Traffic::Mixed, 6, 8 << 10), Random::new(7));
    let noise: Vec<u8> = (0..333).map(|_| random.any() as u8).collect();
    let (streams, losses) =
        deformat(&align(&[&frames[..4000], &noise, &frames[4000..]].concat(), 999, false));
    assert_eq!((streams.into_keys().collect::<Vec<_>>(), losses), (vec![1, 2], 1));
}

/// A wrong phase can take the byte that changes for the flags, and so look the more regular.
#[test]
fn a_counter_at_the_same_place_in_each_frame_is_no_slip() {
    for len in 0..16 {
        let line = |number| {
            let mut formatter = Formatter::new(Framing::Memory);
            let text = format!("{} {number}\n", &"round abcdefghijk"[..len]);
            formatter.write(1, &Vec::from_iter(text.bytes().flat_map(|byte| [1, byte])));
            formatter.finish()
        };
        let frames = Vec::from_iter((100..300).flat_map(line));
        assert!(align(&frames, 300, true) == frames, "{len}");
    }
}

#[test]
#[ignore = "needs the corpus"]
fn published_buffers_keep_their_phase_and_are_found_from_other_bytes() {
    let corpus = std::path::PathBuf::from(std::env::var_os("UNSPOOL_CORPUS").expect("UNSPOOL_CORPUS is set"));
    let folders = ["arm", "faults/firmware"].map(|name| std::fs::read_dir(corpus.join(name)).unwrap());
    let folders =
        folders.into_iter().flatten().filter_map(|entry| std::fs::read_dir(entry.unwrap().path()).ok());
    let (mut buffers, mut wrong) = (0, Vec::new());
    for path in folders.flatten().map(|entry| entry.unwrap().path()) {
        let Ok(mut frames) = std::fs::read(&path) else { continue };
        let is_whole = frames.len().is_multiple_of(FRAME);
        frames.truncate(64 << 10);
        let wanted = deformat(&frames);
        let is_trace =
            wanted.1 == 0 && (1..=8).contains(&wanted.0.len()) && wanted.0.values().any(|it| it.len() > 2000);
        if !is_whole || !is_trace || Framing::recognise(&frames) != Framing::Memory {
            continue;
        }
        buffers += 1;
        for start in [0, 5, 10] {
            if deformat(&align(&frames[start..], usize::MAX, false))
                != deformat(&frames[start.next_multiple_of(FRAME)..])
            {
                wrong.push((path.clone(), start));
            }
        }
    }
    assert!(buffers > 10 && wrong.is_empty(), "of {buffers}: {wrong:#?}");
}
