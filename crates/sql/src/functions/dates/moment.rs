//! A date or a timestamp, as a zone's clocks show it.

use arrow::array::timezone::Tz;
use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, IntervalMonthDayNano, TimeUnit, TimestampMicrosecondType,
};
use chrono::{DateTime, Months, NaiveDateTime, Offset, TimeDelta, TimeZone};
use datafusion::logical_expr::ColumnarValue;

use crate::functions::rowwise::Fallible;
use crate::functions::zones::{offset_of_clock, parse_zone, ticks_a_second};

pub(in crate::functions) const SECOND: i64 = 1_000_000_000;
pub(super) const MINUTE: i64 = 60 * SECOND;
pub(super) const HOUR: i64 = 60 * MINUTE;
pub(super) const DAY: i64 = 24 * HOUR;
pub(super) const SECONDS_A_DAY: i64 = DAY / SECOND;
pub(super) const OUT_OF_RANGE: &str = "a date or a timestamp is out of range";

/// A time of day counts as one on 1 January 1970.
#[derive(Clone, Copy)]
pub(in crate::functions) struct Moment {
    pub clock: NaiveDateTime,
    pub utc: NaiveDateTime,
    /// How many seconds the clock is ahead of UTC.
    pub offset: i32,
    pub zone: Option<Tz>,
}

impl Moment {
    /// From ticks of a unit, or else days. The greatest count and its negative give `None`: that is
    /// how DuckDB stores infinity.
    pub fn from_ticks(
        ticks: i64,
        unit: Option<TimeUnit>,
        zone: Option<Tz>,
    ) -> Fallible<Option<Self>> {
        let utc = match unit {
            None if ticks.abs() == i64::from(i32::MAX) => return Ok(None),
            Some(_) if ticks.checked_abs() == Some(i64::MAX) => return Ok(None),
            None => DateTime::from_timestamp(ticks * SECONDS_A_DAY, 0),
            Some(TimeUnit::Second) => DateTime::from_timestamp(ticks, 0),
            Some(TimeUnit::Millisecond) => DateTime::from_timestamp_millis(ticks),
            Some(TimeUnit::Microsecond) => DateTime::from_timestamp_micros(ticks),
            Some(TimeUnit::Nanosecond) => Some(DateTime::from_timestamp_nanos(ticks)),
        };
        Self::at(utc.ok_or(OUT_OF_RANGE)?.naive_utc(), zone).map(Some)
    }

    pub(super) fn at(utc: NaiveDateTime, zone: Option<Tz>) -> Fallible<Self> {
        let offset = zone.map(|zone| zone.offset_from_utc_datetime(&utc).fix());
        let clock = offset.map_or(Some(utc), |offset| utc.checked_add_offset(offset));
        Ok(Self {
            clock: clock.ok_or(OUT_OF_RANGE)?,
            utc,
            offset: offset.map_or(0, |offset| offset.local_minus_utc()),
            zone,
        })
    }

    /// Months and days move the clock, and the rest is time that passes. Gives UTC.
    pub(super) fn plus(self, interval: IntervalMonthDayNano) -> Fallible<NaiveDateTime> {
        let mut utc = self.utc;
        if interval.months != 0 || interval.days != 0 {
            let clock = add_months(self.clock, interval.months)?;
            utc = to_utc(
                add(clock, TimeDelta::days(interval.days.into()))?,
                self.zone,
            )?;
        }
        add(utc, TimeDelta::nanoseconds(interval.nanoseconds))
    }
}

pub(super) fn add(time: NaiveDateTime, step: TimeDelta) -> Fallible<NaiveDateTime> {
    Ok(time.checked_add_signed(step).ok_or(OUT_OF_RANGE)?)
}

/// A day that the month lacks becomes its last.
pub(super) fn add_months(clock: NaiveDateTime, months: i32) -> Fallible<NaiveDateTime> {
    let step = Months::new(months.unsigned_abs());
    let moved = if months < 0 {
        clock.checked_sub_months(step)
    } else {
        clock.checked_add_months(step)
    };
    Ok(moved.ok_or(OUT_OF_RANGE)?)
}

/// The instant at which a zone's clocks show `clock`.
pub(super) fn to_utc(clock: NaiveDateTime, zone: Option<Tz>) -> Fallible<NaiveDateTime> {
    let offset = zone.map_or(Some(0), |zone| offset_of_clock(zone, clock));
    add(clock, TimeDelta::seconds(-offset.ok_or(OUT_OF_RANGE)?))
}

pub(super) fn zone_named(name: &str) -> Fallible<Tz> {
    parse_zone(name).map_err(|_| format!("unknown time zone \"{name}\""))
}

pub(in crate::functions) fn zone_of(data_type: &DataType) -> Option<&str> {
    match data_type {
        DataType::Timestamp(_, zone) => zone.as_deref(),
        _ => None,
    }
}

/// Nanoseconds since 1970.
pub(super) fn nanoseconds(time: NaiveDateTime) -> i128 {
    let time = time.and_utc();
    i128::from(time.timestamp()) * i128::from(SECOND) + i128::from(time.timestamp_subsec_nanos())
}

/// What a type stores for a moment. Whatever is finer than its unit is dropped.
pub(in crate::functions) fn ticks_of(moment: NaiveDateTime, to: &DataType) -> Fallible<i64> {
    let moment = moment.and_utc();
    let (seconds, unit) = match to {
        DataType::Timestamp(unit, _) => (moment.timestamp(), *unit),
        DataType::Time32(unit) | DataType::Time64(unit) => {
            (moment.timestamp().rem_euclid(SECONDS_A_DAY), *unit)
        }
        _ => return Ok(moment.timestamp().div_euclid(SECONDS_A_DAY)),
    };
    let per_second = ticks_a_second(unit);
    let fraction = i64::from(moment.timestamp_subsec_nanos()) / (SECOND / per_second);
    let ticks = i128::from(seconds) * i128::from(per_second) + i128::from(fraction);
    ticks.try_into().map_err(|_| OUT_OF_RANGE.into())
}

/// Whether a column has one of DuckDB's infinite dates or timestamps.
pub(in crate::functions) fn has_infinity(values: &ColumnarValue) -> bool {
    let has = |array: &dyn Array| {
        if let Some(days) = array.as_primitive_opt::<Date32Type>() {
            return days.values().contains(&i32::MAX) || days.values().contains(&-i32::MAX);
        }
        let ticks = array.as_primitive_opt::<TimestampMicrosecondType>();
        ticks.is_some_and(|t| t.values().contains(&i64::MAX) || t.values().contains(&-i64::MAX))
    };
    values.data_type().is_temporal() && values.to_array(1).is_ok_and(|array| has(&array))
}
