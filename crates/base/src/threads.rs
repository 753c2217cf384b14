//! Work on a chosen number of threads.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rayon::ThreadPoolBuilder;

/// Each decoding thread has a cache of its own, and more than this gain nothing.
const MAX_THREADS: usize = 256;

/// How many threads to use for so many pieces of work. By default there is one for each core.
pub fn thread_count(wanted: Option<NonZeroUsize>, pieces: usize) -> usize {
    if pieces < 2 {
        return 1;
    }
    let wanted = wanted.or_else(|| std::thread::available_parallelism().ok());
    wanted.map_or(1, NonZeroUsize::get).min(pieces).min(MAX_THREADS)
}

/// The results of `work` for each number below `count`, in order. Each call has a thread of its own, unless threads
/// cannot be started.
pub fn on_threads<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    if count > 1
        && let Ok(pool) = ThreadPoolBuilder::new().num_threads(count).build()
        && pool.current_num_threads() == count
    {
        return pool.broadcast(|thread| work(thread.index()));
    }
    (0..count).map(work).collect()
}

/// Shares out the numbers of some jobs. Neighbouring jobs run the same code, so each thread keeps to a range of its own,
/// and then takes the far half of the longest that is left.
#[derive(Debug)]
pub struct JobQueue {
    ranges: Mutex<Vec<Range<usize>>>,
    threads: usize,
}

impl JobQueue {
    /// For so many jobs and threads.
    pub fn new(jobs: usize, threads: usize) -> JobQueue {
        let bound = |thread: usize| jobs * thread / threads;
        JobQueue {
            ranges: Mutex::new((0..threads).map(|thread| bound(thread)..bound(thread + 1)).collect()),
            threads,
        }
    }

    /// How many threads it is for.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// A thread's next job.
    pub fn next(&self, thread: usize) -> Option<usize> {
        let mut ranges = self.ranges.lock().unwrap_or_else(PoisonError::into_inner);
        if ranges[thread].is_empty() {
            let longest = ranges.iter_mut().max_by_key(|range| range.len())?;
            let middle = longest.start.midpoint(longest.end);
            ranges[thread] = middle..std::mem::replace(&mut longest.end, middle);
        }
        ranges[thread].next()
    }
}

#[cfg(test)]
mod tests {
    use super::JobQueue;

    #[test]
    fn a_thread_with_no_jobs_left_takes_the_far_half_of_another() {
        let queue = JobQueue::new(10, 2);
        assert_eq!(queue.next(0), Some(0));
        assert_eq!(std::iter::from_fn(|| queue.next(1)).collect::<Vec<_>>(), [5, 6, 7, 8, 9, 3, 4, 2, 1]);
        assert_eq!(queue.next(0), None);
    }
}
