//! A fragment, or rows in memory, with the mask of its dead rows.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, new_null_array};
use pennon_format::{BATCH, Column, ColumnReader, Fragment, Result, Store, ZONE_ROWS, unique_id};
use roaring::RoaringBitmap;

use crate::index::Indices;
use crate::zones::{self, BloomFilters, ZoneMap};
use crate::{Mask, Meter};

/// A snapshot's sources, in stored order.
pub type Sources = Arc<[Arc<Source>]>;

/// A row's address in a snapshot: the source's index in the high 32 bits, and the row in the low.
pub fn address(source: usize, row: u32) -> u64 {
    (source as u64) << 32 | u64::from(row)
}

/// The source and the row that an address names.
pub fn locate(address: u64) -> (usize, u32) {
    ((address >> 32) as usize, address as u32)
}

/// Works out which rows of a source newer writes have superseded. It is asked only if a query
/// touches the source.
pub trait Hidden: Send + Sync {
    fn rows(&self, meter: &Arc<Meter>) -> Result<RoaringBitmap>;
}

/// Immutable rows, some of which may be dead.
pub struct Source {
    /// Unique within this process.
    pub(crate) id: u64,
    pub(crate) indices: Option<Arc<dyn Indices>>,
    rows: u32,
    data: Data,
    hidden: Option<Arc<dyn Hidden>>,
    dead: Mutex<Option<Arc<Mask>>>,
}

#[derive(Clone)]
enum Data {
    Stored(Arc<Fragment>),
    Memory(Vec<MemoryColumn>),
}

#[derive(Clone)]
struct MemoryColumn {
    id: i32,
    values: ArrayRef,
    zones: Arc<ZoneMap>,
    bloom_filters: Arc<BloomFilters>,
}

impl Source {
    pub fn stored(fragment: Arc<Fragment>, hidden: Option<Arc<dyn Hidden>>) -> Arc<Self> {
        Self::indexed(fragment, hidden, None)
    }

