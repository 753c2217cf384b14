//! The questions that the page asks, and their answers in JSON. `page/types.js` describes those.

mod call;
mod durations;
mod flame;
mod notes;
mod profile;
mod search;
mod source;
mod status;
mod timeline;
mod values;

use std::ops::Range;
use std::sync::atomic::Ordering;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use unspool::analysis::{Explorer, Watch};

use crate::viewer::{Phase, Viewer};

/// Why a question has no answer.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Its query is not what it should be.
    Malformed(String),
    /// There is no such question, or no such thing as it asks about.
    NotFound(&'static str),
    /// It takes an index that is still being built.
    NotReady,
    /// Nobody waits for it any more.
    Unwanted,
}

type Answer = Result<Vec<u8>, Refusal>;

/// A question, and all that it takes to answer.
struct Asked<'q, 'a> {
    viewer: &'q Viewer<'a>,
    explorer: &'q Explorer<'a>,
    query: &'q str,
    watch: Watch<'q>,
}

impl Asked<'_, '_> {
    fn fields<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        fields(self.query)
    }

    /// The part of the axis that it is about, if not all.
    fn part(&self) -> Result<Option<Range<u64>>, Refusal> {
        #[derive(Deserialize)]
        struct Part {
            from: Option<u64>,
            to: Option<u64>,
        }
        let Part { from, to } = self.fields()?;
        Ok(from.zip(to).map(|(from, to)| from..to.max(from)))
    }
}

/// Some fields of a query. Others are ignored.
fn fields<T: DeserializeOwned>(query: &str) -> Result<T, Refusal> {
    serde_urlencoded::from_str(query).map_err(|error| Refusal::Malformed(error.to_string()))
}

fn json(value: &impl Serialize) -> Answer {
    Ok(serde_json::to_vec(value).expect("all keys are text or numbers"))
}

#[derive(Clone, Copy, PartialEq)]
enum Pace {
    /// It decodes a few jobs at most, and goes first.
    Quick,
    /// It may decode much.
    Slow,
    /// It may decode everything, so its answer is kept.
    Kept,
}

/// The name of each question, its pace, whether the beginning of a recording will do for it, and what answers it.
type Route = (&'static str, Pace, bool, fn(&Asked<'_, '_>) -> Answer);

const ROUTES: &[Route] = &[
    ("timeline", Pace::Quick, true, timeline::quick),
    ("full-timeline", Pace::Slow, true, timeline::full),
    ("profile", Pace::Kept, true, profile::answer),
    ("flame", Pace::Kept, true, flame::answer),
    ("call", Pace::Quick, false, call::call),
    ("instructions", Pace::Quick, false, timeline::instructions),
    ("steps", Pace::Quick, false, call::steps),
    ("lines", Pace::Slow, false, source::lines),
    ("source", Pace::Quick, false, source::text),
    ("search", Pace::Quick, false, search::answer),
    ("durations", Pace::Slow, false, durations::durations),
    ("compare", Pace::Slow, false, durations::compare),
];

impl Viewer<'_> {
    /// The JSON for `api/NAME?QUERY`. Decoding stops once `is_wanted` says no.
    ///
    /// # Errors
    ///
    /// If there is none.
    pub fn answer(&self, name: &str, query: &str, is_wanted: &(dyn Fn() -> bool + Sync)) -> Answer {
        let progress = self.progress();
        if name == "status" {
            return status::answer(self, &progress, query);
        }
        let route = ROUTES.iter().find(|route| route.0 == name);
        let &(_, pace, takes_beginning, answer) =
            route.ok_or(Refusal::NotFound("There is no such question."))?;
        let is_ready = progress.phase == Phase::Ready;
        let explorer =
            progress.explorer.as_deref().filter(|_| is_ready || takes_beginning).ok_or(Refusal::NotReady)?;
        self.has_drawn.fetch_or(pace == Pace::Kept, Ordering::Relaxed);
        let ask = |watch: Watch<'_>| answer(&Asked { viewer: self, explorer, query, watch });
        let slowly = || {
            self.turns.slowly(name, |pause| {
                ask(&|share| {
                    pause(share);
                    is_wanted()
                })
            })
        };
        match pace {
            Pace::Quick => self.turns.quickly(|| ask(&|_| is_wanted())),
            Pace::Kept if is_ready => self.answers.get_or_make([name.into(), query.into()], slowly),
            Pace::Slow | Pace::Kept => slowly(),
        }
    }
}
