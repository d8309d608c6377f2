//! `list_reduce`. Each step takes the next item of all the lists that still have one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, UInt64Array, new_null_array};
use arrow::compute::{interleave, take, take_arrays};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::binary::type_union_coercion;

use super::body::{Compiled, Planner};
use crate::functions::lists::as_large_list;
use crate::functions::{Conversion, session_zone};

/// Plans the body so that its result has the type of its first parameter.
pub(super) fn compile(
    planner: &Planner,
    [item, position]: [DataType; 2],
    initial: Option<&DataType>,
    captures: &[DataType],
) -> Result<Compiled> {
    let compile = |so_far: &DataType, result| {
        planner.compile(
            &[so_far.clone(), item.clone(), position.clone()],
            captures,
            result,
        )
    };
    let first = initial
        .filter(|initial| !initial.is_null())
        .unwrap_or(&item);
    let result = compile(first, None)?.result_type;
    let so_far = match type_union_coercion(first, &result).filter(|_| !result.is_floating()) {
        Some(DataType::Decimal128(_, scale)) => {
            DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale)
        }
        common => common.unwrap_or(result),
    };
    compile(&so_far, Some(so_far.clone()))
}

pub(super) fn reduce(
    body: &Compiled,
    lists: &ArrayRef,
    initial: Option<&ArrayRef>,
    captures: &[ArrayRef],
) -> Result<ArrayRef> {
    let lists = as_large_list(lists)?;
    let mut rows: Vec<_> = (0..lists.len())
        .filter(|row| lists.is_valid(*row))
        .collect();
    let indices =
        |rows: &[usize]| UInt64Array::from_iter_values(rows.iter().map(|row| *row as u64));
    let items_at = |rows: &[usize], step: i64| {
        let places = rows.iter().map(|row| lists.value_offsets()[*row] + step);
        take(lists.values(), &Int64Array::from_iter_values(places), None)
    };
    let (first, first_step) = match initial {
        Some(initial) => (take(initial, &indices(&rows), None)?, 0),
        None if rows.iter().any(|row| lists.value_length(*row) == 0) => {
            return exec_err!("list_reduce of an empty list needs an initial value");
        }
        None => (items_at(&rows, 0)?, 1),
    };
    let conversion = Conversion {
        zone: session_zone(&body.options),
        is_try: false,
    };
    let mut so_far = conversion.convert(&first, &body.result_type)?;

    // Where each row's result is among `finished`. That of a NULL list is the first.
    let mut finished = vec![new_null_array(&body.result_type, 1)];
    let mut results = vec![(0, 0); lists.len()];
    for step in first_step.. {
        let (longer, ended): (Vec<_>, Vec<_>) =
            (0..rows.len()).partition(|at| lists.value_length(rows[*at]) > step);
        if !ended.is_empty() {
            for (place, at) in ended.iter().enumerate() {
                results[rows[*at]] = (finished.len(), place);
            }
            finished.push(take(&so_far, &indices(&ended), None)?);
            so_far = take(&so_far, &indices(&longer), None)?;
            rows = longer.into_iter().map(|at| rows[at]).collect();
        }
        if rows.is_empty() {
            break;
        }
        let positions = Arc::new(Int64Array::from_value(step + 1, rows.len()));
        let parameters = [so_far, items_at(&rows, step)?, positions];
        so_far = body.evaluate(
            &parameters,
            &take_arrays(captures, &indices(&rows), None)?,
            rows.len(),
        )?;
    }
    Ok(interleave(
        &finished.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
        &results,
    )?)
}
