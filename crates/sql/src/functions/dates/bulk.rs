//! `date_diff` and `time_bucket` on whole columns, where that takes no zone's rules. Each gives
//! `None` for a batch that it leaves to the general kernel.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, Scalar};
use arrow::compute::cast;
use arrow::compute::kernels::numeric::sub;
use arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNanoType};
use chrono::{Datelike, NaiveDate};

use super::buckets::ORIGIN;
use super::moment::{DAY, SECOND, SECONDS_A_DAY, nanoseconds, zone_of};
use super::parts::Part;
use crate::functions::rowwise::Call;
use crate::functions::zones::{is_utc, ticks_a_second};

/// About 250,000 years. A column with no value this far from 1970 has no infinity either.
const MOST_DAYS: i64 = 90_000_000;

/// The ticks of some dates or timestamps, and the nanoseconds in one.
fn ticks(moments: &ArrayRef) -> Option<(Int64Array, i64)> {
    let (length, most) = match moments.data_type() {
        DataType::Date32 => (DAY, MOST_DAYS),
        DataType::Timestamp(unit, _) => {
            let most = (MOST_DAYS * SECONDS_A_DAY).saturating_mul(ticks_a_second(*unit));
            (SECOND / ticks_a_second(*unit), most)
        }
        _ => return None,
    };
    let ticks = cast(moments, &DataType::Int64)
        .ok()?
        .as_primitive::<Int64Type>()
        .clone();
    let farthest = ticks.values().iter().map(|tick| tick.unsigned_abs()).max();
    (farthest? < most.unsigned_abs()).then_some((ticks, length))
}

/// The number of the unit that each moment is in. A week counts in days.
fn unit_numbers(moments: &ArrayRef, part: Part) -> Option<Int64Array> {
    if !zone_of(moments.data_type()).is_none_or(is_utc) || matches!(part, Part::Era | Part::IsoYear)
    {
        return None;
    }
    let (ticks, tick) = ticks(moments)?;
    let length = part.nanoseconds().map_or(DAY, |length| length.min(DAY));
    let numbers: Int64Array = match length / tick {
        0 => return None,
        1 => ticks,
        per_unit => ticks.unary(|ticks| ticks.div_euclid(per_unit)),
    };
    let Some(months) = part.months() else {
        return Some(numbers);
    };
    let number = |date: NaiveDate| match months {
        12.. => date.year() / (months / 12),
        _ => (date.year() * 12 + date.month0() as i32) / months,
    };
    Some(numbers.unary(|days| {
        NaiveDate::from_epoch_days(days as i32)
            .map_or(0, number)
            .into()
    }))
}

pub(super) fn date_diff(call: &Call) -> Option<ArrayRef> {
    let [name, start, end] = &call.arguments[..] else {
        return None;
    };
    let name = name
        .array
        .as_string_opt::<i32>()
        .filter(|_| name.is_constant)?;
    let part = Part::named(name.iter().next()??).ok()?;
    let length = part
        .months()
        .map_or_else(|| part.nanoseconds().ok(), |_| Some(DAY))?;
    let numbers = [start, end].map(|moments| unit_numbers(&moments.array, part));
    let [Some(starts), Some(ends)] = numbers else {
        return None;
    };
    let counts = match (start.is_constant, end.is_constant) {
        (true, false) => sub(&ends, &Scalar::new(starts)),
        (false, true) => sub(&Scalar::new(ends), &starts),
        _ => sub(&ends, &starts),
    };
    let counts = counts.ok()?;
    Some(match length / DAY {
        days @ 2.. => Arc::new(
            counts
                .as_primitive::<Int64Type>()
                .unary::<_, Int64Type>(|count| count / days),
        ),
        _ => counts,
    })
}

pub(super) fn time_bucket(call: &Call) -> Option<ArrayRef> {
    let [width, moments] = &call.arguments[..] else {
        return None;
    };
    let widths = width.array.as_primitive_opt::<IntervalMonthDayNanoType>();
    let width = widths.filter(|_| width.is_constant)?.iter().next()??;
    let (ticks, tick) = ticks(&moments.array).filter(|_| width.months == 0)?;
    let length = i64::from(width.days)
        .checked_mul(DAY)?
        .checked_add(width.nanoseconds)?;
    if length <= 0 || length % tick != 0 || moments.array.data_type() != call.gives {
        return None;
    }
    let origin = i64::try_from(nanoseconds(ORIGIN)).ok()? / tick;
    let per_bucket = length / tick;
    let start = |ticks: i64| ticks.checked_sub(ticks.checked_sub(origin)?.rem_euclid(per_bucket));
    let starts = ticks
        .try_unary::<_, Int64Type, _>(|ticks| start(ticks).ok_or(()))
        .ok()?;
    cast(&starts, call.gives).ok()
}
