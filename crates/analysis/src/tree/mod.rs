//! The cost of each distinct call stack.

mod builder;
mod legs;
#[cfg(feature = "sums")]
mod saved;
mod threads;
mod trie;

use std::sync::Arc;

use unspool_base::{Warning, WarningKind};
use unspool_flow::Thread;
use unspool_recording::{Recording, Summary, TimeUnit};

use self::builder::Builder;
#[cfg(feature = "sums")]
pub(crate) use self::saved::{SavedTree, TreeDraft};
use self::threads::{Label, Threads};
use self::trie::{MAX_DEPTH, MAX_NODES, Stored, Trie};
use crate::functions::{Catalog, Function, Functions};
use crate::stacks::{Excerpt, FirstPass, Index, StackOptions, Weight};
use crate::timing::Timing;

/// What each distinct call stack of each thread cost, summed over any number of recordings.
///
/// ```
/// use unspool::analysis::{CallTree, StackOptions};
/// use unspool::{Options, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let mut options = Options::default();
/// options.symfs = Some("samples/x86-64/symfs".into());
/// let mut tree = CallTree::new(StackOptions::default());
/// tree.add(&Recording::open("samples/x86-64/perf.data", &options)?);
///
/// let hottest = tree.nodes().max_by_key(|node| node.weight().instructions).unwrap();
/// let names: Vec<&str> = hottest.stack().map(|function| &*function.name).collect();
/// assert_eq!(names[..3], ["selection_sort", "rebuild_index", "find_item"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct CallTree {
    options: StackOptions,
    catalog: Arc<Catalog>,
    functions: Functions,
    /// By function.
    names: Vec<Arc<str>>,
    timing: Timing,
    threads: Threads,
    /// The children of its root are the threads, by their numbers.
    trie: Trie,
}

/// A distinct call stack of one thread.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    tree: &'a CallTree,
    index: u32,
}

impl CallTree {
    /// A tree of nothing.
    pub fn new(options: StackOptions) -> CallTree {
        CallTree::with_catalog(options, Arc::default())
    }

    fn with_catalog(options: StackOptions, catalog: Arc<Catalog>) -> CallTree {
        let trie = Trie::new(catalog.id("[truncated]", ""));
        CallTree {
            options,
            catalog,
            functions: Functions::default(),
            names: Vec::new(),
            timing: Timing::default(),
            threads: Threads::default(),
            trie,
        }
    }

    /// Decodes the selected trace, and adds its stacks. Those of exception trace have only time, so they always get that.
    pub fn add(&mut self, recording: &Recording) -> Summary {
        self.add_after(recording, &Arc::clone(&self.catalog), FirstPass::default())
    }

    fn options_for(&self, recording: &Recording) -> StackOptions {
        StackOptions { time: self.options.time || !recording.traces_instructions(), ..self.options }
    }

