//! Tests of up to 64 values, which give a bit for each.

use crate::for_each_bit;

#[inline(always)]
pub fn test_each(wanted: u64, mut passes: impl FnMut(usize) -> bool) -> u64 {
    let mut passed = 0;
    for_each_bit(wanted, |bit| passed |= u64::from(passes(bit)) << bit);
    passed
}

/// Tests a full window of 64 values with vector instructions. In a shorter one, tests just the
/// `wanted` values, one by one.
#[inline(always)]
pub fn test_window<T: Copy>(values: &[T], wanted: u64, passes: impl Fn(T) -> bool) -> u64 {
    let Some(window) = values.first_chunk::<64>() else {
        return test_each(wanted, |bit| passes(values[bit]));
    };
    let mut flags = [0; 64];
    for index in 0..64 {
        flags[index] = if passes(window[index]) { u8::MAX } else { 0 };
    }
    pack(flags)
}

/// Packs 64 flags, each 0 or 255, into a bit each.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn pack(flags: [u8; 64]) -> u64 {
    use std::arch::x86_64::{__m128i, _mm_movemask_epi8};
    // SAFETY: every x86-64 processor has SSE2.
    let [a, b, c, d] = bytemuck::cast::<_, [__m128i; 4]>(flags)
        .map(|lanes| unsafe { _mm_movemask_epi8(lanes) } as u64);
    a | b << 16 | c << 32 | d << 48
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn pack(flags: [u8; 64]) -> u64 {
    let byte = |eight: u64| {
        ((eight & 0x8040_2010_0804_0201).wrapping_mul(0x0101_0101_0101_0101) >> 56) as u8
    };
    u64::from_le_bytes(bytemuck::cast::<_, [u64; 8]>(flags).map(byte))
}
