//! How many bytes rows take once they are decoded, which is what batches are sized by.

use arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait, RecordBatch};
use arrow::datatypes::DataType;

/// The decoded bytes per value, if the type has a fixed width. A dictionary's rows share their
/// values, so only its keys count.
pub fn fixed_width(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::Null => Some(0),
        DataType::Boolean => Some(1),
        DataType::FixedSizeBinary(width) => usize::try_from(*width).ok(),
        DataType::FixedSizeList(item, len) => {
            fixed_width(item.data_type())?.checked_mul(usize::try_from(*len).ok()?)
        }
        DataType::Struct(fields) => fields
            .iter()
            .map(|field| fixed_width(field.data_type()))
            .sum(),
        DataType::Dictionary(key, _) => key.primitive_width(),
        other => other.primitive_width(),
    }
}

/// The bytes of an array's own rows, which may be a slice of larger buffers.
pub fn decoded_bytes(array: &dyn Array) -> usize {
    if let Some(width) = fixed_width(array.data_type()) {
        return width * array.len();
    }
    let views = |views: &[u128]| {
        views
            .iter()
            .map(|&view| size_of::<u128>() + view as u32 as usize)
            .sum()
    };
    match array.data_type() {
        DataType::Utf8 => with_offsets(array.as_string::<i32>().offsets(), None),
        DataType::LargeUtf8 => with_offsets(array.as_string::<i64>().offsets(), None),
        DataType::Binary => with_offsets(array.as_binary::<i32>().offsets(), None),
        DataType::LargeBinary => with_offsets(array.as_binary::<i64>().offsets(), None),
        DataType::Utf8View => views(array.as_string_view().views()),
        DataType::BinaryView => views(array.as_binary_view().views()),
        DataType::List(_) => with_offsets(
            array.as_list::<i32>().offsets(),
            Some(array.as_list::<i32>().values()),
        ),
        DataType::LargeList(_) => with_offsets(
            array.as_list::<i64>().offsets(),
            Some(array.as_list::<i64>().values()),
        ),
        DataType::Map(..) => with_offsets(array.as_map().offsets(), Some(array.as_map().entries())),
        DataType::FixedSizeList(..) => decoded_bytes(array.as_fixed_size_list().values()),
        DataType::Struct(_) => total_bytes(array.as_struct().columns()),
        _ => array
            .to_data()
            .get_slice_memory_size()
            .unwrap_or_else(|_| array.get_array_memory_size()),
    }
}

/// The size of the offsets, plus that of the bytes or the `items` that they span.
fn with_offsets<O: OffsetSizeTrait>(offsets: &[O], items: Option<&dyn Array>) -> usize {
    let start = offsets[0].as_usize();
    let len = offsets[offsets.len() - 1].as_usize() - start;
    size_of_val(offsets) + items.map_or(len, |items| decoded_bytes(&items.slice(start, len)))
}

fn total_bytes(columns: &[ArrayRef]) -> usize {
    columns.iter().map(|column| decoded_bytes(column)).sum()
}

pub fn batch_bytes(batch: &RecordBatch) -> usize {
    total_bytes(batch.columns())
}

/// Roughly how many leading rows fit in `most_bytes`. At least one, unless the batch is empty.
pub fn rows_within(batch: &RecordBatch, most_bytes: usize) -> usize {
    let mut rows = batch.num_rows();
    let mut bytes = batch_bytes(batch);
    while rows > 1 && bytes > most_bytes {
        rows = (most_bytes / bytes.div_ceil(rows)).clamp(1, rows - rows.div_ceil(8));
        bytes = batch_bytes(&batch.slice(0, rows));
    }
    rows
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ListArray, StringArray};
    use arrow::datatypes::Int64Type;

    use super::*;

    #[test]
    fn a_slice_counts_only_its_own_rows() {
        let lists = ListArray::from_iter_primitive::<Int64Type, _, _>(
            (0..4).map(|len| Some(vec![Some(7); len * 10])),
        );
        assert_eq!(decoded_bytes(&lists.slice(1, 1)), 2 * 4 + 10 * 8);
    }

    #[test]
    fn large_first_rows_make_a_short_batch() {
        let texts = StringArray::from_iter_values(
            (0..1000).map(|row| "x".repeat(if row < 10 { 1000 } else { 1 })),
        );
        let batch = RecordBatch::try_from_iter([("text", Arc::new(texts) as _)]).unwrap();
        assert_eq!(
            [10, 4100, 1 << 20].map(|bytes| rows_within(&batch, bytes)),
            [1, 4, 1000]
        );
    }
}
