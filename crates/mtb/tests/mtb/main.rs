//! Flow from constructed buffers.

use unspool_flow::{BranchKind, Cache, EventKind, Image, Item, Part, TraceProtocol};
use unspool_mtb::{Mtb, Packet};

const NOP: u16 = 0xbf00;
const BX_LR: u16 = 0x4770;
const EXC_RETURN: u32 = 0xffff_fff8;

/// A loop at 0x100, and handlers for SysTick at 0x108 and for the first interrupt at 0x10c.
fn firmware() -> Image {
    let mut vectors = [0u32; 17];
    (vectors[1], vectors[15], vectors[16]) = (0x101, 0x109, 0x10d);
    let code = [NOP, 0xd1fd, NOP, 0xe7fb, NOP, BX_LR, NOP, BX_LR, 0xbf04, NOP, BX_LR, BX_LR];
    let mut image = Image::new();
    image.map(0, vectors.map(u32::to_le_bytes).concat()).map(0x100, code.map(u16::to_le_bytes).concat());
    image
}

fn decode(packets: &[Packet], piece: usize) -> Vec<String> {
    let trace: Vec<u8> = packets.iter().flat_map(|packet| packet.to_bytes()).collect();
    let (mut decoder, mut cache, mut code, mut items) =
        (Mtb.decoder(Part::default()), Cache::new(), firmware(), Vec::new());
    trace.chunks(piece).for_each(|piece| _ = decoder.push(piece, &mut cache, &mut code, &mut items));
    decoder.finish(&mut cache, &mut code, &mut items);
    let tell = |item: &Item| match item {
        Item::Block(block) => {
            let mark = match block.branch() {
                Some(branch) if branch.kind == BranchKind::InterruptReturn => " returns",
                Some(branch) if branch.taken => " taken",
                _ => "",
            };
            Some(format!("{:x}-{:x}{mark}", block.start(), block.last()))
        }
        Item::Event(event) => match event.kind {
            EventKind::Exception { number, .. } => Some(format!("exception {number}")),
            EventKind::Enable | EventKind::Disable { .. } => Some(event.kind.name().into()),
            _ => None,
        },
        Item::Gap(gap) => Some(gap.cause.name().into()),
        _ => None,
    };
    items.iter().filter_map(tell).collect()
}

#[track_caller]
fn check(packets: &[Packet], wanted: &[&str]) {
    for piece in [1, 5, 1000] {
        assert_eq!(decode(packets, piece), wanted);
    }
}

fn start() -> Packet {
    Packet { starts_trace: true, ..Packet::branch(0x106, 0x100) }
}

#[test]
fn branches_without_a_packet_were_not_taken() {
    let packets = [start(), Packet::branch(0x102, 0x100), Packet::branch(0x106, 0x100)];
    check(&packets, &["enable", "100-102 taken", "100-102", "104-106 taken"]);
}

#[test]
fn an_exception_interrupts_and_returns_through_exc_return() {
    let packets = [
        start(),
        Packet::exception(0x102, 0x108),
        Packet::branch(0x10a, EXC_RETURN),
        Packet::exception(EXC_RETURN, 0x102),
        Packet::branch(0x102, 0x100),
    ];
    check(&packets, &["enable", "100-100", "exception 15", "108-10a returns", "102-102 taken"]);
}

#[test]
fn a_return_to_a_handler_is_a_tail_chain_unless_that_handler_was_interrupted() {
    let returns = |from, to| [Packet::branch(from, EXC_RETURN), Packet::exception(EXC_RETURN, to)];
    let chained =
        [&[start(), Packet::exception(0x100, 0x108)][..], &returns(0x10a, 0x10c), &returns(0x10e, 0x100)];
    check(
        &chained.concat(),
        &["enable", "exception 15", "108-10a returns", "exception 16", "10c-10e returns"],
    );
    let entries = [start(), Packet::exception(0x100, 0x10c), Packet::exception(0x10c, 0x108)];
    let nested = [&entries[..], &returns(0x10a, 0x10c), &returns(0x10e, 0x100)];
    check(
        &nested.concat(),
        &["enable", "exception 16", "exception 15", "108-10a returns", "10c-10e returns"],
    );
}

#[test]
fn a_packet_that_the_code_contradicts_is_a_gap_with_no_instructions() {
    // Behind the position, past an unconditional branch, at no branch, and to another target than the branch's.
    for (from, to) in [(0xfe, 0x100), (0x10a, 0x100), (0x104, 0x100), (0x106, 0x104)] {
        check(&[start(), Packet::branch(from, to)], &["enable", "mismatch"]);
    }
    check(
        &[start(), Packet::branch(0x10a, 0x104), Packet::branch(0x106, 0x100)],
        &["enable", "mismatch", "104-106 taken"],
    );
    check(&[Packet::branch(0x106, 0x9000), Packet::branch(0x9002, 0x100)], &["enable", "missing-code"]);
}

#[test]
fn a_restart_or_unwritten_memory_joins_nothing() {
    let (back, unwritten) = (Packet::branch(0x102, 0x100), Packet::branch(0, 0));
    let wanted = ["enable", "100-102 taken", "disable", "enable", "100-102 taken"];
    check(&[unwritten, start(), back, start(), back], &wanted);
    check(&[start(), back, unwritten, unwritten, back, back], &wanted);
}

#[test]
fn a_buffer_can_start_or_end_inside_a_return() {
    let packets = [
        Packet::branch(0x10a, EXC_RETURN),
        Packet::exception(EXC_RETURN, 0x108),
        Packet::branch(0x10a, EXC_RETURN),
    ];
    check(&packets, &["enable", "108-10a taken"]);
    check(&packets[1..], &["enable", "108-10a taken"]);
}

#[test]
fn flow_can_resume_within_an_it_block() {
    check(
        &[Packet::branch(0x106, 0x114), Packet::branch(0x116, 0x100)],
        &["enable", "114-114", "116-116 taken"],
    );
}
