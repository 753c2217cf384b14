//! The second pass over the selected jobs, in any order or in the order of time.

use std::sync::Arc;

use unspool_base::{JobQueue, Prefetcher, Producer, on_threads};
use unspool_recording::{Recording, Summary};

use super::StackOptions;
use super::index::{FirstPass, Index};
use super::legs::LegObserver;
use super::player::Player;
use super::steps::{Action, JobSteps, Step, StepWorker, Steps, enough_if};
use super::track::Observer;
use crate::functions::Catalog;

/// A thread that decodes ahead makes about so many steps at a time.
const BATCH_STEPS: usize = 1 << 12;

impl<'a> Index<'a> {
    /// Whether any of a stay, or of the untraced time that it ends, is selected.
    fn is_needed(&self, stay: usize) -> bool {
        let stay = &self.stays[stay];
        let window = self.recording.selection().time.as_ref();
        stay.is_selected
            && window.is_none_or(|window| window.start < stay.times.end && stay.times.start < window.end)
    }

    /// As [`Player::play`], but passes over a stay that is not needed.
    fn play_if_needed(
        &self,
        player: &mut Player<'_>,
        stay: usize,
        steps: &[Step],
        observer: &mut impl Observer,
    ) -> Option<usize> {
        if self.is_needed(stay) {
            return player.play(stay, steps, observer);
        }
        steps.iter().position(|step| matches!(step.action, Action::End { .. })).map(|last| last + 1)
    }

