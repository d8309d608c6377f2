//! Respells text that SQL can cast, for Arrow's parsers, which would refuse or misread it.

use arrow::array::timezone::Tz;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::DataType;
use chrono::{FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use super::zones::{is_utc, offset_of_clock, parse_zone};

const TIMESTAMP: &str = "%Y-%m-%dT%H:%M:%S%.f";
/// The largest exponent to expand. Past it, the point is beyond the digits of any decimal.
const MAX_EXPONENT: isize = 400;

/// How text is read as one type, in one session.
pub(crate) struct Spelling<'a> {
    target: &'a DataType,
    /// The session's zone, or `None` if Arrow's parser gives the same result without it.
    zone: Option<Tz>,
}

impl<'a> Spelling<'a> {
    pub fn new(target: &'a DataType, zone: &str) -> datafusion::common::Result<Self> {
        let needs_zone = match target {
            DataType::Timestamp(_, Some(own)) => !is_utc(own) || !is_utc(zone),
            DataType::Timestamp(_, None) | DataType::Date32 => !is_utc(zone),
            _ => false,
        };
        Ok(Self {
            target,
            zone: needs_zone.then(|| parse_zone(zone)).transpose()?,
        })
    }

    /// Whether Arrow may accept a text and yet give the wrong value.
    pub(super) fn may_misread(&self) -> bool {
        self.zone.is_some() || self.target.is_decimal()
    }

    /// The text rewritten for Arrow's parser, or `None` if it needs no change.
    pub fn respell(&self, text: &str) -> Option<String> {
        let trimmed = text.trim_ascii();
        let respelled = match self.target {
            DataType::Timestamp(..) | DataType::Date32 => self.timestamp(trimmed),
            // Arrow reads a text without digits as zero, so add quotes to make it fail.
            decimal if decimal.is_decimal() && !text.contains(|c: char| c.is_ascii_digit()) => {
                Some(format!("\"{text}\""))
            }
            decimal if decimal.is_decimal() => {
                without_exponent(trimmed).or_else(|| without_underscores(trimmed))
            }
            number if number.is_numeric() => without_underscores(trimmed),
            _ => None,
        };
        respelled.or_else(|| (trimmed.len() < text.len()).then(|| trimmed.to_owned()))
    }

    fn timestamp(&self, text: &str) -> Option<String> {
        let is_zoned = matches!(self.target, DataType::Timestamp(_, Some(_)));
        if text.eq_ignore_ascii_case("epoch") {
            let offset = if is_zoned { "Z" } else { "" };
            return Some(format!("1970-01-01T00:00:00{offset}"));
        }
        let Ok(in_utc) = string_to_datetime(&Utc, text) else {
            let full = abbreviated_timestamp(text)?.format(TIMESTAMP).to_string();
            string_to_datetime(&Utc, &full).ok()?;
            return self.timestamp(&full).or(Some(full));
        };
        let zone = self.zone?;
        let has_offset = string_to_datetime(&FixedOffset::east_opt(3600)?, text).ok()? == in_utc;
        match (has_offset, is_zoned) {
            (true, false) => Some(in_utc.with_timezone(&zone).format(TIMESTAMP).to_string()),
            (false, true) => {
                let instant =
                    in_utc - TimeDelta::seconds(offset_of_clock(zone, in_utc.naive_utc())?);
                Some(format!("{}Z", instant.format(TIMESTAMP)))
            }
            _ => None,
        }
    }
}

/// Reads a timestamp that leaves out its seconds or leading zeros.
fn abbreviated_timestamp(text: &str) -> Option<NaiveDateTime> {
    let (date, time) = text.split_once([' ', 'T']).unwrap_or((text, "0:0"));
    // A short year could as well be a day or a month.
    date.find('-').filter(|digits| *digits == 4)?;
    let date = NaiveDate::parse_from_str(date, "%Y-%m-%d").ok()?;
    let time = ["%H:%M:%S%.f", "%H:%M"]
        .into_iter()
        .find_map(|format| NaiveTime::parse_from_str(time, format).ok())?;
    Some(date.and_time(time))
}

/// `1_000` as `1000`.
fn without_underscores(number: &str) -> Option<String> {
    let is_digit = |c: char| c.is_ascii_digit();
    let is_between_digits = |(at, _): (usize, &str)| {
        number[..at].ends_with(is_digit) && number[at + 1..].starts_with(is_digit)
    };
    (number.contains('_') && number.match_indices('_').all(is_between_digits))
        .then(|| number.replace('_', ""))
}

/// `1.5e3` as `1500.`, with every digit kept.
fn without_exponent(number: &str) -> Option<String> {
    let (mantissa, exponent) = number.split_once(['e', 'E'])?;
    let exponent = exponent
        .parse()
        .ok()
        .filter(|exponent| (-MAX_EXPONENT..=MAX_EXPONENT).contains(exponent))?;
    let (sign, mantissa) = mantissa.split_at(usize::from(mantissa.starts_with(['-', '+'])));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let point: isize = whole.len() as isize + exponent;
    let leading = "0".repeat(usize::try_from(1 - point).unwrap_or(0));
    let trailing = "0".repeat(usize::try_from(point - digits.len() as isize).unwrap_or(0));
    let padded = [leading, digits, trailing].concat();
    let (whole, fraction) = padded.split_at(point.max(1) as usize);
    Some(format!("{sign}{whole}.{fraction}"))
}
