//! Dates and times as people write them, and the type that holds a column of them.

use arrow::datatypes::{DataType, TimeUnit};
use chrono::format::{Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Datelike, FixedOffset, Month, NaiveDate, NaiveTime, Timelike};

/// Which comes first in a date such as 01/02/2024.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum DateOrder {
    #[default]
    DayFirst,
    MonthFirst,
}

/// A date, perhaps with a time of day and an offset from UTC.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct DateTime {
    pub date: NaiveDate,
    pub time: Option<NaiveTime>,
    pub offset: Option<FixedOffset>,
}

impl DateTime {
    /// Tries the user's format, then the common spellings. Without an `order`, only dates that
    /// start with the year or name the month are accepted.
    pub fn parse(
        text: &str,
        order: Option<DateOrder>,
        format: Option<&DateFormat>,
    ) -> Option<Self> {
        format.and_then(|format| format.parse(text)).or_else(|| {
            let (date, rest) = date(text, order)?;
            Self::with_time(date, rest)
        })
    }

    fn with_time(date: NaiveDate, rest: &str) -> Option<Self> {
        if rest.is_empty() {
            return Some(Self {
                date,
                time: None,
                offset: None,
            });
        }
        let (time, rest) = clock(rest.strip_prefix(['T', 't', ' ', ','])?.trim_start())?;
        let offset = match rest.trim_start() {
            "" => None,
            zone => Some(offset(zone)?),
        };
        Some(Self {
            date,
            time: Some(time),
            offset,
        })
    }
}

