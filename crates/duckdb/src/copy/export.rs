//! DuckDB's rows as Arrow batches, for types that come back from Lance as they went in.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use pennon_format::{Error, Result, TableSchema};

use crate::host::{Context, LogicalType, Owned, call, get, sys, text};
use crate::types::readable;
use crate::vector::columns_of;

const EXTENSION: &str = "ARROW:extension:name";

pub struct Export {
    columns: Vec<(String, LogicalType)>,
    pub schema: SchemaRef,
}

struct Exporter {
    handle: Owned<sys::_duckdb_v2_arrow_exporter>,
    schema: FFI_ArrowSchema,
}

impl Exporter {
    fn new(context: Context, columns: &[(String, LogicalType)]) -> Result<Self> {
        let (names, types): (Vec<_>, Vec<_>) = columns
            .iter()
            .map(|(name, of)| (text(name), of.0.raw))
            .unzip();
        let handle = get!(duckdb_v2_arrow_exporter_create(
            context.0,
            types.as_ptr(),
            names.as_ptr(),
            types.len() as u64,
            0
        ))?;
        let (handle, mut schema) = (
            Owned::new(handle, sys::duckdb_v2_arrow_exporter_destroy),
            FFI_ArrowSchema::empty(),
        );
        call!(duckdb_v2_arrow_exporter_get_schema(
            handle.raw,
            (&raw mut schema).cast()
        ))?;
        Ok(Self { handle, schema })
    }
}

impl Export {
    pub fn new(context: Context, columns: Vec<(String, LogicalType)>) -> Result<Self> {
        let field = |column: &(String, LogicalType)| {
            let of = column.1.name()?;
            let refusal = || {
                Error::unsupported(format!(
                    "Lance cannot hold column {} of type {of} faithfully: cast it to another type",
                    column.0
                ))
            };
            faithful_field(context, column, &of)
                .ok()
                .flatten()
                .ok_or_else(refusal)
        };
        let schema = Arc::new(Schema::new(
            columns.iter().map(field).collect::<Result<Vec<_>>>()?,
        ));
        Ok(Self { columns, schema })
    }

    pub fn batches(
        &self,
        context: Context,
        rows: sys::duckdb_v2_column_data_collection_handle,
    ) -> Result<Vec<RecordBatch>> {
        let (exporter, factory) = (Exporter::new(context, &self.columns)?, context.factory()?);
        let types: Vec<_> = self.columns.iter().map(|(_, of)| of.0.raw).collect();
        let chunk = get!(duckdb_v2_data_chunk_create(
            factory,
            types.as_ptr(),
            types.len() as u64
        ))?;
        let mut chunk = Owned::new(chunk, sys::duckdb_v2_data_chunk_destroy);
        let shared = get!(duckdb_v2_column_data_collection_shared_scan_state_create(
            rows
        ))?;
        let shared = Owned::new(
            shared,
            sys::duckdb_v2_column_data_collection_shared_scan_state_destroy,
        );
        let own = get!(duckdb_v2_column_data_collection_worker_scan_state_create(
            rows
        ))?;
        let own = Owned::new(
            own,
            sys::duckdb_v2_column_data_collection_worker_scan_state_destroy,
        );
        let mut batches = Vec::new();
        while get!(duckdb_v2_column_data_collection_scan(
            rows, shared.raw, own.raw, chunk.raw
        ))? {
            let mut array = FFI_ArrowArray::empty();
            call!(duckdb_v2_arrow_exporter_append(
                exporter.handle.raw,
                &mut chunk.raw,
                false,
                true
            ))?;
            call!(duckdb_v2_arrow_exporter_next_array(
                exporter.handle.raw,
                (&raw mut array).cast()
            ))?;
            if array.is_released() {
                continue;
            }
            // SAFETY: one exporter made both the array and the schema.
            let exported = StructArray::from(unsafe { from_ffi(array, &exporter.schema) }?);
            let columns = exported
                .columns()
                .iter()
                .zip(self.schema.fields())
                .map(|(array, field)| convert(array, field));
            batches.push(RecordBatch::try_new(
                self.schema.clone(),
                columns.collect::<Result<_>>()?,
            )?);
        }
        Ok(batches)
    }
}

/// The field to store a column as, if DuckDB would read that back as the same type. An ENUM is stored as its text.
fn faithful_field(
    context: Context,
    column: &(String, LogicalType),
    of: &str,
) -> Result<Option<Field>> {
    let exported = Schema::try_from(&Exporter::new(context, std::slice::from_ref(column))?.schema)?;
    let named = |data_type, extension: &str| {
        Field::new(&column.0, data_type, true)
            .with_metadata([(EXTENSION.into(), extension.into())].into())
    };
    let field = match of {
        _ if matches!(exported.field(0).data_type(), DataType::Dictionary(..)) => {
            return Ok(Some(Field::new(&column.0, DataType::Utf8, true)));
        }
        "UUID" => named(DataType::FixedSizeBinary(16), "arrow.uuid"),
        "JSON" => named(DataType::Utf8, "arrow.json"),
        _ => exported.field(0).clone(),
    };
    let stored = TableSchema::design(&Schema::new(vec![field.clone()]), None)?;
    let read_back = columns_of(context, &[readable(&stored.columns[0].field)])?;
    Ok((read_back[0].1.name()? == of).then_some(field))
}

fn convert(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    if field.extension_type_name() != Some("arrow.uuid") || array.data_type() == field.data_type() {
        return Ok(cast(array, field.data_type())?);
    }
    let bytes = |text: &str| {
        text.chars()
            .filter_map(|digit| digit.to_digit(16))
            .fold(0, |number, digit| number << 4 | u128::from(digit))
            .to_be_bytes()
    };
    let texts = cast(array, &DataType::Utf8)?;
    Ok(Arc::new(
        FixedSizeBinaryArray::try_from_sparse_iter_with_size(
            texts.as_string::<i32>().iter().map(|text| text.map(bytes)),
            16,
        )?,
    ))
}
