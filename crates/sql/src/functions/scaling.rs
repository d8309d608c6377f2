//! An interval times a number, or divided by one. As in PostgreSQL and DuckDB, a fraction of a month
//! becomes days at 30 to the month, and a fraction of a day becomes time.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, IntervalMonthDayNanoArray};
use arrow::datatypes::{
    DataType, Float64Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType,
};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::logical_expr::ScalarUDF;

use super::intervals::INTERVAL;
use super::kernel::{Types, kernel};

pub(crate) static MULTIPLY_INTERVAL: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    let types = |given: &[DataType]| match given {
        [_, whole] if whole.is_integer() => Types::of([INTERVAL, DataType::Int64], INTERVAL),
        _ => by_double(given),
    };
    kernel("multiply_interval", types, multiply)
});

pub(crate) static DIVIDE_INTERVAL: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| kernel("divide_interval", by_double, divide));

fn by_double(given: &[DataType]) -> Option<Types> {
    Types::of([INTERVAL, DataType::Float64], INTERVAL).filter(|_| given.len() == 2)
}

fn times_whole(interval: IntervalMonthDayNano, factor: i64) -> Option<IntervalMonthDayNano> {
    let part = |part: i32| i64::from(part).checked_mul(factor)?.try_into().ok();
    let nanoseconds = interval.nanoseconds.checked_mul(factor)?;
    Some(IntervalMonthDayNano::new(
        part(interval.months)?,
        part(interval.days)?,
        nanoseconds,
    ))
}

/// The time is rounded to microseconds.
fn scaled(
    interval: IntervalMonthDayNano,
    scale: impl Fn(f64) -> f64,
) -> Option<IntervalMonthDayNano> {
    let months = scale(interval.months.into());
    let own_days = scale(interval.days.into());
    let days_of_months = (months.fract() * 30.0 * 1e6).round() / 1e6;
    let rest_of_days = own_days.fract() + days_of_months.fract();
    let days = own_days.trunc() + days_of_months.trunc() + rest_of_days.trunc();
    let microseconds = scale(interval.nanoseconds as f64 / 1e3) + rest_of_days.fract() * 86_400e6;
    let whole = |part: f64| (part.abs() <= i32::MAX.into()).then_some(part as i32);
    let nanoseconds = (microseconds.round() as i64)
        .checked_mul(1000)
        .filter(|_| microseconds.is_finite())?;
    Some(IntervalMonthDayNano::new(
        whole(months)?,
        whole(days)?,
        nanoseconds,
    ))
}

fn each<N>(
    intervals: &ArrayRef,
    numbers: impl IntoIterator<Item = Option<N>>,
    apply: impl Fn(IntervalMonthDayNano, N) -> Option<IntervalMonthDayNano>,
) -> Result<ArrayRef> {
    let out_of_range = || exec_datafusion_err!("overflow: the interval is out of range");
    let rows = intervals
        .as_primitive::<IntervalMonthDayNanoType>()
        .iter()
        .zip(numbers);
    let results = rows.map(|(interval, number)| {
        let result = interval
            .zip(number)
            .map(|(interval, number)| apply(interval, number));
        result
            .map(|result| result.ok_or_else(out_of_range))
            .transpose()
    });
    Ok(Arc::new(
        results.collect::<Result<IntervalMonthDayNanoArray>>()?,
    ))
}

fn multiply(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    match arguments[1].as_primitive_opt::<Int64Type>() {
        Some(factors) => each(&arguments[0], factors, times_whole),
        None => each(
            &arguments[0],
            arguments[1].as_primitive::<Float64Type>(),
            |interval, factor| scaled(interval, |part| part * factor),
        ),
    }
}

fn divide(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let divisors = arguments[1].as_primitive::<Float64Type>();
    let mut rows = divisors.iter().enumerate();
    if rows.any(|(row, divisor)| divisor == Some(0.0) && arguments[0].is_valid(row)) {
        return exec_err!("division by zero");
    }
    each(&arguments[0], divisors, |interval, divisor| {
        scaled(interval, |part| part / divisor)
    })
}
