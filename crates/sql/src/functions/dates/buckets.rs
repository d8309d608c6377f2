//! `time_bucket`.

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};

use super::differences::month_number;
use super::moment::{DAY, Moment, OUT_OF_RANGE, SECOND, add, nanoseconds, to_utc, zone_named};
use crate::functions::rowwise::Takes::{self, Instant, Interval, Text, Time};
use crate::functions::rowwise::{Fallible, Forms, Function, Outcome, Row, Value, by_batch};

/// A Monday, so that buckets of weeks start on Mondays.
pub(super) const ORIGIN: NaiveDateTime = NaiveDate::from_ymd_opt(2000, 1, 3)
    .unwrap()
    .and_time(NaiveTime::MIN);

pub(super) fn function() -> Function {
    const FORMS: Forms = &[
        &[Interval, Takes::Moment],
        &[Interval, Instant, Text],
        &[Interval, Takes::Moment, Interval],
        &[Interval, Takes::Moment, Takes::Moment],
        &[Interval, Time],
        &[Interval, Time, Interval],
        &[Interval, Time, Time],
    ];
    by_batch("time_bucket", FORMS, super::TIMESTAMP, |call| {
        super::bulk::time_bucket(call).map_or_else(|| call.map(time_bucket), Ok)
    })
    .typed_by(|planned| Ok(super::finer(planned.types[1])))
}

/// The third argument is a zone, an offset or an origin. Without a zone, instants count in UTC.
fn time_bucket(row: Row) -> Outcome {
    let width = row.interval(0).unwrap_or_default();
    let Some(Moment { utc, .. }) = row.moment(1)? else {
        return Ok(super::infinity(row, 1));
    };
    let start = if let Some(name) = row.optional_text(2) {
        let zone = Some(zone_named(name)?);
        match width.nanoseconds {
            0 => to_utc(bucket(width, Moment::at(utc, zone)?.clock, ORIGIN)?, zone)?,
            _ => bucket(width, utc, to_utc(ORIGIN, zone)?)?,
        }
    } else if let Some(offset) = row.interval(2) {
        let shifted = Moment::at(utc, None)?.plus(offset.checked_neg().ok_or(OUT_OF_RANGE)?)?;
        Moment::at(bucket(width, shifted, ORIGIN)?, None)?.plus(offset)?
    } else if *row.call.type_of(2) == DataType::Null {
        bucket(width, utc, ORIGIN)?
    } else {
        let Some(origin) = row.moment(2)? else {
            return Ok(Value::Null);
        };
        bucket(width, utc, origin.utc)?
    };
    Ok(start.into())
}

/// A bucket of months starts with a month, whatever the day of the origin.
fn bucket(
    width: IntervalMonthDayNano,
    time: NaiveDateTime,
    origin: NaiveDateTime,
) -> Fallible<NaiveDateTime> {
    let length = i128::from(width.days) * i128::from(DAY) + i128::from(width.nanoseconds);
    match (width.months, length) {
        (0, 1..) => {
            let excess = (nanoseconds(time) - nanoseconds(origin)).rem_euclid(length);
            let second = i128::from(SECOND);
            let excess = TimeDelta::new((excess / second) as i64, (excess % second) as u32);
            add(time, -excess.ok_or(OUT_OF_RANGE)?)
        }
        (months @ 1.., 0) => {
            let excess = (month_number(time) - month_number(origin)).rem_euclid(months);
            let month = month_number(time).saturating_sub(excess);
            let first =
                NaiveDate::from_ymd_opt(month.div_euclid(12), month.rem_euclid(12) as u32 + 1, 1);
            Ok(first.ok_or(OUT_OF_RANGE)?.and_time(NaiveTime::MIN))
        }
        (1.., _) => Err("a width in months can't also have days or a time".into()),
        _ => Err("the width must be greater than zero".into()),
    }
}
