//! One ordering for the values of every flat type, so that predicates and statistics are written
//! once.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use pennon_format::{Column, Result, ZONE_ROWS, to_array, visit_array};

/// A value, in a form that sorts as the value does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Number(i128),
    Bytes(Box<[u8]>),
}

impl Key {
    /// The least key above this one, if there is one.
    pub(crate) fn successor(&self) -> Option<Self> {
        match self {
            Self::Number(number) => number.checked_add(1).map(Self::Number),
            Self::Bytes(bytes) => Some(Self::Bytes([bytes, &[0][..]].concat().into())),
        }
    }

    /// The least key above all that start with `prefix`, if there is one.
    pub(crate) fn past_prefix(prefix: &[u8]) -> Option<Self> {
        let last = prefix.iter().rposition(|&byte| byte != u8::MAX)?;
        Some(Self::Bytes(
            [&prefix[..last], &[prefix[last] + 1]].concat().into(),
        ))
    }

    #[inline(always)]
    pub(crate) fn number(&self) -> i128 {
        if let Self::Number(number) = self {
            *number
        } else {
            0
        }
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self {
            bytes
        } else {
            &[]
        }
    }
}

/// How a type's stored bytes become keys. Widths are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Signed(usize),
    Unsigned(usize),
    /// IEEE 754's total order: -NaN, the numbers with -0.0 below 0.0, NaN. `Set::of_canonical`
    /// gives SQL's.
    Float(usize),
    Bytes,
}

impl Order {
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        match data_type {
            Boolean => Some(Self::Unsigned(1)),
            Utf8 | LargeUtf8 | Binary | LargeBinary | FixedSizeBinary(1..) => Some(Self::Bytes),
            Decimal256(..) | Interval(_) => None,
            float if float.is_floating() => float.primitive_width().map(Self::Float),
            unsigned if unsigned.is_unsigned_integer() => {
                unsigned.primitive_width().map(Self::Unsigned)
            }
            other => other.primitive_width().map(Self::Signed),
        }
    }

    pub fn of_column(column: &Column) -> Option<Self> {
        Self::of(column.field.data_type()).filter(|_| column.is_flat())
    }

    pub(crate) fn width(self) -> usize {
        match self {
            Self::Signed(width) | Self::Unsigned(width) | Self::Float(width) => width,
            Self::Bytes => 0,
        }
    }

    /// The least and the greatest numeric key of this order.
    pub fn limits(self) -> (i128, i128) {
        let greatest = i128::MAX >> (128 - 8 * self.width().max(1));
        if let Self::Unsigned(_) = self {
            (0, greatest * 2 + 1)
        } else {
            (!greatest, greatest)
        }
    }

    /// Turns a float's bits into its key, and back.
    #[inline(always)]
    pub(crate) fn reflect(self, number: i128) -> i128 {
        if matches!(self, Self::Float(_)) && number < 0 {
            number ^ self.limits().1
        } else {
            number
        }
    }

    #[inline(always)]
    pub(crate) fn number(self, stored: &[u8]) -> i128 {
        let signed = match *stored {
            [a] => (a as i8).into(),
            [a, b] => i16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
            _ => match stored.first_chunk() {
                Some(wide) => i128::from_le_bytes(*wide),
                None => stored
                    .first_chunk()
                    .map_or(0, |word| i64::from_le_bytes(*word).into()),
            },
        };
        if let Self::Unsigned(_) = self {
            signed & self.limits().1
        } else {
            self.reflect(signed)
        }
    }

    pub fn key(self, stored: &[u8]) -> Key {
        if self == Self::Bytes {
            Key::Bytes(stored.into())
        } else {
            Key::Number(self.number(stored))
        }
    }

    /// The keys of an array of this order, with `None` for NULL.
    pub fn keys(self, array: &dyn Array) -> Result<Vec<Option<Key>>> {
        let mut keys = Vec::with_capacity(array.len());
        for start in (0..array.len()).step_by(ZONE_ROWS) {
            visit_array(
                &array.slice(start, ZONE_ROWS.min(array.len() - start)),
                &mut |piece| {
                    keys.extend(
                        (0..piece.len).map(|row| piece.get(row).map(|stored| self.key(stored))),
                    );
                    Ok(())
                },
            )?;
        }
        Ok(keys)
    }

    /// An array of one value, of a type that has this order.
    pub fn value(self, data_type: &DataType, key: Option<&Key>) -> Result<ArrayRef> {
        let number = self.reflect(key.map_or(0, Key::number)).to_le_bytes();
        let stored = key.map(|key| {
            if self == Self::Bytes {
                key.bytes()
            } else {
                &number[..self.width()]
            }
        });
        to_array(data_type, [stored].into_iter())
    }

    /// The keys of infinity and of the usual NaN.
    pub(crate) fn infinity_and_nan(self) -> (i128, i128) {
        match self.width() {
            2 => (0x7c00, 0x7e00),
            4 => (f32::INFINITY.to_bits().into(), f32::NAN.to_bits().into()),
            _ => (f64::INFINITY.to_bits().into(), f64::NAN.to_bits().into()),
        }
    }

    /// Maps -0.0 to 0.0, and every NaN to the usual one.
    pub fn canonical(self, key: Key) -> Key {
        let (infinity, nan) = self.infinity_and_nan();
        match (self, key) {
            (Self::Float(_), Key::Number(-1)) => Key::Number(0),
            (Self::Float(_), Key::Number(number)) if number > infinity || number < !infinity => {
                Key::Number(nan)
            }
            (_, key) => key,
        }
    }
}

/// Packs a string's first seven bytes, and then its length capped at eight, into a word.
/// `from_start` begins with the string, and may run past its end.
///
/// Unequal abbreviations sort as their strings do. Equal ones mean equal strings, unless
/// [`is_long`] holds.
#[inline(always)]
pub(crate) fn abbreviate(from_start: &[u8], len: usize) -> u64 {
    let word = match from_start.first_chunk() {
        Some(word) => u64::from_be_bytes(*word),
        None => from_start.iter().enumerate().fold(0, |word, (at, &byte)| {
            word | u64::from(byte) << (56 - 8 * at)
        }),
    };
    word & !(u64::MAX >> (8 * len.min(7))) | len.min(8) as u64
}

/// [`abbreviate`] for the value at `index`.
#[inline(always)]
pub(crate) fn abbreviation(values: &pennon_format::Plain, index: usize) -> u64 {
    match values {
        pennon_format::Plain::Fixed { width, bytes } => abbreviate(&bytes[index * width..], *width),
        pennon_format::Plain::Strings(strings) => {
            let start = strings.offsets[index] as usize;
            let end = strings.offsets[index + 1] as usize;
            abbreviate(&strings.bytes[start..], end - start)
        }
    }
}

/// Whether the string has eight bytes or more, so that its abbreviation does not identify it.
#[inline(always)]
pub(crate) fn is_long(abbreviation: u64) -> bool {
    abbreviation & 8 != 0
}
