//! The parts of dates, times and intervals: their names, their values, and truncation to them.

use arrow::compute::kernels::cast_utils::IntervalUnit as Unit;
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Weekday};

use super::moment::{DAY, HOUR, MINUTE, Moment, OUT_OF_RANGE, SECOND, SECONDS_A_DAY, add, to_utc};
use crate::functions::rowwise::{Fallible, Outcome, Row, Value};

/// The Julian day of 1 January 1970.
const JULIAN_EPOCH: f64 = 2_440_588.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Part {
    Era,
    Millennium,
    Century,
    Decade,
    Year,
    IsoYear,
    Quarter,
    Month,
    Week,
    YearWeek,
    Day,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    Julian,
    Hour,
    Minute,
    Second,
    Epoch,
    Millisecond,
    Microsecond,
    Nanosecond,
    Timezone,
    TimezoneHour,
    TimezoneMinute,
}

use Part::*;

/// `extract('year' FROM d)` passes the quotes on.
pub(super) fn plain_name(name: &str) -> String {
    name.trim_matches(['\'', '"']).to_lowercase()
}

impl Part {
    pub fn named(name: &str) -> Fallible<Self> {
        let name = plain_name(name);
        Ok(match (name.parse(), name.as_str()) {
            (Ok(Unit::Century), _) => Century,
            (Ok(Unit::Decade), _) => Decade,
            (Ok(Unit::Year), _) => Year,
            (Ok(Unit::Month), _) => Month,
            (Ok(Unit::Week), _) | (_, "weekofyear") => Week,
            (Ok(Unit::Day), _) | (_, "dayofmonth") => Day,
            (Ok(Unit::Hour), _) => Hour,
            (Ok(Unit::Minute), _) => Minute,
            (Ok(Unit::Second), _) => Second,
            (Ok(Unit::Millisecond), _) => Millisecond,
            (Ok(Unit::Microsecond), _) => Microsecond,
            (Ok(Unit::Nanosecond), _) => Nanosecond,
            (_, "era") => Era,
            (_, "millennium" | "millenniums" | "millennia" | "millenium" | "mil" | "mils") => {
                Millennium
            }
            (_, "isoyear") => IsoYear,
            (_, "quarter" | "quarters" | "qtr") => Quarter,
            (_, "yearweek") => YearWeek,
            (_, "dow" | "dayofweek" | "weekday") => DayOfWeek,
            (_, "isodow") => IsoDayOfWeek,
            (_, "doy" | "dayofyear") => DayOfYear,
            (_, "julian" | "jd") => Julian,
            (_, "epoch") => Epoch,
            (_, "timezone") => Timezone,
            (_, "timezone_hour") => TimezoneHour,
            (_, "timezone_minute") => TimezoneMinute,
            _ => return Err(format!("unknown date part '{name}'")),
        })
    }

    pub fn data_type(self) -> DataType {
        match self {
            Epoch | Julian => DataType::Float64,
            _ => DataType::Int64,
        }
    }

    /// The length of a unit that is counted in months.
    pub fn months(self) -> Option<i32> {
        Some(match self {
            Millennium => 12_000,
            Century => 1_200,
            Decade => 120,
            Year | IsoYear => 12,
            Quarter => 3,
            Month => 1,
            _ => return None,
        })
    }

    /// The length of any other unit. A part such as the day of the week stands for a day.
    pub fn nanoseconds(self) -> Fallible<i64> {
        Ok(match self {
            Week | YearWeek => 7 * DAY,
            Day | DayOfWeek | IsoDayOfWeek | DayOfYear | Julian => DAY,
            Hour => HOUR,
            Minute => MINUTE,
            Second | Epoch => SECOND,
            Millisecond => 1_000_000,
            Microsecond => 1_000,
            Nanosecond => 1,
            _ => return Err(format!("'{}' is no unit of time", self.name())),
        })
    }

    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Refuses the parts of a date for a time of day, and those of a zone for a date.
    pub fn check(self, of: &DataType) -> Fallible<Self> {
        let is_of_zone = matches!(self, Timezone | TimezoneHour | TimezoneMinute);
        let is_of_clock = || is_of_zone || self.nanoseconds().is_ok_and(|length| length < DAY);
        match of {
            DataType::Time32(_) | DataType::Time64(_) if !is_of_clock() => {
                Err(format!("a time has no part '{}'", self.name()))
            }
            DataType::Date32 if is_of_zone => Err("a date has no time zone".into()),
            _ => Ok(self),
        }
    }

