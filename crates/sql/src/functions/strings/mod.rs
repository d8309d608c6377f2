//! DuckDB's functions of text.

mod codes;
mod formats;
mod paths;
mod pattern;
mod regexes;
mod similarity;
mod sizes;
mod specifier;

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType::{Int32, Int64, Null, Utf8};
use datafusion::functions::string;
use datafusion::logical_expr::ScalarUDF;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_segmentation::UnicodeSegmentation;

use super::patched::Patch;
use super::rowwise::Takes::{Integer, Text};
use super::rowwise::{Forms, Function, Outcome, Row, by_row, list_of};

const ONE_TEXT: Forms = &[&[Text]];

pub(super) fn all() -> impl Iterator<Item = Arc<ScalarUDF>> {
    static ALL: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
        let aliases = [
            ("prefix", string::starts_with()),
            ("suffix", string::ends_with()),
            ("ucase", string::upper()),
            ("lcase", string::lower()),
            ("editdist3", string::levenshtein()),
        ];
        let tables = [
            functions(),
            codes::functions(),
            formats::functions(),
            paths::functions(),
            regexes::functions(),
            similarity::functions(),
            sizes::functions(),
        ];
        (tables.into_iter().flatten().map(Function::finish))
            .chain(aliases.map(|(name, stock)| Patch::NONE.apply_as(name, &stock)))
            .chain(codes::extensions())
            .collect()
    });
    ALL.iter().cloned()
}

fn functions() -> Vec<Function> {
    const SUBSTRING: Forms = &[&[Text, Integer], &[Text, Integer, Integer]];
    vec![
        by_row("error", ONE_TEXT, Null, |row| Err(row.text(0).to_owned())).volatile(),
        by_row("strlen", ONE_TEXT, Int64, |row| {
            Ok(row.text(0).len().into())
        }),
        by_row("unicode ord", ONE_TEXT, Int32, |row| {
            Ok(row
                .text(0)
                .chars()
                .next()
                .map_or(-1, |first| first as i32)
                .into())
        }),
        by_row("nfc_normalize", ONE_TEXT, Utf8, |row| {
            Ok(String::from_iter(row.text(0).nfc()).into())
        }),
        by_row("strip_accents", ONE_TEXT, Utf8, |row| {
            let letters = row.text(0).nfd().filter(|c| !is_combining_mark(*c));
            Ok(String::from_iter(letters.nfc()).into())
        }),
        by_row(
            "string_split str_split split",
            &[&[Text, Text]],
            list_of(Utf8),
            split,
        )
        .strict_in(1),
        by_row("length_grapheme", ONE_TEXT, Int64, |row| {
            Ok(row.text(0).graphemes(true).count().into())
        }),
        // A negative count leaves that many out at the other end.
        by_row("left_grapheme", &[&[Text, Integer]], Utf8, |row| {
            graphemes(row, |length| match row.integer(1) {
                count @ 0.. => 0..count,
                count => 0..length + count,
            })
        }),
        by_row("right_grapheme", &[&[Text, Integer]], Utf8, |row| {
            graphemes(row, |length| match row.integer(1) {
                count @ 0.. => length - count..length,
                count => count.saturating_neg()..length,
            })
        }),
        by_row("substring_grapheme", SUBSTRING, Utf8, substring),
    ]
}

fn split(row: Row) -> Outcome {
    let text = row.text(0);
    Ok(match row.optional_text(1) {
        None => [text].into_iter().collect(),
        Some("") => text.split_inclusive(|_| true).collect(),
        Some(separator) => text.split(separator).collect(),
    })
}

/// The graphemes at the positions that `choose` gives for their count.
fn graphemes<'a>(row: Row<'a>, choose: impl Fn(i64) -> Range<i64>) -> Outcome<'a> {
    let text = row.text(0);
    let chosen = choose(text.graphemes(true).count() as i64);
    let byte = |position: i64| {
        let found = text.grapheme_indices(true).nth(position.max(0) as usize);
        found.map_or(text.len(), |(byte, _)| byte)
    };
    Ok(text
        .get(byte(chosen.start)..byte(chosen.end))
        .unwrap_or_default()
        .into())
}

/// A negative start counts from the end, and a negative count takes what is before the start.
fn substring(row: Row) -> Outcome {
    graphemes(row, |length| {
        let start = match row.integer(1) {
            start @ 0.. => start - 1,
            start => length + start,
        };
        match row.integer(2) {
            _ if row.count() == 2 => start..length,
            count @ 0.. => start..start.saturating_add(count),
            count => start.saturating_add(count)..start,
        }
    })
}
