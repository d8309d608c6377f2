//! Chooses the unit of INT96 timestamps, which have both more years and more digits than 64 bits
//! hold.
//!
//! Nanoseconds end in 2262, and the reader wraps later times around. So a column is read in
//! microseconds, unless it has finer digits and all its times are within the range of nanoseconds.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::datatypes::{DataType, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::Type;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int96Type;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::batch::BATCH_ROWS;
use crate::error::Fallible;
use crate::location::Cursor;
use crate::unify::map_leaves;

pub(super) fn with_fitting_units(
    footer: &ArrowReaderMetadata,
    file: &Cursor,
) -> Fallible<SchemaRef> {
    let metadata = footer.metadata();
    let notes = || {
        metadata
            .file_metadata()
            .key_value_metadata()
            .into_iter()
            .flatten()
    };
    let leaves = footer.parquet_schema().columns();
    // Arrow's writers record the unit that the values had, which the reader then uses.
    if notes().any(|note| note.key == ARROW_SCHEMA_META_KEY)
        || leaves
            .iter()
            .all(|leaf| leaf.physical_type() != Type::INT96)
    {
        return Ok(footer.schema().clone());
    }
    // Spark has only microseconds, which spares its files a pass over the column.
    let is_from_spark = notes().any(|note| note.key.starts_with("org.apache.spark."));
    let mut takes_microseconds = Vec::with_capacity(leaves.len());
    for (index, leaf) in leaves.iter().enumerate() {
        let is_int96 = leaf.physical_type() == Type::INT96;
        takes_microseconds
            .push(is_int96 && (is_from_spark || !suits_nanoseconds(metadata, index, file)?));
    }
    let takes_microseconds = RefCell::new(takes_microseconds.into_iter());
    let replace = |leaf: &DataType| match (takes_microseconds.borrow_mut().next(), leaf) {
        (Some(true), DataType::Timestamp(_, zone)) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        _ => leaf.clone(),
    };
    let fields: Fields = footer
        .schema()
        .fields()
        .iter()
        .map(|field| map_leaves(field, &replace))
        .collect();
    Ok(Arc::new(Schema::new_with_metadata(
        fields,
        footer.schema().metadata().clone(),
    )))
}

fn suits_nanoseconds(metadata: &ParquetMetaData, leaf: usize, file: &Cursor) -> Fallible<bool> {
    let mut has_finer_digits = false;
    for group in metadata.row_groups() {
        let chunk = group.column(leaf);
        let pages = SerializedPageReader::new(
            Arc::new(file.for_spans([super::span_of(chunk)])?),
            chunk,
            group.num_rows().try_into()?,
            None,
        )?;
        let mut reader =
            ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), Box::new(pages));
        loop {
            let mut times = Vec::new();
            let (.., levels) = reader.read_records(
                BATCH_ROWS,
                Some(&mut Vec::new()),
                Some(&mut Vec::new()),
                &mut times,
            )?;
            if levels == 0 {
                break;
            }
            if times
                .iter()
                .any(|time| time.to_nanos().div_euclid(1000) != time.to_micros())
            {
                return Ok(false);
            }
            has_finer_digits |= times.iter().any(|time| time.to_nanos() % 1000 != 0);
        }
    }
    Ok(has_finer_digits)
}
