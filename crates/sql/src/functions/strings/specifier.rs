//! How `printf` and `format` write one value.

use std::iter::repeat_n;

use crate::functions::rowwise::{Fallible, Value};

#[derive(Clone, Copy, Default)]
pub(super) struct Specifier {
    /// Such as `d` or `f`. Without one, the value's type decides.
    pub conversion: Option<char>,
    /// One of `<`, `>` and `^`, or `=` to fill between a number's sign and its digits.
    pub align: Option<char>,
    pub fill: Option<char>,
    /// What stands before a number that is not negative.
    pub plus: &'static str,
    /// Whether a base is shown by a prefix, and a fraction keeps its zeros.
    pub is_alternate: bool,
    pub thousands: Option<char>,
    pub width: usize,
    pub precision: Option<usize>,
    /// Whether a negative integer in another base is written as its 64 bits.
    pub wraps: bool,
}

impl Specifier {
    pub fn write(mut self, value: &Value, out: &mut String) -> Fallible<()> {
        let (prefix, body) = match (value, self.conversion) {
            (Value::Text(text), None | Some('s')) => return self.write_text(text, out),
            (Value::Boolean(truth), None | Some('s')) => {
                return self.write_text(&truth.to_string(), out);
            }
            (Value::Integer(code @ 0..128), Some('c')) => {
                return self.write_text(&char::from(*code as u8).to_string(), out);
            }
            (Value::Boolean(truth), _) => self.integer((*truth).into())?,
            (Value::Integer(number), _) => self.integer((*number).into())?,
            (Value::Unsigned(number), _) => self.integer((*number).into())?,
            (Value::Double(number), _) => {
                self.fill = self.fill.filter(|fill| *fill != '0' || number.is_finite());
                self.double(*number)?
            }
            _ => return Err(self.refuse("a text")),
        };
        self.pad(&prefix, &body, '>', out);
        Ok(())
    }

    fn refuse(self, what: &str) -> String {
        format!(
            "the conversion '{}' is not for {what}",
            self.conversion.unwrap_or(' ')
        )
    }

    fn write_text(mut self, text: &str, out: &mut String) -> Fallible<()> {
        if self.align == Some('=') {
            (self.align, self.fill) = (Some('>'), None);
        }
        let end = self
            .precision
            .and_then(|count| text.char_indices().nth(count));
        self.pad("", end.map_or(text, |(end, _)| &text[..end]), '<', out);
        Ok(())
    }

    fn pad(self, prefix: &str, body: &str, usual: char, out: &mut String) {
        let room = self
            .width
            .saturating_sub(prefix.len() + body.chars().count());
        let (before, between, after) = match self.align.unwrap_or(usual) {
            '<' => (0, 0, room),
            '^' => (room / 2, 0, room - room / 2),
            '=' => (0, room, 0),
            _ => (room, 0, 0),
        };
        for (count, text) in [(before, prefix), (between, body), (after, "")] {
            out.extend(repeat_n(self.fill.unwrap_or(' '), count));
            out.push_str(text);
        }
    }

    fn sign(self, is_negative: bool) -> String {
        if is_negative { "-" } else { self.plus }.into()
    }

    fn integer(self, mut number: i128) -> Fallible<(String, String)> {
        if self.wraps && number < 0 && matches!(self.conversion, Some('u' | 'x' | 'X' | 'o' | 'b'))
        {
            number += 1 << 64;
        }
        let size = number.unsigned_abs();
        let (base, digits) = match self.conversion {
            None | Some('d' | 'i' | 'u' | 'n' | 'L') => ("", size.to_string()),
            Some('x') => ("0x", format!("{size:x}")),
            Some('X') => ("0X", format!("{size:X}")),
            Some('b') => ("0b", format!("{size:b}")),
            Some('o') => ("0", format!("{size:o}")),
            Some('f') if self.thousands.is_some() => ("", size.to_string()),
            _ => return Err(self.refuse("an integer")),
        };
        let least = self
            .precision
            .filter(|_| self.thousands.is_none())
            .unwrap_or(0);
        let digits = "0".repeat(least.saturating_sub(digits.len())) + &digits;
        let is_bare_zero = size == 0 && (self.wraps || base == "0");
        let prefix = self.sign(number < 0)
            + if self.is_alternate && !is_bare_zero {
                base
            } else {
                ""
            };
        Ok((prefix, self.grouped(&digits)))
    }

    /// Puts the separator among the digits that a number starts with.
    fn grouped(self, number: &str) -> String {
        let whole = number.bytes().take_while(u8::is_ascii_digit).count();
        let mut grouped = String::new();
        for (place, character) in number.char_indices() {
            if (1..whole).contains(&place) && (whole - place).is_multiple_of(3) {
                grouped.extend(self.thousands);
            }
            grouped.push(character);
        }
        grouped
    }

    fn double(self, number: f64) -> Fallible<(String, String)> {
        let size = number.abs();
        let places = self.precision.unwrap_or(6);
        let mut text = match self.conversion.map(|letter| letter.to_ascii_lowercase()) {
            None | Some('f' | 'e' | 'g') if !size.is_finite() => size.to_string().to_lowercase(),
            Some('f') => format!("{size:.places$}"),
            Some('e') => with_long_exponent(&format!("{size:.places$e}")),
            Some('g') => significant(size, places, self.is_alternate),
            None if self.precision.is_none() => with_long_exponent(&format!("{size:?}")),
            None => match significant(size, places, true) {
                whole if !whole.contains(['.', 'e']) => whole + ".0",
                other => other,
            },
            _ => return Err(self.refuse("a number with a fraction")),
        };
        if self.conversion.is_some_and(char::is_uppercase) {
            text.make_ascii_uppercase();
        }
        Ok((self.sign(number.is_sign_negative()), self.grouped(&text)))
    }
}

fn exponent_of(number: &str) -> Option<(&str, i64)> {
    let (mantissa, exponent) = number.split_once('e')?;
    Some((mantissa, exponent.parse().ok()?))
}

/// `1e5` as `1e+05`.
fn with_long_exponent(number: &str) -> String {
    exponent_of(number).map_or(number.into(), |(mantissa, exponent)| {
        format!("{mantissa}e{exponent:+03}")
    })
}

/// That many significant digits, with an exponent if the point is far from them.
fn significant(size: f64, digits: usize, keeps_zeros: bool) -> String {
    let places = digits.saturating_sub(1);
    let trim = |number: &str| {
        let is_kept =
            keeps_zeros && !(f64::MIN_POSITIVE..1.0).contains(&size) || !number.contains('.');
        if is_kept {
            number
        } else {
            number.trim_end_matches('0').trim_end_matches('.')
        }
        .to_owned()
    };
    let scientific = format!("{size:.places$e}");
    let (mantissa, exponent) = exponent_of(&scientific).unwrap_or_default();
    if (-4..=places as i64).contains(&exponent) {
        trim(&format!("{size:.0$}", (places as i64 - exponent) as usize))
    } else {
        format!("{}e{exponent:+03}", trim(mantissa))
    }
}
