//! Playing any part of an index, whatever time the recording selects. Several parts can be played at once.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use unspool_base::{JobQueue, on_threads};

use super::index::Index;
use super::player::Player;
use super::positions::{Positions, Stamper};
use super::steps::{Action, JobSteps, Step, StepWorker, enough_if};
use super::track::Observer;

/// About so many steps are made at a time, which stay in the processor's second cache.
const BATCH_STEPS: usize = 1 << 10;

/// Is told what share of some work is done, from 0 to 1, between its jobs, and says whether to go on. It may also wait, to
/// let other work go first.
pub type Watch<'a> = &'a (dyn Fn(f64) -> bool + Sync);

/// A thread must hold one of these to decode. So there are never more caches than seats, and each is warm.
#[derive(Debug)]
pub(crate) struct Seats(Vec<[Mutex<()>; 2]>);

impl Seats {
    pub(crate) fn of(index: &Index<'_>) -> Seats {
        Seats((0..index.recording.thread_count(&index.jobs)).map(|_| Default::default()).collect())
    }

    fn count(&self) -> usize {
        self.0.len()
    }

    /// Whoever waits holds the door, so that a thread which leaves the seat cannot take it straight back.
    fn take(&self, thread: usize) -> MutexGuard<'_, ()> {
        let [door, seat] = &self.0[thread];
        let _door = door.lock();
        seat.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The selected stays of some jobs. Each way to play them gives `None` if the watch has said to stop.
pub(crate) struct Excerpt<'e, 'a> {
    pub(crate) index: &'e Index<'a>,
    pub(crate) seats: &'e Seats,
    /// What steps have for stamps, unless they keep the trace's.
    pub(crate) positions: Option<&'e Positions>,
    /// The stamps that observers are told of, if not all.
    pub(crate) window: Option<Range<u64>>,
    /// Places among the index's jobs.
    pub(crate) jobs: Vec<usize>,
    pub(crate) watch: Watch<'e>,
}

impl<'e> Excerpt<'e, '_> {
    fn needed_stays(&self, job: usize) -> impl Iterator<Item = usize> {
        (self.index.first_stays[job]..self.index.first_stays[job + 1]).filter(|&stay| {
            let stamps = match self.positions {
                Some(positions) => positions.of_stay(self.index, stay),
                None => self.index.stays[stay].times.clone(),
            };
            self.index.stays[stay].is_selected
                && self.window.as_ref().is_none_or(|it| it.start < stamps.end && stamps.start < it.end)
        })
    }

    /// Shares the jobs among an observer for each thread.
    pub(crate) fn play<O: Observer + Send>(&self, new_observer: impl Fn() -> O + Sync) -> Option<Vec<O>> {
        self.play_jobs(new_observer, |_, _| {})
    }

    /// The same, and calls `end_job` after each job.
    pub(crate) fn play_jobs<O: Observer + Send>(
        &self,
        new_observer: impl Fn() -> O + Sync,
        end_job: impl Fn(&mut O, usize) + Sync,
    ) -> Option<Vec<O>> {
        let mut jobs = self.jobs.clone();
        jobs.retain(|&job| self.needed_stays(job).next().is_some());
        let queue = JobQueue::new(jobs.len(), self.seats.count().min(jobs.len()).max(1));
        let begun = AtomicUsize::new(0);
        let observers = on_threads(queue.threads(), |thread| {
            let mut observer = new_observer();
            let mut player = Player::within(self.index, self.window.clone());
            let mut batch = Vec::new();
            while let Some(job) = queue.next(thread).map(|place| jobs[place]) {
                (self.watch)(begun.fetch_add(1, Ordering::Relaxed) as f64 / jobs.len() as f64)
                    .then_some(())?;
                let _seat = self.seats.take(thread);
                let mut worker = StepWorker::new(self.index.source());
                let mut reader = self.reader(job, &worker, batch);
                self.needed_stays(job)
                    .for_each(|stay| reader.play(stay, &mut worker, &mut player, &mut observer));
                batch = reader.batch;
                end_job(&mut observer, job);
            }
            Some(observer)
        });
        observers.into_iter().collect()
    }

