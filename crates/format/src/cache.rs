use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};

use quick_cache::Weighter;

use crate::Result;
use crate::process::PerProcess;

/// A process-wide cache, bounded by the bytes that its values hold.
pub struct Cache<K, V> {
    megabytes: u64,
    entries: PerProcess<Entries<K, V>>,
}

type Entries<K, V> = quick_cache::sync::Cache<K, (V, usize), ByBytes>;

#[derive(Clone)]
struct ByBytes;

impl<K, V> Weighter<K, (V, usize)> for ByBytes {
    fn weight(&self, _: &K, (_, bytes): &(V, usize)) -> u64 {
        const KEY_AND_BOOKKEEPING: u64 = 256;
        *bytes as u64 + KEY_AND_BOOKKEEPING
    }
}

impl<K: Eq + Hash + Clone, V: Clone> Cache<K, V> {
    pub fn new(megabytes: u64) -> Self {
        Self {
            megabytes,
            entries: PerProcess::new(),
        }
    }

    fn entries(&self) -> &Entries<K, V> {
        // The estimate sets the number of shards, and a value must fit in one shard.
        const ESTIMATED_ITEMS: usize = 128;
        self.entries
            .get(|| Entries::with_weighter(ESTIMATED_ITEMS, self.megabytes << 20, ByBytes))
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.entries().get(key).map(|(value, _)| value)
    }

    pub fn insert(&self, key: K, value: V, bytes: usize) {
        self.entries().insert(key, (value, bytes));
    }

    /// Threads that want the same key share one call of `load`, which gives the value and its size.
    pub fn get_or_load(&self, key: &K, load: impl FnOnce() -> Result<(V, usize)>) -> Result<V> {
        self.entries()
            .get_or_insert_with(key, load)
            .map(|(value, _)| value)
    }
}

/// A number that nothing else in this process has, to key caches by.
pub fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
