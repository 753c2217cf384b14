//! Puts what begins and ends within a slice into rows. The rest is in the [`Backdrop`](super::backdrop::Backdrop).

use super::axis::{Axis, Point, is_wait};
use super::bins::{Bin, Longest, Rows, Work};
use super::rows::{self, MAX_DEPTH};
use crate::stacks::{Ending, Frame, Mark, Observer, Span, Track};

/// The rows of a picture, or of the overview of a job.
pub(super) struct Sheet {
    pub(super) things: Rows<Longest>,
    pub(super) ipc: Rows<Work>,
}

pub(super) struct Painter<P> {
    pub(super) sheet: Sheet,
    axis: Axis,
    /// Gives the coordinate of a point of a track.
    place: P,
    has_cycles: bool,
    /// So many frames have been open since the slice began.
    floor: usize,
    /// Up to where the instructions and the cycles are in the row of IPC, and the cycles by then.
    measured: (Point, u64),
    /// The track and the instruction count of the last interrupt.
    interrupted: Option<(usize, u64)>,
}

impl<P: Fn(usize, Point) -> u64> Painter<P> {
    pub(super) fn new(sheet: Sheet, axis: Axis, has_cycles: bool, place: P) -> Painter<P> {
        Painter { sheet, axis, place, has_cycles, floor: 0, measured: Default::default(), interrupted: None }
    }

    #[inline(always)]
    fn add(&mut self, track: &Track<'_>, row: usize, ends: [Point; 2], label: u32, detail: u64) {
        let [start, end] = ends.map(|point| (self.place)(track.number, point));
        self.sheet.things.add((track.number, row), Bin::one(start..end, label, detail));
    }

    #[inline(always)]
    fn measure(&mut self, track: &Track<'_>) {
        let (since, cycles) = self.measured;
        if self.has_cycles && track.now.instructions > since.position {
            let now = self.axis.point(track.now);
            let work = Work {
                instructions: now.position - since.position,
                cycles: track.now.cycles.saturating_sub(cycles),
            };
            let [start, end] = [since, now].map(|point| (self.place)(track.number, point));
            self.sheet.ipc.add((track.number, 0), Bin::of(start..end, work));
            self.measured = (now, track.now.cycles);
        }
    }
}

impl<P: Fn(usize, Point) -> u64> Observer for Painter<P> {
    fn open(&mut self, track: &Track<'_>) {
        self.floor = track.frames.len();
        self.measured = (self.axis.now(track), track.now.cycles);
    }

    fn close(&mut self, track: &Track<'_>) {
        self.measure(track);
    }

    #[inline]
    fn enter(&mut self, track: &Track<'_>, _: &Frame) {
        self.measure(track);
    }

    #[inline]
    fn leave(&mut self, track: &Track<'_>, frame: &Frame, _: Ending) {
        self.measure(track);
        let depth = track.frames.len();
        if depth < self.floor {
            self.floor = depth;
        } else if depth < MAX_DEPTH && !frame.is_thunk() {
            let ends = [frame.start, track.now].map(|moment| self.axis.point(moment));
            self.add(track, rows::CALLS + depth, ends, frame.function, ends[0].position);
        }
    }

    fn detach(&mut self, _: &Track<'_>) {
        self.interrupted = None;
    }

    fn untraced(&mut self, track: &Track<'_>, span: &Span) {
        if !is_wait(track, span) {
            self.measure(track);
            let ends = Axis::ends(track, span);
            self.add(track, rows::UNTRACED, ends, rows::label_of(span.reason), 0);
            self.measured.0 = ends[1];
        }
    }

    fn mark(&mut self, track: &Track<'_>, mark: Mark) {
        if let Mark::Write(value) = mark {
            self.add(track, rows::WRITES, [self.axis.now(track); 2], 0, value);
        }
    }

    fn interrupt(&mut self, track: &Track<'_>) {
        let place = Some((track.number, track.now.instructions));
        if std::mem::replace(&mut self.interrupted, place) != place {
            self.add(track, rows::INTERRUPTS, [self.axis.now(track); 2], 0, 0);
        }
    }
}
