//! A function's slowest call against a median one.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use unspool_base::{Warning, WarningKind};
use unspool_recording::{Recording, Summary, TimeUnit};

use super::stacks::{MergedTree, StackDiff};
use crate::call_groups::{Candidate, Groups, median};
use crate::functions::{
    Catalog, Function, FunctionId, Functions, NoSuchFunction, distinct_names, select_functions,
};
use crate::slowest::SlowCall;
use crate::stacks::{Ending, Frame, Index, Moment, Observer, Span, StackOptions, Track, Weight};
use crate::whole_calls::WholeCalls;

/// What lies deeper, or finds no room, counts as its caller's.
const MAX_DEPTH: usize = 512;
const MAX_STACKS: usize = 1 << 20;

/// Why one call of a function was slow: what its slowest call did, against what a median one did.
///
/// ```
/// use unspool::analysis::{CallDiff, StackOptions};
/// use unspool::{Options, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let mut options = Options::default();
/// options.symfs = Some("samples/x86-64/symfs".into());
/// let recording = Recording::open("samples/x86-64/perf.data", &options)?;
///
/// let diff = CallDiff::find(&recording, "handle_get", StackOptions::default()).calls?.stacks;
/// let cause: Vec<&str> = diff.cause().into_iter().map(|place| &*diff.stacks[place].name).collect();
/// assert_eq!(cause, ["handle_get", "find_item", "rebuild_index", "selection_sort"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CallDiff {
    /// The two calls, or why there are none.
    pub calls: Result<ComparedCalls, NothingToCompare>,
    /// What times count, unless the trace has none.
    pub time_unit: Option<TimeUnit>,
    /// Whether the trace counts cycles.
    pub has_cycles: bool,
    /// The gaps, and how much was decoded.
    pub summary: Summary,
}

/// Two calls of one function, each seen from start to end.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ComparedCalls {
    /// Of those that the pattern selects, the one with the slowest call.
    pub function: Function,
    /// How many of its calls they were chosen from.
    pub call_count: u64,
    /// Half of those took no longer, to within 0.05%.
    pub median: SlowCall,
    /// It took the most time, or else instructions.
    pub slowest: SlowCall,
    /// What ran in them, with the median call as `a` and the slowest as `b`. The function is the only outermost frame.
    pub stacks: StackDiff,
}

/// Why no two calls can be compared.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NothingToCompare {
    /// The pattern selects nothing.
    NoSuchFunction(NoSuchFunction),
    /// The trace shows fewer than two calls of any one function from start to end.
    TooFewCalls,
}

impl fmt::Display for NothingToCompare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            NothingToCompare::NoSuchFunction(error) => error.fmt(f),
            NothingToCompare::TooFewCalls => f.write_str("fewer than two calls were seen from start to end"),
        }
    }
}

impl std::error::Error for NothingToCompare {}

impl CallDiff {
    /// Decodes the selected trace, and compares two calls of a function that a pattern [selects](select_functions).
    pub fn find(recording: &Recording, pattern: &str, mut options: StackOptions) -> CallDiff {
        options.time = true;
        let index = Index::new(recording, &Arc::default(), options);
        let mut functions = Functions::default();
        functions.update(&index.catalog);
        let selected = select_functions(pattern, functions.as_slice());
        let mut is_wanted = vec![false; functions.as_slice().len()];
        selected.iter().flatten().for_each(|&id| is_wanted[id] = true);

        let (surveys, mut summary) = index.replay_whole_calls(|| Survey {
            is_wanted: &is_wanted,
            whole_calls: WholeCalls::default(),
            groups: Groups::new(index.has_time),
        });
        let calls = selected.map_err(NothingToCompare::NoSuchFunction).and_then(|_| {
            let (call_count, calls) = choose(surveys, &functions).ok_or(NothingToCompare::TooFewCalls)?;
            Ok(ComparedCalls {
                function: functions[calls[1].function].clone(),
                call_count,
                median: calls[0].call,
                slowest: calls[1].call,
                stacks: compare(&index, calls, &mut summary.warnings, |it| _ = index.replay_in_order(it)),
            })
        });
        CallDiff { calls, time_unit: index.time_unit(), has_cycles: index.has_cycles, summary }
    }
}

/// One thread's share of the calls.
struct Survey<'a> {
    is_wanted: &'a [bool],
    whole_calls: WholeCalls,
    groups: Groups,
}

impl Observer for Survey<'_> {
    #[inline]
    fn leave(&mut self, track: &Track<'_>, frame: &Frame, ending: Ending) {
        self.whole_calls.leave(track, frame, ending, |call| {
            if self.is_wanted.get(call.function as usize) == Some(&true) {
                self.groups.add(track, call);
            }
        });
    }
}

/// Of the functions with two calls or more, the one with the slowest: its number of calls, a median call and that one.
fn choose(surveys: Vec<Survey<'_>>, functions: &Functions) -> Option<(u64, [Candidate; 2])> {
    let groups = Groups::join(surveys.into_iter().map(|survey| survey.groups));
    let of_function = groups.chunk_by(|one, other| one.slowest.function == other.slowest.function);
    let choices = of_function.filter_map(|groups| {
        let count = Some(groups.iter().map(|group| group.count).sum::<u64>()).filter(|&count| count > 1)?;
        Some((count, [median(groups)?, groups.last()?.slowest]))
    });
    choices.min_by_key(|(_, [_, slowest])| (slowest.rank(), &functions[slowest.function]))
}

