//! Sorts entries in runs that fit in memory, and merges the runs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, LargeBinaryBuilder, RecordBatch, UInt64Array};
use arrow::datatypes::UInt64Type;
use pennon_format::{Error, Result, spill};

use crate::entries::{Entries, Entry};

/// How many bytes of a key one pass of the sort compares.
const STEP: usize = 7;

/// Sorted entries.
pub(crate) struct Run {
    keys: LargeBinaryArray,
    ids: UInt64Array,
}

/// A number that sorts as the next `STEP` bytes of a key do. Its low byte is how many bytes are
/// left, or one more than `STEP` if the key goes on.
fn word(rest: &[u8]) -> u64 {
    if let Some(bytes) = rest.first_chunk() {
        return u64::from_be_bytes(*bytes) & !0xff | (STEP as u64 + 1);
    }
    let mut bytes = [0; 8];
    bytes[..rest.len()].copy_from_slice(rest);
    u64::from_be_bytes(bytes) | rest.len() as u64
}

/// The entries' places, in the order of their keys.
///
/// Each pass sorts by a few bytes, held as a number beside the place, and leaves ties to a later
/// pass. That spares most comparisons a visit to the keys, which lie all over memory.
fn sorted_places(entries: &Entries) -> Vec<(u64, u32)> {
    let mut places: Vec<_> = (0..entries.len() as u32).map(|place| (0, place)).collect();
    let mut pending = vec![(0..places.len(), 0)];
    while let Some((range, depth)) = pending.pop() {
        let mut start = range.start;
        let tied = &mut places[range];
        for (sort_word, place) in tied.iter_mut() {
            *sort_word = word(&entries.get(*place as usize).key[depth..]);
        }
        tied.sort_unstable_by_key(|&(word, place)| u128::from(word) << 32 | u128::from(place));
        for equal in tied.chunk_by(|a, b| a.0 == b.0) {
            if equal.len() > 1 && equal[0].0 as u8 > STEP as u8 {
                pending.push((start..start + equal.len(), depth + STEP));
            }
            start += equal.len();
        }
    }
    places
}

impl Run {
    pub(crate) fn sort(entries: &Entries) -> Self {
        let places = sorted_places(entries);
        let mut keys = LargeBinaryBuilder::with_capacity(entries.len(), entries.key_bytes());
        let mut ids = Vec::with_capacity(entries.len());
        for (_, place) in places {
            let entry = entries.get(place as usize);
            keys.append_value(entry.key);
            ids.push(entry.id);
        }
        Self {
            keys: keys.finish(),
            ids: ids.into(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.ids.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.keys.value_data().len() + 16 * self.len()
    }

    /// The same entries, in a temporary file.
    pub(crate) fn spill(self) -> Result<Self> {
        let columns = [
            ("keys", Arc::new(self.keys) as _),
            ("ids", Arc::new(self.ids) as _),
        ];
        let mapped = spill(&[RecordBatch::try_from_iter(columns)?])?.pop();
        let mapped = mapped.ok_or_else(|| Error::internal("a spilled run is empty"))?;
        Ok(Self {
            keys: mapped.column(0).as_binary().clone(),
            ids: mapped.column(1).as_primitive::<UInt64Type>().clone(),
        })
    }

    fn get(&self, index: usize) -> Option<Entry<'_>> {
        let id = *self.ids.values().get(index)?;
        let key = self.keys.value(index);
        Some(Entry { key, id })
    }
}

/// A key's first bytes, as a number that never sorts against the key.
fn prefix(key: &[u8]) -> u128 {
    if let Some(bytes) = key.first_chunk() {
        return u128::from_be_bytes(*bytes);
    }
    let mut bytes = [0; 16];
    bytes[..key.len()].copy_from_slice(key);
    u128::from_be_bytes(bytes)
}

/// The entries of all the runs, in the order of their keys.
pub(crate) fn merge(runs: &[Run]) -> impl Iterator<Item = Entry<'_>> {
    // The prefixes settle most comparisons.
    let head = |run: usize, index: usize| {
        let entry = runs[run].get(index)?;
        Some(Reverse((prefix(entry.key), entry, run, index)))
    };
    let mut heads: BinaryHeap<_> = (0..runs.len()).filter_map(|run| head(run, 0)).collect();
    std::iter::from_fn(move || {
        let mut least = heads.peek_mut()?;
        let Reverse((_, entry, run, index)) = *least;
        match head(run, index + 1) {
            Some(next) => *least = next,
            None => drop(PeekMut::pop(least)),
        }
        Some(entry)
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::{Array, ArrayRef, BooleanArray, Float64Array, Int16Array, StringArray};
    use arrow::compute::{concat, sort};
    use pennon_scan::Order;

    use super::*;
    use crate::entries::to_keys;

    #[test]
    fn merged_runs_are_in_arrows_order() {
        let texts =
            (0..3000).map(|n| (n % 50 > 0).then(|| "ab\0".repeat(n % 9) + &"z".repeat(n * 7 % 13)));
        let floats = [
            f64::NAN,
            -f64::NAN,
            -0.0,
            0.0,
            f64::INFINITY,
            -2.5,
            1e-300,
            -1e300,
            3.0,
        ];
        let columns: [ArrayRef; 4] = [
            Arc::new(StringArray::from_iter(texts)),
            Arc::new(Float64Array::from_iter(
                floats.map(Some).into_iter().chain([None]),
            )),
            Arc::new(Int16Array::from_iter(
                (0..999_i16).map(|n| Some(n.wrapping_mul(7919))),
            )),
            Arc::new(BooleanArray::from(vec![Some(true), None, Some(false)])),
        ];
        for values in columns {
            let order = Order::of(values.data_type()).unwrap();
            let mut entries = Entries::default();
            entries
                .extend(order, &values, 0..values.len() as u64)
                .unwrap();
            let runs = [Run::sort(&entries), Run::sort(&entries).spill().unwrap()];
            let merged: Vec<_> = merge(&runs).collect();

            let keys = to_keys(
                values.data_type(),
                order,
                merged.iter().map(|entry| entry.key),
            )
            .unwrap();
            assert_eq!(
                &keys,
                &sort(&concat(&[&values, &values]).unwrap(), None).unwrap()
            );
            let ids = UInt64Array::from_iter_values(merged.iter().map(|entry| entry.id));
            assert_eq!(&keys, &arrow::compute::take(&values, &ids, None).unwrap());
        }
    }
}
