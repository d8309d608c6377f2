//! Picks parts of texts and lists: `text[2:4]`, `list_where` and `list_select`.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::take;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::ScalarUDF;

use super::kernel::{Types, kernel};
use super::lists::{as_large_list, list_of};
use super::nested::item_of;

/// `text_slice(text, first, last)`
pub(crate) static TEXT_SLICE: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    let types = |given: &[DataType]| {
        let are_positions = given.len() == 3
            && given[1..]
                .iter()
                .all(|end| end.is_integer() || end.is_null());
        Types::of(
            [DataType::Utf8, DataType::Int64, DataType::Int64],
            DataType::Utf8,
        )
        .filter(|_| are_positions)
    };
    kernel("text_slice", types, text_slice)
});

pub(super) fn all() -> [Arc<ScalarUDF>; 3] {
    [
        Arc::clone(&TEXT_SLICE),
        kernel(
            "list_where",
            |given| list_and_choices(given, DataType::Boolean),
            list_where,
        ),
        kernel(
            "list_select",
            |given| list_and_choices(given, DataType::Int64),
            list_select,
        ),
    ]
}

/// Positions count characters from 1, or from the end if they are negative.
fn slice(text: &str, first: i64, last: i64) -> &str {
    let from_start = |position: i64| match position {
        ..0 => position + text.chars().count() as i64 + 1,
        _ => position,
    };
    let byte = |chars: i64| {
        text.char_indices()
            .nth(chars.max(0) as usize)
            .map_or(text.len(), |(byte, _)| byte)
    };
    text.get(byte(from_start(first) - 1)..byte(from_start(last)))
        .unwrap_or_default()
}

fn text_slice(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let [firsts, lasts] = [1, 2].map(|place| arguments[place].as_primitive::<Int64Type>());
    let rows = arguments[0]
        .as_string::<i32>()
        .iter()
        .zip(firsts)
        .zip(lasts);
    let slices = rows.map(|((text, first), last)| Some(slice(text?, first?, last?)));
    Ok(Arc::new(slices.collect::<StringArray>()))
}

fn list_and_choices(given: &[DataType], choice: DataType) -> Option<Types> {
    let item = |list: &DataType| match list {
        DataType::Null => Some(DataType::Null),
        _ => item_of(list).map(|item| item.data_type().clone()),
    };
    let [list, choices] = given else { return None };
    item(choices)?;
    let list = DataType::new_list(item(list)?, true);
    Types::of([list.clone(), DataType::new_list(choice, true)], list)
}

/// The items of each list at the positions that its choices stand for. Those outside it are NULL.
fn pick(arguments: &[ArrayRef], positions: fn(&ArrayRef) -> Vec<i64>) -> Result<ArrayRef> {
    let lists = as_large_list(&arguments[0])?;
    let mut places = Vec::new();
    let mut lengths = Vec::new();
    for (row, choices) in arguments[1].as_list::<i32>().iter().enumerate() {
        let Some(choices) = choices.filter(|_| lists.is_valid(row)) else {
            lengths.push(None);
            continue;
        };
        if choices.null_count() > 0 {
            return exec_err!("list_where and list_select take no NULL in their second list");
        }
        let place = |position: &i64| {
            (1..=lists.value_length(row))
                .contains(position)
                .then(|| lists.value_offsets()[row] + position - 1)
        };
        let positions = positions(&choices);
        places.extend(positions.iter().map(place));
        lengths.push(Some(positions.len()));
    }
    list_of(
        take(lists.values(), &Int64Array::from(places), None)?,
        lengths,
    )
}

fn list_where(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    pick(arguments, |mask| {
        mask.as_boolean()
            .values()
            .set_indices()
            .map(|index| index as i64 + 1)
            .collect()
    })
}

fn list_select(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    pick(arguments, |positions| {
        positions.as_primitive::<Int64Type>().values().to_vec()
    })
}
