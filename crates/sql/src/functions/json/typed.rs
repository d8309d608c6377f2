//! Reads JSON as a SQL type, for casts and `from_json`. The first step gives the type's lists and
//! structs with texts in them, and an ordinary cast does the rest.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef, StructBracketKind, StructField};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::document::{Json, Kind, Parser};
use super::is_json_field;
use super::read::as_text;
use super::write::compact;
use crate::bind::build;
use crate::functions::rowwise::Takes::{Any, Integer, Text};
use crate::functions::rowwise::{Call, Fallible, Function, Outcome, Value, by_batch};
use crate::functions::{item_of, type_name};
use crate::limits;
use crate::syntax::{Marker, parse_template};

/// Takes the JSON, a NULL of the type, and a [`Strictness`].
pub(crate) const JSON_TEXTS: &str = "json_texts";

/// No type without fields has a longer name.
const LONGEST_TYPE_NAME: usize = 40;

#[derive(Clone, Copy)]
pub(crate) enum Strictness {
    /// What does not fit is NULL.
    Lenient,
    /// What does not fit is an error, and so is a missing key.
    Strict,
    /// A key that is no field is an error too.
    Exact,
}

pub(super) fn function() -> Function {
    by_batch(
        JSON_TEXTS,
        &[&[Text, Any, Integer]],
        DataType::Utf8,
        json_texts,
    )
    .typed_by(|planned| with_texts(planned.types[1]))
    .strict_in(1)
}

fn with_texts(to: &DataType) -> Fallible<DataType> {
    let field = |field: &FieldRef| {
        let texts = Field::new(field.name(), with_texts(field.data_type())?, true);
        Ok(Arc::new(texts.with_metadata(field.metadata().clone())))
    };
    match (to, item_of(to)) {
        (_, Some(item)) => field(item).map(DataType::List),
        (DataType::Struct(fields), _) => fields
            .iter()
            .map(field)
            .collect::<Fallible<_>>()
            .map(DataType::Struct),
        _ if to.is_nested() => Err(format!("JSON can't be read as a {}", type_name(to))),
        _ => Ok(DataType::Utf8),
    }
}

fn json_texts(call: &Call) -> Result<ArrayRef> {
    let to = Field::new("", call.type_of(1).clone(), true);
    let mut parser = Parser::default();
    call.map(|row| read(parser.parse(row.text(0))?, &to, row.integer(2)))
}

fn read<'a>(json: Json<'_, 'a>, to: &Field, strictness: i64) -> Outcome<'a> {
    let is_strict = strictness >= Strictness::Strict as i64;
    let misfit = |kind| Err(format!("'{:.100}' is not {kind}", compact(json)));
    match (json.kind(), to.data_type(), item_of(to.data_type())) {
        (Kind::Null, ..) => Ok(Value::Null),
        _ if is_json_field(to) => Ok(compact(json).into()),
        (Kind::Array, _, Some(item)) => json
            .items()
            .map(|each| read(each, item, strictness))
            .collect(),
        (_, _, Some(_)) if is_strict => misfit("an array"),
        (_, _, Some(_)) => Ok(Value::Null),
        (kind, DataType::Struct(_), _) if kind != Kind::Object && is_strict => misfit("an object"),
        (_, DataType::Struct(fields), _) => read_fields(json, fields, strictness),
        (_, plain, _) => Ok(spell(json, plain)),
    }
}

fn read_fields<'a>(json: Json<'_, 'a>, fields: &Fields, strictness: i64) -> Outcome<'a> {
    if strictness == Strictness::Exact as i64
        && let Some((key, _)) = json.members().find(|(key, _)| fields.find(key).is_none())
    {
        return Err(format!("the key \"{key:.100}\" is no field of the struct"));
    }
    let value = |field: &FieldRef| match json.member(field.name()) {
        Some(value) => read(value, field, strictness),
        None if strictness == Strictness::Lenient as i64 => Ok(Value::Null),
        None => Err(format!(
            "'{:.100}' has no key \"{}\"",
            compact(json),
            field.name()
        )),
    };
    fields.iter().map(value).collect()
}

/// A text that casts to a plain type as the JSON value would: `1.0` and `true` are integers.
fn spell<'a>(json: Json<'_, 'a>, to: &DataType) -> Value<'a> {
    let text = json.text();
    let number = || text.parse::<f64>().unwrap_or(f64::NAN);
    match json.kind() {
        Kind::Number if to.is_integer() && text.contains(['.', 'e', 'E']) => {
            // Adding zero drops the sign of a negative one.
            format!("{:.0}", number().round_ties_even() + 0.0).into()
        }
        Kind::Number if *to == DataType::Boolean => (number() != 0.0).to_string().into(),
        Kind::Boolean if to.is_numeric() => u8::from(text == "true").to_string().into(),
        _ => as_text(json),
    }
}

/// The type that a structure such as `{"a": "INTEGER", "b": ["VARCHAR"]}` stands for.
pub(crate) fn structure_type(structure: &str) -> Result<ast::DataType> {
    let mut parser = Parser::default();
    let json = parser
        .parse(structure)
        .map_err(|cause| plan_datafusion_err!("{cause}"))?;
    sql_type(json, 1)
}

fn sql_type(structure: Json, level: usize) -> Result<ast::DataType> {
    limits::NESTING.check(level)?;
    let mut keys = HashSet::new();
    let mut field = |(key, value): (&str, Json)| match keys.insert(key.to_lowercase()) {
        true => Ok(StructField {
            field_name: Some(build::quoted(key)),
            field_type: sql_type(value, level + 1)?,
            options: None,
        }),
        false => plan_err!("a structure has the key \"{key}\" twice"),
    };
    let name = structure.text();
    match (
        structure.kind(),
        &structure.children().collect::<Vec<_>>()[..],
    ) {
        (Kind::Array, [item]) => {
            let item = Box::new(sql_type(*item, level + 1)?);
            Ok(ast::DataType::Array(ArrayElemTypeDef::SquareBracket(
                item, None,
            )))
        }
        (Kind::Object, [_, ..]) => {
            let fields = structure.members().map(|(key, value)| field((key, value)));
            Ok(ast::DataType::Struct(
                fields.collect::<Result<_>>()?,
                StructBracketKind::AngleBrackets,
            ))
        }
        // `json_structure` says NULL where it has seen no other value.
        (Kind::String, _) if ["JSON", "NULL"].contains(&&*name.to_uppercase()) => Ok(
            ast::DataType::Custom(Marker::JSON.name().into(), Vec::new()),
        ),
        (Kind::String, _) if name.len() <= LONGEST_TYPE_NAME => parse_template(name, |parser| {
            let data_type = parser.parse_data_type()?;
            parser.expect_token(&Token::EOF).map(|_| data_type)
        }),
        _ => plan_err!(
            "a structure is a type's name, an array of one structure, or an object of several; not {:.100}",
            compact(structure)
        ),
    }
}
