//! Turns slices of stacks into frames that enter and leave once.

use std::ops::Range;

use super::Calls;
use super::event::{Call, CallEvent, CallEventKind};
use super::filter::{CallFilter, CallReport, Visibility, visibilities};
use super::sites::CallSites;
use crate::functions::FunctionId;
use crate::stacks::{Ending, Entrance, Frame, Mark, Moment, NodeId, Observer, Span, Track};

/// Calls `visit` with each event of the selected trace, until it fails.
pub(super) fn report<'a, E>(
    calls: &'a Calls<'a>,
    filter: CallFilter,
    visit: impl FnMut(&CallEvent<'a>) -> Result<(), E>,
) -> Result<CallReport, E> {
    let mut reporter = Reporter::new(calls, filter, Progress::default(), visit);
    let summary = calls.index.replay_in_order(&mut reporter);
    reporter.finish();
    reporter.visitor.result.map(|()| CallReport { summary, ..reporter.report })
}

/// The same for the stays at some places, given the progress before them. Gives that after them.
pub(super) fn report_places<'a, E>(
    calls: &'a Calls<'a>,
    progress: Progress,
    places: Range<usize>,
    is_last: bool,
    visit: impl FnMut(&CallEvent<'a>) -> Result<(), E>,
) -> Result<Progress, E> {
    let mut reporter = Reporter::new(calls, CallFilter::default(), progress, visit);
    calls.index.replay_places(places, &mut reporter);
    if is_last {
        reporter.finish();
    }
    reporter.visitor.result.map(|()| Progress { last_id: reporter.last_id, tracks: reporter.tracks })
}

/// All that later events depend on.
#[derive(Clone, Default)]
pub(super) struct Progress {
    last_id: u64,
    tracks: Vec<Reported>,
}

struct Reporter<'a, F, E> {
    calls: &'a Calls<'a>,
    filter: CallFilter,
    /// By function.
    visibilities: Vec<Visibility>,
    last_id: u64,
    tracks: Vec<Reported>,
    report: CallReport,
    visitor: Visitor<'a, F, E>,
}

/// What has been reported of a track.
#[derive(Clone, Default)]
struct Reported {
    number: usize,
    owner: usize,
    task: Option<usize>,
    /// Those that have begun and not ended.
    frames: Vec<Open>,
    /// How many of them have entered, or are passed over. The others have yet to prove long enough.
    entered: usize,
    /// Where the next would be.
    nesting: Nesting,
}

/// What is needed of a [`Frame`].
#[derive(Clone, Copy)]
struct Open {
    function: FunctionId,
    entrance: Entrance,
    is_inlined: bool,
    node: NodeId,
    start: Moment,
    /// 0 unless it is reported.
    id: u64,
    site: Option<u32>,
    nesting: Nesting,
}

/// A place among the frames that are reported.
#[derive(Clone, Copy, Default)]
struct Nesting {
    /// Frames that are too deep count.
    depth: usize,
    /// That of the innermost frame around it, or 0.
    id: u64,
}

impl Open {
    fn is(&self, frame: &Frame) -> bool {
        self.function == frame.function && self.start == frame.start
    }
}

struct Visitor<'a, F, E> {
    calls: &'a Calls<'a>,
    visit: F,
    result: Result<(), E>,
}

