//! The Bloom filter that zones, large sets and the fresh tier's keys all use.

/// Rules out most hashes that were not inserted.
///
/// A hash sets one bit in each word of one block, so a test is one memory access. More `WORDS` make
/// fewer mistakes, and cost more to test.
#[derive(Debug)]
pub struct BloomFilter<const WORDS: usize> {
    /// The number of blocks is a power of two.
    blocks: Box<[[u32; WORDS]]>,
}

/// How many bits of a hash choose a bit of a word.
const BITS_PER_WORD: usize = u32::BITS.ilog2() as usize;

impl<const WORDS: usize> BloomFilter<WORDS> {
    /// An empty filter of at least `bits` bits.
    pub fn new(bits: usize) -> Self {
        let blocks = bits
            .div_ceil(WORDS * u32::BITS as usize)
            .next_power_of_two();
        Self {
            blocks: vec![[0; WORDS]; blocks].into(),
        }
    }

    #[inline(always)]
    fn block(&self, hash: u64) -> usize {
        (hash >> (WORDS * BITS_PER_WORD)) as usize & (self.blocks.len() - 1)
    }

    #[inline(always)]
    fn bits(hash: u64) -> [u32; WORDS] {
        std::array::from_fn(|word| 1 << ((hash >> (word * BITS_PER_WORD)) % u64::from(u32::BITS)))
    }

    #[inline(always)]
    pub fn insert(&mut self, hash: u64) {
        let block = self.block(hash);
        for (word, bit) in self.blocks[block].iter_mut().zip(Self::bits(hash)) {
            *word |= bit;
        }
    }

    #[inline(always)]
    pub fn may_contain(&self, hash: u64) -> bool {
        let words = self.blocks[self.block(hash)].iter().zip(Self::bits(hash));
        words.fold(0, |missing, (word, bit)| missing | (bit & !word)) == 0
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.blocks)
    }
}

#[cfg(test)]
mod tests {
    use std::hash::BuildHasher;

    use super::*;

    /// The false positives in 100,000 tests, at 16 bits a key.
    fn false_positives<const WORDS: usize>() -> usize {
        let hash = |key: u64| foldhash::quality::FixedState::default().hash_one(key);
        let mut filter = BloomFilter::<WORDS>::new(4096 * 16);
        (0..4096).for_each(|key| filter.insert(hash(key)));
        assert!((0..4096).all(|key| filter.may_contain(hash(key))));
        (4096..104_096)
            .filter(|&key| filter.may_contain(hash(key)))
            .count()
    }

    #[test]
    fn it_keeps_every_key_and_rules_out_most_others() {
        assert!(false_positives::<1>() < 7000);
        assert!(false_positives::<2>() < 2000);
        assert!(false_positives::<8>() < 250);
    }
}
