//! Each idiom and its near misses. iced-x86 or Capstone confirms what every encoding is.

use capstone::arch::{arm, arm64};
use capstone::prelude::*;
use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};
use unspool_isa::StackSource::{Memory, Register};
use unspool_isa::{Disguise, Idioms, Isa};

use crate::support::bytes;

/// An instruction's bytes and its text.
type Line<'a> = (&'a str, &'a str);

const RET: Line = ("c3", "ret");
const INT3: Line = ("cc", "int3");
const PAUSE: Line = ("f3 90", "pause");
const LFENCE: Line = ("0f ae e8", "lfence");

/// The length and the text of the first instruction, according to another decoder.
fn disassemble(isa: Isa, code: &[u8], address: u64) -> (usize, String) {
    let capstone = match isa {
        Isa::A64 => Capstone::new().arm64().mode(arm64::ArchMode::Arm).build(),
        Isa::A32 => Capstone::new().arm().mode(arm::ArchMode::Arm).build(),
        Isa::T32 => Capstone::new().arm().mode(arm::ArchMode::Thumb).build(),
        _ => {
            let bits = if isa == Isa::X86_64 { 64 } else { 32 };
            let instruction = Decoder::with_ip(bits, code, address, DecoderOptions::NONE).decode();
            let (mut formatter, mut text) = (IntelFormatter::new(), String::new());
            formatter.options_mut().set_branch_leading_zeros(false);
            formatter.options_mut().set_show_branch_size(false);
            formatter.format(&instruction, &mut text);
            return (instruction.len(), text);
        }
    };
    let capstone = capstone.unwrap();
    let found = capstone.disasm_count(code, address, 1).unwrap();
    (found[0].len(), format!("{} {}", found[0].mnemonic().unwrap(), found[0].op_str().unwrap()))
}

/// The idioms of a program at address 0.
#[track_caller]
fn program(isa: Isa, lines: &[Line]) -> Idioms<impl Fn(u64, &mut [u8]) + use<>> {
    let mut code = Vec::new();
    for &(hex, text) in lines {
        let encoding = bytes(hex);
        assert_eq!(disassemble(isa, &encoding, code.len() as u64), (encoding.len(), text.to_owned()));
        code.extend(encoding);
    }
    Idioms::new(isa, move |address, buffer: &mut [u8]| {
        let rest = code.get(address as usize..).unwrap_or_default();
        let len = rest.len().min(buffer.len());
        buffer[..len].copy_from_slice(&rest[..len]);
    })
}

#[test]
fn supervisor_calls() {
    for (isa, hex, text, expected) in [
        (Isa::A64, "01 00 00 d4", "svc #0", true),
        (Isa::A64, "e1 ff 1f d4", "svc #0xffff", true),
        (Isa::A64, "02 00 00 d4", "hvc #0", false),
        (Isa::A64, "03 00 00 d4", "smc #0", false),
        (Isa::A64, "00 00 20 d4", "brk #0", false),
        (Isa::A32, "56 34 12 ef", "svc #0x123456", true),
        (Isa::A32, "70 00 20 e1", "bkpt #0", false),
        (Isa::T32, "ab df", "svc #0xab", true),
        (Isa::T32, "01 de", "udf #1", false),
        (Isa::X86_64, "0f 05", "syscall", false),
    ] {
        assert_eq!(program(isa, &[(hex, text)]).is_supervisor_call(0), expected, "{text}");
    }
}

#[test]
fn a_stack_pointer_from_outside_the_frame() {
    for (isa, hex, text, source) in [
        (Isa::X86_64, "48 89 fc", "mov rsp,rdi", Register),
        (Isa::X86_64, "48 8b e7", "mov rsp,rdi", Register),
        (Isa::X86_64, "4c 89 ec", "mov rsp,r13", Register),
        (Isa::X86_64, "49 8b e5", "mov rsp,r13", Register),
        (Isa::X86_64, "48 87 fc", "xchg rsp,rdi", Register),
        (Isa::X86_64, "48 87 e7", "xchg rdi,rsp", Register),
        (Isa::X86_64, "48 8b 26", "mov rsp,[rsi]", Memory),
        (Isa::X86_64, "48 8b 67 18", "mov rsp,[rdi+18h]", Memory),
        (Isa::X86_64, "49 8b 24 24", "mov rsp,[r12]", Memory),
        (Isa::X86_64, "49 8b 65 f8", "mov rsp,[r13-8]", Memory),
        (Isa::X86_64, "48 8b 25 19 00 00 00", "mov rsp,[20h]", Memory),
        (Isa::X86_64, "48 8b 24 25 20 00 00 00", "mov rsp,[20h]", Memory),
        (Isa::X86_64, "48 87 27", "xchg [rdi],rsp", Memory),
        (Isa::X86_32, "89 c4", "mov esp,eax", Register),
        (Isa::X86_32, "8b 62 04", "mov esp,[edx+4]", Memory),
        (Isa::A64, "5f 00 00 91", "mov sp, x2", Register),
        (Isa::A64, "9f 03 00 91", "mov sp, x28", Register),
    ] {
        assert_eq!(program(isa, &[(hex, text)]).stack_pointer_source(0), Some(source), "{text}");
    }
}

