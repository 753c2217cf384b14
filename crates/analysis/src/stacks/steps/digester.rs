//! Works out the actions of a block.

use foldhash::HashSet;
use unspool_flow::{Block, Branch, BranchKind, CodeId, Instruction, Isa};
use unspool_isa::{Disguise, Idioms, StackSource};
use unspool_recording::Recording;

use super::StepSource;
use super::step::{Action, Inlining, Target, Transfer};
use crate::functions::{FunctionId, Namer, Position};
use crate::stacks::chains::{ChainId, Chains};
use crate::stacks::frame::is_kernel;
use crate::stacks::is_firmware;

/// The actions of a block.
#[derive(Debug, Default)]
pub(super) struct Digest {
    /// Each with how many of the block's instructions precede it.
    pub(super) actions: Vec<(u32, Action)>,
    /// How many instructions there are up to and with the first halt, if there is one.
    pub(super) until_halt: Option<u32>,
    /// Whether flow is known to go on at [`next_of`] the block.
    pub(super) has_next: bool,
}

/// One that has run. A frame knows only the address that it returns to, and not in which code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallInstruction {
    pub(crate) code: CodeId,
    pub(crate) address: u64,
    pub(crate) return_address: u64,
    /// The function that it is in.
    pub(crate) function: FunctionId,
}

/// The instruction that a block leads to, if the trace says.
#[inline]
pub(super) fn next_of(block: &Block) -> Option<u64> {
    block.branch().map_or(Some(block.end()), |branch| branch.to)
}

pub(super) struct Digester<'a> {
    recording: &'a Recording,
    namer: Namer<'a>,
    /// If inlined frames are wanted.
    chains: Option<&'a Chains>,
    is_firmware: bool,
    latest: Option<((CodeId, u64), Target)>,
    /// Those of the blocks so far, if they are wanted.
    pub(super) calls: Option<HashSet<CallInstruction>>,
}

impl<'a> Digester<'a> {
    pub(super) fn new(source: StepSource<'a>) -> Self {
        let StepSource { recording, catalog, .. } = source;
        Digester {
            recording,
            namer: Namer::new(recording, catalog),
            chains: source.has_inlined.then_some(source.chains),
            is_firmware: is_firmware(recording),
            latest: None,
            calls: source.calls.map(|_| HashSet::default()),
        }
    }

    pub(super) fn digest(&mut self, block: &Block) -> Digest {
        let code = block.code();
        let mut actions = Vec::new();
        let mut current = self.target(code, block.start());
        if self.chains.is_some() || self.namer.site(code, block.last()).region != current.site.region {
            for (count, address) in (0..).zip(block.addresses()).skip(1) {
                let target = self.target(code, address);
                if target.site.region != current.site.region {
                    actions.push((count, Action::Branch(Transfer::Jump, target, address)));
                } else if target.inlining.chain != current.inlining.chain || target.inlining.entries != 0 {
                    actions.push((count, Action::Inlined(target.inlining)));
                }
                current = target;
            }
        }
        if let Some(calls) = &mut self.calls
            && let Some(&Branch { kind: BranchKind::Call | BranchKind::FarCall, from: address, .. }) =
                block.branch()
        {
            let function = self.namer.site(code, address).function;
            calls.insert(CallInstruction { code, address, return_address: block.end(), function });
        }
        let count = block.instruction_count() as u32;
        let mut next = next_of(block);
        let (stack_source, until_halt) = self.scan(block);
        let ending = self.ending(block, stack_source, current, next);
        if self.is_firmware && block.addresses().any(|address| self.idioms(block).loads_task_stack(address)) {
            actions.push((count, Action::LoadStack));
        }
        let is_switch = matches!(ending, Some(Action::Branch(Transfer::StackJump | Transfer::StackCall, ..)));
        // A task can go on in another thread. That is found if the stays on either side of a switch are in order.
        if (is_switch || stack_source == Some(StackSource::Memory)) && self.recording.streams().len() > 1 {
            actions.extend([(count, Action::End { next: None, stop: None }), (count, Action::BeginNext)]);
            if !matches!(ending, Some(Action::Branch(..) | Action::Leave(..)))
                && let Some(next) = next
            {
                actions.push((count, Action::Land(self.target(code, next), next)));
            }
        }
        if block.branch().is_some_and(|branch| branch.kind == BranchKind::VmEntry) {
            next = None;
            actions.push((count, Action::Forget));
        } else if let Some(action) = ending {
            if block.branch().is_none() && self.idioms(block).is_supervisor_call(block.last()) {
                // It need not return, as in `exit`, so only further flow shows that the next function runs.
                next = None;
            } else {
                actions.push((count, action));
            }
        }
        Digest { actions, until_halt, has_next: next.is_some() }
    }

