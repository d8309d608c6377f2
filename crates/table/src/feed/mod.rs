//! Rows on their way into a table.

mod extra;
mod fit;
mod held;
mod members;
mod patch;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use pennon_format::{BATCH, Result, batch_bytes, normalize, rows_within};

pub use extra::Extra;
pub(crate) use fit::{Fit, convert, require_values};
pub use held::Held;
pub(crate) use members::addable;
pub use members::loosened;
pub use patch::MARKS;
pub(crate) use patch::Patches;

pub type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + Send + 'a>;

/// Rows that can be read once.
pub struct Feed<'a> {
    /// The columns that a new table gets. The batches may have wider dictionary keys.
    pub schema: SchemaRef,
    /// The number of rows, if it is known beforehand.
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

    /// Cuts the rows into batches of `rows`. With `None`, a batch has [`Self::BATCH_ROWS`] rows, or
    /// fewer if they are wide.
    pub fn in_batches_of(self, rows: Option<usize>) -> Self {
        let (most_rows, most_bytes) = rows.map_or((Self::BATCH_ROWS, BATCH.most_bytes), |rows| {
            (rows.max(1), usize::MAX)
        });
        let mut source = self.batches.map(|batch| normalize(batch?)).fuse();
        let mut left_over = None;
        let mut next = move || {
            let mut parts = Vec::new();
            let mut rows = 0;
            let mut bytes = 0;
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
                let part = part.slice(0, rows_within(&part, most_bytes));
                let rest = batch.num_rows() - part.num_rows();
                left_over = (rest > 0).then(|| batch.slice(part.num_rows(), rest));
                rows += part.num_rows();
                bytes += batch_bytes(&part);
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
