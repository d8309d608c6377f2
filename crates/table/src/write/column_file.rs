//! A file with some columns for every stored row of a fragment.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use pennon_format::{
    BATCH, Error, Fragment, FragmentWriter, Manifest, NewColumns, Result, Staging, TableSchema,
    batch_bytes,
};
use pennon_scan::zones::Recorder;
use roaring::RoaringBitmap;

pub(super) const STEP_ROWS: usize = 8192;

/// How many rows like those of a batch make a batch of the usual size.
pub(super) fn step_for(batch: &RecordBatch) -> usize {
    let row_bytes = batch_bytes(batch) / batch.num_rows().max(1);
    (BATCH.most_bytes / row_bytes.max(1)).clamp(1, STEP_ROWS)
}

pub(super) struct ColumnFile<'a> {
    columns: &'a Arc<TableSchema>,
    staging: &'a Staging,
    writer: FragmentWriter,
    recorder: Recorder,
}

impl<'a> ColumnFile<'a> {
    pub(super) fn create(
        columns: &'a Arc<TableSchema>,
        manifest: &Manifest,
        staging: &'a Staging,
    ) -> Result<Self> {
        Ok(Self {
            columns,
            staging,
            writer: FragmentWriter::create(staging, columns, Some(manifest))?,
            recorder: Recorder::new(columns),
        })
    }

    pub(super) fn rows(&self) -> usize {
        self.writer.rows()
    }

    pub(super) fn write(&mut self, values: Vec<ArrayRef>) -> Result<()> {
        let batch = RecordBatch::try_new(self.columns.arrow.clone(), values)?;
        if self.writer.admit(&batch)? < batch.num_rows() {
            return Err(Error::unsupported(
                "a dictionary column has too many values for one file",
            ));
        }
        self.recorder.record(&batch)?;
        self.writer.write(&batch)
    }

    pub(super) fn finish(self, fragment: &Fragment, updated: RoaringBitmap) -> Result<NewColumns> {
        let file = self.writer.finish()?;
        self.recorder.store(self.staging, &file)?;
        Ok(NewColumns {
            fragment: fragment.id(),
            columns: self.columns.clone(),
            file,
            updated,
        })
    }
}
