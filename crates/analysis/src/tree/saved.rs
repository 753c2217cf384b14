//! A call tree in a [`Sum`](crate::Sum) or a [`Draft`](crate::Draft).

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use unspool_base::{Error, Warning, WarningKind};
use unspool_recording::{Part, Recording, Summary};

use super::CallTree;
use super::builder::Builder;
use super::legs::LegStacks;
use super::threads::Threads;
use super::trie::{MAX_NODES, Trie};
use crate::functions::{FunctionId, SavedFunctions};
use crate::stacks::{JobsDraft, StackOptions, Weight};
use crate::sum::{Origins, Reopen};
use crate::timing::Timing;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SavedTree {
    pub(crate) options: StackOptions,
    timing: Timing,
    functions: SavedFunctions,
    threads: Threads,
    #[serde(with = "as_nodes")]
    trie: Trie,
}

impl SavedTree {
    pub(crate) fn of(tree: CallTree, origins: &Origins) -> SavedTree {
        let CallTree { options, catalog, timing, threads, trie, .. } = tree;
        SavedTree { options, timing, functions: SavedFunctions::of(&catalog, origins), threads, trie }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.functions.has(self.trie.truncated)
            && self.trie.nodes[1..].iter().all(|node| match node.parent {
                Trie::ROOT => (node.function as usize) < self.threads.labels.len(),
                _ => self.functions.has(node.function),
            })
    }

    pub(crate) fn merge(&mut self, other: SavedTree) {
        self.timing.merge(other.timing);
        let threads = self.threads.add(other.threads.labels);
        append(&mut self.trie, &other.trie, &threads, &self.functions.merge(other.functions));
    }

    pub(crate) fn warnings(&self) -> Vec<Warning> {
        let message = format!(
            "the recordings together have over {MAX_NODES} distinct stacks, so some frames are shown as [truncated]"
        );
        Vec::from_iter(self.trie.is_full.then_some(Warning::new(WarningKind::Limit, message)))
    }

    pub(crate) fn restore(self, reopen: Reopen<'_>) -> Result<CallTree, Error> {
        let mut tree = CallTree { timing: self.timing, ..CallTree::new(self.options) };
        let threads = tree.threads.add(self.threads.labels);
        append(&mut tree.trie, &self.trie, &threads, &self.functions.restore(&tree.catalog, reopen)?);
        tree.functions.update(&tree.catalog);
        tree.names = crate::distinct_names(tree.functions.as_slice());
        Ok(tree)
    }
}

/// The first pass over a part.
#[derive(Serialize, Deserialize)]
pub(crate) struct TreeDraft {
    functions: SavedFunctions,
    jobs: JobsDraft<LegStacks>,
}

impl TreeDraft {
    pub(crate) fn new(recording: &Recording, options: StackOptions, part: Part) -> (TreeDraft, Summary) {
        let tree = CallTree::new(options);
        let options = tree.options_for(recording);
        let new_builder = || Builder::new(&tree.catalog, options, tree.trie.truncated);
        let (jobs, _, summary) = JobsDraft::new(recording, &tree.catalog, options, part, new_builder);
        (
            TreeDraft { functions: SavedFunctions::of(&tree.catalog, &Origins::of(recording, 0)), jobs },
            summary,
        )
    }

    /// What [`CallTree::add`] gives, from the drafts of all parts in order.
    pub(crate) fn join(
        recording: &Recording,
        options: StackOptions,
        drafts: Vec<TreeDraft>,
    ) -> Result<(CallTree, Summary), Error> {
        let (mut tree, mut all) = (CallTree::new(options), JobsDraft::default());
        let catalog = &Arc::clone(&tree.catalog);
        for TreeDraft { functions, jobs } in drafts {
            all.append(jobs, &functions.adopt(catalog, recording)?);
        }
        let summary = tree.add_after(recording, catalog, all.into_first_pass(recording, Vec::new()));
        Ok((tree, summary))
    }
}

/// Adds the stacks of `other` in the order that they have. Its threads and its functions have these numbers here.
fn append(trie: &mut Trie, other: &Trie, threads: &[u32], ids: &[FunctionId]) {
    trie.is_full |= other.is_full;
    trie.is_too_deep |= other.is_too_deep;
    // For each node of the other, its place here and that of its thread.
    let mut places = vec![(Trie::ROOT, Trie::ROOT)];
    for node in &other.nodes[1..] {
        let (place, thread) = match places[node.parent as usize] {
            _ if node.parent == Trie::ROOT => {
                let thread = trie.child(Trie::ROOT, threads[node.function as usize]);
                (thread, thread)
            }
            (parent, thread) => (trie.bounded_child(parent, ids[node.function as usize], thread), thread),
        };
        trie.nodes[place as usize].weight.saturating_add(node.weight);
        places.push((place, thread));
    }
}

/// A trie without what can be worked out again.
mod as_nodes {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{FunctionId, Trie, Weight};

    #[derive(Serialize, Deserialize)]
    struct Nodes {
        truncated: FunctionId,
        is_too_deep: bool,
        is_full: bool,
        /// But for the root: each one's parent, function and weight.
        nodes: Vec<(u32, FunctionId, Weight)>,
    }

    pub(super) fn serialize<S: Serializer>(trie: &Trie, serializer: S) -> Result<S::Ok, S::Error> {
        let Trie { truncated, is_too_deep, is_full, .. } = *trie;
        let nodes = trie.nodes[1..].iter().map(|node| (node.parent, node.function, node.weight)).collect();
        Nodes { truncated, is_too_deep, is_full, nodes }.serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Trie, D::Error> {
        let Nodes { truncated, is_too_deep, is_full, nodes } = Nodes::deserialize(deserializer)?;
        let mut trie = Trie::new(truncated);
        (trie.is_too_deep, trie.is_full) = (is_too_deep, is_full);
        for (place, (parent, function, weight)) in (1..).zip(nodes) {
            if parent >= place || trie.child(parent, function) != place {
                return Err(D::Error::custom("the nodes are no tree"));
            }
            trie.nodes[place as usize].weight = weight;
        }
        Ok(trie)
    }
}
