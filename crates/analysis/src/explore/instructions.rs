//! Single instructions, each with its place on the axis.

use std::ops::Range;

use unspool_flow::Cache;

use super::Explorer;
use super::axis::{Axis, Point, Subdivision, is_wait};
use super::survey::Slice;
use crate::place::CodePlace;
use crate::stacks::{Ending, Frame, Observer, Span, Track, Watch};

/// A part of the axis with more slices of a track than this is not looked through for instructions.
const MAX_SLICES: usize = 8;
/// Those of the fraction of a unit of time.
const BITS: u32 = 20;

/// One run of an instruction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RanInstruction {
    /// How many instructions of its track came before.
    pub position: u64,
    /// That of the frame that it ran in.
    pub depth: usize,
    /// About where it lies on the axis: its even share of what lies between the calls and returns around it.
    pub span: Range<f64>,
    /// Where it is in the code.
    pub place: CodePlace,
    /// Its disassembly, at its [shown address](CodePlace::shown_address).
    pub text: String,
}

/// Instructions that ran in one frame, with nothing between them.
#[derive(Clone)]
pub(super) struct Own {
    pub(super) positions: Range<u64>,
    pub(super) job: usize,
    depth: usize,
    /// Gives a number in the job, if it is added to a position.
    offset: u64,
    /// The points around them.
    between: [Point; 2],
}

impl Own {
    /// The `wanted` ones of those between two points of a slice.
    pub(super) fn new(slice: &Slice, between: [Point; 2], depth: usize, wanted: Range<u64>) -> Own {
        let start = between[0].position.max(slice.start.position).max(wanted.start);
        let end = between[1].position.min(slice.end.position).min(wanted.end);
        let offset = slice.in_job.wrapping_sub(slice.start.position);
        Own { positions: start..end, job: slice.job, depth, offset, between }
    }

    pub(super) fn in_job(&self) -> Range<u64> {
        self.positions.start.wrapping_add(self.offset)..self.positions.end.wrapping_add(self.offset)
    }
}

