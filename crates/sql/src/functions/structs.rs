//! Functions that make a struct from others, or name its fields.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StructArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::ScalarUDF;

use super::kernel::{Types, kernel};
use super::lists::list_of;
use crate::bind::same_name;

pub(super) fn all() -> [Arc<ScalarUDF>; 3] {
    [
        kernel("struct_concat", concat_types, merge),
        kernel("struct_merge", merge_types, merge),
        kernel("struct_keys", keys_types, keys),
    ]
}

/// The fields of some structs, each with its place among them all. One takes the place of an
/// earlier one of its name.
fn merged<'a>(structs: impl Iterator<Item = &'a DataType>) -> Option<(Fields, Vec<usize>)> {
    let mut all = Vec::new();
    for data_type in structs {
        let DataType::Struct(fields) = data_type else {
            return None;
        };
        all.extend(fields);
    }
    let mut kept: Vec<usize> = Vec::new();
    for (place, field) in all.iter().enumerate() {
        match kept
            .iter_mut()
            .find(|old| same_name(all[**old].name(), field.name()))
        {
            Some(old) => *old = place,
            None => kept.push(place),
        }
    }
    let nullable = |field: &FieldRef| Field::clone(field).with_nullable(true);
    Some((
        kept.iter().map(|place| nullable(all[*place])).collect(),
        kept,
    ))
}

fn merge_types(given: &[DataType]) -> Option<Types> {
    let (fields, _) = merged(given.iter()).filter(|_| !given.is_empty())?;
    Types::of(given, DataType::Struct(fields))
}

/// As `merge_types`, where no name may repeat.
fn concat_types(given: &[DataType]) -> Option<Types> {
    let (_, places) = merged(given.iter())?;
    merge_types(given).filter(|_| places.iter().copied().eq(0..places.len()))
}

/// The fields of a NULL struct count as NULLs.
fn merge(structs: &[ArrayRef]) -> Result<ArrayRef> {
    let (fields, places) = merged(structs.iter().map(|each| each.data_type()))
        .ok_or_else(|| internal_datafusion_err!("only structs can be merged"))?;
    let all: Vec<_> = structs
        .iter()
        .map(columns_of)
        .collect::<Result<Vec<_>>>()?
        .concat();
    let columns = places
        .into_iter()
        .map(|place| Arc::clone(&all[place]))
        .collect();
    Ok(Arc::new(StructArray::try_new_with_length(
        fields,
        columns,
        None,
        structs[0].len(),
    )?))
}

fn columns_of(structs: &ArrayRef) -> Result<Vec<ArrayRef>> {
    let is_null = is_null(structs)?;
    let column = |column: &ArrayRef| match column.data_type() {
        DataType::Null => Ok(Arc::clone(column)),
        _ => Ok(nullif(column, &is_null)?),
    };
    structs.as_struct().columns().iter().map(column).collect()
}

fn keys_types(given: &[DataType]) -> Option<Types> {
    let is_struct = matches!(given, [DataType::Struct(_)]);
    Types::of(given, DataType::new_list(DataType::Utf8, true)).filter(|_| is_struct)
}

fn keys(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let structs = arguments[0].as_struct();
    let names = structs.column_names();
    let lengths = (0..structs.len()).map(|row| structs.is_valid(row).then_some(names.len()));
    let items = lengths.clone().flatten().flat_map(|_| &names);
    list_of(
        Arc::new(StringArray::from(items.copied().collect::<Vec<_>>())),
        lengths,
    )
}
