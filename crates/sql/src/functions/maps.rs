//! Corrections to DataFusion's functions of maps.

use std::sync::Arc;

use arrow::array::{Array, AsArray, ListArray, UInt64Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use super::lists::as_large_list;
use super::nested::comparator;
use super::nulls::without_nulls;
use super::patched::on_arrays;

/// The stock kernel panics on a constant beside a column, and pairs up lists of different lengths.
pub(super) fn map(stock: &ScalarUDF, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    without_nulls(args, |args| {
        on_arrays(&args.args, |arrays| {
            let keys = as_large_list(&arrays[0])?;
            let values = as_large_list(&arrays[1])?;
            if !keys.offsets().lengths().eq(values.offsets().lengths()) {
                return exec_err!("map takes as many values as keys");
            }
            let columns = arrays.iter().cloned().map(ColumnarValue::Array).collect();
            let args = ScalarFunctionArgs {
                args: columns,
                number_rows: keys.len(),
                ..args.clone()
            };
            stock.invoke_with_args(args)?.into_array(keys.len())
        })
    })
}

/// A list of the key's value, if it has one. The stock kernel can't tell a missing key from a NULL
/// value.
pub(super) fn map_extract(stock: &ScalarUDF, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if !matches!(args.args[0].data_type(), DataType::Map(..)) {
        return stock.invoke_with_args(args);
    }
    on_arrays(&args.args, |arrays| {
        let maps = arrays[0].as_map();
        let compare = comparator(maps.keys(), &arrays[1])?;
        let entry_of = |(row, ends): (usize, &[i32])| {
            (ends[0] as usize..ends[1] as usize)
                .find(|entry| maps.is_valid(row) && compare(*entry, row).is_eq())
        };
        let entries: Vec<_> = maps
            .offsets()
            .windows(2)
            .enumerate()
            .map(entry_of)
            .collect();
        let offsets =
            OffsetBuffer::from_lengths(entries.iter().map(|entry| usize::from(entry.is_some())));
        let found =
            UInt64Array::from_iter_values(entries.into_iter().flatten().map(|entry| entry as u64));
        let item = Arc::new(Field::new_list_field(maps.value_type().clone(), true));
        Ok(Arc::new(ListArray::try_new(
            item,
            offsets,
            take(maps.values(), &found, None)?,
            maps.nulls().cloned(),
        )?))
    })
}