#[test]
fn work_within_a_frame_switches_no_stack() {
    for (isa, hex, text) in [
        (Isa::X86_64, "48 89 ec", "mov rsp,rbp"),
        (Isa::X86_64, "48 8b e5", "mov rsp,rbp"),
        (Isa::X86_64, "48 8b 65 f8", "mov rsp,[rbp-8]"),
        (Isa::X86_64, "48 8b 64 24 08", "mov rsp,[rsp+8]"),
        (Isa::X86_64, "48 8d 65 f8", "lea rsp,[rbp-8]"),
        (Isa::X86_64, "48 83 c4 08", "add rsp,8"),
        (Isa::X86_64, "48 89 e5", "mov rbp,rsp"),
        (Isa::X86_64, "48 89 27", "mov [rdi],rsp"),
        (Isa::X86_64, "48 89 04 24", "mov [rsp],rax"),
        (Isa::X86_64, "49 89 fc", "mov r12,rdi"),
        (Isa::X86_64, "4c 8b 27", "mov r12,[rdi]"),
        (Isa::X86_64, "c9", "leave"),
        (Isa::X86_32, "89 ec", "mov esp,ebp"),
        (Isa::X86_32, "8b 65 f8", "mov esp,[ebp-8]"),
        (Isa::A64, "bf 03 00 91", "mov sp, x29"),
        (Isa::A64, "ff 43 00 91", "add sp, sp, #0x10"),
        (Isa::A64, "e2 03 00 91", "mov x2, sp"),
    ] {
        assert_eq!(program(isa, &[(hex, text)]).stack_pointer_source(0), None, "{text}");
    }
}

/// A call over a trap, to `end` and a return. `end` is at 0xc.
fn thunk(end: Line) -> [Line; 6] {
    [("e8 07 00 00 00", "call 0Ch"), PAUSE, LFENCE, ("eb f9", "jmp 5"), end, RET]
}

#[test]
fn a_retpoline_is_an_indirect_jump() {
    for (isa, end, next) in [
        (Isa::X86_64, ("48 89 04 24", "mov [rsp],rax"), 0x11),
        (Isa::X86_64, ("4c 89 1c 24", "mov [rsp],r11"), 0x11),
        (Isa::X86_32, ("89 0c 24", "mov [esp],ecx"), 0x10),
    ] {
        let idioms = program(isa, &thunk(end));
        assert_eq!(idioms.disguise_of_call(0), Some(Disguise::Jump), "{end:?}");
        assert_eq!(idioms.disguise_of_return(next), Some(Disguise::IndirectJump), "{end:?}");
    }
}

#[test]
fn a_return_thunk_keeps_its_return() {
    let idioms = program(Isa::X86_64, &thunk(("48 8d 64 24 08", "lea rsp,[rsp+8]")));
    assert_eq!((idioms.disguise_of_call(0), idioms.disguise_of_return(0x12)), (Some(Disguise::Jump), None));
}

#[test]
fn the_end_of_a_thunk_is_known_without_its_trap() {
    for (isa, end, is_thunk) in [
        (Isa::X86_64, ("48 89 04 24", "mov [rsp],rax"), true),
        (Isa::X86_64, ("48 8d 64 24 08", "lea rsp,[rsp+8]"), true),
        (Isa::X86_32, ("8d 64 24 04", "lea esp,[esp+4]"), true),
        (Isa::X86_64, ("48 8d 64 24 10", "lea rsp,[rsp+10h]"), false),
        (Isa::X86_32, ("8d 64 24 08", "lea esp,[esp+8]"), false),
        (Isa::X86_64, ("49 89 04 24", "mov [r12],rax"), false),
        (Isa::X86_64, ("48 89 44 24 08", "mov [rsp+8],rax"), false),
        (Isa::X86_32, ("8b 1c 24", "mov ebx,[esp]"), false),
    ] {
        let idioms = program(isa, &[("e8 01 00 00 00", "call 6"), RET, end, RET]);
        assert_eq!(idioms.disguise_of_call(0), is_thunk.then_some(Disguise::Jump), "{end:?}");
        if !is_thunk {
            assert_eq!(idioms.disguise_of_return(7 + bytes(end.0).len() as u64), None, "{end:?}");
        }
    }
}

#[test]
fn an_inlined_retpoline_with_a_call_to_it_is_an_indirect_call() {
    let retpoline = thunk(("48 89 04 24", "mov [rsp],rax"));
    let idioms = program(Isa::X86_64, &[&retpoline[..], &[("e8 ea ff ff ff", "call 0")]].concat());
    assert_eq!(idioms.disguise_of_call(0x11), Some(Disguise::Jump));
    assert_eq!(idioms.disguise_of_return(0x11), Some(Disguise::IndirectCall { return_to: 0x16 }));

    // From anywhere else, it is a real call of a thunk.
    let idioms = program(Isa::X86_64, &[&retpoline[..], &[INT3, ("e8 e9 ff ff ff", "call 0")]].concat());
    assert_eq!(idioms.disguise_of_call(0x12), None);
    assert_eq!(idioms.disguise_of_return(0x11), Some(Disguise::IndirectJump));
}

