//! Assembling record batches, and cutting them to size.

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;

use crate::error::Result;
use crate::size::decoded_bytes;

/// Batches in order. Nothing follows an error.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(crate) const BATCH_ROWS: usize = 8192;
pub(crate) const BATCH_BYTES: usize = 16 << 20;
/// Bounds even a batch whose row count the caller chose, since Arrow's string offsets have 32 bits.
const CHOSEN_BATCH_BYTES: usize = 1 << 30;

/// The most that a batch may hold. One row is always allowed, however large.
#[derive(Clone, Copy)]
pub(crate) struct BatchLimit {
    pub rows: usize,
    /// Decoded bytes, as [`decoded_bytes`] counts them.
    pub bytes: usize,
}

impl BatchLimit {
    pub const DEFAULT: Self = Self {
        rows: BATCH_ROWS,
        bytes: BATCH_BYTES,
    };

    /// For a row count that the caller chose. Such a batch is written whole or not at all, so wide
    /// rows don't cut it.
    pub fn chosen(rows: usize) -> Self {
        Self {
            rows: rows.max(1),
            bytes: CHOSEN_BATCH_BYTES,
        }
    }

    /// The same limit, with no more rows than fit if each takes `row_bytes`.
    pub fn for_rows_of(self, row_bytes: usize) -> Self {
        let rows = self.bytes / row_bytes.max(1);
        Self {
            rows: rows.min(self.rows).max(1),
            ..self
        }
    }

    /// How many of the batch's first rows are within the limit, which may be none.
    pub fn rows_that_fit(self, batch: &RecordBatch) -> usize {
        let rows = batch.num_rows().min(self.rows);
        // Readers aim at the limit by an estimate. A near miss is not worth a second, tiny batch.
        if decoded_bytes(batch, 0..rows) <= self.bytes + self.bytes / 8 {
            return rows;
        }
        let mut fitting = 0;
        let mut too_many = rows;
        while too_many - fitting > 1 {
            let middle = fitting.midpoint(too_many);
            if decoded_bytes(batch, 0..middle) <= self.bytes {
                fitting = middle;
            } else {
                too_many = middle;
            }
        }
        fitting
    }
}

/// The same rows, with each batch that is over the limit cut into slices.
pub(crate) fn cut(mut batches: Batches, limit: BatchLimit) -> Batches {
    let mut rest = None;
    generate(move || {
        let Some(batch) = rest.take().map(Ok).or_else(|| batches.next()).transpose()? else {
            return Ok(None);
        };
        let rows = limit.rows_that_fit(&batch).max(1);
        if rows >= batch.num_rows() {
            return Ok(Some(batch));
        }
        rest = Some(batch.slice(rows, batch.num_rows() - rows));
        Ok(Some(batch.slice(0, rows)))
    })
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
