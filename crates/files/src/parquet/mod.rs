//! Reading Parquet, a row group at a time.

mod batch_size;
mod footer;
mod foreign_field;
mod int96;
mod statistics;

use std::io::BufReader;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::batch::{BatchLimit, Batches, generate};
use crate::error::{Fallible, Result, guard};
use crate::input::with_wide_keys;
use crate::location::{Cursor, Location};
use crate::size::{min_value_bytes, total};
use crate::statistics::ColumnStatistics;

const DAMAGED: &str = "not a Parquet file, or truncated or damaged";

/// A parsed footer.
pub(crate) struct ParquetFile {
    /// Reads dictionaries with wide keys: a row group may have more values than the declared ones
    /// can number.
    footer: ArrowReaderMetadata,
    declared: SchemaRef,
}

impl ParquetFile {
    pub fn open(location: &Location) -> Result<Self> {
        let cursor = location.open()?;
        guard(&location.name, DAMAGED, || {
            let metadata = Arc::new(footer::read(&cursor)?);
            let mut footer =
                ArrowReaderMetadata::try_new(metadata.clone(), ArrowReaderOptions::new())?;
            let declared = int96::with_fitting_units(&footer, &cursor)?;
            let read_as = with_wide_keys(&declared);
            if read_as != *footer.schema() {
                footer = ArrowReaderMetadata::try_new(
                    metadata,
                    ArrowReaderOptions::new().with_schema(read_as),
                )?;
            }
            Ok(Self { footer, declared })
        })
    }

    pub fn schema(&self) -> SchemaRef {
        self.declared.clone()
    }

    pub fn row_group_rows(&self) -> impl Iterator<Item = u64> {
        let groups = self.footer.metadata().row_groups().iter();
        groups.map(|group| group.num_rows().unsigned_abs())
    }

    /// One entry for each row group. Damaged statistics are as good as none.
    pub fn statistics(&self, location: &Location, column: usize) -> Option<ColumnStatistics> {
        guard(&location.name, DAMAGED, || {
            statistics::read(&self.footer, column)
        })
        .ok()
        .flatten()
    }

    pub fn read(&self, location: &Location, group: usize, columns: &[usize]) -> Result<Batches> {
        let name = location.name.clone();
        let cursor = location.open()?;
        let mut remaining = self.footer.metadata().row_group(group).num_rows();
        let mut reader = guard(&name, DAMAGED, || {
            let mask = ProjectionMask::roots(self.footer.parquet_schema(), columns.iter().copied());
            let cursor = cursor.for_spans(self.chunks(group, &mask).map(span_of))?;
            let batch_rows = self.batch_rows(&cursor, group, columns, &mask)?;
            let builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(cursor, self.footer.clone());
            let builder = builder.with_row_groups(vec![group]).with_projection(mask);
            Ok(builder.with_batch_size(batch_rows).build()?)
        })?;
        Ok(generate(move || {
            guard(&name, DAMAGED, || {
                let batch = reader.next().transpose()?;
                remaining -= batch.as_ref().map_or(0, |batch| batch.num_rows() as i64);
                if remaining < 0 || (batch.is_none() && remaining > 0) {
                    return Err("a row group's pages disagree with its row count".into());
                }
                Ok(batch)
            })
        }))
    }

    fn chunks(
        &self,
        group: usize,
        mask: &ProjectionMask,
    ) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let group = self.footer.metadata().row_group(group);
        let leaves = (0..group.num_columns()).filter(|&leaf| mask.leaf_included(leaf));
        leaves.map(|leaf| group.column(leaf))
    }

    /// `mask` has the leaves of `columns`.
    fn batch_rows(
        &self,
        file: &Cursor,
        group: usize,
        columns: &[usize],
        mask: &ProjectionMask,
    ) -> Fallible<usize> {
        let chunks = self.chunks(group, mask);
        let group = self.footer.metadata().row_group(group);
        let rows = batch_size::batch_rows(file, chunks, group.num_rows().try_into()?)?;
        // Parquet stores nothing for a NULL vector, but Arrow keeps room for it.
        let fields = self.footer.schema().fields();
        let min_row_bytes = total(
            columns
                .iter()
                .map(|&column| min_value_bytes(fields[column].data_type())),
        );
        Ok(rows.min(BatchLimit::DEFAULT.for_rows_of(min_row_bytes).rows))
    }
}

fn span_of(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let (start, length) = chunk.byte_range();
    start..start.saturating_add(length)
}

impl Length for Cursor {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Cursor {
    type T = BufReader<Cursor>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        // Only page headers are read this way, and they are small.
        Ok(BufReader::with_capacity(1024, self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.range(start, length)?.into())
    }
}
