//! The jobs that a recording begins with.

use foldhash::HashMap;
use unspool_recording::Job;

/// A beginning is worth an index of its own only if the whole is so many times as large.
const LEAST_RATIO: u64 = 4;

/// The earliest of `jobs` that hold about so many bytes, in their own order, and the time of the first that is left out.
pub(super) fn first_jobs<'a>(jobs: &[Job<'a>], bytes: u64) -> Option<(Vec<Job<'a>>, Option<u64>)> {
    // Time can go back within a stream, and flow cannot.
    let mut latest = HashMap::default();
    let mut starts = Vec::new();
    for (number, job) in jobs.iter().enumerate() {
        let time = latest.entry(job.stream().index()).or_insert(None);
        *time = job.start_time().max(*time);
        starts.push((*time, number));
    }
    if latest.len() > 1 && starts.iter().any(|(time, _)| time.is_none()) {
        return None;
    }
    starts.sort_unstable();
    let mut taken = 0;
    let is_enough = |&(_, number): &(_, usize)| {
        taken += jobs[number].size();
        taken > bytes
    };
    let count = starts.iter().position(is_enough)?.max(2 * latest.len());
    let (until, _) = *starts.get(count)?;
    let mut numbers: Vec<_> = starts[..count].iter().map(|&(_, number)| number).collect();
    numbers.sort_unstable();
    let first: Vec<_> = numbers.into_iter().map(|number| jobs[number]).collect();
    let size = |jobs: &[Job<'_>]| jobs.iter().map(Job::size).sum::<u64>();
    (size(&first) * LEAST_RATIO <= size(jobs)).then_some((first, until))
}
