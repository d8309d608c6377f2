//! Many integer keys, as a bitmap for a dynamic filter.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type};

use crate::Order;

/// The many keys of a join or of the fresh tier, as a bitmap that takes one pass to build and one
/// memory access to probe.
///
/// Each number between the least and the greatest key has its own bit if that is affordable.
/// Otherwise keys are hashed, and false positives are possible.
pub struct Integers {
    least: i64,
    greatest: i64,
    /// A multiplier and a shift: a number's bit is `((number - least) * multiplier) >> shift`.
    spread: (u64, u32),
    words: Vec<u64>,
}

/// A bit for each number from `first` on. The last word is zero, and stands for all other numbers.
pub(crate) struct ExactBits<'a> {
    first: i64,
    words: &'a [u64],
}

impl<'a> ExactBits<'a> {
    pub(super) fn new(first: i128, words: &'a [u64]) -> Option<Self> {
        // Past the greatest `i64`, the bits would stand for the least ones.
        i64::try_from(first.checked_add(64 * words.len() as i128)?).ok()?;
        let first = first.try_into().ok()?;
        (words.last() == Some(&0)).then_some(Self { first, words })
    }

    #[inline(always)]
    pub(crate) fn tester(self) -> impl Fn(i64) -> bool + Copy + 'a {
        let Self { first, words } = self;
        move |number| {
            let bit = number.wrapping_sub(first) as u64;
            !words.is_empty()
                && words[(bit as usize / 64).min(words.len() - 1)] >> (bit % 64) & 1 == 1
        }
    }
}

const BITS_PER_KEY: usize = 16;
/// A bitmap of this many bits fits in a core's own cache.
const SMALL_BITS: usize = 1 << 23;

impl Integers {
    /// Whether every value of this order fits in an `i64`, as the bitmap requires.
    pub fn suit(order: Order) -> bool {
        matches!(order, Order::Signed(..=8) | Order::Unsigned(..=4))
    }

    /// Collects the arrays' non-NULL values. Their order must satisfy [`Self::suit`].
    pub fn of_arrays<'a>(arrays: impl IntoIterator<Item = &'a ArrayRef>) -> Option<Self> {
        let widen = |array: &ArrayRef| {
            let wide = arrow::compute::cast(array, &DataType::Int64)
                .ok()?
                .as_primitive::<Int64Type>()
                .clone();
            Some(if array.null_count() == 0 {
                wide.values().clone()
            } else {
                wide.iter().flatten().collect()
            })
        };
        let wide = arrays.into_iter().map(widen).collect::<Option<Vec<_>>>()?;
        Some(Self::new(
            &wide.iter().map(|keys| &keys[..]).collect::<Vec<_>>(),
        ))
    }

    fn new(keys: &[&[i64]]) -> Self {
        let all = || keys.iter().copied().flatten();
        let (least, greatest) = all().fold((i64::MAX, i64::MIN), |(a, b), &key| {
            (a.min(key), b.max(key))
        });
        let hashed_bits = (keys.iter().map(|keys| keys.len()).sum::<usize>() * BITS_PER_KEY)
            .max(64)
            .next_power_of_two();
        let (bits, spread) = match greatest.abs_diff(least) {
            span if span < (4 * hashed_bits).max(SMALL_BITS) as u64 => {
                (span as usize + 128, (1, 0))
            }
            _ => (
                hashed_bits,
                (0x9e37_79b9_7f4a_7c15, 64 - hashed_bits.ilog2()),
            ),
        };
        let mut words = vec![0; bits / 64];
        for bit in all().map(|&key| key.abs_diff(least).wrapping_mul(spread.0) >> spread.1) {
            words[bit as usize / 64] |= 1 << (bit % 64);
        }
        Self {
            least,
            greatest,
            spread,
            words,
        }
    }

    pub(crate) fn exact(&self) -> Option<ExactBits<'_>> {
        ExactBits::new(self.least.into(), &self.words).filter(|_| self.spread == (1, 0))
    }

    /// A membership test without branches, so that a loop over it can be vectorized.
    #[inline(always)]
    pub(crate) fn tester(&self) -> impl Fn(i64) -> bool + Copy {
        let &Self {
            least,
            greatest,
            spread,
            ..
        } = self;
        let words = &self.words[..];
        assert!(!words.is_empty());
        move |number| {
            let bit = (number.wrapping_sub(least) as u64).wrapping_mul(spread.0) >> spread.1;
            let word = words[(bit as usize / 64).min(words.len() - 1)];
            (number >= least) & (number <= greatest) & (word >> (bit % 64) & 1 == 1)
        }
    }

    /// Whether a key may lie between two numbers, both included.
    pub(crate) fn meets(&self, first: i128, last: i128) -> bool {
        let first = first.max(self.least.into());
        let last = last.min(self.greatest.into());
        let word = |number: i128| (number - i128::from(self.least)) as usize / 64;
        first <= last
            && (self.spread.1 != 0
                || self.words[word(first)..=word(last)]
                    .iter()
                    .any(|&word| word != 0))
    }
}
