//! The keys of a layer, and the means to find them among many rows.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock, OnceLock};

use arrow::array::RecordBatch;
use arrow::row::{Row, Rows};
use foldhash::quality::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use pennon_format::{Result, TableSchema, batch_bytes, for_each_bit};
use pennon_scan::{Comparison, Integers, Order, Predicate, Set};
use roaring::RoaringBitmap;

use crate::keys::KeyColumns;

/// Up to this many keys go into a scan's filter as an exact set. More would hardly prune a zone.
const MOST_POINTS: usize = 32_768;
const BITS_PER_KEY: usize = 16;
/// Roughly the bytes that a short key takes in a [`KeySet`].
pub(super) const BYTES_PER_KEY: usize = 48;

type BloomFilter = pennon_scan::BloomFilter<2>;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

pub(super) fn hash(key: Row) -> u64 {
    HASHER.hash_one(key.data())
}

/// A hash set of one layer's keys, including those of deletions.
pub(super) struct KeySet {
    /// The key's columns.
    pub(super) values: RecordBatch,
    /// The keys in Arrow's row format, which compares as bytes.
    encoded: Rows,
    /// The newest row of each key.
    newest: HashTable<u32>,
    /// The rows of the least and the greatest key.
    ends: OnceLock<Vec<usize>>,
    bloom_filter: OnceLock<BloomFilter>,
    /// The rows whose key also occurs in a newer row of this layer.
    pub(super) superseded: RoaringBitmap,
}

impl KeySet {
    pub(super) fn new(
        key: &KeyColumns,
        values: RecordBatch,
        newest_first: impl Iterator<Item = u32>,
    ) -> Result<Self> {
        let encoded = key.encode(values.columns())?;
        let key_of = |&row: &u32| encoded.row(row as usize);
        let mut newest = HashTable::with_capacity(values.num_rows());
        let mut superseded = RoaringBitmap::new();
        for row in newest_first {
            let key = key_of(&row);
            match newest.entry(
                hash(key),
                |other| key_of(other) == key,
                |other| hash(key_of(other)),
            ) {
                Entry::Vacant(slot) => drop(slot.insert(row)),
                Entry::Occupied(_) => drop(superseded.insert(row)),
            }
        }
        Ok(Self {
            values,
            encoded,
            newest,
            ends: OnceLock::new(),
            bloom_filter: OnceLock::new(),
            superseded,
        })
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let bloom_filter = self.encoded.num_rows() * 2 * BITS_PER_KEY / 8;
        batch_bytes(&self.values)
            + self.encoded.size()
            + self.newest.allocation_size()
            + bloom_filter
    }

    fn ends(&self) -> impl Iterator<Item = (Row<'_>, &Self, usize)> {
        let rows = 0..self.encoded.num_rows();
        let key = |&row: &usize| self.encoded.row(row);
        let ends = self.ends.get_or_init(|| {
            rows.clone()
                .min_by_key(key)
                .into_iter()
                .chain(rows.max_by_key(key))
                .collect()
        });
        ends.iter().map(move |row| (key(row), self, *row))
    }

    pub(super) fn bloom_filter(&self) -> &BloomFilter {
        self.bloom_filter.get_or_init(|| {
            let mut bloom_filter = BloomFilter::new(self.encoded.num_rows() * BITS_PER_KEY);
            self.encoded
                .iter()
                .for_each(|key| bloom_filter.insert(hash(key)));
            bloom_filter
        })
    }

    #[inline]
    pub(super) fn contains(&self, key: Row, hash: u64) -> bool {
        self.newest
            .find(hash, |&row| self.encoded.row(row as usize) == key)
            .is_some()
    }
}

/// A prefilter for several [`KeySet`]s, so that one scan serves them all. It rules out most zones
/// and rows whose keys are in none of the sets.
pub(super) struct Screen {
    pub(super) filter: Predicate,
    bloom_filter: BloomFilter,
    /// Indexed by the low bits of a key's hash. Each key sets the bit for its set's index, modulo
    /// `Owners::BITS`.
    owners: Vec<Owners>,
}

type Owners = u32;

impl Screen {
    pub(super) fn of(schema: &TableSchema, key: &KeyColumns, sets: &[Arc<KeySet>]) -> Result<Self> {
        let keys: usize = sets.iter().map(|set| set.values.num_rows()).sum();
        let filter = match keys {
            ..=MOST_POINTS => key.filter(
                &sets
                    .iter()
                    .map(|set| set.values.clone())
                    .collect::<Vec<_>>(),
            )?,
            _ => integers(schema, sets).map_or_else(|| range(schema, sets), Ok)?,
        };
        let owners = keys.next_power_of_two();
        let mut screen = Self {
            filter,
            bloom_filter: BloomFilter::new(keys * BITS_PER_KEY),
            owners: vec![0; owners],
        };
        for (number, set) in sets.iter().enumerate() {
            for hash in set.encoded.iter().map(hash) {
                screen.bloom_filter.insert(hash);
                screen.owners[hash as usize & (owners - 1)] |=
                    1 << (number % Owners::BITS as usize);
            }
        }
        Ok(screen)
    }

    /// Calls `visit` with the index of each of the `count` sets that may hold a key with this hash.
    #[inline]
    pub(super) fn sets_for(&self, hash: u64, count: usize, mut visit: impl FnMut(usize)) {
        let owners = if self.bloom_filter.may_contain(hash) {
            self.owners[hash as usize & (self.owners.len() - 1)]
        } else {
            0
        };
        for_each_bit(owners.into(), |first| {
            (first..count)
                .step_by(Owners::BITS as usize)
                .for_each(&mut visit)
        });
    }

    pub(super) fn heap_bytes(&self) -> usize {
        const BYTES_PER_POINT: usize = 96;
        let filter = MOST_POINTS.min(self.owners.len()) * BYTES_PER_POINT;
        filter + self.bloom_filter.heap_bytes() + size_of_val(&self.owners[..])
    }
}

/// A bitmap filter for the sets' values in the key's first column, if that holds integers.
fn integers(schema: &TableSchema, sets: &[Arc<KeySet>]) -> Option<Predicate> {
    let column = schema.key[0];
    let order = Order::of_column(&schema.columns[column]).filter(|&order| Integers::suit(order));
    let order = order.filter(|_| schema.columns[column].field.data_type().is_integer())?;
    let values = Integers::of_arrays(sets.iter().map(|set| set.values.column(0)))?;
    Some(Predicate::among(column, order, Arc::new(values), false))
}

/// A filter for the range of the sets' values in the key's first column. Passes every row if that
/// column holds floats or has no order.
pub(super) fn range(schema: &TableSchema, sets: &[Arc<KeySet>]) -> Result<Predicate> {
    let column = schema.key[0];
    let order =
        Order::of_column(&schema.columns[column]).filter(|order| !matches!(order, Order::Float(_)));
    let rows = || sets.iter().flat_map(|set| set.ends());
    let (Some(order), Some(least), Some(greatest)) = (
        order,
        rows().min_by_key(|row| row.0),
        rows().max_by_key(|row| row.0),
    ) else {
        return Ok(Predicate::constant(true));
    };
    let mut bounds = Vec::new();
    for ((_, set, row), comparison) in [
        (least, Comparison::GreaterOrEqual),
        (greatest, Comparison::LessOrEqual),
    ] {
        let bound = order
            .keys(&set.values.column(0).slice(row, 1))?
            .pop()
            .flatten();
        bounds.extend(bound.map(|bound| Set::comparing(comparison, bound)));
    }
    Ok(Predicate::within(
        column,
        order,
        Set::intersection(bounds),
        false,
    ))
}
