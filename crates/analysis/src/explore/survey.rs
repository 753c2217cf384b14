//! The one pass over all jobs, which makes the overview of each and finds what the backdrop needs.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;

use super::axis::{Axis, Point, is_wait};
use super::bins::{Longest, PackedRows, Rows, Work};
use super::painter::{Painter, Sheet};
use crate::stacks::{Ending, Excerpt, Frame, Mark, NodeId, Observer, Resumed, Span, Track, Untraced};

/// The bins of all overviews together, which take 48 bytes each; and the most and the fewest for one job.
const ALL_BINS: usize = 4 << 20;
const JOB_BINS: RangeInclusive<usize> = 64..=4096;
/// From afar, cells are two to the power of this times as wide.
const DISTANT_SHIFT: u32 = 5;

/// What begins and ends in one job, with cells as narrow as its share of the memory allows.
#[derive(Debug)]
pub(super) struct Overview {
    pub(super) job: usize,
    pub(super) span: RangeInclusive<u64>,
    pub(super) things: PackedRows<Longest>,
    /// The same in fewer bins, which spares a view of thousands of jobs most of its merging.
    pub(super) distant: PackedRows<Longest>,
    pub(super) ipc: PackedRows<Work>,
}

impl Overview {
    pub(super) fn shift(&self) -> u32 {
        self.things.shift.max(self.ipc.shift)
    }
}

/// A slice in which a track runs some instructions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slice {
    pub(super) job: usize,
    /// How many instructions of the job come before it.
    pub(super) in_job: u64,
    pub(super) start: Point,
    pub(super) end: Point,
    /// Where the slice before must have ended, if the track has stayed on its CPU since.
    pub(super) joins: Option<u64>,
}

#[derive(Default)]
pub(super) struct TrackFindings {
    pub(super) owner: usize,
    pub(super) task: Option<usize>,
    pub(super) depth: usize,
    pub(super) cycles: u64,
    pub(super) slices: Vec<Slice>,
    /// The frames that are open at the start or the end of a slice, each with its depth.
    pub(super) frames: Vec<(NodeId, usize)>,
    pub(super) waits: Vec<([Point; 2], Untraced)>,
    pub(super) gaps: Vec<(Point, &'static str)>,
}

/// Gives the overviews in the order of their jobs, and the rest by track.
pub(super) fn survey(excerpt: &Excerpt<'_, '_>, axis: Axis) -> (Vec<Overview>, Vec<TrackFindings>) {
    let most = (ALL_BINS / excerpt.jobs.len().max(1)).clamp(*JOB_BINS.start(), *JOB_BINS.end());
    let is_noted: Vec<_> = (0..excerpt.index.node_count()).map(|_| AtomicBool::new(false)).collect();
    let new_surveyor = || Surveyor {
        painter: Painter::new(
            Sheet { things: Rows::at_most(most), ipc: Rows::at_most(most / 4) },
            axis,
            excerpt.index.has_cycles && axis.has_instructions,
            |_, point: Point| point.at,
        ),
        axis,
        is_noted: &is_noted,
        overviews: Vec::new(),
        tracks: HashMap::default(),
        slice: None,
        depth: 0,
    };
    let surveyors = excerpt.play_jobs(new_surveyor, Surveyor::end_job).unwrap_or_default();

    let (mut overviews, mut tracks) = (Vec::new(), Vec::<TrackFindings>::new());
    for surveyor in surveyors {
        overviews.extend(surveyor.overviews);
        for (number, more) in surveyor.tracks {
            tracks.resize_with(tracks.len().max(number + 1), TrackFindings::default);
            let track = &mut tracks[number];
            // A task can have run in several threads.
            let is_new = track.slices.is_empty() && track.frames.is_empty() && track.gaps.is_empty();
            track.owner = if is_new { more.owner } else { more.owner.min(track.owner) };
            track.task = more.task;
            track.depth = track.depth.max(more.depth);
            track.cycles = track.cycles.saturating_add(more.cycles);
            track.slices.extend(more.slices);
            track.frames.extend(more.frames);
            track.waits.extend(more.waits);
            track.gaps.extend(more.gaps);
        }
    }
    overviews.sort_unstable_by_key(|overview| overview.job);
    (overviews, tracks)
}

struct Surveyor<'a, P> {
    painter: Painter<P>,
    axis: Axis,
    /// By node: whether some thread has it among its frames.
    is_noted: &'a [AtomicBool],
    overviews: Vec<Overview>,
    tracks: HashMap<usize, TrackFindings>,
    /// The one that is open, and how deep its stack has been.
    slice: Option<Slice>,
    depth: usize,
}

