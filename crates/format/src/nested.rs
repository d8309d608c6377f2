//! The normal form of rows inside Pennon, which holds at every depth of a nested column.
//!
//! Dictionary keys have at least 32 bits, so that batches with different dictionaries can be
//! joined. The fields of a NULL struct are NULL, where Arrow allows any value.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions,
    StructArray, make_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};

use crate::Result;

/// Whether a dictionary's key type has 8 or 16 bits.
pub(crate) fn is_narrow(key: &DataType) -> bool {
    key.primitive_width().is_some_and(|bytes| bytes < 4)
}

/// The fields of a struct, the item of a list, or the entry of a map.
pub(crate) fn children(data_type: &DataType) -> &[FieldRef] {
    use DataType::*;
    match data_type {
        Struct(fields) => fields,
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => {
            std::slice::from_ref(item)
        }
        FixedSizeList(item, _) | Map(item, _) => std::slice::from_ref(item),
        _ => &[],
    }
}

pub(crate) fn has_narrow_keys(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(key, _) => is_narrow(key),
        other => children(other)
            .iter()
            .any(|child| has_narrow_keys(child.data_type())),
    }
}

/// The field with 32-bit keys in each dictionary that has narrower ones.
pub(crate) fn with_wide_keys(field: &FieldRef) -> FieldRef {
    use DataType::*;
    let data_type = match field.data_type() {
        Dictionary(key, values) if is_narrow(key) => Dictionary(Box::new(Int32), values.clone()),
        Struct(fields) => Struct(fields.iter().map(with_wide_keys).collect()),
        List(item) => List(with_wide_keys(item)),
        LargeList(item) => LargeList(with_wide_keys(item)),
        ListView(item) => ListView(with_wide_keys(item)),
        LargeListView(item) => LargeListView(with_wide_keys(item)),
        FixedSizeList(item, size) => FixedSizeList(with_wide_keys(item), *size),
        Map(entry, sorted) => Map(with_wide_keys(entry), *sorted),
        _ => return field.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// The schema of the batches that [`normalize`] gives.
pub fn normal_schema(schema: &SchemaRef) -> SchemaRef {
    if !schema
        .fields()
        .iter()
        .any(|field| has_narrow_keys(field.data_type()))
    {
        return schema.clone();
    }
    let fields: Fields = schema.fields().iter().map(with_wide_keys).collect();
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

/// Converts rows from outside Pennon to the normal form.
pub fn normalize(batch: RecordBatch) -> Result<RecordBatch> {
    let is_affected =
        |field: &FieldRef| has_struct(field.data_type()) || has_narrow_keys(field.data_type());
    if !batch.schema_ref().fields().iter().any(is_affected) {
        return Ok(batch);
    }
    let schema = normal_schema(batch.schema_ref());
    let mut columns = Vec::with_capacity(batch.num_columns());
    for (column, field) in batch.columns().iter().zip(schema.fields()) {
        columns.push(inherit_nulls(&cast(column, field.data_type())?)?);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema, columns, &options,
    )?)
}

pub(crate) fn has_null_struct(data: &ArrayData) -> bool {
    let is_struct = matches!(data.data_type(), DataType::Struct(_));
    is_struct && data.null_count() > 0 || data.child_data().iter().any(has_null_struct)
}

pub(crate) fn has_struct(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(_))
        || children(data_type)
            .iter()
            .any(|child| has_struct(child.data_type()))
}

/// Makes each field NULL wherever its struct is NULL. A non-nullable field is left alone, as Lance
/// requires.
pub fn inherit_nulls(array: &ArrayRef) -> Result<ArrayRef> {
    inherit(array, None)
}

/// `ancestors` has the NULLs of the structs around the array, up to the nearest list.
fn inherit(array: &ArrayRef, ancestors: Option<&NullBuffer>) -> Result<ArrayRef> {
    if !has_struct(array.data_type()) {
        return Ok(array.clone());
    }
    let Some(parent) = array.as_struct_opt() else {
        let list = array.to_data();
        let items = inherit(&make_array(list.child_data()[0].clone()), None)?;
        return Ok(make_array(
            list.into_builder()
                .child_data(vec![items.to_data()])
                .build()?,
        ));
    };
    let nulls = NullBuffer::union(parent.nulls(), ancestors);
    let mut members = Vec::with_capacity(parent.num_columns());
    for (member, field) in parent.columns().iter().zip(parent.fields()) {
        let member = inherit(member, nulls.as_ref())?;
        members.push(match &nulls {
            Some(nulls) if field.is_nullable() => masked(member, nulls)?,
            _ => member,
        });
    }
    let own_nulls = parent.nulls().cloned();
    Ok(Arc::new(StructArray::try_new_with_length(
        parent.fields().clone(),
        members,
        own_nulls,
        parent.len(),
    )?))
}

pub(crate) fn masked(array: ArrayRef, nulls: &NullBuffer) -> Result<ArrayRef> {
    let has_bitmap = !matches!(
        array.data_type(),
        DataType::Null | DataType::Union(..) | DataType::RunEndEncoded(..)
    );
    if !has_bitmap || array.nulls().is_some_and(|own| own.contains(nulls)) {
        return Ok(array);
    }
    Ok(nullif(&array, &BooleanArray::new(!nulls.inner(), None))?)
}
