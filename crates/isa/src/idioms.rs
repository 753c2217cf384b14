//! Instructions and short sequences that do other things to a call stack than their branches suggest.

use unspool_flow::Isa;

/// The length of an x86 `call rel32`.
const CALL_LEN: u64 = 5;
/// A call that only feeds the return predictor skips no more than a trap and its padding.
const MAX_SKIPPED: u64 = 16;

/// What an x86 call or return stands for in a retpoline, a return thunk, or a sequence that fills the return predictor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Disguise {
    /// A direct jump.
    Jump,
    /// An indirect jump.
    IndirectJump,
    /// An indirect call.
    IndirectCall {
        /// The address that it returns to.
        return_to: u64,
    },
}

/// Where a new stack pointer comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum StackSource {
    /// A register, as is also the case at the end of a variable-length array's life.
    Register,
    /// Memory, which compilers do not use.
    Memory,
}

/// Recognises idioms by their code, since they can be inlined or stripped of their names.
#[derive(Clone, Copy, Debug)]
pub struct Idioms<R> {
    isa: Isa,
    read: R,
}

/// How a thunk undoes the call that it made to itself.
#[derive(PartialEq, Eq)]
enum ThunkEnd {
    /// `mov [rsp], REGISTER; ret`
    Jumps,
    /// `lea rsp, [rsp+8]; ret`
    Returns,
}

impl<R: Fn(u64, &mut [u8])> Idioms<R> {
    /// `read` copies the code at an address into a buffer, and leaves the rest of that as it is.
    pub fn new(isa: Isa, read: R) -> Idioms<R> {
        Idioms { isa, read }
    }

    /// Whether the instruction at `address` is Arm's `svc`, which CoreSight reports as an exception and not a branch.
    pub fn is_supervisor_call(&self, address: u64) -> bool {
        let word = u32::from_le_bytes(self.bytes(address));
        match self.isa {
            Isa::A64 => word & 0xffe0_001f == 0xd400_0001,
            Isa::A32 => word >> 24 == 0xef,
            Isa::T32 => word & 0xff00 == 0xdf00,
            _ => false,
        }
    }

    /// Whether a call may end just before `address`. x86 code cannot be read backwards, so that goes by its bytes.
    pub fn may_follow_call(&self, address: u64) -> bool {
        match self.isa {
            Isa::X86_32 | Isa::X86_64 => {
                let bytes: [u8; 7] = self.bytes(address.wrapping_sub(7));
                // `call rel32`, a far call to a constant, or opcode FF with 2 or 3 in the ModR/M's register field.
                let is_indirect = |pair: &[u8]| pair[0] == 0xff && pair[1] >> 4 & 3 == 1;
                bytes[2] == 0xe8 || bytes[0] == 0x9a || bytes.windows(2).any(is_indirect) || bytes == [0; 7]
            }
            Isa::A64 => {
                // `bl`, or `blr` with or without pointer authentication.
                let word = u32::from_le_bytes(self.bytes(address.wrapping_sub(4)));
                word >> 26 == 0x25 || word & 0xfeff_f000 == 0xd63f_0000
            }
            _ => true,
        }
    }

    /// Whether the instruction at `address` waits for as long as there is nothing to do: `hlt` or `mwait`.
    pub fn is_halt(&self, address: u64) -> bool {
        let is_x86 = matches!(self.isa, Isa::X86_16 | Isa::X86_32 | Isa::X86_64);
        is_x86 && matches!(self.bytes::<3>(address), [0xf4, ..] | [0x0f, 0x01, 0xc9])
    }

    /// Where the instruction at `address` takes a new stack pointer from, unless that is its own frame. Every switch of
    /// stacks in 64-bit or 32-bit x86 code, or in A64 code, has such an instruction.
    pub fn stack_pointer_source(&self, address: u64) -> Option<StackSource> {
        const SP: u8 = 4;
        const BP: u8 = 5;
        let bytes = self.bytes(address);
        let (rex, opcode, modrm, sib) = match (self.isa, bytes) {
            (Isa::X86_64, [rex @ 0x48..=0x4f, opcode, modrm, sib]) => (rex, opcode, modrm, sib),
            (Isa::X86_32, [opcode, modrm, sib, _]) => (0, opcode, modrm, sib),
            (Isa::A64, _) => {
                // `mov sp, Xn` is `add sp, Xn, #0`, and X29 is the frame pointer.
                let word = u32::from_le_bytes(bytes);
                return (word & 0xffff_fc1f == 0x9100_001f && word >> 5 & 31 < 29)
                    .then_some(StackSource::Register);
            }
            _ => return None,
        };
        let mode = modrm >> 6;
        let reg = (rex & 4) << 1 | modrm >> 3 & 7;
        let rm = (rex & 1) << 3 | modrm & 7;
        let base = if modrm & 7 == SP { (rex & 1) << 3 | sib & 7 } else { rm };
        // With mode 0, the number of the frame pointer stands for a displacement alone.
        let is_in_frame = base == SP || base == BP && mode != 0;
        match opcode {
            // `mov` to a register, and `xchg`.
            0x8b | 0x87 if reg == SP && mode != 3 => (!is_in_frame).then_some(StackSource::Memory),
            0x8b | 0x87 if reg == SP => (rm != BP).then_some(StackSource::Register),
            // `mov` from a register, and `xchg`.
            0x89 | 0x87 if mode == 3 && rm == SP => (reg != BP).then_some(StackSource::Register),
            _ => None,
        }
    }

