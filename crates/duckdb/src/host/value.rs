//! DuckDB's types and constants.

use std::ffi::c_char;
use std::ptr;

use pennon_format::Result;
use pennon_scan::Key;

use super::sys::DUCKDB_V2_LOGICAL_TYPE_ID::DUCKDB_V2_LOGICAL_TYPE_ID_ANY;
use super::{Context, Owned, RawErrorSlot, call, check, copy_bytes, get, sys, text};
use crate::types::{SqlType, Temporal};

pub struct LogicalType(Owned<sys::_duckdb_v2_logical_type>);

// SAFETY: a type is immutable, and its count of references is atomic.
unsafe impl Send for LogicalType {}
// SAFETY: as above.
unsafe impl Sync for LogicalType {}

impl LogicalType {
    /// # Safety
    /// The handle is live, and nobody else destroys it.
    pub unsafe fn from_raw(raw: sys::duckdb_v2_logical_type_handle) -> Self {
        // SAFETY: the caller gives the handle up.
        Self(unsafe { Owned::new(raw, sys::duckdb_v2_logical_type_destroy) })
    }

    pub fn raw(&self) -> sys::duckdb_v2_logical_type_handle {
        self.0.raw()
    }

    pub fn parse(context: Context, name: &str) -> Result<Self> {
        let factory = context.factory()?;
        // SAFETY: the factory is live, and the new type is ours.
        unsafe {
            Ok(Self::from_raw(get!(
                duckdb_v2_factory_create_type_from_text(factory, &text(name))
            )?))
        }
    }

    /// The type of a parameter that takes any value.
    pub fn any(context: Context) -> Result<Self> {
        let factory = context.factory()?;
        let id = DUCKDB_V2_LOGICAL_TYPE_ID_ANY;
        // SAFETY: the factory is live, the null lists have no items, and the new type is ours.
        unsafe {
            let raw = get!(duckdb_v2_factory_create_type_from_id(
                factory,
                id,
                ptr::null(),
                ptr::null(),
                0
            ))?;
            Ok(Self::from_raw(raw))
        }
    }

    pub fn name(&self) -> Result<String> {
        // SAFETY: this is the API's function for rendering a type.
        unsafe { render(&self.0, sys::duckdb_v2_logical_type_to_text) }
    }

    /// `None` for a type that only DuckDB knows how to handle.
    pub fn sql_type(&self) -> Result<Option<SqlType>> {
        Ok(SqlType::parse(&self.name()?))
    }
}

/// Takes a handle, a buffer and its capacity, and gives the length of the text.
type Renderer<T> =
    unsafe extern "C" fn(*mut T, *mut c_char, u64, *mut u64, RawErrorSlot) -> sys::DUCKDB_V2_ERROR;

/// Calls the renderer twice: with no buffer to learn the length, and then for the text.
///
/// # Safety
/// The renderer is one of the API's, which write no more than the capacity.
unsafe fn render<T>(handle: &Owned<T>, renderer: Renderer<T>) -> Result<String> {
    let mut len = 0;
    let mut error = ptr::null_mut();
    // SAFETY: the handle is live, and a null buffer is allowed.
    unsafe {
        check(
            renderer(handle.raw(), ptr::null_mut(), 0, &mut len, &mut error),
            error,
        )
    }?;
    // DuckDB adds a terminator.
    let capacity = len + 1;
    let mut buffer = vec![0_u8; capacity as usize];
    // SAFETY: the handle is live, and the buffer has this capacity.
    unsafe {
        check(
            renderer(
                handle.raw(),
                buffer.as_mut_ptr().cast(),
                capacity,
                &mut len,
                &mut error,
            ),
            error,
        )
    }?;
    buffer.truncate(len as usize);
    Ok(String::from_utf8_lossy(&buffer).into_owned())
}

/// A constant of any type. Reading it as a type that it cannot be converted to is an error.
pub struct Value(Owned<sys::_duckdb_v2_value>);

impl Value {
    /// # Safety
    /// The handle is live, and nobody else destroys it.
    pub unsafe fn from_raw(raw: sys::duckdb_v2_value_handle) -> Self {
        // SAFETY: the caller gives the handle up.
        Self(unsafe { Owned::new(raw, sys::duckdb_v2_value_destroy) })
    }

    pub fn raw(&self) -> sys::duckdb_v2_value_handle {
        self.0.raw()
    }

    pub fn varchar(context: Context, value: &str) -> Result<Self> {
        let factory = context.factory()?;
        // SAFETY: the factory is live, and the new value is ours.
        unsafe {
            Ok(Self::from_raw(get!(duckdb_v2_value_create_varchar(
                factory,
                &text(value)
            ))?))
        }
    }

    pub fn null(context: Context, logical_type: &LogicalType) -> Result<Self> {
        let factory = context.factory()?;
        // SAFETY: the handles are live, and the new value is ours.
        unsafe {
            Ok(Self::from_raw(get!(duckdb_v2_value_create_null(
                factory,
                logical_type.raw()
            ))?))
        }
    }

