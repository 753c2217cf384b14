//! What a call did itself, in order: its own instructions, and the calls that it made.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use unspool_flow::{Block, Cache};
use unspool_symbols::SourceLine;

use super::Explorer;
use super::frames::{Level, WholeFrame};
use super::instructions::{Own, RanInstruction};
use crate::slowest::SlowCall;
use crate::stacks::{Entrance, Watch};

/// Some of the steps of a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CallSteps {
    /// In order.
    pub steps: Vec<CallStep>,
    /// The instruction counts of the track that they cover. The call has others if it begins earlier or ends later.
    pub positions: Range<u64>,
}

/// One step through a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum CallStep {
    /// One of its own instructions.
    Instruction(RanInstruction),
    /// A frame within it, and how that began. [`SlowCall::function`] is a place among [`Explorer::functions`].
    Call(SlowCall, Entrance),
    /// Instructions that ran on a CPU that is not selected, by their counts.
    Unselected(Range<u64>),
}

/// A part of a call, with its instruction counts.
enum Piece {
    Own(Own),
    Call(WholeFrame),
    Unselected(Range<u64>),
}

impl Piece {
    fn positions(&self) -> Range<u64> {
        match self {
            Piece::Own(Own { positions, .. }) | Piece::Unselected(positions) => positions.clone(),
            Piece::Call(found) => found.frame.start.instructions..found.end.instructions,
        }
    }
}

fn instructions_of(call: &SlowCall) -> Range<u64> {
    call.start.instructions..call.end.instructions
}

/// Finds the pieces of a call, and keeps what it has decoded of the last job.
struct Walker<'e, 'a> {
    explorer: &'e Explorer<'a>,
    call: &'e SlowCall,
    watch: Watch<'e>,
    decoded: Option<(usize, Level)>,
}

impl Walker<'_, '_> {
    /// The piece that holds an instruction of the call. Only `wanted` of its own instructions are in that.
    fn piece(&mut self, position: u64, wanted: Range<u64>) -> Option<Piece> {
        let Walker { explorer, call, watch, .. } = *self;
        let slices = explorer.slices_of(call.track, instructions_of(call));
        let (earlier, later) = slices.split_at(slices.partition_point(|it| it.end.position <= position));
        let Some(slice) = later.first().filter(|slice| slice.start.position <= position) else {
            let start = earlier.last().map_or(call.start.instructions, |slice| slice.end.position);
            let end = later.first().map_or(call.end.instructions, |slice| slice.start.position);
            return Some(Piece::Unselected(start..end));
        };
        if self.decoded.as_ref().is_none_or(|(job, _)| *job != slice.job) {
            let level =
                explorer.level(slice.job, (call.track, call.depth + 1), instructions_of(call), watch)?;
            self.decoded = Some((slice.job, level));
        }
        let (_, Level { frames, points, .. }) = self.decoded.as_ref()?;
        let frame = frames.get(frames.partition_point(|frame| frame.end.instructions <= position));
        if let Some(&frame) = frame.filter(|found| found.frame.start.instructions <= position) {
            return Some(Piece::Call(frame));
        }
        let (before, after) = points.split_at(points.partition_point(|point| point.position <= position));
        let between = [*before.last().unwrap_or(&slice.start), *after.first().unwrap_or(&slice.end)];
        Some(Piece::Own(Own::new(slice, between, call.depth, wanted)))
    }
}

impl Explorer<'_> {
    /// The step of a call that holds an instruction count, and so many steps on either side of that.
    pub fn steps(&self, call: &SlowCall, position: u64, count: u64, watch: Watch<'_>) -> Option<CallSteps> {
        let Range { start: first, end: last } = instructions_of(call);
        let position = position.min(last.saturating_sub(1)).max(first);
        let mut walker = Walker { explorer: self, call, watch, decoded: None };
        let size = |piece: &Piece| match piece {
            Piece::Own(own) => own.positions.end - own.positions.start,
            _ => 1,
        };
        let mut pieces = std::collections::VecDeque::new();
        let (mut end, mut left) = (position, count.saturating_add(1));
        while end < last && left > 0 {
            let piece = walker.piece(end, end..last.min(end.saturating_add(left)))?;
            (end, left) = (piece.positions().end, left - size(&piece));
            pieces.push_back(piece);
        }
        let (mut start, mut left) = (pieces.front().map_or(position, |it| it.positions().start), count);
        while start > first && left > 0 {
            let piece = walker.piece(start - 1, first.max(start.saturating_sub(left))..start)?;
            (start, left) = (piece.positions().start, left - size(&piece));
            pieces.push_front(piece);
        }

        let own =
            pieces.iter().filter_map(|piece| if let Piece::Own(own) = piece { Some(own) } else { None });
        let mut instructions =
            self.disassemble(call.track, &Vec::from_iter(own.cloned()), watch)?.into_iter();
        let mut steps = Vec::new();
        for piece in &pieces {
            match piece {
                Piece::Own(_) => {
                    steps.extend(instructions.by_ref().take(size(piece) as usize).map(CallStep::Instruction))
                }
                Piece::Call(found) => {
                    let inner = self.slow_call(call.track, call.depth + 1, found)?;
                    steps.push(CallStep::Call(inner, found.frame.entrance));
                }
                Piece::Unselected(positions) => steps.push(CallStep::Unselected(positions.clone())),
            }
        }
        Some(CallSteps { steps, positions: start..end })
    }

    /// The lines of a call's own instructions, in order, each with how often the busiest of its instructions ran.
    pub fn lines(&self, call: &SlowCall, watch: Watch<'_>) -> Option<Vec<(SourceLine, u64)>> {
        let Range { start: first, end: last } = instructions_of(call);
        let mut walker = Walker { explorer: self, call, watch: &|_| true, decoded: None };
        let (mut cache, mut parts) = (Cache::new(), HashMap::<_, (Block, u64)>::default());
        let mut count = |job, ranges: &[Range<u64>]| {
            self.for_each_block(job, ranges, &mut cache, |block, part| {
                parts.entry((block.code(), block.start(), part)).or_insert((*block, 0)).1 += 1;
            });
        };
        let (mut position, mut job, mut ranges) = (first, 0, Vec::new());
        while position < last {
            let piece = walker.piece(position, position..last)?;
            position = piece.positions().end;
            let Piece::Own(own) = piece else { continue };
            if own.job != job && !ranges.is_empty() {
                watch((position - first) as f64 / (last - first) as f64).then_some(())?;
                count(job, &std::mem::take(&mut ranges));
            }
            job = own.job;
            ranges.push(own.in_job());
        }
        if !ranges.is_empty() {
            count(job, &ranges);
        }

        // One instruction can have run under several versions of its address space.
        let mut instructions = HashMap::default();
        for ((code, _, part), (block, times)) in parts {
            for address in block.addresses().take(part.end).skip(part.start) {
                let Some(at) = self.index.recording.locate(code, address) else { continue };
                instructions.entry((at.module().index(), at.position())).or_insert((at, 0)).1 += times;
            }
        }
        let mut lines = BTreeMap::new();
        for (source, times) in
            instructions.into_values().filter_map(|(at, times)| Some((at.source_line()?, times)))
        {
            let (_, most) = lines.entry((source.file.clone(), source.line)).or_insert((source, 0));
            *most = times.max(*most);
        }
        Some(lines.into_values().collect())
    }
}
