//! Formats such as `%Y-%m-%d`, and `strftime`. Several of chrono's specifiers mean something else
//! than DuckDB's.

use std::fmt::Write;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use chrono::{Datelike, NaiveDateTime, Timelike};
use datafusion::common::Result;

use super::moment::{Moment, zone_of};
use crate::functions::rowwise::Takes::{self, Text};
use crate::functions::rowwise::{Call, Fallible, Function, Memo, by_batch, display_offset};

pub(super) const DAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];
pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Item {
    Literal(char),
    /// A specifier's letter, and whether the number is padded with zeros.
    Number(char, bool),
    /// A specifier that is not a number.
    Name(char),
}

/// How many digits a numeric specifier has.
pub(super) fn digits(letter: char) -> usize {
    match letter {
        'u' | 'w' => 1,
        'g' | 'j' => 3,
        'Y' | 'G' => 4,
        'f' => 6,
        'n' => 9,
        _ => 2,
    }
}

pub(super) fn items(format: &str) -> Fallible<Vec<Item>> {
    if format.is_empty() {
        return Err("the format is empty".into());
    }
    let mut found = Vec::new();
    let mut characters = format.chars().peekable();
    while let Some(character) = characters.next() {
        if character != '%' {
            found.push(Item::Literal(character));
            continue;
        }
        let is_padded = characters.next_if_eq(&'-').is_none();
        match (
            characters.next().ok_or("the format ends with %")?,
            is_padded,
        ) {
            (letter, _) if "dmyHIMSj".contains(letter) => {
                found.push(Item::Number(letter, is_padded))
            }
            (letter, true) if "uwgYGfnUWV".contains(letter) => {
                found.push(Item::Number(letter, true))
            }
            (letter, true) if "aAbhBpzZ".contains(letter) => found.push(Item::Name(letter)),
            ('%', true) => found.push(Item::Literal('%')),
            ('c', true) => found.extend(items("%x %X")?),
            ('x', true) => found.extend(items("%Y-%m-%d")?),
            ('X' | 'T', true) => found.extend(items("%H:%M:%S")?),
            (letter, true) => return Err(format!("unknown specifier %{letter} in the format")),
            (letter, false) => return Err(format!("unknown specifier %-{letter} in the format")),
        }
    }
    Ok(found)
}

pub(super) fn day_name(clock: NaiveDateTime) -> &'static str {
    DAYS[clock.weekday().num_days_from_sunday() as usize]
}

pub(super) fn month_name(clock: NaiveDateTime) -> &'static str {
    MONTHS[clock.month0() as usize]
}

pub(super) fn function() -> Function {
    by_batch(
        "strftime",
        &[&[Takes::Moment, Text], &[Text, Takes::Moment]],
        DataType::Utf8,
        strftime,
    )
}

fn strftime(call: &Call) -> Result<ArrayRef> {
    let place = usize::from(call.type_of(1).is_temporal());
    let zone = zone_of(call.type_of(place)).unwrap_or_default();
    let mut format = Memo::new();
    call.map(|row| {
        let format = format.get(row.text(1 - place), |format| items(format))?;
        Ok(match row.moment(place)? {
            Some(moment) => write(moment, format, zone).into(),
            None if row.integer(place) < 0 => "-infinity".into(),
            None => "infinity".into(),
        })
    })
}

fn write(moment: Moment, format: &[Item], zone: &str) -> String {
    let clock = moment.clock;
    let mut text = String::with_capacity(2 * format.len());
    for item in format {
        match *item {
            Item::Literal(character) => text.push(character),
            Item::Name('a') => text += &day_name(clock)[..3],
            Item::Name('A') => text += day_name(clock),
            Item::Name('b' | 'h') => text += &month_name(clock)[..3],
            Item::Name('B') => text += month_name(clock),
            Item::Name('p') => text += if clock.hour() < 12 { "AM" } else { "PM" },
            Item::Name('z') => text += &display_offset(moment.offset),
            Item::Name(_) => text += zone,
            Item::Number(letter, is_padded) => {
                let number = number(clock, letter);
                let width = if is_padded && number >= 0 {
                    digits(letter)
                } else {
                    0
                };
                // Writing to a string can't fail.
                let _ = write!(text, "{number:0width$}");
            }
        }
    }
    text
}

fn number(clock: NaiveDateTime, letter: char) -> i32 {
    let weekday = clock.weekday();
    let number = match letter {
        'Y' => return clock.year(),
        'G' => return clock.iso_week().year(),
        'y' => clock.year().unsigned_abs() % 100,
        'm' => clock.month(),
        'd' => clock.day(),
        'j' => clock.ordinal(),
        'u' => weekday.number_from_monday(),
        'w' => weekday.num_days_from_sunday(),
        'U' => (clock.ordinal() + 6 - weekday.num_days_from_sunday()) / 7,
        'W' => (clock.ordinal() + 6 - weekday.num_days_from_monday()) / 7,
        'V' => clock.iso_week().week(),
        'H' => clock.hour(),
        'I' => clock.hour12().1,
        'M' => clock.minute(),
        'S' => clock.second(),
        'g' => clock.nanosecond() / 1_000_000,
        'f' => clock.nanosecond() / 1_000,
        _ => clock.nanosecond(),
    };
    number as i32
}
