//! Every call, in order.

mod durations;
mod event;
mod filter;
mod fold;
mod parts;
mod reporter;
mod sites;

use std::sync::Arc;

use unspool_recording::{Part, Recording, Summary, TimeUnit};

use self::durations::Durations;
pub use self::event::{Call, CallEvent, CallEventKind, Folded};
pub use self::filter::{CallFilter, CallReport};
use self::fold::Folder;
use self::parts::Bookmarks;
pub use self::sites::CallSite;
use self::sites::CallSites;
use crate::functions::{Function, Functions};
use crate::spread::Histogram;
use crate::stacks::{Index, StackOptions};

/// The calls and returns of a recording, from which any analysis of stacks can be made.
///
/// Making this decodes the trace once to find its stacks. [`Calls::for_each`] decodes only the selected part again, and
/// reports each frame that is open in that with its true callers, start and end.
///
/// ```
/// use unspool::analysis::{CallEventKind, Calls, StackOptions};
/// use unspool::{Options, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let mut options = Options::default();
/// options.symfs = Some("samples/x86-64/symfs".into());
/// let recording = Recording::open("samples/x86-64/perf.data", &options)?;
///
/// let mut costs = Vec::new();
/// Calls::new(&recording, StackOptions::default()).for_each(|event| {
///     if let CallEventKind::Leave(call, _) = event.kind
///         && &*call.function.name == "serve_request"
///     {
///         costs.push((event.now - call.start).instructions);
///     }
///     Ok::<_, std::io::Error>(())
/// })?;
/// assert_eq!(costs.len(), 40);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Calls<'a> {
    index: Index<'a>,
    functions: Functions,
    /// By function, unless all are.
    is_chosen: Option<Vec<bool>>,
    sites: Option<CallSites>,
    bookmarks: Bookmarks,
}

impl<'a> Calls<'a> {
    /// Finds the stacks of the selected processes.
    pub fn new(recording: &'a Recording, options: StackOptions) -> Calls<'a> {
        let mut index = Index::new(recording, &Arc::default(), options);
        let mut functions = Functions::default();
        functions.update(&index.catalog);
        let sites = index.take_call_instructions().map(|calls| CallSites::of(recording, calls));
        Calls { index, functions, is_chosen: None, sites, bookmarks: Bookmarks::default() }
    }

    /// From now on, reports only the calls of these [`Calls::functions`] with all that is in them, and gaps. The
    /// outermost of those calls have the depth 0.
    pub fn keep_calls_of(&mut self, functions: &[usize]) {
        self.is_chosen = Some(self.functions.flags(functions));
        self.bookmarks = Bookmarks::default();
    }

    /// Those that ran, if [`StackOptions::call_sites`] asks for them, in an order that differs from run to run.
    pub fn call_sites(&self) -> &[CallSite] {
        self.sites.as_ref().map_or(&[], |sites| &sites.all)
    }

    /// What times count, unless time was not asked for or the trace has none.
    pub fn time_unit(&self) -> Option<TimeUnit> {
        self.index.time_unit()
    }

    /// Whether time was asked for and the trace counts cycles.
    pub fn has_cycles(&self) -> bool {
        self.index.has_cycles
    }

    /// Whether the trace tells of instructions. If not, the frames are the handlers of a DWT's exception trace.
    pub fn has_instructions(&self) -> bool {
        self.index.has_instructions
    }

    /// The function that each [`CallEvent::task`] is named after, from task 1 on: its entry function, or the outermost
    /// that the trace shows.
    pub fn tasks(&self) -> impl ExactSizeIterator<Item = &Function> {
        self.index.task_functions.iter().map(|&id| &self.functions[id])
    }

    /// The functions that those processes ran, in an order that differs from run to run.
    pub fn functions(&self) -> &[Function] {
        self.functions.as_slice()
    }

    /// The least duration that leaves at most so many of the frames and untraced spans that end in the selected trace:
    /// in time, or else in instructions. This decodes that trace once more.
    pub fn threshold(&self, most: u64) -> u64 {
        let (shares, _) =
            self.index.replay(|| Durations::new(self.index.has_time, self.is_chosen.as_deref()));
        let mut all = Histogram::default();
        shares.into_iter().for_each(|share| all.merge(share.all));
        all.threshold(most)
    }

    /// Calls `visit` with each event, until it fails. A track's events are in order; threads take turns as they did on
    /// the CPUs.
    pub fn for_each<E>(&self, visit: impl FnMut(&CallEvent<'_>) -> Result<(), E>) -> Result<Summary, E> {
        self.for_each_with(CallFilter::default(), visit).map(|report| report.summary)
    }

    /// The same for a part of the events, which keep the ids that they have among all. A frame can enter in one part and
    /// leave in another.
    ///
    /// The earlier parts are decoded too, but hardly more than once for any number of calls. The first part gives the
    /// summary of all.
    pub fn for_each_in_part<E>(
        &self,
        part: Part,
        visit: impl FnMut(&CallEvent<'_>) -> Result<(), E>,
    ) -> Result<Summary, E> {
        self.bookmarks.report(self, part, visit)?;
        Ok(if part.is_first() { self.index.summary() } else { Summary::default() })
    }

    /// The same for what a filter leaves.
    pub fn for_each_with<E>(
        &self,
        filter: CallFilter,
        mut visit: impl FnMut(&CallEvent<'_>) -> Result<(), E>,
    ) -> Result<CallReport, E> {
        if !filter.fold {
            return reporter::report(
                self,
                filter,
                #[inline(always)]
                |event| visit(event),
            );
        }
        let mut folder = Folder::new(self.index.has_time, visit);
        let report = reporter::report(self, filter, |event| folder.add(event))?;
        folder.finish().map(|()| report)
    }
}
