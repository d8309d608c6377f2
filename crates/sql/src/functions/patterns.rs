//! Turns the patterns of `LIKE ... ESCAPE` and of GLOB into ones that Arrow matches.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::ScalarUDF;

use super::kernel::{Types, kernel};

pub(super) fn all() -> [Arc<ScalarUDF>; 2] {
    [
        kernel("like_pattern", texts::<2>, like_patterns),
        kernel("glob_pattern", texts::<1>, glob_patterns),
    ]
}

fn texts<const COUNT: usize>(given: &[DataType]) -> Option<Types> {
    let fits = given.len() == COUNT && given.iter().all(|text| text.is_string() || text.is_null());
    Types::of(vec![DataType::Utf8; COUNT], DataType::Utf8).filter(|_| fits)
}

/// The same pattern, with a backslash as its escape.
fn like_pattern(pattern: &str, escape: &str) -> Result<String> {
    if escape.chars().count() > 1 {
        return exec_err!("ESCAPE takes one character or none, not '{escape}'");
    }
    let mut respelled = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            _ if escape.starts_with(character) => match characters.next() {
                Some(literal @ ('%' | '_' | '\\')) => respelled.extend(['\\', literal]),
                Some(literal) => respelled.push(literal),
                None => return exec_err!("the pattern '{pattern}' ends in its escape character"),
            },
            '\\' => respelled.push_str("\\\\"),
            _ => respelled.push(character),
        }
    }
    Ok(respelled)
}

fn like_patterns(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let rows = arguments[0]
        .as_string::<i32>()
        .iter()
        .zip(arguments[1].as_string::<i32>());
    let patterns = rows.map(|(pattern, escape)| {
        pattern
            .zip(escape)
            .map(|(p, e)| like_pattern(p, e))
            .transpose()
    });
    Ok(Arc::new(patterns.collect::<Result<StringArray>>()?))
}

fn literal(character: char) -> String {
    regex::escape(character.encode_utf8(&mut [0; 4]))
}

/// The class that follows a `[`, as a regular expression. A `]` that comes first is a member.
fn class(characters: &mut std::iter::Peekable<std::str::Chars>) -> Option<String> {
    let negation = characters.next_if_eq(&'!').map_or("", |_| "^");
    // An empty class, since a reversed range adds nothing to it.
    let mut members = String::from(r"[^\s\S]");
    let mut first = characters.next()?;
    loop {
        let last = match characters.next_if_eq(&'-') {
            Some(_) => characters.next()?,
            None => first,
        };
        if first <= last {
            members += &format!("{}-{}", literal(first), literal(last));
        }
        first = characters.next()?;
        if first == ']' {
            return Some(format!("[{negation}{members}]"));
        }
    }
}

/// The regular expression for a GLOB pattern, unless that breaks off.
fn glob_pattern(pattern: &str) -> Option<String> {
    let mut regex = String::from("(?s)^");
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        regex += &match character {
            '*' => ".*".to_owned(),
            '?' => ".".to_owned(),
            '[' => class(&mut characters)?,
            '\\' => literal(characters.next()?),
            _ => literal(character),
        };
    }
    Some(regex + "$")
}

fn glob_patterns(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    // As in DuckDB, a broken pattern matches nothing.
    let regex = |pattern| glob_pattern(pattern).unwrap_or_else(|| r"[^\s\S]".to_owned());
    let patterns = arguments[0]
        .as_string::<i32>()
        .iter()
        .map(|pattern| pattern.map(regex));
    Ok(Arc::new(patterns.collect::<StringArray>()))
}