    /// `catalog` is the tree's own.
    fn add_after<'a>(
        &mut self,
        recording: &Recording,
        catalog: &'a Arc<Catalog>,
        first_pass: FirstPass<Builder<'a>>,
    ) -> Summary {
        let (options, truncated) = (self.options_for(recording), self.trie.truncated);
        let new_builder = || Builder::new(catalog, options, truncated);
        let (index, builders, mut summary) =
            Index::observe(recording, catalog, options, first_pass, new_builder);
        let mut own = self.join(builders);
        // Which stacks find room must not depend on how the threads shared the work.
        if own.is_full {
            let mut builder = new_builder();
            summary = index.replay_in_order(&mut builder);
            own = builder.trie;
        }
        self.timing.add(&index, &summary);
        summary.warnings.extend(self.graft(&own, &index));
        summary
    }

    /// That of an excerpt with the limits that it met, unless it is given up.
    pub(crate) fn of_excerpt(excerpt: &Excerpt<'_, '_>) -> Option<(CallTree, Vec<Warning>)> {
        let index = excerpt.index;
        let mut tree = CallTree::with_catalog(index.options, Arc::clone(&index.catalog));
        let truncated = tree.trie.truncated;
        let new_builder = || Builder::new(&index.catalog, index.options, truncated);
        let mut own = tree.join(excerpt.play(new_builder)?);
        if own.is_full {
            let mut builder = new_builder();
            excerpt.play_in_order(&mut builder)?;
            own = builder.trie;
        }
        tree.timing = Timing::of(index);
        let warnings = tree.graft(&own, index);
        Some((tree, warnings))
    }

    /// The stacks that some threads have found.
    fn join(&mut self, builders: Vec<Builder<'_>>) -> Trie {
        self.functions.update(&self.catalog);
        self.names = crate::distinct_names(self.functions.as_slice());
        let mut tries = builders.into_iter().map(|builder| builder.trie).filter(|trie| trie.nodes.len() > 1);
        let mut own = tries.next().unwrap_or_else(|| Trie::new(self.trie.truncated));
        tries.for_each(|trie| own.graft(&trie, |thread| thread, &self.functions));
        own
    }

    /// Adds the stacks of one recording, and gives the limits that were met.
    fn graft(&mut self, own: &Trie, index: &Index<'_>) -> Vec<Warning> {
        let (has_ids, had_room) = (!self.options.threads_by_name, !self.trie.is_full);
        let labels = index.owners.iter().map(|owner| (owner.thread.filter(|_| has_ids), owner.name.clone()));
        let numbers = self.threads.add(labels);
        self.trie.graft(own, |thread| numbers[thread as usize], &self.functions);
        let limits = [
            (own.is_too_deep, format!("stacks are over {MAX_DEPTH} frames deep")),
            (self.trie.is_full && had_room, format!("there are over {MAX_NODES} distinct stacks")),
        ];
        let warn = |(_, limit)| {
            let message =
                format!("{limit}, so some frames are shown as [truncated]; a list of calls has them all");
            Warning::new(WarningKind::Limit, message)
        };
        limits.into_iter().filter(|&(is_hit, _)| is_hit).map(warn).collect()
    }

    /// The functions that ran, in an order that differs from run to run.
    pub fn functions(&self) -> &[Function] {
        self.functions.as_slice()
    }

    /// Keeps only the calls of these [`CallTree::functions`] with all that they call, and makes them the outermost frames.
    pub fn keep_calls_of(&mut self, functions: &[usize]) {
        let kept = self.trie.calls_of(&self.functions.flags(functions));
        self.trie = Trie::new(kept.truncated);
        self.trie.graft(&kept, |thread| thread, &self.functions);
    }

    /// What [`Weight::time`] counts, unless time was not asked for or some recording has none.
    pub fn time_unit(&self) -> Option<TimeUnit> {
        self.timing.unit()
    }

    /// Every stack, each after its parent.
    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        let all = (1..self.trie.nodes.len() as u32).map(|index| Node { tree: self, index });
        all.filter(|node| !node.is_thread())
    }
}

impl<'a> Node<'a> {
    fn stored(&self) -> &'a Stored {
        &self.tree.trie.nodes[self.index as usize]
    }

    fn is_thread(&self) -> bool {
        self.stored().parent == Trie::ROOT
    }

    /// A number that no other node of the tree has. They are small, but have holes.
    pub fn id(&self) -> usize {
        self.index as usize
    }

    /// The innermost function. `[gap]`, `[unknown callers]` and `[truncated]` stand for frames that are missing,
    /// and a name such as `[untraced: kernel]` for time in which nothing was traced.
    pub fn function(&self) -> &'a Function {
        &self.tree.functions[self.stored().function]
    }

    /// Its place among [`CallTree::functions`].
    pub fn function_index(&self) -> usize {
        self.stored().function as usize
    }

    /// The name of that function, made [distinct](crate::distinct_names) from those of all others.
    pub fn name(&self) -> &'a str {
        &self.tree.names[self.stored().function as usize]
    }

    /// The stack without its innermost function.
    pub fn parent(&self) -> Option<Node<'a>> {
        Some(Node { tree: self.tree, index: self.stored().parent }).filter(|parent| !parent.is_thread())
    }

    /// Its functions, innermost first.
    pub fn stack(&self) -> impl Iterator<Item = &'a Function> + use<'a> {
        std::iter::successors(Some(*self), Node::parent).map(|node| node.function())
    }

    /// What ran with just this stack, and not in functions that it called.
    pub fn weight(&self) -> Weight {
        self.tree.timing.usable(self.stored().weight)
    }

    /// The thread, if it is known and threads do not go [by name](StackOptions::threads_by_name).
    pub fn thread(&self) -> Option<Thread> {
        self.owner().0
    }

    /// The name of the thread; or, if that is unknown and there are several streams, of the stream.
    pub fn thread_name(&self) -> Option<&'a str> {
        self.owner().1.as_deref()
    }

    fn owner(&self) -> &'a Label {
        let outermost = std::iter::successors(Some(*self), Node::parent).last().unwrap_or(*self);
        &self.tree.threads.labels[self.tree.trie.nodes[outermost.stored().parent as usize].function as usize]
    }
}
