//! The tasks of an RTOS: where a return that has no exception open leads, and how tasks end and are named.

use foldhash::HashMap;

use super::lookahead::{Arrival, Upcoming};
use super::resolver::Resolver;
use super::search::Journey;
use super::tables::Edit;
use crate::functions::{FunctionId, Position};
use crate::stacks::frame::{Ending, Entrance, NodeId, Origin};

impl Resolver<'_> {
    /// Firmware has loaded a task's stack pointer, and returns. The running stack was `interrupted_at` an address, or
    /// else stops in a call.
    pub(super) fn switch_task(
        &mut self,
        arrival: Arrival,
        interrupted_at: Option<u64>,
        upcoming: Upcoming<'_>,
    ) {
        let Arrival { target, address } = arrival;
        self.thread.stack_loaded = None;
        if interrupted_at == Some(address) && !self.is_awaited(address) && self.may_run_on(upcoming)
            || self.search(arrival, Journey::Switch, interrupted_at, upcoming)
        {
            return;
        }
        if starts_task(arrival, upcoming) {
            self.start_task(target.site, interrupted_at);
        } else {
            self.switch_to_unknown(target.site, interrupted_at);
        }
    }

    /// Firmware returns from an exception, and none is open. Returns false if that is because the trace began in its
    /// handler, and flow goes on in what that interrupted.
    pub(super) fn return_without_exception(&mut self, arrival: Arrival, upcoming: Upcoming<'_>) -> bool {
        let is_known = self.is_awaited(arrival.address) || self.link_returning_to(arrival.address).is_some();
        // A handler ends with its calls, and a scheduler that is called does not.
        let is_scheduler = self.thread.stack.is_whole || self.track.link_start() > 0;
        if !is_scheduler {
            if !is_known && !starts_task(arrival, upcoming) {
                self.thread.stack_loaded = None;
                return false;
            }
            self.end(Ending::Return, Origin::Start);
        }
        self.switch_task(arrival, None, upcoming);
        true
    }

    /// Whether the innermost frame returns outside any exception, after it has loaded a task's stack pointer.
    pub(super) fn returns_on_task_stack(&self) -> bool {
        self.thread.stack_loaded.is_some_and(|frames| self.track.link_start() < frames)
            && self.innermost_exception().is_none()
    }

    /// Gives the running stack a track of its own.
    pub(super) fn number_task(&mut self) {
        self.recorder.tables.stacks[self.thread.stack.id as usize].task.get_or_insert_with(|| {
            self.task_count += 1;
            self.task_count
        });
    }

    /// The trace ends or breaks off, so what the parked tasks of firmware do next is unseen.
    pub(super) fn end_waiting_tasks(&mut self, ending: Ending) {
        if !self.is_firmware {
            return;
        }
        while let Some(parked) = self.parked.take_any(self.thread.space) {
            let tables = &mut self.recorder.tables;
            tables.edits[parked.edit] = Edit::End(ending);
            parked.frames.iter().for_each(|frame| tables.nodes[frame.node.0 as usize].ending = ending);
        }
    }

    /// The function that each task is named after, in order: its outermost. Some kernels start every task in one
    /// function of their own, which shows in a call that leads each task to another function. It is then that one.
    pub(super) fn task_functions(&self) -> Vec<FunctionId> {
        let tables = &self.recorder.tables;
        let frame = |node: NodeId| tables.node(node).and_then(|node| node.frame);
        let mut functions = vec![0; self.task_count];
        let mut started = HashMap::default();
        for stack in &tables.stacks {
            if let (Some(task), Some(root)) = (stack.task, frame(stack.root)) {
                functions[task - 1] = root.function;
                started.extend((root.entrance == Entrance::Task).then_some((stack.root.0, task - 1)));
            }
        }
        if started.len() < 2 {
            return functions;
        }
        // The address to return to, the task and its callee.
        let mut calls = Vec::from_iter(tables.nodes.iter().filter_map(|node| {
            let callee = node.frame.filter(|frame| frame.entrance == Entrance::Call)?;
            Some((callee.link.return_to?, *started.get(&node.parent.0)?, callee.function))
        }));
        calls.sort_unstable();
        calls.dedup();
        for site in calls.chunk_by(|a, b| a.0 == b.0) {
            let is_one_each = site.windows(2).all(|pair| pair[0].1 != pair[1].1);
            if is_one_each && site.iter().any(|call| call.2 != site[0].2) {
                site.iter().for_each(|&(_, task, callee)| functions[task] = callee);
            }
        }
        functions
    }
}

/// A function that was only interrupted at its first instruction returns into its caller.
fn starts_task(arrival: Arrival, upcoming: Upcoming<'_>) -> bool {
    arrival.target.site.position == Position::Entry
        && upcoming.future().returns.first().is_none_or(|first| first.target.site.position == Position::Entry)
}
