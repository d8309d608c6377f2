//! One schema for several files, and the casts that bring each file's columns to it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields};

use crate::error::Fallible;
use crate::names;

/// For each of `all`, the field of `own` that it stands for.
pub(crate) fn sources(all: &Fields, own: &Fields) -> Vec<Option<usize>> {
    let same = |(a, b): (&FieldRef, &FieldRef)| a.name() == b.name();
    if all.len() == own.len() && all.iter().zip(own).all(same) {
        // By position, so that repeated names stay apart.
        return (0..all.len()).map(Some).collect();
    }
    let find = |field: &FieldRef| {
        let index = names::position(own, field.name())?;
        let name = own[index].name();
        (name == field.name() || all.find(name).is_none()).then_some(index)
    };
    all.iter().map(find).collect()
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
            let (name, here, there) = (other.name(), other.data_type(), field.data_type());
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

fn common(a: &DataType, b: &DataType) -> Option<DataType> {
    if a == b {
        Some(a.clone())
    } else {
        widen(a, b).or_else(|| widen(b, a))
    }
}

/// Each rule is written for one order of the pair only.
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
            let (a, b) = (exact_digits(a)?, exact_digits(b)?);
            let scale = a.1.max(b.1);
            let precision = u8::try_from(a.0.max(b.0) + i16::from(scale)).ok()?;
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

/// Text for whatever has no type because it had no values, as a table can't store that.
pub(crate) fn without_null_types(field: &FieldRef) -> FieldRef {
    map_leaves(field, &|leaf| {
        if leaf.is_null() {
            DataType::Utf8
        } else {
            leaf.clone()
        }
    })
}

/// Replaces the types inside lists and structs, at any depth.
pub(crate) fn map_leaves(field: &FieldRef, replace: &dyn Fn(&DataType) -> DataType) -> FieldRef {
    let child = |field| map_leaves(field, replace);
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(child(item)),
        DataType::LargeList(item) => DataType::LargeList(child(item)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(child).collect()),
        leaf => replace(leaf),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// Casts a column, failing if a value doesn't fit or an exact number would be rounded.
pub(crate) fn conform(column: &ArrayRef, to: &DataType) -> Fallible<ArrayRef> {
    let from = column.data_type();
    if from == to {
        return Ok(column.clone());
    }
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
