//! Rows on their way into a table.

mod fit;
mod held;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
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
    pub const BATCH_ROWS: usize = 65_536;

    pub fn new(
        schema: SchemaRef,
        batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'a,
    ) -> Self {
        Self {
            schema,
            rows: None,
            batches: Box::new(batches),
        }
    }

    /// The same rows in batches of `rows`. By default those of [`Self::BATCH_ROWS`], or shorter if they are wide.
    pub fn in_batches_of(self, rows: Option<usize>) -> Self {
        let (most_rows, most_bytes) = rows.map_or((Self::BATCH_ROWS, 16 << 20), |rows| {
            (rows.max(1), usize::MAX)
        });
        let (mut source, mut left_over) = (self.batches.fuse(), None);
        let mut next = move || {
            let (mut parts, mut rows, mut bytes) = (Vec::new(), 0, 0);
            while rows < most_rows && bytes < most_bytes {
                let Some(batch) = left_over
                    .take()
                    .map(Ok)
                    .or_else(|| source.next())
                    .transpose()?
                else {
                    break;
                };
                let part = batch.slice(0, batch.num_rows().min(most_rows - rows));
                let rest = batch.num_rows() - part.num_rows();
                left_over = (rest > 0).then(|| batch.slice(part.num_rows(), rest));
                (rows, bytes) = (rows + part.num_rows(), bytes + batch_bytes(&part));
                parts.push(part);
            }
            Ok(parts
                .first()
                .map(|first| concat_batches(first.schema_ref(), &parts))
                .transpose()?)
        };
        Self {
            batches: Box::new(std::iter::from_fn(move || next().transpose())),
            ..self
        }
    }
}

/// The bytes of a batch's own rows, which may be a slice of larger buffers.
pub(crate) fn batch_bytes(batch: &RecordBatch) -> usize {
    let bytes = |column: &arrow::array::ArrayRef| column.to_data().get_slice_memory_size();
    batch
        .columns()
        .iter()
        .map(|column| bytes(column).unwrap_or_else(|_| column.get_array_memory_size()))
        .sum()
}
