//! The plain walker: through the code, a block at a time.

use unspool_flow::engine::{BasicBlock, Needs, WalkGuard, Workspace, pointer};
use unspool_flow::{Block, Depth, Effect, EventKind, Evidence, GapCause, Isa};

use super::{Position, Target, Walker};

impl Walker {
    /// The next waypoint ran, and was taken or not.
    pub(crate) fn atom(&mut self, taken: bool, workspace: &mut Workspace<'_>) {
        self.infer_target(workspace);
        let mut guard = WalkGuard::new();
        while let Some(basic_block) = self.next_basic_block(&mut guard, workspace) {
            self.execute(basic_block, taken, workspace);
            if basic_block.exit.needs != Needs::Nothing {
                break;
            }
        }
    }

    /// The next instruction ran, and passed its condition or not. Gives its address and instruction set.
    pub(crate) fn instruction(&mut self, passed: bool, workspace: &mut Workspace<'_>) -> Option<(u64, Isa)> {
        self.infer_target(workspace);
        let (basic_block, count) = match self.report.take_part() {
            Some(part) => part,
            None => (self.next_basic_block(&mut WalkGuard::new(), workspace)?, 0),
        };
        let address = self.next_address();
        let next = basic_block.instructions.addresses().nth(count + 1);
        if self.rules.splits_t32
            && basic_block.instructions.isa() == Isa::T32
            && address.map(|address| address + 2) != Some(next.unwrap_or(basic_block.instructions.end()))
        {
            self.report.open_part(basic_block, count);
            self.lose(GapCause::Unsupported("a 32-bit Thumb instruction that is traced as two"), workspace);
            return None;
        }
        match next {
            Some(next) => {
                self.report.open_part(basic_block, count + 1);
                self.position = Position::At(pointer(next, basic_block.instructions.isa()));
            }
            None => self.execute(basic_block, passed, workspace),
        }
        Some((address?, basic_block.instructions.isa()))
    }

    /// The instructions that start before `end` ran, and none of them is a waypoint.
    ///
    /// An interrupted instruction that will be continued has `end` within it.
    pub(crate) fn walk_to(&mut self, end: u64, workspace: &mut Workspace<'_>) {
        self.infer_target(workspace);
        self.report.close(None, workspace.sink);
        let mut guard = WalkGuard::new();
        while self.next_address() != Some(end)
            && let Some(basic_block) = self.next_basic_block(&mut guard, workspace)
        {
            let block = basic_block.instructions;
            let passes_waypoint = end >= block.end() && basic_block.exit.needs != Needs::Nothing;
            if end < block.start() || passes_waypoint {
                return self.mismatch(Evidence::Outcome, Evidence::Address(end), workspace);
            }
            let count = block.addresses().take_while(|&address| address < end).count();
            self.report.block(&first(&basic_block, count), workspace.sink);
            self.position = Position::At(pointer(end.min(block.end()), block.isa()));
        }
    }

    /// The instructions up to and including the one at `last` ran, and none before it is a waypoint.
    pub(crate) fn walk_through(&mut self, last: u64, workspace: &mut Workspace<'_>) {
        self.infer_target(workspace);
        let mut guard = WalkGuard::new();
        while let Some(basic_block) = self.next_basic_block(&mut guard, workspace) {
            let (block, found) = (basic_block.instructions, basic_block.position_of(last));
            if found.is_none() && (last < block.end() || basic_block.exit.needs != Needs::Nothing) {
                return self.mismatch(Evidence::Outcome, Evidence::Address(last), workspace);
            }
            let ran = found.map_or(block, |index| first(&basic_block, index + 1));
            self.report.block(&ran, workspace.sink);
            self.position = Position::At(pointer(ran.end(), block.isa()));
            if found.is_some() {
                break;
            }
        }
    }

    /// A Source Address element: the waypoint at `source` was taken, and those on the way to it were not.
    pub(crate) fn source_address(&mut self, source: u64, workspace: &mut Workspace<'_>) {
        self.infer_target(workspace);
        let (address, _) = self.resolve(source);
        let mut guard = WalkGuard::new();
        while self.next_address().is_some_and(|next| next < address)
            && let Some(basic_block) = self.next_basic_block(&mut guard, workspace)
        {
            if basic_block.instructions.last() == address && basic_block.exit.needs != Needs::Nothing {
                return self.execute(basic_block, true, workspace);
            }
            if basic_block.instructions.last() >= address {
                break;
            }
            self.execute(basic_block, false, workspace);
        }
        // The code does not lead there, but the trace proves that this one instruction ran.
        self.address(Target::Compressed(source), workspace);
        match self.next_basic_block(&mut WalkGuard::new(), workspace) {
            Some(basic_block) if basic_block.instructions.instruction_count() == 1 => {
                self.execute(basic_block, true, workspace)
            }
            Some(_) => self.mismatch(Evidence::Outcome, Evidence::Address(address), workspace),
            None => {}
        }
    }

