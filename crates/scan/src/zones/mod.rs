//! Zone maps: bounds and NULL counts for every few thousand rows of a column.
//!
//! They describe a data file's physical column, dead rows included, so they hold in every version
//! that has the file.

mod bloom;
mod measure;
mod stored;
mod write;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use pennon_format::{CacheKey, Column, FileEntry, Fragment, ZONE_ROWS};

pub(crate) use bloom::{BloomFilters, KeyHash};
pub(crate) use measure::measure;
pub use stored::{FOLDER, data_file_of};
pub use write::{Recorder, analyze, is_analyzed};

use self::stored::Stored;
use crate::{Key, Order, Source};

/// String bounds are truncated to this many bytes.
const BOUND_BYTES: usize = 64;
/// How soon to look again for statistics that were missing, since another process may have stored
/// them.
const LOOK_AGAIN: Duration = Duration::from_secs(30);

/// A data file's whole path, and its size.
type FileId = (String, Option<u64>);

/// A data file, and a physical column of it.
#[derive(Hash, PartialEq, Eq)]
struct ZoneMapKey(FileId, u32);

impl CacheKey for ZoneMapKey {
    type Value = Arc<ZoneMap>;
}

#[derive(Hash, PartialEq, Eq)]
struct StoredKey(FileId);

impl CacheKey for StoredKey {
    /// When the file of zone maps was looked for, and what was found.
    type Value = (Instant, Option<Arc<Stored>>);
}

/// The statistics of one column in one zone.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Zone {
    /// The least and the greatest value, unless all are NULL. NaNs sort outside the numbers, and so
    /// show here.
    pub(crate) bounds: Option<[Key; 2]>,
    /// Whether each bound was truncated, so that it still bounds the values but may not be one.
    pub(crate) shortened: [bool; 2],
    pub(crate) nulls: u32,
}

impl Zone {
    /// Truncates long string bounds, and rounds the upper one up so that it stays a bound.
    pub(crate) fn shorten(mut self) -> Self {
        if let Some([least, greatest]) = &mut self.bounds {
            self.shortened = [&*least, &*greatest].map(|bound| bound.bytes().len() > BOUND_BYTES);
            if self.shortened[0] {
                *least = Key::Bytes(least.bytes()[..BOUND_BYTES].into());
            }
            if let Some(above) = self.shortened[1]
                .then(|| Key::past_prefix(&greatest.bytes()[..BOUND_BYTES]))
                .flatten()
            {
                *greatest = above;
            }
        }
        self
    }

    /// Widens these statistics to cover the rows of `other` too.
    pub(crate) fn include(&mut self, other: &Self) {
        self.nulls += other.nulls;
        let Some(theirs) = &other.bounds else { return };
        let ours = self.bounds.get_or_insert_with(|| theirs.clone());
        for (end, reaches) in [theirs[0] <= ours[0], theirs[1] >= ours[1]]
            .into_iter()
            .enumerate()
        {
            if reaches {
                ours[end].clone_from(&theirs[end]);
                self.shortened[end] = other.shortened[end];
            }
        }
    }
}

/// The statistics of one column of one source, by zone. Unknown zones are filled in by scans.
pub(crate) struct ZoneMap {
    zones: Box<[OnceLock<Zone>]>,
    whole: OnceLock<Zone>,
}

impl ZoneMap {
    pub(crate) fn unknown(rows: u32) -> Arc<Self> {
        let zones = (0..rows.div_ceil(ZONE_ROWS as u32))
            .map(|_| OnceLock::new())
            .collect();
        Arc::new(Self {
            zones,
            whole: OnceLock::new(),
        })
    }

    fn known(zones: impl IntoIterator<Item = Zone>) -> Arc<Self> {
        Arc::new(Self {
            zones: zones.into_iter().map(OnceLock::from).collect(),
            whole: OnceLock::new(),
        })
    }

