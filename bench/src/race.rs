//! Timing two contestants.

use std::time::{Duration, Instant};

use anyhow::Result;

const MIN_ROUNDS: usize = 5;
const MIN_TIME: Duration = Duration::from_secs(1);
/// A contestant that has used this much gets no further turn.
const MAX_TIME: Duration = Duration::from_secs(6);

/// The shortest time of ours and of the peer. They take turns, so that other load on the machine hits both.
pub fn race(ours: impl FnMut() -> Result<()>, peer: impl FnMut() -> Result<()>) -> Result<[Duration; 2]> {
    self_timed_race(timed(ours), timed(peer))
}

/// Has `run` give the time that it takes.
pub fn timed(mut run: impl FnMut() -> Result<()>) -> impl FnMut() -> Result<Duration> {
    move || {
        let start = Instant::now();
        run().map(|()| start.elapsed())
    }
}

/// The shortest time of one that has no peer.
pub fn shortest(run: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    Ok(self_timed_race(run, || Ok(MAX_TIME))?[0])
}

/// As [`race`], for contestants that leave their preparations out of their time.
pub fn self_timed_race(
    mut ours: impl FnMut() -> Result<Duration>,
    mut peer: impl FnMut() -> Result<Duration>,
) -> Result<[Duration; 2]> {
    let (began, mut rounds) = (Instant::now(), 0);
    let (mut best, mut used) = ([Duration::MAX; 2], [Duration::ZERO; 2]);
    while rounds < MIN_ROUNDS || began.elapsed() < MIN_TIME {
        let contestants: [&mut dyn FnMut() -> Result<Duration>; 2] = [&mut ours, &mut peer];
        for ((run, best), used) in contestants.into_iter().zip(&mut best).zip(&mut used) {
            if *used < MAX_TIME {
                let time = run()?;
                (*best, *used) = (time.min(*best), *used + time);
            }
        }
        rounds += 1;
    }
    Ok(best)
}
