//! Turns a pattern of GLOB into a regular expression.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::ScalarUDF;

use super::kernel::{Types, kernel};

pub(super) fn function() -> Arc<ScalarUDF> {
    let types = |given: &[DataType]| {
        let fits = matches!(given, [text] if text.is_string() || text.is_null());
        Types::of([DataType::Utf8], DataType::Utf8).filter(|_| fits)
    };
    kernel("glob_pattern", types, glob_patterns)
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
