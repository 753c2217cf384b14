//! The stack that runs, and those who are told how it changes.

use std::ops::Range;

use unspool_flow::Thread;

use super::chains::{ChainCopy, ChainId, Chains};
use super::frame::{Ending, Entrance, Frame, Link, NodeId, Origin, Untraced};
use super::steps::Inlining;
use super::weight::Moment;
use crate::functions::{Position, Role, Site};

/// Further tail calls take the place of the last.
const MAX_TAIL_CALLS: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Mark {
    Gap(&'static str),
    Write(u64),
}

/// Times at which none of a stack's instructions were traced.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub(crate) reason: Untraced,
    pub(crate) whole: Range<u64>,
    pub(crate) selected: Range<u64>,
}

/// Is told how stacks change in the selected trace. That comes in slices, each between [`Observer::open`] and
/// [`Observer::close`], and each of one stack.
#[allow(unused_variables)]
pub(crate) trait Observer {
    /// A slice begins, in the frames that the track has.
    fn open(&mut self, track: &Track<'_>) {}

    /// It ends, in the frames that the track has.
    fn close(&mut self, track: &Track<'_>) {}

    /// A frame is about to be added to the track's.
    fn enter(&mut self, track: &Track<'_>, frame: &Frame) {}

    /// A frame has been taken from the track's.
    fn leave(&mut self, track: &Track<'_>, frame: &Frame, ending: Ending);

    /// The same outside any slice. Frames that end in jobs with nothing selected are not reported.
    fn leave_unselected(&mut self, track: &Track<'_>, frame: &Frame, ending: Ending) {}

    /// The track's stack is no longer played, for now or for good.
    fn detach(&mut self, track: &Track<'_>) {}

    /// Time passes from the track's on.
    fn untraced(&mut self, track: &Track<'_>, span: &Span) {}

    /// It can come outside any slice.
    fn mark(&mut self, track: &Track<'_>, mark: Mark) {}

    /// An interrupt or an exception comes, selected or not. A trace can report one twice.
    fn interrupt(&mut self, track: &Track<'_>) {}

    /// Whether to stop decoding.
    fn is_full(&self) -> bool {
        false
    }
}

/// Where a stack was last taken up.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Resumed {
    /// A place among the index's jobs, and how many instructions of that had run.
    pub(crate) job: usize,
    pub(crate) in_job: u64,
    pub(crate) at: Moment,
}

/// A stack, with its owner and its time.
#[derive(Debug)]
pub(crate) struct Track<'a> {
    /// Numbers the threads and the tasks.
    pub(crate) number: usize,
    /// Numbers the tasks alone, from 1.
    pub(crate) task: Option<usize>,
    /// Numbers the threads alone. A stream stands in for a thread that is unknown, and tells the idle threads apart.
    pub(crate) owner: usize,
    /// The first of those that has its name.
    pub(crate) namesake: usize,
    pub(crate) thread: Option<Thread>,
    pub(crate) now: Moment,
    /// Outermost first.
    pub(crate) frames: Vec<Frame>,
    pub(crate) origin: Origin,
    pub(crate) resumed: Resumed,
    /// Whether a slice has begun.
    pub(super) is_open: bool,
    /// The frames before this one have run outside the selected CPUs or threads.
    pub(super) whole_from: NodeId,
    pub(super) window: Range<u64>,
    chains: ChainCopy<'a>,
}

impl<'a> Track<'a> {
    /// One with no frames, whose changes are all reported.
    pub(super) fn new(chains: &'a Chains) -> Track<'a> {
        Track {
            number: 0,
            task: None,
            owner: 0,
            namesake: 0,
            thread: None,
            now: Moment::default(),
            frames: Vec::new(),
            origin: Origin::Start,
            resumed: Resumed::default(),
            is_open: true,
            whole_from: NodeId(0),
            window: 0..u64::MAX,
            chains: ChainCopy::new(chains),
        }
    }

    /// Whether the selected trace shows all of a frame that ends now.
    #[inline]
    pub(crate) fn shows_whole(&self, frame: &Frame, ending: Ending) -> bool {
        !ending.is_unseen() && frame.node >= self.whole_from && self.window.contains(&frame.start.stamp)
    }

    /// There is always one while flow is followed.
    #[inline]
    pub(super) fn top(&self) -> &Frame {
        &self.frames[self.frames.len() - 1]
    }

    /// The place of the innermost frame that is not inlined.
    #[inline]
    pub(super) fn real_top(&self) -> usize {
        self.frames.len() - 1 - usize::from(self.top().inlined_depth)
    }

    /// The place of the first frame of the innermost link.
    #[inline]
    pub(super) fn link_start(&self) -> usize {
        self.frames.len() - 1 - usize::from(self.top().link_depth)
    }

    #[inline(always)]
    pub(super) fn push(&mut self, frame: Frame, observer: &mut impl Observer) {
        if self.is_open {
            observer.enter(self, &frame);
        }
        self.frames.push(frame);
    }

    /// Begins a link.
    #[inline(always)]
    pub(super) fn call(&mut self, site: Site, link: Link, observer: &mut impl Observer) {
        self.push(Frame::new(site, link, link.entrance, self.now), observer);
    }

    /// Leaves `depth` frames.
    #[inline(always)]
    pub(super) fn truncate(&mut self, depth: usize, ending: Ending, observer: &mut impl Observer) {
        while self.frames.len() > depth
            && let Some(frame) = self.frames.pop()
        {
            if self.is_open {
                observer.leave(self, &frame, ending);
            } else {
                observer.leave_unselected(self, &frame, ending);
            }
        }
    }

    /// How many frames there are up to the one at `place`, with those that are inlined into it.
    pub(super) fn depth_with_inlined(&self, place: usize) -> usize {
        place + 1 + self.frames[place + 1..].iter().take_while(|frame| frame.inlined_depth > 0).count()
    }

    /// The first frame of the site's function that is not inlined, from `first` on.
    pub(super) fn find_function(&self, site: Site, first: usize) -> Option<usize> {
        let is_it = |frame: &Frame| match site.position {
            Position::Inside => frame.region == site.region,
            _ => frame.function == site.function,
        };
        Some(first + self.frames[first..].iter().position(|frame| frame.inlined_depth == 0 && is_it(frame))?)
    }

    /// A jump stays among the functions that share a return.
    pub(super) fn jump(&mut self, site: Site, observer: &mut impl Observer) {
        let first = self.link_start();
        let last = self.real_top();
        let surplus =
            (first..=last).filter(|&place| self.frames[place].inlined_depth == 0).nth(MAX_TAIL_CALLS);
        match self.find_function(site, first) {
            Some(place) if site.position == Position::Inside || place == last => {
                self.truncate(self.depth_with_inlined(place), Ending::Jump, observer);
            }
            Some(place) => self.replace(place, site, observer),
            // The lazy resolver is a stub too, whatever its name.
            None if self.top().role == Role::Binder => {
                self.replace(last, Site { role: Role::Stub, ..site }, observer)
            }
            None if self.top().role.is_stub() => self.replace(last, site, observer),
            None => match surplus {
                Some(place) => self.replace(place, site, observer),
                None => self.tail_call(site, observer),
            },
        }
    }

    pub(super) fn tail_call(&mut self, site: Site, observer: &mut impl Observer) {
        let frame = Frame::new(site, Link::UNKNOWN, Entrance::TailCall, self.now).linked_to(self.top());
        self.push(frame, observer);
    }

    /// Ends the frames from `place` on, and begins one with the same link.
    pub(super) fn replace(&mut self, place: usize, site: Site, observer: &mut impl Observer) {
        let Frame { link, link_depth, .. } = self.frames[place];
        self.truncate(place, Ending::Jump, observer);
        let entrance = if link_depth == 0 && link.entrance != Entrance::Unseen {
            link.entrance
        } else {
            Entrance::TailCall
        };
        self.push(Frame { link_depth, ..Frame::new(site, link, entrance, self.now) }, observer);
    }

    /// Gives the innermost real frame these inlined frames.
    #[inline(always)]
    pub(super) fn inline(&mut self, inlining: Inlining, observer: &mut impl Observer) {
        if self.top().chain != inlining.chain {
            self.change_inlined(inlining.chain, inlining.entries, observer);
        }
    }

    /// The same where flow runs into the instruction. A part of a call that the compiler has put before its entry ends there.
    #[inline(always)]
    pub(super) fn run_into(&mut self, inlining: Inlining, observer: &mut impl Observer) {
        if inlining.entries != 0 {
            self.truncate(
                self.real_top() + 1 + inlining.entries.trailing_zeros() as usize,
                Ending::Return,
                observer,
            );
        }
        self.inline(inlining, observer);
    }

    #[inline(never)]
    fn change_inlined(&mut self, chain: ChainId, entries: u32, observer: &mut impl Observer) {
        let real = self.real_top();
        let Some(end) = self.chains.end(chain) else {
            return self.truncate(real + 1, Ending::Return, observer);
        };
        let place = real + usize::from(end.depth);
        if self.frames.get(place).is_some_and(|frame| frame.chain == chain) {
            return self.truncate(place + 1, Ending::Return, observer);
        }
        self.change_inlined(end.outer, entries, observer);
        let is_entry = entries >> (end.depth - 1) & 1 == 1;
        let frame = Frame {
            function: end.function,
            entrance: if is_entry { Entrance::Inlined } else { Entrance::Continued },
            start: self.now,
            node: NodeId::NONE,
            chain,
            inlined_depth: end.depth,
            ..*self.top()
        };
        self.push(frame.linked_to(self.top()), observer);
    }
}
