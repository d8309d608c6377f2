//! Rows on their way into a table.

mod fit;
mod held;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use pennon_format::Result;

pub(crate) use fit::Fit;
pub(crate) use held::Held;

pub type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + Send + 'a>;

/// Rows that can be read once.
pub struct Feed<'a> {
    pub schema: SchemaRef,
    /// How many there are, if that is known beforehand.
    pub rows: Option<u64>,
    pub batches: Batches<'a>,
}

impl<'a> Feed<'a> {
    pub fn new(schema: SchemaRef, batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'a) -> Self {
        Self { schema, rows: None, batches: Box::new(batches) }
    }
}

/// The bytes of a batch's own rows, which may be a slice of larger buffers.
pub(crate) fn batch_bytes(batch: &RecordBatch) -> usize {
    let bytes = |column: &arrow::array::ArrayRef| column.to_data().get_slice_memory_size();
    batch.columns().iter().map(|column| bytes(column).unwrap_or_else(|_| column.get_array_memory_size())).sum()
}
