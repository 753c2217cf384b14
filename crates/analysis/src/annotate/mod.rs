//! The instructions of a function, each with what it cost.

mod choice;
mod listing;
mod loops;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use unspool_flow::BranchKind;
use unspool_recording::{Recording, Summary, TimeUnit};
use unspool_symbols::SourceLine;

use crate::block_costs::BlockCosts;
use crate::functions::{Catalog, Function, Namer, NoSuchFunction};
use crate::place::CodePlace;
use crate::stacks::Weight;

/// The code of some functions, with how often each instruction ran and what it cost.
///
/// ```
/// use unspool::analysis::Annotations;
/// use unspool::{Options, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let mut options = Options::default();
/// options.symfs = Some("samples/x86-64/symfs".into());
/// let recording = Recording::open("samples/x86-64/perf.data", &options)?;
///
/// let function = &Annotations::find(&recording, "find_item").functions?[0];
/// let call = function.instructions.iter().find(|it| it.text.ends_with("<rebuild_index>")).unwrap();
/// assert_eq!((function.instructions[0].own.instructions, call.own.instructions), (34, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Annotations {
    /// The functions that the pattern selects, the costliest first, or why there are none.
    pub functions: Result<Vec<AnnotatedFunction>, NoSuchFunction>,
    /// Whether the pattern names only inlined code, so that the functions are those which it is inlined into.
    pub is_inlined: bool,
    /// What times count, unless the trace has none.
    pub time_unit: Option<TimeUnit>,
    /// Whether the trace counts cycles.
    pub has_cycles: bool,
    /// The gaps, and how much was decoded.
    pub summary: Summary,
}

/// One function of [`Annotations`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AnnotatedFunction {
    /// The function.
    pub function: Function,
    /// What ran in it and in the code inlined into it, but not in what it called.
    pub own: Weight,
    /// All of them, in order of address, with cold parts last. Of code with no symbol, only those that ran.
    pub instructions: Vec<AnnotatedInstruction>,
    /// The lines that those came from, in order, beginning with the function's own file.
    pub lines: Vec<AnnotatedLine>,
    /// The loops that went round, in the order of their headers.
    pub loops: Vec<Loop>,
}

/// One instruction of an [`AnnotatedFunction`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AnnotatedInstruction {
    /// Where it is. If it ran at several addresses, this is the lowest.
    pub place: CodePlace,
    /// Its length in bytes.
    pub size: usize,
    /// Its disassembly, at its [shown address](CodePlace::shown_address).
    pub text: String,
    /// How often it ran, exactly; and its even share of the time and the cycles between the readings around it.
    pub own: Weight,
    /// How it went, if it is a branch that ran.
    pub branch: Option<BranchCounts>,
}

/// How a branch instruction went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BranchCounts {
    /// What it is for.
    pub kind: BranchKind,
    /// Whether it can fall through.
    pub is_conditional: bool,
    /// How often it was taken.
    pub taken: u64,
    /// How often it fell through. An outcome that the trace does not give is neither.
    pub not_taken: u64,
    /// For an indirect branch or a return: the targets that the trace gives, the most frequent first.
    pub targets: Vec<TargetCount>,
}

/// One target of an indirect branch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TargetCount {
    /// Where the branch led.
    pub place: CodePlace,
    /// How often.
    pub count: u64,
}

/// One source line of an [`AnnotatedFunction`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AnnotatedLine {
    /// The line.
    pub source: SourceLine,
    /// How often the busiest of its instructions ran.
    pub count: u64,
    /// The sum of its instructions.
    pub own: Weight,
}

/// A natural loop: one that is entered only at its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loop {
    /// The place of its header among [`AnnotatedFunction::instructions`].
    pub header: usize,
    /// How often that instruction ran.
    pub iterations: u64,
    /// How often the loop was entered, unless flow also came into it or left it unseen: by a gap, an exception, or the
    /// edge of the selection.
    pub entries: Option<u64>,
}

impl Loop {
    /// Its mean trip count: the iterations for each entry.
    pub fn trips(&self) -> Option<f64> {
        self.entries.map(|entries| self.iterations as f64 / entries as f64)
    }
}

impl Annotations {
    /// Decodes the selected trace, and annotates the functions that a pattern [selects](crate::select_functions). It is
    /// tried on the functions that ran, then on inlined ones, and then on the others of the binaries that ran.
    pub fn find(recording: &Recording, pattern: &str) -> Annotations {
        let costs = BlockCosts::measure(recording);
        let catalog = Catalog::default();
        let mut namer = Namer::new(recording, &catalog);
        let choice = choice::choose(recording, &catalog, &mut namer, &costs.blocks, pattern);
        let is_inlined = choice.as_ref().is_ok_and(|choice| choice.is_inlined);
        let functions = choice.map(|choice| {
            let annotate = |chosen: choice::Chosen<'_>| {
                let (instructions, jumps) = listing::list(recording, &mut namer, &chosen);
                AnnotatedFunction {
                    own: instructions.iter().fold(Weight::default(), |sum, it| sum + it.own),
                    lines: lines(&chosen.function, &instructions),
                    loops: loops::find(&instructions, &jumps),
                    function: chosen.function,
                    instructions,
                }
            };
            let mut functions: Vec<_> = choice.functions.into_iter().map(annotate).collect();
            functions
                .sort_by_cached_key(|it| (Reverse((it.own.time, it.own.instructions)), it.function.clone()));
            functions
        });
        let BlockCosts { time_unit, has_cycles, summary, .. } = costs;
        Annotations { functions, is_inlined, time_unit, has_cycles, summary }
    }
}

fn lines(function: &Function, instructions: &[AnnotatedInstruction]) -> Vec<AnnotatedLine> {
    let own_file = function.source().map(|source| source.file);
    let mut lines = BTreeMap::new();
    for instruction in instructions {
        let Some(source) = &instruction.place.source else { continue };
        let line = lines
            .entry((own_file.as_ref() != Some(&source.file), &source.file, source.line))
            .or_insert_with(|| AnnotatedLine { source: source.clone(), count: 0, own: Weight::default() });
        line.count = line.count.max(instruction.own.instructions);
        line.own += instruction.own;
    }
    lines.into_values().collect()
}
