//! The rows of `json_each` and `json_tree`, as a list of structs.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::{self, UInt64, Utf8};
use arrow::datatypes::Field;
use datafusion::common::Result;

use super::document::{Json, Kind, Parser};
use super::path::Path;
use super::read::{scalar, type_name};
use super::write::{self, compact};
use crate::functions::rowwise::Takes::Text;
use crate::functions::rowwise::{Call, Fallible, Function, Value, by_batch, check_size, list_of};

pub(super) fn functions() -> [Function; 2] {
    let fields = [
        ("key", Utf8),
        ("value", Utf8),
        ("type", Utf8),
        ("atom", Utf8),
        ("id", UInt64),
        ("parent", UInt64),
        ("fullkey", Utf8),
        ("path", Utf8),
    ];
    let fields = fields.map(|(name, data_type)| Field::new(name, data_type, true));
    let gives = list_of(DataType::Struct(fields.into_iter().collect()));
    ["json_children", "json_descendants"]
        .map(|name| by_batch(name, &[&[Text], &[Text, Text]], gives.clone(), entries))
}

fn entries(call: &Call) -> Result<ArrayRef> {
    let mut parser = Parser::default();
    call.map(|row| {
        let root = parser.parse(row.text(0))?;
        let written = row.optional_text(1).unwrap_or("$");
        let path = Path::parse(written)?;
        if path.has_wildcard() || written.starts_with('/') {
            return Err("the path must be a key, or a JSONPath with no wildcard".into());
        }
        let start = match written.starts_with('$') {
            true => written.to_owned(),
            false => format!("$.{}", write::string(written)),
        };
        let mut walk = Walk {
            root,
            is_deep: call.name == "json_descendants",
            rows: Vec::new(),
            bytes: 0,
        };
        if let Some(json) = path.find(root) {
            if walk.is_deep || !matches!(json.kind(), Kind::Array | Kind::Object) {
                walk.add(json, None, None, [&start, &start])?;
            }
            walk.add_children(json, &start)?;
        }
        Ok(Value::Nested(walk.rows))
    })
}

struct Walk<'d, 'a> {
    root: Json<'d, 'a>,
    is_deep: bool,
    rows: Vec<Value<'a>>,
    /// Each level repeats the text of those inside it.
    bytes: usize,
}

impl<'d, 'a> Walk<'d, 'a> {
    fn add_children(&mut self, parent: Json<'d, 'a>, path: &str) -> Fallible<()> {
        let items = (parent.items().enumerate())
            .map(|(place, item)| (place.to_string(), format!("{path}[{place}]"), item));
        let members = (parent.members())
            .map(|(key, value)| (key.to_string(), format!("{path}.{}", step(key)), value));
        let parent_id = self.is_deep.then(|| parent.place_in(self.root));
        for (key, own_path, child) in items.chain(members) {
            self.add(child, Some(key), parent_id, [&own_path, path])?;
            if self.is_deep {
                self.add_children(child, &own_path)?;
            }
        }
        Ok(())
    }

    /// `paths` are the value's own and its parent's.
    fn add(
        &mut self,
        json: Json<'d, 'a>,
        key: Option<String>,
        parent: Option<usize>,
        paths: [&str; 2],
    ) -> Fallible<()> {
        let text = compact(json);
        self.bytes += text.len() + paths[0].len() + paths[1].len();
        check_size(self.bytes)?;
        self.rows.push(Value::Nested(vec![
            key.into(),
            text.into(),
            type_name(json).into(),
            scalar(json),
            json.place_in(self.root).into(),
            parent.into(),
            paths[0].to_owned().into(),
            paths[1].to_owned().into(),
        ]));
        Ok(())
    }
}

/// A key as a step of a path, in quotes unless it is a plain name.
fn step(key: &str) -> String {
    let is_name = key.starts_with(|first: char| first.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_name {
        key.to_owned()
    } else {
        write::string(key)
    }
}
