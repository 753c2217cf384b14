//! The second pass over the selected jobs, in any order.

use std::sync::Arc;

use unspool_base::{JobQueue, on_threads};
use unspool_recording::{Recording, Summary};

use super::StackOptions;
use super::index::{FirstPass, Index, Sketched};
use super::legs::LegObserver;
use super::player::Player;
use super::steps::{Action, Step, StepWorker, enough_if};
use super::track::Observer;
use crate::functions::Catalog;

impl<'a> Index<'a> {
    /// Whether any of a stay, or of the untraced time that it ends, is selected.
    pub(super) fn is_needed(&self, stay: usize) -> bool {
        let stay = &self.stays[stay];
        let window = self.recording.selection().time.as_ref();
        stay.is_selected
            && window.is_none_or(|window| window.start < stay.times.end && stay.times.start < window.end)
    }

    /// As [`Player::play`], but passes over a stay that is not needed.
    pub(super) fn play_if_needed(
        &self,
        player: &mut Player<'_>,
        stay: usize,
        steps: &[Step],
        observer: &mut impl Observer,
    ) -> Option<usize> {
        if self.is_needed(stay) {
            return player.play(stay, steps, observer);
        }
        pass_over(steps)
    }

    /// Those that hold a needed stay, in the order of the first such, and then those that only have gaps or events to
    /// add to the summary.
    pub(super) fn needed_jobs(&self) -> Vec<usize> {
        let with_stays = self.first_needed_stays(0..self.order.len()).map(|(_, job)| job);
        let others = (0..self.jobs.len())
            .filter(|&job| !self.has_needed_stay(job) && self.recording.is_job_selected(&self.jobs[job]));
        with_stays.chain(others).collect()
    }

    fn has_needed_stay(&self, job: usize) -> bool {
        (self.first_stays[job]..self.first_stays[job + 1]).any(|stay| self.is_needed(stay))
    }

    /// Starts the recording's progress afresh for some jobs, and returns how many threads to decode them on.
    pub(super) fn expect_jobs(&self, jobs: &[usize]) -> usize {
        let jobs = || jobs.iter().map(|&job| &self.jobs[job]);
        self.recording.expect_jobs(jobs());
        self.recording.thread_count(jobs())
    }

    pub(super) fn with_warnings(&self, mut summary: Summary) -> Summary {
        summary.warnings.extend_from_slice(&self.warnings);
        summary
    }

    /// Shares the selected trace among an observer for each thread. How it is shared differs from run to run.
    pub(crate) fn replay<O: Observer + Send>(
        &self,
        new_observer: impl Fn() -> O + Sync,
    ) -> (Vec<O>, Summary) {
        self.replay_jobs(&self.needed_jobs(), new_observer)
    }

    fn replay_jobs<O: Observer + Send>(
        &self,
        jobs: &[usize],
        new_observer: impl Fn() -> O + Sync,
    ) -> (Vec<O>, Summary) {
        let queue = JobQueue::new(jobs.len(), self.expect_jobs(jobs));
        let shares = on_threads(queue.threads(), |thread| {
            let mut observer = new_observer();
            let mut worker = StepWorker::new(self.source());
            let mut player = Player::new(self);
            let mut summary = Summary::default();
            let mut handful = Vec::new();
            while let Some(job) = queue.next(thread).map(|place| jobs[place])
                && !observer.is_full()
            {
                let mut stay = self.first_stays[job];
                let mut job = worker.start(self.jobs[job]);
                worker.turn(&mut job, |steps| {
                    handful.clear();
                    handful.extend(steps.iter());
                    let mut steps = &handful[..];
                    while !steps.is_empty()
                        && let Some(count) = self.play_if_needed(&mut player, stay, steps, &mut observer)
                    {
                        steps = &steps[count..];
                        stay += 1;
                    }
                    enough_if(false)
                });
                summary.merge(job.summary());
            }
            (observer, summary)
        });
        let mut whole = Summary::default();
        let mut observers = Vec::new();
        for (observer, summary) in shares {
            observers.push(observer);
            whole.merge(summary);
        }
        (observers, self.with_warnings(whole))
    }

    /// Builds an index and gives what [`Index::replay`] would, but mostly from the first pass alone.
    /// The jobs that have no sketch are decoded twice.
    pub(crate) fn observe<O: LegObserver>(
        recording: &'a Recording,
        catalog: &Arc<Catalog>,
        options: StackOptions,
        first_pass: FirstPass<O>,
        new_observer: impl Fn() -> O + Sync,
    ) -> (Index<'a>, Vec<O>, Summary) {
        let (index, sketched) = Index::with_sketches(recording, catalog, options, first_pass, &new_observer);
        let (observers, summary) =
            index.play_sketches(sketched, &new_observer).unwrap_or_else(|| index.replay(&new_observer));
        (index, observers, summary)
    }

    /// Plays the jobs that have a sketch by that, and replays the others. Gives `None` if there are no sketches, or one
    /// will not do.
    fn play_sketches<O: LegObserver>(
        &self,
        Sketched { mut observers, sketches }: Sketched<O>,
        new_observer: impl Fn() -> O + Sync,
    ) -> Option<(Vec<O>, Summary)> {
        sketches.iter().flatten().next()?;
        let queue = JobQueue::new(sketches.len(), self.recording.thread_count(&self.jobs));
        let shares = on_threads(queue.threads(), |thread| {
            let (mut observer, mut player) = (new_observer(), Player::new(self));
            let mut sketched = std::iter::from_fn(|| queue.next(thread))
                .flat_map(|job| Some((job, sketches[job].as_ref()?)));
            let is_right = sketched
                .all(|(job, sketch)| player.play_sketch(self.first_stays[job], sketch, &mut observer));
            is_right.then_some(observer)
        });
        observers.extend(shares.into_iter().collect::<Option<Vec<_>>>()?);
        let others: Vec<_> = (0..self.jobs.len())
            .filter(|&job| sketches[job].is_none() && self.has_needed_stay(job))
            .collect();
        drop(sketches);
        if !others.is_empty() {
            observers.extend(self.replay_jobs(&others, new_observer).0);
        }
        Some((observers, self.summary()))
    }

    /// The same for observers that look for whole calls. The parts of an inlined call must come to one of them, in order.
    pub(crate) fn replay_whole_calls<O: Observer + Send>(
        &self,
        new_observer: impl Fn() -> O + Sync,
    ) -> (Vec<O>, Summary) {
        if !self.options.inlined {
            return self.replay(new_observer);
        }
        let mut observer = new_observer();
        let summary = self.replay_in_order(&mut observer);
        (vec![observer], summary)
    }
}

/// How many of the steps there are up to the end of their stay, if that is among them.
pub(super) fn pass_over(steps: &[Step]) -> Option<usize> {
    steps.iter().position(|step| matches!(step.action, Action::End { .. })).map(|last| last + 1)
}
