//! Puts the stays of all jobs in order, and hands each to its thread.

use std::sync::Arc;

use foldhash::HashMap;
use unspool_base::printable;
use unspool_flow::Thread;
use unspool_input::Stream;
use unspool_recording::{Recording, Summary};
use unspool_sideband::NoticeKind;

use super::first_pass::JobSummary;
use super::holes::{Holes, is_hole_between};
use super::lookahead::Upcoming;
use super::resolver::{MAX_DEPTH, Resolver, StayContext, ThreadState};
use super::summary::StaySummary;
use super::{Index, Owner, Stay};
use crate::stacks::frame::{Ending, Origin, Untraced};
use crate::stacks::is_firmware;
use crate::stacks::steps::was_switched_out;

/// How many frames may be loaded in all, at the start of stays and when tasks are resumed.
const MAX_LOADED_FRAMES: u64 = 1 << 31;

impl Index<'_> {
    /// Settles all barriers, and returns whether that was within the limit.
    pub(super) fn resolve(&mut self, jobs: Vec<JobSummary>) -> bool {
        let least_times = self.least_times(&jobs);
        let mut summaries = self.number_stays(jobs);
        self.order_stays(&summaries);
        let mut stays_of_owner = vec![Vec::new(); self.owners.len()];
        for &stay in &self.order {
            stays_of_owner[self.stays[stay].owner as usize].push(stay);
        }
        let with_jobs =
            self.stays.iter().zip(&summaries).map(|(stay, summary)| (&self.jobs[stay.job as usize], summary));
        let holes = Holes::new(self.recording, with_jobs);
        let mut threads = self.thread_states();
        let mut played = vec![0; self.owners.len()];

        let has_sideband = self.recording.timeline().threads().next().is_some();
        let mut resolver = Resolver::new(&self.chains, self.catalog.id("[truncated]", ""), has_sideband);
        resolver.is_firmware = self.has_instructions && is_firmware(self.recording);
        for &number in &self.order {
            let Stay { owner, job, is_selected, .. } = self.stays[number];
            let owner = owner as usize;
            let (earlier, [_, later @ ..]) = stays_of_owner[owner].split_at(played[owner]) else { continue };
            played[owner] += 1;
            let summary = &summaries[number];
            let mut context = StayContext {
                pause: None,
                interruption: None,
                is_selected,
                least_time: least_times[job as usize],
            };
            if let Some(&previous) = earlier.last() {
                context.pause = self.pause_between(previous, number, &summaries);
                if self.has_hole_between(previous, number, &summaries, &holes) {
                    context.interruption = Some((Ending::Gap, Origin::Gap));
                } else if self.ran_outside_trace(previous, number, &summaries) {
                    context.interruption = Some((Ending::End, Origin::Start));
                }
            }
            let upcoming = Upcoming {
                barriers: &summary.barriers,
                opened: &summary.opened,
                later,
                stays: &summaries,
                pending: None,
            };
            let stay = &mut self.stays[number];
            stay.edits = resolver.recorder.tables.edits.len() as u32;
            std::mem::swap(&mut resolver.thread, &mut threads[owner]);
            stay.checkpoint = resolver.play(summary, &context, upcoming);
            stay.times = resolver.earliest_time..summary.end.time.max(summary.end.stamp).saturating_add(1);
            std::mem::swap(&mut resolver.thread, &mut threads[owner]);
            if resolver.loaded_frames > MAX_LOADED_FRAMES {
                self.order.clear();
                return false;
            }
            summaries[number].barriers = Vec::new();
            summaries[number].opened = Vec::new();
        }
        let has_truncated = resolver.has_truncated;
        self.task_functions = resolver.task_functions();
        self.tables = resolver.recorder.tables;
        if has_truncated {
            self.warn(format_args!(
                "a stack is over {MAX_DEPTH} frames deep, so its inner frames are left out and have no durations"
            ));
        }
        let times = summaries.iter().flat_map(|summary| [summary.begin.time, summary.end.time]);
        let first_time = least_times.iter().copied().min().unwrap_or(0);
        self.has_time = self.options.time && times.max().is_some_and(|last| last > first_time);
        self.has_cycles = self.options.time && summaries.iter().any(|summary| summary.end.cycles > 0);
        true
    }

    /// For each job, the time of steps that precede any stamp: the next one in the stream, or else the first of all.
    fn least_times(&self, summaries: &[JobSummary]) -> Vec<u64> {
        let first = summaries.iter().filter_map(|summary| summary.first_time).min().unwrap_or(0);
        let mut times = vec![first; summaries.len()];
        let mut next = HashMap::default();
        for (index, summary) in summaries.iter().enumerate().rev() {
            let time = next.entry(self.jobs[index].stream().index()).or_insert(first);
            *time = summary.first_time.unwrap_or(*time);
            times[index] = *time;
        }
        times
    }

    /// Finds the owner of each stay, and gives the summaries of all in one list.
    fn number_stays(&mut self, jobs: Vec<JobSummary>) -> Vec<StaySummary> {
        let (mut owners, mut names) = (HashMap::default(), HashMap::default());
        let mut summaries = Vec::new();
        self.summary = Summary::default();
        self.stays.clear();
        self.first_stays.clear();
        self.owners.clear();
        for (number, (job, summary)) in (0..).zip(self.jobs.iter().zip(jobs)) {
            self.first_stays.push(summaries.len());
            if self.recording.is_job_selected(job) {
                self.summary.merge(summary.summary);
            }
            let (stream, selection) = (job.stream(), self.recording.selection());
            // With no time, its steps have the stamp 0, which a selected time can hold.
            let is_selected = self.recording.is_selected(stream)
                && (selection.time.is_none() || summary.first_time.is_some());
            for stay in summary.stays {
                let thread = stay.thread;
                let is_of_stream = thread.is_none_or(|thread| thread.tid == 0);
                let owner =
                    *owners.entry((thread, is_of_stream.then_some(stream.index()))).or_insert_with(|| {
                        let name = owner_name(self.recording, thread, stream);
                        let namesake = *names.entry(name.clone()).or_insert(self.owners.len());
                        self.owners.push(Owner { thread, name, namesake });
                        self.owners.len() as u32 - 1
                    });
                self.stays.push(Stay {
                    job: number,
                    owner,
                    checkpoint: 0,
                    edits: 0,
                    is_selected: is_selected && selection.admits_thread(thread),
                    begin: stay.begin.time,
                    times: 0..0,
                    instructions: stay.begin.instructions..stay.end.instructions,
                });
                summaries.push(stay);
            }
        }
        self.first_stays.push(summaries.len());
        summaries
    }

    /// By time, or where there is none by the order of the recording. A stream's own order always holds.
    fn order_stays(&mut self, summaries: &[StaySummary]) {
        let mut latest = vec![0; self.recording.streams().len()];
        let mut keys = Vec::new();
        for (stay, summary) in self.stays.iter().zip(summaries) {
            let job = &self.jobs[stay.job as usize];
            let time = match summary.begin.time {
                0 => job.fragment().rank.unwrap_or(0),
                time => time,
            };
            let latest = &mut latest[job.stream().index()];
            *latest = time.max(*latest);
            keys.push(*latest);
        }
        self.order = (0..keys.len()).collect();
        self.order.sort_by_key(|&stay| keys[stay]);
    }

    fn thread_states(&self) -> Vec<ThreadState> {
        let mut execs: HashMap<Thread, Vec<u64>> = HashMap::default();
        for notice in self.recording.timeline().notices().iter().rev() {
            if let (NoticeKind::Exec, Some(thread), 1..) = (notice.kind(), notice.thread(), notice.time()) {
                execs.entry(thread).or_default().push(notice.time());
            }
        }
        let state = |(number, owner): (u64, &Owner)| {
            let process = owner.thread.filter(|thread| thread.tid != 0);
            ThreadState {
                space: process.map_or(1 << 32 | number, |thread| thread.pid.into()),
                execs: process.and_then(|thread| execs.remove(&thread)).unwrap_or_default(),
                ..ThreadState::default()
            }
        };
        (0..).zip(&self.owners).map(state).collect()
    }

    fn stream_of(&self, stay: usize) -> &Stream {
        self.jobs[self.stays[stay].job as usize].stream()
    }

    /// Why time passes between two stays of a thread, unless flow runs straight on.
    fn pause_between(&self, earlier: usize, later: usize, summaries: &[StaySummary]) -> Option<Untraced> {
        let stream = self.stream_of(later);
        if earlier + 1 != later || self.stream_of(earlier).index() != stream.index() {
            return Some(Untraced::SwitchedOut);
        }
        let [earlier_job, later_job] = [earlier, later].map(|stay| &self.jobs[self.stays[stay].job as usize]);
        let is_unbroken = std::ptr::eq(earlier_job, later_job) || later_job.follows(earlier_job);
        let reason = summaries[earlier].stop.or((!is_unbroken).then_some(Untraced::Paused))?;
        let times = summaries[earlier].end.time..summaries[later].begin.time;
        Some(if was_switched_out(self.recording, stream, times) == Some(true) {
            Untraced::SwitchedOut
        } else {
            reason
        })
    }

    /// Whether a thread ran on a CPU before its trace began or after that ended, between two stays. A recorder of whole
    /// CPUs starts and stops them one by one.
    fn ran_outside_trace(&self, earlier: usize, later: usize, summaries: &[StaySummary]) -> bool {
        let [earlier_job, later_job] = [earlier, later].map(|stay| self.stays[stay].job as usize);
        let is_whole_cpu =
            |job: usize| self.jobs[job].stream().is_cpu_wide() && self.jobs[job].stream().traces_kernel();
        let is_first = self.first_stays[later_job] == later && self.jobs[later_job].offsets().start == 0;
        let is_last = self.first_stays[earlier_job + 1] == earlier + 1
            && self.jobs[earlier_job].offsets().end == self.stream_of(earlier).size()
            && summaries[earlier].stop.is_some();
        is_first && is_whole_cpu(later_job) || is_last && is_whole_cpu(earlier_job)
    }

    /// Whether a thread may have run unseen between two of its stays.
    fn has_hole_between(
        &self,
        earlier: usize,
        later: usize,
        summaries: &[StaySummary],
        holes: &Holes,
    ) -> bool {
        let [earlier_job, later_job] = [earlier, later].map(|stay| &self.jobs[self.stays[stay].job as usize]);
        let is_same_stream = earlier_job.stream().index() == later_job.stream().index();
        let times = summaries[earlier].end.time..summaries[later].begin.time;
        let has_schedule = was_switched_out(self.recording, later_job.stream(), times.clone()).is_some();
        match summaries[later].thread {
            // The idle threads of all CPUs have one id.
            Some(thread) if has_schedule && thread.tid != 0 => holes.hide(thread.tid, times.start, times.end),
            _ => is_same_stream && is_hole_between(earlier_job, later_job),
        }
    }
}

fn owner_name(recording: &Recording, thread: Option<Thread>, stream: &Stream) -> Option<Arc<str>> {
    let name = match thread {
        Some(thread) => recording.timeline().thread(thread.tid, u64::MAX - 1).and_then(|known| known.name),
        None => (recording.streams().len() > 1).then(|| stream.name()),
    };
    name.map(|name| printable(name).into())
}
