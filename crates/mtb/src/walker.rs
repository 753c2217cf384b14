//! From packets to blocks and events.
//!
//! Between one packet's destination and the next one's source, flow ran straight on. That path is checked against the
//! code before any of it is reported, since a stale packet of a ring buffer looks like any other.

use unspool_flow::engine::{BasicBlock, Exit, GapTracker, Needs, Rules, Workspace};
use unspool_flow::{
    BranchKind, Effect, Event, EventKind, Evidence, GapCause, Instruction, InstructionError, Isa, Time,
};

use crate::Packet;
use crate::handlers::Handlers;

/// From here up no code can run. A branch to such an address returns from an exception, or to the Secure state.
const FIRST_MAGIC_ADDRESS: u64 = 0xf000_0000;
const FIRST_EXC_RETURN: u64 = 0xff00_0000;
/// No firmware runs straight on for more bytes than this.
const LONGEST_PATH: u64 = 64 << 10;
/// Exceptions nest no deeper than they have priorities.
const MOST_NESTED: usize = 256;
/// An `it` makes up to so many instructions conditional.
const IT_BLOCK: usize = 4;

struct Branches;

impl Rules for Branches {
    fn decode(&self, bytes: &[u8], address: u64, isa: Isa) -> Result<Instruction, InstructionError> {
        let mut instruction = unspool_isa::decode(bytes, address, isa)?;
        if let Effect::Marked(_) = instruction.effect {
            instruction.effect = Effect::None;
        }
        Ok(instruction)
    }

    fn exit(&self, effect: Effect, _: u64) -> Exit {
        Exit {
            needs: if effect == Effect::None { Needs::Nothing } else { Needs::PlainWalker },
            pushes: false,
        }
    }
}

#[derive(Clone, Copy)]
enum Position {
    Unknown,
    At(u64),
    /// Between the two packets of a return through a magic address, with the block that returned, if it is known.
    Returning(Option<BasicBlock>),
}

pub(crate) struct Walker {
    events_only: bool,
    /// The offset of the packet at hand.
    offset: u64,
    position: Position,
    is_enabled: bool,
    gap: GapTracker,
    handlers: Handlers,
    /// Where the exceptions in progress will return to.
    interrupted: Vec<u64>,
    path: Vec<BasicBlock>,
}

impl Walker {
    pub(crate) fn new(events_only: bool) -> Walker {
        Walker {
            events_only,
            offset: 0,
            position: Position::Unknown,
            is_enabled: false,
            gap: GapTracker::default(),
            handlers: Handlers::default(),
            interrupted: Vec::new(),
            path: Vec::new(),
        }
    }

    pub(crate) fn packet(&mut self, packet: Packet, offset: u64, workspace: &mut Workspace<'_>) {
        self.offset = offset;
        if packet.is_unwritten() || packet.starts_trace {
            self.stop(workspace);
        }
        if packet.is_unwritten() {
            return;
        }
        let (source, destination) = (u64::from(packet.source), u64::from(packet.destination));
        let is_second_half = source >= FIRST_MAGIC_ADDRESS;
        let mut last = None;
        match self.position {
            Position::Unknown => {}
            Position::Returning(returned) if is_second_half => {
                self.finish_return(returned, packet, workspace)
            }
            Position::Returning(_) => self.lose(mismatch(Evidence::Target, source), workspace),
            Position::At(start) => match self.follow(start, packet, workspace) {
                Ok(branch) if destination >= FIRST_MAGIC_ADDRESS => last = branch,
                Ok(_) if packet.is_exception => self.enter_handler(Some(source), destination, workspace),
                Ok(branch) => {
                    branch.iter().for_each(|it| workspace.sink.block(&it.executed(true, Some(destination))))
                }
                Err(cause) => self.lose(cause, workspace),
            },
        }
        if destination >= FIRST_MAGIC_ADDRESS {
            // Where flow is lost, the second half is where it resumes.
            if let Position::At(_) = self.position {
                self.position = Position::Returning(last);
            }
        } else {
            self.arrive(destination, workspace);
        }
    }

    pub(crate) fn lose_trace(&mut self, offset: u64, workspace: &mut Workspace<'_>) {
        self.offset = offset;
        self.lose(GapCause::LostTrace, workspace);
    }

    pub(crate) fn finish(&mut self, offset: u64, workspace: &mut Workspace<'_>) {
        self.offset = offset;
        self.forget_position(workspace);
        self.end_gap(offset, None, workspace);
    }

