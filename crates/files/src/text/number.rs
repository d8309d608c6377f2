//! Numbers as people write them, and the narrowest type that holds a column of them.

use std::fmt::Write;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};

/// The sign before a fraction. The other one may separate thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum DecimalMark {
    #[default]
    Point,
    Comma,
}

/// More than any decimal type has.
const MAX_EXACT_DIGITS: i64 = 80;

/// A finite number, taken apart.
pub(crate) struct Number<'a> {
    negative: bool,
    /// With its thousands separators.
    whole: &'a str,
    fraction: Option<&'a str>,
    exponent: Option<i32>,
    /// Written in a way that labels and phone numbers share: `(1)`, `5-`, `555 123 456`.
    doubtful: bool,
    /// Written as only a code would be: `007`, `+4915112345678`.
    pub is_code: bool,
}

impl<'a> Number<'a> {
    pub fn parse(text: &'a str, mark: DecimalMark) -> Option<Self> {
        let bracketed = text
            .strip_prefix('(')
            .and_then(|text| text.strip_suffix(')'));
        let accounting = bracketed.or_else(|| text.strip_suffix('-'));
        let negated = accounting.or_else(|| text.strip_prefix(['-', '\u{2212}']));
        let unsigned = negated.or_else(|| text.strip_prefix('+')).unwrap_or(text);
        let (mantissa, exponent) = match unsigned
            .bytes()
            .position(|byte| byte.eq_ignore_ascii_case(&b'e'))
        {
            Some(at) => (&unsigned[..at], Some(unsigned[at + 1..].parse().ok()?)),
            None => (unsigned, None),
        };
        let mark = if mark == DecimalMark::Point {
            b'.'
        } else {
            b','
        };
        let (whole, fraction) = match mantissa.bytes().position(|byte| byte == mark) {
            Some(at) => (&mantissa[..at], Some(&mantissa[at + 1..])),
            None => (mantissa, None),
        };
        let plain = all_digits(whole);
        let valid = (plain || is_grouped(whole))
            && fraction.is_none_or(all_digits)
            && whole.len() + fraction.map_or(0, str::len) > 0;
        let phone = text.starts_with('+') && whole.len() >= 8 && fraction.is_none();
        // Hashes and part numbers such as 12e456 overflow any float.
        let absurd = exponent.is_some_and(|exponent: i32| !(-400..=308).contains(&exponent));
        valid.then_some(Self {
            negative: negated.is_some(),
            whole,
            fraction,
            exponent,
            doubtful: accounting.is_some() || (!plain && whole.contains(' ')),
            is_code: phone || absurd || (whole.len() > 1 && whole.starts_with('0')),
        })
    }

    pub fn has_fraction(&self) -> bool {
        self.fraction.is_some()
    }

    fn whole_digits(&self) -> impl Iterator<Item = char> {
        self.whole
            .bytes()
            .filter(u8::is_ascii_digit)
            .map(char::from)
    }

    /// Writes the number as a float parser takes it.
    pub fn write_float(&self, out: &mut String) -> Option<()> {
        out.push_str(if self.negative { "-0" } else { "0" });
        out.extend(self.whole_digits());
        out.extend([".", self.fraction.unwrap_or(""), "0"]);
        self.exponent
            .map_or(Some(()), |exponent| write!(out, "e{exponent}").ok())
    }

    /// Writes the number times 10^`scale`, unless that is not a whole number.
    pub fn write_scaled(&self, scale: i8, out: &mut String) -> Option<()> {
        let fraction = self.fraction.unwrap_or("");
        let shift =
            i64::from(self.exponent.unwrap_or(0)) + i64::from(scale) - fraction.len() as i64;
        let digits = self.whole_digits().chain(fraction.chars());
        let mut digits = digits.skip_while(|digit| *digit == '0').peekable();
        if digits.peek().is_none() {
            out.push('0');
            return Some(());
        }
        if self.negative {
            out.push('-');
        }
        out.extend(digits);
        for _ in shift..0 {
            out.pop().filter(|digit| *digit == '0')?;
        }
        (shift <= MAX_EXACT_DIGITS).then(|| out.extend((0..shift).map(|_| '0')))
    }
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether digits are in groups of three, or in the Indian way of `12,34,567`.
fn is_grouped(whole: &str) -> bool {
    let separator = whole.chars().find(|c| !c.is_ascii_digit());
    let Some(separator) = separator.filter(|c| ",. '\u{2019}\u{a0}\u{2009}\u{202f}".contains(*c))
    else {
        return false;
    };
    let fits = |size: usize| {
        let mut groups = whole.split(separator);
        whole.split(separator).all(all_digits)
            && groups
                .next()
                .is_some_and(|first| (1..=size).contains(&first.len()))
            && groups.next_back().is_some_and(|last| last.len() == 3)
            && groups.all(|group| group.len() == size)
    };
    !whole.starts_with('0') && (fits(3) || (separator == ',' && fits(2)))
}

/// Whether the text is NaN or an infinity.
pub(crate) fn is_special(text: &str) -> bool {
    let word = text.strip_prefix(['-', '+']).unwrap_or(text);
    ["nan", "inf", "infinity"]
        .iter()
        .any(|special| word.eq_ignore_ascii_case(special))
}

/// What has been seen of a column's numbers, which decides its type.
#[derive(Clone, Default)]
pub(crate) struct NumberSummary {
    whole_digits: usize,
    /// `None` while all are integers.
    fraction_digits: Option<usize>,
    needs_float: bool,
    beyond_i64: bool,
    /// Some integer is too large for a float to hold exactly.
    beyond_f64: bool,
    doubtful: bool,
}

impl NumberSummary {
    pub fn add(&mut self, number: &Number) {
        let digits = number.whole_digits().count();
        self.whole_digits = self.whole_digits.max(digits);
        self.fraction_digits = self.fraction_digits.max(number.fraction.map(str::len));
        self.needs_float |= number.exponent.is_some();
        self.doubtful |= number.doubtful;
        if digits > 15 && number.fraction.is_none() && number.exponent.is_none() {
            let magnitude = number.whole_digits().fold(0u128, |sum, digit| {
                sum.saturating_mul(10)
                    .saturating_add(u128::from(digit as u8 - b'0'))
            });
            self.beyond_f64 |= magnitude > 1 << f64::MANTISSA_DIGITS;
            self.beyond_i64 |= magnitude > i64::MAX as u128 + u128::from(number.negative);
        }
    }

    pub fn add_special(&mut self) {
        self.needs_float = true;
    }

    pub fn has_fractions(&self) -> bool {
        self.fraction_digits.is_some()
    }

    /// The narrowest type that rounds no integer, which may be text.
    pub fn data_type(&self) -> DataType {
        let fractional = self.fraction_digits.is_some() || self.needs_float;
        let scale = self.fraction_digits.unwrap_or(0);
        if self.doubtful && !fractional {
            DataType::Utf8
        } else if !fractional && !self.beyond_i64 {
            DataType::Int64
        } else if !self.beyond_f64 && self.whole_digits <= f64::MAX_10_EXP as usize {
            DataType::Float64
        } else if !self.needs_float && self.whole_digits + scale <= DECIMAL128_MAX_PRECISION.into()
        {
            DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale as i8)
        } else {
            DataType::Utf8
        }
    }
}
