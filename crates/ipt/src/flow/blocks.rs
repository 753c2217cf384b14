//! Handing out what ran.

use unspool_flow::engine::Straight;
use unspool_pt::walk::{Fault, Goal};

use super::{Block, FlowDecoder, Instruction};
use crate::step::Step;
use crate::stream::Head;
use crate::{Class, Error, Event, Kind, Result, Status};

impl FlowDecoder<'_> {
    /// Runs one instruction. An error can come with an instruction that ran all the same.
    #[inline]
    pub fn next_instruction(&mut self, instruction: &mut Instruction) -> Result<Status> {
        *instruction = Instruction::default();
        self.expect_tracing()?;
        if self.state.due {
            return Err(Error::EVENT_IGNORED);
        }
        *instruction = self.blank();
        let straight = self.reader.decode(instruction)?;
        self.retire(&straight)?;
        Ok(self.status())
    }

    /// Runs one block, which is empty while an event is pending. An error can come with instructions that ran.
    #[inline(always)]
    pub fn next_block(&mut self, block: &mut Block) -> Result<Status> {
        *block = Block { ip: self.state.walk.address, count: 0, last: self.blank() };
        if !self.state.due {
            self.expect_tracing()?;
            while self.extend(block)? {}
        }
        Ok(self.status())
    }

    #[inline(always)]
    fn blank(&self) -> Instruction {
        let state = &self.state;
        Instruction {
            ip: state.walk.address,
            mode: state.mode,
            speculative: state.speculative,
            ..Instruction::default()
        }
    }

    #[inline(always)]
    fn expect_tracing(&self) -> Result<()> {
        match self.state.enabled {
            true => self.stream.check(),
            false => Err(if self.stream.at_end() { Error::END } else { Error::NO_ENABLE }),
        }
    }

    /// Adds a cached run to the block or, on the way to an event, one instruction. Returns whether it goes on.
    #[inline(always)]
    fn extend(&mut self, block: &mut Block) -> Result<bool> {
        if !matches!(self.stream.head, Head::Event)
            && let Some(isa) = self.state.mode
            && let Some((run, section)) = self.reader.run(self.state.walk.address, isa)
            && let Some(count) = block.count.checked_add(run.count.into())
            && (block.count == 0 || section == block.last.section)
        {
            let step = run.last();
            (block.count, block.last.section, block.last.ip, block.last.class) =
                (count, section, step.turn.address, step.class);
            self.follow(step)?;
            return Ok(!self.ends_block(&step) && self.reader.stays_in_section(self.state.walk.address));
        }
        // With a copy for the rare case, the block itself can stay in registers.
        let mut copy = *block;
        let goes_on = self.extend_by_one(&mut copy);
        *block = copy;
        goes_on
    }

    #[cold]
    #[inline(never)]
    fn extend_by_one(&mut self, block: &mut Block) -> Result<bool> {
        let mut instruction = self.blank();
        let straight = self.reader.decode(&mut instruction)?;
        if block.count == u16::MAX || block.count > 0 && instruction.section != block.last.section {
            return Ok(false);
        }
        if !instruction.truncated {
            (instruction.raw, instruction.size) = Default::default();
        }
        (block.count, block.last) = (block.count + 1, instruction);
        self.retire(&straight)?;
        Ok(!self.ends_block(&(&straight).into()) && !instruction.truncated)
    }

    #[inline(always)]
    fn ends_block(&self, step: &Step) -> bool {
        let options = &self.stream.config().options;
        step.needs_trace()
            || self.state.due
            || options.end_on_call && step.class == Class::Call
            || options.end_on_jump && step.class == Class::Jump
    }

    #[inline]
    fn retire(&mut self, straight: &Straight) -> Result<()> {
        if self.stream.head != Head::Event {
            return self.follow(straight.into());
        }
        let (walk, goal, view) = self.parts();
        walk.run(straight, goal, &view).map_err(|_| Error::BAD_QUERY)?;
        self.settle()
    }

    /// Leaves an instruction that causes no event.
    #[inline(always)]
    pub(super) fn follow(&mut self, step: Step) -> Result<()> {
        match self.state.walk.follow(step.turn, &mut self.stream.goal) {
            Ok(_) if !step.needs_trace() => return Ok(()),
            Ok(_) => self.stream.took_branch(),
            Err(fault) => self.stumble(fault, step)?,
        }
        self.state.walk.renew();
        let options = &self.stream.config().options;
        if options.ticks {
            self.tick(if options.ticks_at_end { step.turn.end } else { step.turn.address });
        }
        if matches!(self.stream.head, Head::Branches) || self.state.due { Ok(()) } else { self.settle() }
    }

    /// Gives the error for a fault, unless a deferred TIP mends it.
    #[cold]
    fn stumble(&mut self, fault: Fault, step: Step) -> Result<()> {
        let error = match fault {
            Fault::TargetIsLate => {
                let late = &mut Goal::Target(self.stream.take_deferred_target()?);
                return self.state.walk.follow(step.turn, late).map(drop).map_err(|_| Error::NO_IP);
            }
            // libipt would go round a loop that takes no trace for ever.
            Fault::Mismatch | Fault::EndlessWalk => return Err(self.stream.refusal()),
            Fault::NoTarget => Error::NO_IP,
            Fault::ReturnNotTaken => Error::BAD_RETURN,
            Fault::UnknownCaller => Error::RETURN_STACK_EMPTY,
        };
        self.stream.took_branch();
        Err(error)
    }

    fn tick(&mut self, ip: u64) {
        let time = self.stream.taken_time;
        if time.is_absolute && time.tsc != self.state.reported_tsc {
            self.state.tick =
                Some(Event { kind: Kind::Tick, ip: Some(ip), status_update: false, time, offset: 0 });
            self.state.due = true;
        }
    }
}
