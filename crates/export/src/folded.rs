//! Folded stacks, which flame graph tools read.

use std::borrow::Cow;
use std::io::{self, Write};

use unspool_analysis::{CallTree, Node, Weight};

/// Writes a line `thread;outermost;innermost weight` for each stack, sorted by frame.
///
/// `weigh` picks the weight. Threads of one name, and functions of one name in different modules, are added up. A stack that weighs less
/// than `least`, with all that it calls, counts as its caller's.
pub fn write_folded(
    tree: &CallTree,
    weigh: impl Fn(Weight) -> u64,
    least: u64,
    mut out: impl Write,
) -> io::Result<()> {
    let nodes: Vec<_> = tree.nodes().collect();
    let size = nodes.last().map_or(0, |last| last.id() + 1);
    let mut children = vec![Vec::new(); size];
    let mut totals = vec![0u64; size];
    let mut roots = Vec::new();
    for node in nodes.into_iter().rev() {
        totals[node.id()] = totals[node.id()].saturating_add(weigh(node.weight()));
        match node.parent() {
            Some(parent) => {
                totals[parent.id()] = totals[parent.id()].saturating_add(totals[node.id()]);
                children[parent.id()].push(node);
            }
            None => roots.push(node),
        }
    }
    let mut writer = Writer { children, totals, least, line: Vec::new(), out: &mut out };
    let thread = |root: &Node<'_>| root.thread_name().map(|name| frame(name).into_owned());
    roots.sort_by_cached_key(|root| (thread(root), frame(root.name()).into_owned()));
    roots.chunk_by(|a, b| thread(a) == thread(b) && have_same_name(a, b)).try_for_each(|roots| {
        writer.line.clear();
        if let Some(name) = roots[0].thread_name() {
            writer.line.extend(frame(name).as_bytes());
            writer.line.push(b';');
        }
        writer.stack(roots)
    })
}

struct Writer<'a> {
    /// The callees of each node, by its id.
    children: Vec<Vec<Node<'a>>>,
    /// The weight of each node with all that it calls, by its id.
    totals: Vec<u64>,
    least: u64,
    line: Vec<u8>,
    out: &'a mut dyn Write,
}

impl Writer<'_> {
    /// Writes one line for sibling nodes of one name, and then the lines of their callees. The depth of a call tree
    /// is limited, so this recursion is too.
    fn stack(&mut self, same_name: &[Node<'_>]) -> io::Result<()> {
        let children = same_name.iter().flat_map(|node| std::mem::take(&mut self.children[node.id()]));
        let mut children: Vec<_> = children.collect();
        children.sort_by_cached_key(|node| frame(node.name()));
        let callees: Vec<_> =
            children.chunk_by(have_same_name).filter(|it| self.total(it) >= self.least).collect();
        let own = callees.iter().fold(self.total(same_name), |own, it| own.saturating_sub(self.total(it)));

        self.line.extend(frame(same_name[0].name()).as_bytes());
        if own > 0 {
            self.out.write_all(&self.line)?;
            writeln!(self.out, " {own}")?;
        }
        self.line.push(b';');
        let start = self.line.len();
        callees.into_iter().try_for_each(|same_name| {
            self.line.truncate(start);
            self.stack(same_name)
        })
    }

    fn total(&self, nodes: &[Node<'_>]) -> u64 {
        nodes.iter().fold(0, |sum, node| sum.saturating_add(self.totals[node.id()]))
    }
}

fn have_same_name(a: &Node<'_>, b: &Node<'_>) -> bool {
    frame(a.name()) == frame(b.name())
}

/// The format has no escapes. Readers split at `;`, trim lines, take a line that starts with `# ` for a comment, and
/// a number after a space at the end of a name for a second weight.
pub(crate) fn frame(name: &str) -> Cow<'_, str> {
    let name = Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or("_");
    let before_number = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    let spaces_mislead = name.starts_with('#') || before_number.ends_with(' ');
    if spaces_mislead {
        name.replace(';', ":").replace(' ', "_").into()
    } else if name.contains(';') {
        name.replace(';', ":").into()
    } else {
        name.into()
    }
}
