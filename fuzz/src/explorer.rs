//! What the viewer asks of a recording.

use unspool::Recording;
use unspool::analysis::{Explorer, StackOptions, Subject, View, Watch};

const GO_ON: Watch<'static> = &|_| true;

/// Every instruction must be in some track, and every bar must lead to its call.
pub fn check(recording: &Recording, instructions: u64) {
    let explorer = Explorer::new(recording, StackOptions::default(), &|_| {});
    assert_eq!(explorer.tracks().iter().map(|track| track.instructions).sum::<u64>(), instructions);
    let length = explorer.length();
    explorer.profile(Some(length / 3..length / 2), GO_ON).unwrap();
    for span in [0.0..length as f64, 0.0..4.0] {
        let picture = explorer.picture(&View::new(span.clone(), span.end / 16.0), GO_ON).unwrap();
        for bar in picture.rows.iter().flat_map(|(_, _, bars)| bars).take(8) {
            let Subject::Call(function, place) = bar.subject else { continue };
            explorer.instructions(place.track, span.clone(), 64, GO_ON).unwrap();
            let Some(found) = explorer.call(place, GO_ON) else { continue };
            assert!(found.call.start.instructions <= place.position);
            explorer.steps(&found.call, place.position, 8, GO_ON).unwrap();
            explorer.lines(&found.call, GO_ON).unwrap();
            if let Some(median) = explorer.durations(function, None, 1, GO_ON).unwrap().median {
                explorer.compare([&median, &found.call], GO_ON).unwrap();
            }
        }
    }
}