    pub fn cast(&self, context: Context, to: &LogicalType) -> Result<Self> {
        let factory = context.factory()?;
        // SAFETY: the handles are live, and the new value is ours.
        unsafe {
            Ok(Self::from_raw(get!(duckdb_v2_value_cast(
                factory,
                self.raw(),
                to.raw()
            ))?))
        }
    }

    /// `None` for NULL.
    pub fn present(self) -> Result<Option<Self>> {
        // SAFETY: the value is live.
        let is_null = unsafe { get!(duckdb_v2_value_is_null(self.raw())) }?;
        Ok((!is_null).then_some(self))
    }

    pub fn text(&self) -> Result<String> {
        // SAFETY: this is the API's function for rendering a value.
        unsafe { render(&self.0, sys::duckdb_v2_value_to_string) }
    }

    pub fn integer(&self) -> Result<i128> {
        // SAFETY: the value is live.
        unsafe { get!(duckdb_v2_value_get_hugeint(self.raw())) }.map(to_i128)
    }

    pub fn double(&self) -> Result<f64> {
        // SAFETY: the value is live.
        unsafe { get!(duckdb_v2_value_get_double(self.raw())) }
    }

    pub fn logical_type(&self) -> Result<LogicalType> {
        // SAFETY: the value is live, and the type is a copy for the caller.
        unsafe {
            let raw = get!(duckdb_v2_value_get_logical_type(self.raw()))?;
            Ok(LogicalType::from_raw(raw))
        }
    }

    /// A list's elements, or a map's keys and values by turns.
    pub fn children(&self) -> Result<Vec<Self>> {
        // SAFETY: the value is live, and each child is a copy for the caller.
        unsafe {
            let count = get!(duckdb_v2_value_get_child_count(self.raw()))?;
            let child = |index| {
                Ok(Self::from_raw(get!(duckdb_v2_value_get_child(
                    self.raw(),
                    index
                ))?))
            };
            (0..count).map(child).collect()
        }
    }

    /// A value of the given type that is not NULL, as the scan orders it.
    pub fn key(&self, sql_type: SqlType) -> Result<Key> {
        let raw = self.raw();
        let order = sql_type.order();
        // SAFETY: the value is live, and so are the bytes that it lends.
        unsafe {
            Ok(match sql_type {
                SqlType::Text => {
                    Key::Bytes(copy_bytes(get!(duckdb_v2_value_get_varchar(raw))?).into())
                }
                SqlType::Blob => {
                    Key::Bytes(copy_bytes(get!(duckdb_v2_value_get_blob(raw))?).into())
                }
                SqlType::Float => order.key(&get!(duckdb_v2_value_get_float(raw))?.to_le_bytes()),
                SqlType::Double => order.key(&self.double()?.to_le_bytes()),
                SqlType::Boolean => Key::Number(get!(duckdb_v2_value_get_bool(raw))?.into()),
                SqlType::Signed(_) | SqlType::Unsigned(_) => Key::Number(self.integer()?),
                SqlType::Decimal { .. } => Key::Number(self.unscaled_decimal()?),
                SqlType::Date => Key::Number(get!(duckdb_v2_value_get_date(raw))?.into()),
                SqlType::Temporal(temporal) => Key::Number(self.ticks(temporal)?.into()),
            })
        }
    }

    fn unscaled_decimal(&self) -> Result<i128> {
        let mut unscaled = sys::duckdb_v2_hugeint_t { lower: 0, upper: 0 };
        // SAFETY: the value is live. Its precision and scale go to temporaries.
        unsafe {
            call!(duckdb_v2_value_get_decimal(
                self.raw(),
                &mut unscaled,
                &mut 0,
                &mut 0
            ))
        }?;
        Ok(to_i128(unscaled))
    }

    fn ticks(&self, temporal: Temporal) -> Result<i64> {
        let raw = self.raw();
        // SAFETY: the value is live.
        unsafe {
            match temporal {
                Temporal::Time => get!(duckdb_v2_value_get_time(raw)),
                Temporal::Seconds => get!(duckdb_v2_value_get_timestamp_sec(raw)),
                Temporal::Millis => get!(duckdb_v2_value_get_timestamp_ms(raw)),
                Temporal::Micros => get!(duckdb_v2_value_get_timestamp(raw)),
                Temporal::Nanos => get!(duckdb_v2_value_get_timestamp_ns(raw)),
                Temporal::ZonedMicros => get!(duckdb_v2_value_get_timestamp_tz(raw)),
                Temporal::ZonedNanos => get!(duckdb_v2_value_get_timestamp_tz_ns(raw)),
            }
        }
    }
}

fn to_i128(halves: sys::duckdb_v2_hugeint_t) -> i128 {
    i128::from(halves.upper) << 64 | i128::from(halves.lower)
}
