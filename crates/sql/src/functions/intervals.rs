//! The length of an interval, by which it is compared. Arrow compares months, then days, then the
//! rest.

use std::sync::{Arc, LazyLock};

use arrow::array::AsArray;
use arrow::datatypes::{
    DataType, Decimal128Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
};
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarUDF, Volatility, cast, create_udf};

const NAME: &str = "interval_nanoseconds";
pub(super) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const LENGTH: DataType = DataType::Decimal128(38, 0);
const NANOSECONDS_A_DAY: i128 = 86_400_000_000_000;

pub(super) static FUNCTION: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    Arc::new(create_udf(
        NAME,
        vec![INTERVAL],
        LENGTH,
        Volatility::Immutable,
        Arc::new(lengths),
    ))
});

/// The nanoseconds in an interval or a duration. A month counts 30 days, as in PostgreSQL and
/// DuckDB.
pub(crate) fn interval_length(expr: Expr) -> Expr {
    FUNCTION.call(vec![cast(expr, INTERVAL)])
}

pub(super) fn length(interval: IntervalMonthDayNano) -> i128 {
    let days = i128::from(interval.months) * 30 + i128::from(interval.days);
    days * NANOSECONDS_A_DAY + i128::from(interval.nanoseconds)
}

fn lengths(args: &[ColumnarValue]) -> Result<ColumnarValue> {
    let [intervals] = take_function_args(NAME, ColumnarValue::values_to_arrays(args)?)?;
    let lengths = intervals
        .as_primitive::<IntervalMonthDayNanoType>()
        .unary::<_, Decimal128Type>(length);
    let lengths = lengths.with_data_type(LENGTH);
    Ok(match args {
        [ColumnarValue::Scalar(_)] => ScalarValue::try_from_array(&lengths, 0)?.into(),
        _ => ColumnarValue::Array(Arc::new(lengths)),
    })
}
