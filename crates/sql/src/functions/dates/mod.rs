//! DuckDB's functions of dates and times.

mod buckets;
mod bulk;
mod differences;
mod extract;
mod fields;
mod format;
mod make;
mod moment;
mod parse;
mod parts;

use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType::{self, Boolean, Date32, Int64, Utf8};
use arrow::datatypes::TimeUnit;
use chrono::{Datelike, NaiveDateTime};
use datafusion::logical_expr::ScalarUDF;

pub(crate) use extract::date_part;
pub(super) use moment::{Moment, SECOND, has_infinity, ticks_of, zone_of};

use super::rowwise::Takes::{self, Date, Integer, Interval, Number, Time};
use super::rowwise::{Forms, Function, Outcome, Planned, Row, Value, by_row};
use moment::{DAY, OUT_OF_RANGE, nanoseconds};

/// Microseconds hold any year that DuckDB's timestamps do.
const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

pub(super) fn all() -> impl Iterator<Item = Arc<ScalarUDF>> {
    static ALL: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
        (functions().into_iter())
            .chain(extract::functions())
            .chain(differences::functions())
            .chain(make::functions())
            .chain(parse::functions())
            .chain([buckets::function(), format::function()])
            .map(Function::finish)
            .chain(extract::extensions())
            .chain(make::extensions())
            .collect()
    });
    ALL.iter().cloned()
}

fn functions() -> Vec<Function> {
    const MOMENT: Forms = &[&[Takes::Moment]];
    const COUNTED: Forms = &[&[Takes::Moment], &[Time], &[Interval]];
    const COUNTED_OR_COUNT: Forms = &[&[Takes::Moment], &[Time], &[Interval], &[Integer]];
    const MAYBE_INFINITE: Forms = &[&[Number], &[Takes::Moment]];
    const MOVED: Forms = &[
        &[Date, Integer],
        &[Takes::Moment, Interval],
        &[Time, Interval],
    ];
    vec![
        by_row("dayname", MOMENT, Utf8, |row| {
            on_clock(row, |t| format::day_name(t).into())
        }),
        by_row("monthname", MOMENT, Utf8, |row| {
            on_clock(row, |t| format::month_name(t).into())
        }),
        by_row("last_day", MOMENT, Date32, |row| {
            on_clock(row, |t| {
                t.with_day(t.date().num_days_in_month().into()).into()
            })
        }),
        by_row("days_in_month", MOMENT, Int64, |row| {
            on_clock(row, |t| u32::from(t.date().num_days_in_month()).into())
        }),
        by_row("epoch_ns", COUNTED, Int64, |row| since_epoch(row, 1)),
        by_row("epoch_us", COUNTED, Int64, |row| since_epoch(row, 1_000)),
        by_row("epoch_ms", COUNTED_OR_COUNT, Int64, |row| {
            match row.call.type_of(0) {
                Int64 => make::from_count(row, 1_000),
                _ => since_epoch(row, 1_000_000),
            }
        })
        .typed_by(|planned| {
            Ok(if *planned.types[0] == Int64 {
                TIMESTAMP
            } else {
                Int64
            })
        }),
        by_row("isfinite", MAYBE_INFINITE, Boolean, |row| {
            Ok(as_number(row).is_finite().into())
        }),
        by_row("isinf", MAYBE_INFINITE, Boolean, |row| {
            Ok(as_number(row).is_infinite().into())
        }),
        by_row("date_add", MOVED, TIMESTAMP, date_add).typed_by(|planned| {
            Ok(match planned.types[..] {
                [Date32, DataType::Interval(_)] => TIMESTAMP,
                _ => finer(planned.types[0]),
            })
        }),
    ]
}

/// An instant in the session's zone.
fn instant(planned: &Planned) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(Arc::clone(planned.zone)))
}

/// The type, with room for microseconds if it is a timestamp.
fn finer(of: &DataType) -> DataType {
    match of {
        DataType::Timestamp(unit, zone) => {
            DataType::Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone())
        }
        other => other.clone(),
    }
}

/// The infinite argument at `place`, in the result's type.
fn infinity(row: Row, place: usize) -> Value<'static> {
    let greatest = match row.call.gives {
        Date32 => i32::MAX.into(),
        _ => i64::MAX,
    };
    (greatest * row.integer(place).signum()).into()
}

fn on_clock(row: Row, read: fn(NaiveDateTime) -> Value<'static>) -> Outcome {
    Ok(row.moment(0)?.map(|moment| read(moment.clock)).into())
}

/// A number that is infinite where the argument is.
fn as_number(row: Row) -> f64 {
    let is_infinite = row.call.type_of(0).is_temporal() && matches!(row.moment(0), Ok(None));
    if is_infinite {
        f64::INFINITY
    } else {
        row.number(0)
    }
}

/// Counts units of `length` nanoseconds. As in DuckDB, only a timestamp's count is rounded.
fn since_epoch(row: Row, length: i128) -> Outcome {
    let total = match (row.interval(0), row.moment(0)?) {
        (Some(interval), _) => {
            let days = i128::from(interval.months) * 30 + i128::from(interval.days);
            days * i128::from(DAY) + i128::from(interval.nanoseconds)
        }
        (_, Some(time)) if matches!(row.call.type_of(0), DataType::Time64(_)) => {
            nanoseconds(time.utc)
        }
        (_, Some(moment)) => {
            let total = nanoseconds(moment.utc);
            total + total.signum() * (length / 2)
        }
        _ => return Ok(Value::Null),
    };
    Ok(i64::try_from(total / length)
        .map_err(|_| "overflow: the count is too large for a BIGINT")?
        .into())
}

fn date_add(row: Row) -> Outcome {
    let Some(moment) = row.moment(0)? else {
        return Ok(infinity(row, 0));
    };
    Ok(match row.interval(1) {
        Some(interval) => moment.plus(interval)?.into(),
        None => {
            let days = chrono::TimeDelta::try_days(row.integer(1)).ok_or(OUT_OF_RANGE)?;
            moment::add(moment.utc, days)?.into()
        }
    })
}
