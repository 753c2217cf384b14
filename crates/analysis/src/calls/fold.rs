//! Sums up the calls that a frame repeats.

use foldhash::HashMap;

use super::event::{CallEvent, CallEventKind, Folded};
use crate::stacks::{Untraced, Weight};

/// With so many calls held back, all are reported, and folding starts afresh.
const MOST_HELD: usize = 1 << 18;
/// Likewise for a track with so many levels of them. That bounds the recursion here.
const MOST_LEVELS: usize = 256;

pub(super) struct Folder<'a, F> {
    tracks: Vec<Stack<'a>>,
    held: usize,
    has_time: bool,
    visit: F,
}

#[derive(Default)]
struct Stack<'a> {
    outermost: Children<'a>,
    /// The entry of each open frame, and what has ended in it.
    open: Vec<(CallEvent<'a>, Children<'a>)>,
    /// How many of those entries have been reported.
    entered: usize,
}

/// In the order of their first occurrences.
#[derive(Default)]
struct Children<'a> {
    nodes: Vec<Node<'a>>,
    places: HashMap<Key, usize>,
}

/// What the events have in common that are folded into one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    /// The function, the entrance and the ending.
    Call(usize, u8, u8),
    Untraced(Untraced),
    Write(u64),
}

struct Node<'a> {
    /// For calls, the end.
    event: CallEvent<'a>,
    key: Key,
    sums: Folded,
    children: Children<'a>,
    levels: usize,
}

impl<'a> Children<'a> {
    /// Returns how many nodes have become part of others.
    fn add(&mut self, node: Node<'a>) -> usize {
        let place = *self.places.entry(node.key).or_insert(self.nodes.len());
        let Some(first) = self.nodes.get_mut(place) else {
            self.nodes.push(node);
            return 0;
        };
        first.levels = first.levels.max(node.levels);
        first.sums.count += node.sums.count;
        first.sums.weight += node.sums.weight;
        first.sums.longest = first.sums.longest.max(node.sums.longest);
        if let (CallEventKind::Leave(own, _), CallEventKind::Leave(other, _)) =
            (&mut first.event.kind, node.event.kind)
        {
            own.site = own.site.filter(|_| own.site == other.site);
            first.event.now = node.event.now;
        }
        1 + node.children.nodes.into_iter().map(|child| first.children.add(child)).sum::<usize>()
    }

    /// Returns how many nodes there were.
    fn report<E>(
        self,
        parent_id: Option<u64>,
        visit: &mut impl FnMut(&CallEvent<'_>) -> Result<(), E>,
    ) -> Result<usize, E> {
        let mut count = self.nodes.len();
        for Node { event, sums, children, .. } in self.nodes {
            let event = CallEvent { parent_id, folded: Some(&sums).filter(|sums| sums.count > 1), ..event };
            if let CallEventKind::Leave(call, _) = event.kind {
                visit(&CallEvent { kind: CallEventKind::Enter(call), now: call.start, ..event })?;
                count += children.report(Some(call.id), visit)?;
            }
            visit(&event)?;
        }
        Ok(count)
    }
}

impl<'a, F: FnMut(&CallEvent<'_>) -> Result<(), E>, E> Folder<'a, F> {
    pub(super) fn new(has_time: bool, visit: F) -> Self {
        Folder { tracks: Vec::new(), held: 0, has_time, visit }
    }

    pub(super) fn add(&mut self, event: &CallEvent<'a>) -> Result<(), E> {
        self.tracks.resize_with(self.tracks.len().max(event.track + 1), Stack::default);
        let stack = &mut self.tracks[event.track];
        let (key, weight, children) = match event.kind {
            CallEventKind::Enter(_) => {
                stack.open.push((*event, Children::default()));
                return Ok(());
            }
            CallEventKind::Leave(call, ending) if stack.open.len() > stack.entered => {
                let children = stack.open.pop().map(|(_, children)| children).unwrap_or_default();
                let key = Key::Call(call.function_index, call.entrance as u8, ending as u8);
                (key, event.now - call.start, children)
            }
            CallEventKind::Leave(..) => {
                self.report(event.track)?;
                let stack = &mut self.tracks[event.track];
                stack.open.pop();
                stack.entered = stack.open.len();
                return (self.visit)(event);
            }
            CallEventKind::Gap(_) => return self.report(event.track).and_then(|()| (self.visit)(event)),
            CallEventKind::Write(value) => (Key::Write(value), Weight::default(), Children::default()),
            CallEventKind::Untraced(reason, time) => {
                (Key::Untraced(reason), Weight { time, ..Weight::default() }, Children::default())
            }
        };
        let levels = children.nodes.iter().map(|child| child.levels + 1).max().unwrap_or(0);
        let sums = Folded {
            count: 1,
            weight,
            longest: if self.has_time { weight.time } else { weight.instructions },
        };
        let siblings = stack.open.last_mut().map_or(&mut stack.outermost, |(_, children)| children);
        self.held = self.held + 1 - siblings.add(Node { event: *event, key, sums, children, levels });
        if self.held > MOST_HELD {
            self.finish()
        } else if levels > MOST_LEVELS {
            self.report(event.track)
        } else {
            Ok(())
        }
    }

    /// Reports all that is held of a track, with the entries of its open frames.
    fn report(&mut self, track: usize) -> Result<(), E> {
        let stack = &mut self.tracks[track];
        self.held -= std::mem::take(&mut stack.outermost).report(None, &mut self.visit)?;
        // Of the frames that have entered, only the innermost can hold anything.
        for (place, (entry, children)) in
            stack.open.iter_mut().enumerate().skip(stack.entered.saturating_sub(1))
        {
            if place >= stack.entered {
                (self.visit)(entry)?;
            }
            let id = if let CallEventKind::Enter(call) = entry.kind { Some(call.id) } else { None };
            self.held -= std::mem::take(children).report(id, &mut self.visit)?;
        }
        stack.entered = stack.open.len();
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<(), E> {
        (0..self.tracks.len()).try_for_each(|track| self.report(track))
    }
}
