//! Every conditional branch that has a source line, whether or not it ran.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use unspool_flow::{BranchKind, Effect, Isa};

use super::BranchCoverage;
use crate::{ExecutedBinary, Exit};

/// A conditional branch instruction.
#[derive(Clone, Copy, Default)]
pub(super) struct Branch {
    pub(super) address: u64,
    /// 0 if only the trace shows that there is one.
    pub(super) len: u8,
    pub(super) target: Option<u64>,
    pub(super) counts: BranchCoverage,
}

/// In the order of their addresses. `starts` are the positions of the rows of the line tables.
pub(super) fn count(executed: &ExecutedBinary, starts: Vec<u64>) -> Vec<Branch> {
    let mut branches = find(executed, starts);
    let mut others = BTreeMap::new();
    for (block, times) in executed.blocks.iter().filter(|(block, _)| block.is_conditional) {
        let address = block.last;
        let branch = match branches.binary_search_by_key(&address, |branch| branch.address) {
            Ok(index) => &mut branches[index].counts,
            Err(_) => &mut others.entry(address).or_insert(Branch { address, ..Branch::default() }).counts,
        };
        match block.exit {
            Exit::FellThrough => branch.fell_through += times,
            Exit::Taken(..) => branch.taken += times,
            Exit::Unknown => {}
        }
    }
    branches.extend(others.into_values());
    branches.sort_unstable_by_key(|branch| branch.address);
    branches
}

/// The addresses that are yet to be decoded.
struct Starts {
    /// Those of the rows, the lowest last. They are too many for a tree.
    rows: Vec<u64>,
    found: BTreeSet<u64>,
}

impl Starts {
    fn first(&self) -> Option<u64> {
        self.rows.last().into_iter().chain(self.found.first()).min().copied()
    }

    fn pop_first(&mut self) -> Option<u64> {
        let first = self.first()?;
        while self.rows.pop_if(|&mut start| start == first).is_some() {}
        self.found.remove(&first);
        Some(first)
    }
}

/// Walks on from each row and from each target ahead, as far as flow can fall, and so passes over data in the code.
fn find(executed: &ExecutedBinary, mut rows: Vec<u64>) -> Vec<Branch> {
    let isas: BTreeMap<_, _> = executed.blocks.keys().map(|block| (block.start, block.isa)).collect();
    rows.iter_mut().for_each(|start| *start = executed.address_of(*start));
    rows.sort_unstable_by_key(|&start| Reverse(start));
    let mut starts = Starts { rows, found: BTreeSet::new() };
    let (mut found, mut predicated) = (Vec::new(), 0u8);
    while let Some(address) = starts.pop_first() {
        let position = executed.position_of(address);
        let has_line = executed.binary.source_line(position).is_some();
        let isa = isa_at(executed, &isas, address).filter(|_| has_line);
        let decode = |isa| unspool_isa::decode(executed.binary.bytes_at(position), address, isa).ok();
        let Some(instruction) = isa.and_then(decode) else { continue };
        let is_predicated = predicated > 0;
        predicated = instruction.predicates.max(predicated.saturating_sub(1));

        let mut falls_through = true;
        if let Effect::Branch { kind, conditional, target } = instruction.effect {
            let conditional = conditional || is_predicated;
            if conditional {
                found.push(Branch { address, len: instruction.len, target, ..Branch::default() });
            }
            starts.found.extend(target.filter(|&target| kind == BranchKind::Jump && target > address));
            falls_through = conditional || !matches!(kind, BranchKind::Jump | BranchKind::Return);
        }
        // A start within the instruction shows that this was data after all.
        let next = address.checked_add(instruction.len.into());
        let next = next.filter(|&next| falls_through && starts.first().is_none_or(|first| first >= next));
        starts.found.extend(next);
    }
    found
}

/// A32 and T32 can mix in one file, whose function symbols tell them apart. Elsewhere the nearest code that ran does.
fn isa_at(executed: &ExecutedBinary, isas: &BTreeMap<u64, Isa>, address: u64) -> Option<Isa> {
    let (_, &nearest) = isas.range(..=address).next_back().or_else(|| isas.first_key_value())?;
    let symbol = || executed.binary.symbol(executed.position_of(address));
    Some(if matches!(nearest, Isa::A32 | Isa::T32) {
        symbol().and_then(|it| it.isa).unwrap_or(nearest)
    } else {
        nearest
    })
}
