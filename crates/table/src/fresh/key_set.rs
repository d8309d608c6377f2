//! The keys of a layer, and the means to find them among many rows.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock, OnceLock};

use arrow::array::RecordBatch;
use arrow::row::{Row, Rows};
use foldhash::quality::RandomState;
use foldhash::{HashMap, HashMapExt};
use pennon_format::{Result, TableSchema, for_each_bit};
use pennon_scan::{Comparison, Integers, Order, Predicate, Set};
use roaring::RoaringBitmap;

use crate::keys::KeyColumns;

/// Up to this many keys go into a scan's filter one by one. More would hardly leave a zone out.
const MOST_POINTS: usize = 32_768;
const BITS_PER_KEY: usize = 16;
/// Roughly what a short key takes in a set.
pub(super) const BYTES_PER_KEY: usize = 48;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

pub(super) fn hash(key: Row) -> u64 {
    HASHER.hash_one(key.data())
}

pub(super) struct KeySet {
    /// The key's columns.
    pub(super) values: RecordBatch,
    encoded: Rows,
    /// A key whose hash another key has takes the next free number.
    by_hash: HashMap<u64, u32>,
    /// The rows of the least and the greatest key.
    ends: OnceLock<Vec<usize>>,
    sieve: OnceLock<Sieve>,
    /// The rows whose key a newer row has too.
    pub(super) superseded: RoaringBitmap,
}

impl KeySet {
    pub(super) fn new(
        key: &KeyColumns,
        values: RecordBatch,
        newest_first: impl Iterator<Item = u32>,
    ) -> Result<Self> {
        let (encoded, by_hash) = (
            key.encode(values.columns())?,
            HashMap::with_capacity(values.num_rows()),
        );
        let mut set = Self {
            values,
            encoded,
            by_hash,
            ends: OnceLock::new(),
            sieve: OnceLock::new(),
            superseded: RoaringBitmap::new(),
        };
        for row in newest_first {
            let key = set.encoded.row(row as usize);
            match set.free_number(key, hash(key)) {
                Some(number) => drop(set.by_hash.insert(number, row)),
                None => drop(set.superseded.insert(row)),
            }
        }
        Ok(set)
    }

    fn ends(&self) -> impl Iterator<Item = (Row<'_>, &Self, usize)> {
        let (rows, key) = (0..self.encoded.num_rows(), |&row: &usize| {
            self.encoded.row(row)
        });
        let ends = self.ends.get_or_init(|| {
            rows.clone()
                .min_by_key(key)
                .into_iter()
                .chain(rows.max_by_key(key))
                .collect()
        });
        ends.iter().map(move |row| (key(row), self, *row))
    }

    /// `None` if the key is in the set.
    #[inline]
    fn free_number(&self, key: Row, mut number: u64) -> Option<u64> {
        while let Some(&row) = self.by_hash.get(&number) {
            if self.encoded.row(row as usize) == key {
                return None;
            }
            number = number.wrapping_add(1);
        }
        Some(number)
    }

    pub(super) fn sieve(&self) -> &Sieve {
        self.sieve.get_or_init(|| {
            let mut sieve = Sieve::for_keys(self.encoded.num_rows());
            self.encoded.iter().for_each(|key| sieve.insert(hash(key)));
            sieve
        })
    }

    #[inline]
    pub(super) fn contains(&self, key: Row, hash: u64) -> bool {
        self.free_number(key, hash).is_none()
    }
}

/// Rules out most hashes that are not among some. Each sets two bits of one word.
pub(super) struct Sieve(Vec<u64>);

impl Sieve {
    fn for_keys(keys: usize) -> Self {
        Self(vec![0; (keys * BITS_PER_KEY / 64).next_power_of_two()])
    }

    #[inline]
    fn place(&self, hash: u64) -> (usize, u64) {
        (
            (hash >> 12) as usize & (self.0.len() - 1),
            1 << (hash % 64) | 1 << (hash / 64 % 64),
        )
    }

    #[inline]
    fn insert(&mut self, hash: u64) {
        let (word, bits) = self.place(hash);
        self.0[word] |= bits;
    }

    #[inline]
    pub(super) fn admits(&self, hash: u64) -> bool {
        let (word, bits) = self.place(hash);
        self.0[word] & bits == bits
    }
}

/// Rules out most of the zones and rows that have no key of some sets, so that one scan serves them all.
pub(super) struct Screen {
    pub(super) filter: Predicate,
    sieve: Sieve,
    /// Each key sets the bit of its set's number, modulo their width, in one of these.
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
            sieve: Sieve::for_keys(keys),
            owners: vec![0; owners],
        };
        for (number, set) in sets.iter().enumerate() {
            for hash in set.encoded.iter().map(hash) {
                screen.sieve.insert(hash);
                screen.owners[hash as usize & (owners - 1)] |=
                    1 << (number % Owners::BITS as usize);
            }
        }
        Ok(screen)
    }

    /// The numbers of those of `count` sets that may have a key.
    #[inline]
    pub(super) fn sets_for(&self, hash: u64, count: usize, mut visit: impl FnMut(usize)) {
        let owners = if self.sieve.admits(hash) {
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
        self.sieve.0.len() * 16
            + size_of_val(&self.owners[..])
            + MOST_POINTS.min(self.sieve.0.len() * 64 / BITS_PER_KEY) * 96
    }
}

/// Among the values of the key's first column, if those are integers.
fn integers(schema: &TableSchema, sets: &[Arc<KeySet>]) -> Option<Predicate> {
    let column = schema.key[0];
    let order = Order::of_column(&schema.columns[column]).filter(|&order| Integers::suit(order));
    let order = order.filter(|_| schema.columns[column].field.data_type().is_integer())?;
    let values = Integers::of_arrays(sets.iter().map(|set| set.values.column(0)))?;
    Some(Predicate::among(column, order, Arc::new(values), false))
}

/// From the least to the greatest value of the key's first column.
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