    pub(super) fn target(&mut self, code: CodeId, address: u64) -> Target {
        // A new block mostly starts where the last one has led.
        if let Some((_, target)) = self.latest.filter(|&(place, _)| place == (code, address)) {
            return target;
        }
        let mut inlining = Inlining { chain: ChainId::EMPTY, entries: 0 };
        if let Some(chains) = self.chains {
            let calls = self.namer.inlined_at(code, address);
            inlining.chain = chains.id(&calls);
            inlining.entries = calls.iter().rev().fold(0, |bits, call| bits << 1 | u32::from(call.is_entry));
        }
        let target = Target { site: self.namer.site(code, address), inlining };
        self.latest = Some(((code, address), target));
        target
    }

    /// The same, with code that has no symbol named after the address.
    pub(super) fn entry(&mut self, code: CodeId, address: u64) -> Target {
        let target = self.target(code, address);
        self.as_entry(target, code, address)
    }

    /// What runs for an exception of an M-profile core, or with 0 outside any.
    pub(super) fn handler(&mut self, code: CodeId, number: u16) -> Target {
        let inlining = Inlining { chain: ChainId::EMPTY, entries: 0 };
        Target { site: self.namer.handler(code, number), inlining }
    }

    fn as_entry(&self, target: Target, code: CodeId, address: u64) -> Target {
        Target { site: self.namer.as_entry(target.site, code, address), ..target }
    }

    /// Where a block takes a new stack pointer from, and [`Digest::until_halt`].
    fn scan(&self, block: &Block) -> (Option<StackSource>, Option<u32>) {
        // A block can wrap round the end of a 32-bit address space.
        let mut buffer = [0; Block::MAX_INSTRUCTIONS * Instruction::MAX_LEN];
        let code = &mut buffer[..block.end().saturating_sub(block.start()) as usize];
        self.recording.read_code(block.code(), block.start(), code);
        let idioms = Idioms::new(block.isa(), |address: u64, buffer: &mut [u8]| {
            let rest = code.get(address.wrapping_sub(block.start()) as usize..).unwrap_or_default();
            buffer.iter_mut().zip(rest).for_each(|(to, &byte)| *to = byte);
        });
        let until_halt =
            block.addresses().position(|address| idioms.is_halt(address)).map(|index| index as u32 + 1);
        // The sideband tells a kernel's tasks apart.
        let user_addresses = block.addresses().filter(|&address| !is_kernel(address));
        (user_addresses.filter_map(|address| idioms.stack_pointer_source(address)).max(), until_halt)
    }

