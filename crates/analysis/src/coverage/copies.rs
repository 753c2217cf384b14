//! Adding up the branches of a function that several binaries have, or that one has several times.
//!
//! A compiler may invert, reorder, duplicate or drop branches, so a line and an index do not identify one. Copies add
//! up only if they have the same name and the same branches. Any others stay apart, which can show a way as not taken
//! in one copy, but never as taken when it was not.

use std::sync::Arc;

use foldhash::HashMap;

use super::branches::Branch;
use super::{BranchCoverage, Coverage};
use crate::ExecutedBinary;
use unspool_symbols::SourceLine;

/// What the copies of a function have in common. There is one for each function of a binary, so it is kept small.
#[derive(Default, PartialEq, Eq, Hash)]
struct Shape<'a> {
    name: Option<&'a str>,
    /// For each branch: its own line, and those to which it falls through and to which it is taken.
    lines: Vec<[Line; 3]>,
    /// For each branch whose lines do not tell its ways apart: its offset in the function, its length, and its bytes,
    /// which hold the condition.
    code: Vec<u8>,
}

/// The number of a file in [`Copies::files`], and a line of it.
type Line = (u32, u32);

const NO_LINE: Line = (u32::MAX, 0);

#[derive(Default)]
pub(super) struct Copies<'a> {
    /// For each function so far, the index of each of its branches among those of that branch's line.
    indices: HashMap<Shape<'a>, Box<[u32]>>,
    files: HashMap<Arc<str>, u32>,
}

impl<'a> Copies<'a> {
    /// `branches` are in the order of their addresses.
    pub(super) fn add(&mut self, executed: &'a ExecutedBinary, branches: &[Branch], coverage: &mut Coverage) {
        let symbol_of = |branch: &Branch| executed.binary.symbol(executed.position_of(branch.address));
        let start_of = |branch: &Branch| symbol_of(branch).map(|symbol| symbol.start);
        for function in branches.chunk_by(|a, b| start_of(a) == start_of(b)) {
            let name = symbol_of(&function[0]).map(|symbol| symbol.linkage_name);
            let (mut shape, start) =
                (Shape { name, ..Shape::default() }, start_of(&function[0]).unwrap_or(0));
            let counts: Vec<_> = (function.iter())
                .filter_map(|branch| {
                    Some((self.describe(executed, start, branch, &mut shape)?, branch.counts))
                })
                .collect();
            shape.lines.shrink_to_fit();
            shape.code.shrink_to_fit();
            self.add_function(shape, &counts, coverage);
        }
    }

    fn add_function(
        &mut self,
        shape: Shape<'a>,
        counts: &[(SourceLine, BranchCoverage)],
        coverage: &mut Coverage,
    ) {
        let known = self.indices.get(&shape);
        let mut indices = Vec::new();
        for (number, (source, counts)) in counts.iter().enumerate() {
            // Most lines have one branch.
            let of_line = coverage.file(&source.file).branches.entry(source.line);
            let of_line = of_line.or_insert_with(|| Vec::with_capacity(1));
            if let Some(known) = known {
                let sum = &mut of_line[known[number] as usize];
                sum.fell_through += counts.fell_through;
                sum.taken += counts.taken;
            } else {
                indices.push(of_line.len() as u32);
                of_line.push(*counts);
            }
        }
        self.indices.entry(shape).or_insert(indices.into());
    }

    /// Adds a branch to the shape of its function, which is at the position `start`. Gives its line, and leaves out
    /// one that has none.
    fn describe(
        &mut self,
        executed: &ExecutedBinary,
        start: u64,
        branch: &Branch,
        shape: &mut Shape<'a>,
    ) -> Option<SourceLine> {
        let line_at = |address: u64| executed.binary.source_line(executed.position_of(address));
        let source = line_at(branch.address)?;
        let fallen = line_at(branch.address.wrapping_add(branch.len.into()));
        let taken = branch.target.and_then(line_at);
        if fallen.is_none() || taken.is_none() || fallen == taken {
            let position = executed.position_of(branch.address);
            shape.code.extend(position.wrapping_sub(start).to_le_bytes());
            shape.code.push(branch.len);
            shape.code.extend(executed.binary.bytes_at(position).iter().take(branch.len.into()));
        }
        shape.lines.push(
            [Some(source.clone()), fallen, taken].map(|line| line.map_or(NO_LINE, |it| self.number(it))),
        );
        Some(source)
    }

    fn number(&mut self, source: SourceLine) -> Line {
        let next = self.files.len() as u32;
        (*self.files.entry(source.file).or_insert(next), source.line)
    }
}
