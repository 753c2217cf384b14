//! The flame graph, in which the threads of one name are added up.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde_json::{Value, json};
use unspool::analysis::{CallTree, Node, Weight, short_name};

use super::{Answer, Asked, Refusal, json, values};

/// As in the exported flame graph, frames under one part in so many of the whole are left out.
const FINEST_SHARE: u64 = 10_000;

/// A stack of all threads of one name; or with no node, those threads themselves.
struct Merged<'a> {
    parent: Option<u32>,
    node: Option<Node<'a>>,
    name: &'a str,
    total: Weight,
}

pub(super) fn answer(asked: &Asked<'_, '_>) -> Answer {
    let explorer = asked.explorer;
    let (tree, warnings) = explorer.call_tree(asked.part()?, asked.watch).ok_or(Refusal::Unwanted)?;
    let merged = merge(&tree);
    let whole =
        merged.iter().filter(|it| it.parent.is_none()).fold(Weight::default(), |sum, it| sum + it.total);
    let is_wide = |total: Weight| {
        total.instructions > whole.instructions / FINEST_SHARE || total.time > whole.time / FINEST_SHARE
    };
    let mut children = BTreeMap::<_, Vec<u32>>::new();
    for (place, stack) in (0..).zip(&merged).filter(|(_, stack)| is_wide(stack.total)) {
        children.entry(stack.parent).or_default().push(place);
    }
    children.values_mut().for_each(|places| places.sort_by_key(|&place| merged[place as usize].name));

    // Depth first.
    let (mut frames, mut functions) = (Vec::new(), BTreeMap::new());
    let below =
        |parent, depth| children.get(&parent).into_iter().flatten().rev().map(move |&place| (place, depth));
    let mut pending: Vec<(u32, u32)> = below(None, 0).collect();
    while let Some((place, depth)) = pending.pop() {
        pending.extend(below(Some(place), depth + 1));
        let Merged { node, name, total, .. } = merged[place as usize];
        let function =
            node.filter(|node| !values::is_marker(node.function())).map(|node| node.function_index());
        let label = match function.filter(|&function| function < explorer.functions().len()) {
            Some(function) => {
                functions.entry(function).or_insert_with(|| values::function(explorer, function));
                Value::from(function)
            }
            None => short_name(name).into(),
        };
        frames.push((depth, label, total.time, total.instructions));
    }
    let warnings = Value::from_iter(warnings.iter().map(ToString::to_string));
    let whole = values::weight(explorer, whole);
    json(&json!({ "whole": whole, "frames": frames, "functions": functions, "warnings": warnings }))
}

/// Each stack comes after its parent.
fn merge(tree: &CallTree) -> Vec<Merged<'_>> {
    let mut merged = Vec::new();
    let mut add = |parent, node, name| {
        merged.push(Merged { parent, node, name, total: Weight::default() });
        merged.len() as u32 - 1
    };
    let (mut threads, mut children) = (HashMap::default(), HashMap::default());
    // By the id of a node.
    let mut places = Vec::new();
    for node in tree.nodes() {
        let parent = node.parent().map(|parent| places[parent.id()]).unwrap_or_else(|| {
            let name = node.thread_name().unwrap_or(match node.thread() {
                Some(thread) if thread.tid == 0 => "idle",
                Some(_) => "thread",
                None => "trace",
            });
            *threads.entry(name).or_insert_with(|| add(None, None, name))
        });
        let key = (parent, node.function_index() as u32);
        places.resize(node.id(), 0);
        places.push(*children.entry(key).or_insert_with(|| add(Some(parent), Some(node), node.name())));
    }
    tree.nodes().for_each(|node| merged[places[node.id()] as usize].total += node.weight());
    for place in (0..merged.len()).rev() {
        let Merged { parent, total, .. } = merged[place];
        parent.into_iter().for_each(|parent| merged[parent as usize].total += total);
    }
    merged
}
