//! How alike two texts are, by their characters.

use std::collections::BTreeSet;

use arrow::datatypes::DataType::{Float64, Int64};

use crate::functions::rowwise::Takes::{Number, Text};
use crate::functions::rowwise::{Fallible, Forms, Function, Outcome, Row, by_row};

/// The most pairs of characters to compare. Time, and for some measures memory, grows with them.
const MAX_PAIRS: usize = 25_000_000;

pub(super) fn functions() -> Vec<Function> {
    const PAIR: Forms = &[&[Text, Text]];
    const WITH_CUTOFF: Forms = &[&[Text, Text], &[Text, Text, Number]];
    vec![
        by_row("jaro_similarity", WITH_CUTOFF, Float64, |row| {
            score(row, strsim::jaro)
        }),
        by_row("jaro_winkler_similarity", WITH_CUTOFF, Float64, |row| {
            score(row, strsim::jaro_winkler)
        }),
        by_row("damerau_levenshtein", PAIR, Int64, |row| {
            let (left, right) = short_texts(row)?;
            Ok(strsim::damerau_levenshtein(left, right).into())
        }),
        by_row("hamming mismatches", PAIR, Int64, |row| {
            let (left, right) = filled_texts(row)?;
            Ok(strsim::hamming(left, right)
                .map_err(|_| "the texts must be of one length")?
                .into())
        }),
        by_row("jaccard", PAIR, Float64, |row| {
            let (left, right) = filled_texts(row)?;
            let [left, right] = [left, right].map(|text| BTreeSet::from_iter(text.chars()));
            let shared = left.intersection(&right).count();
            Ok((shared as f64 / (left.len() + right.len() - shared) as f64).into())
        }),
    ]
}

fn short_texts(row: Row<'_>) -> Fallible<(&str, &str)> {
    let (left, right) = (row.text(0), row.text(1));
    if left.chars().count().saturating_mul(right.chars().count()) > MAX_PAIRS {
        return Err(format!(
            "the product of the texts' lengths is past the limit of {MAX_PAIRS}"
        ));
    }
    Ok((left, right))
}

fn filled_texts(row: Row<'_>) -> Fallible<(&str, &str)> {
    match (row.text(0), row.text(1)) {
        ("", _) | (_, "") => Err("a text must not be empty".into()),
        texts => Ok(texts),
    }
}

/// Zero if a text is empty, or if the score is below the cutoff.
fn score(row: Row, measure: fn(&str, &str) -> f64) -> Outcome {
    let (left, right) = short_texts(row)?;
    let score = if left.is_empty() {
        0.0
    } else {
        measure(left, right)
    };
    Ok(if score < row.number(2) { 0.0 } else { score }.into())
}
