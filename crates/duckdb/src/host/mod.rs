//! DuckDB's C API, with its errors as ours and its handles freed on drop.
//!
//! A raw handle is only ever used in an `unsafe` block. It is wrapped by an `unsafe` constructor,
//! either as [`Owned`] or, if DuckDB only lends it, as a type whose lifetime is that of the loan.
//! The wrappers' methods are safe.

mod context;
mod expression;
mod failure;
mod value;

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use libduckdb_sys::v2 as sys;

pub use context::{Context, RawContext};
pub use expression::{Expression, Node};
pub use failure::{ErrorSlot, RawErrorSlot, check};
pub use value::{LogicalType, Value};

/// The most rows that a chunk holds.
pub const CHUNK_ROWS: usize = 2048;

/// Calls a function of the API, passing an error slot after the given arguments. It is as unsafe as
/// that function.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {{
        let mut error = std::ptr::null_mut();
        let code = $crate::host::sys::$function($($argument,)* &mut error);
        $crate::host::check(code, error)
    }};
}

/// [`call`] for a function whose last argument receives its result.
macro_rules! get {
    ($function:ident($($argument:expr),*)) => {{
        // The API's results are numbers, pointers and enums, for each of which zero is a value.
        let mut result = std::mem::MaybeUninit::zeroed();
        $crate::host::call!($function($($argument,)* result.as_mut_ptr())).map(|()| result.assume_init())
    }};
}

/// [`get`] for a function whose result is a handle that the caller must pass to `$destroy`.
macro_rules! own {
    ($function:ident($($argument:expr),*), $destroy:ident) => {
        $crate::host::get!($function($($argument),*))
            .map(|raw| $crate::host::Owned::new(raw, $crate::host::sys::$destroy))
    };
}
pub(crate) use {call, get, own};

type Destructor<T> = unsafe extern "C" fn(*mut *mut T) -> sys::DUCKDB_V2_ERROR;

/// A handle that is ours to destroy.
pub struct Owned<T> {
    raw: *mut T,
    destroy: Destructor<T>,
}

impl<T> Owned<T> {
    /// # Safety
    /// The handle is live or null, nobody else destroys it, and `destroy` is the API's destructor
    /// for it.
    pub unsafe fn new(raw: *mut T, destroy: Destructor<T>) -> Self {
        Self { raw, destroy }
    }

    pub fn raw(&self) -> *mut T {
        self.raw
    }

    /// For a function that may take the handle over, and then leaves null in its place.
    pub fn as_mut_ptr(&mut self) -> *mut *mut T {
        &raw mut self.raw
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: by the contract of `new`.
        unsafe { (self.destroy)(&mut self.raw) };
    }
}

/// A view of the text for the API, which must not outlive the text.
pub fn text(text: &str) -> sys::duckdb_v2_str {
    text.into()
}

/// # Safety
/// The view is null, or the handle that lent it is still live.
unsafe fn copy_bytes(view: sys::duckdb_v2_str) -> Vec<u8> {
    if view.ptr.is_null() {
        return Vec::new();
    }
    // SAFETY: the caller keeps these bytes alive.
    unsafe { std::slice::from_raw_parts(view.ptr.cast(), view.len as usize) }.to_vec()
}

/// # Safety
/// The view is null, or the handle that lent it is still live.
pub unsafe fn copy_string(view: sys::duckdb_v2_str) -> String {
    // SAFETY: the contracts are the same.
    let bytes = unsafe { copy_bytes(view) };
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Hands a value to DuckDB, which lends it back to callbacks on any of its threads, and drops it.
pub fn into_opaque<T: Send + 'static>(value: T) -> sys::duckdb_v2_opaque {
    unsafe extern "C" fn destroy<T>(value: *mut c_void) {
        // SAFETY: DuckDB calls this once, with the pointer below.
        let value = unsafe { Box::from_raw(value.cast::<T>()) };
        let _ = catch_unwind(AssertUnwindSafe(|| drop(value)));
    }
    let pointer = Box::into_raw(Box::new(value));
    sys::duckdb_v2_opaque {
        ptr: pointer.cast(),
        destroy: Some(destroy::<T>),
        equals: None,
    }
}

/// # Safety
/// The pointer is that of a `T` passed to [`into_opaque`], which DuckDB holds throughout `'a`.
pub unsafe fn borrow_opaque<'a, T: Sync>(value: *mut c_void) -> &'a T {
    // SAFETY: the caller vouches for the type and the lifetime.
    unsafe { &*value.cast() }
}
