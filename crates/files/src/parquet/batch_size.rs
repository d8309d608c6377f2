//! Chooses how many rows of a row group to decode at a time.
//!
//! The Parquet reader takes a row count, so the decoded size must be known beforehand. The footer's
//! sizes are enough for most columns. But a dictionary can turn a few stored bytes into gigabytes,
//! and long strings may be bunched in a few rows, so a large column of long strings is measured by
//! a pass of its own.

use std::sync::Arc;

use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::ByteArrayType;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::batch::{BATCH_BYTES, BATCH_ROWS, BatchLimit};
use crate::error::Fallible;
use crate::location::Cursor;
use crate::size::total;

/// A full batch of values up to this length is within the limit.
const SHORT_VALUE_BYTES: usize = BATCH_BYTES / BATCH_ROWS;
/// A chunk up to this size is not worth measuring: at worst it is decoded whole, and then cut.
const SMALL_CHUNK_BYTES: usize = 4 * BATCH_BYTES;
/// The row counts that are tried for measured chunks: 1, 2, 4 and so on, up to [`BATCH_ROWS`].
const POWERS: usize = BATCH_ROWS.ilog2() as usize + 1;

/// The rows in a batch of these column chunks, which have `rows` rows each.
pub(super) fn batch_rows<'a>(
    file: &Cursor,
    chunks: impl Iterator<Item = &'a ColumnChunkMetaData>,
    rows: usize,
) -> Fallible<usize> {
    let mut estimated_bytes = 0usize;
    let mut measured = Vec::new();
    for chunk in chunks {
        match estimate(file, chunk, rows)? {
            Some(bytes) => estimated_bytes = estimated_bytes.saturating_add(bytes),
            None => measured.push(largest_batches(file, chunk, rows)?),
        }
    }
    let row_bytes = estimated_bytes / rows.max(1);
    if measured.is_empty() {
        return Ok(BatchLimit::DEFAULT.for_rows_of(row_bytes).rows);
    }
    let fits = |&power: &usize| {
        let measured_bytes = total(measured.iter().map(|largest| largest[power]));
        measured_bytes.saturating_add(row_bytes.saturating_mul(1 << power)) <= BATCH_BYTES
    };
    Ok(1 << (0..POWERS).rfind(fits).unwrap_or(0))
}

/// About how large the chunk is when decoded, or `None` if it must be measured.
fn estimate(file: &Cursor, chunk: &ColumnChunkMetaData, rows: usize) -> Fallible<Option<usize>> {
    let values = to_size(chunk.num_values());
    let value_width = match chunk.column_type() {
        Type::BOOLEAN => 1,
        Type::INT32 | Type::FLOAT | Type::BYTE_ARRAY => 4,
        Type::INT64 | Type::INT96 | Type::DOUBLE => 8,
        Type::FIXED_LEN_BYTE_ARRAY => to_size(chunk.column_descr().type_length().into()),
    };
    let fixed_bytes = values.saturating_mul(value_width);
    if chunk.column_type() != Type::BYTE_ARRAY {
        return Ok(Some(fixed_bytes));
    }

    // Only recent writers record how long the strings are in all.
    let recorded_bytes = chunk.unencoded_byte_array_data_bytes().map(to_size);
    if let Some(bytes) = recorded_bytes.filter(|bytes| *bytes <= SMALL_CHUNK_BYTES) {
        return Ok(Some(bytes.saturating_add(fixed_bytes)));
    }
    let longest = longest_in_dictionary(file, chunk, rows)?;
    let page_bytes = to_size(chunk.uncompressed_size());
    let bytes = recorded_bytes.unwrap_or(page_bytes.max(longest.saturating_mul(values)));
    let has_long_values = longest.max(bytes / values.max(1)) > SHORT_VALUE_BYTES;
    if has_long_values && bytes > SMALL_CHUNK_BYTES {
        return Ok(None);
    }
    Ok(Some(bytes.saturating_add(fixed_bytes)))
}

/// The length of the longest string in the chunk's dictionary, or 0 if it has none.
fn longest_in_dictionary(
    file: &Cursor,
    chunk: &ColumnChunkMetaData,
    rows: usize,
) -> Fallible<usize> {
    let is_dictionary = |encoding| {
        matches!(
            encoding,
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY
        )
    };
    if !chunk.encodings().any(is_dictionary) {
        return Ok(0);
    }
    let Some(Page::DictionaryPage {
        buf, num_values, ..
    }) = pages(file, chunk, rows)?.get_next_page()?
    else {
        return Ok(0);
    };
    // Each string follows its length, which has four bytes.
    let mut rest = &buf[..];
    let mut longest = 0;
    for _ in 0..num_values {
        let (length, after) = rest
            .split_first_chunk()
            .ok_or("a dictionary lacks values")?;
        let length = u32::from_le_bytes(*length) as usize;
        rest = after
            .get(length..)
            .ok_or("a value runs past the end of its dictionary")?;
        longest = longest.max(length);
    }
    Ok(longest)
}

/// For each power of two, the bytes in the chunk's largest batch of that many rows.
///
/// The column reader's strings point into its pages, so this takes the memory of one page and the
/// dictionary.
fn largest_batches(
    file: &Cursor,
    chunk: &ColumnChunkMetaData,
    rows: usize,
) -> Fallible<[usize; POWERS]> {
    let pages = Box::new(pages(file, chunk, rows)?);
    let mut reader = ColumnReaderImpl::<ByteArrayType>::new(chunk.column_descr_ptr(), pages);
    let mut definition_levels = Vec::new();
    let mut repetition_levels = Vec::new();
    let mut strings = Vec::new();
    let mut current = [0; POWERS];
    let mut largest = [0; POWERS];
    for row in 0..rows {
        definition_levels.clear();
        repetition_levels.clear();
        strings.clear();
        let (_, _, levels) = reader.read_records(
            1,
            Some(&mut definition_levels),
            Some(&mut repetition_levels),
            &mut strings,
        )?;
        if levels == 0 {
            break;
        }
        let bytes = total(strings.iter().map(|string| string.len())) + levels * size_of::<i32>();
        // A lone huge row is over the limit in any batch, and must not make all the batches tiny.
        let bytes = bytes.min(BATCH_BYTES / 2);
        for power in 0..POWERS {
            let starts_batch = row.is_multiple_of(1 << power);
            current[power] = if starts_batch {
                bytes
            } else {
                current[power] + bytes
            };
            largest[power] = largest[power].max(current[power]);
        }
    }
    Ok(largest)
}

fn pages(
    file: &Cursor,
    chunk: &ColumnChunkMetaData,
    rows: usize,
) -> Fallible<SerializedPageReader<Cursor>> {
    Ok(SerializedPageReader::new(
        Arc::new(file.at(0)),
        chunk,
        rows,
        None,
    )?)
}

/// A damaged footer may have a negative size.
fn to_size(stated: i64) -> usize {
    usize::try_from(stated).unwrap_or(0)
}
