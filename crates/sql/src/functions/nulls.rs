//! Makes a function give NULL wherever an argument is NULL.

use arrow::array::{BooleanArray, UInt32Array, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::{filter, take};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

pub(super) fn strict(stock: &ScalarUDF, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    without_nulls(args, |args| stock.invoke_with_args(args))
}

/// Gives the kernel only the rows in which no argument is NULL.
pub(super) fn without_nulls(
    mut args: ScalarFunctionArgs,
    kernel: impl FnOnce(ScalarFunctionArgs) -> Result<ColumnarValue>,
) -> Result<ColumnarValue> {
    let mut nulls = None;
    for arg in &args.args {
        match arg {
            ColumnarValue::Scalar(value) if value.is_null() => {
                return Ok(ScalarValue::try_from(args.return_type())?.into());
            }
            ColumnarValue::Scalar(_) => {}
            ColumnarValue::Array(values) => {
                nulls = NullBuffer::union(nulls.as_ref(), values.logical_nulls().as_ref())
            }
        }
    }
    let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else {
        return kernel(args);
    };
    let rows = nulls.len() - nulls.null_count();
    if rows == 0 {
        return Ok(new_null_array(args.return_type(), nulls.len()).into());
    }
    let is_kept = BooleanArray::new(nulls.inner().clone(), None);
    for arg in &mut args.args {
        if let ColumnarValue::Array(values) = arg {
            *values = filter(values, &is_kept)?;
        }
    }
    let results = kernel(ScalarFunctionArgs {
        number_rows: rows,
        ..args
    })?
    .into_array(rows)?;
    let mut places = 0..;
    let places: UInt32Array = nulls
        .iter()
        .map(|is_kept| if is_kept { places.next() } else { None })
        .collect();
    Ok(take(&results, &places, None)?.into())
}
