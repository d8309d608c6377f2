//! Maps from lists of entries, and corrections to DataFusion's functions of maps.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, LargeListArray, ListArray, MapArray, StructArray, UInt64Array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, take, take_arrays};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, exec_err, internal_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use super::floats::canonical_array;
use super::kernel::{Types, kernel};
use super::lists::as_large_list;
use super::nested::{comparator, item_of};
use super::nulls::without_nulls;
use super::patched::on_arrays;

pub(super) fn all() -> [Arc<ScalarUDF>; 2] {
    [
        kernel("map_from_entries", entries_types, |lists| {
            from_entries(&lists[0], false)
        }),
        kernel("map_of_last_entries", entries_types, |lists| {
            from_entries(&lists[0], true)
        }),
    ]
}

fn entries_field(pair: &Fields) -> FieldRef {
    let key = Field::new("key", pair[0].data_type().clone(), false);
    let value = Field::new("value", pair[1].data_type().clone(), true);
    Arc::new(Field::new_struct("entries", vec![key, value], false))
}

fn entries_types(given: &[DataType]) -> Option<Types> {
    let [list] = given else { return None };
    match item_of(list)?.data_type() {
        DataType::Struct(pair) if pair.len() == 2 && !pair[0].data_type().is_null() => {
            Types::of(given, DataType::Map(entries_field(pair), false))
        }
        _ => None,
    }
}

/// If a key `may_repeat`, it keeps its first place and its last value.
fn from_entries(lists: &ArrayRef, may_repeat: bool) -> Result<ArrayRef> {
    let lists = as_large_list(lists)?;
    let pairs = lists.values().as_struct();
    let keys = canonical_array(pairs.column(0))?;
    let no_keys = NullBuffer::union(pairs.nulls(), keys.logical_nulls().as_ref());
    let converter = RowConverter::new(vec![SortField::new(keys.data_type().clone())])?;
    let encoded = converter.convert_columns(&[keys])?;
    let mut kept = Vec::new();
    let mut lengths = Vec::new();
    for (row, ends) in lists.offsets().windows(2).enumerate() {
        let mut places = HashMap::new();
        for pair in (ends[0] as usize..ends[1] as usize).filter(|_| lists.is_valid(row)) {
            if no_keys.as_ref().is_some_and(|nulls| nulls.is_null(pair)) {
                return exec_err!("a map's key is NULL");
            }
            match *places.entry(encoded.row(pair)).or_insert(kept.len()) {
                place if place == kept.len() => kept.push(pair as u64),
                place if may_repeat => kept[place] = pair as u64,
                _ => return exec_err!("a map has a key twice"),
            }
        }
        lengths.push(places.len());
    }
    let field = entries_field(pairs.fields());
    let DataType::Struct(fields) = field.data_type().clone() else {
        return internal_err!("a map's entries are no structs");
    };
    let columns = take_arrays(pairs.columns(), &UInt64Array::from(kept), None)?;
    let entries = StructArray::try_new(fields, columns, None)?;
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(MapArray::try_new(
        field,
        offsets,
        entries,
        lists.nulls().cloned(),
        false,
    )?))
}

/// The stock kernel panics on a constant beside a column or on a large list, and pairs up lists of
/// different lengths.
pub(super) fn map(stock: &ScalarUDF, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    without_nulls(args, |args| {
        on_arrays(&args.args, |arrays| {
            let keys = as_large_list(&arrays[0])?;
            let values = as_large_list(&arrays[1])?;
            if !keys.offsets().lengths().eq(values.offsets().lengths()) {
                return exec_err!("map takes as many values as keys");
            }
            let plain = |lists: &LargeListArray| {
                let to = DataType::new_list(lists.value_type(), true);
                cast(lists, &to).map(ColumnarValue::Array)
            };
            let columns = vec![plain(&keys)?, plain(&values)?];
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
