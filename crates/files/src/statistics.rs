//! What is known of a column in each part of an input, without reading the rows.

use arrow::array::{Array, ArrayRef, UInt64Array, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;

use crate::unify;

/// One entry for each part of an [`Input`](crate::Input). An entry is NULL where nothing is known
/// for sure.
pub struct ColumnStatistics {
    /// No value of the part is less. The bound itself need not occur, as writers shorten long
    /// strings.
    pub mins: ArrayRef,
    /// No value of the part is greater.
    pub maxes: ArrayRef,
    /// The exact number of NULLs.
    pub null_counts: UInt64Array,
}

impl ColumnStatistics {
    pub(crate) fn unknown(data_type: &DataType, parts: usize) -> Self {
        let bounds = new_null_array(value_type(data_type), parts);
        Self {
            mins: bounds.clone(),
            maxes: bounds,
            null_counts: UInt64Array::new_null(parts),
        }
    }

    /// For a part in which every row has the one value of `value`, which may be NULL.
    pub(crate) fn constant(value: &ArrayRef, rows: Option<u64>) -> Self {
        let null_count = if value.logical_null_count() > 0 {
            rows
        } else {
            Some(0)
        };
        Self {
            mins: value.clone(),
            maxes: value.clone(),
            null_counts: vec![null_count].into(),
        }
    }

    /// The statistics of the same column once it is cast. The bounds are lost unless the cast keeps
    /// their order.
    pub(crate) fn cast(self, to: &DataType) -> Self {
        let to = value_type(to);
        let cast = |bounds: &ArrayRef| {
            let keeps_order = keeps_order(value_type(bounds.data_type()), to);
            let cast = keeps_order
                .then(|| unify::conform(bounds, to).ok())
                .flatten();
            cast.unwrap_or_else(|| new_null_array(to, bounds.len()))
        };
        Self {
            mins: cast(&self.mins),
            maxes: cast(&self.maxes),
            null_counts: self.null_counts,
        }
    }

    pub(crate) fn concat(runs: &[Self]) -> Option<Self> {
        let mins: Vec<_> = runs.iter().map(|run| run.mins.as_ref()).collect();
        let maxes: Vec<_> = runs.iter().map(|run| run.maxes.as_ref()).collect();
        let null_counts = runs.iter().flat_map(|run| &run.null_counts).collect();
        Some(Self {
            mins: concat(&mins).ok()?,
            maxes: concat(&maxes).ok()?,
            null_counts,
        })
    }
}

/// The bounds of a dictionary column have the type of its values.
pub(crate) fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}

/// Floats never have bounds, since Parquet leaves NaN out of them.
fn keeps_order(from: &DataType, to: &DataType) -> bool {
    use DataType::{Date32, Date64, Timestamp};
    let is_exact_number = |data_type: &DataType| data_type.is_numeric() && !data_type.is_floating();
    match (from, to) {
        _ if from == to => !to.is_floating(),
        (Timestamp(_, from_zone), Timestamp(_, to_zone)) => {
            from_zone.is_some() == to_zone.is_some()
        }
        (Date32 | Date64, Date64 | Timestamp(_, None)) => true,
        _ => (is_exact_number(from) && is_exact_number(to)) || (from.is_string() && to.is_string()),
    }
}
