//! The codes of some rows' vectors, in a list for each partition.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowPrimitiveType, Float32Type, UInt8Type, UInt64Type};
use pennon_distance::Metric;
use pennon_format::{Cache, CacheKey, IndexFile, Manifest, Result};
use pennon_scan::Meter;
use pennon_scan::index::read_columns;

use crate::Centroids;
use crate::nibbles::{self, BLOCK};
use crate::rotation::Rotation;
use crate::vectors::{extend_from_bytes, for_each_vector, prepare};

pub(crate) const ROW_ID: &str = "_rowid";
pub(crate) const RABIT_COLUMNS: [&str; 4] =
    [ROW_ID, "_rabit_codes", "__add_factors", "__scale_factors"];

/// What a code is.
pub(crate) enum Quantizer {
    /// The vector itself.
    Flat,
    /// A byte for each item, which stands for `start + step * byte`.
    Scalar { start: f32, step: f32 },
    /// For each part of the vector, the number of a like entry in the part's codebook.
    Product {
        /// 4 or 8.
        bits: usize,
        parts: usize,
        codebook: Vec<f32>,
    },
    /// The sign of each item of the rotated difference from the centroid, and two factors. Further
    /// bits may be stored, and are not read, since reranking makes up for them.
    Rabit(Rotation),
}

impl Quantizer {
    fn columns(&self) -> &'static [&'static str] {
        match self {
            Self::Flat => &[ROW_ID, "flat"],
            Self::Scalar { .. } => &[ROW_ID, "__sq_code"],
            Self::Product { .. } => &[ROW_ID, "__pq_code"],
            Self::Rabit(_) => &RABIT_COLUMNS,
        }
    }
}

/// One partition's rows.
#[derive(Default)]
pub(crate) struct List {
    /// What the index calls each row.
    pub(crate) ids: ScalarBuffer<u64>,
    /// Codes of nibbles are in blocks. Those of a product's bytes go part by part.
    pub(crate) codes: Vec<u8>,
    /// Flat vectors. For RaBitQ, each block's factors to add and then those to scale by.
    pub(crate) floats: Vec<f32>,
    /// If the ids are not addresses, those in the last version that was searched.
    addresses: Mutex<Option<(Weak<Manifest>, ScalarBuffer<u64>)>>,
}

fn numbers<T: ArrowPrimitiveType>(values: &dyn Array) -> Option<&ScalarBuffer<T::Native>> {
    Some(values.as_primitive_opt::<T>()?.values())
}

impl List {
    /// From the quantizer's columns, as Lance stores them. `None` if they are malformed.
    pub(crate) fn new(
        quantizer: &Quantizer,
        centroids: &Centroids,
        columns: &[ArrayRef],
    ) -> Option<Self> {
        let mut list = Self {
            ids: numbers::<UInt64Type>(&columns[0])?.clone(),
            ..Self::default()
        };
        let rows = list.ids.len();
        let dimension = centroids.dimension;
        let codes = columns[1].as_fixed_size_list_opt()?;
        let bytes = |width: usize| {
            numbers::<UInt8Type>(codes.values()).filter(|bytes| bytes.len() == rows * width)
        };
        match quantizer {
            Quantizer::Flat if codes.value_length() as usize != dimension => return None,
            Quantizer::Flat => {
                let push =
                    |_, float, vector: &[u8]| extend_from_bytes(&mut list.floats, float, vector);
                for_each_vector(&columns[1], dimension, push).ok()?;
                (list.floats.len() == rows * dimension).then_some(())?;
                if centroids.metric == Metric::Cosine {
                    for vector in list.floats.chunks_exact_mut(dimension) {
                        prepare(vector, Metric::Cosine);
                    }
                }
            }
            Quantizer::Scalar { .. } => list.codes = bytes(dimension)?.to_vec(),
            Quantizer::Product { bits: 8, parts, .. } => list.codes = bytes(*parts)?.to_vec(),
            Quantizer::Product { parts, .. } => {
                let bytes = bytes(parts / 2)?;
                list.codes = nibbles::pack(rows, parts / 2, |row, at| bytes[at * rows + row]);
            }
            Quantizer::Rabit(rotation) => {
                let width = rotation.dimension() / 8;
                // The rows after the last whole block go byte by byte.
                let left = rows % BLOCK;
                let (blocks, rest) = bytes(width)?.split_at((rows - left) * width);
                let last = nibbles::pack(left, width, |row, at| rest[at * left + row]);
                list.codes = [blocks, &last].concat();
                let add = numbers::<Float32Type>(&columns[2])?.chunks(BLOCK);
                let scale = numbers::<Float32Type>(&columns[3])?.chunks(BLOCK);
                list.floats.reserve_exact(2 * rows.next_multiple_of(BLOCK));
                for factors in add.zip(scale).flat_map(|(add, scale)| [add, scale]) {
                    list.floats.extend(factors);
                    list.floats
                        .resize(list.floats.len().next_multiple_of(BLOCK), 0.0);
                }
            }
        }
        Some(list)
    }

