//! What lies across slices or between them. There is no more of that than the index holds, so none of it is merged.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use super::axis::{Axis, Point};
use super::bins::RowKey;
use super::rows::{self, MAX_DEPTH};
use super::survey::{Slice, TrackFindings};
use crate::stacks::{Index, Positions, Untraced};

#[derive(Clone, Copy, Debug)]
pub(super) struct Thing {
    pub(super) ends: [Point; 2],
    pub(super) label: u32,
    pub(super) detail: u64,
}

#[derive(Debug, Default)]
pub(super) struct Backdrop {
    rows: BTreeMap<RowKey, Row>,
    /// Those of the gaps.
    pub(super) causes: Vec<&'static str>,
}

#[derive(Debug, Default)]
struct Row {
    /// In order of their starts.
    things: Vec<Thing>,
    /// For each, the latest end so far. Clocks differ, so those of a stream can overlap.
    reaches: Vec<u64>,
}

impl Backdrop {
    /// Adds a track, whose slices are in order. Without timing, this gives its frames their stamps.
    pub(super) fn add(&mut self, index: &mut Index<'_>, axis: Axis, number: usize, track: &TrackFindings) {
        for &(node, depth) in &track.frames {
            let Some((frame, (end, _))) = index.stack_of(node).next().zip(index.end_of(node)) else {
                continue;
            };
            let mut ends = [frame.start, end].map(|moment| axis.point(moment));
            if !axis.is_time {
                let stamps = stamps_of(&track.slices, ends[0].position..ends[1].position);
                (ends[0].at, ends[1].at) = (stamps.start, stamps.end);
                Positions::stamp_node(index, node, stamps);
            }
            if depth < MAX_DEPTH && !frame.is_thunk() && (axis.is_time || !track.slices.is_empty()) {
                self.push((number, rows::CALLS + depth), ends, frame.function, ends[0].position);
            }
        }
        for &(ends, reason) in &track.waits {
            self.push((number, rows::UNTRACED), ends, rows::label_of(reason), 0);
        }
        for &(point, cause) in &track.gaps {
            let known = self.causes.iter().position(|&known| known == cause).unwrap_or(self.causes.len());
            self.causes.extend((known == self.causes.len()).then_some(cause));
            self.push((number, rows::GAPS), [point; 2], known as u32, 0);
        }

        let stream = |slice: &Slice| index.jobs[slice.job].stream().index();
        for run in
            track.slices.chunk_by(|one, next| next.joins == Some(one.end.at) && stream(one) == stream(next))
        {
            let (ends, stream) = ([run[0].start, run[run.len() - 1].end], stream(&run[0]));
            self.push((number, rows::RUNS), ends, number as u32, stream as u64);
            self.push((stream, rows::STREAM), ends, number as u32, stream as u64);
        }
        // No time passes while others run, but the axis goes on.
        let reason =
            rows::label_of(if track.task.is_some() { Untraced::Parked } else { Untraced::SwitchedOut });
        for pair in track.slices.windows(2).filter(|pair| !axis.is_time && pair[0].end.at < pair[1].start.at)
        {
            if pair[0].end.position == pair[1].start.position {
                self.push((number, rows::UNTRACED), [pair[0].end, pair[1].start], reason, 0);
            }
        }
    }

    fn push(&mut self, key: RowKey, ends: [Point; 2], label: u32, detail: u64) {
        self.rows.entry(key).or_default().things.push(Thing { ends, label, detail });
    }

    /// All tracks have been added. Gives the part of the axis that they take.
    pub(super) fn finish(&mut self) -> Option<RangeInclusive<u64>> {
        for Row { things, reaches } in self.rows.values_mut() {
            things.sort_unstable_by_key(|thing| thing.ends);
            things.shrink_to_fit();
            let reach = |reach: &mut u64, thing: &Thing| {
                *reach = thing.ends[1].max(thing.ends[0]).at.max(*reach);
                Some(*reach)
            };
            *reaches = things.iter().scan(0, reach).collect();
        }
        let start = self.rows.values().map(|row| row.things[0].ends[0].at).min()?;
        Some(start..=self.rows.values().filter_map(|row| row.reaches.last().copied()).max()?)
    }

    /// The thing of a row that starts at this point.
    pub(super) fn find(&self, key: RowKey, start: Point) -> Option<&Thing> {
        let things = &self.rows.get(&key)?.things;
        things[..things.partition_point(|thing| thing.ends[0] <= start)]
            .last()
            .filter(|it| it.ends[0] == start)
    }

    /// Of each row, at least the things that touch `span`.
    pub(super) fn within(&self, span: Range<u64>) -> impl Iterator<Item = (RowKey, &[Thing])> {
        self.rows.iter().map(move |(&key, Row { things, reaches })| {
            let things = &things[reaches.partition_point(|&reach| reach < span.start)..];
            (key, &things[..things.partition_point(|thing| thing.ends[0].at < span.end)])
        })
    }
}

/// The stamps at which a track begins and ends some of its instructions.
fn stamps_of(slices: &[Slice], positions: Range<u64>) -> Range<u64> {
    let stamp = |slice: usize, position: u64| {
        slices.get(slice).or(slices.last()).map_or(0, |Slice { start, end, .. }| {
            start.at + (position.clamp(start.position, end.position) - start.position)
        })
    };
    let start = stamp(slices.partition_point(|slice| slice.end.position <= positions.start), positions.start);
    let end = stamp(slices.partition_point(|slice| slice.end.position < positions.end), positions.end);
    start..end.max(start)
}
