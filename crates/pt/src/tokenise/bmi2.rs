//! The tokeniser for processors that have BMI2, whose PEXT gathers the outcomes of eight bytes in one instruction.
#![allow(unsafe_code)]

use std::arch::is_x86_feature_detected as has;
use std::arch::x86_64::_pext_u64;

use super::short_tnts::EACH_BYTE;
use super::{End, Request, Tokeniser};

/// As [`Tokeniser::read`], unless the processor has no fast PEXT.
#[inline]
pub(super) fn read(tokeniser: &mut Tokeniser, bytes: &[u8], request: Request) -> Option<End> {
    // AMD's processors, which alone have SSE4a, took hundreds of cycles for it until Zen 3, which brought VAES.
    let is_fast = !has!("sse4a") || has!("vaes");
    if !(is_fast && has!("bmi1") && has!("bmi2") && has!("popcnt") && has!("movbe")) {
        return None;
    }
    // SAFETY: the processor has every feature that the function enables.
    Some(unsafe { read_with_pext(tokeniser, bytes, request) })
}

#[target_feature(enable = "bmi1,bmi2,popcnt,movbe")]
fn read_with_pext(tokeniser: &mut Tokeniser, bytes: &[u8], request: Request) -> End {
    tokeniser.read_with(bytes, request, #[inline] |tnts| {
        // A TNT's outcomes are the bits below its highest, but for bit 0. So each byte's highest bit is copied downwards.
        let tnts = tnts.swap_bytes();
        let mut below = tnts >> 1 & (EACH_BYTE * 0x7e);
        below |= below >> 1 & (EACH_BYTE * 0x7e);
        below |= below >> 2 & (EACH_BYTE * 0x3e);
        below |= below >> 2 & (EACH_BYTE * 0x3e);
        (_pext_u64(tnts, below), below.count_ones())
    })
}
