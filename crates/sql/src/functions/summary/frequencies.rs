//! `mode`, `approx_top_k`, `entropy` and `histogram`, which keep each different value with its count.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, MapArray, StructArray, UInt64Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields, UInt64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::{HashMap, Result};

use super::grouped::Grouped;
use super::ranking::wanted_rows;
use super::{Call, Method, Methods};
use crate::functions::floats::canonical_array;
use crate::functions::kernel::Types;
use crate::functions::nested::comparator;

pub(super) const ALL: Methods = &[
    ("mode", &Frequencies::Mode),
    ("approx_top_k", &Frequencies::Top),
    ("entropy", &Frequencies::Entropy),
    ("histogram", &Frequencies::Histogram),
];

#[derive(Debug)]
enum Frequencies {
    Mode,
    Top,
    Entropy,
    Histogram,
}

/// In each group, the first of the rows that are equal in the first `keys` columns. Also gives, for
/// each of all the rows, the place of its first among those.
pub(super) fn first_of_each(all: &Grouped, keys: usize) -> Result<(Grouped, Vec<usize>)> {
    let columns = all.columns[..keys]
        .iter()
        .map(canonical_array)
        .collect::<Result<Vec<_>>>()?;
    let fields = columns
        .iter()
        .map(|column| SortField::new(column.data_type().clone()));
    let encoded = RowConverter::new(fields.collect())?.convert_columns(&columns)?;
    let mut known = HashMap::new();
    let mut places = Vec::with_capacity(all.rows());
    let mut count = 0;
    let firsts = all.picked(|rows| {
        // Clearing takes as long as the table is large.
        known.clear();
        known.shrink_to(4 * rows.len());
        rows.retain(|row| {
            let place = *known.entry(encoded.row(*row).data()).or_insert(count);
            let is_first = place == count;
            count += usize::from(is_first);
            places.push(place);
            is_first
        });
    })?;
    Ok((firsts, places))
}

fn entry_fields(key: &DataType) -> Fields {
    vec![
        Field::new("key", key.clone(), false),
        Field::new("value", DataType::UInt64, true),
    ]
    .into()
}

fn entries_field(key: &DataType) -> Arc<Field> {
    Arc::new(Field::new_struct("entries", entry_fields(key), false))
}

/// For each group, a map from its values to their counts, in the values' order.
fn histograms(kept: &Grouped) -> Result<ArrayRef> {
    let values = &kept.columns[0];
    let compare = comparator(values, values)?;
    let sorted = kept.picked(|rows| rows.sort_unstable_by(|a, b| compare(*a, *b)))?;
    let key = values.data_type();
    let entries = StructArray::try_new(entry_fields(key), sorted.columns, None)?;
    let offsets = OffsetBuffer::from_lengths(kept.lengths.iter().copied());
    let nulls = kept.lengths.iter().map(|length| *length > 0).collect();
    Ok(Arc::new(MapArray::try_new(
        entries_field(key),
        offsets,
        entries,
        Some(nulls),
        false,
    )?))
}

/// For each group, a list of its most frequent values, from the most frequent down.
fn most_frequent(kept: &Grouped, call: &Call) -> Result<ArrayRef> {
    let counts = counts_of(kept);
    let wanted = if kept.rows() == 0 {
        0
    } else {
        wanted_rows(call)?
    };
    let top = kept.picked(|rows| {
        rows.sort_by_key(|row| Reverse(counts[*row]));
        rows.truncate(wanted);
    })?;
    top.first_as_lists()
}

fn entropy(counts: &[u64]) -> f64 {
    let total = counts.iter().sum::<u64>() as f64;
    let add =
        |bits: f64, count: &u64| bits + *count as f64 / total * (total / *count as f64).log2();
    counts.iter().fold(0.0, add)
}

fn counts_of(kept: &Grouped) -> &[u64] {
    kept.columns[1].as_primitive::<UInt64Type>().values()
}

impl Method for Frequencies {
    fn types(&self, given: &[DataType]) -> Option<Types> {
        let (value, count) = match (self, given) {
            (Self::Top, [value, count]) if count.is_integer() => (value, &[DataType::Int64][..]),
            (Self::Mode | Self::Entropy | Self::Histogram, [value]) => (value, &[][..]),
            _ => return None,
        };
        // A map's keys can't be of the type NULL.
        let value = if value.is_null() {
            &DataType::Int64
        } else {
            value
        };
        let result = match self {
            Self::Mode => value.clone(),
            Self::Top => DataType::new_list(value.clone(), true),
            Self::Entropy => DataType::Float64,
            Self::Histogram => DataType::Map(entries_field(value), false),
        };
        Types::of([std::slice::from_ref(value), count].concat(), result)
    }

    fn start(&self, values: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let ones = Arc::new(UInt64Array::from_value(1, values[0].len()));
        Ok(vec![canonical_array(&values[0])?, ones])
    }

    fn shrink(&self, all: Grouped, _: &Call) -> Result<Grouped> {
        let (mut firsts, places) = first_of_each(&all, 1)?;
        let mut totals = vec![0; firsts.rows()];
        for (place, count) in places.into_iter().zip(counts_of(&all)) {
            totals[place] += count;
        }
        firsts.columns[1] = Arc::new(UInt64Array::from(totals));
        Ok(firsts)
    }

    fn finish(&self, kept: &Grouped, call: &Call) -> Result<ArrayRef> {
        let counts = counts_of(kept);
        match self {
            Self::Mode => {
                // Of equally frequent values, the first wins.
                let most_frequent =
                    |rows: Range<usize>| Some(rows.rev().max_by_key(|row| counts[*row])? as u64);
                let rows: UInt64Array = kept.ranges().map(most_frequent).collect();
                Ok(take(&kept.columns[0], &rows, None)?)
            }
            Self::Top => most_frequent(kept, call),
            Self::Entropy => {
                let bits = kept.ranges().map(|rows| entropy(&counts[rows]));
                Ok(Arc::new(Float64Array::from_iter_values(bits)))
            }
            Self::Histogram => histograms(kept),
        }
    }
}
