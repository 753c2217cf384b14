//! What decoding came across, in brief.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use unspool_base::Warning;
use unspool_flow::Gap;
use unspool_input::Stream;

use crate::Recording;

/// What decoding came across in the selected trace.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The bytes of trace that were decoded.
    pub trace_bytes: u64,
    /// Whether any instruction was. For call stacks and profiles, exception trace and PC samples count too.
    pub has_flow: bool,
    /// How many events there were.
    pub events: u64,
    /// The gaps, by cause and module, the costliest first.
    pub gaps: Vec<GapTotal>,
    /// The limits that an analysis came up against.
    pub warnings: Vec<Warning>,
    /// Those of `trace_bytes` that are of streams of instructions.
    pub(super) instruction_bytes: u64,
}

/// The gaps with one cause and remedy in one module.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GapTotal {
    /// The [`Module::index`](crate::Module::index) of the code where they began, if they depend on code.
    pub module: Option<usize>,
    /// How many there were.
    pub count: u64,
    /// How many bytes of trace they cost.
    pub trace_bytes: u64,
    /// The first of them.
    pub first: Gap,
    /// The [`Stream::index`] of that one.
    pub stream: usize,
    /// The likely reason on such hardware, and what to do about it.
    pub remedy: &'static str,
}

impl Summary {
    /// Adds that of another part of the same recording.
    pub fn merge(&mut self, other: Summary) {
        let mut sum = PartialSummary::default();
        let mut warnings = Vec::new();
        for part in [std::mem::take(self), other] {
            let Summary { trace_bytes, instruction_bytes, has_flow, events, .. } = part;
            sum.merge(PartialSummary {
                trace_bytes,
                instruction_bytes,
                has_flow,
                events,
                gaps: BTreeMap::new(),
            });
            part.gaps.into_iter().for_each(|total| sum.add(total));
            warnings.extend(part.warnings);
        }
        *self = Summary { warnings, ..sum.finish() };
    }

    /// How many gaps there were.
    pub fn gap_count(&self) -> u64 {
        self.gaps.iter().map(|total| total.count).sum()
    }
}

/// One thread's share of a [`Summary`].
#[derive(Default)]
pub(super) struct PartialSummary {
    trace_bytes: u64,
    instruction_bytes: u64,
    pub(super) has_flow: bool,
    pub(super) events: u64,
    gaps: BTreeMap<(&'static str, Option<usize>, &'static str), GapTotal>,
}

impl PartialSummary {
    pub(super) fn add_bytes(&mut self, stream: &Stream, bytes: u64) {
        self.trace_bytes += bytes;
        if !stream.trace_protocol().instruction_sets().is_empty() {
            self.instruction_bytes += bytes;
        }
    }

    pub(super) fn add_gap(&mut self, recording: &Recording, stream: &Stream, gap: &Gap) {
        let address = if gap.cause.depends_on_code() { gap.address } else { None };
        let module =
            address.and_then(|address| recording.locate(gap.code, address)).map(|at| at.module().index());
        self.add(GapTotal {
            module,
            count: 1,
            trace_bytes: gap.trace_bytes(),
            first: *gap,
            stream: stream.index(),
            remedy: stream.trace_protocol().remedy(gap.cause),
        });
    }

    fn add(&mut self, more: GapTotal) {
        let key = (more.first.cause.name(), more.module, more.remedy);
        let total = self.gaps.entry(key).or_insert(GapTotal { count: 0, trace_bytes: 0, ..more });
        total.count += more.count;
        total.trace_bytes += more.trace_bytes;
        if (more.stream, more.first.offset) < (total.stream, total.first.offset) {
            total.stream = more.stream;
            total.first = more.first;
        }
    }

    pub(super) fn merge(&mut self, other: PartialSummary) {
        self.trace_bytes += other.trace_bytes;
        self.instruction_bytes += other.instruction_bytes;
        self.has_flow |= other.has_flow;
        self.events += other.events;
        other.gaps.into_values().for_each(|total| self.add(total));
    }

    pub(super) fn finish(&self) -> Summary {
        let mut gaps: Vec<_> = self.gaps.values().cloned().collect();
        gaps.sort_by_key(|total| Reverse((total.trace_bytes, total.count)));
        Summary {
            trace_bytes: self.trace_bytes,
            instruction_bytes: self.instruction_bytes,
            has_flow: self.has_flow,
            events: self.events,
            gaps,
            warnings: Vec::new(),
        }
    }
}
