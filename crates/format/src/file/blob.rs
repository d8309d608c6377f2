//! Blobs of file version 2.2, which readers see as their bytes.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, LargeBinaryBuilder, RecordBatch, StructArray, UInt8Array,
    new_null_array,
};
use arrow::datatypes::{
    Field as ArrowField, Schema as ArrowSchema, UInt8Type, UInt32Type, UInt64Type,
};
use lance_core::datatypes::{BLOB_V2_PREPARED_FIELDS, BLOB_V2_PREPARED_TYPE, Field};

use super::DataFile;
use crate::nested::masked;
use crate::{Error, Result, Usage};

// Values of a descriptor's `kind` field, which says where the blob's bytes are stored.
const IN_DATA_FILE: u8 = 0;
const IN_SHARED_FILE: u8 = 1;
const IN_OWN_FILE: u8 = 2;

pub(super) fn load(file: &DataFile, descriptors: &ArrayRef, usage: &mut Usage) -> Result<ArrayRef> {
    let fields = || {
        let field = |name| descriptors.as_struct_opt()?.column_by_name(name);
        Some((
            field("kind")?.as_primitive_opt::<UInt8Type>()?,
            field("position")?.as_primitive_opt::<UInt64Type>()?,
            field("size")?.as_primitive_opt::<UInt64Type>()?,
            field("blob_id")?.as_primitive_opt::<UInt32Type>()?,
        ))
    };
    let (kinds, positions, sizes, ids) =
        fields().ok_or_else(|| Error::damaged("blob descriptors are malformed"))?;
    let mut blobs = LargeBinaryBuilder::new();
    for row in 0..descriptors.len() {
        if descriptors.is_null(row) || kinds.is_null(row) {
            blobs.append_null();
            continue;
        }
        let range = positions.value(row)..positions.value(row).saturating_add(sizes.value(row));
        let bytes = match kinds.value(row) {
            IN_DATA_FILE => file.contents.read(range)?,
            IN_SHARED_FILE | IN_OWN_FILE => {
                let path = format!(
                    "{}/{:032b}.blob",
                    file.path.trim_end_matches(".lance"),
                    ids.value(row).reverse_bits()
                );
                file.store
                    .contents(&path, file.store.stamp(&path, None)?.size)?
                    .read(range)?
            }
            _ => {
                return Err(Error::unsupported(format!(
                    "{} refers to external blobs, which Pennon does not follow",
                    file.name
                )));
            }
        };
        usage.bytes_read += bytes.len() as u64;
        blobs.append_value(bytes);
    }
    Ok(Arc::new(blobs.finish()))
}

/// A field as Lance's encoder and its log take it.
pub(crate) fn prepared_field(field: &Field) -> ArrowField {
    let arrow = ArrowField::from(field);
    if field.is_blob_v2() {
        arrow.with_data_type(BLOB_V2_PREPARED_TYPE.clone())
    } else {
        arrow
    }
}

/// Bytes as blobs that are to lie in the data file itself.
pub(crate) fn prepare(bytes: &ArrayRef) -> Result<ArrayRef> {
    let part = |field: &Arc<ArrowField>| match field.name().as_str() {
        "kind" => Arc::new(UInt8Array::from_value(IN_DATA_FILE, bytes.len())),
        "data" => bytes.clone(),
        _ => new_null_array(field.data_type(), bytes.len()),
    };
    let parts = BLOB_V2_PREPARED_FIELDS.iter().map(part).collect();
    let fields = BLOB_V2_PREPARED_FIELDS.clone();
    Ok(Arc::new(StructArray::try_new(
        fields,
        parts,
        bytes.nulls().cloned(),
    )?))
}

/// Prepares each column of blobs. The batch has a column for each of the `fields`.
pub(crate) fn prepare_all(fields: &[Field], batch: RecordBatch) -> Result<RecordBatch> {
    if !fields.iter().any(Field::is_blob_v2) {
        return Ok(batch);
    }
    let (schema, mut columns, _) = batch.into_parts();
    let mut prepared = schema.fields().to_vec();
    for (place, field) in fields
        .iter()
        .enumerate()
        .filter(|(_, field)| field.is_blob_v2())
    {
        columns[place] = prepare(&columns[place])?;
        prepared[place] = Arc::new(prepared_field(field));
    }
    let schema = ArrowSchema::new_with_metadata(prepared, schema.metadata().clone());
    Ok(RecordBatch::try_new(Arc::new(schema), columns)?)
}

/// The bytes of blobs that a user gives, or that a log holds. `None` if any lie somewhere else.
pub fn inline_blobs(blobs: &ArrayRef) -> Option<ArrayRef> {
    let blobs = blobs.as_struct_opt()?;
    let bytes = blobs.column_by_name("data")?;
    let parts = ["uri", "blob_id"].map(|name| blobs.column_by_name(name));
    let is_elsewhere = |row| {
        let mut places = parts.iter().flatten();
        blobs.is_valid(row) && bytes.is_null(row) && places.any(|part| part.is_valid(row))
    };
    if (0..blobs.len()).any(is_elsewhere) {
        return None;
    }
    match blobs.nulls() {
        Some(nulls) => masked(bytes.clone(), nulls).ok(),
        None => Some(bytes.clone()),
    }
}
