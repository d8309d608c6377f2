//! Corrections to DataFusion's functions of lists.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, LargeListArray, ListArray, UInt64Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::functions_nested::array_compact::array_compact_udf;
use datafusion::functions_nested::array_has::array_has_udf;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF};

use super::nested::item_of;
use super::nulls::strict;
use super::patched::{Patch, on_array, on_arrays};
use super::sort_bytes;

/// The function for `value = ANY(list)`. It takes the list first.
pub const EQUALS_ANY: &str = "array_equals_any";

pub(super) fn equals_any() -> Arc<ScalarUDF> {
    Patch::kernel(three_valued)
        .simplified_if(has_plain_items)
        .with_items(&[1])
        .apply_as(EQUALS_ANY, &array_has_udf())
}

/// Casts any kind of list to a `LargeList`, without copying its items.
pub(super) fn as_large_list(lists: &ArrayRef) -> Result<LargeListArray> {
    // Under a NULL list of a fixed size, even items that can't be NULL may be.
    let item = item_of(lists.data_type()).map_or(&DataType::Null, |item| item.data_type());
    let item = Arc::new(Field::new_list_field(item.clone(), true));
    Ok(cast(lists, &DataType::LargeList(item))?.as_list().clone())
}

/// Lists of these lengths, which share out some items in order. `None` is a NULL list.
pub(super) fn list_of(
    items: ArrayRef,
    lengths: impl IntoIterator<Item = Option<usize>>,
) -> Result<ArrayRef> {
    if items.len() > i32::MAX as usize {
        return exec_err!("lists may have at most {} items together", i32::MAX);
    }
    let (lengths, are_valid): (Vec<_>, Vec<_>) = lengths
        .into_iter()
        .map(|length| (length.unwrap_or(0), length.is_some()))
        .unzip();
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(ListArray::try_new(
        item,
        offsets,
        items,
        Some(are_valid.into()),
    )?))
}

fn has_null_items(lists: &ArrayRef) -> bool {
    as_large_list(lists).is_ok_and(|lists| lists.values().logical_null_count() > 0)
}

/// Whether the list is a non-empty constant without NULLs. Only then may DataFusion turn a search
/// of it into `IN`.
pub(super) fn has_plain_items(args: &[Expr], _: &SimplifyContext) -> bool {
    let lists = args[0].as_literal().map(ScalarValue::to_array);
    matches!(lists, Some(Ok(lists)) if !has_null_items(&lists) && as_large_list(&lists).is_ok_and(|list| list.value_length(0) > 0))
}

/// `array_has` with three-valued logic: a miss is NULL if the value or any item is NULL.
fn three_valued(array_has: &ScalarUDF, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let lists = args.args[0].clone();
    let found = array_has.invoke_with_args(args)?;
    on_arrays(&[lists, found], |arrays| {
        let lists = as_large_list(&arrays[0])?;
        let answers =
            lists
                .iter()
                .zip(arrays[1].as_boolean())
                .map(|(items, is_found)| match items? {
                    items if items.is_empty() => Some(false),
                    items => {
                        is_found.filter(|is_found| *is_found || items.logical_null_count() == 0)
                    }
                });
        Ok(Arc::new(answers.collect::<BooleanArray>()))
    })
}

/// Takes the NULL items out of the lists of one argument.
fn compact(args: &mut ScalarFunctionArgs, place: usize) -> Result<()> {
    let lists = args.args[place].clone();
    if has_null_items(&lists.to_array(1)?) {
        let field = Arc::clone(&args.arg_fields[place]);
        let arg_fields = vec![Arc::clone(&field)];
        let call = ScalarFunctionArgs {
            args: vec![lists],
            arg_fields,
            return_field: field,
            ..args.clone()
        };
        args.args[place] = array_compact_udf().invoke_with_args(call)?;
    }
    Ok(())
}

/// `array_has_any` and `array_has_all`, whose stock kernels would look for the NULLs too.
pub(super) fn has_items(stock: &ScalarUDF, mut args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    compact(&mut args, 1)?;
    strict(stock, args)
}

/// `array_distinct` and `array_intersect`, whose results hold no NULL.
pub(super) fn as_set(stock: &ScalarUDF, mut args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    compact(&mut args, 0)?;
    stock.invoke_with_args(args)
}

