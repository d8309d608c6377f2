//! The run-time check that a scalar subquery gave at most one row.

use std::sync::{Arc, LazyLock};

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarUDF, Volatility, create_udf};

const NAME: &str = "at_most_one_row";

pub(super) static FUNCTION: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    Arc::new(create_udf(
        NAME,
        vec![DataType::Int64],
        DataType::Boolean,
        Volatility::Immutable,
        Arc::new(check),
    ))
});

/// An expression that is true if the count `rows` is at most one, and otherwise fails.
pub(crate) fn at_most_one_row(rows: Expr) -> Expr {
    FUNCTION.call(vec![rows])
}

fn check(args: &[ColumnarValue]) -> Result<ColumnarValue> {
    let [rows] = take_function_args(NAME, ColumnarValue::values_to_arrays(args)?)?;
    match arrow::compute::max(rows.as_primitive::<Int64Type>()) {
        Some(2..) => exec_err!(
            "a subquery that stands for a value gave more than one row; add LIMIT 1 or aggregate"
        ),
        _ => Ok(ScalarValue::from(true).into()),
    }
}
