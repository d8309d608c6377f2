//! Distances between vectors, with vector instructions that are chosen at run time.
//!
//! All arithmetic is in 64-bit floats, in an order that does not depend on the processor. So the
//! scan and SQL's functions, on any machine, agree to the last bit.
//!
//! Internal to Pennon. Only the `pennon` crate is a stable API.

#![forbid(unsafe_code)]

use std::borrow::Cow;

use arrow::datatypes::DataType;
use multiversion::multiversion;

/// Sums are kept apart in this many lanes, so that no addition waits for the one before it.
const LANES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Metric {
    /// The Euclidean distance.
    L2,
    /// One less the cosine of the angle.
    Cosine,
    /// The inner product, which is greater for nearer vectors.
    Dot,
}

impl Metric {
    pub const ALL: [Self; 3] = [Self::L2, Self::Cosine, Self::Dot];

    /// The SQL function that computes it.
    pub fn function(self) -> &'static str {
        match self {
            Self::L2 => "array_distance",
            Self::Cosine => "cosine_distance",
            Self::Dot => "inner_product",
        }
    }
}

/// The type of a vector's items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    Half,
    Single,
    Double,
}

impl Float {
    pub fn of(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Float16 => Some(Self::Half),
            DataType::Float32 => Some(Self::Single),
            DataType::Float64 => Some(Self::Double),
            _ => None,
        }
    }

    pub fn width(self) -> usize {
        match self {
            Self::Half => 2,
            Self::Single => 4,
            Self::Double => 8,
        }
    }
}

/// A vector that others are measured from.
#[derive(Clone, Debug)]
pub struct Query<'a> {
    metric: Metric,
    items: Cow<'a, [f64]>,
    /// Only a cosine needs it.
    norm: f64,
}

impl<'a> Query<'a> {
    pub fn new(metric: Metric, items: impl Into<Cow<'a, [f64]>>) -> Self {
        let items = items.into();
        let squares = || sums(&items, &items, |item| item, |a, b| [a * b])[0];
        let norm = if metric == Metric::Cosine {
            squares().sqrt()
        } else {
            0.0
        };
        Self {
            metric,
            items,
            norm,
        }
    }

    pub fn metric(&self) -> Metric {
        self.metric
    }

    pub fn items(&self) -> &[f64] {
        &self.items
    }

    /// The distance to a vector of the same length, given as little-endian bytes of any alignment.
    /// `None` for the cosine of a zero vector.
    pub fn distance(&self, float: Float, vector: &[u8]) -> Option<f64> {
        measure(self, float, vector)
    }

    #[inline(always)]
    fn distance_to<T: Copy>(&self, vector: &[T], widen: impl Fn(T) -> f64) -> Option<f64> {
        let query = &self.items;
        match self.metric {
            Metric::L2 => Some(sums(vector, query, widen, |a, b| [(a - b) * (a - b)])[0].sqrt()),
            Metric::Dot => Some(sums(vector, query, widen, |a, b| [a * b])[0]),
            Metric::Cosine => {
                let [dot, squares] = sums(vector, query, widen, |a, b| [a * b, a * a]);
                let has_angle = squares != 0.0 && self.norm != 0.0;
                has_angle.then(|| 1.0 - dot / (squares.sqrt() * self.norm))
            }
        }
    }
}

#[multiversion(targets = "simd")]
fn measure(query: &Query, float: Float, vector: &[u8]) -> Option<f64> {
    match float {
        Float::Half => query.distance_to(vector.as_chunks().0, |bytes| {
            widen_half(u16::from_le_bytes(bytes)).into()
        }),
        Float::Single => query.distance_to(vector.as_chunks().0, |bytes| {
            f32::from_le_bytes(bytes).into()
        }),
        Float::Double => query.distance_to(vector.as_chunks().0, f64::from_le_bytes),
    }
}

