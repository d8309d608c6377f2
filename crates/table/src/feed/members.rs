//! Matches the fields of a source's structs to a table's by name, also inside lists.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, make_array, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use pennon_format::{Error, NewField, Result};

/// The field of a name: spelled exactly so, or else the only one in any letter case.
pub(super) fn find(fields: &Fields, name: &str) -> Option<usize> {
    fields.find(name).map(|(place, _)| place).or_else(|| {
        let lowercase = name.to_lowercase();
        let mut alike =
            (0..fields.len()).filter(|&at| fields[at].name().to_lowercase() == lowercase);
        alike.next().filter(|_| alike.next().is_none())
    })
}

pub(super) fn item(list: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match list {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

/// The same kind of list, with items of another type.
fn list_of(list: &DataType, items: &DataType) -> DataType {
    use DataType::*;
    let retyped = |item: &FieldRef| Arc::new(Field::clone(item).with_data_type(items.clone()));
    match list {
        List(item) => List(retyped(item)),
        LargeList(item) => LargeList(retyped(item)),
        ListView(item) => ListView(retyped(item)),
        LargeListView(item) => LargeListView(retyped(item)),
        FixedSizeList(item, len) => FixedSizeList(retyped(item), *len),
        other => other.clone(),
    }
}

/// Appends the fields that lie in `source`, and that `table` lacks. `path` leads to both.
pub(super) fn find_extra(
    source: &DataType,
    table: &DataType,
    path: &mut Vec<String>,
    extra: &mut Vec<NewField>,
) {
    match (source, table) {
        _ if source == table => {}
        (DataType::Struct(source), DataType::Struct(table)) => {
            for field in source {
                let Some(known) = find(table, field.name()).map(|place| &table[place]) else {
                    extra.push(NewField {
                        parents: path.clone(),
                        field: Field::clone(field),
                    });
                    continue;
                };
                path.push(known.name().clone());
                find_extra(field.data_type(), known.data_type(), path, extra);
                path.pop();
            }
        }
        _ if let Some((source, table)) = item(source).zip(item(table)) => {
            find_extra(source.data_type(), table.data_type(), path, extra)
        }
        _ => {}
    }
}

/// What becomes of a struct's field that the table has, and the source lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lacking {
    Null,
    StaysOut,
}

/// Gives each struct the fields that it has in the type `to`, in their order and spelling. The
/// values keep their own types.
pub(super) fn with_members(values: &ArrayRef, to: &DataType, lacking: Lacking) -> Result<ArrayRef> {
    let from = values.data_type();
    if from == to {
        return Ok(values.clone());
    }
    if let Some((_, to)) = item(from).zip(item(to)) {
        let lists = values.to_data();
        let items = with_members(
            &make_array(lists.child_data()[0].clone()),
            to.data_type(),
            lacking,
        )?;
        let lists = lists
            .into_builder()
            .data_type(list_of(from, items.data_type()));
        return Ok(make_array(lists.child_data(vec![items.to_data()]).build()?));
    }
    let (Some(values), DataType::Struct(wanted)) = (values.as_struct_opt(), to) else {
        return Ok(values.clone());
    };
    let mut given = vec![None; wanted.len()];
    for (field, member) in values.fields().iter().zip(values.columns()) {
        if let Some(place) = find(wanted, field.name())
            && given[place].replace((field, member)).is_some()
        {
            return Err(Error::invalid(format!(
                "the source has two fields named {}",
                field.name()
            )));
        }
    }
    let (mut fields, mut members) = (Vec::new(), Vec::new());
    for (field, given) in wanted.iter().zip(given) {
        let (is_nullable, member) = match given {
            Some((own, member)) => (
                own.is_nullable(),
                with_members(member, field.data_type(), lacking)?,
            ),
            None if lacking == Lacking::StaysOut => continue,
            None if field.is_nullable() => (true, new_null_array(field.data_type(), values.len())),
            None => {
                let name = field.name();
                return Err(Error::invalid(format!(
                    "the source lacks its field {name}, which cannot be NULL"
                )));
            }
        };
        fields.push(Field::new(
            field.name(),
            member.data_type().clone(),
            is_nullable,
        ));
        members.push(member);
    }
    let nulls = values.nulls().cloned();
    Ok(Arc::new(StructArray::try_new_with_length(
        fields.into(),
        members,
        nulls,
        values.len(),
    )?))
}

/// The same field, where it and the fields of its structs may be NULL.
pub fn loosened(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(members) => DataType::Struct(members.iter().map(loosened).collect()),
        other => other.clone(),
    };
    Arc::new(
        Field::clone(field)
            .with_data_type(data_type)
            .with_nullable(true),
    )
}

/// A source's field as a table gains it. `None` if it has shown no type yet.
pub(crate) fn addable(field: &Field) -> Option<Field> {
    let data_type = match field.data_type() {
        DataType::Null => return None,
        DataType::Dictionary(_, values) => DataType::clone(values),
        DataType::Struct(members) => {
            let members: Fields = members
                .iter()
                .filter_map(|member| addable(member))
                .collect();
            DataType::Struct(Some(members).filter(|members| !members.is_empty())?)
        }
        // An empty list is a value, so it can't wait.
        list if let Some(item) = item(list) => list_of(
            list,
            addable(item)
                .as_ref()
                .map_or(&DataType::Utf8, Field::data_type),
        ),
        other => other.clone(),
    };
    Some(field.clone().with_data_type(data_type).with_nullable(true))
}
