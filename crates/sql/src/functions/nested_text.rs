//! Structs and maps as text, in DuckDB's spelling. Arrow has no such cast.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeStringArray};
use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result};

use super::lists::as_large_list;
use super::nested::item_of;
use super::rowwise::{check_size, display};

pub(super) fn has_fields(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(_) | DataType::Map(..))
        || item_of(data_type).is_some_and(|item| has_fields(item.data_type()))
}

pub(super) fn nested_text(values: &ArrayRef) -> Result<ArrayRef> {
    let texts = spell(values)?.into_iter().enumerate();
    let texts = texts.map(|(row, text)| values.is_valid(row).then_some(text));
    Ok(Arc::new(texts.collect::<LargeStringArray>()))
}

/// Each value as it stands inside another.
fn spell(values: &ArrayRef) -> Result<Vec<String>> {
    match values.data_type() {
        DataType::Struct(fields) => {
            let columns = values.as_struct().columns().iter().map(spell);
            let columns = columns.collect::<Result<Vec<_>>>()?;
            rows(values, ['{', '}'], &|row| {
                let members = fields.iter().zip(&columns);
                members
                    .map(|(field, texts)| format!("{}: {}", quoted(field.name()), texts[row]))
                    .collect()
            })
        }
        DataType::Map(..) => {
            let maps = values.as_map();
            let (keys, items) = (spell(maps.keys())?, spell(maps.values())?);
            let ends = maps.value_offsets();
            rows(values, ['{', '}'], &|row| {
                let entries = ends[row] as usize..ends[row + 1] as usize;
                entries
                    .map(|entry| format!("{}={}", keys[entry], items[entry]))
                    .collect()
            })
        }
        list if item_of(list).is_some() => {
            let lists = as_large_list(values)?;
            let items = spell(lists.values())?;
            let ends = lists.value_offsets();
            rows(values, ['[', ']'], &|row| {
                items[ends[row] as usize..ends[row + 1] as usize].to_vec()
            })
        }
        _ => Ok(display(values)?.into_iter().map(plain).collect()),
    }
}

fn rows(
    values: &dyn Array,
    [open, close]: [char; 2],
    parts: &dyn Fn(usize) -> Vec<String>,
) -> Result<Vec<String>> {
    let mut bytes = 0;
    let texts = (0..values.len()).map(|row| {
        let text = match values.is_valid(row) {
            true => format!("{open}{}{close}", parts(row).join(", ")),
            false => "NULL".to_owned(),
        };
        bytes += text.len();
        check_size(bytes).map_err(DataFusionError::Execution)?;
        Ok(text)
    });
    texts.collect()
}

/// In quotes only if it could be misread without them.
fn plain(text: Option<String>) -> String {
    let Some(text) = text else {
        return "NULL".to_owned();
    };
    let is_unclear = text.is_empty()
        || text.eq_ignore_ascii_case("null")
        || text.trim_ascii() != text
        || text.contains(|c| r#""'(),:=[\]{}"#.contains(c));
    if is_unclear { quoted(&text) } else { text }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
}
