//! `date_trunc` and `date_bin` for any year. DataFusion's versions compute in 64-bit nanoseconds,
//! whatever the unit.

use arrow::array::{Array, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::compute::kernels::numeric::{add, sub};
use arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNano, IntervalUnit, TimeUnit};
use chrono::{DateTime, Datelike, Months};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use super::patched::on_array;
use super::zones::{is_utc, ticks_a_second};

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;
/// 400 years, after which dates and weekdays repeat.
const SECONDS_A_CYCLE: i64 = 146_097 * 86_400;

/// If the stock kernel fails, shifts the times into its range by whole 400-year cycles, truncates
/// them, and shifts them back.
pub(super) fn date_trunc(stock: &ScalarUDF, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let data_type = args.args[1].data_type();
    let unit = match &data_type {
        DataType::Timestamp(unit, zone)
            if *unit < TimeUnit::Nanosecond && zone.as_deref().is_none_or(is_utc) =>
        {
            *unit
        }
        _ => return stock.invoke_with_args(args),
    };
    stock.invoke_with_args(args.clone()).or_else(|_| {
        on_array(&args.args[1], |times| {
            let cycle = SECONDS_A_CYCLE * ticks_a_second(unit);
            let ticks = cast(times, &DataType::Int64)?;
            let nearest_cycle = |ticks: i64| {
                (ticks.saturating_add(cycle / 2).div_euclid(cycle)).saturating_mul(cycle)
            };
            let moves = ticks
                .as_primitive::<Int64Type>()
                .unary::<_, Int64Type>(nearest_cycle);
            let mut near = ScalarFunctionArgs {
                number_rows: times.len(),
                ..args.clone()
            };
            near.args[1] = cast(&sub(&ticks, &moves)?, &data_type)?.into();
            let truncated = stock.invoke_with_args(near)?.into_array(times.len())?;
            Ok(cast(
                &add(&cast(&truncated, &DataType::Int64)?, &moves)?,
                &data_type,
            )?)
        })
    })
}

/// Bins timestamps in 128 bits. Times of day and invalid arguments go to the stock kernel.
pub(super) fn date_bin(stock: &ScalarUDF, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let (DataType::Timestamp(unit, _), Some(bins)) =
        (args.args[1].data_type(), Bins::of(&args.args))
    else {
        return stock.invoke_with_args(args);
    };
    let tick = SECOND / i128::from(ticks_a_second(unit));
    let start = |ticks: i64| {
        let start = bins
            .start(i128::from(ticks) * tick)
            .and_then(|start| start.div_euclid(tick).try_into().ok());
        start.ok_or_else(|| exec_datafusion_err!("date_bin gives a timestamp that is out of range"))
    };
    on_array(&args.args[1], |times| {
        let ticks = cast(times, &DataType::Int64)?;
        let starts: Int64Array = ticks.as_primitive::<Int64Type>().try_unary(start)?;
        Ok(cast(&starts, times.data_type())?)
    })
}

/// Bins that are either `months` or `length` wide. `origin` and `length` are in nanoseconds.
struct Bins {
    origin: i128,
    months: i32,
    length: i128,
}

impl Bins {
    fn of(args: &[ColumnarValue]) -> Option<Self> {
        let origin = match args.get(2) {
            None => 0,
            Some(ColumnarValue::Scalar(ScalarValue::TimestampNanosecond(origin, _))) => {
                (*origin)?.into()
            }
            Some(_) => return None,
        };
        let ColumnarValue::Scalar(width) = &args[0] else {
            return None;
        };
        let width = width
            .cast_to(&DataType::Interval(IntervalUnit::MonthDayNano))
            .ok()?;
        let ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano {
            months,
            days,
            nanoseconds,
        })) = width
        else {
            return None;
        };
        let length = i128::from(days) * DAY + i128::from(nanoseconds);
        matches!((months, length), (1.., 0) | (0, 1..)).then_some(Self {
            origin,
            months,
            length,
        })
    }

    fn start(&self, time: i128) -> Option<i128> {
        if self.months == 0 {
            let since = time - self.origin;
            // Division in 128 bits is slow, and seldom needed.
            let excess = match (i64::try_from(since), i64::try_from(self.length)) {
                (Ok(since), Ok(length)) => since.rem_euclid(length).into(),
                _ => since.rem_euclid(self.length),
            };
            return Some(time - excess);
        }
        let date_of =
            |time: i128| DateTime::from_timestamp(time.div_euclid(SECOND).try_into().ok()?, 0);
        let origin = date_of(self.origin)?;
        let after_origin = |months: i32| {
            let step = Months::new(months.unsigned_abs());
            let moved = if months < 0 {
                origin.checked_sub_months(step)
            } else {
                origin.checked_add_months(step)
            };
            Some(i128::from(moved?.timestamp()) * SECOND + self.origin.rem_euclid(SECOND))
        };
        let date = date_of(time)?;
        let months =
            (date.year() - origin.year()) * 12 + date.month() as i32 - origin.month() as i32;
        let months = months.checked_sub(months.rem_euclid(self.months))?;
        after_origin(months)
            .filter(|start| *start <= time)
            .or_else(|| after_origin(months.checked_sub(self.months)?))
    }
}
