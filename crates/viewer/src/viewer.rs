//! A recording, and what is known of it so far.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use unspool::analysis::{Durations, Explorer, SourceTexts};
use unspool::{Recording, Summary};

use crate::Settings;
use crate::recent::Recent;
use crate::turns::Turns;

/// So much trace is shown while the whole is indexed. The largest programs take a third of a second for it.
const PREVIEW_BYTES: u64 = 2 << 20;

/// Answers the questions of the page, with no HTTP.
#[derive(Debug)]
pub struct Viewer<'a> {
    pub(crate) recording: &'a Recording,
    pub(crate) settings: Settings,
    progress: Mutex<Progress<'a>>,
    pub(crate) turns: Turns,
    pub(crate) sources: Mutex<SourceTexts>,
    /// By name and query.
    pub(crate) answers: Recent<[String; 2], Vec<u8>>,
    /// By function and part of the axis.
    pub(crate) durations: Recent<(usize, Option<Range<u64>>), Arc<Durations>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Progress<'a> {
    /// That of the beginning, until that of the whole is ready.
    pub(crate) explorer: Option<Arc<Explorer<'a>>>,
    pub(crate) phase: Phase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Beginning,
    FirstPass,
    /// With the share that is done.
    SecondPass(f64),
    Ready,
}

impl<'a> Viewer<'a> {
    /// One that knows nothing yet.
    pub fn new(recording: &'a Recording, settings: Settings) -> Viewer<'a> {
        Viewer {
            recording,
            sources: Mutex::new(SourceTexts::new(settings.sources.clone())),
            settings,
            progress: Mutex::default(),
            turns: Turns::default(),
            answers: Recent::new(),
            durations: Recent::new(),
        }
    }

    /// Decodes the recording, while other threads may ask. Gives what that came across.
    pub fn index(&self) -> Summary {
        let beginning = Explorer::of_beginning(self.recording, self.settings.stacks, PREVIEW_BYTES);
        self.recording.expect_jobs([]);
        *self.lock() = Progress { explorer: beginning.map(Arc::new), phase: Phase::FirstPass };
        let whole = Explorer::new(self.recording, self.settings.stacks, &|share| {
            self.lock().phase = Phase::SecondPass(share)
        });
        let summary = whole.summary();
        *self.lock() = Progress { explorer: Some(Arc::new(whole)), phase: Phase::Ready };
        summary
    }

    pub(crate) fn progress(&self) -> Progress<'a> {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, Progress<'a>> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
