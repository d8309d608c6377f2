//! Turns the descriptors of a blob column into the bytes that they point to.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryBuilder};
use arrow::datatypes::{UInt8Type, UInt32Type, UInt64Type};

use super::DataFile;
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
