//! A set of a partition's documents.

use std::ops::Range;

use pennon_format::{for_each_bit, low_bits};

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Bits(Vec<u64>);

impl Bits {
    pub(crate) fn none(documents: usize) -> Self {
        Self(vec![0; documents.div_ceil(64)])
    }

    #[inline]
    pub(crate) fn contains(&self, document: u32) -> bool {
        self.0[document as usize / 64] >> (document % 64) & 1 == 1
    }

    #[inline]
    pub(crate) fn insert(&mut self, document: u32) {
        self.0[document as usize / 64] |= 1 << (document % 64);
    }

    pub(crate) fn insert_range(&mut self, documents: Range<u32>) {
        let (mut at, end) = (documents.start as usize, documents.end as usize);
        while at < end {
            let len = (64 - at % 64).min(end - at);
            self.0[at / 64] |= low_bits(len) << (at % 64);
            at += len;
        }
    }

    pub(crate) fn remove(&mut self, document: u32) {
        self.0[document as usize / 64] &= !(1 << (document % 64));
    }

    pub(crate) fn intersect(&mut self, other: &Self) {
        let pairs = self.0.iter_mut().zip(&other.0);
        pairs.for_each(|(own, other)| *own &= other);
    }

    /// Visits the documents in order, and empties the set.
    #[inline]
    pub(crate) fn drain(&mut self, mut visit: impl FnMut(usize)) {
        for (index, word) in self.0.iter_mut().enumerate() {
            for_each_bit(std::mem::take(word), |bit| visit(index * 64 + bit));
        }
    }

    /// Visits those of the first `documents` that are not in the set.
    pub(crate) fn for_each_absent(&self, documents: usize, mut visit: impl FnMut(usize)) {
        for (index, word) in self.0.iter().enumerate() {
            let real = low_bits((documents - index * 64).min(64));
            for_each_bit(!word & real, |bit| visit(index * 64 + bit));
        }
    }
}
