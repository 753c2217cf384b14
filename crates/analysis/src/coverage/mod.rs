//! Which lines, functions and branches of the source ran, and which did not.

mod branches;
mod copies;
mod lines;
mod moves;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use unspool_flow::BranchKind;

use self::copies::Copies;
use super::{ExecutedBinary, Exit};
use unspool_symbols::Symbol;

/// Source coverage, from the line tables of binaries that need no instrumentation.
///
/// ```
/// use unspool::analysis::Coverage;
///
/// # use unspool::{Options, Recording, analysis::Execution};
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// # let mut options = Options::default();
/// # options.symfs = Some("samples/x86-64/symfs".into());
/// # let recording = Recording::open("samples/x86-64/perf.data", &options)?;
/// let mut execution = Execution::new();
/// execution.add(&recording);
/// let coverage = Coverage::new(execution.binaries());
/// let (path, file) = coverage.files().next().unwrap();
/// let never_ran: Vec<u32> = file.lines.iter().filter(|(_, count)| **count == 0).map(|(line, _)| *line).collect();
/// assert_eq!((path, &never_ran[..]), ("./samples/requests.c", &[145, 146][..]));
/// assert_eq!(file.functions["serve_request"].calls, 40);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    files: BTreeMap<Arc<str>, FileCoverage>,
}

/// The coverage of one source file, summed over the binaries that it is part of.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileCoverage {
    /// How often each line that has code ran.
    pub lines: BTreeMap<u32, u64>,
    /// The functions that have a symbol, by its name, which is not demangled.
    pub functions: BTreeMap<String, FunctionCoverage>,
    /// The conditional branch instructions of each line, in the order of their addresses. Copies of a function that
    /// have the same branches add up.
    pub branches: BTreeMap<u32, Vec<BranchCoverage>>,
}

/// How often a function was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionCoverage {
    /// The line where its code starts.
    pub line: u32,
    /// Tail calls count. A loop back to its first instruction does not, nor does an inlined copy.
    pub calls: u64,
}

/// How often a conditional branch went each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BranchCoverage {
    /// On to the next instruction.
    pub fell_through: u64,
    /// To its target.
    pub taken: u64,
}

impl Coverage {
    /// Covers every source file of these binaries. One without line tables adds nothing.
    pub fn new<'a>(binaries: impl IntoIterator<Item = &'a ExecutedBinary>) -> Coverage {
        let mut coverage = Coverage::default();
        let mut copies = Copies::default();
        for executed in binaries {
            lines::add(executed, &mut coverage);
            executed.binary.release_pages();
            let mut starts: Vec<u64> = executed.binary.unsorted_line_rows().map(|row| row.start).collect();
            starts.sort_unstable();
            starts.dedup();
            coverage.add_functions(executed, &starts);
            copies.add(executed, &branches::count(executed, starts), &mut coverage);
            executed.binary.release_pages();
        }
        // Compilers attribute code to `<built-in>` and the like, which no report can show.
        coverage.files.retain(|path, _| {
            !path.rsplit('/').next().is_some_and(|name| name.starts_with('<') && name.ends_with('>'))
        });
        coverage
    }

    /// Each source file with the path that the compiler was given, in the order of those.
    pub fn files(&self) -> impl Iterator<Item = (&str, &FileCoverage)> {
        self.files.iter().map(|(path, file)| (&**path, file))
    }

    /// Keeps only the source files whose paths `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.files.retain(|path, _| keep(path));
    }

    fn file(&mut self, path: &Arc<str>) -> &mut FileCoverage {
        self.files.entry(Arc::clone(path)).or_default()
    }

    /// `starts` are the positions of the rows of its line tables, in order.
    fn add_functions(&mut self, executed: &ExecutedBinary, starts: &[u64]) {
        let first_start = |symbol: &Symbol<'_>| {
            let &start = starts.get(starts.partition_point(|&start| start < symbol.start))?;
            // The cold part of a function is entered by a jump from the rest.
            (start - symbol.start < symbol.size && !symbol.is_cold_part()).then_some(start)
        };
        let mut first_lines: HashMap<_, _> =
            executed.binary.symbols().filter_map(|symbol| Some((first_start(&symbol)?, None))).collect();
        for row in executed.binary.unsorted_line_rows() {
            if let Some(first) = first_lines.get_mut(&row.start) {
                first.get_or_insert(row.source);
            }
        }
        let loops = loops_to_entries(executed);
        for symbol in executed.binary.symbols() {
            let Some(Some(source)) = first_start(&symbol).and_then(|start| first_lines.get(&start)) else {
                continue;
            };
            let entry = executed.address_of(symbol.start);
            let function = self.file(&source.file).functions.entry(symbol.linkage_name.into());
            function.or_insert(FunctionCoverage { line: source.line, calls: 0 }).calls +=
                executed.count_at(entry).saturating_sub(loops.get(&entry).copied().unwrap_or(0));
        }
    }
}

/// How often each function jumped to its own first instruction.
fn loops_to_entries(executed: &ExecutedBinary) -> HashMap<u64, u64> {
    let mut loops = HashMap::default();
    for (block, times) in &executed.blocks {
        if let Exit::Taken(BranchKind::Jump, Some(to)) = block.exit
            && let Some(symbol) = executed.binary.symbol(executed.position_of(block.last))
            && executed.address_of(symbol.start) == to
        {
            *loops.entry(to).or_default() += times;
        }
    }
    loops
}
