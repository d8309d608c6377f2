//! Sums a table entry for each four bits of a code, for 32 codes at once.
//!
//! A table of 16 bytes fits a register, so a lookup is one shuffle. The codes lie in Lance's blocks:
//! each byte of the code takes 32 bytes, 16 for its low nibbles and 16 for its high ones. Byte `j`
//! of those has the nibble of row `ROW_OF[j]` in its low half, and that of the row 16 later in its
//! high half.

#![allow(unsafe_code)]

pub(crate) const BLOCK: usize = 32;
const ROW_OF: [usize; 16] = [0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15];
/// Sums are 16 bits wide, so they take the entries of at most this many bytes of a code.
const MOST_CODE_BYTES: usize = 128;

/// The 32 bytes of one byte of a block's codes, or the two tables for it.
type Row = [u8; 32];
type Kernel = fn(&[Row], &[Row]) -> [u16; BLOCK];

/// Packs codes into blocks, and fills the last one up. `byte` takes a row and a place in its code.
pub(crate) fn pack(rows: usize, code_bytes: usize, byte: impl Fn(usize, usize) -> u8) -> Vec<u8> {
    let byte = |row, at| if row < rows { byte(row, at) } else { 0 };
    let mut packed = Vec::with_capacity(rows.next_multiple_of(BLOCK) * code_bytes);
    for first in (0..rows).step_by(BLOCK) {
        for at in 0..code_bytes {
            let pairs = ROW_OF.map(|row| (byte(first + row, at), byte(first + row + 16, at)));
            packed.extend(pairs.map(|(a, b)| a & 0xf | b << 4));
            packed.extend(pairs.map(|(a, b)| a >> 4 | b & 0xf0));
        }
    }
    packed
}

/// For each nibble of a code, what each of its values adds, rounded to a byte.
pub(crate) struct Tables {
    entries: Vec<Row>,
    /// A sum of entries stands for `base + step * sum`.
    base: f32,
    step: f32,
    kernel: Kernel,
}

impl Tables {
    /// There must be an even number of tables.
    pub(crate) fn new(tables: &[[f32; 16]]) -> Self {
        let least = |table: &[f32; 16]| table.iter().copied().fold(f32::INFINITY, f32::min);
        let lows: Vec<f32> = tables.iter().map(least).collect();
        let mut widest = f32::MIN_POSITIVE * 255.0;
        for (table, low) in tables.iter().zip(&lows) {
            widest = table
                .iter()
                .fold(widest, |widest, entry| widest.max(entry - low));
        }
        let scale = 255.0 / widest;
        let mut entries = vec![[0; 32]; tables.len() / 2];
        let rounded = entries.as_flattened_mut().as_chunks_mut::<16>().0;
        for ((rounded, table), low) in rounded.iter_mut().zip(tables).zip(&lows) {
            *rounded = table.map(|entry| ((entry - low) * scale + 0.5) as u8);
        }
        Self {
            entries,
            base: lows.iter().sum(),
            step: scale.recip(),
            kernel: kernels().next().unwrap_or(plain),
        }
    }

    /// Calls `visit` with the number of each block of some packed codes, and its rows' sums.
    #[inline(always)]
    pub(crate) fn sum(&self, packed: &[u8], mut visit: impl FnMut(usize, [f32; BLOCK])) {
        let blocks = packed.as_chunks().0.chunks_exact(self.entries.len());
        for (number, block) in blocks.enumerate() {
            let mut totals = [self.base; BLOCK];
            for (codes, tables) in block
                .chunks(MOST_CODE_BYTES)
                .zip(self.entries.chunks(MOST_CODE_BYTES))
            {
                let sums = (self.kernel)(codes, tables);
                for row in 0..BLOCK {
                    totals[row] += self.step * f32::from(sums[row]);
                }
            }
            visit(number, totals);
        }
    }
}

