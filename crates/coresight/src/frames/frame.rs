//! One frame: fifteen bytes of IDs and data, then a byte with a flag for each even one.
//!
//! An even byte with bit 0 set names an ID, and its flag says whether the next byte still belongs to the
//! ID before. Any other even byte is data, and its flag is the bit 0 that it had to give up.

use super::FULL_SYNC;

pub(super) const LEN: usize = 16;
pub(super) type Frame = [u8; LEN];

/// The ID of padding.
pub(super) const NULL_ID: u8 = 0;
const FLUSH_ID: u8 = 0x7b;
const TRIGGER_ID: u8 = 0x7d;

const EVEN_LOW_BITS: u128 = u128::MAX / 0xffff;

/// Each value of the last byte, with its flags moved to bit 0 of the even bytes.
static SPREAD_FLAGS: [u128; 256] = {
    let mut table = [0; 256];
    let mut flags = 1;
    while flags < table.len() {
        table[flags] = table[flags >> 1] << 16 | flags as u128 & 1;
        flags += 1;
    }
    table
};

/// Whether a trace source can have this ID.
pub(super) fn is_source(id: u8) -> bool {
    (1..0x70).contains(&id)
}

/// Whether a formatter can send this ID.
pub(super) fn is_legal(id: u8) -> bool {
    id < 0x70 || id == FLUSH_ID || id == TRIGGER_ID
}

/// Whether this is the filler with which Linux marks the place where a buffer lost trace.
pub(super) fn is_barrier(frame: &Frame) -> bool {
    frame.chunks_exact(FULL_SYNC.len()).all(|word| word == FULL_SYNC)
}

/// Whether this is what an empty TMC reads as. Firmware that drains one by whole blocks stores such frames.
pub(super) fn is_filler(frame: &Frame) -> bool {
    *frame == [0xff; LEN]
}

#[inline(always)]
pub(super) fn names_id(frame: &Frame) -> bool {
    restore(frame).1
}

/// What one byte of a frame is.
pub(super) enum Part {
    /// `late_after` is the ID before it, if that is the same or padding, and this is not the frame's first byte.
    Id {
        id: u8,
        late_after: Option<u8>,
    },
    /// The flag of an ID in byte 14 is set. No byte follows for it to delay, so formatters clear it.
    StrayFlag,
    Padding(u8),
    /// With the ID in force, if that is known.
    Data(Option<u8>, u8),
}

/// Calls `visit` with each part of the frame, and follows its IDs. Data is assumed until an ID is known.
#[inline(always)]
pub(super) fn parts(frame: &Frame, id: &mut Option<u8>, mut visit: impl FnMut(Part)) {
    let (restored, _) = restore(frame);
    let byte = |id, at: usize| {
        if id == Some(NULL_ID) { Part::Padding(restored[at]) } else { Part::Data(id, restored[at]) }
    };
    for at in (0..LEN).step_by(2) {
        let (before, has_flag) = (*id, frame[LEN - 1] >> (at / 2) & 1 != 0);
        if frame[at] & 1 != 0 {
            let named = frame[at] >> 1;
            let late_after = before.filter(|&before| at > 0 && (before == named || before == NULL_ID));
            visit(Part::Id { id: named, late_after });
            *id = Some(named);
        } else {
            visit(byte(before, at));
        }
        if at + 2 < LEN {
            visit(byte(if has_flag { before } else { *id }, at + 1));
        } else if has_flag && frame[at] & 1 != 0 {
            visit(Part::StrayFlag);
        }
    }
}

/// The IDs that the frame names.
pub(super) fn ids(frame: &Frame) -> impl Iterator<Item = u8> {
    frame.iter().step_by(2).filter(|&&byte| byte & 1 != 0).map(|byte| byte >> 1)
}

/// The frame with the flags put back as bit 0 of its even bytes, and whether it names an ID.
///
/// The plain way is a loop over the eight even bytes. One OR restores them all.
#[inline(always)]
fn restore(frame: &Frame) -> (Frame, bool) {
    let word = u128::from_le_bytes(*frame);
    ((word | SPREAD_FLAGS[usize::from(frame[LEN - 1])]).to_le_bytes(), word & EVEN_LOW_BITS != 0)
}

/// Room for the data of some frames in a row, and the flags of the last.
pub(super) type Row = [u8; ROW_FRAMES * (LEN - 1) + 1];
const ROW_FRAMES: usize = 64;

/// Unpacks the frames that `input` starts with, up to the first that names an ID, as few do. Returns how many.
#[inline(always)]
pub(super) fn unpack_row(input: &[u8], row: &mut Row) -> usize {
    let frames = input.as_chunks().0;
    for (index, frame) in frames.iter().take(ROW_FRAMES).enumerate() {
        let (restored, names_id) = restore(frame);
        if names_id {
            return index;
        }
        row[index * (LEN - 1)..][..LEN].copy_from_slice(&restored);
    }
    frames.len().min(ROW_FRAMES)
}

/// Hands out the frame's data and follows its IDs. If it names an illegal ID, does neither and returns false.
pub(super) fn unpack(frame: &Frame, id: &mut u8, data: &mut impl FnMut(u8, &[u8])) -> bool {
    let (restored, _) = restore(frame);
    if !ids(frame).all(is_legal) {
        return false;
    }
    let mut hand_out = |id, bytes: &[u8]| {
        if is_source(id) && !bytes.is_empty() {
            data(id, bytes);
        }
    };
    let mut start = 0;
    for at in (0..LEN).step_by(2).filter(|&at| frame[at] & 1 != 0) {
        hand_out(*id, &restored[start..at]);
        start = at + 1;
        if start < LEN - 1 && frame[LEN - 1] >> (at / 2) & 1 != 0 {
            hand_out(*id, &restored[start..=start]);
            start += 1;
        }
        *id = frame[at] >> 1;
    }
    hand_out(*id, &restored[start..LEN - 1]);
    true
}
