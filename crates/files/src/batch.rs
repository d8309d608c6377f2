//! Sizing and assembling record batches.

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Fields, SchemaRef};
use arrow::error::ArrowError;

use crate::error::Result;

/// Batches in order. Nothing follows an error.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(crate) const BATCH_ROWS: usize = 8192;
pub(crate) const BATCH_BYTES: usize = 32 << 20;

/// How many rows of this size make a batch.
pub(crate) fn rows_per_batch(row_bytes: usize) -> usize {
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS)
}

/// The values that a row of these fields has room for, even when it is all NULL.
pub(crate) fn slots(fields: &Fields) -> usize {
    let each = fields.iter().map(|field| slots_of(field.data_type()));
    each.fold(0, usize::saturating_add)
}

pub(crate) fn slots_of(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => slots(fields),
        DataType::FixedSizeList(item, size) => {
            slots_of(item.data_type()).saturating_mul(size.unsigned_abs() as usize)
        }
        _ => 1,
    }
}

/// A batch that keeps its row count even with no columns.
pub(crate) fn assemble(
    schema: SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> std::result::Result<RecordBatch, ArrowError> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema, columns, &options)
}

/// Calls `next` until it gives `None` or fails.
pub(crate) fn generate(
    mut next: impl FnMut() -> Result<Option<RecordBatch>> + Send + 'static,
) -> Batches {
    let mut ended = false;
    Box::new(std::iter::from_fn(move || {
        let item = if ended { None } else { next().transpose() };
        ended = !matches!(item, Some(Ok(_)));
        item
    }))
}
