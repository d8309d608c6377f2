//! A top-k by distance: the scan measures each vector where it lies, and drops the rows that can't
//! be among the nearest.

use std::collections::BinaryHeap;
use std::sync::{Mutex, PoisonError};

use arrow::datatypes::DataType;
use pennon_distance::{Float, Query};
use pennon_format::{Result, Selection, TableSchema};

use crate::reader::Reader;

/// The sort of a top-k whose first key is a distance from a constant vector.
///
/// The host must sort every row that the scan gives, and may drop none before that.
#[derive(Clone, Debug)]
pub struct Nearest {
    pub column: usize,
    pub query: Query<'static>,
    /// Whether the key is the distance's negative.
    pub is_negated: bool,
    pub descending: bool,
    pub nulls_first: bool,
    /// How many rows the host keeps.
    pub count: usize,
}

/// The ranks of the best rows so far, which all the workers of one run share.
#[derive(Default)]
pub(crate) struct Best(Mutex<BinaryHeap<u64>>);

impl Nearest {
    /// Beyond this count, a second heap costs more than it saves.
    const MOST_ROWS: usize = 1 << 16;

    /// The type of the items, if the column holds vectors of the query's length.
    fn float(&self, schema: &TableSchema) -> Option<Float> {
        match schema.get(self.column)?.field.data_type() {
            DataType::FixedSizeList(item, len) if *len as usize == self.query.items().len() => {
                Float::of(item.data_type()).filter(|_| *len > 0)
            }
            _ => None,
        }
    }

    /// Whether a scan of the table can apply this.
    pub fn fits(&self, schema: &TableSchema) -> bool {
        self.float(schema).is_some() && (1..=Self::MOST_ROWS).contains(&self.count)
    }

    /// A number that sorts as the row does. As in SQL, NaN is above all other distances.
    fn rank(&self, distance: Option<f64>) -> u64 {
        let Some(distance) = distance else {
            return if self.nulls_first { 0 } else { u64::MAX };
        };
        let key = if self.is_negated { -distance } else { distance };
        // Adding zero turns a negative zero into the positive one.
        let bits = if key.is_nan() { f64::NAN } else { key + 0.0 }.to_bits();
        let ascending = if bits >> 63 == 0 {
            bits | 1 << 63
        } else {
            !bits
        };
        if self.descending {
            !ascending
        } else {
            ascending
        }
    }

    /// Drops the selected rows that rank after the best so far. Ties stay, for later keys to decide.
    pub(crate) fn keep(
        &self,
        best: &Best,
        reader: &mut Reader,
        kept: &mut Selection,
    ) -> Result<()> {
        let Some(float) = self.float(&reader.schema).filter(|_| !kept.is_empty()) else {
            return Ok(());
        };
        let mut ranks = Vec::with_capacity(kept.count());
        let vectors = reader.decoding(self.column, kept)?;
        vectors.visit_vectors(kept, &mut |position, vector| {
            let distance = vector.and_then(|vector| self.query.distance(float, vector));
            ranks.push((position, self.rank(distance)));
        })?;

        let mut heap = best.0.lock().unwrap_or_else(PoisonError::into_inner);
        for &(_, rank) in &ranks {
            if heap.len() < self.count {
                heap.push(rank);
            } else if let Some(mut worst) = heap.peek_mut().filter(|worst| rank < **worst) {
                *worst = rank;
            }
        }
        let threshold = heap.peek().copied().unwrap_or(u64::MAX);
        drop(heap);

        *kept = Selection::none(kept.zone());
        for (position, _) in ranks.into_iter().filter(|&(_, rank)| rank <= threshold) {
            kept.insert(position);
        }
        Ok(())
    }
}