    /// Tells one observer of the stays in the order in which they began, until it has had enough.
    pub(crate) fn play_in_order(&self, observer: &mut impl Observer) -> Option<()> {
        let mut is_needed = vec![false; self.index.stays.len()];
        let mut last_stays = HashMap::default();
        for &job in &self.jobs {
            self.needed_stays(job).for_each(|stay| is_needed[stay] = true);
            last_stays.extend(self.needed_stays(job).last().map(|stay| (job, stay)));
        }
        let stays: Vec<_> = self.index.order.iter().copied().filter(|&stay| is_needed[stay]).collect();
        let mut player = Player::within(self.index, self.window.clone());
        let mut readers = HashMap::default();
        for (done, &stay) in stays.iter().enumerate() {
            if observer.is_full() {
                break;
            }
            (self.watch)(done as f64 / stays.len() as f64).then_some(())?;
            let _seat = self.seats.take(0);
            let mut worker = StepWorker::new(self.index.source());
            let job = self.index.stays[stay].job as usize;
            let reader = readers.entry(job).or_insert_with(|| self.reader(job, &worker, Vec::new()));
            reader.play(stay, &mut worker, &mut player, observer);
            if last_stays[&job] == stay {
                readers.remove(&job);
            }
        }
        Some(())
    }

    /// As [`Index::replay_whole_calls`].
    pub(crate) fn play_whole_calls<O: Observer + Send>(
        &self,
        new_observer: impl Fn() -> O + Sync,
    ) -> Option<Vec<O>> {
        if self.index.options.inlined {
            let mut observer = new_observer();
            self.play_in_order(&mut observer).map(|()| vec![observer])
        } else {
            self.play(new_observer)
        }
    }

    fn reader(&self, job: usize, worker: &StepWorker<'e>, mut batch: Vec<Step>) -> Reader<'e> {
        let stay = self.index.first_stays[job];
        let times = self.window.clone().filter(|_| self.positions.is_none());
        batch.clear();
        Reader {
            steps: Some(worker.start_within(self.index.jobs[job], times)),
            stamper: self.positions.map(|positions| Stamper::new(positions, stay, self.window.as_ref())),
            batch,
            read: 0,
            stay,
        }
    }
}

/// The steps of a job, stay by stay.
struct Reader<'e> {
    /// Until the last has been made.
    steps: Option<JobSteps<'e>>,
    stamper: Option<Stamper<'e>>,
    batch: Vec<Step>,
    /// How many of the batch have been read, and the stay that the next is in.
    read: usize,
    stay: usize,
}

impl<'e> Reader<'e> {
    /// Passes over the stays before this one, and plays it.
    fn play(
        &mut self,
        stay: usize,
        worker: &mut StepWorker<'e>,
        player: &mut Player<'_>,
        observer: &mut impl Observer,
    ) {
        while self.stay <= stay {
            let steps = &self.batch[self.read..];
            let count = if self.stay == stay {
                player.play(stay, steps, observer)
            } else {
                steps.iter().position(|step| matches!(step.action, Action::End { .. })).map(|last| last + 1)
            };
            if let Some(count) = count {
                self.read += count;
                self.stay += 1;
            } else if !self.refill(worker) {
                return;
            }
        }
    }

    /// Returns false if the job had ended.
    fn refill(&mut self, worker: &mut StepWorker<'e>) -> bool {
        let Reader { steps: Some(steps), stamper, batch, read, .. } = self else { return false };
        batch.clear();
        *read = 0;
        let is_finished = worker.turn(steps, |steps| {
            match stamper {
                Some(stamper) => steps.iter().for_each(|step| stamper.push(step, batch)),
                None => batch.extend(steps.iter()),
            }
            enough_if(batch.len() >= BATCH_STEPS)
        });
        self.steps.take_if(|_| is_finished);
        true
    }
}
