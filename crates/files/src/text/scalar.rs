//! Parsing cells of text to columns of types that are not nested.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::*;
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::{
    Parser, parse_interval_day_time, parse_interval_month_day_nano, parse_interval_year_month,
};
use arrow::datatypes::*;
use chrono::{NaiveTime, TimeZone, Timelike, Utc};

use super::column::{BadCell, Cell, ParsedColumn};
use super::number::{DecimalMark, Number, is_special};
use super::time::{DateFormat, DateOrder, DateTime, clock};
use crate::error::excerpt;

/// How one column writes its values.
#[derive(Clone, Default)]
pub(crate) struct Spelling {
    pub mark: DecimalMark,
    pub order: Option<DateOrder>,
    pub date_format: Option<Arc<DateFormat>>,
    /// Whether words such as `n/a` stand for NULL outside text columns.
    pub missing_words: bool,
}

impl Spelling {
    /// The cell without its padding, unless it stands for NULL in a column that is not text.
    pub(super) fn present<'a>(&self, cell: &'a Cell) -> Option<&'a str> {
        let text = cell.as_deref()?.trim();
        (!(text.is_empty() || (self.missing_words && is_missing(text)))).then_some(text)
    }
}

/// Whether the text is a customary word for a missing value.
pub(crate) fn is_missing(text: &str) -> bool {
    let words = ["na", "n/a", "#n/a", "null", "\\n"];
    text.len() <= 4 && words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

pub(crate) fn parse_bool(text: &str) -> Option<bool> {
    let is = |word| text.eq_ignore_ascii_case(word);
    if is("true") {
        Some(true)
    } else {
        is("false").then_some(false)
    }
}

pub(super) fn parse_scalars(
    cells: &[Cell],
    data_type: &DataType,
    spelling: &Spelling,
) -> ParsedColumn {
    use DataType::*;
    let parser = ScalarParser {
        cells,
        data_type,
        spelling,
    };
    let strings = || cells.iter().map(Option::as_deref);
    macro_rules! integers {
        ($type:ty) => {
            parser.exact::<$type>(0, |digits| digits.parse().ok())
        };
    }
    downcast_integer! {
        data_type => (integers),
        Utf8 => Ok(Arc::new(strings().collect::<StringArray>())),
        LargeUtf8 => Ok(Arc::new(strings().collect::<LargeStringArray>())),
        Utf8View => Ok(Arc::new(strings().collect::<StringViewArray>())),
        Null => parser.collect::<Vec<_>, ()>(|_| None).map(|_| new_null_array(&Null, cells.len())),
        Boolean => Ok(Arc::new(parser.collect::<BooleanArray, _>(any_bool)?)),
        Float16 => parser.floats::<Float16Type>(),
        Float32 => parser.floats::<Float32Type>(),
        Float64 => parser.floats::<Float64Type>(),
        Decimal32(precision, scale) => parser.decimals::<Decimal32Type>(*precision, *scale),
        Decimal64(precision, scale) => parser.decimals::<Decimal64Type>(*precision, *scale),
        Decimal128(precision, scale) => parser.decimals::<Decimal128Type>(*precision, *scale),
        Decimal256(precision, scale) => parser.decimals::<Decimal256Type>(*precision, *scale),
        Date32 | Date64 => parser.dates(),
        Timestamp(unit, zone) => parser.timestamps(*unit, zone.as_deref()),
        Time32(unit) | Time64(unit) => parser.times(*unit),
        Duration(unit) => parser.durations(*unit),
        Interval(IntervalUnit::YearMonth) => {
            parser.primitives::<IntervalYearMonthType>(|text| parse_interval_year_month(text).ok())
        },
        Interval(IntervalUnit::DayTime) => {
            parser.primitives::<IntervalDayTimeType>(|text| parse_interval_day_time(text).ok())
        },
        Interval(IntervalUnit::MonthDayNano) => parser
            .primitives::<IntervalMonthDayNanoType>(|text| parse_interval_month_day_nano(text).ok()),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => parser.binaries(),
        _ => Err(BadCell::new(0, format!("{data_type} can't be read from text"))),
    }
}

struct ScalarParser<'a> {
    cells: &'a [Cell<'a>],
    data_type: &'a DataType,
    spelling: &'a Spelling,
}

