//! Dates, times and timestamps from their fields, or from a count since 1970.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use datafusion::functions::datetime;
use datafusion::logical_expr::ScalarUDF;

use super::TIMESTAMP;
use super::moment::{DAY, HOUR, MINUTE, OUT_OF_RANGE, add, to_utc, zone_named, zone_of};
use crate::functions::rowwise::Takes::{Integer, Number, Text};
use crate::functions::rowwise::{Fallible, Forms, Function, Outcome, Row, Takes, by_row};

const COUNT: &[Takes] = &[Integer];
const FIELDS: &[Takes] = &[Integer, Integer, Integer, Integer, Integer, Number];

pub(super) fn functions() -> [Function; 4] {
    const ZONED: Forms = &[
        COUNT,
        FIELDS,
        &[Integer, Integer, Integer, Integer, Integer, Number, Text],
    ];
    let in_nanoseconds = DataType::Timestamp(TimeUnit::Nanosecond, None);
    [
        by_row(
            "make_timestamp",
            &[COUNT, FIELDS],
            TIMESTAMP,
            make_timestamp,
        ),
        by_row("make_timestamptz", ZONED, TIMESTAMP, make_timestamp)
            .typed_by(|planned| Ok(super::instant(&planned))),
        by_row("make_timestamp_ms", &[COUNT], TIMESTAMP, |row| {
            from_count(row, 1_000)
        }),
        by_row("make_timestamp_ns", &[COUNT], in_nanoseconds, |row| {
            from_count(row, 1)
        }),
    ]
}

pub(super) fn extensions() -> [Arc<ScalarUDF>; 2] {
    const DATE: Forms = &[COUNT, &[Integer, Integer, Integer]];
    let time = DataType::Time64(TimeUnit::Nanosecond);
    [
        by_row("make_date", DATE, DataType::Date32, |row| {
            match row.count() {
                1 => Ok(row.value(0)),
                _ => Ok(date(row)?.into()),
            }
        })
        .extending(datetime::make_date()),
        by_row(
            "make_time",
            &[&[Integer, Integer, Number]],
            time,
            |row| match time_of_day(row, 0)? {
                DAY => Err("a time must be before 24:00".into()),
                nanoseconds => Ok(nanoseconds.into()),
            },
        )
        .extending(datetime::make_time()),
    ]
}

/// A count of units that are `ticks` long.
pub(super) fn from_count(row: Row, ticks: i64) -> Outcome {
    let count = row.integer(0).checked_mul(ticks);
    let is_finite = |count: &i64| count.checked_abs() != Some(i64::MAX);
    Ok(count.filter(is_finite).ok_or(OUT_OF_RANGE)?.into())
}

fn make_timestamp(row: Row) -> Outcome {
    if row.count() == 1 {
        return from_count(row, 1);
    }
    let clock = add(date(row)?, TimeDelta::nanoseconds(time_of_day(row, 3)?))?;
    let zone = row.optional_text(6).or(zone_of(row.call.gives));
    Ok(to_utc(clock, zone.map(zone_named).transpose()?)?.into())
}

fn date(row: Row) -> Fallible<NaiveDateTime> {
    let [year, month, day] = [0, 1, 2].map(|place| row.integer(place));
    let date = || {
        NaiveDate::from_ymd_opt(
            year.try_into().ok()?,
            month.try_into().ok()?,
            day.try_into().ok()?,
        )
    };
    let date = date().ok_or_else(|| format!("there is no date {year}-{month}-{day}"))?;
    Ok(date.and_time(NaiveTime::MIN))
}

/// The nanoseconds of the three arguments from `place` on, rounded to microseconds.
fn time_of_day(row: Row, place: usize) -> Fallible<i64> {
    let (hour, minute, second) = (
        row.integer(place),
        row.integer(place + 1),
        row.number(place + 2),
    );
    let is_valid =
        (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60.0).contains(&second);
    is_valid
        .then(|| hour * HOUR + minute * MINUTE + (second * 1e6).round() as i64 * 1_000)
        .filter(|total| *total <= DAY)
        .ok_or_else(|| format!("there is no time {hour}:{minute}:{second}"))
}
