//! The files that list a fragment's deleted rows.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::UInt32Type;
use arrow::error::ArrowError;
use arrow::ipc::reader::read_footer_length;
use arrow::ipc::{root_as_footer, root_as_message};
use lance_table::format::{DeletionFile, DeletionFileType};
use roaring::RoaringBitmap;

use crate::error::parse;
use crate::{CacheKey, Error, Result, Store};

/// A deletion file's whole path.
#[derive(Hash, PartialEq, Eq)]
struct DeletionsKey(String);

impl CacheKey for DeletionsKey {
    type Value = Arc<RoaringBitmap>;
}

pub(crate) fn path(fragment: u64, file: &DeletionFile) -> String {
    format!(
        "_deletions/{fragment}-{}-{}.{}",
        file.read_version,
        file.id,
        file.file_type.suffix()
    )
}

pub(crate) fn read(
    store: &Store,
    fragment: u64,
    file: &DeletionFile,
    rows: u32,
) -> Result<Arc<RoaringBitmap>> {
    let path = path(fragment, file);
    let name = store.locate(&path);
    let loaded = store.cache().get_or_load(DeletionsKey(name.clone()), || {
        let deleted = load(store, &path, file, rows)?;
        let weight = deleted.serialized_size();
        Ok((Arc::new(deleted), weight))
    });
    loaded
        .and_then(|deleted| compare(&deleted, file, rows).map(|()| deleted))
        .map_err(|error| error.in_file(&name))
}

/// Validates the file as [`read`] does, but bypasses the cache.
pub(crate) fn check(store: &Store, fragment: u64, file: &DeletionFile, rows: u32) -> Result<()> {
    let path = path(fragment, file);
    let checked = load(store, &path, file, rows).and_then(|deleted| compare(&deleted, file, rows));
    checked.map_err(|error| error.in_file(&store.locate(&path)))
}

fn load(store: &Store, path: &str, file: &DeletionFile, rows: u32) -> Result<RoaringBitmap> {
    let bytes = store.read(path)?;
    match file.file_type {
        DeletionFileType::Bitmap => parse(|| RoaringBitmap::deserialize_from(&bytes[..])),
        DeletionFileType::Array => parse(|| read_array(&bytes, rows)),
    }
}

/// Checks the deleted rows against the manifest's count of them, and the fragment's `rows`.
fn compare(deleted: &RoaringBitmap, file: &DeletionFile, rows: u32) -> Result<()> {
    let count_agrees = file
        .num_deleted_rows
        .is_none_or(|count| count as u64 == deleted.len());
    let agrees = count_agrees && deleted.max().is_none_or(|last| last < rows);
    if agrees {
        Ok(())
    } else {
        Err(Error::damaged(
            "its rows are not those that the manifest describes",
        ))
    }
}

/// Arrow's reader allocates whatever lengths a file claims, so they are compared with the
/// fragment's `rows` first.
fn check_lengths(bytes: &[u8], rows: u32) -> Option<()> {
    /// 4 bytes for a row's number, rounded up to allow for the validity bitmap.
    const MOST_BYTES_PER_ROW: i64 = 5;
    const PADDING: i64 = 1024;
    let part = |start: i64, len: i64| {
        bytes
            .get(usize::try_from(start).ok()?..)?
            .get(..usize::try_from(len).ok()?)
    };
    let (body, trailer) = bytes.split_last_chunk()?;
    let footer_start = body.len().checked_sub(read_footer_length(*trailer).ok()?)?;
    let footer = root_as_footer(&body[footer_start..]).ok()?;
    footer
        .dictionaries()
        .is_none_or(|blocks| blocks.is_empty())
        .then_some(())?;
    for block in footer.recordBatches()? {
        let header = part(block.offset(), block.metaDataLength().into())?;
        let body_start = block.offset() + i64::from(block.metaDataLength());
        part(body_start, block.bodyLength())?;
        // The message follows a continuation mark and its own length.
        let batch = root_as_message(header.get(8..)?)
            .ok()?
            .header_as_record_batch()?;
        let compressed = batch
            .compression()
            .and(batch.buffers())
            .into_iter()
            .flatten();
        for buffer in compressed.filter(|buffer| buffer.length() > 0) {
            let inflated = i64::from_le_bytes(
                *part(body_start.checked_add(buffer.offset())?, 8)?.first_chunk()?,
            );
            (inflated <= i64::from(rows) * MOST_BYTES_PER_ROW + PADDING).then_some(())?;
        }
    }
    Some(())
}

fn read_array(bytes: &[u8], rows: u32) -> std::result::Result<RoaringBitmap, ArrowError> {
    check_lengths(bytes, rows)
        .ok_or_else(|| ArrowError::IpcError("its lengths don't fit its fragment".into()))?;
    let mut deleted = RoaringBitmap::new();
    for batch in arrow::ipc::reader::FileReader::try_new(std::io::Cursor::new(bytes), None)? {
        let batch = batch?;
        let rows = batch
            .columns()
            .first()
            .and_then(|column| column.as_primitive_opt::<UInt32Type>());
        deleted.extend(
            rows.ok_or_else(|| ArrowError::SchemaError("it has no column of rows".into()))?
                .values(),
        );
    }
    Ok(deleted)
}

/// Serializes the deleted rows. Returns the manifest's entry for a new deletion file, and the
/// file's bytes.
pub(crate) fn encode(
    deleted: &RoaringBitmap,
    read_version: u64,
) -> Result<(DeletionFile, Vec<u8>)> {
    let mut bytes = Vec::with_capacity(deleted.serialized_size());
    deleted
        .serialize_into(&mut bytes)
        .map_err(Error::internal)?;
    let num_deleted_rows = Some(deleted.len() as usize);
    Ok((
        DeletionFile {
            read_version,
            id: rand::random(),
            file_type: DeletionFileType::Bitmap,
            num_deleted_rows,
            base_id: None,
        },
        bytes,
    ))
}
