//! Plays the barriers of one stay on the true stack, and records what each does.

use super::lookahead::Upcoming;
use super::parked::{Parked, ParkedStacks};
use super::stack::Stack;
use super::summary::{Barrier, Restart, StaySummary};
use super::tables::{Checkpoint, Edit, StackInfo, Tables};
use crate::functions::{FunctionId, Position, Role, Site};
use crate::stacks::chains::Chains;
use crate::stacks::frame::{Ending, Entrance, Frame, Link, NodeId, Origin, SEARCH_DEPTH, Untraced};
use crate::stacks::local::Pending;
use crate::stacks::steps::{Action, Target, Transfer};
use crate::stacks::track::{Observer, Track};
use crate::stacks::weight::{Moment, Offset};

/// Of a deeper stack, only the outer half is kept.
pub(super) const MAX_DEPTH: usize = 1 << 16;

/// What a thread keeps from stay to stay.
#[derive(Default)]
pub(super) struct ThreadState {
    pub(super) frames: Vec<Frame>,
    pub(super) stack: Stack,
    pub(super) pending: Option<Pending>,
    /// The origin of its next stack, while it has none.
    pub(super) next_origin: Origin,
    /// The frames before a gap in the code, which a return into them takes up again.
    pub(super) before_gap: Option<(Vec<Frame>, Origin)>,
    /// The instruction count at the last return from an exception, which a trace can report twice.
    pub(super) exception_left: Option<u64>,
    /// The stamp at which that exception began.
    pub(super) exception_began: u64,
    /// How many frames it had when it loaded a task's stack pointer, until it returns to some task.
    pub(super) stack_loaded: Option<usize>,
    /// The moment of its stack, and its own, at the end of its last stay.
    pub(super) left: Moment,
    pub(super) total: Moment,
    pub(super) was_selected: bool,
    /// The ticket of the stack that it began on, while that is parked.
    pub(super) native_ticket: Option<u64>,
    /// Names its address space.
    pub(super) space: u64,
    /// The times at which it starts another program, and has not yet been seen to, last first.
    pub(super) execs: Vec<u64>,
}

/// What is known of a stay before it is played.
pub(super) struct StayContext {
    pub(super) pause: Option<Untraced>,
    /// If the thread may have run unseen since its last stay: how its stack ends, and the origin of the next.
    pub(super) interruption: Option<(Ending, Origin)>,
    pub(super) is_selected: bool,
    /// No step is earlier than this.
    pub(super) least_time: u64,
}

/// Turns changes of the track into edits. The nodes of new frames are added in order, but numbered only afterwards.
pub(super) struct Recorder {
    pub(super) tables: Tables,
    /// The nodes of the track's frames, after that of their unknown caller.
    path: Vec<NodeId>,
}

impl Observer for Recorder {
    fn enter(&mut self, _: &Track<'_>, frame: &Frame) {
        let node = self.add(*frame);
        self.tables.edits.push(Edit::Enter(node));
    }

    fn leave(&mut self, track: &Track<'_>, _: &Frame, ending: Ending) {
        self.remove(track.now, ending);
        self.tables.edits.push(Edit::Leave(ending));
    }
}

impl Recorder {
    fn top(&self) -> NodeId {
        self.path.last().copied().unwrap_or(NodeId::NONE)
    }

    fn add(&mut self, frame: Frame) -> NodeId {
        let node = self.tables.add_node(Some(frame), self.top());
        self.path.push(node);
        node
    }

    fn remove(&mut self, end: Moment, ending: Ending) {
        if let Some(node) = self.path.pop() {
            self.tables.end_node(node, end, ending);
        }
    }
}

