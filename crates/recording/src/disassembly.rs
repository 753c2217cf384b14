//! Instructions as text.

use std::fmt::Write;

use unspool_coresight::Profile;
use unspool_flow::{Block, CodeId, Effect, Instruction, Isa};
use unspool_isa::Disassembler;

use crate::Recording;

/// One instruction of a block.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Disassembled {
    /// Its address.
    pub address: u64,
    /// Its length in bytes.
    pub size: usize,
    /// Its mnemonic and operands, or `.byte` and its bytes if it is unknown. The target of a direct branch is named, as
    /// in `call 0x401136 <parse>` or `jne 0x401150 <parse+0x1a>`.
    pub text: String,
}

impl Recording {
    /// The instructions of a block that was decoded from this recording.
    pub fn disassemble(&self, block: &Block) -> impl Iterator<Item = Disassembled> + use<'_> {
        let mut reader = Reader::new(self, block.code(), block.isa(), block.start());
        let ends = block.addresses().skip(1).chain([block.end()]);
        block.addresses().zip(ends).map(move |(address, end)| {
            let size = end.wrapping_sub(address) as usize;
            Disassembled { address, size, text: reader.text(address, size, address) }
        })
    }

    /// The text of the instruction of `size` bytes at `address`, whether or not it ran. It is written as if the
    /// instruction were at `shown_at`, which can be its address in its file.
    pub fn disassemble_at(&self, code: CodeId, isa: Isa, address: u64, size: usize, shown_at: u64) -> String {
        Reader::new(self, code, isa, address).text(address, size.min(Instruction::MAX_LEN), shown_at)
    }
}

/// Reads instructions that follow one another.
struct Reader<'a> {
    recording: &'a Recording,
    code: CodeId,
    isa: Isa,
    disassembler: Disassembler,
}

impl<'a> Reader<'a> {
    fn new(recording: &'a Recording, code: CodeId, isa: Isa, start: u64) -> Reader<'a> {
        let mut disassembler = Disassembler::new(isa);
        if isa == Isa::T32 {
            disassembler
                .set_m_profile(recording.arm_core(code).is_some_and(|core| core.profile == Profile::M));
            disassembler.seek(
                start,
                |address, buffer| recording.read_code(code, address, buffer),
                || Some(recording.locate(code, start)?.symbol()?.offset),
            );
        }
        Reader { recording, code, isa, disassembler }
    }

    fn text(&mut self, address: u64, size: usize, shown_at: u64) -> String {
        let bytes = &mut [0; Instruction::MAX_LEN][..size];
        self.recording.read_code(self.code, address, bytes);
        let mut text = self.disassembler.text(shown_at, bytes);
        if let Ok(instruction) = unspool_isa::decode(bytes, address, self.isa)
            && let Effect::Branch { target: Some(target), .. } = instruction.effect
            && let Some(symbol) = self.recording.locate(self.code, target).and_then(|at| at.symbol())
        {
            // Writing to a string cannot fail.
            let _ = match symbol.offset {
                0 => write!(text, " <{}>", symbol.name),
                offset => write!(text, " <{}+{offset:#x}>", symbol.name),
            };
        }
        text
    }
}