impl<P> Surveyor<'_, P> {
    fn findings(&mut self, track: &Track<'_>) -> &mut TrackFindings {
        let new = || TrackFindings { owner: track.owner, task: track.task, ..TrackFindings::default() };
        let findings = self.tracks.entry(track.number).or_insert_with(new);
        findings.owner = findings.owner.min(track.owner);
        findings
    }

    fn note_frames(&mut self, track: &Track<'_>) {
        let is_noted = self.is_noted;
        let is_new =
            |node: NodeId| is_noted.get(node.index()).is_some_and(|it| !it.swap(true, Ordering::Relaxed));
        let nodes = track.frames.iter().enumerate().map(|(depth, frame)| (frame.node, depth));
        // Whoever has noted a frame notes its callers too.
        self.findings(track).frames.extend(nodes.rev().take_while(|&(node, _)| is_new(node)));
    }

    fn end_job(&mut self, job: usize) {
        let (things, ipc) = (self.painter.sheet.things.pack(), self.painter.sheet.ipc.pack());
        let ends = || things.ends().chain(ipc.ends());
        if let Some((start, end)) = ends().min().zip(ends().max()) {
            let distant = things.widened(DISTANT_SHIFT);
            self.overviews.push(Overview { job, span: start..=end, things, distant, ipc });
        }
    }
}

impl<P: Fn(usize, Point) -> u64> Observer for Surveyor<'_, P> {
    fn open(&mut self, track: &Track<'_>) {
        self.painter.open(track);
        self.note_frames(track);
        let Resumed { job, in_job, at } = track.resumed;
        let start = self.axis.now(track);
        let joins = Some(if self.axis.is_time { track.now.time } else { start.at });
        let in_job = in_job + start.position.saturating_sub(self.axis.position(at));
        self.slice = Some(Slice { job, in_job, start, end: start, joins });
        self.depth = track.frames.len();
    }

    fn close(&mut self, track: &Track<'_>) {
        self.painter.close(track);
        self.note_frames(track);
        let (end, depth) = (self.axis.now(track), self.depth);
        let slice = self.slice.take().filter(|slice| slice.start.position < end.position);
        let findings = self.findings(track);
        findings.depth = findings.depth.max(depth);
        findings.cycles = findings.cycles.saturating_add((track.now - track.resumed.at).cycles);
        findings.slices.extend(slice.map(|slice| Slice { end, ..slice }));
    }

    #[inline]
    fn enter(&mut self, track: &Track<'_>, frame: &Frame) {
        self.painter.enter(track, frame);
        self.depth = self.depth.max(track.frames.len() + 1);
    }

    #[inline]
    fn leave(&mut self, track: &Track<'_>, frame: &Frame, ending: Ending) {
        self.painter.leave(track, frame, ending);
    }

    fn detach(&mut self, track: &Track<'_>) {
        self.painter.detach(track);
    }

    fn untraced(&mut self, track: &Track<'_>, span: &Span) {
        self.painter.untraced(track, span);
        if is_wait(track, span) {
            self.findings(track).waits.push((Axis::ends(track, span), span.reason));
            if let (Some(slice), Untraced::SwitchedOut | Untraced::Parked) = (&mut self.slice, span.reason) {
                slice.joins = None;
            }
        }
    }

    fn mark(&mut self, track: &Track<'_>, mark: Mark) {
        self.painter.mark(track, mark);
        if let Mark::Gap(cause) = mark {
            let now = self.axis.now(track);
            self.findings(track).gaps.push((now, cause));
        }
    }

    fn interrupt(&mut self, track: &Track<'_>) {
        self.painter.interrupt(track);
    }
}
