//! Quantities for people to read: counts of bytes, and bars.

use arrow::datatypes::DataType::{Int64, Utf8};

use super::ONE_TEXT;
use crate::functions::rowwise::Takes::{Integer, Number};
use crate::functions::rowwise::{Forms, Function, Outcome, Row, by_row};

const BINARY_UNITS: [&str; 5] = ["KiB", "MiB", "GiB", "TiB", "PiB"];
const DECIMAL_UNITS: [&str; 5] = ["kB", "MB", "GB", "TB", "PB"];
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

pub(super) fn functions() -> Vec<Function> {
    const BAR: Forms = &[&[Number, Number, Number], &[Number, Number, Number, Number]];
    vec![
        by_row(
            "format_bytes formatreadablesize pg_size_pretty",
            &[&[Integer]],
            Utf8,
            |row| format_bytes(row, 1024, BINARY_UNITS),
        ),
        by_row("formatreadabledecimalsize", &[&[Integer]], Utf8, |row| {
            format_bytes(row, 1000, DECIMAL_UNITS)
        }),
        by_row("parse_formatted_bytes", ONE_TEXT, Int64, parse_bytes),
        by_row("bar", BAR, Utf8, bar),
    ]
}

/// One decimal place, rounded down.
fn format_bytes<'a>(row: Row<'a>, step: u64, units: [&str; 5]) -> Outcome<'a> {
    let sign = if row.integer(0) < 0 { "-" } else { "" };
    let bytes = row.integer(0).unsigned_abs();
    Ok(match bytes.checked_ilog(step).unwrap_or(0).min(5) {
        0 if bytes == 1 => format!("{sign}1 byte"),
        0 => format!("{sign}{bytes} bytes"),
        power => {
            let smaller = bytes / step.pow(power - 1);
            let tenths = smaller % step * 10 / step;
            format!(
                "{sign}{}.{tenths} {}",
                smaller / step,
                units[power as usize - 1]
            )
        }
    }
    .into())
}

fn parse_bytes(row: Row) -> Outcome {
    let text = row.text(0).trim_ascii();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = text[number.len()..].to_ascii_lowercase();
    let power = |units: [&'static str; 5]| {
        (1..)
            .zip(units)
            .find(|(_, known)| known.eq_ignore_ascii_case(&unit))
    };
    let factor = match (power(BINARY_UNITS), power(DECIMAL_UNITS)) {
        (Some((power, _)), _) => Some(1024_f64.powi(power)),
        (_, Some((power, _))) => Some(1000_f64.powi(power)),
        _ => ["b", "byte", "bytes"].contains(&&*unit).then_some(1.0),
    };
    let bytes = number.trim_ascii().parse::<f64>().ok().zip(factor);
    let bytes = bytes.map(|(number, factor)| number * factor);
    match bytes.filter(|bytes| (0.0..i64::MAX as f64).contains(bytes)) {
        Some(bytes) => Ok((bytes as i64).into()),
        None => Err(format!(
            "'{text:.100}' is not a size such as '1.5 GiB', below 8192 PiB"
        )),
    }
}

fn bar(row: Row) -> Outcome {
    let [value, least, most] = [0, 1, 2].map(|place| row.number(place));
    let room = if row.count() == 4 {
        row.number(3)
    } else {
        80.0
    };
    if !(1.0..=1000.0).contains(&room) {
        return Err("the width must be from 1 to 1000".into());
    }
    let width = if value.is_nan() || least.is_nan() || most.is_nan() || value <= least {
        0.0
    } else if value >= most {
        room
    } else {
        room * (value - least) / (most - least)
    };
    if !width.is_finite() {
        return Err("the bar's length is not finite".into());
    }
    let eighths = (width * 8.0) as usize;
    let bar = "█".repeat(eighths / 8) + EIGHTHS[eighths % 8];
    Ok(format!("{bar:0$}", room as usize).into())
}
