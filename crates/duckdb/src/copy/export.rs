//! DuckDB's rows as Arrow batches, for types that come back from Lance as they went in.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use pennon_format::{Error, Result, TableSchema};

use crate::host::{Context, Owned, call, get, own, sys, text};
use crate::types::readable;
use crate::vector::{Declaration, declarations, new_chunk};

/// The key of a field's metadata that names its extension type.
const EXTENSION: &str = "ARROW:extension:name";
const UUID: &str = "arrow.uuid";

/// The columns of a `COPY`, and the schema that they are stored with.
pub struct Export {
    columns: Vec<Declaration>,
    pub schema: SchemaRef,
}

/// DuckDB's converter to Arrow, with the schema that it gives.
struct Exporter {
    handle: Owned<sys::_duckdb_v2_arrow_exporter>,
    schema: FFI_ArrowSchema,
}

impl Exporter {
    fn new(context: Context, columns: &[Declaration]) -> Result<Self> {
        let names: Vec<_> = columns.iter().map(|column| text(&column.name)).collect();
        let types: Vec<_> = columns
            .iter()
            .map(|column| column.logical_type.raw())
            .collect();
        let count = columns.len() as u64;
        let mut schema = FFI_ArrowSchema::empty();
        // SAFETY: both lists have `count` live items, and both sides lay a schema out as the Arrow
        // C interface says.
        unsafe {
            let handle = own!(
                duckdb_v2_arrow_exporter_create(
                    context.raw(),
                    types.as_ptr(),
                    names.as_ptr(),
                    count,
                    0
                ),
                duckdb_v2_arrow_exporter_destroy
            )?;
            call!(duckdb_v2_arrow_exporter_get_schema(
                handle.raw(),
                (&raw mut schema).cast()
            ))?;
            Ok(Self { handle, schema })
        }
    }

    /// `None` if the chunk has no rows.
    ///
    /// # Safety
    /// The chunk has the exporter's columns.
    unsafe fn export(
        &self,
        chunk: &mut Owned<sys::_duckdb_v2_data_chunk>,
    ) -> Result<Option<StructArray>> {
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: the handles are live, and one exporter makes both the array and its schema.
        unsafe {
            call!(duckdb_v2_arrow_exporter_append(
                self.handle.raw(),
                chunk.as_mut_ptr(),
                false,
                true
            ))?;
            call!(duckdb_v2_arrow_exporter_next_array(
                self.handle.raw(),
                (&raw mut array).cast()
            ))?;
            if array.is_released() {
                return Ok(None);
            }
            Ok(Some(from_ffi(array, &self.schema)?.into()))
        }
    }
}

impl Export {
    pub fn new(context: Context, columns: Vec<Declaration>) -> Result<Self> {
        let mut fields = Vec::new();
        for column in &columns {
            let type_name = column.logical_type.name()?;
            let Ok(Some(field)) = faithful_field(context, column, &type_name) else {
                return Err(Error::unsupported(format!(
                    "Lance cannot hold column {} of type {type_name} faithfully: cast it to another type",
                    column.name
                )));
            };
            fields.push(field);
        }
        Ok(Self {
            columns,
            schema: Arc::new(Schema::new(fields)),
        })
    }

    /// # Safety
    /// The collection is live, and has this export's columns.
    pub unsafe fn batches(
        &self,
        context: Context,
        rows: sys::duckdb_v2_column_data_collection_handle,
    ) -> Result<Vec<RecordBatch>> {
        let exporter = Exporter::new(context, &self.columns)?;
        let mut chunk = new_chunk(
            context,
            self.columns.iter().map(|column| &column.logical_type),
        )?;
        let mut batches = Vec::new();
        // SAFETY: the collection, the chunk and the exporter are live, and have the same columns.
        unsafe {
            let shared = own!(
                duckdb_v2_column_data_collection_shared_scan_state_create(rows),
                duckdb_v2_column_data_collection_shared_scan_state_destroy
            )?;
            let local = own!(
                duckdb_v2_column_data_collection_worker_scan_state_create(rows),
                duckdb_v2_column_data_collection_worker_scan_state_destroy
            )?;
            while get!(duckdb_v2_column_data_collection_scan(
                rows,
                shared.raw(),
                local.raw(),
                chunk.raw()
            ))? {
                if let Some(exported) = exporter.export(&mut chunk)? {
                    batches.push(self.to_stored(&exported)?);
                }
            }
        }
        Ok(batches)
    }

    fn to_stored(&self, exported: &StructArray) -> Result<RecordBatch> {
        let pairs = exported.columns().iter().zip(self.schema.fields());
        let columns = pairs
            .map(|(array, field)| convert(array, field))
            .collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

/// The field to store a column as, if DuckDB would read that back as the same type. An ENUM is
/// stored as its text.
fn faithful_field(
    context: Context,
    column: &Declaration,
    type_name: &str,
) -> Result<Option<Field>> {
    let exporter = Exporter::new(context, std::slice::from_ref(column))?;
    let exported = Schema::try_from(&exporter.schema)?.field(0).clone();
    if matches!(exported.data_type(), DataType::Dictionary(..)) {
        return Ok(Some(Field::new(&column.name, DataType::Utf8, true)));
    }
    let extension_field = |data_type, extension: &str| {
        let metadata = [(EXTENSION.into(), extension.into())];
        Field::new(&column.name, data_type, true).with_metadata(metadata.into())
    };
    let field = match type_name {
        "UUID" => extension_field(DataType::FixedSizeBinary(16), UUID),
        "JSON" => extension_field(DataType::Utf8, "arrow.json"),
        _ => exported,
    };
    let stored = TableSchema::design(&Schema::new(vec![field.clone()]), None)?;
    let read_back = declarations(context, &[readable(&stored.columns[0].field)])?;
    Ok((read_back[0].logical_type.name()? == type_name).then_some(field))
}

fn convert(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    // Depending on its settings, DuckDB exports a UUID as its bytes or as its text.
    let is_uuid_as_text =
        field.extension_type_name() == Some(UUID) && array.data_type() != field.data_type();
    if !is_uuid_as_text {
        return Ok(cast(array, field.data_type())?);
    }
    let texts = cast(array, &DataType::Utf8)?;
    let uuids = texts
        .as_string::<i32>()
        .iter()
        .map(|text| text.map(uuid_bytes));
    Ok(Arc::new(
        FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16)?,
    ))
}

fn uuid_bytes(text: &str) -> [u8; 16] {
    let digits = text.chars().filter_map(|digit| digit.to_digit(16));
    digits
        .fold(0, |number, digit| number << 4 | u128::from(digit))
        .to_be_bytes()
}
