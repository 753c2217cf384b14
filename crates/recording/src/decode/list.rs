//! Output in time order, made on many threads.

use super::listing::Listing;
use super::merge::Merge;
use super::pool::{Pool, in_time_order};
use super::summary::Summary;
use super::worker::Worker;
use crate::{Part, Recording};

impl Recording {
    /// Decodes the selected trace into a listing for each thread, and gives `consume` their items in order, on the
    /// calling thread, until it fails.
    ///
    /// The items and their order are the same for any number of threads, and few are in memory at once.
    pub fn list<L: Listing, E>(
        &self,
        new_listing: impl Fn() -> L + Sync,
        consume: impl FnMut(&[L::Item]) -> Result<(), E>,
    ) -> Result<Summary, E> {
        list_from(&Pool::new(self), 0, new_listing, consume)
    }

    /// The same for a part of the jobs. Parts follow one another in time, but those of several streams overlap a little.
    pub fn list_part<L: Listing, E>(
        &self,
        part: Part,
        new_listing: impl Fn() -> L + Sync,
        consume: impl FnMut(&[L::Item]) -> Result<(), E>,
    ) -> Result<Summary, E> {
        let jobs = in_time_order(self.plan());
        list_from(&Pool::with_jobs(self, jobs[part.of(jobs.len())].to_vec()), 0, new_listing, consume)
    }
}

/// Lists the jobs of a pool, and leaves out the items that come before the job with the index `first` begins.
pub(super) fn list_from<L: Listing, E>(
    pool: &Pool<'_, L::Item>,
    first: usize,
    new_listing: impl Fn() -> L + Sync,
    mut consume: impl FnMut(&[L::Item]) -> Result<(), E>,
) -> Result<Summary, E> {
    let mut worker = Worker::new(new_listing(), pool.caches.cache());
    let mut merge = Merge::new(pool);
    std::thread::scope(|scope| {
        // Also on a panic, so that the helpers do not wait for ever.
        let closer = pool.closer();
        let spawn = |_| {
            std::thread::Builder::new()
                .spawn_scoped(scope, || pool.help(Worker::new(new_listing(), pool.caches.cache())))
                .ok()
        };
        let helpers: Vec<_> = (1..pool.threads).filter_map(spawn).collect();
        let mut result = Ok(());
        while result.is_ok()
            && let Some((items, latest_job)) = merge.next(pool, &mut worker)
        {
            if latest_job >= first {
                result = consume(items);
            }
        }
        drop(closer);
        for helper in helpers {
            worker.summary.merge(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        result.map(|()| worker.summary.finish())
    })
}
