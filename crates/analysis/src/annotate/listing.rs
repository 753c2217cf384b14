//! Lists the instructions of a function: those that ran from the trace, and the others from its code.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use unspool_flow::{Branch, BranchKind, CodeId, Effect, Instruction, Isa};
use unspool_recording::{Module, Recording};

use super::choice::{Chosen, CodeAt};
use super::loops::Jump;
use super::{AnnotatedInstruction, BranchCounts, TargetCount};
use crate::block_costs::{Cost, Rounding};
use crate::functions::{FunctionId, Namer};
use crate::place::CodePlace;

/// Further into a symbol than this, only what ran is listed. A label can reach over any amount of data.
const MAX_SYMBOL_BYTES: u64 = 1 << 20;

/// A module's index and a position in it, which are the same in every process.
type Position = (usize, u64);

struct Row {
    at: CodeAt,
    cost: Cost,
    branch: Option<BranchCounts>,
    /// Where its taken branches led: the lowest address of each place, and how often.
    targets: BTreeMap<Position, ((u64, CodeId), u64)>,
    is_indirect: bool,
}

struct Lister<'a, 'n> {
    recording: &'a Recording,
    namer: &'a mut Namer<'n>,
    region: FunctionId,
    /// By position and bytes, since a kernel patches its code.
    rows: BTreeMap<(Position, Vec<u8>), Row>,
    /// For each module, the first that is the same file.
    first_copies: BTreeMap<usize, usize>,
}

/// The instructions, and the jumps that were taken among them.
pub(super) fn list(
    recording: &Recording,
    namer: &mut Namer<'_>,
    chosen: &Chosen<'_>,
) -> (Vec<AnnotatedInstruction>, Vec<Jump>) {
    let mut lister = Lister {
        recording,
        namer,
        region: chosen.region,
        rows: BTreeMap::new(),
        first_copies: BTreeMap::new(),
    };
    for cost in &chosen.blocks {
        let block = &cost.block;
        let ends = block.addresses().skip(1).chain([block.end()]);
        for ((address, cost), end) in cost.instructions().zip(ends) {
            let at = CodeAt { code: block.code(), isa: block.isa(), address };
            let branch = block.branch().filter(|_| address == block.last());
            lister.add(at, end.wrapping_sub(address) as usize, cost, branch);
        }
    }
    // Last to first, so that each symbol is read where its first instruction ran.
    let mut parts: Vec<_> = lister.rows.values().rev().map(|row| row.at).chain(chosen.entry).collect();
    let mut swept = BTreeSet::new();
    while let Some(at) = parts.pop() {
        let Some(location) = recording.locate(at.code, at.address) else { continue };
        let Some(symbol) = location.names().and_then(|names| names.symbol(location.position())) else {
            continue;
        };
        if lister.holds(at) && swept.insert((lister.position(at.code, at.address).0, symbol.start)) {
            let start = CodeAt { address: at.address.wrapping_sub(symbol.offset), ..at };
            parts.extend(lister.sweep(start, symbol.size.min(MAX_SYMBOL_BYTES)));
        }
    }
    lister.finish()
}

fn elf_file(module: Module<'_>) -> Option<&Path> {
    module.binary().filter(|binary| !binary.segments().is_empty()).map(|binary| binary.path())
}

impl Lister<'_, '_> {
    fn holds(&mut self, at: CodeAt) -> bool {
        self.namer.site(at.code, at.address).function == self.region
    }

    fn position(&mut self, code: CodeId, address: u64) -> Position {
        let Some(at) = self.recording.locate(code, address) else { return (usize::MAX, address) };
        let module = at.module();
        let first = self.first_copies.entry(module.index()).or_insert_with(|| {
            let mut namesakes = self.recording.modules().filter(|other| other.name() == module.name());
            let file = elf_file(module);
            namesakes.find(|&other| file.is_some() && elf_file(other) == file).unwrap_or(module).index()
        });
        (*first, at.position())
    }