    /// A Q element: so many instructions ran, with their branches untraced, and flow came to `to`.
    pub(crate) fn q_element(&mut self, count: Option<u32>, to: Option<u64>, workspace: &mut Workspace<'_>) {
        self.infer_target(workspace);
        let target = to.map(|pointer| self.resolve(pointer).0);
        let path = count
            .zip(target)
            .and_then(|(count, target)| self.infer_q_path(count as usize, target, workspace));
        match path {
            Some(path) => {
                for (basic_block, count) in path {
                    let block = first(&basic_block, count);
                    match basic_block.effect {
                        Effect::Branch { conditional, .. } if block == basic_block.instructions => {
                            self.execute(basic_block, !conditional || target != Some(block.end()), workspace);
                        }
                        _ => {
                            self.report.block(&block, workspace.sink);
                            self.position = Position::At(pointer(block.end(), block.isa()));
                        }
                    }
                }
            }
            None => {
                self.end_gap(None, workspace);
                self.event(EventKind::UnknownPath { instructions: count, to: target }, workspace);
                self.position = Position::Unknown;
            }
        }
        if let Some(pointer) = to {
            self.address(Target::Compressed(pointer), workspace);
        }
        self.returns.clear();
    }

    /// The basic blocks, and how much of each, by which `count` instructions lead to `target` with no branch before
    /// the last.
    fn infer_q_path(
        &self,
        mut count: usize,
        target: u64,
        workspace: &mut Workspace<'_>,
    ) -> Option<Vec<(BasicBlock, usize)>> {
        let Position::At(here) = self.position else { return None };
        let (mut address, isa) = self.resolve(here);
        let (mut path, mut guard) = (Vec::new(), WalkGuard::new());
        while count > 0 && self.depth != Depth::Events {
            guard.enter(address).ok()?;
            let basic_block = workspace.basic_block_at(address, isa, &self.rules).ok()?;
            let used = count.min(basic_block.instructions.instruction_count());
            path.push((basic_block, used));
            count -= used;
            address = first(&basic_block, used).end();
            if address == basic_block.instructions.end()
                && matches!(basic_block.effect, Effect::Branch { .. })
            {
                return (count == 0).then_some(path);
            }
        }
        (count == 0 && address == target).then_some(path)
    }

    /// Works out where the latest branch led, when more flow follows with no address before it. A trace unit leaves
    /// the address out if it is on top of its return stack (TRCCONFIGR.RS, or bit 29 of a PTM's ETMCR).
    pub(crate) fn infer_target(&mut self, workspace: &mut Workspace<'_>) {
        match self.position {
            Position::At(here) if self.async_branch.is_some() => self.address(Target::Whole(here), workspace),
            Position::Branched { .. } => match self.returns.pop() {
                Some(caller) => self.address(Target::Whole(caller), workspace),
                None if self.rules.return_stack => self.lose(GapCause::UnknownCaller, workspace),
                None => self.mismatch(Evidence::Target, Evidence::Outcome, workspace),
            },
            _ => {}
        }
    }

    /// The basic block that flow enters next, unless flow is lost.
    fn next_basic_block(
        &mut self,
        guard: &mut WalkGuard,
        workspace: &mut Workspace<'_>,
    ) -> Option<BasicBlock> {
        let Position::At(here) = self.position else { return None };
        if self.depth == Depth::Events {
            self.position = Position::Unknown;
            return None;
        }
        self.locate_if_due(workspace);
        let (address, isa) = self.resolve(here);
        let read = guard.enter(address).and_then(|()| workspace.basic_block_at(address, isa, &self.rules));
        read.map_err(|cause| self.lose(cause, workspace)).ok()
    }

    /// Reports a whole basic block, and moves on from it.
    fn execute(&mut self, mut basic_block: BasicBlock, taken: bool, workspace: &mut Workspace<'_>) {
        let link = (taken && basic_block.exit.pushes).then(|| basic_block.successor_pointer(false));
        let block = basic_block.instructions;
        let leads_to_next = basic_block.successor_pointer(true) == basic_block.successor_pointer(false);
        match &mut basic_block.effect {
            Effect::Branch { target: None, .. } if taken => {
                self.report.open_branch(basic_block);
                self.position = Position::Branched { from: block.last(), link };
                if basic_block.exit.needs == Needs::PlainWalker {
                    self.event(EventKind::ExceptionReturn, workspace);
                }
                return;
            }
            // Some trace units give N for an unconditional branch to the next instruction.
            Effect::Branch { target: Some(_), .. } if leads_to_next => {}
            Effect::Branch { conditional: conditional @ false, .. } if !taken => {
                // Flow can resume within an IT block, after the `it` that makes this branch conditional.
                if block.isa() != Isa::T32 || block.instruction_count() > 4 {
                    return self.not_taken_mismatch(basic_block, workspace);
                }
                *conditional = true;
            }
            _ => {}
        }
        self.report.block(&basic_block.executed(taken, Some(basic_block.successor(taken))), workspace.sink);
        self.position = Position::At(basic_block.successor_pointer(taken));
        if let Some(link) = link {
            self.returns.push(link);
        }
    }

    /// The trace has "not taken" for a branch that is always taken, so the code was patched or is another.
    /// The gap says so, and the instruction after it is the next address that the trace gives.
    fn not_taken_mismatch(&mut self, basic_block: BasicBlock, workspace: &mut Workspace<'_>) {
        let block = basic_block.instructions;
        self.report.block(&block, workspace.sink);
        self.position = Position::At(pointer(block.last(), block.isa()));
        self.mismatch(Evidence::Taken(true), Evidence::Taken(false), workspace);
        self.address(Target::Whole(basic_block.successor_pointer(false)), workspace);
    }
}

/// The block of the first `count` instructions of a basic block, at least one, with no branch.
fn first(basic_block: &BasicBlock, count: usize) -> Block {
    basic_block.prefix(count).unwrap_or(basic_block.instructions)
}
