//! Whether the times and the cycles of several recordings can be added up.

use unspool_recording::{Summary, TimeUnit};

use crate::stacks::{Index, Weight};

/// What all recordings so far have in common, if any has had flow.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Timing(Option<Common>);

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
struct Common {
    unit: Option<TimeUnit>,
    has_cycles: bool,
}

impl Timing {
    pub(crate) fn of(index: &Index<'_>) -> Timing {
        Timing(Some(Common { unit: index.time_unit(), has_cycles: index.has_cycles }))
    }

    pub(crate) fn add(&mut self, index: &Index<'_>, summary: &Summary) {
        self.include(index.time_unit(), index.has_cycles, summary);
    }

    pub(crate) fn include(&mut self, unit: Option<TimeUnit>, has_cycles: bool, summary: &Summary) {
        self.merge(Timing(summary.has_flow.then_some(Common { unit, has_cycles })));
    }

    pub(crate) fn merge(&mut self, other: Timing) {
        if let Some(Common { unit, has_cycles }) = other.0 {
            let common = self.0.get_or_insert(Common { unit, has_cycles: true });
            common.unit.take_if(|common| Some(*common) != unit);
            common.has_cycles &= has_cycles;
        }
    }

    pub(crate) fn unit(self) -> Option<TimeUnit> {
        self.0?.unit
    }

    pub(crate) fn has_cycles(self) -> bool {
        self.0.is_some_and(|common| common.has_cycles)
    }

    /// Without what only some of the recordings count.
    pub(crate) fn usable(self, weight: Weight) -> Weight {
        Weight {
            instructions: weight.instructions,
            time: self.unit().map_or(0, |_| weight.time),
            cycles: if self.has_cycles() { weight.cycles } else { 0 },
        }
    }
}