    /// Reports what ran from `start` up to the packet's source, but for the block of its branch, which it gives.
    fn follow(
        &mut self,
        start: u64,
        packet: Packet,
        workspace: &mut Workspace<'_>,
    ) -> Result<Option<BasicBlock>, GapCause> {
        if self.events_only {
            return Ok(None);
        }
        let (source, destination) = (u64::from(packet.source), u64::from(packet.destination));
        let misfit = mismatch(Evidence::Outcome, source);
        self.path.clear();
        let mut next = start;
        let (last, before) = loop {
            if packet.is_exception && next == source {
                break (None, 0);
            }
            let mut block = workspace.basic_block_at(next, Isa::T32, &Branches)?;
            if source < next || source - start > LONGEST_PATH {
                return Err(misfit);
            }
            if let Some(before) = block.position_of(source) {
                break (Some(block), before);
            }
            next = block.instructions.end();
            if let Effect::Branch { conditional: conditional @ false, target, .. } = &mut block.effect {
                // Flow can resume within an IT block, after the `it` that makes this branch conditional.
                let may_follow_it = self.path.is_empty() && follows_it(block.instructions, workspace);
                if *target != Some(next) && !may_follow_it {
                    return Err(misfit);
                }
                *conditional = may_follow_it;
            }
            self.path.push(block);
        };

        let (mut rest, mut branch) = (last.and_then(|block| block.prefix(before)), None);
        if let (Some(block), false) = (last, packet.is_exception) {
            let end = block.instructions.addresses().nth(before + 1);
            match (end, block.effect) {
                (None, Effect::Branch { target, .. }) if target.is_none_or(|it| it == destination) => {
                    (rest, branch) = (None, Some(block));
                }
                // An `isb` fetches the next instruction anew.
                (Some(end), _) if end == destination => rest = block.prefix(before + 1),
                (None, Effect::None) if block.instructions.end() == destination => {
                    rest = Some(block.instructions)
                }
                _ => return Err(mismatch(Evidence::Target, destination)),
            }
        }
        self.path
            .iter()
            .for_each(|block| workspace.sink.block(&block.executed(false, Some(block.successor(false)))));
        rest.iter().for_each(|block| workspace.sink.block(block));
        Ok(branch)
    }

    /// The second half of a return. It leads to what was interrupted, or to the handler of an exception that waited.
    fn finish_return(
        &mut self,
        mut returned: Option<BasicBlock>,
        packet: Packet,
        workspace: &mut Workspace<'_>,
    ) {
        let destination = u64::from(packet.destination);
        let is_exception_return = u64::from(packet.source) >= FIRST_EXC_RETURN;
        let resumes = self.interrupted.last() == Some(&destination);
        let chains = is_exception_return && !resumes && self.handlers.contains(destination, workspace.code);
        if let (Some(BasicBlock { effect: Effect::Branch { kind, .. }, .. }), true) =
            (&mut returned, is_exception_return)
        {
            *kind = BranchKind::InterruptReturn;
        }
        returned
            .iter()
            .for_each(|block| workspace.sink.block(&block.executed(true, (!chains).then_some(destination))));
        if is_exception_return {
            self.event(None, EventKind::ExceptionReturn, workspace);
        }
        if chains {
            self.enter_handler(None, destination, workspace);
        } else if is_exception_return {
            self.interrupted.pop();
        }
    }

    fn enter_handler(&mut self, from: Option<u64>, handler: u64, workspace: &mut Workspace<'_>) {
        if self.interrupted.len() == MOST_NESTED {
            self.interrupted.clear();
        }
        self.interrupted.extend(from);
        let (class, number) = self.handlers.enter(handler, workspace.code);
        self.event(from, EventKind::Exception { class, number }, workspace);
        self.event(from, EventKind::AsyncBranch { to: Some(handler) }, workspace);
    }

    /// Flow goes on at the destination of the packet at hand, which is all that a decoder needs to start.
    fn arrive(&mut self, address: u64, workspace: &mut Workspace<'_>) {
        self.position = Position::At(address);
        self.end_gap(self.offset + Packet::LEN as u64, Some(address), workspace);
        if !std::mem::replace(&mut self.is_enabled, true) {
            self.event(Some(address), EventKind::Sync, workspace);
            self.event(Some(address), EventKind::Enable, workspace);
        }
    }

    /// Tracing stopped somewhere after the last packet.
    fn stop(&mut self, workspace: &mut Workspace<'_>) {
        self.forget_position(workspace);
        self.end_gap(self.offset, None, workspace);
        if std::mem::take(&mut self.is_enabled) {
            self.event(None, EventKind::Disable { to: None, asynchronous: false }, workspace);
        }
    }

    fn lose(&mut self, cause: GapCause, workspace: &mut Workspace<'_>) {
        let address = if let Position::At(address) = self.position { Some(address) } else { None };
        self.forget_position(workspace);
        self.gap.begin(cause, self.offset, address, Time::default(), workspace);
    }

    fn forget_position(&mut self, workspace: &mut Workspace<'_>) {
        if let Position::Returning(Some(block)) = std::mem::replace(&mut self.position, Position::Unknown) {
            workspace.sink.block(&block.executed(true, None));
        }
        self.interrupted.clear();
    }

    fn end_gap(&mut self, offset: u64, resume_address: Option<u64>, workspace: &mut Workspace<'_>) {
        if let Some(gap) = self.gap.end(offset, resume_address) {
            workspace.sink.gap(&gap);
        }
    }

    fn event(&self, address: Option<u64>, kind: EventKind, workspace: &mut Workspace<'_>) {
        workspace.sink.event(&Event::new(self.offset, address, workspace.code.id(), kind));
    }
}

fn mismatch(expected: Evidence, address: u64) -> GapCause {
    GapCause::Mismatch { expected, found: Evidence::Address(address) }
}

/// Whether the block is short enough to end an IT block, and an `it` lies close enough before it.
fn follows_it(block: unspool_flow::Block, workspace: &mut Workspace<'_>) -> bool {
    let earlier = IT_BLOCK.checked_sub(block.instruction_count());
    let starts = earlier
        .into_iter()
        .flat_map(|earlier| 1..=2 * earlier as u64 + 1)
        .map(|halves| block.start().wrapping_sub(2 * halves));
    starts.into_iter().any(|address| {
        let mut bytes = [0; 2];
        workspace.code.read(address, &mut bytes) == bytes.len()
            && unspool_isa::decode(&bytes, address, Isa::T32).is_ok_and(|it| it.predicates > 0)
    })
}
