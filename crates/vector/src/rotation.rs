//! RaBitQ's random rotation, which spreads a vector's length evenly over its items.

use multiversion::multiversion;
use rand::Rng;

use crate::vectors::dot;

const ROUNDS: usize = 4;

#[derive(Clone)]
pub(crate) enum Rotation {
    /// For each round, a bit for each item, which says whether to negate it.
    Fast(Vec<u8>),
    /// A square matrix, row by row.
    Matrix(Vec<f32>),
}

impl Rotation {
    pub(crate) fn random(dimension: usize, random: &mut impl Rng) -> Self {
        let mut signs = vec![0; ROUNDS * dimension.div_ceil(8)];
        random.fill(&mut signs[..]);
        Self::Fast(signs)
    }

    /// The length of a rotated vector. A shorter one is padded with zeros.
    pub(crate) fn dimension(&self) -> usize {
        match self {
            Self::Fast(signs) => signs.len() / ROUNDS * 8,
            Self::Matrix(items) => items.len().isqrt(),
        }
    }

    pub(crate) fn apply(&self, vector: &mut Vec<f32>) {
        vector.resize(self.dimension(), 0.0);
        match self {
            Self::Fast(signs) => mix(vector, signs),
            Self::Matrix(items) => {
                let rows = items.chunks_exact(vector.len()).take(vector.len());
                *vector = rows.map(|row| dot(row, vector)).collect();
            }
        }
    }
}

/// Each round negates some items, and transforms the longest run whose length is a power of two. If
/// that is not all of them, the runs take turns at either end, and the two halves are mixed.
#[multiversion(targets = "simd")]
fn mix(vector: &mut [f32], signs: &[u8]) {
    let len = vector.len();
    let run = 1 << len.ilog2();
    for (round, signs) in signs.chunks_exact(len / 8).take(ROUNDS).enumerate() {
        for (items, &byte) in vector.as_chunks_mut::<8>().0.iter_mut().zip(signs) {
            for (bit, item) in items.iter_mut().enumerate() {
                *item = f32::from_bits(item.to_bits() ^ u32::from(byte) >> bit << 31);
            }
        }
        walsh_hadamard(&mut vector[round % 2 * (len - run)..][..run]);
        if run < len {
            butterfly(vector);
        }
    }
    if run < len {
        vector.iter_mut().for_each(|item| *item /= 4.0);
    }
}

#[inline(always)]
fn walsh_hadamard(items: &mut [f32]) {
    let scale = (items.len() as f32).sqrt().recip();
    // The first three steps stay within a register.
    for eight in items.as_chunks_mut::<8>().0 {
        for half in [1, 2, 4] {
            let before = *eight;
            for at in 0..8 {
                let sign = if at & half == 0 { 1.0 } else { -1.0 };
                eight[at] = before[at ^ half] + sign * before[at];
            }
        }
        eight.iter_mut().for_each(|item| *item *= scale);
    }
    for step in 4..=items.len().ilog2() {
        items.chunks_exact_mut(1 << step).for_each(butterfly);
    }
}

/// Replaces the halves `a` and `b` with `a + b` and `a - b`.
#[inline(always)]
fn butterfly(items: &mut [f32]) {
    let (first, second) = items.split_at_mut(items.len() / 2);
    for (a, b) in first.iter_mut().zip(second) {
        (*a, *b) = (*a + *b, *a - *b);
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_rotation_keeps_inner_products() {
        let random = &mut StdRng::seed_from_u64(0);
        for dimension in [3, 8, 24, 100, 128, 384] {
            let rotation = Rotation::random(dimension, random);
            let mut vector = || -> Vec<f32> { (0..dimension).map(|_| random.random()).collect() };
            let (mut a, mut b) = (vector(), vector());
            let before = dot(&a, &b);
            rotation.apply(&mut a);
            rotation.apply(&mut b);
            assert!((dot(&a, &b) / before - 1.0).abs() < 1e-4, "{dimension}");
        }
    }
}
