//! The functions that match a pattern.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::{self, Boolean, Utf8};
use arrow::datatypes::Field;
use datafusion::common::Result;
use regex::{Captures, Regex};

use super::{ONE_TEXT, pattern};
use crate::functions::rowwise::Takes::{Integer, Text, Texts};
use crate::functions::rowwise::{
    Call, Fallible, Forms, Function, Memo, Outcome, Planned, Row, Value, by_batch, by_row, list_of,
    texts_of,
};

pub(super) fn functions() -> Vec<Function> {
    const MATCH: Forms = &[&[Text, Text], &[Text, Text, Text]];
    const EXTRACT: Forms = &[
        &[Text, Text],
        &[Text, Text, Integer],
        &[Text, Text, Texts],
        &[Text, Text, Text],
        &[Text, Text, Integer, Text],
        &[Text, Text, Texts, Text],
    ];
    const SPLIT: &str = "regexp_split_to_array string_split_regex str_split_regex";
    let likes = [
        "like_escape",
        "not_like_escape",
        "ilike_escape",
        "not_ilike_escape",
    ];
    let mut functions = vec![
        by_batch("regexp_matches", MATCH, Boolean, |call| {
            search(call, is_match)
        }),
        by_batch("regexp_full_match", MATCH, Boolean, |call| {
            search(call, is_match)
        }),
        by_batch("regexp_extract", EXTRACT, Utf8, |call| {
            search(call, extract)
        })
        .decided_by(2, type_of_groups)
        .strict_in(2),
        by_batch("regexp_extract_all", EXTRACT, Utf8, |call| {
            search(call, extract_all)
        })
        .decided_by(2, |planned| type_of_groups(planned).map(list_of)),
        by_batch(SPLIT, MATCH, list_of(Utf8), |call| search(call, split)).strict_in(1),
        by_row("regexp_escape", ONE_TEXT, Utf8, escape),
    ];
    functions.extend(likes.map(|name| by_batch(name, &[&[Text, Text, Text]], Boolean, like)));
    functions
}

/// A list of names gives a struct, with a field for each group.
fn type_of_groups(planned: Planned) -> Fallible<DataType> {
    if !planned.types.get(2).is_some_and(|groups| groups.is_list()) {
        return Ok(Utf8);
    }
    let names = planned
        .literal
        .and_then(texts_of)
        .filter(|names| !names.is_empty());
    let names = names.ok_or("a list of names must be a constant, with no NULL")?;
    let mut seen = std::collections::HashSet::new();
    if let Some(name) = names.iter().find(|name| !seen.insert(name.to_lowercase())) {
        return Err(format!("the name '{name}' is listed twice"));
    }
    Ok(DataType::Struct(
        names
            .into_iter()
            .map(|name| Field::new(name, Utf8, true))
            .collect(),
    ))
}

/// The options, if there are any, come last.
fn options(row: Row<'_>) -> &str {
    row.text((row.count() - 1).max(2))
}

fn search(call: &Call, kernel: for<'a> fn(Row<'a>, &Regex) -> Outcome<'a>) -> Result<ArrayRef> {
    let is_whole = call.name == "regexp_full_match";
    let mut regex = Memo::new();
    call.map(|row| {
        let regex = regex.get(
            (row.text(1), options(row)),
            |(pattern, options)| match call.name {
                "regexp_extract" => pattern::regex(pattern, &options.replace('k', ""), false),
                _ => pattern::regex(pattern, options, is_whole),
            },
        )?;
        kernel(row, regex)
    })
}

fn is_match<'a>(row: Row<'a>, regex: &Regex) -> Outcome<'a> {
    Ok(regex.is_match(row.text(0)).into())
}

fn group<'a>(captures: &Captures<'a>, number: usize) -> Option<&'a str> {
    captures.get(number).map(|found| found.as_str())
}

