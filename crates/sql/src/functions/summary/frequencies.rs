//! `mode`, `entropy` and `histogram`, which keep each different value with its count.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, MapArray, StructArray, UInt64Array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{filter, is_not_null, take};
use arrow::datatypes::{DataType, Field, Fields, UInt64Type};
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;

use super::{Call, Method, Methods};
use crate::functions::floats::canonical_array;
use crate::functions::kernel::Types;
use crate::functions::nested::comparator;

pub(super) const ALL: Methods = &[
    ("mode", &Frequencies::Mode),
    ("entropy", &Frequencies::Entropy),
    ("histogram", &Frequencies::Histogram),
];

#[derive(Debug)]
enum Frequencies {
    Mode,
    Entropy,
    Histogram,
}

pub(super) fn without_nulls(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(filter(values, &is_not_null(values)?)?)
}

/// The first row of each group of equal rows, and each row's group.
pub(super) fn first_of_each(columns: &[ArrayRef]) -> Result<(UInt64Array, Vec<usize>)> {
    let columns = columns
        .iter()
        .map(canonical_array)
        .collect::<Result<Vec<_>>>()?;
    let fields = columns
        .iter()
        .map(|column| SortField::new(column.data_type().clone()));
    let rows = RowConverter::new(fields.collect())?.convert_columns(&columns)?;
    let mut known = HashMap::new();
    let mut firsts = Vec::new();
    let mut group_of = |(place, row)| {
        *known.entry(row).or_insert_with(|| {
            firsts.push(place);
            firsts.len() - 1
        })
    };
    let groups = (0_u64..).zip(&rows).map(&mut group_of).collect();
    Ok((firsts.into(), groups))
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

/// A map from each value to its count, in the values' order.
fn histogram(kept: &[ArrayRef]) -> Result<ArrayRef> {
    let compare = comparator(&kept[0], &kept[0])?;
    let mut order: Vec<_> = (0..kept[0].len() as u64).collect();
    order.sort_unstable_by(|a, b| compare(*a as usize, *b as usize));
    let columns = arrow::compute::take_arrays(kept, &UInt64Array::from(order), None)?;
    let key = kept[0].data_type();
    let entries = StructArray::try_new(entry_fields(key), columns, None)?;
    let offsets = OffsetBuffer::from_lengths([entries.len()]);
    Ok(Arc::new(MapArray::try_new(
        entries_field(key),
        offsets,
        entries,
        None,
        false,
    )?))
}

impl Method for Frequencies {
    fn types(&self, given: &[DataType]) -> Option<Types> {
        let [value] = given else { return None };
        // A map's keys can't be of the type NULL.
        let value = if value.is_null() {
            &DataType::Int64
        } else {
            value
        };
        let result = match self {
            Self::Mode => value.clone(),
            Self::Entropy => DataType::Float64,
            Self::Histogram => DataType::Map(entries_field(value), false),
        };
        Types::of([value.clone()], result)
    }

    fn start(&self, values: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let values = canonical_array(&without_nulls(&values[0])?)?;
        let ones = Arc::new(UInt64Array::from_value(1, values.len()));
        Ok(vec![values, ones])
    }

    fn shrink(&self, kept: Vec<ArrayRef>, _: &Call) -> Result<Vec<ArrayRef>> {
        let (firsts, groups) = first_of_each(&kept[..1])?;
        let mut totals = vec![0; firsts.len()];
        for (group, count) in groups
            .into_iter()
            .zip(kept[1].as_primitive::<UInt64Type>().values())
        {
            totals[group] += count;
        }
        Ok(vec![
            take(&kept[0], &firsts, None)?,
            Arc::new(UInt64Array::from(totals)),
        ])
    }

    fn finish(&self, kept: &[ArrayRef], call: &Call) -> Result<ArrayRef> {
        let counts = kept[1].as_primitive::<UInt64Type>().values();
        // Of equally frequent values, the first wins.
        let most_frequent = (0..counts.len()).rev().max_by_key(|place| counts[*place]);
        match (self, most_frequent) {
            (Self::Entropy, _) => {
                let total = counts.iter().sum::<u64>() as f64;
                let add = |bits: f64, count: &u64| {
                    bits + *count as f64 / total * (total / *count as f64).log2()
                };
                Ok(Arc::new(Float64Array::from(vec![
                    counts.iter().fold(0.0, add),
                ])))
            }
            (_, None) => Ok(new_null_array(&call.result_type, 1)),
            (Self::Mode, Some(place)) => Ok(kept[0].slice(place, 1)),
            (Self::Histogram, _) => histogram(kept),
        }
    }
}