fn plain(codes: &[Row], tables: &[Row]) -> [u16; BLOCK] {
    let mut sums = [0; BLOCK];
    let halves = |rows| <[Row]>::as_flattened(rows).as_chunks::<16>().0;
    for (codes, table) in halves(codes).iter().zip(halves(tables)) {
        for (code, row) in codes.iter().zip(ROW_OF) {
            sums[row] += u16::from(table[usize::from(code & 0xf)]);
            sums[row + 16] += u16::from(table[usize::from(code >> 4)]);
        }
    }
    sums
}

/// The kernels that this processor can run, fastest first.
fn kernels() -> impl Iterator<Item = Kernel> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: each is offered only if the processor has the instructions that it is compiled for.
    let kernels: [(bool, Kernel); 2] = [
        (is_x86_feature_detected!("avx512bw"), |a, b| unsafe {
            x86::avx512(a, b)
        }),
        (is_x86_feature_detected!("avx2"), |a, b| unsafe {
            x86::avx2(a, b)
        }),
    ];
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it is offered only if the processor has the instructions that it is compiled for.
    let kernels: [(bool, Kernel); 1] = [(
        std::arch::is_aarch64_feature_detected!("neon"),
        |a, b| unsafe { arm::neon(a, b) },
    )];
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let kernels: [(bool, Kernel); 0] = [];
    kernels
        .into_iter()
        .filter_map(|(runs, kernel)| runs.then_some(kernel))
}

/// Pairs of looked-up bytes are added as 16-bit words, and so are their high bytes alone. The
/// difference then gives the low bytes' sums, with no widening in the loop.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{BLOCK, Row};

    #[target_feature(enable = "avx2")]
    pub(super) fn avx2(codes: &[Row], tables: &[Row]) -> [u16; BLOCK] {
        let mut sums = [_mm256_setzero_si256(); 4];
        for (&codes, &tables) in codes.iter().zip(tables) {
            add(&mut sums, codes, tables);
        }
        finish(sums)
    }

    #[target_feature(enable = "avx2")]
    fn add(sums: &mut [__m256i; 4], codes: Row, tables: Row) {
        let [codes, tables]: [__m256i; 2] = bytemuck::cast([codes, tables]);
        for (half, nibbles) in [codes, _mm256_srli_epi16::<4>(codes)]
            .into_iter()
            .enumerate()
        {
            let found =
                _mm256_shuffle_epi8(tables, _mm256_and_si256(nibbles, _mm256_set1_epi8(0xf)));
            sums[2 * half] = _mm256_add_epi16(sums[2 * half], found);
            sums[2 * half + 1] =
                _mm256_add_epi16(sums[2 * half + 1], _mm256_srli_epi16::<8>(found));
        }
    }

    #[target_feature(enable = "avx2")]
    fn finish([first, first_high, second, second_high]: [__m256i; 4]) -> [u16; BLOCK] {
        let low = |words, high| _mm256_sub_epi16(words, _mm256_slli_epi16::<8>(high));
        let fold = |of| {
            _mm_add_epi16(
                _mm256_castsi256_si128(of),
                _mm256_extracti128_si256::<1>(of),
            )
        };
        bytemuck::cast([
            fold(low(first, first_high)),
            fold(first_high),
            fold(low(second, second_high)),
            fold(second_high),
        ])
    }

    #[target_feature(enable = "avx512bw")]
    pub(super) fn avx512(codes: &[Row], tables: &[Row]) -> [u16; BLOCK] {
        let (code_pairs, last_codes) = codes.as_chunks::<2>();
        let (table_pairs, last_tables) = tables.as_chunks::<2>();
        // SAFETY: a pair has the 64 bytes that are read, and they need no alignment.
        let load = |pair: &[Row; 2]| unsafe { _mm512_loadu_si512(pair.as_ptr().cast()) };
        let mut sums = [_mm512_setzero_si512(); 4];
        for (codes, tables) in code_pairs.iter().zip(table_pairs) {
            let (codes, tables) = (load(codes), load(tables));
            for (half, nibbles) in [codes, _mm512_srli_epi16::<4>(codes)]
                .into_iter()
                .enumerate()
            {
                let found =
                    _mm512_shuffle_epi8(tables, _mm512_and_si512(nibbles, _mm512_set1_epi8(0xf)));
                sums[2 * half] = _mm512_add_epi16(sums[2 * half], found);
                sums[2 * half + 1] =
                    _mm512_add_epi16(sums[2 * half + 1], _mm512_srli_epi16::<8>(found));
            }
        }
        let fold = |of| {
            _mm256_add_epi16(
                _mm512_castsi512_si256(of),
                _mm512_extracti64x4_epi64::<1>(of),
            )
        };
        let mut sums = [fold(sums[0]), fold(sums[1]), fold(sums[2]), fold(sums[3])];
        if let ([codes], [tables]) = (last_codes, last_tables) {
            add(&mut sums, *codes, *tables);
        }
        finish(sums)
    }
}

