//! The frames at one depth of a track, from decoding one job.

use std::ops::Range;

use super::Explorer;
use super::axis::{Axis, Point};
use crate::stacks::{Ending, Frame, Index, Moment, Observer, Span, Track, Watch};

/// A frame with its true end, wherever that is.
#[derive(Clone, Copy)]
pub(super) struct WholeFrame {
    pub(super) frame: Frame,
    pub(super) end: Moment,
    pub(super) ending: Ending,
}

/// What a job has at one depth.
#[derive(Default)]
pub(super) struct Level {
    /// In order.
    pub(super) frames: Vec<WholeFrame>,
    /// The frames around the last of those, outermost first.
    pub(super) callers: Vec<Frame>,
    /// The points at which a frame just beneath begins and ends to be the innermost, in order.
    pub(super) points: Vec<Point>,
}

impl Explorer<'_> {
    /// Finds the frames that hold any of some instructions, or have none and lie among them.
    pub(super) fn level(
        &self,
        job: usize,
        (track, depth): (usize, usize),
        positions: Range<u64>,
        watch: Watch<'_>,
    ) -> Option<Level> {
        let new_finder = || Finder {
            index: &self.index,
            axis: self.axis,
            track,
            depth,
            positions: positions.clone(),
            level: Level::default(),
        };
        self.excerpt(vec![job], watch).play(new_finder)?.pop().map(|finder| finder.level)
    }
}

struct Finder<'a> {
    index: &'a Index<'a>,
    axis: Axis,
    track: usize,
    depth: usize,
    positions: Range<u64>,
    level: Level,
}

impl Finder<'_> {
    fn found(&mut self, track: &Track<'_>, found: WholeFrame) {
        let [start, end] = [found.frame.start, found.end].map(|moment| self.axis.position(moment));
        if start >= self.positions.end || end.max(start.saturating_add(1)) <= self.positions.start {
            return;
        }
        let Level { frames, callers, .. } = &mut self.level;
        frames.pop_if(|last| self.axis.position(last.frame.start) == start);
        frames.push(found);
        // A stack can be very deep, and only a search for one frame needs it.
        if self.positions.end - self.positions.start == 1 {
            *callers = track.frames[..self.depth].to_vec();
        }
    }

    /// The track has so many frames before or after this point.
    fn note(&mut self, track: &Track<'_>, counts: [usize; 2], point: Point) {
        if track.number == self.track && counts.contains(&self.depth) {
            self.level.points.push(point);
        }
    }
}

impl Observer for Finder<'_> {
    fn open(&mut self, track: &Track<'_>) {
        self.note(track, [track.frames.len(); 2], self.axis.now(track));
    }

    fn close(&mut self, track: &Track<'_>) {
        self.note(track, [track.frames.len(); 2], self.axis.now(track));
        if let Some(&frame) = track.frames.get(self.depth).filter(|_| track.number == self.track)
            && let Some((end, ending)) = self.index.end_of(frame.node)
        {
            self.found(track, WholeFrame { frame, end, ending });
        }
    }

    fn enter(&mut self, track: &Track<'_>, _: &Frame) {
        self.note(track, [track.frames.len(), track.frames.len() + 1], self.axis.now(track));
    }

    fn leave(&mut self, track: &Track<'_>, frame: &Frame, ending: Ending) {
        self.note(track, [track.frames.len(), track.frames.len() + 1], self.axis.now(track));
        if (track.number, track.frames.len()) == (self.track, self.depth) {
            // With no timing, a stack that ends as it is taken up is still at its checkpoint, which has no stamp.
            let indexed = self.index.end_of(frame.node).filter(|_| track.now.stamp == 0);
            let end = indexed.map_or(track.now, |(end, _)| end);
            self.found(track, WholeFrame { frame: *frame, end, ending });
        }
    }

    fn untraced(&mut self, track: &Track<'_>, span: &Span) {
        if !super::axis::is_wait(track, span) {
            Axis::ends(track, span)
                .into_iter()
                .for_each(|point| self.note(track, [track.frames.len(); 2], point));
        }
    }
}
