//! One schema for several files, and the casts that bring each file's columns to it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, make_array, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, is_null, nullif};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields};

use crate::error::Fallible;
use crate::names;

/// For each of `all`, the field of `own` that it stands for.
pub(crate) fn sources(all: &Fields, own: &Fields) -> Vec<Option<usize>> {
    if have_same_names(all, own) {
        return (0..all.len()).map(Some).collect();
    }
    all.iter()
        .map(|field| source_by_name(all, own, field))
        .collect()
}

/// One entry of [`sources`].
pub(crate) fn source(all: &Fields, own: &Fields, column: usize) -> Option<usize> {
    if have_same_names(all, own) {
        Some(column)
    } else {
        source_by_name(all, own, &all[column])
    }
}

/// Such fields are matched by position, so that repeated names stay apart.
fn have_same_names(a: &Fields, b: &Fields) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.name() == b.name())
}

/// A name in another letter case matches only if `all` has no field that is spelled exactly so.
fn source_by_name(all: &Fields, own: &Fields, field: &Field) -> Option<usize> {
    let index = names::position(own, field.name())?;
    let name = own[index].name();
    (name == field.name() || all.find(name).is_none()).then_some(index)
}

/// The fields of both, matched by name, in types that hold the values of both.
pub(crate) fn merge(earlier: &Fields, later: &Fields) -> Result<Fields, String> {
    let sources = sources(earlier, later);
    let optional = |field: &Field| field.clone().with_nullable(true);
    let mut merged = Vec::new();
    for (field, source) in earlier.iter().zip(&sources) {
        let Some(other) = source.map(|index| &later[index]) else {
            merged.push(optional(field));
            continue;
        };
        merged.push(merge_field(field, other).ok_or_else(|| {
            let name = other.name();
            let here = other.data_type();
            let there = field.data_type();
            format!("column \"{name}\" is {here} here, but {there} in an earlier file")
        })?);
    }
    for (index, field) in later.iter().enumerate() {
        if !sources.contains(&Some(index)) {
            if merged.iter().any(|other| other.name() == field.name()) {
                return Err(format!("several columns are named \"{}\"", field.name()));
            }
            merged.push(optional(field));
        }
    }
    Ok(merged.into())
}

fn merge_field(a: &Field, b: &Field) -> Option<Field> {
    let field = a
        .clone()
        .with_data_type(common(a.data_type(), b.data_type())?);
    Some(field.with_nullable(a.is_nullable() || b.is_nullable()))
}

/// Writers differ in what they call a map's key and value, so those are matched by position.
fn merge_entry(a: &Field, b: &Field) -> Option<Field> {
    let (DataType::Struct(own), DataType::Struct(other)) = (a.data_type(), b.data_type()) else {
        return None;
    };
    let fields = own
        .iter()
        .zip(other)
        .map(|(own, other)| merge_field(own, other));
    Some(
        a.clone()
            .with_data_type(DataType::Struct(fields.collect::<Option<Fields>>()?)),
    )
}

fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    if a == b {
        Some(a.clone())
    } else {
        widen(a, b).or_else(|| widen(b, a))
    }
}

/// A type that holds both. Each rule is written for one order of the pair, so [`common`] tries both
/// orders.
fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let is_binary =
        |t: &DataType| matches!(t, Binary | LargeBinary | BinaryView | FixedSizeBinary(_));
    Some(match (a, b) {
        (Null, _) => b.clone(),
        (Dictionary(_, values), _) => common(values, b)?,
        (Struct(a), Struct(b)) => Struct(merge(a, b).ok()?),
        (FixedSizeList(a, m), FixedSizeList(b, n)) if m == n => {
            FixedSizeList(Arc::new(merge_field(a, b)?), *n)
        }
        (List(a) | FixedSizeList(a, _), List(b) | FixedSizeList(b, _)) => {
            List(Arc::new(merge_field(a, b)?))
        }
        (LargeList(a), List(b) | LargeList(b) | FixedSizeList(b, _)) => {
            LargeList(Arc::new(merge_field(a, b)?))
        }
        (Map(a, sorted), Map(b, other)) => Map(Arc::new(merge_entry(a, b)?), *sorted && *other),
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), zone.clone())
        }
        (Timestamp(_, None) | Date64, Date32) | (Timestamp(_, None), Date64) => a.clone(),
        (Time64(a), Time32(b) | Time64(b)) => Time64(*a.max(b)),
        (Duration(a), Duration(b)) => Duration(*a.max(b)),
        (LargeUtf8, Utf8 | Utf8View) | (Utf8, Utf8View) => a.clone(),
        (Utf8 | LargeUtf8 | Utf8View, _) if b.is_primitive() || *b == Boolean => a.clone(),
        _ if is_binary(a) && is_binary(b) => LargeBinary,
        _ if a.is_floating() && b.is_numeric() => Float64,
        _ if a.is_unsigned_integer() && b.is_unsigned_integer() => UInt64,
        _ if a.is_integer() && b.is_integer() && *a != UInt64 && *b != UInt64 => Int64,
        _ => {
            let (a_whole, a_scale) = exact_digits(a)?;
            let (b_whole, b_scale) = exact_digits(b)?;
            let scale = a_scale.max(b_scale);
            let precision = u8::try_from(a_whole.max(b_whole) + i16::from(scale)).ok()?;
            Decimal128(precision.min(DECIMAL128_MAX_PRECISION), scale)
        }
    })
}

