//! DuckDB's types and constants.

use std::ffi::c_char;

use pennon_format::Result;
use pennon_scan::Key;

use super::{Context, Owned, bytes_of, call, get, sys, text};
use crate::types::{Moment, SqlType};

pub struct LogicalType(pub Owned<sys::_duckdb_v2_logical_type>);

// SAFETY: a type is immutable, and its count of references is atomic.
unsafe impl Send for LogicalType {}
// SAFETY: as above.
unsafe impl Sync for LogicalType {}

impl LogicalType {
    pub fn new(raw: sys::duckdb_v2_logical_type_handle) -> Self {
        Self(Owned::new(raw, sys::duckdb_v2_logical_type_destroy))
    }

    pub fn parse(context: Context, name: &str) -> Result<Self> {
        let factory = context.factory()?;
        get!(duckdb_v2_factory_create_type_from_text(
            factory,
            &text(name)
        ))
        .map(Self::new)
    }

    pub fn any(context: Context) -> Result<Self> {
        let (factory, any) = (
            context.factory()?,
            sys::DUCKDB_V2_LOGICAL_TYPE_ID::DUCKDB_V2_LOGICAL_TYPE_ID_ANY,
        );
        get!(duckdb_v2_factory_create_type_from_id(
            factory,
            any,
            std::ptr::null(),
            std::ptr::null(),
            0
        ))
        .map(Self::new)
    }

    pub fn name(&self) -> Result<String> {
        rendered(|buffer, room| get!(duckdb_v2_logical_type_to_text(self.0.raw, buffer, room)))
    }

    /// `None` for a type that only DuckDB knows how to handle.
    pub fn known(&self) -> Result<Option<SqlType>> {
        Ok(SqlType::parse(&self.name()?))
    }
}

/// The text of a function that first tells its length, and then fills a buffer.
fn rendered(render: impl Fn(*mut c_char, u64) -> Result<u64>) -> Result<String> {
    let mut buffer = vec![0u8; render(std::ptr::null_mut(), 0)? as usize + 1];
    let len = render(buffer.as_mut_ptr().cast(), buffer.len() as u64)?;
    Ok(String::from_utf8_lossy(&buffer[..len as usize]).into_owned())
}

pub struct Value(pub Owned<sys::_duckdb_v2_value>);

impl Value {
    pub fn new(raw: sys::duckdb_v2_value_handle) -> Self {
        Self(Owned::new(raw, sys::duckdb_v2_value_destroy))
    }

    pub fn of_text(context: Context, value: &str) -> Result<Self> {
        let factory = context.factory()?;
        get!(duckdb_v2_value_create_varchar(factory, &text(value))).map(Self::new)
    }

    pub fn null(context: Context, of: &LogicalType) -> Result<Self> {
        let factory = context.factory()?;
        get!(duckdb_v2_value_create_null(factory, of.0.raw)).map(Self::new)
    }

    pub fn cast(&self, context: Context, to: &LogicalType) -> Result<Self> {
        let factory = context.factory()?;
        get!(duckdb_v2_value_cast(factory, self.0.raw, to.0.raw)).map(Self::new)
    }

    /// `None` for NULL.
    pub fn present(self) -> Result<Option<Self>> {
        Ok((!get!(duckdb_v2_value_is_null(self.0.raw))?).then_some(self))
    }

    pub fn text(&self) -> Result<String> {
        rendered(|buffer, room| get!(duckdb_v2_value_to_string(self.0.raw, buffer, room)))
    }

    pub fn integer(&self) -> Result<i128> {
        get!(duckdb_v2_value_get_hugeint(self.0.raw)).map(joined)
    }

    pub fn double(&self) -> Result<f64> {
        get!(duckdb_v2_value_get_double(self.0.raw))
    }

    /// A list's elements, or a map's keys and values by turns.
    pub fn children(&self) -> Result<Vec<Self>> {
        let child = |index| get!(duckdb_v2_value_get_child(self.0.raw, index)).map(Self::new);
        (0..get!(duckdb_v2_value_get_child_count(self.0.raw))?)
            .map(child)
            .collect()
    }

    /// A value of the given type that is not NULL, as the scan orders it.
    pub fn key(&self, of: SqlType) -> Result<Key> {
        let raw = self.0.raw;
        let number = match of {
            SqlType::Text => {
                return Ok(Key::Bytes(
                    bytes_of(get!(duckdb_v2_value_get_varchar(raw))?).into(),
                ));
            }
            SqlType::Blob => {
                return Ok(Key::Bytes(
                    bytes_of(get!(duckdb_v2_value_get_blob(raw))?).into(),
                ));
            }
            SqlType::Float => {
                return Ok(of
                    .order()
                    .key(&get!(duckdb_v2_value_get_float(raw))?.to_le_bytes()));
            }
            SqlType::Double => return Ok(of.order().key(&self.double()?.to_le_bytes())),
            SqlType::Boolean => get!(duckdb_v2_value_get_bool(raw))?.into(),
            SqlType::Signed(_) | SqlType::Unsigned(_) => self.integer()?,
            SqlType::Decimal { .. } => {
                let mut digits = sys::duckdb_v2_hugeint_t { lower: 0, upper: 0 };
                call!(duckdb_v2_value_get_decimal(
                    raw,
                    &mut digits,
                    &mut 0,
                    &mut 0
                ))?;
                joined(digits)
            }
            SqlType::Date => get!(duckdb_v2_value_get_date(raw))?.into(),
            SqlType::Moment(Moment::Time) => get!(duckdb_v2_value_get_time(raw))?.into(),
            SqlType::Moment(Moment::Seconds) => {
                get!(duckdb_v2_value_get_timestamp_sec(raw))?.into()
            }
            SqlType::Moment(Moment::Millis) => get!(duckdb_v2_value_get_timestamp_ms(raw))?.into(),
            SqlType::Moment(Moment::Micros) => get!(duckdb_v2_value_get_timestamp(raw))?.into(),
            SqlType::Moment(Moment::Nanos) => get!(duckdb_v2_value_get_timestamp_ns(raw))?.into(),
            SqlType::Moment(Moment::ZonedMicros) => {
                get!(duckdb_v2_value_get_timestamp_tz(raw))?.into()
            }
            SqlType::Moment(Moment::ZonedNanos) => {
                get!(duckdb_v2_value_get_timestamp_tz_ns(raw))?.into()
            }
        };
        Ok(Key::Number(number))
    }
}

fn joined(halves: sys::duckdb_v2_hugeint_t) -> i128 {
    i128::from(halves.upper) << 64 | i128::from(halves.lower)
}