pub(super) struct Resolver<'a> {
    pub(super) recorder: Recorder,
    pub(super) track: Track<'a>,
    pub(super) thread: ThreadState,
    pub(super) parked: ParkedStacks,
    pub(super) has_sideband: bool,
    pub(super) is_firmware: bool,
    /// The function that stands for frames past the limit of depth.
    truncated: FunctionId,
    pub(super) has_truncated: bool,
    /// How many frames the second pass has to load.
    pub(super) loaded_frames: u64,
    pub(super) task_count: usize,
    /// The earliest time at which a stack that this stay has resumed was parked.
    pub(super) earliest_time: u64,
    is_selected: bool,
    /// The barrier in hand: its moment in the job, where its edits start, and the stop that ends just before it.
    in_job: Moment,
    first_edit: usize,
    stop: Option<Restart>,
    stack_offset: Offset,
    thread_offset: Offset,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(chains: &'a Chains, truncated: FunctionId, has_sideband: bool) -> Resolver<'a> {
        let mut tables = Tables::default();
        tables.stacks.push(StackInfo { origin: Origin::Start, task: None, root: NodeId::NONE });
        Resolver {
            recorder: Recorder { tables, path: Vec::new() },
            track: Track::new(chains),
            thread: ThreadState::default(),
            parked: ParkedStacks::default(),
            has_sideband,
            is_firmware: false,
            truncated,
            has_truncated: false,
            loaded_frames: 0,
            task_count: 0,
            earliest_time: 0,
            is_selected: false,
            in_job: Moment::default(),
            first_edit: 0,
            stop: None,
            stack_offset: Offset::default(),
            thread_offset: Offset::default(),
        }
    }

    /// Plays a stay of [`Resolver::thread`], whose barriers are the first of `upcoming`. Gives its checkpoint.
    pub(super) fn play(
        &mut self,
        stay: &StaySummary,
        context: &StayContext,
        mut upcoming: Upcoming<'_>,
    ) -> u32 {
        let frames = std::mem::take(&mut self.thread.frames);
        self.attach(frames);
        let mut left = self.thread.left;
        if self.track.frames.is_empty() {
            left.time = left.time.max(context.least_time);
        }
        self.is_selected = self.thread.was_selected;
        self.track.now = left;
        let checkpoint = self.checkpoint(context.pause);
        self.is_selected = context.is_selected;
        self.earliest_time = if self.track.frames.is_empty() { stay.begin.stamp } else { left.stamp };
        self.stack_offset = Offset::new(left, stay.begin);
        self.thread_offset = Offset::new(Moment { time: left.time, ..self.thread.total }, stay.begin);

        let mut dropped = stay.dropped.iter();
        let mut interruption = context.interruption;
        while let Some((barrier, rest)) = upcoming.barriers.split_first() {
            for &end in dropped.by_ref().take(barrier.dropped.into()) {
                self.track.frames.pop();
                self.recorder.remove(self.stack_offset.apply(end), Ending::Return);
            }
            let (opened, later_opened) = upcoming.opened.split_at(barrier.opened.into());
            upcoming.barriers = rest;
            upcoming.opened = later_opened;
            self.reach(barrier, opened, left);
            if let Some((ending, origin)) = interruption.take() {
                self.end_before_stop(ending, origin);
                self.end_waiting_tasks(ending);
            }
            self.apply(barrier.step.action, upcoming);
            if rest.is_empty() && upcoming.later.is_empty() {
                self.end(Ending::End, Origin::Start);
                self.end_waiting_tasks(Ending::End);
            }
            self.recorder.tables.edits.push(Edit::Done);
        }
        self.thread.left = self.track.now;
        self.thread.total = self.thread_offset.apply(stay.end);
        self.thread.was_selected = context.is_selected;
        self.thread.frames = self.detach();
        checkpoint
    }

    /// Brings the track up to a barrier. The stay's stack was `left` at some moment.
    fn reach(&mut self, barrier: &Barrier, opened: &[Frame], left: Moment) {
        self.first_edit = self.recorder.tables.edits.len();
        if !opened.is_empty() {
            let first = NodeId(self.recorder.tables.nodes.len() as u32);
            self.recorder.tables.edits.push(Edit::Number(first));
        }
        for frame in opened {
            let mut frame = Frame { start: self.stack_offset.apply(frame.start), ..*frame };
            if frame.link_depth > 0 {
                frame = frame.linked_to(self.track.top());
            }
            if frame.inlined_depth > 0 {
                frame.role = self.track.top().role;
            }
            self.recorder.add(frame);
            self.track.frames.push(frame);
        }
        self.in_job = barrier.step.at;
        self.track.now = self.stack_offset.apply(self.in_job);
        self.stop = barrier.restart.map(|restart| match restart.number {
            0 => Restart { number: 0, time: left.time, stamp: left.stamp },
            _ => Restart { time: restart.time.max(left.time), ..restart },
        });
        self.thread.pending = barrier.pending.or(self.thread.pending);
    }

    fn apply(&mut self, action: Action, upcoming: Upcoming<'_>) {
        let pending = self.thread.pending;
        match action {
            Action::Land(target, address) => self.land(target, address, upcoming),
            Action::Branch(_, target, _) | Action::Handle(target) if self.track.frames.is_empty() => {
                self.begin(target.site, self.thread.next_origin);
            }
            Action::Branch(transfer, target, address) => self.branch(transfer, target, address, upcoming),
            Action::Leave(Transfer::FarReturn, _) => self.leave_exception(),
            Action::Leave(transfer, next) => self.thread.pending = Some(Pending::after_leave(transfer, next)),
            Action::End { next, .. } => self.thread.pending = pending.or(next.map(Pending::Flow)),
            Action::Suspend(..) | Action::Handle(_) if pending == Some(Pending::Abort) => {}
            Action::Suspend(target, address) => {
                if pending.is_some() || self.track.frames.is_empty() {
                    // What follows is the exception's, and says nothing of this frame until it returns.
                    let upcoming = match self.thread.stack_loaded {
                        Some(_) => Upcoming { pending: Some(Pending::Suspended(address)), ..upcoming },
                        None => Upcoming { barriers: &[], later: &[], ..upcoming },
                    };
                    self.land(target, address, upcoming);
                    self.settle(target);
                }
                self.thread.pending = Some(Pending::Suspended(address));
            }
            Action::Handle(target) => {
                self.thread.pending = None;
                self.call(target.site, pending.and_then(Pending::expected), Entrance::Exception);
            }
            Action::ExceptionReturn => {
                let is_reported = self.thread.exception_left == Some(self.track.now.instructions);
                if !is_reported && self.innermost_exception().is_some() {
                    self.leave_exception();
                }
            }
            Action::LoadStack => self.thread.stack_loaded = Some(self.track.frames.len()),
            Action::Disable => self.thread.pending = Some(Pending::after_disable(pending)),
            Action::Abort => self.thread.pending = Some(Pending::Abort),
            Action::Forget => {
                self.end_before_stop(Ending::Lost, Origin::Lost);
                self.end_waiting_tasks(Ending::Lost);
            }
            Action::Gap { is_in_code, loses_packets, .. } => {
                if loses_packets {
                    self.end_waiting_tasks(Ending::Gap);
                }
                let mut before = self.thread.before_gap.take();
                if (1..=SEARCH_DEPTH).contains(&self.track.frames.len()) {
                    let origin = self.recorder.tables.stacks[self.thread.stack.id as usize].origin;
                    before = Some((self.track.frames.clone(), origin));
                }
                self.end_before_stop(Ending::Gap, Origin::Gap);
                self.thread.before_gap = if is_in_code { before } else { None };
            }
            Action::Inlined(inlining) if !self.track.frames.is_empty() => {
                self.track.run_into(inlining, &mut self.recorder);
            }
            _ => {}
        }
        if let Some(target) = action.landing() {
            self.thread.pending = None;
            self.limit_depth();
            if matches!(action, Action::Branch(Transfer::Return, ..))
                && self.track.top().region == target.site.region
            {
                self.track.run_into(target.inlining, &mut self.recorder);
            }
            self.settle(target);
        }
    }

    /// Makes the innermost frame that of the code which runs.
    fn settle(&mut self, target: Target) {
        if self.track.top().region != target.site.region {
            self.track.jump(target.site, &mut self.recorder);
        }
        self.track.inline(target.inlining, &mut self.recorder);
    }

    pub(super) fn call(&mut self, site: Site, return_to: Option<u64>, entrance: Entrance) {
        self.track.call(site, Link { return_to, entrance }, &mut self.recorder);
    }

    /// Adds a frame that has been open for a time that is not known.
    pub(super) fn infer(&mut self, site: Site, link: Link) {
        self.track.push(Frame::new(site, link, Entrance::Unseen, self.track.now), &mut self.recorder);
    }

    pub(super) fn truncate(&mut self, depth: usize, ending: Ending) {
        self.track.truncate(depth, ending, &mut self.recorder);
        self.thread.stack.truncated.take_if(|&mut (place, _)| place >= depth);
    }

    /// One frame takes the place of the inner half of a stack that is too deep, and counts their returns.
    fn limit_depth(&mut self) {
        if self.track.frames.len() <= MAX_DEPTH {
            return;
        }
        self.has_truncated = true;
        let top = self.track.frames[self.track.real_top()];
        let half = MAX_DEPTH / 2 - usize::from(self.track.frames[MAX_DEPTH / 2].link_depth);
        let earlier = self.thread.stack.truncated;
        let first = earlier.map_or(half, |(place, _)| place + 1);
        let links = self.track.frames[first..].iter().filter(|frame| frame.link_depth == 0).count() as u64;
        self.truncate(first, Ending::Lost);
        self.thread.stack.truncated = Some(match earlier {
            // The frame above the marker is counted already.
            Some((place, hidden)) => (place, hidden + links - 1),
            None => {
                let function = self.truncated;
                self.infer(
                    Site { function, region: function, position: Position::Unknown, role: Role::Plain },
                    Link::UNKNOWN,
                );
                (first, links)
            }
        });
        self.infer(top.site(), Link::UNKNOWN);
    }

    /// The outermost frame has returned to `address`, in a caller that was there all along.
    pub(super) fn reveal(&mut self, site: Site, address: u64) {
        self.truncate(0, Ending::Return);
        let stack = &mut self.thread.stack;
        let node = stack.unknown_caller;
        let frame = Frame::new(site, Link::UNKNOWN, Entrance::Unseen, stack.began);
        stack.revealed += 1;
        stack.is_whole = false;
        stack.unknown_caller = self.recorder.tables.add_node(None, NodeId::NONE);
        let revealed = &mut self.recorder.tables.nodes[node.0 as usize];
        revealed.frame = Some(Frame { node, ..frame });
        revealed.parent = stack.unknown_caller;
        revealed.revealed_at = Some(address);
        self.recorder.tables.stacks[stack.id as usize].root = node;
        self.recorder.path = vec![stack.unknown_caller, node];
        self.track.frames.push(frame);
    }

    /// Begins a stack, where there is none.
    pub(super) fn begin(&mut self, site: Site, origin: Origin) {
        self.begin_with(&[Frame::new(site, Link::UNKNOWN, Entrance::Unseen, Moment::default())], origin);
        self.thread.stack.is_native = origin == Origin::Start;
    }

    /// The same with several frames, all of them inferred.
    pub(super) fn begin_with(&mut self, frames: &[Frame], origin: Origin) {
        let time = self.stack_offset.apply(self.in_job).time;
        let began = Moment { time, ..self.thread_offset.apply(self.in_job) };
        let tables = &mut self.recorder.tables;
        let unknown_caller = tables.add_node(None, NodeId::NONE);
        self.thread.stack =
            Stack { id: tables.stacks.len() as u32, began, unknown_caller, ..Stack::default() };
        tables.stacks.push(StackInfo { origin, task: None, root: NodeId(tables.nodes.len() as u32) });
        self.thread.before_gap = None;
        self.recorder.path = vec![unknown_caller];
        for frame in frames {
            let frame = Frame { entrance: Entrance::Unseen, start: began, ..*frame };
            self.recorder.add(frame);
            self.track.frames.push(frame);
        }
        self.track.now = began;
        self.stack_offset = Offset::new(began, self.in_job);
        let checkpoint = self.checkpoint(None);
        self.recorder.tables.edits.push(Edit::Load(checkpoint));
    }

    /// Ends all frames. The next stack has this origin.
    pub(super) fn end(&mut self, ending: Ending, origin: Origin) {
        if !self.track.frames.is_empty() {
            self.end_nodes(ending);
            self.track.frames.clear();
            self.recorder.tables.edits.push(Edit::End(ending));
        }
        self.recorder.path.clear();
        self.thread.stack = Stack::default();
        self.thread.pending = None;
        self.thread.stack_loaded = None;
        self.thread.before_gap = None;
        self.thread.next_origin = origin;
    }

    /// The same at the time that tracing stopped, if it has only just started again.
    pub(super) fn end_before_stop(&mut self, ending: Ending, origin: Origin) {
        let now = self.track.now;
        let edits = &mut self.recorder.tables.edits;
        let is_unchanged = edits[self.first_edit..].iter().all(|edit| matches!(edit, Edit::Number(_)));
        if let Some(Restart { number, time, stamp }) = self.stop.take()
            && is_unchanged
            && !self.track.frames.is_empty()
        {
            edits.insert(self.first_edit, Edit::SkipStop(number));
            self.track.now = Moment { time, stamp, ..now };
        }
        self.end(ending, origin);
        self.track.now = now;
    }

    /// When tracing stopped, if it has only just started again, and otherwise now.
    pub(super) fn stop_time(&self) -> u64 {
        self.stop.map_or(self.track.now.time, |restart| restart.time)
    }

    fn end_nodes(&mut self, ending: Ending) {
        for &node in &self.recorder.path[1..] {
            self.recorder.tables.end_node(node, self.track.now, ending);
        }
    }

    /// Puts the stack aside. It ends here, unless it is resumed.
    pub(super) fn park(&mut self, interrupted_at: Option<u64>) {
        if self.track.frames.is_empty() {
            return;
        }
        self.end_nodes(Ending::Lost);
        let frames = self.detach();
        let checkpoint = self.checkpoint(Some(Untraced::Parked));
        let edits = &mut self.recorder.tables.edits;
        let ticket = self.parked.park(
            self.thread.space,
            self.thread.stack,
            frames,
            interrupted_at,
            checkpoint,
            edits.len(),
        );
        edits.push(Edit::End(Ending::Lost));
        if self.thread.stack.is_native {
            self.thread.native_ticket = Some(ticket);
        }
        self.recorder.path.clear();
    }

    /// Takes up a parked stack, where there is none.
    pub(super) fn resume_parked(&mut self, mut parked: Parked) {
        parked.stack.is_native &=
            self.thread.native_ticket.take_if(|ticket| *ticket == parked.ticket).is_some();
        let tables = &mut self.recorder.tables;
        tables.edits[parked.edit] = Edit::Park;
        tables.edits.push(Edit::Load(parked.checkpoint));
        let left = tables.checkpoints[parked.checkpoint as usize].left;
        self.earliest_time = self.earliest_time.min(left.stamp);
        self.stack_offset = Offset::new(left, self.in_job);
        self.track.now = self.stack_offset.apply(self.in_job);
        self.thread.stack = parked.stack;
        self.number_task();
        self.attach(parked.frames);
    }

    /// Gives the track these frames of [`ThreadState::stack`], which have their nodes.
    fn attach(&mut self, frames: Vec<Frame>) {
        self.recorder.path.clear();
        if !frames.is_empty() {
            self.recorder.path.push(self.thread.stack.unknown_caller);
            self.recorder.path.extend(frames.iter().map(|frame| frame.node));
        }
        self.track.frames = frames;
    }

    /// Takes the track's frames, and gives them their nodes.
    fn detach(&mut self) -> Vec<Frame> {
        if !self.is_selected {
            self.thread.stack.whole_from = NodeId(self.recorder.tables.nodes.len() as u32);
        }
        let mut frames = std::mem::take(&mut self.track.frames);
        for (frame, &node) in frames.iter_mut().zip(self.recorder.path.iter().skip(1)) {
            frame.node = node;
        }
        frames
    }

    fn checkpoint(&mut self, pause: Option<Untraced>) -> u32 {
        self.loaded_frames += (self.recorder.path.len() + self.thread.stack.revealed as usize) as u64;
        self.recorder.tables.add_checkpoint(Checkpoint {
            top: self.recorder.top(),
            stack: self.thread.stack.id,
            left: self.track.now,
            pause,
            was_selected: self.is_selected,
            whole_from: self.thread.stack.whole_from,
        })
    }
}
