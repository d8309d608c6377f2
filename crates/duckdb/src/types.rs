//! The SQL types whose values Pennon compares, adds and writes itself, and how they match Arrow's.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use pennon_scan::Order;

/// Widths are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlType {
    Boolean,
    Signed(usize),
    Unsigned(usize),
    Decimal { precision: u8, scale: u8 },
    Float,
    Double,
    Date,
    Moment(Moment),
    Text,
    Blob,
}

/// A 64-bit count of ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Time,
    Seconds,
    Millis,
    Micros,
    Nanos,
    ZonedMicros,
    ZonedNanos,
}

impl SqlType {
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "BOOLEAN" => Self::Boolean,
            "TINYINT" => Self::Signed(1),
            "SMALLINT" => Self::Signed(2),
            "INTEGER" => Self::Signed(4),
            "BIGINT" => Self::Signed(8),
            "HUGEINT" => Self::Signed(16),
            "UTINYINT" => Self::Unsigned(1),
            "USMALLINT" => Self::Unsigned(2),
            "UINTEGER" => Self::Unsigned(4),
            "UBIGINT" => Self::Unsigned(8),
            "FLOAT" => Self::Float,
            "DOUBLE" => Self::Double,
            "DATE" => Self::Date,
            "TIME" => Self::Moment(Moment::Time),
            "TIMESTAMP_S" => Self::Moment(Moment::Seconds),
            "TIMESTAMP_MS" => Self::Moment(Moment::Millis),
            "TIMESTAMP" => Self::Moment(Moment::Micros),
            "TIMESTAMP_NS" => Self::Moment(Moment::Nanos),
            "TIMESTAMP WITH TIME ZONE" => Self::Moment(Moment::ZonedMicros),
            "TIMESTAMPTZ_NS" => Self::Moment(Moment::ZonedNanos),
            "VARCHAR" => Self::Text,
            "BLOB" => Self::Blob,
            _ => {
                let (precision, scale) = name
                    .strip_prefix("DECIMAL(")?
                    .strip_suffix(')')?
                    .split_once(',')?;
                Self::Decimal {
                    precision: precision.parse().ok()?,
                    scale: scale.trim().parse().ok()?,
                }
            }
        })
    }

    /// The type that holds the values of an Arrow type, once they are multiplied by the number beside it.
    pub fn of(data_type: &DataType) -> Option<(Self, i128)> {
        use DataType::*;
        let same = match data_type {
            Boolean => Self::Boolean,
            Int8 | Int16 | Int32 | Int64 => Self::Signed(data_type.primitive_width()?),
            UInt8 | UInt16 | UInt32 | UInt64 => Self::Unsigned(data_type.primitive_width()?),
            Decimal128(precision, scale) => Self::Decimal {
                precision: *precision,
                scale: (*scale).try_into().ok()?,
            },
            Float32 => Self::Float,
            Float64 => Self::Double,
            Date32 => Self::Date,
            Time64(TimeUnit::Microsecond) => Self::Moment(Moment::Time),
            Timestamp(TimeUnit::Second, None) => Self::Moment(Moment::Seconds),
            Timestamp(TimeUnit::Millisecond, None) => Self::Moment(Moment::Millis),
            Timestamp(TimeUnit::Microsecond, None) => Self::Moment(Moment::Micros),
            Timestamp(TimeUnit::Nanosecond, None) => Self::Moment(Moment::Nanos),
            Timestamp(TimeUnit::Second, _) => {
                return Some((Self::Moment(Moment::ZonedMicros), 1_000_000));
            }
            Timestamp(TimeUnit::Millisecond, _) => {
                return Some((Self::Moment(Moment::ZonedMicros), 1_000));
            }
            Timestamp(TimeUnit::Microsecond, _) => Self::Moment(Moment::ZonedMicros),
            Timestamp(TimeUnit::Nanosecond, _) => Self::Moment(Moment::ZonedNanos),
            Utf8 | LargeUtf8 => Self::Text,
            Binary | LargeBinary => Self::Blob,
            _ => return None,
        };
        Some((same, 1))
    }

    /// How the values lie in a DuckDB vector.
    pub fn order(self) -> Order {
        match self {
            Self::Boolean => Order::Unsigned(1),
            Self::Signed(width) => Order::Signed(width),
            Self::Unsigned(width) => Order::Unsigned(width),
            Self::Decimal {
                precision: ..=4, ..
            } => Order::Signed(2),
            Self::Decimal {
                precision: ..=9, ..
            }
            | Self::Date => Order::Signed(4),
            Self::Decimal {
                precision: ..=18, ..
            }
            | Self::Moment(_) => Order::Signed(8),
            Self::Decimal { .. } => Order::Signed(16),
            Self::Float => Order::Float(4),
            Self::Double => Order::Float(8),
            Self::Text | Self::Blob => Order::Bytes,
        }
    }

    /// For an integer or a decimal: its least and greatest digits, and how many of them follow the point.
    pub fn exact(self) -> Option<((i128, i128), u8)> {
        match self {
            Self::Signed(_) | Self::Unsigned(_) => Some((self.order().limits(), 0)),
            Self::Decimal { precision, scale } => {
                let greatest = 10i128.checked_pow(precision.into())? - 1;
                Some(((-greatest, greatest), scale))
            }
            _ => None,
        }
    }

    /// What a cast multiplies the digits by, if it can neither fail nor round.
    pub fn widening(self, to: Self) -> Option<i128> {
        let (((least, greatest), scale), (room, wider_scale)) = (self.exact()?, to.exact()?);
        let factor = 10i128.checked_pow(wider_scale.checked_sub(scale)?.into())?;
        (least.checked_mul(factor)? >= room.0 && greatest.checked_mul(factor)? <= room.1)
            .then_some(factor)
    }
}

/// The field with each type that DuckDB lacks replaced by one that holds the same values.
pub fn readable(field: &FieldRef) -> FieldRef {
    Arc::new(
        field
            .as_ref()
            .clone()
            .with_data_type(readable_type(field.data_type())),
    )
}

fn readable_type(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Float16 => Float32,
        Decimal256(precision @ ..=38, scale @ 0..) => Decimal128(*precision, *scale),
        Decimal256(..) | Decimal128(_, ..0) => Utf8,
        Dictionary(_, values) => readable_type(values),
        List(item) => List(readable(item)),
        LargeList(item) => LargeList(readable(item)),
        FixedSizeList(item, size) => FixedSizeList(readable(item), *size),
        Map(entries, sorted) => Map(readable(entries), *sorted),
        Struct(fields) => Struct(fields.iter().map(readable).collect()),
        other => other.clone(),
    }
}
