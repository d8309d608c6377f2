//! Functions that the binder puts in the place of a clause or an operator.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::ScalarUDF;

use super::kernel::{Types, kernel};

/// Marks the condition of an ASOF join, until the analyzer plans that.
pub(crate) const AS_OF: &str = "as_of";
/// Marks a row that is compared with a subquery's, until the analyzer spells that out.
pub(crate) const ROW_OF: &str = "row_of";

pub(super) fn all() -> [Arc<ScalarUDF>; 4] {
    let marker = |name| {
        let types = |given: &[DataType]| Types::of(given, DataType::Boolean);
        kernel(name, types, |_| {
            not_impl_err!("an ASOF join or a row of values in this place")
        })
    };
    [
        marker(AS_OF),
        marker(ROW_OF),
        kernel("real_operand", real_type, |values| {
            Ok(Arc::clone(&values[0]))
        }),
        kernel(
            "uniform_hash",
            |given| Types::of(given, DataType::Float64),
            uniform_hash,
        ),
    ]
}

/// An integer becomes a double, so that a quotient keeps its fraction.
fn real_type(given: &[DataType]) -> Option<Types> {
    match given {
        [whole] if whole.is_integer() => Types::of([DataType::Float64], DataType::Float64),
        [other] => Types::of(given, other.clone()),
        _ => None,
    }
}

/// A number from 0 to below 1 for each row, which depends on its values alone.
fn uniform_hash(columns: &[ArrayRef]) -> Result<ArrayRef> {
    let fields = columns
        .iter()
        .map(|column| SortField::new(column.data_type().clone()));
    let rows = RowConverter::new(fields.collect())?.convert_columns(columns)?;
    let numbers = rows.iter().map(|row| {
        let mut hasher = DefaultHasher::new();
        row.data().hash(&mut hasher);
        (hasher.finish() >> (u64::BITS - f64::MANTISSA_DIGITS)) as f64
            / (1_u64 << f64::MANTISSA_DIGITS) as f64
    });
    Ok(Arc::new(Float64Array::from_iter_values(numbers)))
}
