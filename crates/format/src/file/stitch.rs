//! Reassembles a nested column whose fields were added at different times, and so lie in different
//! files or in none.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, make_array, new_null_array};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use lance_core::datatypes::{Field, LogicalType};

use crate::error::parse;
use crate::nested::is_narrow;

/// The field without the descendants that a file lacks, or `None` if it lacks them all.
pub(super) fn stored_part(field: &Field, columns: &BTreeMap<u32, u32>) -> Option<Field> {
    if field.children.is_empty() || field.is_blob() || field.is_packed_struct() {
        return columns
            .contains_key(&(field.id as u32))
            .then(|| field.clone());
    }
    let children: Vec<_> = field
        .children
        .iter()
        .filter_map(|child| stored_part(child, columns))
        .collect();
    (!children.is_empty()).then(|| Field {
        children,
        ..field.clone()
    })
}

/// The field with each narrow-keyed dictionary type replaced by its value type. The decoder then
/// resolves the keys itself, whatever their width.
pub(super) fn without_narrow_dictionaries(field: &Field) -> crate::Result<Field> {
    let children = field
        .children
        .iter()
        .map(without_narrow_dictionaries)
        .collect::<crate::Result<_>>()?;
    let logical_type = match field.data_type() {
        DataType::Dictionary(key, values) if is_narrow(&key) => {
            parse(|| LogicalType::try_from(&*values))?
        }
        _ => field.logical_type.clone(),
    };
    Ok(Field {
        children,
        logical_type,
        ..field.clone()
    })
}

/// One array of the `target` type from arrays that each hold some of its fields.
pub(super) fn combine(
    target: &DataType,
    parts: &[ArrayRef],
    rows: usize,
) -> Result<ArrayRef, ArrowError> {
    let Some(first) = parts.first() else {
        return Ok(new_null_array(target, rows));
    };
    match target {
        _ if first.data_type() == target => Ok(first.clone()),
        DataType::Struct(fields) => {
            let children = fields.iter().map(|field| {
                let holders = parts
                    .iter()
                    .filter_map(|part| part.as_struct_opt()?.column_by_name(field.name()).cloned());
                combine(field.data_type(), &holders.collect::<Vec<_>>(), rows)
            });
            let children = children.collect::<Result<_, _>>()?;
            Ok(std::sync::Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                children,
                first.nulls().cloned(),
                rows,
            )?))
        }
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => {
            let items: Vec<_> = parts
                .iter()
                .filter_map(|part| part.to_data().child_data().first().cloned())
                .map(make_array)
                .collect();
            let items = combine(
                item.data_type(),
                &items,
                items.first().map_or(0, |items| items.len()),
            )?;
            let list = first
                .to_data()
                .into_builder()
                .data_type(target.clone())
                .child_data(vec![items.to_data()]);
            list.build().map(make_array)
        }
        _ => arrow::compute::cast(first, target),
    }
}
