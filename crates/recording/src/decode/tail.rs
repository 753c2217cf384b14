//! The end of a listing, from as little trace as holds it.
//!
//! Jobs decode independently, so the last jobs of a stream give the end of its listing. Several streams are merged by
//! time, and the end of that is all that follows the start of some job. For it, each other stream needs its later jobs
//! and the one that is under way at that moment.

use std::collections::{BTreeSet, VecDeque};
use std::convert::Infallible;

use super::list::list_from;
use super::listing::Listing;
use super::plan::Job;
use super::pool::{Pool, in_time_order};
use super::summary::Summary;
use crate::Recording;

/// More bytes of items than this are decoded a second time, and not held in memory.
const MOST_HELD_BYTES: usize = 4 << 20;

impl Recording {
    /// As [`Recording::list`], but gives `consume` only the last `rows` rows, and decodes only the end of the selected
    /// trace. A row is the items up to one for which `ends_row` holds, such as the newline of a text.
    ///
    /// The summary is of the trace that was decoded. That can begin well before the first row, and holds flow if any of
    /// the selection does.
    ///
    /// Where the times of one of several streams run backwards, the whole listing can hold that stream back because of
    /// trace that is not decoded here. Only then do the two interleave the streams differently.
    pub fn list_last<L: Listing<Item: Clone>, E>(
        &self,
        rows: u64,
        ends_row: impl Fn(&L::Item) -> bool,
        new_listing: impl Fn() -> L + Sync,
        mut consume: impl FnMut(&[L::Item]) -> Result<(), E>,
    ) -> Result<Summary, E> {
        let jobs = in_time_order(self.plan_for_end());
        let mut job_count = jobs.len().min(1);
        let (tail, summary) = loop {
            let mut tail = Tail::new(rows);
            let Ok::<_, Infallible>(summary) = self.list_end(&jobs, job_count, &new_listing, |items| {
                tail.add(items, count_rows(items, &ends_row));
                Ok(())
            });
            if tail.all_rows >= rows && summary.has_flow || job_count == jobs.len() {
                break (tail, summary);
            }
            let sizes = || jobs.iter().rev().map(|(_, job)| job.size());
            let wanted = 2 * sizes().take(job_count).sum::<u64>();
            let totals = sizes().scan(0, |total, size| Some(std::mem::replace(total, *total + size)));
            job_count = totals.take_while(|&before| before < wanted).count().max(job_count + 1);
        };

        let mut surplus = tail.held.as_ref().map_or(tail.all_rows, |held| held.rows).saturating_sub(rows);
        let mut consume_wanted = |items: &[L::Item]| match skip_rows(items, &mut surplus, &ends_row) {
            [] => Ok(()),
            wanted => consume(wanted),
        };
        match tail.held {
            Some(held) => {
                held.pieces.iter().try_for_each(|(items, _)| consume_wanted(items)).map(|()| summary)
            }
            None => self.list_end(&jobs, job_count, &new_listing, consume_wanted),
        }
    }

    /// Lists what follows the start of the last `count` of `jobs`.
    fn list_end<L: Listing, E>(
        &self,
        jobs: &[(u64, Job<'_>)],
        count: usize,
        new_listing: impl Fn() -> L + Sync,
        consume: impl FnMut(&[L::Item]) -> Result<(), E>,
    ) -> Result<Summary, E> {
        let (earlier, last) = jobs.split_at(jobs.len() - count);
        let mut needed = last.first().map(|first| under_way(earlier, first)).unwrap_or_default();
        let first = needed.len();
        needed.extend_from_slice(last);
        self.begin(needed.iter().map(|(_, job)| job.size()).sum());
        list_from(&Pool::with_jobs(self, needed), first, new_listing, consume)
    }
}

/// Those of the `earlier` jobs that can have items after the start of `next`, or can change when those come.
fn under_way<'a>(earlier: &[(u64, Job<'a>)], next: &(u64, Job<'a>)) -> Vec<(u64, Job<'a>)> {
    let stream = next.1.stream.index();
    if earlier.iter().all(|(_, job)| job.stream.index() == stream) {
        return Vec::new();
    }
    // A job with no time of its own takes its place in the merge from the job before it.
    let has_own_time = |(time, job): &(u64, Job<'_>)| job.time.or(job.fragment.rank) == Some(*time);
    let mut settled = BTreeSet::new();
    if has_own_time(next) {
        settled.insert(stream);
    }
    let mut needed = Vec::new();
    for entry in earlier.iter().rev() {
        let stream = entry.1.stream.index();
        if !settled.contains(&stream) {
            needed.push(*entry);
            if has_own_time(entry) {
                settled.insert(stream);
            }
        }
    }
    needed.reverse();
    needed
}

/// Counts the rows of a listing, and holds the last of them if they are small enough.
struct Tail<T> {
    wanted_rows: u64,
    all_rows: u64,
    held: Option<Held<T>>,
}

struct Held<T> {
    /// Items, with the number of rows that end among them.
    pieces: VecDeque<(Vec<T>, u64)>,
    rows: u64,
    bytes: usize,
}

impl<T: Clone> Tail<T> {
    fn new(wanted_rows: u64) -> Self {
        Tail { wanted_rows, all_rows: 0, held: Some(Held { pieces: VecDeque::new(), rows: 0, bytes: 0 }) }
    }

    fn add(&mut self, items: &[T], rows: u64) {
        self.all_rows += rows;
        let Some(held) = &mut self.held else { return };
        held.pieces.push_back((items.to_vec(), rows));
        held.rows += rows;
        held.bytes += size_of_val(items);
        // One row more than is wanted stays, since the first may have begun in the piece that goes.
        while let Some((oldest, rows)) = held.pieces.front()
            && held.rows - rows > self.wanted_rows
        {
            held.rows -= rows;
            held.bytes -= size_of_val(oldest.as_slice());
            held.pieces.pop_front();
        }
        if held.bytes > MOST_HELD_BYTES {
            self.held = None;
        }
    }
}

fn count_rows<T>(items: &[T], ends_row: impl Fn(&T) -> bool) -> u64 {
    items.iter().filter(|item| ends_row(item)).count() as u64
}

/// The items that follow the first `rows` rows. It takes the rows that it has skipped from `rows`.
fn skip_rows<'i, T>(items: &'i [T], rows: &mut u64, ends_row: impl Fn(&T) -> bool) -> &'i [T] {
    let mut rest = items.iter();
    while *rows > 0 && rest.any(&ends_row) {
        *rows -= 1;
    }
    rest.as_slice()
}
