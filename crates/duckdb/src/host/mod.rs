//! DuckDB's C API, with its errors as ours and its handles freed on drop.
//!
//! A handle that is not [`Owned`] is one that DuckDB lent to the running callback, and is kept no longer than that.

mod expression;
mod failure;
mod value;

use std::ffi::c_void;

pub use libduckdb_sys::v2 as sys;
use pennon_format::Result;

pub use expression::{Expression, Node};
pub use failure::{ErrorSlot, check, guard};
pub use value::{LogicalType, Value};

/// The most rows that a chunk holds.
pub const CHUNK_ROWS: usize = 2048;

/// Calls a function of the API, with an error slot after the given arguments.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {{
        let mut error = std::ptr::null_mut();
        // SAFETY: the handles are live, and the pointers are to values that outlast the call.
        let code = unsafe { $crate::host::sys::$function($($argument,)* &mut error) };
        $crate::host::check(code, error)
    }};
}

/// [`call`] for a function whose last argument receives its result.
macro_rules! get {
    ($function:ident($($argument:expr),*)) => {{
        let mut result = std::mem::MaybeUninit::zeroed();
        // SAFETY: the API's results are numbers, pointers and enums, for each of which zero is a value.
        $crate::host::call!($function($($argument,)* result.as_mut_ptr())).map(|()| unsafe { result.assume_init() })
    }};
}
pub(crate) use {call, get};

/// A handle that is ours to destroy.
pub struct Owned<T> {
    pub raw: *mut T,
    destroy: unsafe extern "C" fn(*mut *mut T) -> sys::DUCKDB_V2_ERROR,
}

impl<T> Owned<T> {
    pub fn new(
        raw: *mut T,
        destroy: unsafe extern "C" fn(*mut *mut T) -> sys::DUCKDB_V2_ERROR,
    ) -> Self {
        Self { raw, destroy }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: nobody else destroys the handle.
        unsafe { (self.destroy)(&mut self.raw) };
    }
}

pub fn text(text: &str) -> sys::duckdb_v2_str {
    text.into()
}

/// Copies bytes that the API has just returned.
fn bytes_of(lent: sys::duckdb_v2_str) -> Vec<u8> {
    if lent.ptr.is_null() {
        return Vec::new();
    }
    // SAFETY: the handle that they belong to is still live.
    unsafe { std::slice::from_raw_parts(lent.ptr.cast(), lent.len as usize) }.to_vec()
}

pub fn string_of(lent: sys::duckdb_v2_str) -> String {
    String::from_utf8_lossy(&bytes_of(lent)).into_owned()
}

/// Hands a value to DuckDB, which lends it back to callbacks on any of its threads, and drops it.
pub fn give<T: Send>(value: T) -> sys::duckdb_v2_opaque {
    unsafe extern "C" fn destroy<T>(value: *mut c_void) {
        // SAFETY: DuckDB calls this once, with the pointer below.
        let value = unsafe { Box::from_raw(value.cast::<T>()) };
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(value)));
    }
    sys::duckdb_v2_opaque {
        ptr: Box::into_raw(Box::new(value)).cast(),
        destroy: Some(destroy::<T>),
        equals: None,
    }
}

/// # Safety
/// The pointer came from [`give`] of a `T`, and DuckDB still holds it.
pub unsafe fn given<'a, T>(value: *mut c_void) -> &'a T {
    // SAFETY: the caller's promise.
    unsafe { &*value.cast() }
}

/// A client's connection.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Context(pub sys::duckdb_v2_context_handle);

impl Context {
    pub fn factory(self) -> Result<sys::duckdb_v2_factory_handle> {
        get!(duckdb_v2_context_get_factory(self.0))
    }

    pub fn setting(self, name: &str) -> Result<Value> {
        let (config, mut value) = (
            get!(duckdb_v2_context_get_config(self.0))?,
            std::ptr::null_mut(),
        );
        get!(duckdb_v2_config_get_option_value(
            config,
            &text(name),
            &mut value
        ))?;
        Ok(Value::new(value))
    }

    pub fn threads(self) -> Result<usize> {
        Ok(self.setting("threads")?.integer()? as usize)
    }

    /// The path with `~` expanded, or DuckDB's error if its settings forbid access to it.
    pub fn local_path(self, path: &str) -> Result<String> {
        unsafe extern "C" fn keep(
            text: *const sys::duckdb_v2_str,
            kept: *mut c_void,
            _: ErrorSlot,
        ) {
            // SAFETY: DuckDB passes on the pointer to `expanded`, with text of its own.
            unsafe { *kept.cast::<String>() = string_of(*text) };
        }
        let (files, mut expanded) = (
            get!(duckdb_v2_context_get_file_system(self.0))?,
            String::new(),
        );
        call!(duckdb_v2_file_system_path_expand(
            files,
            &text(path),
            Some(keep),
            (&raw mut expanded).cast()
        ))?;
        get!(duckdb_v2_file_system_path_exists(
            files,
            &text(&format!("{expanded}/_versions"))
        ))?;
        Ok(expanded)
    }
}
