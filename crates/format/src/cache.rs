//! One cache for every kind of derived data, bounded by the bytes that its values hold.

use std::any::{Any, TypeId};
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use quick_cache::sync::DefaultLifecycle;
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

use crate::{Error, Result};

/// A key into the [`Cache`]. Each kind of cached value has its own key type, which fixes the type
/// of the value.
pub trait CacheKey: Any + Hash + Eq + Send + Sync {
    type Value: Any + Clone + Send + Sync;
}

type Erased = Arc<dyn Any + Send + Sync>;

/// A type-erased [`CacheKey`], so that keys of all types share one map.
#[derive(Clone)]
struct AnyKey {
    hash: u64,
    key: Erased,
    equals: fn(&Erased, &Erased) -> bool,
}

impl Hash for AnyKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl PartialEq for AnyKey {
    fn eq(&self, other: &Self) -> bool {
        (self.equals)(&self.key, &other.key)
    }
}

impl Eq for AnyKey {}

#[derive(Clone)]
struct Entry {
    value: Erased,
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<AnyKey, Entry> for ByBytes {
    fn weight(&self, _: &AnyKey, entry: &Entry) -> u64 {
        const KEY_AND_BOOKKEEPING: u64 = 256;
        entry.bytes as u64 + KEY_AND_BOOKKEEPING
    }
}

pub struct Cache {
    entries: quick_cache::sync::Cache<AnyKey, Entry, ByBytes>,
    hasher: DefaultHashBuilder,
}

impl Cache {
    pub(crate) fn new(bytes: usize) -> Self {
        // A value must fit in one shard, and a snapshot may take half of the cache.
        let mut options = OptionsBuilder::new();
        options
            .shards(1)
            .estimated_items_capacity(1024)
            .weight_capacity(bytes as u64);
        let options = options.build().expect("both capacities are set");
        let hasher = DefaultHashBuilder::default();
        let lifecycle = DefaultLifecycle::default();
        Self {
            entries: quick_cache::sync::Cache::with_options(
                options,
                ByBytes,
                hasher.clone(),
                lifecycle,
            ),
            hasher,
        }
    }

    fn erase<K: CacheKey>(&self, key: K) -> AnyKey {
        AnyKey {
            hash: self.hasher.hash_one((TypeId::of::<K>(), &key)),
            key: Arc::new(key),
            equals: |a, b| a.downcast_ref::<K>() == b.downcast_ref::<K>(),
        }
    }

    pub fn get<K: CacheKey>(&self, key: K) -> Option<K::Value> {
        self.entries
            .get(&self.erase(key))?
            .value
            .downcast_ref()
            .cloned()
    }

    pub fn insert<K: CacheKey>(&self, key: K, value: K::Value, bytes: usize) {
        self.entries.insert(
            self.erase(key),
            Entry {
                value: Arc::new(value),
                bytes,
            },
        );
    }

    pub fn remove<K: CacheKey>(&self, key: K) {
        self.entries.remove(&self.erase(key));
    }

    /// Returns the cached value, or caches what `load` returns: a value and its size in bytes.
    /// Threads that want the same key share one call of `load`.
    pub fn get_or_load<K: CacheKey>(
        &self,
        key: K,
        load: impl FnOnce() -> Result<(K::Value, usize)>,
    ) -> Result<K::Value> {
        let load = || {
            load().map(|(value, bytes)| Entry {
                value: Arc::new(value),
                bytes,
            })
        };
        let entry = self.entries.get_or_insert_with(&self.erase(key), load)?;
        entry
            .value
            .downcast_ref()
            .cloned()
            .ok_or_else(|| Error::internal("a cached value has the wrong type"))
    }

    /// The bytes in the cache now, including a fixed overhead for each entry.
    pub fn bytes(&self) -> usize {
        self.entries.weight() as usize
    }

    /// Evicts whatever no longer fits.
    pub(crate) fn set_capacity(&self, bytes: usize) {
        self.entries.set_capacity(bytes as u64);
    }
}

/// Returns a number that is unique within this process, for use in cache keys.
pub fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
