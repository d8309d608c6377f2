//! Tells a key that an object lacks from one whose value is `null`.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, StructArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::syntax;
use crate::text::{BadCell, split_values};

/// The fields of the marks of objects that have some keys.
pub(super) fn fields_for(keys: &[FieldRef]) -> Fields {
    let mark = |key: &FieldRef| match key.data_type() {
        DataType::Struct(members) => Field::new_struct(key.name(), fields_for(members), true),
        _ => Field::new(key.name(), DataType::Boolean, true),
    };
    keys.iter().map(mark).collect()
}

/// A struct whose fields are NULL where an object lacks their keys.
pub(super) fn of(
    objects: &[Option<&str>],
    fields: &Fields,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, BadCell> {
    let read = |value| syntax::cell(value).map(Some);
    let mut members = Vec::new();
    for (values, field) in split_values(objects.iter().copied(), fields, true, read)?
        .iter()
        .zip(fields)
    {
        let given = Some(values.iter().map(Option::is_some).collect());
        members.push(match field.data_type() {
            DataType::Struct(fields) => {
                let objects: Vec<_> = values
                    .iter()
                    .map(|value| value.as_ref()?.as_deref())
                    .collect();
                of(&objects, fields, given)?
            }
            _ => Arc::new(BooleanArray::new(
                BooleanBuffer::new_set(values.len()),
                given,
            )),
        });
    }
    Ok(Arc::new(StructArray::try_new_with_length(
        fields.clone(),
        members,
        nulls,
        objects.len(),
    )?))
}