/// `play` must tell the collector of both calls, in order.
pub(crate) fn compare(
    index: &Index<'_>,
    calls: [Candidate; 2],
    warnings: &mut Vec<Warning>,
    play: impl FnOnce(&mut Collector<'_>),
) -> StackDiff {
    let side =
        |call| Side { call, first: None, path: Vec::new(), charged: Moment::default(), is_over: false };
    let mut collector = Collector {
        catalog: &index.catalog,
        has_time: index.has_time,
        tree: MergedTree::default(),
        sides: calls.map(side),
        is_cut: false,
    };
    play(&mut collector);
    if collector.is_cut {
        let message = format!(
            "the calls have stacks over {MAX_DEPTH} frames deep, or over {MAX_STACKS} distinct stacks, \
             so some frames count as their callers; a list of calls has them all"
        );
        warnings.push(Warning::new(WarningKind::Limit, message));
    }
    let mut all = Functions::default();
    all.update(&index.catalog);
    let ids = BTreeSet::from_iter(collector.tree.functions());
    let names = distinct_names(&Vec::from_iter(ids.iter().map(|&id| all[id].clone())));
    let names: HashMap<_, _> = ids.into_iter().zip(names).collect();
    collector.tree.finish(index.time_unit(), |id| (all[id].clone(), Arc::clone(&names[&id])))
}

/// Adds up the stacks of two calls, one of which can lie in the other.
pub(crate) struct Collector<'a> {
    catalog: &'a Catalog,
    has_time: bool,
    tree: MergedTree,
    sides: [Side; 2],
    is_cut: bool,
}

struct Side {
    call: Candidate,
    /// The call's first frame and its depth, once it has begun. An inlined call has a frame for each of its parts.
    first: Option<(Frame, usize)>,
    /// The nodes of its frames that are open in this slice.
    path: Vec<u32>,
    /// When the innermost of those last changed.
    charged: Moment,
    is_over: bool,
}

impl Side {
    fn is_own(&mut self, track: &Track<'_>, frame: &Frame, depth: usize) -> bool {
        let Candidate { function, call } = self.call;
        if frame.function != function || track.number != call.track || self.is_over {
            return false;
        }
        if self.first.is_none()
            && frame.start.wrapping_since(call.start) == Weight::default()
            && frame.is_call()
        {
            self.first = Some((*frame, depth));
        }
        self.first.is_some_and(|(first, first_depth)| (first.chain, first_depth) == (frame.chain, depth))
    }
}

impl Collector<'_> {
    fn charge(&mut self, side: usize, now: Moment) {
        let Side { path, charged, .. } = &mut self.sides[side];
        if let Some(&node) = path.last() {
            self.tree.cost(node, side).own += now - *charged;
        }
        *charged = now;
    }

    fn descend(&mut self, side: usize, function: FunctionId, is_call: bool) {
        let path = &mut self.sides[side].path;
        let parent = path.last().copied();
        let is_deep = path.len() >= MAX_DEPTH;
        let known = self.tree.find(parent, function).filter(|_| !is_deep);
        let has_room = !is_deep && self.tree.len() < MAX_STACKS;
        match known.or_else(|| has_room.then(|| self.tree.child(parent, function))) {
            Some(node) => {
                self.tree.cost(node, side).calls += u64::from(is_call);
                path.push(node);
            }
            None => {
                self.is_cut = true;
                path.extend(parent);
            }
        }
    }

    #[inline]
    fn arrive(&mut self, track: &Track<'_>, frame: &Frame, depth: usize, is_call: bool) {
        for side in 0..2 {
            if !self.sides[side].path.is_empty() || self.sides[side].is_own(track, frame, depth) {
                self.charge(side, track.now);
                self.descend(side, frame.function, is_call);
            }
        }
    }
}

impl Observer for Collector<'_> {
    fn open(&mut self, track: &Track<'_>) {
        track.frames.iter().enumerate().for_each(|(depth, frame)| self.arrive(track, frame, depth, false));
    }

    fn close(&mut self, track: &Track<'_>) {
        for side in 0..2 {
            self.charge(side, track.now);
            self.sides[side].path.clear();
        }
    }

    #[inline]
    fn enter(&mut self, track: &Track<'_>, frame: &Frame) {
        self.arrive(track, frame, track.frames.len(), frame.is_call());
    }

    #[inline]
    fn leave(&mut self, track: &Track<'_>, _: &Frame, _: Ending) {
        for side in 0..2 {
            if !self.sides[side].path.is_empty() {
                self.charge(side, track.now);
                let side = &mut self.sides[side];
                side.path.pop();
                side.is_over =
                    side.path.is_empty() && track.now.instructions >= side.call.call.end.instructions;
            }
        }
    }

    fn untraced(&mut self, track: &Track<'_>, span: &Span) {
        for side in 0..2 {
            if self.has_time && !self.sides[side].path.is_empty() {
                self.charge(side, track.now);
                self.descend(side, self.catalog.id(&format!("[untraced: {}]", span.reason.name()), ""), true);
                self.charge(side, Moment { time: span.selected.end, ..track.now });
                self.sides[side].path.pop();
            }
        }
    }

    fn is_full(&self) -> bool {
        self.sides.iter().all(|side| side.is_over)
    }
}
