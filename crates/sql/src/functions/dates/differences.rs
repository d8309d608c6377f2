//! How far apart two moments are: `date_diff`, `date_sub` and `age`.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit};
use chrono::{Datelike, NaiveDateTime, NaiveTime};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, lit};

use super::moment::{DAY, Moment, add_months, nanoseconds, ticks_of, to_utc, zone_named, zone_of};
use super::parts::{Part, since_midnight};
use crate::functions::rowwise::Takes::{self, Text, Time};
use crate::functions::rowwise::{
    Call, Fallible, Forms, Function, Memo, Outcome, Row, Value, by_batch, by_row,
};
use crate::functions::zones::session_zone;

pub(super) fn functions() -> [Function; 3] {
    const FORMS: Forms = &[&[Text, Takes::Moment, Takes::Moment], &[Text, Time, Time]];
    [
        by_batch("date_diff datediff", FORMS, DataType::Int64, |call| {
            super::bulk::date_diff(call).map_or_else(|| count(call, boundaries), Ok)
        }),
        by_batch("date_sub datesub", FORMS, DataType::Int64, |call| {
            count(call, whole_units)
        }),
        age_function().rewritten(age_today).stable(),
    ]
}

fn age_function() -> Function {
    const FORMS: Forms = &[&[Takes::Moment, Takes::Moment], &[Takes::Moment]];
    by_row(
        "age",
        FORMS,
        DataType::Interval(IntervalUnit::MonthDayNano),
        age,
    )
}

fn count(call: &Call, between: fn(Part, Moment, Moment) -> Fallible<i64>) -> Result<ArrayRef> {
    let mut part = Memo::new();
    call.map(|row| {
        let part = *part.get(row.text(0), |name| {
            Part::named(name)?.check(call.type_of(1))
        })?;
        let ends = row.moment(1)?.zip(row.moment(2)?);
        Ok(ends
            .map(|(start, end)| between(part, start, end))
            .transpose()?
            .into())
    })
}

pub(super) fn month_number(clock: NaiveDateTime) -> i32 {
    clock.year() * 12 + clock.month0() as i32
}

fn units(start: NaiveDateTime, end: NaiveDateTime, length: i64) -> Fallible<i64> {
    let units = (nanoseconds(end) - nanoseconds(start)) / i128::from(length);
    units
        .try_into()
        .map_err(|_| "overflow: the count is too large for a BIGINT".into())
}

/// How many times a new unit starts. Weeks alone are counted as seven days.
fn boundaries(part: Part, start: Moment, end: Moment) -> Fallible<i64> {
    let count = |number: &dyn Fn(NaiveDateTime) -> i32| {
        Ok(i64::from(number(end.clock) - number(start.clock)))
    };
    match (part, part.months()) {
        (Part::Era, _) => count(&|clock| (clock.year() > 0).into()),
        (Part::IsoYear, _) => count(&|clock| clock.iso_week().year()),
        (_, Some(months @ 12..)) => count(&|clock| clock.year() / (months / 12)),
        (_, Some(months)) => count(&|clock| month_number(clock) / months),
        _ => match part.nanoseconds()? {
            length @ DAY.. => Ok(count(&|clock| clock.num_days_from_ce())? / (length / DAY)),
            length => units(part.truncate(start)?, part.truncate(end)?, length),
        },
    }
}

/// How many whole units pass. Days and months are those of the clock.
fn whole_units(part: Part, start: Moment, end: Moment) -> Fallible<i64> {
    let Some(unit) = part.months() else {
        if part == Part::Era {
            return boundaries(part, start, end);
        }
        return match part.nanoseconds()? {
            length @ DAY.. => units(start.clock, end.clock, length),
            length => units(start.utc, end.utc, length),
        };
    };
    let (first, last) = (start.clock.min(end.clock), start.clock.max(end.clock));
    let months = month_number(last) - month_number(first);
    let months = months - i32::from(add_months(first, months)? > last);
    let sign = if end.clock < start.clock { -1 } else { 1 };
    Ok((sign * months / unit).into())
}

/// Subtracts field by field. Days are borrowed from the month of the earlier moment.
fn age(row: Row) -> Outcome {
    if row.count() == 1 {
        return Err("today's date is not known here".into());
    }
    let Some((end, start)) = row.moment(0)?.zip(row.moment(1)?) else {
        return Ok(Value::Null);
    };
    let (first, last) = (start.clock.min(end.clock), start.clock.max(end.clock));
    let time = since_midnight(last) - since_midnight(first);
    let mut days = last.day() as i32 - first.day() as i32 - i32::from(time < 0);
    let mut months = month_number(last) - month_number(first);
    if days < 0 {
        days += i32::from(first.date().num_days_in_month());
        months -= 1;
    }
    let age = IntervalMonthDayNano::new(months, days, time.rem_euclid(DAY));
    Ok(Value::Interval(if end.clock < start.clock {
        age.wrapping_neg()
    } else {
        age
    }))
}

/// `age(t)` counts from the midnight before the statement's start.
fn age_today(_: &str, args: &[Expr], context: &SimplifyContext) -> Option<Expr> {
    let [start] = args else {
        return None;
    };
    let session = zone_named(session_zone(context.config_options())).ok();
    let now = Moment::at(context.query_execution_start_time()?.naive_utc(), session).ok()?;
    let of = context.get_data_type(start).ok()?;
    let midnight = now.clock.date().and_time(NaiveTime::MIN);
    let midnight = to_utc(midnight, session.filter(|_| zone_of(&of).is_some())).ok()?;
    let midnight = ScalarValue::from(ticks_of(midnight, &of).ok()?)
        .cast_to(&of)
        .ok()?;
    Some(
        age_function()
            .finish()
            .call(vec![lit(midnight), start.clone()]),
    )
}