    /// This part of the argument at `place`.
    pub fn extract(self, row: Row, place: usize) -> Outcome<'static> {
        match row.interval(place) {
            Some(interval) => self.of_interval(interval),
            None => Ok(row
                .moment(place)?
                .map(|moment| self.of_moment(moment))
                .into()),
        }
    }

    fn of_moment(self, moment: Moment) -> Value<'static> {
        let Moment { clock, offset, .. } = moment;
        // There is no century 0.
        let ordinal = |years| match clock.year() {
            year @ 1.. => (year - 1) / years + 1,
            year => year / years - 1,
        };
        let seconds = |time: NaiveDateTime| {
            time.and_utc().timestamp() as f64 + f64::from(time.nanosecond()) / SECOND as f64
        };
        let in_minute = || i64::from(clock.second()) * SECOND + i64::from(clock.nanosecond());
        match self {
            Era => i32::from(clock.year() > 0).into(),
            Millennium => ordinal(1000).into(),
            Century => ordinal(100).into(),
            Decade => (clock.year() / 10).into(),
            Year => clock.year().into(),
            IsoYear => clock.iso_week().year().into(),
            Quarter => clock.quarter().into(),
            Month => clock.month().into(),
            Week => clock.iso_week().week().into(),
            YearWeek => {
                let (year, week) = (clock.iso_week().year(), clock.iso_week().week() as i32);
                (year * 100 + if year > 0 { week } else { -week }).into()
            }
            Day => clock.day().into(),
            DayOfWeek => clock.weekday().num_days_from_sunday().into(),
            IsoDayOfWeek => clock.weekday().number_from_monday().into(),
            DayOfYear => clock.ordinal().into(),
            Julian => (seconds(clock) / SECONDS_A_DAY as f64 + JULIAN_EPOCH).into(),
            Hour => clock.hour().into(),
            Minute => clock.minute().into(),
            Second => clock.second().into(),
            Epoch => seconds(moment.utc).into(),
            Millisecond => (in_minute() / 1_000_000).into(),
            Microsecond => (in_minute() / 1_000).into(),
            Nanosecond => in_minute().into(),
            Timezone => offset.into(),
            TimezoneHour => (offset / 3600).into(),
            TimezoneMinute => (offset / 60 % 60).into(),
        }
    }

    fn of_interval(self, interval: IntervalMonthDayNano) -> Outcome<'static> {
        let IntervalMonthDayNano {
            months,
            days,
            nanoseconds,
        } = interval;
        Ok(match self {
            Millennium | Century | Decade | Year => self.months().map(|unit| months / unit).into(),
            Quarter => (months % 12 / 3 + 1).into(),
            Month => (months % 12).into(),
            Week => (days / 7).into(),
            Day => days.into(),
            Hour => (nanoseconds / HOUR).into(),
            Minute => (nanoseconds % HOUR / MINUTE).into(),
            Second | Millisecond | Microsecond | Nanosecond => {
                (nanoseconds % MINUTE / self.nanoseconds()?).into()
            }
            // A year counts 365.25 days and any other month 30, as in PostgreSQL and DuckDB.
            Epoch => {
                let days =
                    f64::from(months / 12) * 365.25 + f64::from(months % 12 * 30) + f64::from(days);
                (days * SECONDS_A_DAY as f64 + nanoseconds as f64 / SECOND as f64).into()
            }
            _ => return Err(format!("an interval has no part '{}'", self.name())),
        })
    }

    /// The start of the unit that holds a moment, in UTC.
    pub fn truncate(self, moment: Moment) -> Fallible<NaiveDateTime> {
        let date = moment.clock.date();
        let first = match (self, self.months()) {
            (IsoYear, _) => NaiveDate::from_isoywd_opt(date.iso_week().year(), 1, Weekday::Mon),
            (Week | YearWeek, _) => date.week(Weekday::Mon).checked_first_day(),
            (_, Some(months @ 12..)) => {
                NaiveDate::from_yo_opt(date.year() - date.year() % (months / 12), 1)
            }
            (_, Some(months)) => NaiveDate::from_ymd_opt(
                date.year(),
                date.month() - date.month0() % months as u32,
                1,
            ),
            _ if self.nanoseconds()? == DAY => Some(date),
            // Where the clocks show an hour twice, each is an hour of its own.
            _ => {
                let excess = since_midnight(moment.clock) % self.nanoseconds()?;
                return add(moment.utc, TimeDelta::nanoseconds(-excess));
            }
        };
        to_utc(
            first.ok_or(OUT_OF_RANGE)?.and_time(NaiveTime::MIN),
            moment.zone,
        )
    }

    pub fn truncate_interval(
        self,
        interval: IntervalMonthDayNano,
    ) -> Fallible<IntervalMonthDayNano> {
        let IntervalMonthDayNano {
            months,
            days,
            nanoseconds,
        } = interval;
        if let Some(unit) = self.months() {
            return Ok(IntervalMonthDayNano::new(months - months % unit, 0, 0));
        }
        Ok(match self.nanoseconds()? {
            unit @ DAY.. => IntervalMonthDayNano::new(months, days - days % (unit / DAY) as i32, 0),
            unit => IntervalMonthDayNano::new(months, days, nanoseconds - nanoseconds % unit),
        })
    }
}

/// In nanoseconds.
pub(super) fn since_midnight(clock: NaiveDateTime) -> i64 {
    i64::from(clock.num_seconds_from_midnight()) * SECOND + i64::from(clock.nanosecond())
}