#[test]
fn only_a_short_call_over_a_trap_fills_the_return_predictor() {
    let cases: [(&[Line], bool); 8] = [
        (&[("e8 01 00 00 00", "call 6"), INT3, RET], true),
        (&[("e8 10 00 00 00", "call 15h"), PAUSE, LFENCE], true),
        (&[("e8 11 00 00 00", "call 16h"), PAUSE, LFENCE], false),
        (&[("e8 fb ff ff ff", "call 0"), PAUSE, LFENCE], false),
        (&[("e8 02 00 00 00", "call 7"), PAUSE, RET], false),
        // A function that ends in a call, padding, and the function that it calls.
        (&[("e8 03 00 00 00", "call 8"), INT3, INT3, INT3, RET], false),
        (&[("e8 00 00 00 00", "call 5"), ("58", "pop rax")], false),
        (&[("ff d0", "call rax"), INT3], false),
    ];
    for (lines, is_jump) in cases {
        let found = program(Isa::X86_64, lines).disguise_of_call(0);
        assert_eq!(found, is_jump.then_some(Disguise::Jump), "{lines:?}");
    }
}

#[test]
fn missing_code_is_no_idiom() {
    for isa in [Isa::X86_64, Isa::X86_32, Isa::X86_16, Isa::A64, Isa::A32, Isa::T32] {
        let idioms = program(isa, &[]);
        for address in [0, u64::MAX] {
            assert!(!idioms.is_supervisor_call(address));
            assert_eq!(idioms.stack_pointer_source(address), None);
            assert_eq!((idioms.disguise_of_call(address), idioms.disguise_of_return(address)), (None, None));
        }
    }
}

#[test]
fn hlt_and_mwait_are_halts() {
    let lines = [("f4", "hlt"), ("0f 01 c9", "mwait"), ("0f 01 c8", "monitor"), PAUSE];
    let idioms = program(Isa::X86_64, &lines);
    assert_eq!([0, 1, 4, 7].map(|address| idioms.is_halt(address)), [true, true, false, false]);
}

#[test]
fn every_call_is_seen_from_the_place_after_it() {
    let calls = [
        (Isa::X86_64, "e8 00 01 00 00"),
        (Isa::X86_64, "41 ff d3"),
        (Isa::X86_64, "ff 54 24 08"),
        (Isa::X86_64, "ff 15 00 01 00 00"),
        (Isa::X86_64, "ff 94 c8 00 01 00 00"),
        (Isa::X86_32, "9a 00 01 00 00 08 00"),
        (Isa::A64, "40 00 00 94"),
        (Isa::A64, "20 00 3f d6"),
        (Isa::A64, "22 08 3f d7"),
    ];
    let others = [
        (Isa::X86_64, "c3"),
        (Isa::X86_64, "ff e0"),
        (Isa::X86_64, "0f 1f 44 00 00"),
        (Isa::A64, "c0 03 5f d6"),
    ];
    for (isa, hex) in calls.into_iter().chain(others) {
        let code = [vec![0x90; 8], bytes(hex)].concat();
        let (_, text) = disassemble(isa, &code[8..], 8);
        let idioms = Idioms::new(isa, |address: u64, buffer: &mut [u8]| {
            buffer.copy_from_slice(&code[address as usize..][..buffer.len()]);
        });
        let is_call = text.starts_with("call") || text.starts_with("bl");
        assert_eq!(idioms.may_follow_call(code.len() as u64), is_call, "{text}");
    }
}

#[test]
fn loads_of_the_stack_of_a_task() {
    for (isa, hex, text, expected) in [
        (Isa::T32, "80 f3 09 88", "msr psp, r0", true),
        (Isa::T32, "d0 f8 08 d0", "ldr.w sp, [r0, #8]", true),
        (Isa::T32, "df f8 08 d0", "ldr.w sp, [pc, #8]", false),
        (Isa::T32, "d0 f8 08 c0", "ldr.w ip, [r0, #8]", false),
        (Isa::A32, "08 d0 90 e5", "ldr sp, [r0, #8]", true),
        (Isa::A32, "f0 2f 90 e8", "ldm r0, {r4, r5, r6, r7, r8, sb, sl, fp, sp}", true),
        (Isa::A32, "08 d0 9f e5", "ldr sp, [pc, #8]", false),
        (Isa::A32, "08 d0 80 e5", "str sp, [r0, #8]", false),
        (Isa::A32, "00 a8 1b e9", "ldmdb fp, {fp, sp, pc}", false),
    ] {
        // Capstone reads the special registers of the M profile only in a mode of its own.
        let loads = match text {
            "msr psp, r0" => {
                Idioms::new(isa, |_, code: &mut [u8]| code.copy_from_slice(&bytes(hex))).loads_task_stack(0)
            }
            _ => program(isa, &[(hex, text)]).loads_task_stack(0),
        };
        assert_eq!(loads, expected, "{text}");
    }
}
