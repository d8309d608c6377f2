//! What every kind of search shares: its hits, the heap of the best ones, and sets of rows.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use roaring::RoaringBitmap;

use crate::{Sources, locate};

/// A row that a search has found. Hits sort best first, and equal ones in stored order.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    /// Higher is better.
    pub score: f32,
    pub address: u64,
}

impl Ord for Hit {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let by_score = other.score.total_cmp(&self.score);
        by_score.then(self.address.cmp(&other.address))
    }
}

impl PartialOrd for Hit {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Hit {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Hit {}

/// The best hits so far, which all the sources and threads of a search share.
pub struct Top<'a> {
    count: usize,
    /// The rows of earlier pages.
    given: &'a Addresses,
    heap: Mutex<BinaryHeap<Hit>>,
    /// The bits of the worst score in the heap, once that is full.
    threshold: AtomicU32,
}

impl<'a> Top<'a> {
    pub fn new(count: usize, given: &'a Addresses) -> Self {
        Self {
            count,
            given,
            heap: Mutex::default(),
            threshold: f32::NEG_INFINITY.to_bits().into(),
        }
    }

    /// A lower score can't get in. An equal one may, if its row is stored earlier.
    #[inline]
    pub fn threshold(&self) -> f32 {
        f32::from_bits(self.threshold.load(Relaxed))
    }

    pub fn offer(&self, hit: Hit) {
        if self.given.contains(hit.address) {
            return;
        }
        let mut heap = self.heap.lock().unwrap_or_else(PoisonError::into_inner);
        if heap.len() < self.count {
            heap.push(hit);
        } else if let Some(mut worst) = heap.peek_mut().filter(|worst| hit < **worst) {
            *worst = hit;
        }
        if let Some(worst) = heap.peek().filter(|_| heap.len() == self.count) {
            self.threshold.store(worst.score.to_bits(), Relaxed);
        }
    }

    /// Best first.
    pub fn into_hits(self) -> Vec<Hit> {
        let heap = self.heap.into_inner();
        let mut hits = heap.unwrap_or_else(PoisonError::into_inner).into_vec();
        hits.sort_unstable();
        hits
    }
}

/// A set of a snapshot's rows.
#[derive(Clone, Debug, Default)]
pub struct Addresses {
    by_source: Vec<RoaringBitmap>,
    none: RoaringBitmap,
}

impl Addresses {
    /// Every stored row, dead ones included.
    pub fn all(sources: &Sources) -> Self {
        let mut all = Self::default();
        for (position, source) in sources.iter().enumerate() {
            all.of_mut(position).insert_range(0..source.rows());
        }
        all
    }

    /// The rows in one source.
    pub fn of(&self, source: usize) -> &RoaringBitmap {
        self.by_source.get(source).unwrap_or(&self.none)
    }

    fn of_mut(&mut self, source: usize) -> &mut RoaringBitmap {
        if self.by_source.len() <= source {
            self.by_source.resize(source + 1, RoaringBitmap::new());
        }
        &mut self.by_source[source]
    }

    pub fn count(&self) -> u64 {
        self.by_source.iter().map(RoaringBitmap::len).sum()
    }

    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        let (source, row) = locate(address);
        self.of(source).contains(row)
    }

    pub fn add(&mut self, other: &Self) {
        for (source, rows) in other.by_source.iter().enumerate() {
            *self.of_mut(source) |= rows;
        }
    }

    /// Removes every row of one source.
    pub fn clear(&mut self, source: usize) {
        self.of_mut(source).clear();
    }

    pub fn intersect(&mut self, other: &Self) {
        for (source, rows) in self.by_source.iter_mut().enumerate() {
            *rows &= other.of(source);
        }
    }

    pub fn remove(&mut self, other: &Self) {
        let pairs = self.by_source.iter_mut().zip(&other.by_source);
        pairs.for_each(|(own, other)| *own -= other);
    }
}

impl Extend<u64> for Addresses {
    fn extend<I: IntoIterator<Item = u64>>(&mut self, addresses: I) {
        let mut rows = addresses.into_iter().map(locate).peekable();
        while let Some(&(source, _)) = rows.peek() {
            let own = std::iter::from_fn(|| rows.next_if(|row| row.0 == source));
            self.of_mut(source).extend(own.map(|(_, row)| row));
        }
    }
}

impl FromIterator<u64> for Addresses {
    fn from_iter<I: IntoIterator<Item = u64>>(addresses: I) -> Self {
        let mut set = Self::default();
        set.extend(addresses);
        set
    }
}
