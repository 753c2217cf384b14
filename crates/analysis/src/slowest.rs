//! The slowest calls of one function.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use unspool_flow::Thread;
use unspool_recording::{Recording, Summary, TimeUnit};

use crate::functions::{Function, Functions, NoSuchFunction, select_functions};
use crate::stacks::{Ending, Frame, Index, Moment, Observer, StackOptions, Track, Weight};
use crate::whole_calls::{WholeCall, WholeCalls};

/// The slowest calls of one function, among those seen from start to end.
///
/// ```
/// use unspool::analysis::SlowestCalls;
/// use unspool::{Options, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let mut options = Options::default();
/// options.symfs = Some("samples/x86-64/symfs".into());
/// let mut recording = Recording::open("samples/x86-64/perf.data", &options)?;
/// let slowest = SlowestCalls::find(&recording, "handle_get", 2);
/// let [first, second] = &slowest.calls[..] else { panic!() };
/// assert!(first.weight().time > 10 * second.weight().time);
///
/// // From here on, decode only that call.
/// options.selection.time = Some(first.selection());
/// recording.select(options.selection);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SlowestCalls {
    /// Those that took the most time, or else instructions, first.
    pub calls: Vec<SlowCall>,
    /// The functions that the pattern selects, or why there are none.
    pub functions: Result<Vec<Function>, NoSuchFunction>,
    /// How many calls they were chosen from.
    pub call_count: u64,
    /// What times count, unless the trace has none.
    pub time_unit: Option<TimeUnit>,
    /// Whether the trace counts cycles.
    pub has_cycles: bool,
    /// The gaps, and how much was decoded.
    pub summary: Summary,
}

/// One call.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SlowCall {
    /// Its thread, if that is known.
    pub thread: Option<Thread>,
    /// As [`CallEvent::task`](crate::CallEvent::task).
    pub task: Option<usize>,
    /// When it began.
    pub start: Moment,
    /// When it ended.
    pub end: Moment,
    /// Its place among [`SlowestCalls::functions`].
    pub function: usize,
    weight: Weight,
    pub(crate) track: usize,
    pub(crate) depth: usize,
}

impl SlowCall {
    pub(crate) fn new(track: &Track<'_>, call: WholeCall, function: usize) -> SlowCall {
        SlowCall::on(track.number, track.thread, track.task, call, function)
    }

    pub(crate) fn on(
        track: usize,
        thread: Option<Thread>,
        task: Option<usize>,
        call: WholeCall,
        function: usize,
    ) -> SlowCall {
        let WholeCall { start, end, weight, depth, .. } = call;
        SlowCall { thread, task, start, end, function, weight, track, depth }
    }

    /// What it cost, with all that it called.
    pub fn weight(&self) -> Weight {
        self.weight
    }

    /// The [`Selection::time`](unspool_recording::Selection::time) that holds all of it, and as little else as can be.
    pub fn selection(&self) -> Range<u64> {
        self.start.stamp..self.end.time.max(self.end.stamp).saturating_add(1)
    }
}

impl SlowestCalls {
    /// Decodes the selected trace, and keeps at most `count` calls of the functions that a pattern
    /// [selects](select_functions).
    pub fn find(recording: &Recording, pattern: &str, count: usize) -> SlowestCalls {
        SlowestCalls::find_with(recording, pattern, count, StackOptions::default())
    }

    /// The same, among inlined functions too if the options ask for those.
    pub fn find_with(
        recording: &Recording,
        pattern: &str,
        count: usize,
        mut options: StackOptions,
    ) -> SlowestCalls {
        options.time = true;
        let index = Index::new(recording, &Arc::default(), options);
        let mut all = Functions::default();
        all.update(&index.catalog);
        let mut selected = select_functions(pattern, all.as_slice());
        let mut places = vec![None; all.as_slice().len()];
        if let Ok(ids) = &mut selected {
            ids.sort_by_key(|&id| &all.as_slice()[id]);
            ids.iter().enumerate().for_each(|(place, &id)| places[id] = Some(place));
        }

        let new_finder =
            || Finder { places: &places, podium: Podium::new(count), whole_calls: WholeCalls::default() };
        let (finders, summary) = index.replay_whole_calls(new_finder);
        let (call_count, calls) = Podium::join(finders.into_iter().map(|finder| finder.podium), count);
        SlowestCalls {
            calls,
            functions: selected.map(|ids| ids.iter().map(|&id| all.as_slice()[id].clone()).collect()),
            call_count,
            time_unit: index.time_unit(),
            has_cycles: index.has_cycles,
            summary,
        }
    }
}

/// The time and the instructions of a call, and then its start, its track and its depth, which tell it from all others.
type Rank = (Reverse<(u64, u64)>, [u64; 2], [usize; 3]);

/// Keeps the slowest of the calls that it is given.
pub(crate) struct Podium {
    count: usize,
    kept: BTreeMap<Rank, SlowCall>,
    seen: u64,
}

impl Podium {
    pub(crate) fn new(count: usize) -> Podium {
        Podium { count, kept: BTreeMap::new(), seen: 0 }
    }

    /// `function` is a place among the selected ones.
    pub(crate) fn add(&mut self, track: &Track<'_>, call: WholeCall, function: usize) {
        let (start, weight) = (call.start, call.weight);
        let place = [track.number, track.frames.len(), function];
        let rank = (Reverse((weight.time, weight.instructions)), [start.time, start.instructions], place);
        self.seen += 1;
        if self.kept.len() < self.count || self.kept.last_key_value().is_some_and(|(last, _)| rank < *last) {
            self.kept.insert(rank, SlowCall::new(track, call, function));
        }
        if self.kept.len() > self.count {
            self.kept.pop_last();
        }
    }

    /// How many calls they were given in all, and the slowest `count` of those.
    pub(crate) fn join(podiums: impl IntoIterator<Item = Podium>, count: usize) -> (u64, Vec<SlowCall>) {
        let (mut seen, mut kept) = (0, BTreeMap::new());
        for podium in podiums {
            seen += podium.seen;
            kept.extend(podium.kept);
        }
        (seen, kept.into_values().take(count).collect())
    }
}

/// One thread's share of the search.
struct Finder<'a> {
    /// By function: its place among those selected.
    places: &'a [Option<usize>],
    podium: Podium,
    whole_calls: WholeCalls,
}

impl Observer for Finder<'_> {
    #[inline]
    fn leave(&mut self, track: &Track<'_>, frame: &Frame, ending: Ending) {
        self.whole_calls.leave(track, frame, ending, |call| {
            if let Some(&Some(function)) = self.places.get(call.function as usize) {
                self.podium.add(track, call, function);
            }
        });
    }
}