    pub fn indexed(
        fragment: Arc<Fragment>,
        hidden: Option<Arc<dyn Hidden>>,
        indices: Option<Arc<dyn Indices>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            id: unique_id(),
            indices,
            rows: fragment.rows(),
            data: Data::Stored(fragment),
            hidden,
            dead: Mutex::default(),
        })
    }

    /// A source of arrays, each with its field id. A column without an array is all NULL.
    pub fn in_memory(
        rows: u32,
        columns: Vec<(i32, ArrayRef)>,
        hidden: Option<Arc<dyn Hidden>>,
    ) -> Arc<Self> {
        let column = |(id, values)| MemoryColumn {
            id,
            values,
            zones: ZoneMap::unknown(rows),
            bloom_filters: BloomFilters::unknown(rows),
        };
        let data = Data::Memory(columns.into_iter().map(column).collect());
        Arc::new(Self {
            id: unique_id(),
            indices: None,
            rows,
            data,
            hidden,
            dead: Mutex::default(),
        })
    }

    /// The same stored rows, none of which is dead.
    pub fn unmasked(&self) -> Arc<Self> {
        let data = match &self.data {
            Data::Stored(fragment) => Data::Stored(fragment.without_deletions()),
            memory => memory.clone(),
        };
        Arc::new(Self {
            id: unique_id(),
            indices: None,
            rows: self.rows,
            data,
            hidden: None,
            dead: Mutex::default(),
        })
    }

    pub fn fragment(&self) -> Option<&Arc<Fragment>> {
        match &self.data {
            Data::Stored(fragment) => Some(fragment),
            Data::Memory(_) => None,
        }
    }

    /// The store that holds the rows, if reading from it takes requests.
    pub fn remote_store(&self) -> Option<&Store> {
        self.fragment()
            .map(|fragment| fragment.store())
            .filter(|store| store.is_remote())
    }

    /// The target size of a batch of this source's rows, in decoded bytes.
    pub(crate) fn batch_bytes(&self) -> usize {
        self.fragment().map_or(BATCH.most_bytes, |fragment| {
            fragment.store().resources().batch_bytes()
        })
    }

    /// Stored rows, dead ones included.
    pub fn rows(&self) -> u32 {
        self.rows
    }

    pub fn zones(&self) -> u32 {
        self.rows.div_ceil(ZONE_ROWS as u32)
    }

    pub(crate) fn zone_rows(&self, zone: u32) -> usize {
        (self.rows as usize - zone as usize * ZONE_ROWS).min(ZONE_ROWS)
    }

    /// The mask of deleted and hidden rows, computed on first use.
    pub fn dead(&self, meter: &Arc<Meter>) -> Result<Arc<Mask>> {
        // The lock is held throughout, so that workers who arrive together compute the mask once.
        let mut known = self.dead.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(mask) = &*known {
            return Ok(mask.clone());
        }
        let mut mask = Mask::default();
        if let Some(deleted) = self
            .fragment()
            .map(|fragment| fragment.deleted())
            .transpose()?
            .flatten()
        {
            mask.add(&deleted);
        }
        if let Some(hidden) = &self.hidden {
            mask.add(&hidden.rows(meter)?);
        }
        Ok(known.insert(Arc::new(mask)).clone())
    }

    /// The number of live rows, if that takes no work on masks.
    pub fn known_live_rows(&self) -> Option<u32> {
        match (&self.hidden, &self.data) {
            (None, Data::Stored(fragment)) => fragment.live_rows().ok(),
            (None, Data::Memory(_)) => Some(self.rows),
            (Some(_), _) => Some(self.rows - self.dead.try_lock().ok()?.as_ref()?.count()),
        }
    }

    pub fn live_rows(&self, meter: &Arc<Meter>) -> Result<u32> {
        self.known_live_rows()
            .map_or_else(|| Ok(self.rows - self.dead(meter)?.count()), Ok)
    }

    pub(crate) fn reader(&self, column: &Arc<Column>, meter: &Meter) -> Result<ColumnReader> {
        match &self.data {
            Data::Stored(fragment) => {
                let name = fragment.files().next().map(|file| file.name());
                meter.opened(foldhash::quality::FixedState::default().hash_one(name));
                fragment.reader(column)
            }
            Data::Memory(columns) => {
                let top = column.top().unwrap_or(column);
                let values = match columns.iter().find(|found| found.id == top.id()) {
                    Some(found) => column.within(found.values.clone())?,
                    None => new_null_array(column.field.data_type(), self.rows as usize),
                };
                Ok(ColumnReader::in_memory(column, values))
            }
        }
    }

    /// Whether what is learned of a column's values can be kept for later scans.
    fn keeps_statistics(&self, column: &Column) -> bool {
        match &self.data {
            Data::Stored(fragment) => !fragment.is_split(column),
            Data::Memory(_) => column.top().is_none(),
        }
    }

    /// What is known so far about the zones of an orderable column.
    pub(crate) fn zone_map(&self, column: &Column) -> Arc<ZoneMap> {
        let found = match &self.data {
            _ if !self.keeps_statistics(column) => Some(ZoneMap::unknown(self.rows)),
            Data::Stored(fragment) => zones::of_fragment(fragment, column),
            Data::Memory(columns) => columns
                .iter()
                .find(|found| found.id == column.id())
                .map(|found| found.zones.clone()),
        };
        found.unwrap_or_else(|| ZoneMap::all_null(self.rows))
    }

    /// `None` if the source lacks the column.
    pub(crate) fn bloom_filters(&self, column: &Column) -> Option<Arc<BloomFilters>> {
        match &self.data {
            _ if !self.keeps_statistics(column) => None,
            Data::Stored(fragment) => BloomFilters::of_fragment(fragment, column),
            Data::Memory(columns) => columns
                .iter()
                .find(|found| found.id == column.id())
                .map(|found| found.bloom_filters.clone()),
        }
    }
}
