//! The files that list a fragment's deleted rows.

use std::sync::{Arc, LazyLock};

use arrow::array::AsArray;
use arrow::datatypes::UInt32Type;
use arrow::error::ArrowError;
use lance_table::format::{DeletionFile, DeletionFileType};
use roaring::RoaringBitmap;

use crate::error::parse;
use crate::{Cache, Error, Result, Store};

static DELETIONS: LazyLock<Cache<String, Arc<RoaringBitmap>>> = LazyLock::new(|| Cache::new(64));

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
    let loaded = DELETIONS.get_or_load(&name, || {
        let bytes = store.read(&path)?;
        let deleted = match file.file_type {
            DeletionFileType::Bitmap => parse(|| RoaringBitmap::deserialize_from(&bytes[..]))?,
            DeletionFileType::Array => parse(|| read_array(&bytes))?,
        };
        let weight = deleted.serialized_size();
        Ok((Arc::new(deleted), weight))
    });
    let checked = loaded.and_then(|deleted| {
        let count_agrees = file
            .num_deleted_rows
            .is_none_or(|count| count as u64 == deleted.len());
        let agrees = count_agrees && deleted.max().is_none_or(|last| last < rows);
        if agrees {
            Ok(deleted)
        } else {
            Err(Error::damaged(
                "its rows are not those that the manifest describes",
            ))
        }
    });
    checked.map_err(|error| error.in_file(&name))
}

fn read_array(bytes: &[u8]) -> std::result::Result<RoaringBitmap, ArrowError> {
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

/// Describes a new file for the rows, and gives its bytes.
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
