//! An AArch64 program and one run of it, turned into T32 with the same control flow.

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, SectionKind};
use unspool::coresight::{Config, Decoder};
use unspool::flow::{Block, BranchKind, Cache, Effect, Gap, Image, Isa, Sink};

/// Where the T32 code lies.
pub const BASE: u32 = 0x1_0000;

pub struct Program {
    pub code: Vec<u8>,
    /// The pointer to the first instruction that ran.
    pub entry: u32,
    pub steps: Vec<Step>,
}

/// The instructions up to and including a branch.
#[derive(Clone, Copy)]
pub struct Step {
    pub instructions: u32,
    pub conditional: bool,
    pub indirect: bool,
    pub taken: bool,
    /// The pointer to the next instruction.
    pub next: u32,
}

impl Program {
    /// From an ELF file, and the trace of a Cortex-A53 that ran it with nothing missing.
    pub fn translate(elf: &[u8], trace: &[u8]) -> Result<Program> {
        let (mut image, file) = (Image::new(), object::File::parse(elf)?);
        let mut instructions = Vec::new();
        for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
            image.map(section.address(), section.data()?.to_vec());
            for (address, word) in (section.address()..).step_by(4).zip(section.data()?.chunks_exact(4)) {
                let effect =
                    unspool::isa::decode(word, address, Isa::A64).map_or(Effect::None, |it| it.effect);
                instructions.push((address, effect));
            }
        }
        instructions.sort_by_key(|&(address, _)| address);
        let layout = Layout::new(&instructions)?;
        let code = instructions.iter().flat_map(|&(address, effect)| t32(address, effect, &layout));
        // OpenCSD reads four bytes even for the last instruction.
        let code = code.chain([0]).flat_map(u16::to_le_bytes).collect();

        let mut run =
            Run { layout, entry: None, steps: Vec::new(), instructions: 0, next: None, is_whole: true };
        let (mut decoder, mut cache) = (Decoder::new(Config::preset("cortex-a53")?), Cache::new());
        decoder.push(trace, &mut cache, &mut image, &mut run);
        ensure!(run.is_whole, "the run's flow is broken");
        Ok(Program { code, entry: run.entry.context("nothing ran")?, steps: run.steps })
    }

    pub fn instructions(&self) -> u64 {
        self.steps.iter().map(|step| u64::from(step.instructions)).sum()
    }
}

/// Where each A64 instruction goes.
struct Layout {
    first: u64,
    pointers: Vec<u32>,
}

impl Layout {
    fn new(instructions: &[(u64, Effect)]) -> Result<Layout> {
        let &(first, _) = instructions.first().context("there is no code")?;
        let mut layout = Layout { first, pointers: Vec::new() };
        let mut pointer = BASE + 1;
        for &(address, effect) in instructions {
            layout.pointers.resize(((address - first) / 4) as usize + 1, pointer);
            pointer += if is_wide(address, effect) { 4 } else { 2 };
        }
        Ok(layout)
    }

    /// That of the first instruction, for an address outside the code.
    fn pointer(&self, address: u64) -> u32 {
        *self.pointers.get((address.wrapping_sub(self.first) / 4) as usize).unwrap_or(&self.pointers[0])
    }
}

/// Whether its counterpart has 32 bits: each direct branch, and a third of what is no branch.
fn is_wide(address: u64, effect: Effect) -> bool {
    match effect {
        Effect::Branch { kind, target, .. } if is_near(kind) => target.is_some(),
        _ => address.is_multiple_of(3),
    }
}

fn is_near(kind: BranchKind) -> bool {
    matches!(kind, BranchKind::Jump | BranchKind::Call | BranchKind::Return)
}

/// The halfwords of an instruction with the same effect.
fn t32(address: u64, effect: Effect, layout: &Layout) -> Vec<u16> {
    const ADDS: u16 = 0x3001;
    const ADD_W: [u16; 2] = [0xf100, 0x0001];
    const BX_R0: u16 = 0x4700;
    const BLX_R0: u16 = 0x4780;
    const BX_LR: u16 = 0x4770;
    let (kind, conditional, target) = match effect {
        Effect::Branch { kind, conditional, target } if is_near(kind) => (kind, conditional, target),
        _ if is_wide(address, effect) => return ADD_W.into(),
        _ => return vec![ADDS],
    };
    let Some(target) = target else {
        return vec![match kind {
            BranchKind::Call => BLX_R0,
            BranchKind::Return => BX_LR,
            _ => BX_R0,
        }];
    };
    let distance = layout.pointer(target).wrapping_sub(layout.pointer(address) + 4);
    let field = |low: u32, width: u32| (distance >> low & ((1 << width) - 1)) as u16;
    let sign = field(31, 1);
    // Arm DDI 0403: encoding T3 of B with the condition NE, and else T4 of B or T1 of BL
    let (high, j1, j2, opcode) = match conditional {
        true => (0x40 | field(12, 6), field(18, 1), field(19, 1), 0x8000),
        false => {
            let opcode = if kind == BranchKind::Call { 0xd000 } else { 0x9000 };
            (field(12, 10), field(23, 1) ^ sign ^ 1, field(22, 1) ^ sign ^ 1, opcode)
        }
    };
    vec![0xf000 | sign << 10 | high, opcode | j1 << 13 | j2 << 11 | field(1, 11)]
}

/// Makes steps of blocks. Interrupts and system calls return to where they left, so they are passed over.
struct Run {
    layout: Layout,
    entry: Option<u32>,
    steps: Vec<Step>,
    /// Since the last step.
    instructions: u32,
    /// Where the next block must start.
    next: Option<u64>,
    is_whole: bool,
}

impl Sink for Run {
    fn block(&mut self, block: &Block) {
        self.entry.get_or_insert(self.layout.pointer(block.start()));
        self.is_whole &= self.next.is_none_or(|next| next == block.start());
        self.instructions += block.instruction_count() as u32;
        self.next = Some(block.end());
        if let Some(branch) = block.branch().filter(|branch| is_near(branch.kind)) {
            self.next = branch.to;
            self.is_whole &= branch.to.is_some();
            self.steps.push(Step {
                instructions: std::mem::take(&mut self.instructions),
                conditional: branch.conditional,
                indirect: branch.indirect,
                taken: branch.taken,
                next: self.layout.pointer(branch.to.unwrap_or_default()),
            });
        }
    }

    fn gap(&mut self, _: &Gap) {
        self.is_whole = false;
    }
}
