//! Reads a Parquet footer, and corrects the known mistakes of some writers.

use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader,
};

use super::foreign_field;
use crate::error::Fallible;
use crate::location::Cursor;

/// No page starts inside the mark `PAR1`.
const FIRST_PAGE: i64 = 4;
const LONGEST_DICTIONARY_HEADER: u64 = 100;
/// The end of a remote file is fetched in one request, which most footers fit in.
const USUAL_FOOTER_BYTES: u64 = 64 << 10;

pub(super) fn read(file: &Cursor) -> Fallible<ParquetMetaData> {
    let end = file.size.saturating_sub(USUAL_FOOTER_BYTES)..file.size;
    let file = file.for_spans([end])?;
    let tail_start = file.size.saturating_sub(FOOTER_SIZE as u64);
    let tail = FooterTail::try_from(&file.range(tail_start, FOOTER_SIZE)?[..])?;
    if tail.is_encrypted_footer() {
        return Err("it is encrypted".into());
    }
    let footer_start = tail_start
        .checked_sub(tail.metadata_length() as u64)
        .ok_or("its footer is too long")?;
    let metadata = decode(&file.range(footer_start, tail.metadata_length())?)?;
    let stated = metadata.file_metadata().clone();
    let mut groups = metadata.into_builder().take_row_groups();

    let mut rows = 0i64;
    for group in &groups {
        // Row counts are answered from the footer alone, so they get this much of a check.
        if group.num_rows() < 0
            || group
                .columns()
                .iter()
                .any(|chunk| chunk.num_values() < group.num_rows())
        {
            return Err("a row group has more rows than values".into());
        }
        rows = rows
            .checked_add(group.num_rows())
            .ok_or("it has too many rows")?;
    }
    let mut chunks: Vec<_> = groups
        .iter_mut()
        .flat_map(|group| group.columns_mut())
        .collect();
    for chunk in &mut chunks {
        // Some writers say 0 for a column that has no dictionary.
        if chunk
            .dictionary_page_offset()
            .is_some_and(|offset| offset < FIRST_PAGE)
        {
            **chunk = chunk
                .clone()
                .into_builder()
                .set_dictionary_page_offset(None)
                .build()?;
        }
    }
    if stated.created_by().is_some_and(omits_dictionary_headers) {
        extend_to_neighbours(chunks, footer_start)?;
    }
    // Some writers leave the file's own count at 0.
    let corrected = FileMetaData::new(
        stated.version(),
        rows,
        stated.created_by().map(str::to_owned),
        stated.key_value_metadata().cloned(),
        stated.schema_descr_ptr(),
        stated.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(corrected, groups))
}

fn decode(footer: &[u8]) -> Fallible<ParquetMetaData> {
    ParquetMetaDataReader::decode_metadata(footer).or_else(|error| {
        let repaired = foreign_field::remove(footer).map_err(|_| error)?;
        Ok(ParquetMetaDataReader::decode_metadata(&repaired)?)
    })
}

/// Before 1.2.9, parquet-mr left the header of a dictionary page out of its column chunk's size.
fn omits_dictionary_headers(created_by: &str) -> bool {
    let Some(version) = created_by.strip_prefix("parquet-mr") else {
        return false;
    };
    let numbers = version
        .trim_start_matches(" version ")
        .split(['.', ' ', '-']);
    numbers
        .map_while(|number| number.parse().ok())
        .collect::<Vec<u32>>()
        < vec![1, 2, 9]
}

/// Lengthens each chunk up to the start of the next, if the gap is small enough to be an uncounted
/// header.
fn extend_to_neighbours(
    mut chunks: Vec<&mut ColumnChunkMetaData>,
    footer_start: u64,
) -> Fallible<()> {
    chunks.sort_by_key(|chunk| chunk.byte_range());
    let mut next_start = footer_start;
    for chunk in chunks.into_iter().rev() {
        let (start, length) = chunk.byte_range();
        let gap = next_start.saturating_sub(start + length);
        if gap <= LONGEST_DICTIONARY_HEADER {
            *chunk = chunk
                .clone()
                .into_builder()
                .set_total_compressed_size((length + gap).try_into()?)
                .build()?;
        }
        next_start = start;
    }
    Ok(())
}
