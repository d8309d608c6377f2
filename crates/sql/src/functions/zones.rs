//! Conversions between instants and a zone's local clock times, and `AT TIME ZONE`.

use std::iter::repeat;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::compute::cast;
use arrow::compute::kernels::numeric::add;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{
    DataType, Field, FieldRef, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit,
};
use chrono::{DateTime, MappedLocalTime, NaiveDateTime, Offset, TimeDelta, TimeZone};
use datafusion::common::config::ConfigOptions;
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::convert::Conversion;
use super::patched::{constant_text, on_array, on_arrays};

pub(crate) const AT_TIME_ZONE: &str = "at_time_zone";

pub(crate) fn session_zone(options: &ConfigOptions) -> &str {
    options.execution.time_zone.as_deref().unwrap_or("UTC")
}

pub(crate) fn is_utc(zone: &str) -> bool {
    matches!(zone, "UTC" | "Etc/UTC" | "+00:00" | "+00")
}

pub(super) fn parse_zone(name: &str) -> Result<Tz> {
    name.parse()
        .map_err(|_| exec_datafusion_err!("unknown time zone \"{name}\""))
}

pub(super) fn ticks_a_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// How many seconds a zone's clocks are ahead of UTC when they show `clock`.
///
/// As in PostgreSQL, an ambiguous time means the later instant, and a skipped time takes the offset
/// from before the change.
pub(super) fn offset_of_clock(zone: Tz, clock: NaiveDateTime) -> Option<i64> {
    let offset = match zone.offset_from_local_datetime(&clock) {
        MappedLocalTime::Single(offset) | MappedLocalTime::Ambiguous(_, offset) => offset,
        MappedLocalTime::None => {
            zone.offset_from_utc_datetime(&clock.checked_sub_signed(TimeDelta::days(1))?)
        }
    };
    Some(offset.fix().local_minus_utc().into())
}

/// Turns timestamps with a zone into clock times, and those without into instants. A row with no
/// zone gives NULL.
pub(super) fn shift(
    times: &dyn Array,
    zones: impl Iterator<Item = Option<Tz>>,
    to: &DataType,
) -> Result<ArrayRef> {
    let DataType::Timestamp(unit, own_zone) = times.data_type() else {
        return plan_err!("{} has no time zone", times.data_type());
    };
    let per_second = ticks_a_second(*unit);
    let shifted = |ticks: i64, zone: Tz| {
        // DuckDB's infinity is the same in every zone.
        if ticks.checked_abs() == Some(i64::MAX) {
            return Some(ticks);
        }
        let time = DateTime::from_timestamp(ticks.div_euclid(per_second), 0)?.naive_utc();
        let seconds = match own_zone {
            Some(_) => zone
                .offset_from_utc_datetime(&time)
                .fix()
                .local_minus_utc()
                .into(),
            None => -offset_of_clock(zone, time)?,
        };
        ticks.checked_add(seconds * per_second)
    };
    let out_of_range = || exec_datafusion_err!("a timestamp is out of range in that time zone");
    let ticks = cast(times, &DataType::Int64)?;
    let rows = ticks.as_primitive::<Int64Type>().iter().zip(zones);
    let ticks = rows
        .map(|(ticks, zone)| {
            ticks
                .zip(zone)
                .map(|(ticks, zone)| shifted(ticks, zone).ok_or_else(out_of_range))
        })
        .map(Option::transpose)
        .collect::<Result<Int64Array>>()?;
    Ok(cast(&ticks, to)?)
}

/// Adds intervals to instants. Arrow fails where that ends on a time that the zone's clocks skip or
/// show twice.
pub(super) fn add_intervals(instants: &ArrayRef, intervals: &ArrayRef) -> Result<ArrayRef> {
    let zoned = instants.data_type();
    let DataType::Timestamp(unit, Some(zone)) = zoned else {
        return Ok(add(instants, intervals)?);
    };
    let zones = repeat(Some(parse_zone(zone)?));
    let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
    let days = intervals.unary::<_, IntervalMonthDayNanoType>(|i| IntervalMonthDayNano {
        nanoseconds: 0,
        ..i
    });
    let rest = intervals
        .unary::<_, IntervalMonthDayNanoType>(|i| IntervalMonthDayNano::new(0, 0, i.nanoseconds));
    let clocks = shift(instants, zones.clone(), &DataType::Timestamp(*unit, None))?;
    let moved = shift(&add(&clocks, &days)?, zones, zoned)?;
    let has_days = BooleanArray::from_unary(&days, |days| days != IntervalMonthDayNano::ZERO);
    Ok(add(&zip(&has_days, &moved, instants)?, &rest)?)
}

pub(super) fn function() -> Arc<ScalarUDF> {
    Arc::new(AtTimeZone(Signature::user_defined(Volatility::Immutable)).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct AtTimeZone(Signature);

impl ScalarUDFImpl for AtTimeZone {
    fn name(&self) -> &str {
        AT_TIME_ZONE
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let [time, _] = take_function_args("AT TIME ZONE", types)?;
        let time = match time {
            DataType::Dictionary(_, values) => values,
            other => other,
        };
        let time = match time {
            DataType::Timestamp(..) => time.clone(),
            DataType::Date32 | DataType::Date64 | DataType::Null => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            text if text.is_string() => DataType::Utf8,
            other => return plan_err!("AT TIME ZONE takes a timestamp, not {other}"),
        };
        Ok(vec![time, DataType::Utf8])
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(result_type(&types[0], None))
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let zone = args.scalar_arguments[1].and_then(|zone| zone.try_as_str().flatten());
        zone.map(parse_zone).transpose()?;
        Ok(Arc::new(Field::new(
            self.name(),
            result_type(args.arg_fields[0].data_type(), zone),
            true,
        )))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [time, zone] = take_function_args(self.name(), &args.args)?;
        if let Some(zone) = constant_text(zone) {
            let conversion = Conversion {
                zone,
                is_try: false,
            };
            return on_array(time, |times| conversion.convert(times, args.return_type()));
        }
        on_arrays(&args.args, |arrays| {
            let names = arrays[1].as_string::<i32>().iter();
            let zones = names
                .map(|name| name.map(parse_zone).transpose())
                .collect::<Result<Vec<_>>>()?;
            shift(&arrays[0], zones.into_iter(), args.return_type())
        })
    }
}

/// The type of `AT TIME ZONE`. An instant is labelled with `zone` if that is a constant, else UTC.
fn result_type(time: &DataType, zone: Option<&str>) -> DataType {
    let zone = Some(zone.unwrap_or("UTC").into());
    match time {
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, None),
        DataType::Timestamp(unit, None) => DataType::Timestamp(*unit, zone),
        text if text.is_string() => DataType::Timestamp(TimeUnit::Nanosecond, zone),
        _ => DataType::Timestamp(TimeUnit::Microsecond, zone),
    }
}
