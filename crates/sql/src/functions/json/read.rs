//! The functions that read a JSON text at a path, or at each of several.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::{self, Boolean, Int64, Utf8};
use datafusion::common::Result;

use super::document::{Json, Kind, Parser};
use super::path::Path;
use super::write::compact;
use crate::functions::rowwise::Takes::{Integer, Text, Texts};
use crate::functions::rowwise::{
    Call, Fallible, Forms, Function, Memo, Outcome, Planned, Value, by_batch, check_size, list_of,
};

const PATH: Forms = &[&[Text, Text], &[Text, Integer], &[Text, Texts]];
const OPTIONAL_PATH: Forms = &[&[Text], &[Text, Text], &[Text, Integer], &[Text, Texts]];

pub(super) fn extract() -> Function {
    let names = "json_extract json_extract_path";
    by_batch(names, PATH, Utf8, |call| {
        at_paths(call, |json| compact(json).into())
    })
    .decided_by(1, type_at_paths)
}

pub(super) fn extract_string() -> Function {
    let names = "json_extract_string json_extract_path_text";
    by_batch(names, PATH, Utf8, |call| at_paths(call, as_text)).decided_by(1, type_at_paths)
}

pub(super) fn functions() -> impl Iterator<Item = Function> {
    let others = [
        by_batch("json_value", PATH, Utf8, |call| at_paths(call, scalar)),
        by_batch("json_exists", PATH, Boolean, |call| {
            at_paths(call, |_| true.into())
        }),
        by_batch("json_type", OPTIONAL_PATH, Utf8, |call| {
            at_paths(call, |json| type_name(json).into())
        }),
        by_batch("json_keys", OPTIONAL_PATH, list_of(Utf8), |call| {
            at_paths(call, keys)
        }),
        by_batch("json_array_length", OPTIONAL_PATH, Int64, |call| {
            at_paths(call, |json| json.items().count().into())
        }),
    ];
    let others = others.map(|function| function.decided_by(1, type_at_paths));
    [extract(), extract_string()].into_iter().chain(others)
}

/// A list of paths gives a list, and so does a constant path with a wildcard.
fn type_at_paths(planned: Planned) -> Fallible<DataType> {
    let path = planned.literal.and_then(|path| path.try_as_str()?);
    let has_wildcard = path
        .map(Path::parse)
        .transpose()?
        .is_some_and(|path| path.has_wildcard());
    let is_many = has_wildcard || planned.types.get(1).is_some_and(|paths| paths.is_list());
    Ok(if is_many {
        list_of(planned.usual)
    } else {
        planned.usual
    })
}

type Read = for<'a> fn(Json<'_, 'a>) -> Value<'a>;

fn at_paths(call: &Call, read: Read) -> Result<ArrayRef> {
    let is_literal = *call.type_of(1) == Utf8 && call.arguments[1].is_constant;
    let missing = Value::from((call.name == "json_exists").then_some(false));
    let compile = |path: Option<&str>| match Path::parse(path.ok_or("a path in a list is NULL")?)? {
        path if path.has_wildcard() && !is_literal => {
            Err("a path with a wildcard must be a constant, and not in a list".to_owned())
        }
        path => Ok(path),
    };
    let mut parser = Parser::default();
    let (mut single, mut several) = (Memo::new(), Memo::new());
    call.map(|row| {
        let json = parser.parse(row.text(0))?;
        let at = |path: &Path| path.find(json).map_or(missing.clone(), read);
        if let Value::Integer(position) = row.value(1) {
            return Ok(at(&Path::position(position)));
        }
        if let Some(texts) = row.texts(1) {
            let paths: &Vec<_> =
                several.get(texts, |texts| texts.iter().copied().map(compile).collect())?;
            return list(&mut paths.iter().map(at));
        }
        match single.get(row.text(1), |text| compile(Some(text)))? {
            path if path.has_wildcard() => list(&mut path.find_all(json)?.into_iter().map(read)),
            path => Ok(at(path)),
        }
    })
}

/// The values may overlap, and so be much longer than the text that they are from.
fn list<'a>(values: &mut dyn Iterator<Item = Value<'a>>) -> Outcome<'a> {
    let mut bytes = 0;
    let counted = values.map(|value| {
        bytes += match &value {
            Value::Text(text) => text.len(),
            Value::Nested(keys) => size_of_val(&keys[..]),
            _ => 0,
        };
        check_size(bytes).map(|()| value)
    });
    counted.collect()
}

pub(super) fn as_text<'a>(json: Json<'_, 'a>) -> Value<'a> {
    match json.kind() {
        Kind::Null => Value::Null,
        Kind::String => Value::Text(json.text().clone()),
        _ => compact(json).into(),
    }
}

pub(super) fn scalar<'a>(json: Json<'_, 'a>) -> Value<'a> {
    match json.kind() {
        Kind::Null | Kind::Array | Kind::Object => Value::Null,
        _ => compact(json).into(),
    }
}

fn keys<'a>(json: Json<'_, 'a>) -> Value<'a> {
    json.members()
        .map(|(key, _)| Value::Text(key.clone()))
        .collect()
}

pub(super) fn type_name(json: Json) -> &'static str {
    match json.kind() {
        Kind::Null => "NULL",
        Kind::Boolean => "BOOLEAN",
        Kind::Number if json.text().parse::<u64>().is_ok() => "UBIGINT",
        Kind::Number if json.text().parse::<i64>().is_ok() => "BIGINT",
        Kind::Number => "DOUBLE",
        Kind::String => "VARCHAR",
        Kind::Array => "ARRAY",
        Kind::Object => "OBJECT",
    }
}