/// The digits before and after the point.
fn exact_digits(data_type: &DataType) -> Option<(i16, i8)> {
    use DataType::*;
    match *data_type {
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            Some((i16::from(p) - i16::from(s), s))
        }
        _ => data_type.is_integer().then_some((20, 0)),
    }
}

/// Replaces the Null type, which a column without values has, by text, since a table can't store
/// it.
pub(crate) fn without_null_types(field: &FieldRef) -> FieldRef {
    map_leaves(field, &|leaf| {
        if leaf.is_null() {
            DataType::Utf8
        } else {
            leaf.clone()
        }
    })
}

/// The field with 32-bit keys in each dictionary that has narrower ones, so that any batches of it
/// can be joined.
pub(crate) fn with_wide_keys(field: &FieldRef) -> FieldRef {
    map_leaves(field, &|leaf| match leaf {
        DataType::Dictionary(key, values)
            if key.primitive_width().is_some_and(|bytes| bytes < 4) =>
        {
            DataType::Dictionary(Box::new(DataType::Int32), values.clone())
        }
        other => other.clone(),
    })
}

/// Replaces the types inside lists, maps and structs, at any depth and in order.
pub(crate) fn map_leaves(field: &FieldRef, replace: &dyn Fn(&DataType) -> DataType) -> FieldRef {
    let child = |field| map_leaves(field, replace);
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(child(item)),
        DataType::LargeList(item) => DataType::LargeList(child(item)),
        DataType::ListView(item) => DataType::ListView(child(item)),
        DataType::LargeListView(item) => DataType::LargeListView(child(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(child(item), *size),
        DataType::Map(entry, sorted) => DataType::Map(child(entry), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(child).collect()),
        leaf => replace(leaf),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// Casts a column, failing if a value doesn't fit or an exact number would be rounded.
///
/// A struct's fields are matched by name, and those that it lacks are NULL.
pub(crate) fn conform(column: &ArrayRef, to: &DataType) -> Fallible<ArrayRef> {
    use DataType::*;
    match (column.data_type(), to) {
        (from, to) if from == to => Ok(column.clone()),
        (Struct(own), Struct(fields)) => {
            conform_struct(column.as_struct(), fields, &sources(fields, own))
        }
        (Map(..), Map(entry, _)) if let Struct(fields) = entry.data_type() => {
            let entries = conform_struct(column.as_map().entries(), fields, &[Some(0), Some(1)])?;
            with_items(column, to.clone(), &entries)
        }
        (
            List(_) | LargeList(_) | FixedSizeList(..),
            List(item) | LargeList(item) | FixedSizeList(item, _),
        ) => {
            let items = conform(
                &make_array(column.to_data().child_data()[0].clone()),
                item.data_type(),
            )?;
            let same_kind = match column.data_type() {
                List(_) => List(item.clone()),
                FixedSizeList(_, size) => FixedSizeList(item.clone(), *size),
                _ => LargeList(item.clone()),
            };
            cast_exactly(&with_items(column, same_kind, &items)?, to)
        }
        _ => cast_exactly(column, to),
    }
}

/// `sources` has, for each of `fields`, the position of the column's own field.
fn conform_struct(
    column: &StructArray,
    fields: &Fields,
    sources: &[Option<usize>],
) -> Fallible<ArrayRef> {
    let mut members = Vec::with_capacity(fields.len());
    for (field, source) in fields.iter().zip(sources) {
        members.push(match source.map(|index| column.column(index)) {
            None => new_null_array(field.data_type(), column.len()),
            Some(member) if member.data_type() == field.data_type() => member.clone(),
            // What lies under a NULL struct is no value, and need not fit.
            Some(member) if column.null_count() > 0 && field.is_nullable() => {
                conform(&nullif(member, &is_null(column)?)?, field.data_type())?
            }
            Some(member) => conform(member, field.data_type())?,
        });
    }
    Ok(Arc::new(StructArray::try_new_with_length(
        fields.clone(),
        members,
        column.nulls().cloned(),
        column.len(),
    )?))
}

fn with_items(list: &ArrayRef, data_type: DataType, items: &ArrayRef) -> Fallible<ArrayRef> {
    Ok(make_array(
        list.to_data()
            .into_builder()
            .data_type(data_type)
            .child_data(vec![items.to_data()])
            .build()?,
    ))
}

fn cast_exactly(column: &ArrayRef, to: &DataType) -> Fallible<ArrayRef> {
    let from = column.data_type();
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let cast = cast_with_options(column, to, &strict)?;
    if to.is_floating()
        && exact_digits(from).is_some()
        && cast_with_options(&cast, from, &strict)?.as_ref() != column.as_ref()
    {
        return Err("a number would be rounded".into());
    }
    Ok(cast)
}
