//! How much memory rows take once they are decoded.

use std::ops::Range;

use arrow::array::{
    Array, ArrowPrimitiveType, AsArray, GenericListArray, GenericListViewArray, OffsetSizeTrait,
    PrimitiveArray, RecordBatch, downcast_dictionary_array, downcast_run_array,
};
use arrow::datatypes::{ArrowNativeType, DataType, Fields};

/// A dictionary whose values are all this short is sized without a look at its keys.
const SHORT_VALUE_BYTES: usize = 64;

/// The bytes of some rows. A value that rows share, as in a dictionary, counts once for each of
/// them, because a later cast or copy may repeat it.
pub(crate) fn decoded_bytes(batch: &RecordBatch, rows: Range<usize>) -> usize {
    total(
        batch
            .columns()
            .iter()
            .map(|column| array_bytes(column, rows.clone())),
    )
}

/// The bytes that a row of these fields takes even when it is all NULL.
pub(crate) fn min_row_bytes(fields: &Fields) -> usize {
    total(
        fields
            .iter()
            .map(|field| min_value_bytes(field.data_type())),
    )
}

pub(crate) fn min_value_bytes(data_type: &DataType) -> usize {
    match data_type {
        DataType::Null => 0,
        DataType::Boolean => 1,
        DataType::Struct(fields) => min_row_bytes(fields),
        DataType::FixedSizeBinary(size) => size.unsigned_abs() as usize,
        DataType::FixedSizeList(item, size) => {
            min_value_bytes(item.data_type()).saturating_mul(size.unsigned_abs() as usize)
        }
        DataType::Utf8View | DataType::BinaryView => size_of::<u128>(),
        DataType::LargeUtf8 | DataType::LargeBinary | DataType::LargeList(_) => size_of::<i64>(),
        // Any other type that is not primitive has an offset or a key for each value.
        other => other.primitive_width().unwrap_or(size_of::<i32>()),
    }
}

/// The leaf values that a row of these fields has room for, even when it is all NULL.
pub(crate) fn row_slots(fields: &Fields) -> usize {
    total(fields.iter().map(|field| value_slots(field.data_type())))
}

pub(crate) fn value_slots(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => row_slots(fields),
        DataType::FixedSizeList(item, size) => {
            value_slots(item.data_type()).saturating_mul(size.unsigned_abs() as usize)
        }
        _ => 1,
    }
}

/// A sum that can't overflow, whatever sizes a damaged file claims.
pub(crate) fn total(sizes: impl Iterator<Item = usize>) -> usize {
    sizes.fold(0, usize::saturating_add)
}

fn array_bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    use DataType::*;
    if rows.is_empty() {
        return 0;
    }
    let fixed_bytes = min_value_bytes(array.data_type()).saturating_mul(rows.len());
    let variable_bytes = match array.data_type() {
        Struct(_) => {
            let members = array.as_struct().columns().iter();
            return total(members.map(|member| array_bytes(member, rows.clone())));
        }
        FixedSizeList(_, size) => {
            let size = size.unsigned_abs() as usize;
            return array_bytes(
                array.as_fixed_size_list().values(),
                rows.start * size..rows.end * size,
            );
        }
        Utf8 => between(array.as_string::<i32>().value_offsets(), rows).len(),
        LargeUtf8 => between(array.as_string::<i64>().value_offsets(), rows).len(),
        Binary => between(array.as_binary::<i32>().value_offsets(), rows).len(),
        LargeBinary => between(array.as_binary::<i64>().value_offsets(), rows).len(),
        Utf8View => view_bytes(&array.as_string_view().views()[rows]),
        BinaryView => view_bytes(&array.as_binary_view().views()[rows]),
        List(_) => list_bytes(array.as_list::<i32>(), rows),
        LargeList(_) => list_bytes(array.as_list::<i64>(), rows),
        ListView(_) => list_view_bytes(array.as_list_view::<i32>(), rows),
        LargeListView(_) => list_view_bytes(array.as_list_view::<i64>(), rows),
        Map(..) => {
            let map = array.as_map();
            array_bytes(map.entries(), between(map.value_offsets(), rows))
        }
        Dictionary(..) => downcast_dictionary_array! {
            array => dictionary_bytes(array.keys(), array.values(), rows),
            _ => 0
        },
        RunEndEncoded(..) => downcast_run_array! {
            array => total(rows.map(|row| value_bytes(array.values(), array.get_physical_index(row)))),
            _ => 0
        },
        Union(..) => {
            let union = array.as_union();
            total(
                rows.map(|row| {
                    value_bytes(union.child(union.type_id(row)), union.value_offset(row))
                }),
            )
        }
        _ => 0,
    };
    fixed_bytes.saturating_add(variable_bytes)
}

/// An index past the end, as the key under a NULL may be, has no bytes.
pub(crate) fn value_bytes(array: &dyn Array, index: usize) -> usize {
    if index < array.len() {
        array_bytes(array, index..index + 1)
    } else {
        0
    }
}

/// The bytes or items that belong to some rows.
fn between<O: OffsetSizeTrait>(offsets: &[O], rows: Range<usize>) -> Range<usize> {
    offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
}

/// The low 32 bits of a view are its value's length.
fn view_bytes(views: &[u128]) -> usize {
    total(views.iter().map(|view| *view as u32 as usize))
}

fn list_bytes<O: OffsetSizeTrait>(lists: &GenericListArray<O>, rows: Range<usize>) -> usize {
    array_bytes(lists.values(), between(lists.value_offsets(), rows))
}

fn list_view_bytes<O: OffsetSizeTrait>(
    lists: &GenericListViewArray<O>,
    rows: Range<usize>,
) -> usize {
    total(rows.map(|row| {
        let start = lists.value_offset(row).as_usize();
        array_bytes(
            lists.values(),
            start..start + lists.value_size(row).as_usize(),
        )
    }))
}

fn dictionary_bytes<K: ArrowPrimitiveType>(
    keys: &PrimitiveArray<K>,
    values: &dyn Array,
    rows: Range<usize>,
) -> usize {
    if values.len() < rows.len() {
        let longest = (0..values.len())
            .map(|index| value_bytes(values, index))
            .max()
            .unwrap_or(0);
        if longest <= SHORT_VALUE_BYTES {
            return longest * rows.len();
        }
    }
    let valid_rows = rows.filter(|&row| keys.is_valid(row));
    total(valid_rows.map(|row| value_bytes(values, keys.value(row).as_usize())))
}