impl<'a, F: FnMut(&CallEvent<'a>) -> Result<(), E>, E> Visitor<'a, F, E> {
    /// Without the times that were read only to put the trace in order.
    #[inline(always)]
    fn shown(&self, moment: Moment) -> Moment {
        if self.calls.index.options.time {
            moment
        } else {
            Moment { instructions: moment.instructions, ..Moment::default() }
        }
    }

    /// Inlined, it lets the visitor's code for the other kinds of event fall away.
    #[inline(always)]
    fn emit(&mut self, track: &Reported, nesting: Nesting, now: Moment, kind: CallEventKind<'a>) {
        if self.result.is_err() {
            return;
        }
        let owner = &self.calls.index.owners[track.owner];
        let event = CallEvent {
            kind,
            track: track.number,
            task: track.task,
            thread: owner.thread,
            thread_name: owner.name.as_deref(),
            now: self.shown(now),
            depth: nesting.depth,
            parent_id: Some(nesting.id).filter(|&id| id != 0),
            folded: None,
        };
        if let Err(error) = (self.visit)(&event) {
            self.result = Err(error);
        }
    }

    #[inline(never)]
    fn emit_mark(&mut self, track: &Reported, nesting: Nesting, now: Moment, kind: CallEventKind<'a>) {
        self.emit(track, nesting, now, kind);
    }

    #[inline(always)]
    fn call(&self, open: &Open) -> Call<'a> {
        Call {
            id: open.id,
            function: &self.calls.functions[open.function],
            function_index: open.function as usize,
            entrance: open.entrance,
            start: self.shown(open.start),
            site: open.site.map(|site| site as usize),
        }
    }

    #[inline(always)]
    fn enter(&mut self, track: &Reported, open: &Open) {
        if open.id != 0 {
            self.emit(track, open.nesting, open.start, CallEventKind::Enter(self.call(open)));
        }
    }

    #[inline(never)]
    fn enter_open_frames(&mut self, track: &mut Reported) {
        track.frames[track.entered..].iter().for_each(|open| self.enter(track, open));
        track.entered = track.frames.len();
    }
}

impl<'a, F: FnMut(&CallEvent<'a>) -> Result<(), E>, E> Reporter<'a, F, E> {
    fn new(
        calls: &'a Calls<'a>,
        filter: CallFilter,
        Progress { last_id, tracks }: Progress,
        visit: F,
    ) -> Self {
        let visibilities = visibilities(calls.functions(), calls.is_chosen.as_deref(), filter.hide_stubs);
        let visitor = Visitor { calls, visit, result: Ok(()) };
        Reporter { calls, filter, visibilities, last_id, tracks, report: CallReport::default(), visitor }
    }

    fn finish(&mut self) {
        (0..self.tracks.len()).for_each(|track| self.end_unplayed(track, 0));
    }

    fn track(&mut self, track: &Track<'_>) -> &mut Reported {
        self.tracks.resize_with(self.tracks.len().max(track.number + 1), Reported::default);
        let reported = &mut self.tracks[track.number];
        reported.number = track.number;
        reported.owner = track.owner;
        reported.task = track.task;
        reported
    }

    #[inline]
    fn site(&self, sites: &CallSites, track: usize, frame: &Frame) -> Option<u32> {
        let (address, _) = frame.return_address().filter(|_| frame.entrance == Entrance::Call)?;
        let beneath = || self.tracks[track].frames.iter().rfind(|open| !open.is_inlined);
        sites.find(address, || Some(beneath()?.function))
    }

    #[inline(always)]
    fn begin(&mut self, track: usize, frame: &Frame) {
        let site = self.calls.sites.as_ref().and_then(|sites| self.site(sites, track, frame));
        let track = &mut self.tracks[track];
        let Frame { function, entrance, node, start, .. } = *frame;
        let (is_inlined, nesting) = (frame.inlined_depth > 0, track.nesting);
        let mut open = Open { function, entrance, is_inlined, node, start, id: 0, site, nesting };
        let is_visible = match self.visibilities[function as usize] {
            Visibility::Everywhere => true,
            Visibility::Inside => nesting.depth > 0,
            Visibility::Nowhere => false,
        };
        if is_visible && !frame.is_thunk() {
            track.nesting.depth += 1;
            if nesting.depth < self.filter.depth {
                self.last_id += 1;
                open.id = self.last_id;
                track.nesting.id = open.id;
            } else {
                self.report.too_deep += 1;
            }
        }
        track.frames.push(open);
        if self.filter.shortest == 0 {
            track.entered += 1;
            self.visitor.enter(track, &open);
        }
    }

    #[inline(always)]
    fn end(&mut self, track: usize, end: Moment, ending: Ending) {
        let track = &mut self.tracks[track];
        let Some(&open) = track.frames.last() else { return };
        if open.id != 0 && track.entered < track.frames.len() {
            let weight = end - open.start;
            if self.filter.shortest
                <= if self.calls.index.has_time { weight.time } else { weight.instructions }
            {
                self.visitor.enter_open_frames(track);
            } else {
                self.report.too_short += 1;
            }
        }
        track.frames.pop();
        track.nesting = open.nesting;
        if track.entered > track.frames.len() {
            track.entered -= 1;
            if open.id != 0 {
                self.visitor.emit(
                    track,
                    open.nesting,
                    end,
                    CallEventKind::Leave(self.visitor.call(&open), ending),
                );
            }
        }
    }

    /// All but `count` frames have ended in trace that was not played.
    #[inline(never)]
    fn end_unplayed(&mut self, track: usize, count: usize) {
        while let Some(open) = self.tracks[track].frames.get(count..).and_then(<[Open]>::last) {
            let (end, ending) = self.calls.index.end_of(open.node).unwrap_or((open.start, Ending::End));
            self.end(track, end, ending);
        }
    }

    /// Whether the track is in a call of a chosen function.
    fn is_inside(&self, track: usize) -> bool {
        self.calls.is_chosen.is_none() || self.tracks[track].nesting.depth > 0
    }
}

