//! One thread's share of a call tree.

use super::legs::{LegBuilder, LegStacks};
use super::trie::{Cursor, Trie};
use crate::functions::{Catalog, FunctionId};
use crate::stacks::{
    Ending, Frame, LegObserver, Moment, Observer, Origin, Span, StackOptions, Track, Untraced, Weight,
};

pub(super) struct Builder<'a> {
    catalog: &'a Catalog,
    options: StackOptions,
    pub(super) trie: Trie,
    /// The node of the track's thread.
    thread: u32,
    /// At the node of the innermost frame, with those beneath it.
    cursor: Cursor,
    path: Vec<u32>,
    /// When the innermost frame last changed.
    charged: Moment,
    legs: LegBuilder,
    /// Room for the nodes of a leg's stacks.
    leg_nodes: Vec<u32>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(catalog: &'a Catalog, options: StackOptions, truncated: FunctionId) -> Builder<'a> {
        Builder {
            catalog,
            options,
            trie: Trie::new(truncated),
            thread: Trie::ROOT,
            cursor: Cursor::at(Trie::ROOT),
            path: Vec::new(),
            charged: Moment::default(),
            legs: LegBuilder::new(truncated),
            leg_nodes: Vec::new(),
        }
    }

    /// Gives the innermost frame all that has run since the last change.
    #[inline]
    fn charge(&mut self, now: Moment) {
        self.trie.nodes[self.cursor.node as usize].weight.wrapping_add(now - self.charged);
        self.charged = now;
    }

    #[inline]
    fn descend(&mut self, function: FunctionId) {
        self.path.push(self.cursor.node);
        let thread = self.thread;
        self.trie.descend(&mut self.cursor, function, |trie, parent, _| {
            trie.bounded_child(parent, function, thread)
        });
    }

    #[inline]
    fn ascend(&mut self, now: Moment) {
        self.charge(now);
        self.cursor.ascend_to(self.path.pop().unwrap_or(self.thread));
    }

    fn marker(&self, reason: Untraced) -> FunctionId {
        self.catalog.id(&format!("[untraced: {}]", reason.name()), "")
    }
}

impl Observer for Builder<'_> {
    fn open(&mut self, track: &Track<'_>) {
        let owner = if self.options.threads_by_name { track.namesake } else { track.owner };
        self.thread = self.trie.child(Trie::ROOT, owner as u32);
        self.cursor = Cursor::at(match track.origin {
            Origin::Start => self.thread,
            Origin::Gap => self.trie.child(self.thread, self.catalog.id("[gap]", "")),
            Origin::Lost => self.trie.child(self.thread, self.catalog.id("[unknown callers]", "")),
        });
        self.path.clear();
        self.charged = track.now;
        track.frames.iter().for_each(|frame| self.descend(frame.function));
    }

    fn close(&mut self, track: &Track<'_>) {
        self.charge(track.now);
    }

    #[inline]
    fn enter(&mut self, track: &Track<'_>, frame: &Frame) {
        self.charge(track.now);
        self.descend(frame.function);
    }

    #[inline]
    fn leave(&mut self, track: &Track<'_>, _: &Frame, _: Ending) {
        self.ascend(track.now);
    }

    fn untraced(&mut self, track: &Track<'_>, span: &Span) {
        if self.options.time {
            self.charge(track.now);
            self.descend(self.marker(span.reason));
            self.ascend(Moment { time: span.selected.end, ..track.now });
        }
    }
}

impl LegObserver for Builder<'_> {
    type Aside = LegStacks;

    #[inline(always)]
    fn begin_frame(&mut self, function: FunctionId, _: FunctionId) {
        self.legs.enter(function);
    }

    #[inline(always)]
    fn end_frame(&mut self, _: &Frame, _: FunctionId, weight: Weight) {
        self.legs.leave(weight);
    }

    fn place_in_leg(&self, _: &[Frame]) -> u32 {
        self.legs.cursor.node
    }

    fn untraced_in_leg(&mut self, place: u32, reason: Untraced, time: u64) {
        if self.options.time {
            self.legs.add(place, self.marker(reason), Weight { time, ..Weight::default() });
        }
    }

    fn end_leg(&mut self, now: Moment, open: &[Frame], aside: &mut LegStacks) -> u32 {
        open.iter().rev().for_each(|frame| self.legs.leave(now.wrapping_since(frame.start)));
        self.legs.end(aside)
    }

    fn end_job(aside: &mut LegStacks) -> usize {
        aside.finish()
    }

    fn pass_leg(&mut self, _: &Track<'_>, aside: &LegStacks, leg: u32) {
        self.leg_nodes.clear();
        self.leg_nodes.push(self.cursor.node);
        for stack in aside.of_leg(leg) {
            let parent = self.leg_nodes[stack.parent as usize];
            let node = self.trie.bounded_child(parent, stack.function, self.thread);
            self.trie.nodes[parent as usize].weight.wrapping_sub(stack.total);
            self.trie.nodes[node as usize].weight.wrapping_add(stack.total);
            self.leg_nodes.push(node);
        }
    }
}
