//! `json_set`, `json_insert`, `json_replace` and `json_remove`.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::Utf8;
use datafusion::common::Result;

use super::build::encode;
use super::document::{Json, Kind, MAX_DEPTH, Parser};
use super::path::{Path, Step};
use super::write;
use crate::functions::rowwise::Takes::{Any, Text};
use crate::functions::rowwise::{Call, Fallible, Function, by_batch};

pub(super) fn functions() -> [Function; 4] {
    let putting = |name| by_batch(name, &[&[Text, Text, Any]], Utf8, edit_rows);
    [
        putting("json_set"),
        putting("json_insert"),
        putting("json_replace"),
        by_batch("json_remove", &[&[Text, Text]], Utf8, edit_rows),
    ]
}

/// What to do at the end of a path.
struct Edit<'a> {
    /// The JSON to put there, or `None` to remove what is there.
    value: Option<&'a str>,
    if_present: bool,
    if_missing: bool,
}

enum Outcome {
    Kept,
    Removed,
    Changed(String),
}

fn edit_rows(call: &Call) -> Result<ArrayRef> {
    let values = call.arguments.get(2).map(|value| {
        let is_json = value.array.data_type().is_string();
        encode(&value.array, is_json)
    });
    let values = values.transpose()?;
    let mut parser = Parser::default();
    call.map(|row| {
        let edit = Edit {
            value: values
                .as_ref()
                .and_then(|values| values[row.position(2)].as_deref()),
            if_present: call.name != "json_insert",
            if_missing: call.name != "json_replace",
        };
        let steps = steps_of(row.text(1))?;
        let json = parser.parse(row.text(0))?;
        Ok(edit.apply(json, &steps).text_of(json).into())
    })
}

fn steps_of(text: &str) -> Fallible<Vec<Step>> {
    match Path::parse(text)? {
        path if path.has_wildcard() => Err("the path may have no wildcard".into()),
        path if path.0.len() > MAX_DEPTH => {
            Err(format!("the path is past the limit of {MAX_DEPTH} levels"))
        }
        Path(steps) => {
            let as_edited = |step| match step {
                Step::MinusZero => Step::End,
                other => other,
            };
            Ok(steps.into_iter().map(as_edited).collect())
        }
    }
}

impl Outcome {
    fn text_of(self, old: Json) -> Option<String> {
        match self {
            Self::Kept => Some(write::compact(old)),
            Self::Removed => None,
            Self::Changed(new) => Some(new),
        }
    }
}

impl Edit<'_> {
    fn apply(&self, json: Json, steps: &[Step]) -> Outcome {
        let [step, rest @ ..] = steps else {
            return match self.value {
                _ if !self.if_present => Outcome::Kept,
                Some(value) => Outcome::Changed(value.to_owned()),
                None => Outcome::Removed,
            };
        };
        let Some(child) = step.find(json) else {
            return self
                .add(json, step, rest)
                .map_or(Outcome::Kept, Outcome::Changed);
        };
        let mut new = match self.apply(child, rest) {
            Outcome::Kept => return Outcome::Kept,
            outcome => outcome.text_of(child),
        };
        let place = child.place_in(json);
        let respell = |key: &str, old: Json| match step {
            _ if old.place_in(json) == place => new.take(),
            // An object may repeat the key.
            Step::Key(same) | Step::Token(same) if rest.is_empty() && same == key => None,
            _ => Some(write::compact(old)),
        };
        Outcome::Changed(rebuilt(json, respell, None))
    }

    /// The array or object with one more child, where `step` finds none.
    fn add(&self, json: Json, step: &Step, rest: &[Step]) -> Option<String> {
        let value = self.value.filter(|_| self.if_missing)?;
        let child = rest
            .iter()
            .rev()
            .try_fold(value.to_owned(), |inner, step| match step {
                Step::Key(key) | Step::Token(key) => {
                    Some(write::object([(key.as_str(), inner)].into_iter()))
                }
                _ => step.is_end_of(0).then(|| format!("[{inner}]")),
            })?;
        let key = match (json.kind(), step) {
            (Kind::Object, Step::Key(key) | Step::Token(key)) => key.as_str(),
            (Kind::Array, _) if step.is_end_of(json.items().count()) => "",
            _ => return None,
        };
        let keep = |_: &str, old: Json| Some(write::compact(old));
        Some(rebuilt(json, keep, Some((key, child))))
    }
}

/// An array or an object with its children respelled or dropped, and perhaps a last one. The keys
/// of an array's children are empty.
fn rebuilt(
    json: Json,
    mut respell: impl FnMut(&str, Json) -> Option<String>,
    last: Option<(&str, String)>,
) -> String {
    if json.kind() == Kind::Array {
        let items = json.items().filter_map(|item| respell("", item));
        return write::array(items.chain(last.map(|(_, item)| item)));
    }
    let members = json.members();
    let members = members.filter_map(|(key, value)| Some((&**key, respell(key, value)?)));
    write::object(members.chain(last))
}