impl<'a, F: FnMut(&CallEvent<'a>) -> Result<(), E>, E> Observer for Reporter<'a, F, E> {
    fn open(&mut self, track: &Track<'_>) {
        let reported = self.track(track).frames.iter();
        let common = reported.zip(&track.frames).take_while(|(open, frame)| open.is(frame)).count();
        self.end_unplayed(track.number, common);
        track.frames[common..].iter().for_each(|frame| self.begin(track.number, frame));
    }

    #[inline]
    fn enter(&mut self, track: &Track<'_>, frame: &Frame) {
        self.begin(track.number, frame);
    }

    #[inline]
    fn leave(&mut self, track: &Track<'_>, _: &Frame, ending: Ending) {
        self.end(track.number, track.now, ending);
    }

    fn leave_unselected(&mut self, track: &Track<'_>, frame: &Frame, ending: Ending) {
        let place = track.frames.len();
        if self.track(track).frames.get(place).is_some_and(|open| open.is(frame)) {
            self.end_unplayed(track.number, place + 1);
            self.end(track.number, track.now, ending);
        }
    }

    fn detach(&mut self, track: &Track<'_>) {
        let pairs = self.track(track).frames.iter_mut().zip(&track.frames);
        pairs.take_while(|(open, frame)| open.is(frame)).for_each(|(open, frame)| open.node = frame.node);
    }

    fn untraced(&mut self, track: &Track<'_>, span: &Span) {
        let is_shown = self.calls.index.has_time && self.is_inside(track.number);
        let reported = &mut self.tracks[track.number];
        if !is_shown || reported.nesting.depth >= self.filter.depth {
            return;
        }
        let time = span.whole.end - span.whole.start;
        if time < self.filter.shortest {
            self.report.too_short += 1;
            return;
        }
        self.visitor.enter_open_frames(reported);
        let start = Moment { time: span.whole.start, ..track.now };
        self.visitor.emit_mark(reported, reported.nesting, start, CallEventKind::Untraced(span.reason, time));
    }

    fn mark(&mut self, track: &Track<'_>, mark: Mark) {
        self.track(track);
        if track.frames.is_empty() {
            self.end_unplayed(track.number, 0);
        }
        let reported = &self.tracks[track.number];
        let (nesting, kind) = match mark {
            Mark::Gap(cause) => (Nesting::default(), CallEventKind::Gap(cause)),
            Mark::Write(value) if self.is_inside(track.number) => {
                let depth = reported.nesting.depth.min(self.filter.depth);
                (Nesting { depth, ..reported.nesting }, CallEventKind::Write(value))
            }
            Mark::Write(_) => return,
        };
        self.visitor.emit_mark(reported, nesting, track.now, kind);
    }

    fn is_full(&self) -> bool {
        self.visitor.result.is_err()
    }
}