impl ScalarParser<'_> {
    fn collect<A: FromIterator<Option<T>>, T>(
        &self,
        mut parse: impl FnMut(&str) -> Option<T>,
    ) -> Result<A, BadCell> {
        let mut values = Vec::with_capacity(self.cells.len());
        for (row, cell) in self.cells.iter().enumerate() {
            let text = self.spelling.present(cell);
            values.push(
                text.map(|text| parse(text).ok_or_else(|| self.reject(row, text)))
                    .transpose()?,
            );
        }
        Ok(values.into_iter().collect())
    }

    fn reject(&self, row: usize, text: &str) -> BadCell {
        let hint = match self.data_type {
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => {
                "; --date-format says how dates are spelled"
            }
            DataType::Binary | DataType::LargeBinary => "; write bytes in hexadecimal",
            _ => "",
        };
        BadCell::new(
            row,
            format!(
                "{} doesn't fit the type {}{hint}",
                excerpt(text),
                self.data_type
            ),
        )
    }

    fn primitives<T: ArrowPrimitiveType>(
        &self,
        parse: impl FnMut(&str) -> Option<T::Native>,
    ) -> ParsedColumn {
        let values: PrimitiveArray<T> = self.collect(parse)?;
        Ok(Arc::new(values.with_data_type(self.data_type.clone())))
    }

    /// Relabels counts of a unit, or bytes, as the column's type.
    fn relabel(&self, values: &dyn Array) -> ParsedColumn {
        Ok(cast(values, self.data_type)?)
    }

    /// Numbers as whole multiples of 10^-`scale`, never rounded.
    fn exact<T: ArrowPrimitiveType>(
        &self,
        scale: i8,
        parse: impl Fn(&str) -> Option<T::Native>,
    ) -> ParsedColumn {
        let mut digits = String::new();
        self.primitives::<T>(|text| {
            let whole = if scale == 0 { parse(text) } else { None };
            whole.or_else(|| {
                digits.clear();
                Number::parse(text, self.spelling.mark)?.write_scaled(scale, &mut digits)?;
                parse(&digits)
            })
        })
    }

    fn decimals<T: DecimalType<Native: std::str::FromStr>>(
        &self,
        precision: u8,
        scale: i8,
    ) -> ParsedColumn {
        self.exact::<T>(scale, |digits| {
            digits
                .parse()
                .ok()
                .filter(|value| T::is_valid_decimal_precision(*value, precision))
        })
    }

    fn floats<T: ArrowPrimitiveType + Parser>(&self) -> ParsedColumn {
        let mark = self.spelling.mark;
        let mut plain = String::new();
        self.primitives::<T>(|text| {
            let direct = if mark == DecimalMark::Point || is_special(text) {
                T::parse(text)
            } else {
                None
            };
            direct.or_else(|| {
                plain.clear();
                Number::parse(text, mark)?.write_float(&mut plain)?;
                T::parse(&plain)
            })
        })
    }

    fn date_time(&self, text: &str) -> Option<DateTime> {
        DateTime::parse(
            text,
            self.spelling.order,
            self.spelling.date_format.as_deref(),
        )
    }

    fn dates(&self) -> ParsedColumn {
        self.relabel(&self.collect::<Date32Array, _>(|text| {
            let DateTime { date, time, .. } = self.date_time(text)?;
            time.is_none_or(|time| time == NaiveTime::MIN)
                .then(|| Date32Type::from_naive_date(date))
        })?)
    }

    /// A time without an offset is taken to be in the column's zone.
    fn timestamps(&self, unit: TimeUnit, zone: Option<&str>) -> ParsedColumn {
        let zone = zone.map(str::parse::<Tz>).transpose()?;
        self.relabel(&self.collect::<Int64Array, _>(|text| {
            let DateTime { date, time, offset } = self.date_time(text)?;
            let local = date.and_time(time.unwrap_or_default());
            let instant = match (offset, zone) {
                (Some(offset), _) => offset.from_local_datetime(&local).single()?.to_utc(),
                (None, Some(zone)) => zone.from_local_datetime(&local).single()?.to_utc(),
                (None, None) => Utc.from_utc_datetime(&local),
            };
            ticks(instant.timestamp(), instant.nanosecond(), unit)
        })?)
    }

    fn times(&self, unit: TimeUnit) -> ParsedColumn {
        let counts = self.collect::<Int64Array, _>(|text| {
            let (time, _) = clock(text).filter(|(_, rest)| rest.is_empty())?;
            ticks(
                time.num_seconds_from_midnight().into(),
                time.nanosecond(),
                unit,
            )
        })?;
        match self.data_type {
            DataType::Time32(_) => self.relabel(&cast(&counts, &DataType::Int32)?),
            _ => self.relabel(&counts),
        }
    }

    /// Durations as they are written out: `PT1.5S`, `-PT2S`, and `P0D` for none.
    fn durations(&self, unit: TimeUnit) -> ParsedColumn {
        self.relabel(&self.collect::<Int64Array, _>(|text| {
            if text == "P0D" {
                return Some(0);
            }
            let (sign, seconds) = text.strip_suffix('S')?.split_once("PT")?;
            let mut digits = sign.to_owned();
            Number::parse(seconds, DecimalMark::Point)?
                .write_scaled(fraction_digits(unit), &mut digits)?;
            digits.parse().ok()
        })?)
    }

    fn binaries(&self) -> ParsedColumn {
        let values = self.cells.iter().enumerate().map(|(row, cell)| {
            let bytes = |text: &str| match (unhex(text), self.data_type) {
                (Some(bytes), DataType::FixedSizeBinary(size)) if bytes.len() != *size as usize => {
                    None
                }
                (bytes, _) => bytes,
            };
            cell.as_deref()
                .map(|text| bytes(text).ok_or_else(|| self.reject(row, text)))
                .transpose()
        });
        self.relabel(&BinaryArray::from_iter(
            values.collect::<Result<Vec<_>, _>>()?,
        ))
    }
}

/// Besides `true` and `false`, the words that mean them only in a column known to be boolean.
fn any_bool(text: &str) -> Option<bool> {
    parse_bool(text).or_else(|| match text.to_ascii_lowercase().as_str() {
        "1" | "t" | "y" | "yes" => Some(true),
        "0" | "f" | "n" | "no" => Some(false),
        _ => None,
    })
}

fn fraction_digits(unit: TimeUnit) -> i8 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

/// A time as a count of `unit`, dropping what is finer.
fn ticks(seconds: i64, nanoseconds: u32, unit: TimeUnit) -> Option<i64> {
    let per_second = 10i64.pow(fraction_digits(unit) as u32);
    seconds
        .checked_mul(per_second)?
        .checked_add(i64::from(nanoseconds) * per_second / 1_000_000_000)
}

fn unhex(text: &str) -> Option<Vec<u8>> {
    let text = text
        .strip_prefix("\\x")
        .or_else(|| text.strip_prefix("0x"))
        .unwrap_or(text);
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8);
    text.as_bytes().chunks(2).map(byte).collect()
}
