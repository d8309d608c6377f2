//! DuckDB's functions of JSON. There is no type for it: JSON is text, as Lance's JSON columns are
//! once they are read.

mod build;
mod document;
mod edit;
mod entries;
mod path;
mod read;
mod structure;
mod typed;
mod write;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::{self, Boolean, Utf8};
use arrow::datatypes::Field;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::planner::RawBinaryExpr;
use datafusion::logical_expr::{Expr, ScalarUDF, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::rowwise::Takes::{More, Text};
use super::rowwise::{Call, Function, by_batch};
use document::{Json, Kind, Parser};
pub(crate) use typed::{JSON_TEXTS, Strictness, structure_type};

const EXTENSION: &str = "arrow.json";
const EXTENSION_TYPE_NAME_KEY: &str = "ARROW:extension:name";

pub(crate) const CAST_TO_JSON: &str = "cast_to_json";
pub(crate) const TRY_CAST_TO_JSON: &str = "try_cast_to_json";
/// A struct with only this field holds text that goes into other JSON as it is, and not as a string.
pub(crate) const EMBEDDED: &str = "__json";

pub(super) fn all() -> impl Iterator<Item = Arc<ScalarUDF>> {
    static ALL: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
        let functions = [
            by_batch("json", &[&[Text]], Utf8, |call| {
                respell(call, write::compact)
            }),
            by_batch("json_pretty", &[&[Text]], Utf8, |call| {
                respell(call, write::pretty)
            }),
            by_batch("json_valid", &[&[Text]], Boolean, json_valid),
            by_batch("json_contains", &[&[Text, Text]], Boolean, json_contains),
            by_batch(
                "json_merge_patch",
                &[&[Text, Text, Text, More]],
                Utf8,
                json_merge_patch,
            )
            .strict_in(0),
        ];
        let all = functions
            .into_iter()
            .chain(read::functions())
            .chain(build::functions())
            .chain(edit::functions())
            .chain(entries::functions())
            .chain([structure::function(), typed::function()]);
        all.map(Function::finish).collect()
    });
    ALL.iter().cloned()
}

/// `->` and `->>`.
pub(crate) fn plan_json_operator(expr: &RawBinaryExpr) -> Option<Expr> {
    let function = match expr.op {
        BinaryOperator::Arrow => read::extract(),
        BinaryOperator::LongArrow => read::extract_string(),
        _ => return None,
    };
    Some(
        function
            .finish()
            .call(vec![expr.left.clone(), expr.right.clone()]),
    )
}

pub(crate) fn extract_json(json: Expr, path: Expr) -> Expr {
    read::extract().finish().call(vec![json, path])
}

/// What to cast in place of some JSON, so that its strings lose their quotes and `null` is NULL.
pub(crate) fn unquoted_json(json: Expr, to: &DataType, strictness: Strictness) -> Result<Expr> {
    let arguments = vec![
        json,
        lit(ScalarValue::try_from(to)?),
        lit(strictness as i64),
    ];
    Ok(typed::function().finish().call(arguments))
}

pub(crate) fn json_field(name: &str) -> Field {
    let metadata = [(EXTENSION_TYPE_NAME_KEY.to_owned(), EXTENSION.to_owned())];
    Field::new(name, Utf8, true).with_metadata(metadata.into())
}

pub(crate) fn is_json_field(field: &Field) -> bool {
    field.extension_type_name() == Some(EXTENSION)
}

fn respell(call: &Call, write: fn(Json) -> String) -> Result<ArrayRef> {
    let mut parser = Parser::default();
    call.map(|row| Ok(write(parser.parse(row.text(0))?).into()))
}

fn json_valid(call: &Call) -> Result<ArrayRef> {
    let mut parser = Parser::default();
    call.map(|row| Ok(parser.try_parse(row.text(0))?.is_some().into()))
}

fn json_contains(call: &Call) -> Result<ArrayRef> {
    let (mut wholes, mut parts) = (Parser::default(), Parser::default());
    call.map(|row| {
        let part = parts.parse(row.text(1))?;
        Ok(wholes
            .parse(row.text(0))?
            .any(&|value| covers(value, part))
            .into())
    })
}

/// Whether `whole` has all that `part` has, and perhaps more items and members.
fn covers(whole: Json, part: Json) -> bool {
    match part.kind() {
        kind if kind != whole.kind() => false,
        Kind::Array => part
            .items()
            .all(|part| whole.items().any(|whole| covers(whole, part))),
        Kind::Object => part
            .members()
            .all(|(key, part)| whole.member(key).is_some_and(|whole| covers(whole, part))),
        Kind::Number => write::number(whole.text()) == write::number(part.text()),
        _ => whole.text() == part.text(),
    }
}

/// A NULL patch gives NULL. A patch of anything but an object gives the patch.
fn json_merge_patch(call: &Call) -> Result<ArrayRef> {
    call.map(|row| {
        let mut merged: Option<String> = None;
        for place in 0..row.count() {
            let (mut targets, mut patches) = (Parser::default(), Parser::default());
            let patch = row
                .optional_text(place)
                .map(|text| patches.parse(text))
                .transpose()?;
            let target = merged
                .as_deref()
                .map(|text| targets.parse(text))
                .transpose()?;
            let patched = patch.map(|patch| match target {
                Some(target) if target.kind() == Kind::Object => merge(Some(target), patch),
                _ => write::compact(patch),
            });
            drop(targets);
            merged = patched;
        }
        Ok(merged.into())
    })
}

/// As in RFC 7396. The members that the patch leaves alone come first.
fn merge(target: Option<Json>, patch: Json) -> String {
    if patch.kind() != Kind::Object {
        return write::compact(patch);
    }
    let patched: HashSet<_> = patch.members().map(|(key, _)| &**key).collect();
    let members = || target.into_iter().flat_map(Json::members);
    let old: HashMap<_, _> = members().map(|(key, value)| (&**key, value)).collect();
    let kept = members()
        .filter(|(key, _)| !patched.contains(&***key))
        .map(|(key, value)| (&**key, write::compact(value)));
    let changed = (patch.members())
        .filter(|(_, value)| value.kind() != Kind::Null)
        .map(|(key, value)| (&**key, merge(old.get(&**key).copied(), value)));
    write::object(kept.chain(changed))
}
