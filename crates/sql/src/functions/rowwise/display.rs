//! Values as DuckDB spells them inside JSON and formatted text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use chrono::Timelike;
use datafusion::common::{DataFusionError, Result};

use super::call::Argument;
use super::output::Value;
use crate::functions::dates::{Moment, SECOND};

pub(in crate::functions) fn display(array: &ArrayRef) -> Result<Vec<Option<String>>> {
    use DataType::*;
    let argument = Argument::new(Arc::clone(array), false)?;
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL"))?;
    let spell = |row| -> Result<String> {
        Ok(match (array.data_type(), argument.value(row)) {
            (_, Value::Bytes(bytes)) => bytes.iter().map(byte).collect(),
            (_, Value::Interval(interval)) => span(interval),
            (of @ (Date32 | Date64 | Time32(_) | Time64(_) | Timestamp(..)), ticks) => {
                match argument.moment(row).map_err(DataFusionError::Execution)? {
                    Some(found) => moment(found, of),
                    None if matches!(ticks, Value::Integer(..0)) => "-infinity".into(),
                    None => "infinity".into(),
                }
            }
            _ => formatter.value(row).try_to_string()?,
        })
    };
    let nulls = array.logical_nulls();
    let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    (0..array.len())
        .map(|row| is_valid(row).then(|| spell(row)).transpose())
        .collect()
}

fn byte(byte: &u8) -> String {
    match byte {
        b' '..=b'~' if !br#"\'""#.contains(byte) => char::from(*byte).into(),
        _ => format!(r"\x{byte:02X}"),
    }
}

fn moment(moment: Moment, of: &DataType) -> String {
    let date = moment.clock.date();
    let seconds = i64::from(moment.clock.num_seconds_from_midnight());
    let time = clock(seconds * SECOND + i64::from(moment.clock.nanosecond()));
    match of {
        DataType::Timestamp(_, None) => format!("{date} {time}"),
        DataType::Timestamp(..) => format!("{date} {time}{}", display_offset(moment.offset)),
        DataType::Date32 | DataType::Date64 => date.to_string(),
        _ => time,
    }
}

/// Seconds east of UTC, as `+09` or `-03:30`.
pub(in crate::functions) fn display_offset(seconds: i32) -> String {
    let sign = if seconds < 0 { '-' } else { '+' };
    match (
        seconds.abs() / 3600,
        seconds.abs() / 60 % 60,
        seconds.abs() % 60,
    ) {
        (hours, 0, 0) => format!("{sign}{hours:02}"),
        (hours, minutes, 0) => format!("{sign}{hours:02}:{minutes:02}"),
        (hours, minutes, rest) => format!("{sign}{hours:02}:{minutes:02}:{rest:02}"),
    }
}

fn clock(nanoseconds: i64) -> String {
    let sign = if nanoseconds < 0 { "-" } else { "" };
    let seconds = (nanoseconds / SECOND).abs();
    let fraction = format!(".{:09}", (nanoseconds % SECOND).abs());
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
    format!(
        "{sign}{hours:02}:{minutes:02}:{:02}{fraction}",
        seconds % 60
    )
}

fn span(interval: IntervalMonthDayNano) -> String {
    let counts = [
        (interval.months / 12, "year"),
        (interval.months % 12, "month"),
        (interval.days, "day"),
    ];
    let mut parts = Vec::new();
    for (count, unit) in counts {
        match count {
            0 => {}
            1 | -1 => parts.push(format!("{count} {unit}")),
            _ => parts.push(format!("{count} {unit}s")),
        }
    }
    if interval.nanoseconds != 0 || parts.is_empty() {
        parts.push(clock(interval.nanoseconds));
    }
    parts.join(" ")
}
