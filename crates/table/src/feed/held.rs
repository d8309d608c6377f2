//! Rows that can be read many times: in memory while they are few, and then in temporary files.

use arrow::array::RecordBatch;
use pennon_format::{BATCH, Result, batch_bytes, rows_within, spill};

/// Bounds what one step of a merge gathers from a batch.
const BATCH_ROWS: usize = 32_768;

/// A buffer of batches. Whenever those in the heap exceed `most_heap_bytes`, they spill to a mapped
/// temporary file.
pub struct Held {
    batches: Vec<RecordBatch>,
    /// How many of the first batches are in files.
    spilled: usize,
    heap_bytes: usize,
    most_heap_bytes: usize,
    pub(crate) rows: u64,
}

impl Held {
    pub fn new(most_heap_bytes: usize) -> Self {
        Self {
            batches: Vec::new(),
            spilled: 0,
            heap_bytes: 0,
            most_heap_bytes,
            rows: 0,
        }
    }

    pub(crate) fn of(
        mut batches: impl Iterator<Item = Result<RecordBatch>>,
        most_heap_bytes: usize,
    ) -> Result<Self> {
        let mut held = Self::new(most_heap_bytes);
        batches.try_for_each(|batch| held.push(batch?))?;
        // Once some rows have spilled, spill the rest too, to free the heap for the caller.
        if held.spilled > 0 {
            held.spill()?;
        }
        Ok(held)
    }

    pub fn push(&mut self, mut batch: RecordBatch) -> Result<()> {
        self.rows += batch.num_rows() as u64;
        self.heap_bytes += batch_bytes(&batch);
        while batch.num_rows() > 0 {
            let rows = rows_within(
                &batch.slice(0, BATCH_ROWS.min(batch.num_rows())),
                BATCH.most_bytes,
            );
            self.batches.push(batch.slice(0, rows));
            batch = batch.slice(rows, batch.num_rows() - rows);
        }
        if self.heap_bytes > self.most_heap_bytes {
            self.spill()
        } else {
            Ok(())
        }
    }

    /// Moves the batches that are in the heap to a file.
    fn spill(&mut self) -> Result<()> {
        let mapped = spill(&self.batches[self.spilled..])?;
        self.batches.splice(self.spilled.., mapped);
        self.spilled = self.batches.len();
        self.heap_bytes = 0;
        Ok(())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = RecordBatch> + Send {
        self.batches.iter().cloned()
    }

    pub fn into_batches(self) -> Vec<RecordBatch> {
        self.batches
    }
}
