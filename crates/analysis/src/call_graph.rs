//! Which function called which, and what that cost.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use unspool_recording::{Recording, Summary, TimeUnit};

use crate::functions::{Catalog, Function, FunctionId, Functions};
use crate::stacks::{Ending, Frame, Index, Moment, Observer, StackOptions, Track, Weight};
use crate::timing::Timing;

/// The callers and the callees of every function, summed over any number of recordings.
///
/// ```
/// use unspool::analysis::{CallGraph, StackOptions};
/// use unspool::{Options, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let mut options = Options::default();
/// options.symfs = Some("samples/x86-64/symfs".into());
/// let mut graph = CallGraph::new(StackOptions::default());
/// graph.add(&Recording::open("samples/x86-64/perf.data", &options)?);
///
/// let place = |name: &str| graph.functions().iter().position(|it| &*it.name == name);
/// let edge = graph.edges().into_iter().find(|edge| Some(edge.callee) == place("rebuild_index")).unwrap();
/// assert_eq!((edge.caller, edge.calls, edge.total.instructions), (place("find_item"), 1, 51_821));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct CallGraph {
    options: StackOptions,
    catalog: Arc<Catalog>,
    timing: Timing,
    sums: HashMap<Pair, (u64, Weight)>,
    /// Those of all edges, in order, and the place of each among them.
    functions: Vec<Function>,
    places: HashMap<FunctionId, usize>,
}

/// A caller and a callee.
type Pair = (Option<FunctionId>, FunctionId);

/// All calls from one function to another.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallEdge {
    /// Its place among [`CallGraph::functions`], or `None` where the callee was the outermost frame known.
    pub caller: Option<usize>,
    /// Its place among those.
    pub callee: usize,
    /// How many calls were seen to begin.
    pub calls: u64,
    /// What ran in them and in all that they called, once however deep they recursed. The time is elapsed time.
    pub total: Weight,
}

impl CallGraph {
    /// A graph of nothing.
    pub fn new(options: StackOptions) -> CallGraph {
        CallGraph {
            options,
            catalog: Arc::default(),
            timing: Timing::default(),
            sums: HashMap::default(),
            functions: Vec::new(),
            places: HashMap::default(),
        }
    }

    /// Decodes the selected trace, and adds its calls.
    pub fn add(&mut self, recording: &Recording) -> Summary {
        let index = Index::new(recording, &self.catalog, self.options);
        let (counters, summary) = index.replay(Counter::default);
        for (pair, edge) in counters.into_iter().flat_map(|counter| counter.edges) {
            let (calls, total) = self.sums.entry(pair).or_default();
            *calls += edge.calls;
            *total += edge.total;
        }
        self.timing.add(&index, &summary);

        let mut all = Functions::default();
        all.update(&self.catalog);
        // Each caller is the callee of another edge.
        let mut ids: Vec<_> = self.sums.keys().map(|&(_, callee)| callee).collect();
        ids.sort_unstable_by_key(|&id| &all[id]);
        ids.dedup();
        self.functions = ids.iter().map(|&id| all[id].clone()).collect();
        self.places = ids.into_iter().zip(0..).collect();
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

    /// The functions that were on any stack, in order of name.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// Those with the most time or else instructions first.
    pub fn edges(&self) -> Vec<CallEdge> {
        let edge = |(&(caller, callee), &(calls, total)): (&Pair, &(u64, Weight))| CallEdge {
            caller: caller.map(|caller| self.places[&caller]),
            callee: self.places[&callee],
            calls,
            total: self.timing.usable(total),
        };
        let mut edges: Vec<_> = self.sums.iter().map(edge).collect();
        edges.sort_unstable_by_key(|it| {
            (Reverse((it.total.time, it.total.instructions)), it.caller, it.callee)
        });
        edges
    }
}

/// One thread's share.
#[derive(Default)]
struct Counter {
    edges: HashMap<Pair, Edge>,
}

#[derive(Default)]
struct Edge {
    calls: u64,
    total: Weight,
    /// How many of its calls are open, and since when.
    open: u32,
    since: Moment,
}

impl Counter {
    #[inline]
    fn edge(&mut self, callers: &[Frame], frame: &Frame) -> &mut Edge {
        self.edges.entry((callers.last().map(|caller| caller.function), frame.function)).or_default()
    }
}

impl Edge {
    #[inline]
    fn arrive(&mut self, is_call: bool, now: Moment) {
        if self.open == 0 {
            self.since = now;
        }
        self.open += 1;
        self.calls += u64::from(is_call);
    }

    #[inline]
    fn depart(&mut self, now: Moment) {
        self.open -= 1;
        if self.open == 0 {
            self.total += now - self.since;
        }
    }
}

impl Observer for Counter {
    fn open(&mut self, track: &Track<'_>) {
        for (depth, frame) in track.frames.iter().enumerate() {
            self.edge(&track.frames[..depth], frame).arrive(false, track.now);
        }
    }

    fn close(&mut self, track: &Track<'_>) {
        for (depth, frame) in track.frames.iter().enumerate() {
            self.edge(&track.frames[..depth], frame).depart(track.now);
        }
    }

    #[inline]
    fn enter(&mut self, track: &Track<'_>, frame: &Frame) {
        self.edge(&track.frames, frame).arrive(frame.is_call(), track.now);
    }

    #[inline]
    fn leave(&mut self, track: &Track<'_>, frame: &Frame, _: Ending) {
        self.edge(&track.frames, frame).depart(track.now);
    }
}
