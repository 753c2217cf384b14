//! The first pass over some of the jobs, which another process can go on from.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use unspool_recording::{Job, Part, Recording, Summary};

use super::first_pass::{FirstPass, JobSummary, Sketched};
use super::{Index, MAX_SIZE, jobs_of, whole_processes};
use crate::functions::{Catalog, FunctionId};
use crate::stacks::StackOptions;
use crate::stacks::legs::{LegObserver, SKETCH_BYTES, STAND_IN, Sketch, SketchMark};
use crate::stacks::steps::{Action, Step};

/// The room for the sketches of all parts, which one process must hold.
const ALL_SKETCH_BYTES: usize = 1 << 30;

/// Holds ids of functions, which differ from process to process.
pub(crate) trait Renumber {
    fn renumber(&mut self, new_id: &impl Fn(FunctionId) -> FunctionId);
}

/// Some jobs in a row, whose observers put `A` aside.
#[derive(Serialize, Deserialize)]
pub(crate) struct JobsDraft<A> {
    keys: Vec<JobKey>,
    summaries: Vec<JobSummary>,
    sketches: Vec<Option<Sketch<A>>>,
    has_flow: bool,
}

/// A stream, a fragment of it, and the offsets in that.
type JobKey = (usize, usize, [u64; 2]);

fn key(job: &Job<'_>) -> JobKey {
    (job.stream().index(), job.fragment().index, [job.offsets().start, job.offsets().end])
}

impl<A> Default for JobsDraft<A> {
    fn default() -> JobsDraft<A> {
        JobsDraft { keys: Vec::new(), summaries: Vec::new(), sketches: Vec::new(), has_flow: false }
    }
}

impl<A: Renumber> JobsDraft<A> {
    /// Decodes a part of the jobs. It has none of them if they are past the index's limit, or if inlined frames are
    /// wanted, whose chains have ids of their own.
    pub(crate) fn new<O: LegObserver<Aside = A>>(
        recording: &Recording,
        catalog: &Arc<Catalog>,
        options: StackOptions,
        part: Part,
        new_observer: impl Fn() -> O + Sync,
    ) -> (JobsDraft<A>, Vec<O>, Summary) {
        let index =
            Index::unbuilt(recording, catalog, options, jobs_of(recording, &whole_processes(recording)));
        let jobs = &index.jobs[part.of(index.jobs.len())];
        let room = SKETCH_BYTES.min(part.of(ALL_SKETCH_BYTES).len());
        let first_pass = (!options.inlined).then(|| index.summarise(jobs, room, new_observer));
        let Some((mut summaries, Sketched { observers, sketches })) = first_pass.flatten() else {
            return Default::default();
        };
        let mut summary = Summary::default();
        let selected = summaries.iter_mut().zip(jobs).filter(|(_, job)| recording.is_job_selected(job));
        selected.for_each(|(job, _)| summary.merge(std::mem::take(&mut job.summary)));
        let keys = jobs.iter().map(key).collect();
        (JobsDraft { keys, summaries, sketches, has_flow: summary.has_flow }, observers, summary)
    }

    /// Adds the jobs that come next. Their functions have these `ids` here.
    pub(crate) fn append(&mut self, mut other: JobsDraft<A>, ids: &[FunctionId]) {
        other.renumber(&|id| if id == STAND_IN { id } else { ids[id as usize] });
        self.keys.append(&mut other.keys);
        self.summaries.append(&mut other.summaries);
        self.sketches.append(&mut other.sketches);
        self.has_flow |= other.has_flow;
    }

    /// The first pass, of which `observers` hold the rest. It is still due unless these are just the jobs of the
    /// recording, and within the limit.
    pub(crate) fn into_first_pass<O: LegObserver<Aside = A>>(
        mut self,
        recording: &Recording,
        observers: Vec<O>,
    ) -> FirstPass<O> {
        let stays = self.summaries.iter().flat_map(|job| &job.stays);
        let size: usize = stays.map(|stay| stay.barriers.len() + stay.opened.len()).sum();
        let is_whole = jobs_of(recording, &whole_processes(recording)).iter().map(key).eq(self.keys);
        if !is_whole || size > MAX_SIZE {
            return FirstPass::default();
        }
        self.summaries.iter_mut().for_each(|job| job.summary.has_flow = self.has_flow);
        FirstPass::Done(self.summaries, Sketched { observers, sketches: self.sketches })
    }
}

impl<A: Renumber> Renumber for JobsDraft<A> {
    fn renumber(&mut self, new_id: &impl Fn(FunctionId) -> FunctionId) {
        for stay in self.summaries.iter_mut().flat_map(|job| &mut job.stays) {
            stay.barriers.iter_mut().for_each(|barrier| barrier.step.renumber(new_id));
            for frame in &mut stay.opened {
                (frame.function, frame.region) = (new_id(frame.function), new_id(frame.region));
            }
        }
        for sketch in self.sketches.iter_mut().flatten() {
            sketch.aside.renumber(new_id);
            for mark in &mut sketch.marks {
                if let SketchMark::Barrier(step) = mark {
                    step.renumber(new_id);
                }
            }
        }
    }
}

impl Renumber for Step {
    fn renumber(&mut self, new_id: &impl Fn(FunctionId) -> FunctionId) {
        if let Action::Branch(_, target, _)
        | Action::Land(target, _)
        | Action::Suspend(target, _)
        | Action::Handle(target) = &mut self.action
        {
            (target.site.function, target.site.region) =
                (new_id(target.site.function), new_id(target.site.region));
        }
    }
}