    /// Those that hold a needed stay, in the order of the first such, and then those that only have gaps or events to
    /// add to the summary.
    fn needed_jobs(&self) -> Vec<usize> {
        let key = |job: &unspool_recording::Job<'_>| {
            (job.stream().index(), job.fragment().index, job.offsets().start)
        };
        let with_stays = self
            .order
            .iter()
            .filter(|&&stay| self.is_needed(stay))
            .map(|&stay| self.stays[stay].job as usize);
        let selected = self.recording.jobs(self.recording.selection());
        let selected = selected.iter().filter_map(|job| self.jobs.binary_search_by_key(&key(job), key).ok());
        let mut is_listed = vec![false; self.jobs.len()];
        with_stays.chain(selected).filter(|&job| !std::mem::replace(&mut is_listed[job], true)).collect()
    }

    /// Starts the recording's progress afresh for some jobs, and returns how many threads to decode them on.
    fn expect_jobs(&self, jobs: &[usize]) -> usize {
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
    /// Sketches take about `room` bytes at most, and the jobs after that are decoded twice.
    pub(crate) fn observe<O: LegObserver>(
        recording: &'a Recording,
        catalog: &Arc<Catalog>,
        options: StackOptions,
        room: usize,
        new_observer: impl Fn() -> O + Sync,
    ) -> (Index<'a>, Vec<O>, Summary) {
        let can_sketch = !options.inlined && recording.selection().time.is_none();
        let room = if can_sketch { room } else { 0 };
        let (index, first_pass) = Index::with_sketches(recording, catalog, options, room, &new_observer);
        let (observers, summary) =
            index.play_sketches(first_pass, &new_observer).unwrap_or_else(|| index.replay(&new_observer));
        (index, observers, summary)
    }

    /// Plays the jobs that have a sketch by that, and replays the others. Gives `None` if there are no sketches, or one
    /// will not do.
    fn play_sketches<O: LegObserver>(
        &self,
        FirstPass { mut observers, sketches }: FirstPass<O>,
        new_observer: impl Fn() -> O + Sync,
    ) -> Option<(Vec<O>, Summary)> {
        sketches.iter().flatten().next()?;
        let queue = JobQueue::new(sketches.len(), observers.len());
        let shares = on_threads(queue.threads(), |thread| {
            let (mut observer, mut player) = (new_observer(), Player::new(self));
            let mut sketched = std::iter::from_fn(|| queue.next(thread))
                .flat_map(|job| Some((job, sketches[job].as_ref()?)));
            let is_right = sketched
                .all(|(job, sketch)| player.play_sketch(self.first_stays[job], sketch, &mut observer));
            is_right.then_some(observer)
        });
        observers.extend(shares.into_iter().collect::<Option<Vec<_>>>()?);
        let is_needed =
            |job: usize| (self.first_stays[job]..self.first_stays[job + 1]).any(|stay| self.is_needed(stay));
        let others: Vec<_> =
            (0..self.jobs.len()).filter(|&job| sketches[job].is_none() && is_needed(job)).collect();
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

    /// Tells one observer of the selected stays in the order in which they began, until it has had enough. Other threads
    /// decode ahead.
    pub(crate) fn replay_in_order(&self, observer: &mut impl Observer) -> Summary {
        let jobs = self.needed_jobs();
        let threads = self.expect_jobs(&jobs);
        let prefetcher = Prefetcher::new(jobs.len(), threads);
        let new_producer = || StepProducer {
            index: self,
            jobs: &jobs,
            worker: StepWorker::new(self.source()),
            summary: Summary::default(),
        };
        let mut producer = new_producer();
        std::thread::scope(|scope| {
            let closer = prefetcher.closer();
            let help = || {
                let mut producer = new_producer();
                prefetcher.help(&mut producer);
                producer.summary
            };
            let helpers: Vec<_> = (1..threads)
                .filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, help).ok())
                .collect();
            self.read_in_order(&jobs, observer, |job, used| prefetcher.next_batch(job, used, &mut producer));
            drop(closer);
            for helper in helpers {
                producer
                    .summary
                    .merge(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
        });
        self.with_warnings(producer.summary)
    }

    /// `next_batch` gives the next steps of the job at a place in `jobs`, in exchange for the last.
    fn read_in_order(
        &self,
        jobs: &[usize],
        observer: &mut impl Observer,
        mut next_batch: impl FnMut(usize, Vec<Step>) -> Option<Vec<Step>>,
    ) {
        let mut cursors: Vec<Option<Cursor>> = self.jobs.iter().map(|_| None).collect();
        for (place, &job) in jobs.iter().enumerate() {
            cursors[job] = Some(Cursor { place, steps: Vec::new(), read: 0 });
        }
        let mut player = Player::new(self);
        for &stay in &self.order {
            let job = self.stays[stay].job as usize;
            let Some(cursor) = &mut cursors[job] else { continue };
            observer.reach_job(cursor.place, jobs.len());
            loop {
                if observer.is_full() {
                    return;
                }
                if let Some(count) =
                    self.play_if_needed(&mut player, stay, &cursor.steps[cursor.read..], observer)
                {
                    cursor.read += count;
                    break;
                }
                // Only a panic in another thread ends a job before its stays.
                let Some(steps) = next_batch(cursor.place, std::mem::take(&mut cursor.steps)) else { return };
                cursor.steps = steps;
                cursor.read = 0;
            }
            if stay + 1 == self.first_stays[job + 1] {
                while next_batch(cursor.place, std::mem::take(&mut cursor.steps)).is_some() {}
            }
        }
        for place in 0..jobs.len() {
            while next_batch(place, Vec::new()).is_some() {}
        }
    }
}

/// How far a job has been read.
struct Cursor {
    /// Among the needed jobs.
    place: usize,
    steps: Vec<Step>,
    read: usize,
}

struct StepProducer<'a> {
    index: &'a Index<'a>,
    jobs: &'a [usize],
    worker: StepWorker<'a>,
    summary: Summary,
}

impl<'a> Producer for StepProducer<'a> {
    type Paused = Box<JobSteps<'a>>;
    type Batch = Vec<Step>;

    fn turn(
        &mut self,
        job: usize,
        paused: Option<Self::Paused>,
        batch: &mut Vec<Step>,
    ) -> Option<Self::Paused> {
        let mut job = paused.unwrap_or_else(|| Box::new(self.worker.start(self.index.jobs[self.jobs[job]])));
        batch.clear();
        let collect = |steps: Steps<'_>| {
            batch.extend(steps.iter());
            enough_if(batch.len() >= BATCH_STEPS)
        };
        if !self.worker.turn(&mut job, collect) {
            return Some(job);
        }
        self.summary.merge(job.summary());
        None
    }

    fn bytes(batch: &Vec<Step>) -> usize {
        batch.capacity() * size_of::<Step>()
    }
}
