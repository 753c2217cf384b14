//! The second pass in the order of time, for one observer.

use std::ops::Range;

use unspool_base::{Prefetcher, Producer};
use unspool_recording::{Part, Summary};

use super::index::Index;
use super::player::Player;
use super::replay::pass_over;
use super::steps::{JobSteps, Step, StepWorker, Steps, enough_if};
use super::track::Observer;

/// A thread that decodes ahead makes about so many steps at a time.
const BATCH_STEPS: usize = 1 << 12;

impl Index<'_> {
    /// Tells one observer of the selected stays in the order in which they began, until it has had enough. Other threads
    /// decode ahead.
    pub(crate) fn replay_in_order(&self, observer: &mut impl Observer) -> Summary {
        self.replay_places_of(&self.needed_jobs(), 0..self.order.len(), observer)
    }

    /// Gives the places in that order of a part's stays. Those of several streams alternate, so a part lasts until the
    /// first stay of a later part's job.
    pub(crate) fn places_by_part(&self) -> impl Fn(Part) -> Range<usize> {
        let firsts = Vec::from_iter(self.first_needed_stays(0..self.order.len()).map(|(place, _)| place));
        move |part| {
            let Range { start, end } = part.of(firsts.len());
            let [start, end] = [start, end].map(|job| firsts.get(job).copied().unwrap_or(self.order.len()));
            start..end
        }
    }

    /// Tells an observer of the selected stays at some of those places.
    pub(crate) fn replay_places(&self, places: Range<usize>, observer: &mut impl Observer) {
        let jobs = Vec::from_iter(self.first_needed_stays(places.clone()).map(|(_, job)| job));
        self.replay_places_of(&jobs, places, observer);
    }

    /// The place of each job's first needed stay among some, and that job.
    pub(super) fn first_needed_stays(&self, places: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        let mut is_listed = vec![false; self.jobs.len()];
        let needed = places.filter(|&place| self.is_needed(self.order[place]));
        let with_jobs = needed.map(|place| (place, self.stays[self.order[place]].job as usize));
        with_jobs.filter(move |&(_, job)| !std::mem::replace(&mut is_listed[job], true))
    }

    fn replay_places_of(
        &self,
        jobs: &[usize],
        places: Range<usize>,
        observer: &mut impl Observer,
    ) -> Summary {
        let threads = self.expect_jobs(jobs);
        let prefetcher = Prefetcher::new(jobs.len(), threads);
        let new_producer = || StepProducer {
            index: self,
            jobs,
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
            self.read_in_order(jobs, places, observer, |job, used| {
                prefetcher.next_batch(job, used, &mut producer)
            });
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
        places: Range<usize>,
        observer: &mut impl Observer,
        mut next_batch: impl FnMut(usize, Vec<Step>) -> Option<Vec<Step>>,
    ) {
        let mut cursors: Vec<Option<Cursor>> = self.jobs.iter().map(|_| None).collect();
        for (place, &job) in jobs.iter().enumerate() {
            cursors[job] = Some(Cursor { place, steps: Vec::new(), read: 0 });
        }
        let mut player = Player::new(self);
        for (place, &stay) in self.order[..places.end].iter().enumerate() {
            let job = self.stays[stay].job as usize;
            let Some(cursor) = &mut cursors[job] else { continue };
            loop {
                if observer.is_full() {
                    return;
                }
                let steps = &cursor.steps[cursor.read..];
                let count = match place < places.start {
                    true => pass_over(steps),
                    false => self.play_if_needed(&mut player, stay, steps, observer),
                };
                if let Some(count) = count {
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
