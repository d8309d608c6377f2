//! `list_transform` and `list_filter`, which evaluate a lambda on the items of many lists at once.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, LargeListArray, UInt64Array, new_empty_array,
};
use arrow::compute::{concat, take, take_arrays};
use datafusion::common::Result;

use super::body::Compiled;
use crate::functions::lists::{as_large_list, list_of};

/// A captured value is copied for each item, so this many items are evaluated at a time.
const CHUNK: usize = 4096;

/// Each item of a list that is not NULL: its list's row, and its place among all the values.
fn items(lists: &LargeListArray) -> impl Iterator<Item = (usize, i64)> {
    let offsets = lists.value_offsets();
    let rows = (0..lists.len()).filter(|row| lists.is_valid(*row));
    rows.flat_map(|row| (offsets[row]..offsets[row + 1]).map(move |item| (row, item)))
}

/// The body's value for each of [`items`].
fn results(body: &Compiled, lists: &LargeListArray, captures: &[ArrayRef]) -> Result<ArrayRef> {
    let mut items = items(lists).peekable();
    let mut chunks = vec![new_empty_array(&body.result_type)];
    while items.peek().is_some() {
        let chunk: Vec<_> = items.by_ref().take(CHUNK).collect();
        let rows = UInt64Array::from_iter_values(chunk.iter().map(|(row, _)| *row as u64));
        let places = Int64Array::from_iter_values(chunk.iter().map(|(_, item)| *item));
        let position = |(row, item): &(usize, i64)| item - lists.value_offsets()[*row] + 1;
        let positions = Int64Array::from_iter_values(chunk.iter().map(position));
        let parameters = [take(lists.values(), &places, None)?, Arc::new(positions)];
        chunks.push(body.evaluate(
            &parameters,
            &take_arrays(captures, &rows, None)?,
            chunk.len(),
        )?);
    }
    Ok(concat(
        &chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
    )?)
}

pub(super) fn transform(
    body: &Compiled,
    lists: &ArrayRef,
    captures: &[ArrayRef],
) -> Result<ArrayRef> {
    let lists = as_large_list(lists)?;
    let length = |row| {
        lists
            .is_valid(row)
            .then(|| lists.value_length(row) as usize)
    };
    list_of(
        results(body, &lists, captures)?,
        (0..lists.len()).map(length),
    )
}

pub(super) fn filter(body: &Compiled, lists: &ArrayRef, captures: &[ArrayRef]) -> Result<ArrayRef> {
    let lists = as_large_list(lists)?;
    let passes = results(body, &lists, captures)?;
    let mut lengths: Vec<_> = (0..lists.len())
        .map(|row| lists.is_valid(row).then_some(0))
        .collect();
    let mut kept = Vec::new();
    for ((row, item), passes) in items(&lists).zip(passes.as_boolean()) {
        if let (Some(true), Some(length)) = (passes, &mut lengths[row]) {
            *length += 1;
            kept.push(item);
        }
    }
    list_of(
        take(lists.values(), &Int64Array::from(kept), None)?,
        lengths,
    )
}
