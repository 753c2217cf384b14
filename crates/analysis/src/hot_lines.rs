//! The cost of each source line.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use unspool_recording::{Location, Recording, Summary, TimeUnit};
use unspool_symbols::SourceLine;

use crate::block_costs::{BlockCosts, Cost, Rounding};
use crate::samples::{SLEEP, Samples};
use crate::stacks::Weight;
use crate::timing::Timing;

/// Parts of the paths at which compilers and package managers keep the sources of libraries.
const LIBRARY_PATHS: [&str; 12] = [
    "/usr/include/",
    "/usr/lib/",
    "/usr/local/include/",
    "/usr/local/go/",
    "/include/c++/",
    "/lib/gcc",
    "/lib/clang/",
    "/rustc/",
    "/rust/deps/",
    "/lib/rustlib/",
    "/.cargo/",
    "/go/pkg/mod/",
];

/// What each source line cost, summed over any number of recordings.
///
/// ```
/// use unspool::analysis::LineProfile;
/// use unspool::{Options, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let mut options = Options::default();
/// options.symfs = Some("samples/x86-64/symfs".into());
/// let mut profile = LineProfile::new();
/// profile.add(&Recording::open("samples/x86-64/perf.data", &options)?);
/// assert!(profile.lines()[0].source.as_ref().is_some_and(|source| source.file.ends_with("requests.c")));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct LineProfile {
    options: LineOptions,
    timing: Timing,
    /// With the number of samples.
    costs: HashMap<Place, (Cost, u64)>,
}

/// What a [`LineProfile`] holds besides the instructions of each innermost line.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LineOptions {
    /// Time and cycles, where the trace has any. Decoding is several times as fast without.
    pub time: bool,
    /// Charge code that is inlined from a library to the innermost line of the user's that calls it. A library is where
    /// compilers and package managers keep theirs, such as `/usr/include`, `/rustc` and `.cargo`.
    pub user_lines: bool,
    /// Further directories of libraries, as the debug information names them.
    pub libraries: Vec<PathBuf>,
}

/// A module, a file and a line.
type Place = (Arc<str>, Option<(Arc<str>, u32)>);

/// A line's part of a [`LineProfile`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LineCost {
    /// The [`Module::name`](unspool_recording::Module::name) of its code.
    pub module: Arc<str>,
    /// The line, or `None` for all of the module's code that has none.
    pub source: Option<SourceLine>,
    /// How many instructions ran.
    pub instructions: u64,
    /// Those, with their time while traced and their cycles.
    pub own: Weight,
    /// How many of a DWT's PC samples fell in it. Those of a sleeping core have the module `[sleep]`.
    pub samples: u64,
}

impl LineProfile {
    /// A profile of nothing, which counts only instructions.
    pub fn new() -> LineProfile {
        LineProfile::default()
    }

    /// A profile of nothing.
    pub fn with_options(options: LineOptions) -> LineProfile {
        LineProfile { options, ..LineProfile::default() }
    }

    /// Decodes the selected trace, and adds its costs.
    pub fn add(&mut self, recording: &Recording) -> Summary {
        let costs =
            if self.options.time { BlockCosts::measure(recording) } else { BlockCosts::count(recording) };
        let modules: Vec<Arc<str>> = recording.modules().map(|module| module.name().into()).collect();
        let place = |code, address| {
            let location = recording.locate(code, address);
            let module = location.map(|at| Arc::clone(&modules[at.module().index()])).unwrap_or_default();
            (module, location.and_then(|at| self.options.line_of(at)).map(|it| (it.file, it.line)))
        };
        for block in &costs.blocks {
            for (address, cost) in block.instructions() {
                self.costs.entry(place(block.block.code(), address)).or_default().0 += cost;
            }
        }
        self.timing.include(costs.time_unit, costs.has_cycles, &costs.summary);
        let mut summary = costs.summary;
        for (sampled, count) in Samples::count(recording).counts {
            let place = sampled.map_or((SLEEP.into(), None), |(code, address)| place(code, address));
            self.costs.entry(place).or_default().1 += count;
            summary.has_flow = true;
        }
        summary
    }

    /// What [`Weight::time`] counts, unless time was not asked for or some recording has none.
    pub fn time_unit(&self) -> Option<TimeUnit> {
        self.timing.unit()
    }

    /// Whether [`Weight::cycles`] counts anything: time was asked for, and every recording counts cycles.
    pub fn has_cycles(&self) -> bool {
        self.timing.has_cycles()
    }

    /// The lines that ran, those with the most time, instructions or else samples first.
    pub fn lines(&self) -> Vec<LineCost> {
        let mut costs: Vec<_> = self.costs.iter().collect();
        costs.sort_unstable_by_key(|&(place, _)| place);
        let mut rounding = Rounding::default();
        let line = |(place, &(cost, samples)): (&Place, &(Cost, u64))| {
            let (module, source) = place.clone();
            let source = source.map(|(file, line)| SourceLine::new(file, line));
            LineCost {
                module,
                source,
                instructions: cost.instructions,
                own: self.timing.usable(rounding.next(cost)),
                samples,
            }
        };
        let mut lines: Vec<_> = costs.into_iter().map(line).collect();
        lines.sort_by_key(|line| Reverse((line.own.time, line.instructions, line.samples)));
        lines
    }
}

impl LineOptions {
    fn line_of(&self, location: Location<'_>) -> Option<SourceLine> {
        let innermost = location.source_line()?;
        if !self.user_lines || !self.is_library(&innermost.file) {
            return Some(innermost);
        }
        let frames = location.names()?.inlined_frames(location.position());
        let mut lines = frames.into_iter().filter_map(|frame| frame.source);
        Some(lines.find(|line| !self.is_library(&line.file)).unwrap_or(innermost))
    }

    fn is_library(&self, file: &str) -> bool {
        LIBRARY_PATHS.iter().any(|part| file.contains(part))
            || self.libraries.iter().any(|directory| Path::new(file).starts_with(directory))
    }
}
