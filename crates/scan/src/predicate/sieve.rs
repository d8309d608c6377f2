use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::{Key, Set};

/// A bitmap that rules out most keys that lie in none of a large set's ranges, at one memory access each.
#[derive(Debug)]
pub(crate) struct Sieve {
    bits: Vec<u64>,
    /// The number that the first bit stands for, if each number has its own. Otherwise bits stand for hashes.
    base: Option<i128>,
}

const BITS_PER_KEY: usize = 32;
/// Fits in a core's own cache.
const SMALL_BITS: usize = 1 << 22;

impl Sieve {
    /// `None` if the ranges are too wide to list.
    pub(crate) fn of(set: &Set) -> Option<Self> {
        let (ranges, []) = set.cuts.as_chunks::<2>() else {
            return None;
        };
        let bits = (set.cuts.len() * BITS_PER_KEY).next_power_of_two();
        let sized = |bits: usize, base| Self {
            bits: vec![0; bits.div_ceil(64)],
            base,
        };
        let (mut sieve, (first, last)) = (sized(bits, None), (set.cuts.first()?, set.cuts.last()?));
        if let Key::Bytes(_) = first {
            for [start, end] in ranges {
                (end.bytes().split_last() == Some((&0, start.bytes()))).then_some(())?;
                sieve.set(sieve.bit_of_bytes(start.bytes()));
            }
            return Some(sieve);
        }
        let span = last.number().abs_diff(first.number());
        let keys = ranges
            .iter()
            .map(|[start, end]| end.number().abs_diff(start.number()))
            .sum::<u128>();
        if span <= bits.max(SMALL_BITS) as u128 {
            sieve = sized(span as usize, Some(first.number()));
        } else if keys > set.cuts.len() as u128 * 4 {
            return None;
        }
        for number in ranges
            .iter()
            .flat_map(|[start, end]| start.number()..end.number())
        {
            sieve.set(sieve.bit_of_number(number));
        }
        Some(sieve)
    }

    #[inline(always)]
    fn bit_of_number(&self, number: i128) -> usize {
        match self.base {
            Some(base) => usize::try_from(number.wrapping_sub(base) as u128).unwrap_or(usize::MAX),
            None => self.bit_of_hash(FixedState::default().hash_one(number)),
        }
    }

    #[inline(always)]
    fn bit_of_bytes(&self, bytes: &[u8]) -> usize {
        self.bit_of_hash(FixedState::default().hash_one(bytes))
    }

    #[inline(always)]
    fn bit_of_hash(&self, hash: u64) -> usize {
        hash as usize & (self.bits.len() * 64 - 1)
    }

    fn set(&mut self, bit: usize) {
        self.bits[bit / 64] |= 1 << (bit % 64);
    }

    #[inline(always)]
    fn has(&self, bit: usize) -> bool {
        self.bits
            .get(bit / 64)
            .is_some_and(|word| word >> (bit % 64) & 1 == 1)
    }

    /// Whether the number lies in one of the ranges, if the sieve can tell.
    #[inline(always)]
    pub(crate) fn holds_number(&self, number: i128) -> Option<bool> {
        let has = self.has(self.bit_of_number(number));
        (self.base.is_some() || !has).then_some(has)
    }

    #[inline(always)]
    pub(crate) fn may_hold_bytes(&self, bytes: &[u8]) -> bool {
        self.has(self.bit_of_bytes(bytes))
    }
}
