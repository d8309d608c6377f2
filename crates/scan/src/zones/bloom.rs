//! Bloom filters for zones whose bounds are too wide to prune, built once lookups keep reading them
//! in vain.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use foldhash::quality::FixedState;
use pennon_format::{CacheKey, Column, ColumnReader, Fragment, Result, Selection, ZONE_ROWS};

use super::{FileId, file_id};
use crate::{BloomFilter, Key, Order};

/// Building a filter costs a few reads of its zone, so it waits until as many have been wasted.
const MISSES_BEFORE_LEARNING: u8 = 2;
/// With two bytes a row, about one zone in 800 is still read in vain.
const FILTER_BYTES: usize = ZONE_ROWS * 2;

/// A data file, and a physical column of it.
#[derive(Hash, PartialEq, Eq)]
struct BloomKey(FileId, u32);

impl CacheKey for BloomKey {
    type Value = Arc<BloomFilters>;
}

/// A value's hash, which is the same whether computed from its [`Key`] or from its stored bytes.
#[derive(Clone, Copy)]
pub(crate) struct KeyHash(u64);

impl KeyHash {
    pub(crate) fn of(key: &Key) -> Self {
        match key {
            Key::Number(number) => Self(FixedState::default().hash_one(number)),
            Key::Bytes(bytes) => Self(FixedState::default().hash_one(&**bytes)),
        }
    }

    #[inline(always)]
    fn of_stored(order: Order, stored: &[u8]) -> Self {
        match order {
            Order::Bytes => Self(FixedState::default().hash_one(stored)),
            _ => Self::of(&Key::Number(order.number(stored))),
        }
    }
}

#[derive(Default)]
struct Slot {
    misses: AtomicU8,
    filter: OnceLock<BloomFilter<8>>,
}

/// Which values the zones of one column of one source may hold, in dead rows too.
pub(crate) struct BloomFilters(Box<[Slot]>);

impl BloomFilters {
    pub(crate) fn unknown(rows: u32) -> Arc<Self> {
        Arc::new(Self(
            (0..rows.div_ceil(ZONE_ROWS as u32))
                .map(|_| Slot::default())
                .collect(),
        ))
    }

    /// The cached filters of a fragment's column, charged to the cache at their full eventual size.
    /// Eviction also forgets the misses, so filters are not rebuilt over and over.
    pub(crate) fn of_fragment(fragment: &Fragment, column: &Column) -> Option<Arc<Self>> {
        let (file, position) = fragment.locate(column)?;
        let load = || {
            let bloom_filters = Self::unknown(fragment.rows());
            let bytes = bloom_filters.0.len() * (size_of::<Slot>() + FILTER_BYTES);
            Ok((bloom_filters, bytes))
        };
        fragment
            .store()
            .cache()
            .get_or_load(BloomKey(file_id(fragment, file), position), load)
            .ok()
    }

    /// Whether the zone is known to hold none of the values.
    pub(crate) fn lacks(&self, zone: u32, sought: &[KeyHash]) -> bool {
        let Some(filter) = self.0.get(zone as usize).and_then(|slot| slot.filter.get()) else {
            return false;
        };
        !sought.iter().any(|hash| filter.may_contain(hash.0))
    }

    /// Notes that a lookup found nothing in a zone, and builds the zone's filter after enough
    /// misses. `whole` selects every row of the zone.
    pub(crate) fn note_miss(
        &self,
        reader: &mut ColumnReader,
        order: Order,
        whole: &Selection,
    ) -> Result<()> {
        let Some(slot) = self
            .0
            .get(whole.zone() as usize)
            .filter(|slot| slot.filter.get().is_none())
        else {
            return Ok(());
        };
        if slot.misses.fetch_add(1, Relaxed) < MISSES_BEFORE_LEARNING {
            return Ok(());
        }
        let mut filter = BloomFilter::new(FILTER_BYTES * 8);
        reader.visit(whole, &mut |piece| {
            for stored in (0..piece.len).filter_map(|row| piece.get(row)) {
                filter.insert(KeyHash::of_stored(order, stored).0);
            }
            Ok(())
        })?;
        slot.filter.get_or_init(|| filter);
        Ok(())
    }
}