/// The same method as on x86, 16 bytes at a time.
#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::*;

    use super::{BLOCK, Row};

    #[target_feature(enable = "neon")]
    pub(super) fn neon(codes: &[Row], tables: &[Row]) -> [u16; BLOCK] {
        let code_halves = codes.as_flattened().as_chunks::<16>().0;
        let table_halves = tables.as_flattened().as_chunks::<16>().0;
        let mut sums = [vdupq_n_u16(0); 4];
        for (codes, table) in code_halves.iter().zip(table_halves) {
            // SAFETY: each has the 16 bytes that are read, and they need no alignment.
            let (codes, table) = unsafe { (vld1q_u8(codes.as_ptr()), vld1q_u8(table.as_ptr())) };
            let nibbles = [vandq_u8(codes, vdupq_n_u8(0xf)), vshrq_n_u8::<4>(codes)];
            for (half, nibbles) in nibbles.into_iter().enumerate() {
                let found = vreinterpretq_u16_u8(vqtbl1q_u8(table, nibbles));
                sums[2 * half] = vaddq_u16(sums[2 * half], found);
                sums[2 * half + 1] = vsraq_n_u16::<8>(sums[2 * half + 1], found);
            }
        }
        let low = |words, high| vsubq_u16(words, vshlq_n_u16::<8>(high));
        let rows = [
            low(sums[0], sums[1]),
            sums[1],
            low(sums[2], sums[3]),
            sums[3],
        ];
        // SAFETY: both types are 32 words, and any bits make a word.
        unsafe { std::mem::transmute::<[uint16x8_t; 4], [u16; BLOCK]>(rows) }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn every_kernel_gives_the_sums_of_a_plain_loop() {
        let random = &mut StdRng::seed_from_u64(0);
        for code_bytes in [1, 2, 3, 48, 127, MOST_CODE_BYTES] {
            let mut codes = vec![0_u8; BLOCK * code_bytes];
            random.fill(&mut codes[..]);
            let packed = pack(BLOCK, code_bytes, |row, at| codes[row * code_bytes + at]);
            let mut tables = vec![[u8::MAX; 32]; code_bytes];
            if code_bytes < MOST_CODE_BYTES {
                random.fill(tables.as_flattened_mut());
            }
            let sum = |code: &[u8]| -> u16 {
                let entries = code.iter().zip(&tables).flat_map(|(byte, pair)| {
                    [
                        pair[usize::from(byte & 0xf)],
                        pair[16 + usize::from(byte >> 4)],
                    ]
                });
                entries.map(u16::from).sum()
            };
            let expected: Vec<_> = codes.chunks(code_bytes).map(sum).collect();
            for kernel in kernels().chain([plain as Kernel]) {
                assert_eq!(
                    kernel(packed.as_chunks().0, &tables),
                    expected[..],
                    "{code_bytes}"
                );
            }
        }
    }
}
