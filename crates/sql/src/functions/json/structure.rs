//! `json_structure`, which gives the types of a JSON value in the form that `from_json` takes.

use std::collections::HashMap;

use arrow::datatypes::DataType::Utf8;

use super::document::{Json, Kind, Parser};
use super::read::type_name;
use super::write;
use crate::functions::rowwise::Takes::Text;
use crate::functions::rowwise::{Function, by_batch};

pub(super) fn function() -> Function {
    by_batch("json_structure", &[&[Text]], Utf8, |call| {
        let mut parser = Parser::default();
        call.map(|row| Ok(structure(vec![parser.parse(row.text(0))?]).into()))
    })
}

/// The structure that some values have in common.
fn structure(mut values: Vec<Json>) -> String {
    values.retain(|value| value.kind() != Kind::Null);
    let Some(first) = values.first() else {
        return write::string("NULL");
    };
    let has = |name| values.iter().any(|value| type_name(*value) == name);
    let name = match first.kind() {
        kind if values.iter().any(|value| value.kind() != kind) => "JSON",
        Kind::Array => {
            let items = values.iter().flat_map(|array| array.items());
            return format!("[{}]", structure(items.collect()));
        }
        Kind::Object
            if values
                .iter()
                .all(|object| object.members().next().is_none()) =>
        {
            "JSON"
        }
        Kind::Object => return fields(&values),
        Kind::Number if has("DOUBLE") => "DOUBLE",
        Kind::Number if has("BIGINT") && has("UBIGINT") => "HUGEINT",
        _ => type_name(*first),
    };
    write::string(name)
}

/// Each key of some objects, in the order of its first use.
fn fields(objects: &[Json]) -> String {
    let mut places = HashMap::new();
    let mut fields = Vec::new();
    for (key, value) in objects.iter().flat_map(|object| object.members()) {
        let place = *places.entry(key).or_insert(fields.len());
        if place == fields.len() {
            fields.push((&**key, Vec::new()));
        }
        fields[place].1.push(value);
    }
    write::object(
        fields
            .into_iter()
            .map(|(key, values)| (key, structure(values))),
    )
}
