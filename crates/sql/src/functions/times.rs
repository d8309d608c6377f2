//! Corrections to DataFusion's functions of dates and times.

use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, IntervalMonthDayNanoArray, make_array,
};
use arrow::compute::kernels::cast_utils::IntervalUnit as Unit;
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{
    DataType, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};

use super::patched::{constant_text, on_array};
use super::zones::ticks_a_second;

const SECOND: i64 = 1_000_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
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
    let interval = |span: Span| {
        let days = span
            .days
            .try_into()
            .map_err(|_| exec_datafusion_err!("overflow: an interval has too many days"));
        days.map(|days| IntervalMonthDayNano::new(0, days, span.nanoseconds))
    };
    let intervals = Span::all(durations)?
        .into_iter()
        .map(|span| span.map(interval).transpose());
    Ok(Arc::new(
        intervals.collect::<Result<IntervalMonthDayNanoArray>>()?,
    ))
}

/// An interval, or the difference of two timestamps with its whole days counted apart.
struct Span {
    months: i64,
    days: i64,
    nanoseconds: i64,
}

impl Span {
    fn all(values: &ArrayRef) -> Result<Vec<Option<Self>>> {
        if let DataType::Duration(unit) = values.data_type() {
            let per_second = ticks_a_second(*unit);
            let per_day = per_second * SECONDS_A_DAY;
            let span = |ticks| Self {
                months: 0,
                days: ticks / per_day,
                nanoseconds: ticks % per_day * (SECOND / per_second),
            };
            let ticks = cast(values, &DataType::Int64)?;
            return Ok(ticks
                .as_primitive::<Int64Type>()
                .iter()
                .map(|ticks| ticks.map(span))
                .collect());
        }
        let intervals = cast(values, &DataType::Interval(IntervalUnit::MonthDayNano))?;
        let spans = intervals
            .as_primitive::<IntervalMonthDayNanoType>()
            .iter()
            .map(|interval| {
                interval.map(|i| Self {
                    months: i.months.into(),
                    days: i.days.into(),
                    nanoseconds: i.nanoseconds,
                })
            });
        Ok(spans.collect())
    }

    /// A year counts 365.25 days and any other month 30, as in PostgreSQL and DuckDB.
    fn seconds(&self) -> f64 {
        let days = (self.months / 12) as f64 * 365.25 + (self.months % 12 * 30 + self.days) as f64;
        days * SECONDS_A_DAY as f64 + self.nanoseconds as f64 / SECOND as f64
    }
}

/// Extracts one field of an interval or a duration. The stock function would give its whole length
/// in that unit.
pub(super) fn date_part(stock: &ScalarUDF, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let is_span = matches!(
        args.args[1].data_type(),
        DataType::Interval(_) | DataType::Duration(_)
    );
    let Some(part) = constant_text(&args.args[0]).filter(|_| is_span) else {
        return stock.invoke_with_args(args);
    };
    let part = part.trim_matches(['\'', '"']).to_lowercase();
    on_array(&args.args[1], |values| {
        let spans = Span::all(values)?;
        if part == "epoch" {
            return Ok(Arc::new(
                spans
                    .iter()
                    .map(|span| span.as_ref().map(Span::seconds))
                    .collect::<Float64Array>(),
            ));
        }
        let field = field_of_span(&part)?;
        let fields: Int64Array = spans.iter().map(|span| span.as_ref().map(field)).collect();
        Ok(cast_with_options(
            &fields,
            args.return_type(),
            &CastOptions {
                safe: false,
                ..CastOptions::default()
            },
        )?)
    })
}

fn field_of_span(part: &str) -> Result<fn(&Span) -> i64> {
    Ok(match part.parse() {
        Ok(Unit::Century) => |span| span.months / 1200,
        Ok(Unit::Decade) => |span| span.months / 120,
        Ok(Unit::Year) => |span| span.months / 12,
        Ok(Unit::Month) => |span| span.months % 12,
        Ok(Unit::Week) => |span| span.days / 7,
        Ok(Unit::Day) => |span| span.days,
        Ok(Unit::Hour) => |span| span.nanoseconds / HOUR,
        Ok(Unit::Minute) => |span| span.nanoseconds % HOUR / MINUTE,
        Ok(Unit::Second) => |span| span.nanoseconds % MINUTE / SECOND,
        Ok(Unit::Millisecond) => |span| span.nanoseconds % MINUTE / 1_000_000,
        Ok(Unit::Microsecond) => |span| span.nanoseconds % MINUTE / 1_000,
        Ok(Unit::Nanosecond) => |span| span.nanoseconds % MINUTE,
        Err(_) if matches!(part, "quarter" | "qtr") => |span| span.months % 12 / 3 + 1,
        Err(_) => return exec_err!("an interval has no part '{part}'"),
    })
}