    /// What the end of a block does, whose last instruction is `last`.
    fn ending(
        &mut self,
        block: &Block,
        stack_source: Option<StackSource>,
        last: Target,
        next: Option<u64>,
    ) -> Option<Action> {
        let (mut transfer, return_to) = match block.branch() {
            Some(branch) if branch.taken => self.transfer(block, branch),
            _ => (Transfer::Jump, block.end()),
        };
        let is_indirect_a64 = block.isa() == Isa::A64 && block.branch().is_some_and(|branch| branch.indirect);
        match (transfer, stack_source) {
            (Transfer::IndirectJump, Some(_)) => transfer = Transfer::StackJump,
            (Transfer::Return, Some(StackSource::Memory)) => transfer = Transfer::StackReturn,
            (Transfer::Call, Some(source)) if source == StackSource::Memory || is_indirect_a64 => {
                transfer = Transfer::StackCall
            }
            _ => {}
        }
        let Some(to) = next else { return Some(Action::Leave(transfer, return_to)) };
        let code = block.code();
        let target = self.target(code, to);
        match transfer {
            Transfer::Call | Transfer::StackCall | Transfer::Trap => {
                Some(Action::Branch(transfer, self.as_entry(target, code, to), return_to))
            }
            Transfer::Return | Transfer::StackReturn | Transfer::FarReturn => {
                Some(Action::Branch(transfer, target, to))
            }
            _ if target.site.region == last.site.region => {
                let mut inlining = target.inlining;
                // A loop within an inlined call can go back to its entry.
                if inlining.entries != 0 && to <= block.last() {
                    let [from, to] = [block.last(), to].map(|address| self.namer.inlined_at(code, address));
                    let shared = from.iter().zip(&to).take_while(|(a, b)| a.instance == b.instance).count();
                    inlining.entries &= u32::MAX.checked_shl(shared as u32).unwrap_or(0);
                }
                (inlining.chain != last.inlining.chain || inlining.entries != 0)
                    .then_some(Action::Inlined(inlining))
            }
            // Only a place after a call could be one that a frame returns to, which takes the whole stack to tell.
            Transfer::IndirectJump
                if target.site.position == Position::Unknown && !self.idioms(block).may_follow_call(to) =>
            {
                Some(Action::Branch(Transfer::Jump, self.as_entry(target, code, to), to))
            }
            _ => Some(Action::Branch(transfer, self.as_entry(target, code, to), to)),
        }
    }

    /// What the branch does, and the address to return to if it calls.
    fn transfer(&self, block: &Block, branch: &Branch) -> (Transfer, u64) {
        let disguise = match branch.kind {
            BranchKind::Call => self.idioms(block).disguise_of_call(block.last()),
            BranchKind::Return => self.idioms(block).disguise_of_return(block.end()),
            _ => None,
        };
        match disguise {
            Some(Disguise::IndirectCall { return_to }) => (Transfer::Call, return_to),
            Some(Disguise::IndirectJump) => (Transfer::IndirectJump, block.end()),
            Some(_) => (Transfer::Jump, block.end()),
            None => (self.plain_transfer(block, branch), block.end()),
        }
    }

    fn plain_transfer(&self, block: &Block, branch: &Branch) -> Transfer {
        let is_to_next = branch.to == Some(block.end());
        let is_arm = matches!(block.isa(), Isa::A64 | Isa::A32 | Isa::T32);
        match branch.kind {
            // A call to the next instruction only reads its address, unless a function starts there.
            BranchKind::Call if is_to_next && !self.namer.starts_symbol(block.code(), block.end()) => {
                Transfer::Jump
            }
            BranchKind::Call | BranchKind::FarCall => Transfer::Call,
            // Linux serialises the processor by returning to the next instruction.
            BranchKind::InterruptReturn | BranchKind::FarReturn if is_to_next && !is_arm => Transfer::Jump,
            BranchKind::Return | BranchKind::FarReturn => Transfer::Return,
            BranchKind::SystemCall | BranchKind::SoftwareInterrupt | BranchKind::HypervisorCall => {
                Transfer::Trap
            }
            BranchKind::SystemReturn | BranchKind::InterruptReturn => Transfer::FarReturn,
            _ if branch.indirect => Transfer::IndirectJump,
            _ => Transfer::Jump,
        }
    }

    fn idioms(&self, block: &Block) -> Idioms<impl Fn(u64, &mut [u8])> {
        Idioms::new(block.isa(), |address, buffer: &mut [u8]| {
            self.recording.read_code(block.code(), address, buffer);
        })
    }
}
