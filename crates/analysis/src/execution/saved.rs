//! An execution in a [`Sum`](crate::Sum).

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use unspool_base::Error;
use unspool_flow::BranchKind;

use super::{ExecutedBinary, Execution, FileBlock, Identity};
use crate::sum::{Origin, Origins, Reopen, reopen_binaries};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SavedExecution {
    instructions: u64,
    /// In the order in which they first ran.
    binaries: Vec<(Identity, SavedBinary)>,
}

#[derive(Debug, Serialize, Deserialize)]
struct SavedBinary {
    name: String,
    origin: Origin,
    instructions: u64,
    bias: u64,
    blocks: HashMap<FileBlock, u64>,
    counts: HashMap<u64, u64>,
    arrivals: HashMap<(u64, BranchKind), u64>,
}

impl SavedBinary {
    fn merge(&mut self, other: SavedBinary) {
        self.instructions = self.instructions.saturating_add(other.instructions);
        self.bias = self.bias.min(other.bias);
        add(&mut self.blocks, other.blocks);
        add(&mut self.counts, other.counts);
        add(&mut self.arrivals, other.arrivals);
    }
}

fn add<K: Eq + Hash>(counts: &mut HashMap<K, u64>, other: HashMap<K, u64>) {
    for (key, more) in other {
        let count = counts.entry(key).or_default();
        *count = count.saturating_add(more);
    }
}

impl SavedExecution {
    pub(crate) fn of(execution: Execution, origins: &Origins) -> SavedExecution {
        let save = |ExecutedBinary { name, binary, instructions, bias, blocks, counts, arrivals }| {
            let origin = origins.find(&binary);
            (
                Identity::of(&binary),
                SavedBinary { name, origin, instructions, bias, blocks, counts, arrivals },
            )
        };
        let binaries = execution.binaries.into_iter().map(save).collect();
        SavedExecution { instructions: execution.instructions, binaries }
    }

    pub(crate) fn merge(&mut self, other: SavedExecution) {
        self.instructions = self.instructions.saturating_add(other.instructions);
        for (identity, binary) in other.binaries {
            let is_same = |(own_identity, own): &&mut (Identity, SavedBinary)| {
                *own_identity == identity || own.origin.is_same_module(&binary.origin)
            };
            match self.binaries.iter_mut().find(is_same) {
                Some((_, own)) => own.merge(binary),
                None => self.binaries.push((identity, binary)),
            }
        }
    }

    pub(crate) fn restore(self, reopen: Reopen<'_>) -> Result<Execution, Error> {
        let found = reopen_binaries(self.binaries.iter().map(|(_, binary)| &binary.origin), reopen)?;
        let (mut binaries, mut indices) = (Vec::new(), BTreeMap::new());
        for (identity, SavedBinary { name, origin, instructions, bias, blocks, counts, arrivals }) in
            self.binaries
        {
            indices.insert(identity, binaries.len());
            let binary = Arc::clone(&found[&origin]);
            binaries.push(ExecutedBinary { name, binary, instructions, bias, blocks, counts, arrivals });
        }
        Ok(Execution { binaries, indices, instructions: self.instructions })
    }
}
