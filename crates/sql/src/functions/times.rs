//! Corrections to DataFusion's functions of dates and times.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, IntervalMonthDayNanoArray, make_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNano, IntervalUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use super::dates::SECOND;
use super::patched::on_array;
use super::zones::ticks_a_second;

const SECONDS_A_DAY: i64 = 86_400;

/// The stock kernels fail on a dictionary and, given formats, on a constant NULL.
pub(super) fn parse(stock: &ScalarUDF, mut args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if matches!(args.args.first(), Some(ColumnarValue::Scalar(text)) if text.is_null()) {
        return Ok(ScalarValue::try_from(args.return_type())?.into());
    }
    for arg in &mut args.args {
        if let DataType::Dictionary(_, values) = arg.data_type() {
            *arg = arg.cast_to(&values, None)?;
        }
    }
    stock.inner().invoke_with_args(args)
}

/// Corrects `to_timestamp` and its kin. The stock ones read a count since 1970 as local time rather
/// than as an instant, and for a text column omit the zone that their type declares.
pub(super) fn to_timestamp(stock: &ScalarUDF, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    static WITHOUT_ZONE: LazyLock<ConfigOptions> = LazyLock::new(ConfigOptions::new);
    let promised = args.return_type().clone();
    let is_count = args
        .args
        .first()
        .is_some_and(|value| value.data_type().is_numeric());
    let zoneless = is_count
        .then(|| stock.inner().with_updated_config(&WITHOUT_ZONE))
        .flatten();
    on_array(
        &parse(zoneless.as_ref().unwrap_or(stock), args)?,
        |instants| {
            Ok(make_array(
                instants
                    .to_data()
                    .into_builder()
                    .data_type(promised)
                    .build()?,
            ))
        },
    )
}

/// A difference of timestamps as an interval with whole days. Arrow's cast would count them among
/// the hours.
pub(super) fn as_intervals(durations: &ArrayRef) -> Result<ArrayRef> {
    let DataType::Duration(unit) = durations.data_type() else {
        return Ok(cast(
            durations,
            &DataType::Interval(IntervalUnit::MonthDayNano),
        )?);
    };
    let per_second = ticks_a_second(*unit);
    let per_day = per_second * SECONDS_A_DAY;
    let interval = |ticks: i64| {
        let days = (ticks / per_day)
            .try_into()
            .map_err(|_| exec_datafusion_err!("overflow: an interval has too many days"));
        days.map(|days| IntervalMonthDayNano::new(0, days, ticks % per_day * (SECOND / per_second)))
    };
    let ticks = cast(durations, &DataType::Int64)?;
    let intervals: IntervalMonthDayNanoArray =
        ticks.as_primitive::<Int64Type>().try_unary(interval)?;
    Ok(Arc::new(intervals))
}
