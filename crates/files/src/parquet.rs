//! Reading Parquet, a row group at a time.

use std::io::BufReader;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::file::reader::{ChunkReader, Length};

use crate::batch::{Batches, generate, rows_per_batch, slots_of};
use crate::error::{Result, guard};
use crate::location::{Cursor, Location};

const DAMAGED: &str = "not a Parquet file, or truncated or damaged";

/// A parsed footer.
pub(crate) struct ParquetFile(ArrowReaderMetadata);

impl ParquetFile {
    pub fn open(location: &Location) -> Result<Self> {
        let cursor = location.open()?;
        guard(&location.name, DAMAGED, || {
            let footer = ArrowReaderMetadata::load(&cursor, ArrowReaderOptions::new())?;
            // Row counts are answered from the footer alone, so they get this much of a check.
            for group in footer.metadata().row_groups() {
                let rows = group.num_rows();
                if rows < 0
                    || group
                        .columns()
                        .iter()
                        .any(|chunk| chunk.num_values() < rows)
                {
                    return Err("a row group has more rows than values".into());
                }
            }
            Ok(Self(footer))
        })
    }

    pub fn schema(&self) -> SchemaRef {
        self.0.schema().clone()
    }

    pub fn row_group_sizes(&self) -> impl Iterator<Item = u64> {
        let groups = self.0.metadata().row_groups().iter();
        groups.map(|group| group.num_rows().unsigned_abs())
    }

    pub fn read(&self, location: &Location, group: usize, columns: &[usize]) -> Result<Batches> {
        let (name, cursor) = (location.name.clone(), location.open()?);
        let mut remaining = self.0.metadata().row_group(group).num_rows();
        let mut reader = guard(&name, DAMAGED, || {
            let mask = ProjectionMask::roots(self.0.parquet_schema(), columns.iter().copied());
            let batch_rows = rows_per_batch(self.row_bytes(group, columns, &mask));
            let builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(cursor, self.0.clone());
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

    /// The size of a decoded row, roughly. Encoded sizes understate dictionary-encoded columns.
    fn row_bytes(&self, group: usize, columns: &[usize], mask: &ProjectionMask) -> usize {
        let group = self.0.metadata().row_group(group);
        let chunks = group.columns().iter().enumerate();
        let stored = chunks
            .filter(|(leaf, _)| mask.leaf_included(*leaf))
            .map(|(_, chunk)| {
                let unencoded = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
                let values = chunk.num_values().saturating_mul(4);
                chunk.uncompressed_size().max(unencoded).max(values)
            });
        let stored = stored.fold(0, i64::saturating_add) / group.num_rows().max(1);
        let fields = self.0.schema().fields();
        let slots: usize = columns
            .iter()
            .map(|&i| slots_of(fields[i].data_type()))
            .sum();
        usize::try_from(stored).unwrap_or(0).max(slots * 4)
    }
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