    /// Whether the A32 or T32 instruction at `address` takes up the stack of another task, as an RTOS does some way
    /// before it returns to that: `msr psp`, or a load of the stack pointer from outside the frame and the code.
    pub fn loads_task_stack(&self, address: u64) -> bool {
        let word = u32::from_le_bytes(self.bytes(address));
        // R11 or R7 is the frame pointer, R13 the stack pointer and R15 the program counter.
        let is_elsewhere = |base: u32, frame_pointer| ![frame_pointer, 13, 15].contains(&(base & 15));
        match self.isa {
            Isa::A32 => {
                let is_ldr = word & 0x0c50_f000 == 0x0410_d000 && word & 0x0200_0010 != 0x0200_0010;
                let is_ldm = word & 0x0e10_2000 == 0x0810_2000;
                word >> 28 != 15 && (is_ldr || is_ldm) && is_elsewhere(word >> 16, 11)
            }
            Isa::T32 => {
                // SYSm is 9 for PSP and 0x89 for PSP_NS.
                let is_msr_psp = word & 0xff7f_fff0 == 0x8809_f380;
                is_msr_psp || word & 0xf000_ff70 == 0xd000_f850 && is_elsewhere(word, 7)
            }
            _ => false,
        }
    }

    /// What the call at `address` stands for, if it is no real one.
    pub fn disguise_of_call(&self, address: u64) -> Option<Disguise> {
        let target = self.target_of_call(address)?;
        let next = address.wrapping_add(CALL_LEN);
        let is_never_returned_to = target.wrapping_sub(next) <= MAX_SKIPPED && self.is_speculation_trap(next);
        (is_never_returned_to || self.thunk_end(target).is_some() || self.calls_inlined_retpoline(address))
            .then_some(Disguise::Jump)
    }

    /// What the return that ends before `next` stands for, if it is no real one.
    pub fn disguise_of_return(&self, next: u64) -> Option<Disguise> {
        if self.thunk_end(next.wrapping_sub(self.jumping_end_len()))? != ThunkEnd::Jumps {
            None
        } else if self.calls_inlined_retpoline(next) {
            Some(Disguise::IndirectCall { return_to: next.wrapping_add(CALL_LEN) })
        } else {
            Some(Disguise::IndirectJump)
        }
    }

    /// `pause; lfence`, or an `int3` that the call skips and no more. Longer rows of `int3` pad a function that ends in a
    /// call.
    fn is_speculation_trap(&self, address: u64) -> bool {
        let is_lone = self.target_of_call(address.wrapping_sub(CALL_LEN)) == Some(address.wrapping_add(1));
        match self.bytes(address) {
            [0xf3, 0x90, 0x0f, 0xae, 0xe8] => true,
            [0xcc, ..] => is_lone,
            _ => false,
        }
    }

    /// An inlined indirect call is a retpoline, and just after it a call to it.
    fn calls_inlined_retpoline(&self, call: u64) -> bool {
        let end = self.target_of_call(call).and_then(|start| self.target_of_call(start));
        end.is_some_and(|end| {
            end.wrapping_add(self.jumping_end_len()) == call && self.thunk_end(end) == Some(ThunkEnd::Jumps)
        })
    }

    fn jumping_end_len(&self) -> u64 {
        if self.isa == Isa::X86_64 { 5 } else { 4 }
    }

    /// Where the x86 `call rel32` at `address` leads, if there is one.
    fn target_of_call(&self, address: u64) -> Option<u64> {
        let (Isa::X86_64 | Isa::X86_32, [0xe8, distance @ ..]) = (self.isa, self.bytes::<5>(address)) else {
            return None;
        };
        Some(address.wrapping_add(CALL_LEN).wrapping_add_signed(i32::from_le_bytes(distance).into()))
    }

    fn thunk_end(&self, address: u64) -> Option<ThunkEnd> {
        let bytes: [u8; 6] = self.bytes(address);
        let (word, bytes) = match (self.isa, &bytes[..]) {
            (Isa::X86_64, [0x48 | 0x4c, rest @ ..]) => (8, rest),
            (Isa::X86_32, all) => (4, all),
            _ => return None,
        };
        match *bytes {
            [0x89, modrm, 0x24, 0xc3, ..] if modrm & 0xc7 == 0x04 => Some(ThunkEnd::Jumps),
            [0x8d, 0x64, 0x24, distance, 0xc3, ..] if distance == word => Some(ThunkEnd::Returns),
            _ => None,
        }
    }

    /// Zeros where there is no code.
    fn bytes<const N: usize>(&self, address: u64) -> [u8; N] {
        let mut bytes = [0; N];
        (self.read)(address, &mut bytes);
        bytes
    }
}