/// A `strftime` pattern for a date, or for a date and time.
pub(crate) struct DateFormat(Vec<Item<'static>>);

impl DateFormat {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let items = StrftimeItems::new(pattern).parse_to_owned().ok();
        let items = items.filter(|_| pattern.contains('%')).map(Self);
        items.ok_or_else(|| format!("--date-format {pattern:?} is not a pattern such as %d/%m/%Y"))
    }

    /// The order that the pattern implies for dates that are punctuated differently.
    pub fn order(&self) -> Option<DateOrder> {
        let first = self.0.iter().find(|item| matches!(item, Item::Numeric(..)));
        match first? {
            Item::Numeric(Numeric::Day, _) => Some(DateOrder::DayFirst),
            Item::Numeric(Numeric::Month, _) => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    pub fn parse(&self, text: &str) -> Option<DateTime> {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, self.0.iter()).ok()?;
        let offset = parsed.to_fixed_offset().ok();
        match parsed.to_naive_datetime_with_offset(parsed.offset().unwrap_or(0)) {
            Ok(at) => rest.is_empty().then(|| DateTime {
                date: at.date(),
                time: Some(at.time()),
                offset,
            }),
            Err(_) if parsed.hour_mod_12().is_some() => None,
            // %Y takes any number of digits, and would put 31/01/24 in the first century.
            Err(_) => {
                DateTime::with_time(parsed.to_naive_date().ok().filter(|d| d.year() > 99)?, rest)
            }
        }
    }
}

/// Splits off the leading digits or the leading letters.
fn word(text: &str) -> (&str, &str) {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let letters = || text.bytes().take_while(u8::is_ascii_alphabetic).count();
    text.split_at(if digits > 0 { digits } else { letters() })
}

fn two_digits(word: &str) -> Option<u32> {
    word.parse().ok().filter(|_| word.len() <= 2)
}

/// Parses a date from the start of the text, and returns it with the rest.
fn date(text: &str, order: Option<DateOrder>) -> Option<(NaiveDate, &str)> {
    let (first, rest) = word(text);
    let separator = rest.chars().next().filter(|c| "-/. ".contains(*c))?;
    let (second, rest) = word(&rest[1..]);
    let (third, rest) = word(
        rest.strip_prefix(", ")
            .or_else(|| rest.strip_prefix(separator))?,
    );
    let named = |word: &str| {
        let month = word.parse().ok().or(word
            .eq_ignore_ascii_case("sept")
            .then_some(Month::September))?;
        Some(month.number_from_month())
    };
    let (year, month, day) = if let Some(month) = named(first) {
        (third, month, second)
    } else if let Some(month) = named(second) {
        if first.len() == 4 {
            (first, month, third)
        } else {
            (third, month, first)
        }
    } else if separator == ' ' {
        return None;
    } else if first.len() == 4 {
        // 2024.1.5 is more likely a version.
        let padded = second.len() == 2 && third.len() == 2;
        (
            first,
            two_digits(second).filter(|_| separator != '.' || padded)?,
            third,
        )
    } else if third.len() != 4 && separator != '/' {
        // 1.2.10 is more likely a version too.
        return None;
    } else if order? == DateOrder::DayFirst {
        (third, two_digits(second)?, first)
    } else {
        (third, two_digits(first)?, second)
    };
    let year = match (year.len(), year.parse::<i32>().ok()?) {
        (4, year) => year,
        (2, year @ 69..) => 1900 + year,
        (2, year) => 2000 + year,
        _ => return None,
    };
    Some((
        NaiveDate::from_ymd_opt(year, month, two_digits(day)?)?,
        rest,
    ))
}

/// Parses `13:05`, `13:05:09.25` or `1:05 PM` from the start of the text.
pub(crate) fn clock(text: &str) -> Option<(NaiveTime, &str)> {
    let (hour, rest) = word(text);
    let (minute, rest) = word(rest.strip_prefix(':')?);
    let (second, rest) = rest.strip_prefix(':').map_or(("00", rest), word);
    let (fraction, mut rest) = rest.strip_prefix(['.', ',']).map_or(("0", rest), word);
    let unit = 10u32.pow(9u32.checked_sub(fraction.len().try_into().ok()?)?);
    let nanosecond = fraction.parse::<u32>().ok()? * unit;
    let mut hour = two_digits(hour)?;
    let (suffix, after) = word(rest.trim_start());
    if let Some(half) = ["am", "pm"]
        .iter()
        .position(|half| suffix.eq_ignore_ascii_case(half))
    {
        hour = (1..=12)
            .contains(&hour)
            .then_some(hour % 12 + 12 * half as u32)?;
        rest = after;
    }
    let minute = two_digits(minute).filter(|_| minute.len() == 2)?;
    Some((
        NaiveTime::from_hms_nano_opt(hour, minute, two_digits(second)?, nanosecond)?,
        rest,
    ))
}

fn offset(zone: &str) -> Option<FixedOffset> {
    match zone.len() {
        _ if matches!(zone, "Z" | "z" | "UTC" | "GMT") => FixedOffset::east_opt(0),
        3 => format!("{zone}00").parse().ok(),
        5 | 6 => zone.parse().ok(),
        _ => None,
    }
}

/// What has been seen of a column's dates and times, which decides its type.
#[derive(Clone, Default)]
pub(crate) struct DateSummary {
    has_time: bool,
    has_nanoseconds: bool,
    /// Some year is outside those that a count of nanoseconds holds.
    is_distant: bool,
    zoned: bool,
    local: bool,
}

impl DateSummary {
    pub fn add(&mut self, date_time: &DateTime) {
        self.has_time |= date_time.time.is_some();
        self.has_nanoseconds |= date_time
            .time
            .is_some_and(|time| time.nanosecond() % 1000 != 0);
        self.is_distant |= !(1678..=2261).contains(&date_time.date.year());
        self.zoned |= date_time.offset.is_some();
        self.local |= date_time.offset.is_none();
    }

    pub fn data_type(&self) -> DataType {
        let unit = if self.has_nanoseconds {
            TimeUnit::Nanosecond
        } else {
            TimeUnit::Microsecond
        };
        match (self.has_time, self.zoned, self.local) {
            (false, ..) => DataType::Date32,
            // Nothing says which zone the local times are in.
            (true, true, true) => DataType::Utf8,
            _ if self.has_nanoseconds && self.is_distant => DataType::Utf8,
            (true, zoned, _) => DataType::Timestamp(unit, zoned.then(|| "UTC".into())),
        }
    }
}