impl Explorer<'_> {
    /// The instructions that a track ran in a part of the axis, in order; or none, if they are more than `most`.
    pub fn instructions(
        &self,
        track: usize,
        span: Range<f64>,
        most: u64,
        watch: Watch<'_>,
    ) -> Option<Vec<RanInstruction>> {
        let [first, last] = [span.start, span.end].map(|place| self.origin.saturating_add(place as u64));
        let slices = self.slices_of(track, 0..u64::MAX);
        let slices = &slices[slices.partition_point(|slice| slice.end.at < first)..];
        let slices = &slices[..slices.partition_point(|slice| slice.start.at <= last)];
        let (mut found, are_wanted) = (Vec::new(), self.has_instructions() && slices.len() <= MAX_SLICES);
        for of_job in slices.chunk_by(|one, next| one.job == next.job).filter(|_| are_wanted) {
            let new_cutter =
                || Cutter { axis: self.axis, track, units: (first, last), since: None, pieces: Vec::new() };
            let pieces = self.excerpt(vec![of_job[0].job], watch).play(new_cutter)?.pop()?.pieces;
            let placer =
                self.placer(track, of_job[0].job, pieces.iter().map(|&(between, _)| between), watch)?;
            for &(between, depth) in &pieces {
                let Some(slice) = of_job.iter().find(|slice| between[0].position < slice.end.position) else {
                    continue;
                };
                let (start, each) = placer(between);
                let position = |share: f64| between[0].position.saturating_add(share as u64);
                let wanted =
                    position((span.start - start) / each)..position(((span.end - start) / each).ceil());
                found.extend(
                    Some(Own::new(slice, between, depth, wanted)).filter(|own| !own.positions.is_empty()),
                );
            }
        }
        if found.iter().map(|own| own.positions.end - own.positions.start).sum::<u64>() > most {
            found.clear();
        }
        self.disassemble(track, &found, watch)
    }

    /// `pieces` are in order.
    pub(super) fn disassemble(
        &self,
        track: usize,
        pieces: &[Own],
        watch: Watch<'_>,
    ) -> Option<Vec<RanInstruction>> {
        let (recording, mut cache, mut found) = (self.index.recording, Cache::new(), Vec::new());
        for of_job in pieces.chunk_by(|one, next| one.job == next.job) {
            let placer = &self.placer(track, of_job[0].job, of_job.iter().map(|own| own.between), watch)?;
            let mut runs =
                of_job.iter().flat_map(|own| own.positions.clone().map(move |position| (own, position)));
            let ranges: Vec<_> = of_job.iter().map(Own::in_job).collect();
            self.for_each_block(of_job[0].job, &ranges, &mut cache, |block, part| {
                let bounds = block.addresses().zip(block.addresses().skip(1).chain([block.end()]));
                for ((address, end), (own, position)) in bounds.take(part.end).skip(part.start).zip(&mut runs)
                {
                    let (code, size) = (block.code(), end.wrapping_sub(address) as usize);
                    let place = CodePlace::new(recording, code, address);
                    let text =
                        recording.disassemble_at(code, block.isa(), address, size, place.shown_address());
                    let (start, each) = placer(own.between);
                    let start = start + each * (position - own.between[0].position) as f64;
                    found.push(RanInstruction {
                        position,
                        depth: own.depth,
                        span: start..start + each,
                        place,
                        text,
                    });
                }
            });
        }
        Some(found)
    }

    /// For any of these pairs of points in a job, it gives where the first lies in the finest picture, and the length of
    /// each instruction between the two.
    fn placer<I: Iterator<Item = [Point; 2]> + Clone>(
        &self,
        track: usize,
        job: usize,
        pairs: I,
        watch: Watch<'_>,
    ) -> Option<impl Fn([Point; 2]) -> (f64, f64) + use<I>> {
        let times = pairs.flatten().map(|point| point.at);
        let subdivision = match times.clone().min().zip(times.max()).filter(|_| self.axis.is_time) {
            Some((first, last)) => {
                self.excerpt(vec![job], watch).play(|| Subdivision::new(first..=last))?.pop()
            }
            None => None,
        };
        let origin = self.origin;
        Some(move |between: [Point; 2]| {
            let [start, end] = between.map(|point| {
                let fraction = subdivision.as_ref().map_or(0, |it| it.fraction(track, point, BITS));
                point.at.saturating_sub(origin) as f64 + fraction as f64 / f64::from(1 << BITS)
            });
            (start, (end - start).max(0.0) / (between[1].position - between[0].position) as f64)
        })
    }
}

/// Cuts what a track runs in some units of the axis wherever its innermost frame changes, or time is untraced.
struct Cutter {
    axis: Axis,
    track: usize,
    /// The first and the last.
    units: (u64, u64),
    since: Option<Point>,
    /// Each with the depth of its frame.
    pieces: Vec<([Point; 2], usize)>,
}

impl Cutter {
    /// The track has had so many frames until now.
    fn cut(&mut self, track: &Track<'_>, frames: usize) {
        let now = self.axis.now(track);
        if track.number == self.track
            && let Some(since) = self.since.replace(now)
            && since.position < now.position
            && (since.at <= self.units.1 && self.units.0 <= now.at)
        {
            self.pieces.push(([since, now], frames.saturating_sub(1)));
        }
    }
}

impl Observer for Cutter {
    fn open(&mut self, track: &Track<'_>) {
        self.since = Some(self.axis.now(track));
    }

    fn close(&mut self, track: &Track<'_>) {
        self.cut(track, track.frames.len());
    }

    fn enter(&mut self, track: &Track<'_>, _: &Frame) {
        self.cut(track, track.frames.len());
    }

    fn leave(&mut self, track: &Track<'_>, _: &Frame, _: Ending) {
        self.cut(track, track.frames.len() + 1);
    }

    fn untraced(&mut self, track: &Track<'_>, span: &Span) {
        if !is_wait(track, span) {
            self.cut(track, track.frames.len());
            self.since = Some(Axis::ends(track, span)[1]);
        }
    }
}