    fn add(&mut self, at: CodeAt, size: usize, cost: Cost, branch: Option<&Branch>) {
        if !self.holds(at) {
            return;
        }
        let mut bytes = vec![0; size.min(Instruction::MAX_LEN)];
        self.recording.read_code(at.code, at.address, &mut bytes);
        let target =
            branch.filter(|it| it.taken).and_then(|it| it.to).map(|to| (self.position(at.code, to), to));
        let new =
            Row { at, cost: Cost::default(), branch: None, targets: BTreeMap::new(), is_indirect: false };
        let position = self.position(at.code, at.address);
        let row = self.rows.entry((position, bytes)).or_insert(new);
        if (at.address, at.code) < (row.at.address, row.at.code) {
            row.at = at;
        }
        row.cost += cost;
        let Some(branch) = branch else { return };
        row.is_indirect = branch.indirect;
        let counts = row.branch.get_or_insert(BranchCounts {
            kind: branch.kind,
            is_conditional: false,
            taken: 0,
            not_taken: 0,
            targets: Vec::new(),
        });
        counts.is_conditional |= branch.conditional;
        match (branch.taken, branch.to) {
            (true, _) => counts.taken += cost.instructions,
            (false, Some(_)) => counts.not_taken += cost.instructions,
            (false, None) => {}
        }
        if let Some((position, to)) = target {
            let (lowest, count) = row.targets.entry(position).or_insert(((to, at.code), 0));
            *lowest = (to, at.code).min(*lowest);
            *count += cost.instructions;
        }
    }

    /// Adds what lies between the instructions that ran in `size` bytes. Returns where jumps lead out of those, as they
    /// do to a cold part.
    fn sweep(&mut self, start: CodeAt, size: u64) -> Vec<CodeAt> {
        let (module, first) = self.position(start.code, start.address);
        let (mut offset, mut exits) = (0, Vec::new());
        while offset < size {
            let at = CodeAt { address: start.address.wrapping_add(offset), ..start };
            let position = first.wrapping_add(offset);
            let next = self
                .rows
                .range(((module, position), Vec::new())..)
                .next()
                .filter(|(key, _)| key.0.0 == module);
            let next = next.map(|(((_, next), bytes), _)| (next - position, bytes.len()));
            let mut bytes = [0; Instruction::MAX_LEN];
            let read = self.recording.read_code(at.code, at.address, &mut bytes);
            let instruction = unspool_isa::decode(&bytes[..read], at.address, at.isa).ok();
            if let Some(Effect::Branch { kind: BranchKind::Jump, target: Some(address), .. }) =
                instruction.map(|it| it.effect)
                && address.wrapping_sub(start.address) >= size
            {
                exits.push(CodeAt { address, ..start });
            }
            offset += match next {
                Some((0, len)) => len.max(1) as u64,
                // A vmlinux has no code where the kernel patches it.
                _ if read == 0 => 1,
                _ => {
                    // What runs into an instruction that ran is data.
                    let room = next.map_or(u64::MAX, |(distance, _)| distance).min(size - offset);
                    let unit = if matches!(at.isa, Isa::A64 | Isa::A32 | Isa::T32) { read.min(2) } else { 1 };
                    let len = (instruction.map_or(unit, |it| it.len.into()) as u64).min(room);
                    self.add(at, len as usize, Cost::default(), None);
                    len
                }
            };
        }
        exits
    }

    fn finish(self) -> (Vec<AnnotatedInstruction>, Vec<Jump>) {
        let recording = self.recording;
        let mut rows: Vec<_> = self.rows.into_iter().collect();
        rows.sort_by_cached_key(|(_, row)| {
            let location = recording.locate(row.at.code, row.at.address);
            location.and_then(|at| at.names()?.symbol(at.position())).is_some_and(|it| it.is_cold_part())
        });
        let indices: BTreeMap<_, _> =
            rows.iter().enumerate().map(|(index, (key, _))| (key.0, index)).collect();
        let (mut rounding, mut instructions, mut jumps) = (Rounding::default(), Vec::new(), Vec::new());
        for (from, ((_, bytes), Row { at, cost, mut branch, targets, is_indirect })) in
            rows.into_iter().enumerate()
        {
            if branch.as_ref().is_some_and(|branch| branch.kind == BranchKind::Jump) {
                jumps.extend(
                    targets
                        .iter()
                        .filter_map(|(to, it)| Some(Jump { from, to: *indices.get(to)?, count: it.1 })),
                );
            }
            if let Some(branch) = branch.as_mut().filter(|_| is_indirect) {
                let target =
                    |((to, code), count)| TargetCount { place: CodePlace::new(recording, code, to), count };
                branch.targets = targets.into_values().map(target).collect();
                branch.targets.sort_by_key(|target| Reverse(target.count));
            }
            let place = CodePlace::new(recording, at.code, at.address);
            let text =
                recording.disassemble_at(at.code, at.isa, at.address, bytes.len(), place.shown_address());
            instructions.push(AnnotatedInstruction {
                place,
                size: bytes.len(),
                text,
                own: rounding.next(cost),
                branch,
            });
        }
        (instructions, jumps)
    }
}
