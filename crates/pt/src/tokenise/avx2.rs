//! The tokeniser for x86 processors with AVX2 and BMI2. Byte shuffles tell which bits of some short TNTs are outcomes,
//! and PEXT gathers them. `docs/performance.md` has the gain.
#![allow(unsafe_code)]

use std::arch::is_x86_feature_detected as has;
use std::arch::x86_64::{
    _bzhi_u64, _mm_and_si128, _mm_cmpeq_epi8, _mm_cvtsi64_si128, _mm_cvtsi128_si64, _mm_max_epu8,
    _mm_movemask_epi8, _mm_set_epi64x, _mm_set1_epi8, _mm_shuffle_epi8, _mm_srli_epi16, _pext_u64,
};
use std::sync::LazyLock;

use super::short_tnts::{EACH_BYTE, ShortTnts};
use super::{End, Request, Tokeniser, unlikely};
use crate::packet::EXTENDED;

static IS_USABLE: LazyLock<bool> = LazyLock::new(|| {
    // AMD's processors, which alone have SSE4a, took hundreds of cycles for PEXT until Zen 3, which brought VAES.
    let is_fast = !has!("sse4a") || has!("vaes");
    is_fast
        && has!("avx2")
        && has!("bmi1")
        && has!("bmi2")
        && has!("lzcnt")
        && has!("movbe")
        && has!("popcnt")
});

/// As [`Tokeniser::read_portably`], if the processor can.
#[inline]
pub(super) fn read(tokeniser: &mut Tokeniser, bytes: &[u8], request: Request) -> Option<End> {
    // SAFETY: the processor has every feature that the function enables.
    IS_USABLE.then(|| unsafe { read_with_vectors(tokeniser, bytes, request) })
}

#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,movbe,popcnt")]
fn read_with_vectors(tokeniser: &mut Tokeniser, bytes: &[u8], request: Request) -> End {
    tokeniser.read_with(
        bytes,
        request,
        #[inline]
        |word: u64| {
            let bytes = _mm_cvtsi64_si128(word as i64);
            // The next round waits for the length. So that is worked out without the vector unit, which is slow to answer, and
            // the rare EXTENDED is left to a branch.
            let mut end = (word & EACH_BYTE | 1 << (8 * ShortTnts::MOST)).trailing_zeros();
            let extended = _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(EXTENDED as i8)));
            if extended.trailing_zeros() < end / 8 {
                unlikely();
                end = 8 * extended.trailing_zeros();
            }

            // A TNT's outcomes are the bits below its highest, but for bit 0. There is a table of them for each half byte.
            let by_low = _mm_set_epi64x(0x0606_0606_0606_0606, 0x0202_0202_0000_0000);
            let by_high = _mm_set_epi64x(0x7e7e_7e7e_7e7e_7e7e, 0x3e3e_3e3e_1e1e_0e00);
            let high = _mm_and_si128(_mm_srli_epi16::<4>(bytes), _mm_set1_epi8(0x0f));
            let masks = _mm_max_epu8(_mm_shuffle_epi8(by_low, bytes), _mm_shuffle_epi8(by_high, high));
            let mask = _bzhi_u64(_mm_cvtsi128_si64(masks) as u64, end).swap_bytes();
            ShortTnts {
                bits: _pext_u64(word.swap_bytes(), mask),
                count: mask.count_ones(),
                len: end as usize / 8,
                next: (word >> end) as u8,
            }
        },
    )
}
