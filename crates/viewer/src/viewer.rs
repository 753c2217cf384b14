//! A recording, and what is known of it so far.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use unspool::analysis::{Durations, Explorer, SourceTexts};
use unspool::{Recording, Summary};

use crate::Settings;
use crate::recent::Recent;
use crate::turns::Turns;

/// So much trace is shown while the whole is indexed. The largest programs take a third of a second for it.
const PREVIEW_BYTES: u64 = 2 << 20;
/// Indexing takes all cores, so it waits up to so long for the browser to load the page and draw the beginning.
const HEAD_START: Duration = Duration::from_secs(1);

/// Answers the questions of the page, with no HTTP.
#[derive(Debug)]
pub struct Viewer<'a> {
    pub(crate) recording: &'a Recording,
    pub(crate) settings: Settings,
    progress: Mutex<Progress<'a>>,
    /// Whether the page has asked for a table, which it does once it has drawn its timeline.
    pub(crate) has_drawn: AtomicBool,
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
    /// The bytes of trace that this machine decodes in a second, once that is known.
    pub(crate) speed: f64,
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
            has_drawn: AtomicBool::new(false),
            turns: Turns::default(),
            answers: Recent::new(),
            durations: Recent::new(),
        }
    }

    /// Decodes the recording, while other threads may ask. Gives what that came across.
    pub fn index(&self) -> Summary {
        let start = Instant::now();
        let beginning = Explorer::of_beginning(self.recording, self.settings.stacks, PREVIEW_BYTES);
        let has_beginning = beginning.is_some();
        self.recording.expect_jobs([]);
        *self.lock() = Progress { explorer: beginning.map(Arc::new), phase: Phase::FirstPass, speed: 0.0 };
        while has_beginning && start.elapsed() < HEAD_START && !self.has_drawn.load(Ordering::Relaxed) {
            std::thread::sleep(Duration::from_millis(5));
        }
        let second_pass = OnceLock::new();
        let whole = Explorer::new(self.recording, self.settings.stacks, &|share| {
            second_pass.get_or_init(Instant::now);
            self.lock().phase = Phase::SecondPass(share);
        });
        let summary = whole.summary();
        let speed =
            second_pass.get().map_or(0.0, |start| summary.trace_bytes as f64 / start.elapsed().as_secs_f64());
        *self.lock() = Progress { explorer: Some(Arc::new(whole)), phase: Phase::Ready, speed };
        summary
    }

    pub(crate) fn progress(&self) -> Progress<'a> {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, Progress<'a>> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
