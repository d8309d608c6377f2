//! The SQL types whose values Pennon compares, adds and writes itself, and how they match Arrow's.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use pennon_scan::{ExactType, Order};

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
    Temporal(Temporal),
    Text,
    Blob,
}

/// A time of day, or a timestamp in some unit. Each is a 64-bit count of ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Temporal {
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
            "TIME" => Self::Temporal(Temporal::Time),
            "TIMESTAMP_S" => Self::Temporal(Temporal::Seconds),
            "TIMESTAMP_MS" => Self::Temporal(Temporal::Millis),
            "TIMESTAMP" => Self::Temporal(Temporal::Micros),
            "TIMESTAMP_NS" => Self::Temporal(Temporal::Nanos),
            "TIMESTAMP WITH TIME ZONE" => Self::Temporal(Temporal::ZonedMicros),
            "TIMESTAMPTZ_NS" => Self::Temporal(Temporal::ZonedNanos),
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

    /// How the values are laid out in a DuckDB vector.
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
            | Self::Temporal(_) => Order::Signed(8),
            Self::Decimal { .. } => Order::Signed(16),
            Self::Float => Order::Float(4),
            Self::Double => Order::Float(8),
            Self::Text | Self::Blob => Order::Bytes,
        }
    }

    /// `None` for anything but an integer or a decimal.
    pub fn exact(self) -> Option<ExactType> {
        match self {
            Self::Signed(_) | Self::Unsigned(_) => Some(ExactType::integer(self.order())),
            Self::Decimal { precision, scale } => ExactType::decimal(precision, scale),
            _ => None,
        }
    }
}

/// How an Arrow type's values become those of a [`SqlType`].
#[derive(Clone, Copy)]
pub struct Mapping {
    pub sql_type: SqlType,
    /// What the stored numbers are multiplied by. It is 1 unless DuckDB lacks their time unit.
    pub factor: i128,
}

impl Mapping {
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let sql_type = match data_type {
            Boolean => SqlType::Boolean,
            Int8 | Int16 | Int32 | Int64 => SqlType::Signed(data_type.primitive_width()?),
            UInt8 | UInt16 | UInt32 | UInt64 => SqlType::Unsigned(data_type.primitive_width()?),
            Decimal128(precision, scale) => SqlType::Decimal {
                precision: *precision,
                scale: (*scale).try_into().ok()?,
            },
            Float32 => SqlType::Float,
            Float64 => SqlType::Double,
            Date32 => SqlType::Date,
            Time64(TimeUnit::Microsecond) => SqlType::Temporal(Temporal::Time),
            Timestamp(TimeUnit::Second, None) => SqlType::Temporal(Temporal::Seconds),
            Timestamp(TimeUnit::Millisecond, None) => SqlType::Temporal(Temporal::Millis),
            Timestamp(TimeUnit::Microsecond, None) => SqlType::Temporal(Temporal::Micros),
            Timestamp(TimeUnit::Nanosecond, None) => SqlType::Temporal(Temporal::Nanos),
            Timestamp(TimeUnit::Nanosecond, Some(_)) => SqlType::Temporal(Temporal::ZonedNanos),
            Timestamp(_, Some(_)) => SqlType::Temporal(Temporal::ZonedMicros),
            Utf8 | LargeUtf8 => SqlType::Text,
            Binary | LargeBinary => SqlType::Blob,
            _ => return None,
        };
        let factor = match data_type {
            Timestamp(TimeUnit::Second, Some(_)) => 1_000_000,
            Timestamp(TimeUnit::Millisecond, Some(_)) => 1_000,
            _ => 1,
        };
        Some(Self { sql_type, factor })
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