/// Sums each of some terms over the pairs of two vectors' items.
#[inline(always)]
fn sums<T: Copy, const N: usize>(
    vector: &[T],
    query: &[f64],
    widen: impl Fn(T) -> f64,
    terms: impl Fn(f64, f64) -> [f64; N],
) -> [f64; N] {
    let (blocks, rest) = vector.as_chunks::<LANES>();
    let (query_blocks, query_rest) = query.as_chunks::<LANES>();
    let mut lanes = [[0.0; LANES]; N];
    for (block, query_block) in blocks.iter().zip(query_blocks) {
        for (term, lanes) in lanes.iter_mut().enumerate() {
            for lane in 0..LANES {
                lanes[lane] += terms(widen(block[lane]), query_block[lane])[term];
            }
        }
    }
    let mut totals = lanes.map(|lanes| lanes.iter().fold(0.0, |total, lane| total + lane));
    for (&item, &query_item) in rest.iter().zip(query_rest) {
        for (total, term) in totals.iter_mut().zip(terms(widen(item), query_item)) {
            *total += term;
        }
    }
    totals
}

/// Converts a 16-bit float without a branch or a table, so that a loop over it is vectorized.
#[inline(always)]
fn widen_half(half: u16) -> f32 {
    const EXPONENT: u32 = 0x1f << 23;
    const BIAS: u32 = (127 - 15) << 23;
    const LEAST_NORMAL: u32 = BIAS + (1 << 23);
    let sign = u32::from(half & 0x8000) << 16;
    let bits = u32::from(half & 0x7fff) << 13;
    let subnormal = f32::from_bits(bits + LEAST_NORMAL) - f32::from_bits(LEAST_NORMAL);
    let magnitude = match bits & EXPONENT {
        0 => subnormal.to_bits(),
        EXPONENT => bits + 2 * BIAS,
        _ => bits + BIAS,
    };
    f32::from_bits(magnitude | sign)
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::{ArrowPrimitiveType, Float16Type};

    use super::*;

    type Half = <Float16Type as ArrowPrimitiveType>::Native;

    #[test]
    fn every_half_widens_as_arrow_widens_it() {
        for bits in 0..=u16::MAX {
            let ours = widen_half(bits);
            let theirs = Half::from_bits(bits).to_f32();
            let is_same = ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan();
            assert!(is_same, "{bits:#x}");
        }
    }

    #[test]
    fn every_length_and_type_gives_the_plain_formula() {
        for len in 1..70 {
            // Small integers make every sum exact, in any order.
            let vector: Vec<f64> = (0..len).map(|at| f64::from(at * 7 % 11) - 4.0).collect();
            let query: Vec<f64> = (0..len).map(|at| f64::from(at * 5 % 13) - 6.0).collect();
            let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
            let [product, own, other] = [
                dot(&vector, &query),
                dot(&vector, &vector),
                dot(&query, &query),
            ];
            let expected = [
                (own + other - 2.0 * product).sqrt(),
                1.0 - product / (own.sqrt() * other.sqrt()),
                product,
            ];
            let items = || vector.iter().copied();
            let stored: [(_, Vec<u8>); 3] = [
                (
                    Float::Half,
                    items()
                        .flat_map(|x| Half::from_f64(x).to_le_bytes())
                        .collect(),
                ),
                (
                    Float::Single,
                    items().flat_map(|x| (x as f32).to_le_bytes()).collect(),
                ),
                (Float::Double, items().flat_map(f64::to_le_bytes).collect()),
            ];
            for (float, bytes) in stored {
                let found =
                    Metric::ALL.map(|metric| Query::new(metric, &query).distance(float, &bytes));
                assert_eq!(found, expected.map(Some), "{len} of {float:?}");
            }
        }
    }

    #[test]
    fn a_zero_vector_has_no_cosine() {
        let one = 1.0_f64.to_le_bytes();
        assert_eq!(
            Query::new(Metric::Cosine, &[0.0][..]).distance(Float::Double, &one),
            None
        );
        assert_eq!(
            Query::new(Metric::Cosine, &[1.0][..]).distance(Float::Double, &[0; 8]),
            None
        );
    }
}