    pub(crate) fn all_null(rows: u32) -> Arc<Self> {
        Self::known((0..rows).step_by(ZONE_ROWS).map(|start| Zone {
            nulls: (rows - start).min(ZONE_ROWS as u32),
            ..Zone::default()
        }))
    }

    #[inline]
    pub(crate) fn get(&self, zone: u32) -> Option<&Zone> {
        self.zones.get(zone as usize)?.get()
    }

    /// Records a zone's statistics. `measured` must cover every row of the zone.
    pub(crate) fn learn(&self, zone: u32, measured: Zone) {
        if let Some(slot) = self.zones.get(zone as usize) {
            slot.get_or_init(|| measured.shorten());
        }
    }

    /// The statistics of the whole source, once every zone is known.
    pub(crate) fn whole(&self) -> Option<&Zone> {
        if self.whole.get().is_none() && self.zones.iter().all(|zone| zone.get().is_some()) {
            let mut whole = Zone::default();
            self.zones
                .iter()
                .filter_map(OnceLock::get)
                .for_each(|zone| whole.include(zone));
            return Some(self.whole.get_or_init(|| whole));
        }
        self.whole.get()
    }

    fn heap_bytes(&self, order: Order) -> usize {
        self.zones.len()
            * (size_of::<OnceLock<Zone>>()
                + if order == Order::Bytes {
                    2 * BOUND_BYTES
                } else {
                    0
                })
    }
}

/// Bounds on all the values of a column, and whether it may hold NULLs, if statistics at hand cover
/// every source.
pub fn range(sources: &[Arc<Source>], column: &Column) -> Option<([Key; 2], bool)> {
    let mut all = Zone::default();
    for source in sources {
        Order::of_column(column).filter(|_| source.remote_store().is_none())?;
        all.include(source.zone_map(column).whole()?);
        all.nulls = all.nulls.min(1);
    }
    Some((all.bounds?, all.nulls > 0))
}

fn file_id(fragment: &Fragment, file: FileEntry) -> FileId {
    (fragment.store().locate(file.name()), file.size())
}

/// Stored or learned statistics. `None` if the fragment lacks the column.
pub(crate) fn of_fragment(fragment: &Fragment, column: &Column) -> Option<Arc<ZoneMap>> {
    let (file, position) = fragment.locate(column)?;
    let order = Order::of_column(column).unwrap_or(Order::Bytes);
    let id = file_id(fragment, file);
    let key = || ZoneMapKey(id.clone(), position);
    let cache = fragment.store().cache();
    let load = || {
        Some(ZoneMap::known(
            stored_for(fragment, file, &id)?.column(position, order)?,
        ))
    };

    let mut is_new = false;
    let cached = cache.get_or_load(key(), || {
        is_new = true;
        let map = load().unwrap_or_else(|| ZoneMap::unknown(fragment.rows()));
        let bytes = map.heap_bytes(order);
        Ok((map, bytes))
    });
    let map = cached.unwrap_or_else(|_| ZoneMap::unknown(fragment.rows()));
    // A map that is still being learned gives way to one that has been stored since.
    if !is_new
        && map.whole().is_none()
        && let Some(stored) = load()
    {
        cache.insert(key(), stored.clone(), stored.heap_bytes(order));
        return Some(stored);
    }
    Some(map)
}

/// A data file's stored zone maps, through the cache. Their absence is cached for `LOOK_AGAIN`.
fn stored_for(fragment: &Fragment, file: FileEntry, id: &FileId) -> Option<Arc<Stored>> {
    let cache = fragment.store().cache();
    let read = || {
        let stored = Stored::read(fragment, file).map(Arc::new);
        let bytes = stored.as_ref().map_or(0, |stored| stored.heap_bytes());
        Ok(((Instant::now(), stored), bytes))
    };
    let (looked_at, stored) = cache.get_or_load(StoredKey(id.clone()), read).ok()?;
    if stored.is_some() || looked_at.elapsed() <= LOOK_AGAIN {
        return stored;
    }
    cache.remove(StoredKey(id.clone()));
    cache.get_or_load(StoredKey(id.clone()), read).ok()?.1
}
