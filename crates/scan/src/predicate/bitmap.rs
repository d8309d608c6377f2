//! Spares most rows the search through a large set's ranges.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::integers::ExactBits;
use crate::{BloomFilter, Key, Set};

const BITS_PER_CUT: usize = 32;
/// A bitmap of this many bits fits in a core's own cache.
const SMALL_BITS: usize = 1 << 22;
/// Wider ranges are not worth hashing number by number.
const MOST_NUMBERS_PER_CUT: u128 = 4;

/// Rules out most keys that lie in none of a set's ranges, at one memory access each.
#[derive(Debug)]
pub(crate) enum SetBitmap {
    /// Each number from `first` on has a bit of its own.
    Exact {
        first: i128,
        words: Vec<u64>,
    },
    Hashed(BloomFilter<1>),
}

impl SetBitmap {
    /// `None` if the ranges are too wide to list.
    pub(crate) fn of(set: &Set) -> Option<Self> {
        let (ranges, []) = set.cuts.as_chunks::<2>() else {
            return None;
        };
        let bits = (set.cuts.len() * BITS_PER_CUT).next_power_of_two();
        let Key::Number(first) = *set.cuts.first()? else {
            return Self::of_strings(ranges, bits);
        };
        let numbers = ranges
            .iter()
            .flat_map(|[start, end]| start.number()..end.number());

        let span = set.cuts.last()?.number().abs_diff(first);
        if span <= bits.max(SMALL_BITS) as u128 {
            let mut words = vec![0; (span as usize).div_ceil(64) + 1];
            for bit in numbers.map(|number| number.abs_diff(first) as usize) {
                words[bit / 64] |= 1 << (bit % 64);
            }
            return Some(Self::Exact { first, words });
        }

        let count: u128 = ranges
            .iter()
            .map(|[start, end]| end.number().abs_diff(start.number()))
            .sum();
        (count <= set.cuts.len() as u128 * MOST_NUMBERS_PER_CUT).then(|| {
            let mut filter = BloomFilter::new(bits);
            numbers.for_each(|number| filter.insert(FixedState::default().hash_one(number)));
            Self::Hashed(filter)
        })
    }

    /// `None` unless each range holds one string, that is, it ends at its start plus a zero byte.
    fn of_strings(ranges: &[[Key; 2]], bits: usize) -> Option<Self> {
        let mut filter = BloomFilter::new(bits);
        for [start, end] in ranges {
            if end.bytes().split_last() != Some((&0, start.bytes())) {
                return None;
            }
            filter.insert(FixedState::default().hash_one(start.bytes()));
        }
        Some(Self::Hashed(filter))
    }

    pub(crate) fn exact(&self) -> Option<ExactBits<'_>> {
        match self {
            Self::Exact { first, words } => ExactBits::new(*first, words),
            Self::Hashed(_) => None,
        }
    }

    /// Whether the number lies in one of the ranges, if the bitmap can tell.
    #[inline(always)]
    pub(crate) fn holds_number(&self, number: i128) -> Option<bool> {
        match self {
            Self::Exact { first, words } => {
                let bit =
                    usize::try_from(number.wrapping_sub(*first) as u128).unwrap_or(usize::MAX);
                Some(
                    words
                        .get(bit / 64)
                        .is_some_and(|word| word >> (bit % 64) & 1 == 1),
                )
            }
            Self::Hashed(filter) => {
                (!filter.may_contain(FixedState::default().hash_one(number))).then_some(false)
            }
        }
    }

    #[inline(always)]
    pub(crate) fn may_hold_bytes(&self, bytes: &[u8]) -> bool {
        match self {
            Self::Exact { .. } => true,
            Self::Hashed(filter) => filter.may_contain(FixedState::default().hash_one(bytes)),
        }
    }
}
