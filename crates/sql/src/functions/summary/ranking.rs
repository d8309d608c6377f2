//! `arg_min` and `arg_max`, which keep the rows with the best keys.

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_err};

use super::grouped::Grouped;
use super::{Call, Method, Methods};
use crate::functions::floats::canonical_array;
use crate::functions::kernel::Types;
use crate::functions::nested::comparator;

pub(super) const ALL: Methods = &[
    (
        "arg_min",
        &Ranking {
            is_max: false,
            skips: [true, true],
        },
    ),
    (
        "arg_max",
        &Ranking {
            is_max: true,
            skips: [true, true],
        },
    ),
    (
        "arg_min_null",
        &Ranking {
            is_max: false,
            skips: [false, true],
        },
    ),
    (
        "arg_max_null",
        &Ranking {
            is_max: true,
            skips: [false, true],
        },
    ),
    (
        "arg_min_nulls_last",
        &Ranking {
            is_max: false,
            skips: [false, false],
        },
    ),
    (
        "arg_max_nulls_last",
        &Ranking {
            is_max: true,
            skips: [false, false],
        },
    ),
];

const MOST_ROWS: i64 = 1_000_000;

#[derive(Debug)]
struct Ranking {
    is_max: bool,
    /// Whether a row with a NULL value is skipped, and one with a NULL key.
    skips: [bool; 2],
}

pub(super) fn wanted_rows(call: &Call) -> Result<usize> {
    let Some(count) = &call.constant else {
        return Ok(1);
    };
    match count.as_primitive::<Int64Type>().iter().next().flatten() {
        Some(count @ 1..=MOST_ROWS) => Ok(count as usize),
        _ => exec_err!(
            "min, max, arg_min, arg_max and approx_top_k give from 1 to {MOST_ROWS} values"
        ),
    }
}

impl Method for Ranking {
    fn skips_nulls(&self) -> &[bool] {
        &self.skips
    }

    fn types(&self, given: &[DataType]) -> Option<Types> {
        match given {
            [value, key] => Types::of([value.clone(), key.clone()], value.clone()),
            [value, key, count] if count.is_integer() || count.is_null() => {
                let result = DataType::new_list(value.clone(), true);
                Types::of([value.clone(), key.clone(), DataType::Int64], result)
            }
            _ => None,
        }
    }

    fn start(&self, values: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        Ok(vec![values[0].clone(), canonical_array(&values[1])?])
    }

    fn shrink(&self, all: Grouped, call: &Call) -> Result<Grouped> {
        if all.rows() == 0 {
            return Ok(all);
        }
        let keys = &all.columns[1];
        let compare = comparator(keys, keys)?;
        let nulls = keys.logical_nulls();
        let is_null = |row: usize| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        // Of equal keys, the earlier row wins.
        let order = |&a: &usize, &b: &usize| match (is_null(a), is_null(b)) {
            (false, false) if self.is_max => compare(b, a).then(a.cmp(&b)),
            (false, false) => compare(a, b).then(a.cmp(&b)),
            (a_is_null, b_is_null) => (a_is_null, a).cmp(&(b_is_null, b)),
        };
        let wanted = wanted_rows(call)?;
        all.picked(|rows| {
            if wanted < rows.len() {
                rows.select_nth_unstable_by(wanted, order);
                rows.truncate(wanted);
            }
            rows.sort_unstable_by(order);
        })
    }

    fn finish(&self, kept: &Grouped, call: &Call) -> Result<ArrayRef> {
        let values = &kept.columns[0];
        if call.constant.is_some() {
            return kept.first_as_lists();
        }
        let best: UInt64Array = kept
            .ranges()
            .map(|mut rows| Some(rows.next()? as u64))
            .collect();
        Ok(take(values, &best, None)?)
    }
}