    /// Its addresses count too, whether it needs them or not.
    fn bytes(&self) -> usize {
        16 * self.ids.len() + self.codes.len() + 4 * self.floats.len() + size_of::<Self>()
    }

    /// The rows' addresses in a version, which `find` gives for their ids.
    pub(crate) fn addresses(
        &self,
        manifest: &Arc<Manifest>,
        find: impl FnOnce(&[u64]) -> Result<ScalarBuffer<u64>>,
    ) -> Result<ScalarBuffer<u64>> {
        let mut known = self
            .addresses
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let version = Arc::downgrade(manifest);
        match known.as_ref().filter(|(of, _)| of.ptr_eq(&version)) {
            Some((_, addresses)) => Ok(addresses.clone()),
            None => Ok(known.insert((version, find(&self.ids)?)).1.clone()),
        }
    }
}

/// The id of a file of codes, and a partition.
#[derive(Hash, PartialEq, Eq)]
struct ListKey(u64, usize);

impl CacheKey for ListKey {
    type Value = Arc<List>;
}

pub(crate) enum Lists {
    /// A file, and each partition's first row in it and its count of rows.
    File(IndexFile, Vec<(u32, u32)>),
    Memory(Vec<Arc<List>>),
}

pub struct Codes {
    pub(crate) centroids: Arc<Centroids>,
    pub(crate) quantizer: Quantizer,
    pub(crate) lists: Lists,
}

impl Codes {
    pub fn centroids(&self) -> &Arc<Centroids> {
        &self.centroids
    }

    /// What it holds in memory, beside its centroids.
    pub fn bytes(&self) -> usize {
        match &self.lists {
            Lists::File(_, places) => size_of_val(&places[..]),
            Lists::Memory(lists) => lists.iter().map(|list| list.bytes()).sum(),
        }
    }

    pub(crate) fn rows_in(&self, partition: usize) -> usize {
        match &self.lists {
            Lists::File(_, places) => places[partition].1 as usize,
            Lists::Memory(lists) => lists[partition].ids.len(),
        }
    }

    /// A partition's list, if that takes no reading.
    pub(crate) fn cached(&self, partition: usize, cache: &Cache) -> Option<Arc<List>> {
        match &self.lists {
            Lists::File(file, _) => cache.get(ListKey(file.id(), partition)),
            Lists::Memory(lists) => Some(lists[partition].clone()),
        }
    }

    pub(crate) fn list(&self, partition: usize, cache: &Cache, meter: &Meter) -> Result<Arc<List>> {
        let Lists::File(file, _) = &self.lists else {
            return self.read(partition, meter);
        };
        cache.get_or_load(ListKey(file.id(), partition), || {
            let list = self.read(partition, meter)?;
            let bytes = list.bytes();
            Ok((list, bytes))
        })
    }

    /// Reads a partition's list, past the cache.
    pub(crate) fn read(&self, partition: usize, meter: &Meter) -> Result<Arc<List>> {
        meter.check()?;
        let (file, (first, len)) = match &self.lists {
            Lists::File(file, places) => (file, places[partition]),
            Lists::Memory(lists) => return Ok(lists[partition].clone()),
        };
        let columns = read_columns(file, self.quantizer.columns(), first..first + len, meter)?;
        let list = List::new(&self.quantizer, &self.centroids, &columns);
        list.map(Arc::new)
            .ok_or_else(|| file.damaged("its codes are malformed"))
    }
}