/// Each list's first non-NULL item. For an empty list, the stock kernel reads the next row's.
pub(super) fn any_value(_: &ScalarUDF, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    on_array(&args.args[0], |lists| {
        let lists = as_large_list(lists)?;
        let nulls = lists.values().logical_nulls();
        let is_value = |item: &u64| {
            nulls
                .as_ref()
                .is_none_or(|nulls| nulls.is_valid(*item as usize))
        };
        let first = |(row, ends): (usize, &[i64])| {
            (ends[0] as u64..ends[1] as u64)
                .find(is_value)
                .filter(|_| lists.is_valid(row))
        };
        let items: UInt64Array = lists.offsets().windows(2).enumerate().map(first).collect();
        Ok(take(lists.values(), &items, None)?)
    })
}

/// `array_append` and `array_prepend` take a NULL list for an empty one. The stock kernels would
/// keep the items that Arrow allows under it, which one of a fixed size always has.
pub(super) fn extend(stock: &ScalarUDF, mut args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let place = usize::from(stock.name() == "array_prepend");
    args.args[place] = on_array(&args.args[place], |lists| match lists.null_count() {
        0 => Ok(Arc::clone(lists)),
        // Taking leaves those items behind.
        _ => Ok(take(
            lists,
            &UInt64Array::from_iter_values(0..lists.len() as u64),
            None,
        )?),
    })?;
    stock.invoke_with_args(args)
}

/// `array_position` and `array_positions`. The stock kernels can't compare structs, so they get
/// their bytes.
pub(super) fn position(stock: &ScalarUDF, mut args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if matches!(args.args[1].data_type(), DataType::Struct(_)) {
        args.args[0] = on_array(&args.args[0], |lists| {
            let (_, offsets, items, nulls) = as_large_list(lists)?.into_parts();
            let item = Arc::new(Field::new_list_field(DataType::LargeBinary, true));
            let items = sort_bytes::encode(&items)?;
            Ok(Arc::new(LargeListArray::try_new(
                item, offsets, items, nulls,
            )?))
        })?;
        args.args[1] = on_array(&args.args[1], sort_bytes::encode)?;
    }
    stock.invoke_with_args(args)
}

/// Clamps positions for `array_element` and `array_slice`, which refuse any beyond 32 bits.
pub(super) fn subscript(stock: &ScalarUDF, mut args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    const BEYOND_ANY_LIST: i64 = 1 << 30;
    for positions in args
        .args
        .iter_mut()
        .filter(|arg| arg.data_type() == DataType::Int64)
    {
        *positions = on_array(positions, |positions| {
            let clamp = |position: i64| position.clamp(-BEYOND_ANY_LIST, BEYOND_ANY_LIST);
            Ok(Arc::new(
                positions
                    .as_primitive::<Int64Type>()
                    .unary::<_, Int64Type>(clamp),
            ))
        })?;
    }
    stock.invoke_with_args(args)
}

/// The positions of a backward slice, moved into its list.
fn backward_bounds((first, last): (i64, i64), len: i64) -> (i64, i64) {
    /// DataFusion finds nothing up to position 0.
    const EMPTY: (i64, i64) = (0, 0);
    let from_start = |position: i64| match position {
        ..0 => position + len + 1,
        _ => position,
    };
    let first = from_start(first).min(len);
    let last = from_start(last).max(1);
    if first < last { EMPTY } else { (first, last) }
}

/// `array_slice`. With a negative step, DataFusion misplaces positions outside the list.
pub(super) fn slice(stock: &ScalarUDF, mut args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if let [lists, first, last, steps] = &ColumnarValue::values_to_arrays(&args.args)?[..]
        && let (Ok(lists), Some(steps)) =
            (as_large_list(lists), steps.as_primitive_opt::<Int64Type>())
        && let (Some(first), Some(last)) = (
            first.as_primitive_opt::<Int64Type>(),
            last.as_primitive_opt::<Int64Type>(),
        )
    {
        let bounds = |(row, len): (usize, usize)| {
            let given = (first.value(row), last.value(row));
            match steps.value(row) {
                ..0 => backward_bounds(given, len as i64),
                _ => given,
            }
        };
        let rows = lists.offsets().lengths().enumerate();
        let (firsts, lasts): (Vec<_>, Vec<_>) = rows.map(bounds).unzip();
        let in_place_of = |given: &Int64Array, positions: Vec<i64>| {
            let positions = Int64Array::new(positions.into(), given.nulls().cloned());
            ColumnarValue::Array(Arc::new(positions))
        };
        args.args[1] = in_place_of(first, firsts);
        args.args[2] = in_place_of(last, lasts);
    }
    subscript(stock, args)
}
