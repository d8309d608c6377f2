//! `list_grade_up`: the positions of a list's items, in the order of their values.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DynComparator, Int64Array, LargeListArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::ScalarUDF;

use super::floats::canonical_array;
use super::kernel::{Types, kernel};
use super::lists::{as_large_list, list_of};
use super::nested::{comparator, item_of};

/// Takes a list, its direction and the place of its NULLs. Further lists with theirs break ties.
pub(super) fn function() -> Arc<ScalarUDF> {
    kernel("list_grade_up", types, grade_up)
}

fn types(given: &[DataType]) -> Option<Types> {
    let argument = |(place, given): (usize, &DataType)| match place % 3 {
        0 => (given.is_null() || item_of(given).is_some()).then(|| given.clone()),
        _ => given.is_string().then_some(DataType::Utf8),
    };
    let arguments: Vec<_> = given
        .iter()
        .enumerate()
        .map(argument)
        .collect::<Option<_>>()?;
    Types::of(arguments, DataType::new_list(DataType::Int64, true)).filter(|_| !given.is_empty())
}

struct Key<'a> {
    lists: LargeListArray,
    nulls: Option<NullBuffer>,
    compare: DynComparator,
    options: &'a [ArrayRef],
}

impl<'a> Key<'a> {
    fn new(arguments: &'a [ArrayRef]) -> Result<Self> {
        let lists = as_large_list(&arguments[0])?;
        let items = canonical_array(lists.values())?;
        Ok(Self {
            nulls: items.logical_nulls(),
            compare: comparator(&items, &items)?,
            lists,
            options: &arguments[1..],
        })
    }

    /// Whether an option is the second of its two choices.
    fn is_other(&self, place: usize, row: usize, choices: [&str; 2]) -> Result<bool> {
        let Some(option) = self.options.get(place) else {
            return Ok(false);
        };
        let given = option.as_string::<i32>().value(row);
        match choices
            .iter()
            .position(|choice| choice.eq_ignore_ascii_case(given))
        {
            Some(choice) => Ok(choice == 1),
            None => exec_err!("list_grade_up takes '{}' or '{}'", choices[0], choices[1]),
        }
    }

    /// Sorts some positions in a row's list, and keeps the order of ties.
    fn sort(&self, row: usize, positions: &mut [usize]) -> Result<()> {
        if self.lists.value_length(row) as usize != positions.len() {
            return exec_err!("list_grade_up takes lists of one length");
        }
        let is_descending = self.is_other(0, row, ["ASC", "DESC"])?;
        let nulls_first = self.is_other(1, row, ["NULLS LAST", "NULLS FIRST"])?;
        let start = self.lists.value_offsets()[row] as usize;
        let is_null = |item| self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(item));
        let turned = |order: Ordering, turns| if turns { order.reverse() } else { order };
        positions.sort_by(|a, b| match (is_null(start + a), is_null(start + b)) {
            (false, false) => turned((self.compare)(start + a, start + b), is_descending),
            (a_is_null, b_is_null) => turned(a_is_null.cmp(&b_is_null), nulls_first),
        });
        Ok(())
    }
}

fn grade_up(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let keys = arguments
        .chunks(3)
        .map(Key::new)
        .collect::<Result<Vec<_>>>()?;
    let lists = &keys[0].lists;
    let mut all = Vec::new();
    let mut lengths = Vec::new();
    for (row, length) in lists.offsets().lengths().enumerate() {
        lengths.push(lists.is_valid(row).then_some(length));
        if lists.is_valid(row) {
            let mut positions: Vec<_> = (0..length).collect();
            for key in keys.iter().rev() {
                key.sort(row, &mut positions)?;
            }
            all.extend(positions.into_iter().map(|position| position as i64 + 1));
        }
    }
    list_of(Arc::new(Int64Array::from(all)), lengths)
}
