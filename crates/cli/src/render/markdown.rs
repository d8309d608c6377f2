//! A table in GitHub's Markdown.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::text::escape;
use super::{Kind, for_each_row};
use crate::failure::Result;

pub fn markdown(
    out: &mut impl Write,
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<()> {
    let mut line = |cells: Vec<String>| Ok(writeln!(out, "| {} |", cells.join(" | "))?);
    let alignment = |kind| if kind == Kind::Number { "---:" } else { "---" }.into();
    line(
        schema
            .fields()
            .iter()
            .map(|field| literal(field.name()))
            .collect(),
    )?;
    line(
        schema
            .fields()
            .iter()
            .map(|field| alignment(Kind::of(field.data_type())))
            .collect(),
    )?;
    for_each_row(batches, |row| {
        line(row.iter().map(|cell| literal(cell)).collect())
    })
}

/// Escapes text so that Markdown shows it unchanged, and keeps it within one cell.
fn literal(text: &str) -> String {
    let characters: Vec<char> = text.replace("\r\n", "\n").chars().collect();
    let in_word = |index: Option<usize>| {
        index
            .and_then(|index| characters.get(index))
            .is_some_and(|c| c.is_alphanumeric())
    };
    let mut markup = String::with_capacity(text.len());
    for (index, &character) in characters.iter().enumerate() {
        match character {
            '\n' => markup.push_str("<br>"),
            '&' => markup.push_str("&amp;"),
            '<' => markup.push_str("&lt;"),
            '>' => markup.push_str("&gt;"),
            // An underscore inside a word never marks emphasis, and names are full of them.
            '_' if in_word(index.checked_sub(1)) && in_word(Some(index + 1)) => markup.push('_'),
            '|' | '\\' | '`' | '*' | '_' | '~' | '[' | ']' => markup.extend(['\\', character]),
            _ => markup.push(character),
        }
    }
    escape(&markup)
}
