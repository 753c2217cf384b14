//! A part of the calls. Their ids count all earlier ones, so one process keeps its place from part to part.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Mutex, PoisonError};

use unspool_recording::Part;

use super::reporter::{Progress, report_places};
use super::{CallEvent, Calls};

/// Each holds all frames that are open.
const MOST_KEPT: u32 = 64;

/// By the place of the stay that comes next.
#[derive(Default)]
pub(super) struct Bookmarks(Mutex<BTreeMap<usize, Progress>>);

impl Bookmarks {
    pub(super) fn report<E>(
        &self,
        calls: &Calls<'_>,
        part: Part,
        visit: impl FnMut(&CallEvent<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let places_of = calls.index.places_by_part();
        let places = places_of(part);
        let pass = |(start, progress): (usize, Progress), end: usize| {
            let Ok(progress) = report_places(calls, progress, start..end, false, |_| Ok::<_, Infallible>(()));
            (end, progress)
        };
        let marked = (0..=part.index()).step_by(part.count().div_ceil(MOST_KEPT) as usize);
        let marked = marked.flat_map(|index| Part::new(index, part.count()));

        // Other threads wait, since they need the same.
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let latest = kept.range(..=places.start).next_back();
        let mut reached = latest.map(|(&place, progress)| (place, progress.clone())).unwrap_or_default();
        for place in marked.map(|part| places_of(part).start) {
            if place > reached.0 {
                reached = pass(reached, place);
                kept.insert(place, reached.1.clone());
            }
        }
        drop(kept);
        let (_, progress) = pass(reached, places.start);
        report_places(calls, progress, places, part.is_last(), visit).map(drop)
    }
}

impl std::fmt::Debug for Bookmarks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Bookmarks").finish_non_exhaustive()
    }
}
