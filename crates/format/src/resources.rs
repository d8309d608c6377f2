//! What all the work of one engine shares: the memory budget, the caches, and the threads for
//! object stores.
//!
//! Every [`Store`](crate::Store) carries a handle to them, so nothing here is global.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use lance_core::cache::LanceCache;
use sysinfo::{MemoryRefreshKind, System};
use tokio::runtime::{Builder, Handle};

use crate::store::{Extents, MAX_REQUESTS};
use crate::{Cache, Result, Threads};

/// A part of the memory limit: `limit / one_in`, capped at `most_bytes`.
#[derive(Clone, Copy)]
pub struct Share {
    pub one_in: usize,
    pub most_bytes: usize,
}

/// The decoded rows of one batch.
pub const BATCH: Share = Share {
    one_in: 64,
    most_bytes: 16 << 20,
};
/// Manifests, footers, page indices, zone maps, Bloom filters, masks and the fresh tier's rows and
/// keys.
const CACHE: Share = Share {
    one_in: 4,
    most_bytes: 1 << 30,
};
/// The least that the cache shrinks to. Without it, large queries would read the same metadata over
/// and over.
const LEAST_CACHE: Share = Share {
    one_in: 16,
    most_bytes: 256 << 20,
};
/// Bytes that were fetched from an object store.
const EXTENTS: Share = Share {
    one_in: 8,
    most_bytes: 192 << 20,
};
/// The page metadata of Lance's own decoder.
const LANCE_CACHE: Share = Share {
    one_in: 32,
    most_bytes: 64 << 20,
};

pub struct Resources {
    limit: usize,
    /// The bytes reserved by the operators of running queries.
    reserved: AtomicUsize,
    cache: Cache,
    cache_capacity: AtomicUsize,
    pub(crate) extents: Mutex<Extents>,
    #[cfg(target_os = "linux")]
    pub(crate) watches: crate::latest::Watches,
    lance_cache: OnceLock<LanceCache>,
    io_threads: OnceLock<Result<Threads>>,
}

impl Share {
    fn of(self, limit: usize) -> usize {
        self.most_bytes.min(limit / self.one_in)
    }
}

/// Four fifths of the container's memory, or else of the machine's.
fn default_limit() -> usize {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    match system.total_memory() {
        // The system does not report its memory.
        0 => usize::MAX,
        machine => {
            system
                .cgroup_limits()
                .map_or(machine, |container| container.total_memory) as usize
                / 5
                * 4
        }
    }
}

impl Resources {
    /// The owner must call [`close`](Self::close), or the resources are never freed.
    pub fn new(memory_limit: Option<usize>) -> Arc<Self> {
        let limit = memory_limit.unwrap_or_else(default_limit);
        Arc::new(Self {
            limit,
            reserved: AtomicUsize::new(0),
            cache: Cache::new(CACHE.of(limit)),
            cache_capacity: AtomicUsize::new(CACHE.of(limit)),
            extents: Mutex::new(Extents::new(EXTENTS.of(limit))),
            #[cfg(target_os = "linux")]
            watches: crate::latest::Watches::new(),
            lance_cache: OnceLock::new(),
            io_threads: OnceLock::new(),
        })
    }

    /// Empties and disables the cache. Cached values hold stores, which hold these resources, so
    /// this breaks a reference cycle.
    pub fn close(&self) {
        self.cache_capacity.store(0, Relaxed);
        self.cache.set_capacity(0);
    }

    pub fn memory_limit(&self) -> usize {
        self.limit
    }

    pub fn share(&self, share: Share) -> usize {
        share.of(self.limit)
    }

    /// The most decoded bytes in a batch. It has a floor, so that even under a small limit a batch
    /// holds enough narrow rows to be worth its overhead.
    pub fn batch_bytes(&self) -> usize {
        self.share(BATCH).max(256 << 10)
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// The cache's capacity when queries reserve little memory.
    pub fn full_cache_bytes(&self) -> usize {
        self.share(CACHE)
    }

    pub fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    /// Reserves `bytes`, unless the total reserved would then exceed `ceiling`. The cache shrinks
    /// to make room.
    pub fn try_reserve(&self, bytes: usize, ceiling: usize) -> bool {
        let grow = |reserved: usize| {
            reserved
                .checked_add(bytes)
                .filter(|&total| total <= ceiling)
        };
        self.reserved
            .fetch_update(Relaxed, Relaxed, grow)
            .inspect(|_| self.fit_cache())
            .is_ok()
    }

    pub fn release(&self, bytes: usize) {
        self.reserved.fetch_sub(bytes, Relaxed);
        self.fit_cache();
    }

    /// Resizes the cache to the memory that queries leave free. The capacity moves in steps, so
    /// that most reservations take no lock.
    fn fit_cache(&self) {
        let step = self.share(LEAST_CACHE).max(1);
        // The other half of the limit covers what operators hold without reserving it.
        let free = (self.limit / 2).saturating_sub(self.reserved());
        let wanted = (free / step * step).min(self.full_cache_bytes()).max(step);
        let change = |capacity: usize| (capacity != 0 && capacity != wanted).then_some(wanted);
        if self
            .cache_capacity
            .fetch_update(Relaxed, Relaxed, change)
            .is_ok()
        {
            self.cache.set_capacity(wanted);
        }
    }

    pub(crate) fn lance_cache(&self) -> &LanceCache {
        self.lance_cache
            .get_or_init(|| LanceCache::with_capacity(self.share(LANCE_CACHE)))
    }

    /// The runtime for requests to object stores, separate from the CPU workers. Its threads start
    /// on first use.
    pub(crate) fn io_threads(&self) -> Result<&Handle> {
        let threads = self.io_threads.get_or_init(|| {
            let mut builder = Builder::new_multi_thread();
            builder
                .worker_threads(2)
                .max_blocking_threads(2 * MAX_REQUESTS);
            Threads::start(builder.thread_name("pennon-io").enable_all())
        });
        threads
            .as_ref()
            .map(|threads| &threads.handle)
            .map_err(Clone::clone)
    }

    /// Starts work that mostly waits for an object store, and that nothing depends on.
    pub fn in_background(&self, work: impl FnOnce() + Send + 'static) {
        if let Ok(threads) = self.io_threads() {
            threads.spawn_blocking(work);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CacheKey;

    const MEGABYTE: usize = 1 << 20;

    #[derive(Hash, PartialEq, Eq)]
    struct Numbered(usize);

    impl CacheKey for Numbered {
        type Value = Arc<Resources>;
    }

    fn fill(resources: &Arc<Resources>) {
        for number in 0..100 {
            resources
                .cache()
                .insert(Numbered(number), resources.clone(), MEGABYTE);
        }
    }

    #[test]
    fn the_cache_gives_way_to_a_query_and_grows_back() {
        let resources = Resources::new(Some(64 * MEGABYTE));
        fill(&resources);
        assert_eq!(resources.cache().bytes() / MEGABYTE, 15);

        assert!(resources.try_reserve(60 * MEGABYTE, resources.memory_limit()));
        assert!(!resources.try_reserve(5 * MEGABYTE, resources.memory_limit()));
        assert_eq!(resources.cache().bytes() / MEGABYTE, 3);

        resources.release(60 * MEGABYTE);
        fill(&resources);
        assert_eq!(resources.cache().bytes() / MEGABYTE, 15);
    }

    #[test]
    fn closing_frees_resources_that_their_own_cache_refers_to() {
        let resources = Resources::new(Some(64 * MEGABYTE));
        fill(&resources);
        resources.close();
        resources.release(0);
        fill(&resources);
        assert_eq!(Arc::strong_count(&resources), 1);
    }
}