fn check_groups(regex: &Regex, wanted: usize) -> Fallible<()> {
    match regex.captures_len() - 1 {
        groups if groups < wanted => Err(format!("the pattern has no group {wanted}")),
        _ => Ok(()),
    }
}

/// What is not found is empty. With the option `k`, a text with no match is kept.
fn extract<'a>(row: Row<'a>, regex: &Regex) -> Outcome<'a> {
    let text = row.text(0);
    let otherwise = if options(row).contains('k') { text } else { "" };
    if let Some(names) = row.texts(2) {
        check_groups(regex, names.len())?;
        let captures = regex.captures(text);
        let field = |number| captures.as_ref().and_then(|found| group(found, number));
        return Ok((1..=names.len())
            .map(|number| field(number).unwrap_or_default())
            .collect());
    }
    let found = match row.value(2) {
        Value::Null if row.count() > 2 => None,
        Value::Integer(number @ 1..=9) if number as usize >= regex.captures_len() => None,
        Value::Integer(number @ 1..=9) => {
            let captures = regex.captures(text);
            captures.map(|found| group(&found, number as usize).unwrap_or_default())
        }
        Value::Integer(..=-1 | 10..) => return Err("the group must be from 0 to 9".into()),
        _ => regex.find(text).map(|found| found.as_str()),
    };
    Ok(found.unwrap_or(otherwise).into())
}

fn extract_all<'a>(row: Row<'a>, regex: &Regex) -> Outcome<'a> {
    let text = row.text(0);
    let names = row.texts(2).map(|names| names.len());
    let mut items = Vec::new();
    let Ok(number) = usize::try_from(row.integer(2)) else {
        return Ok(Value::Nested(items));
    };
    // Unlike the crate's iterator, this finds an empty match right after another match.
    let mut start = 0;
    while start <= text.len()
        && let Some(captures) = regex.captures_at(text, start)
    {
        check_groups(regex, names.unwrap_or(number))?;
        items.push(match names {
            Some(names) => (1..=names).map(|number| group(&captures, number)).collect(),
            None => group(&captures, number).into(),
        });
        let end = captures.get_match().end();
        start = if end > start {
            end
        } else {
            after_character(text, end)
        };
    }
    Ok(Value::Nested(items))
}

fn after_character(text: &str, start: usize) -> usize {
    start + text[start..].chars().next().map_or(1, char::len_utf8)
}

/// An empty match at the start of an item ends it after one character.
fn split<'a>(row: Row<'a>, regex: &Regex) -> Outcome<'a> {
    let text = row.text(0);
    if text.is_empty() && row.optional_text(1) == Some("") {
        return Ok(Value::Nested(Vec::new()));
    }
    let mut items = Vec::new();
    let mut start = 0;
    while start < text.len()
        && row.optional_text(1).is_some()
        && let Some(found) = regex.find_at(text, start)
    {
        let cut = match after_character(text, start) {
            _ if found.end() > start => found.range(),
            next if next < text.len() => next..next,
            _ => break,
        };
        items.push(&text[start..cut.start]);
        start = cut.end;
    }
    Ok(items.into_iter().chain([&text[start..]]).collect())
}

fn escape(row: Row) -> Outcome {
    let mut escaped = String::new();
    for character in row.text(0).chars() {
        match character {
            '\0' => escaped += r"\x00",
            '0'..='9' | 'A'..='Z' | 'a'..='z' | '_' | '\u{80}'.. => escaped.push(character),
            _ => escaped.extend(['\\', character]),
        }
    }
    Ok(escaped.into())
}

fn like(call: &Call) -> Result<ArrayRef> {
    let (is_negated, ignores_case) = (call.name.starts_with("not_"), call.name.contains("ilike"));
    let mut regex = Memo::new();
    call.map(|row| {
        let regex = regex.get((row.text(1), row.text(2)), |(pattern, escape)| {
            pattern::like(pattern, escape, ignores_case)
        })?;
        Ok((regex.is_match(row.text(0)) != is_negated).into())
    })
}
