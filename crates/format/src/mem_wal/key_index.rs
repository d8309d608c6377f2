//! The B-tree of a generation's keys. Lance's scanner needs it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Int64Type, UInt64Type};
use lance_core::datatypes::Schema;
use lance_file::version::ConcreteFileVersion;

use super::Generation;
use crate::error::parse;
use crate::write::FileWriter;
use crate::{Result, Staging};

const PAGE_ROWS: usize = 8192;

/// Writes the index, unless a key column has a type that Lance can't look up. The keys ascend, so
/// the index lists the rows in stored order.
pub(super) fn write(staging: &Staging, keys: &[ArrayRef]) -> Result<()> {
    let is_known_to_lance = |column: &ArrayRef| {
        use DataType::*;
        column.data_type().is_integer()
            || matches!(
                column.data_type(),
                Boolean | Utf8 | LargeUtf8 | Binary | LargeBinary
            )
    };
    let values = match keys {
        _ if keys.is_empty() || !keys.iter().all(is_known_to_lance) => return Ok(()),
        [only] => only.clone(),
        _ => tuples(keys)?,
    };
    let rows = values.len();
    let pages = values.len().div_ceil(PAGE_ROWS);
    let by_page = |number: &dyn Fn(usize) -> usize| {
        UInt32Array::from_iter_values((0..pages).map(|page| number(page) as u32))
    };
    let lookup = [
        (
            "min",
            take(&values, &by_page(&|page| page * PAGE_ROWS), None)?,
            true,
        ),
        (
            "max",
            take(
                &values,
                &by_page(&|page| rows.min((page + 1) * PAGE_ROWS) - 1),
                None,
            )?,
            true,
        ),
        ("null_count", Arc::new(by_page(&|_| 0)), false),
        ("page_idx", Arc::new(by_page(&|page| page)), false),
    ];
    let settings = [
        ("batch_size".into(), PAGE_ROWS.to_string()),
        ("range_partitioned".into(), "false".into()),
    ];
    write_file(
        staging,
        "page_lookup",
        RecordBatch::try_from_iter_with_nullable(lookup)?,
        settings.into(),
    )?;
    let data = [
        ("values", values, true),
        (
            "ids",
            Arc::new(UInt64Array::from_iter_values(0..rows as u64)),
            false,
        ),
    ];
    write_file(
        staging,
        "page_data",
        RecordBatch::try_from_iter_with_nullable(data)?,
        HashMap::new(),
    )
}

fn write_file(
    staging: &Staging,
    name: &str,
    rows: RecordBatch,
    metadata: HashMap<String, String>,
) -> Result<()> {
    let schema = Schema {
        metadata,
        ..parse(|| Schema::try_from(rows.schema_ref().as_ref()))?
    };
    let mut file = FileWriter::create(
        staging,
        &format!("{}/{name}.lance", Generation::KEY_INDEX),
        &schema,
        ConcreteFileVersion::V2_0,
    )?;
    file.write(rows)?;
    file.finish().map(drop)
}

/// Encodes each multi-column key as the bytes by which Lance looks it up. The encoding preserves
/// the keys' order.
fn tuples(keys: &[ArrayRef]) -> Result<ArrayRef> {
    const NOT_NULL: u8 = 1;
    let widen = |column: &ArrayRef| match column.data_type() {
        signed if signed.is_signed_integer() => cast(column, &DataType::Int64),
        unsigned if unsigned.is_unsigned_integer() => cast(column, &DataType::UInt64),
        DataType::Boolean => Ok(column.clone()),
        _ => cast(column, &DataType::LargeBinary),
    };
    let columns = keys
        .iter()
        .map(widen)
        .collect::<std::result::Result<Vec<_>, _>>()?;
    let tuple = |row: usize| {
        let mut bytes = Vec::new();
        for column in &columns {
            bytes.push(NOT_NULL);
            match column.data_type() {
                DataType::Int64 => bytes.extend(
                    (column.as_primitive::<Int64Type>().value(row) ^ i64::MIN).to_be_bytes(),
                ),
                DataType::UInt64 => {
                    bytes.extend(column.as_primitive::<UInt64Type>().value(row).to_be_bytes())
                }
                DataType::Boolean => bytes.push(column.as_boolean().value(row).into()),
                _ => {
                    let escape =
                        |&byte: &u8| [byte].into_iter().chain((byte == 0).then_some(u8::MAX));
                    bytes.extend(
                        column
                            .as_binary::<i64>()
                            .value(row)
                            .iter()
                            .flat_map(escape)
                            .chain([0, 0]),
                    );
                }
            }
        }
        bytes
    };
    Ok(Arc::new(BinaryArray::from_iter_values(
        (0..keys[0].len()).map(tuple),
    )))
}
