//! Errors and panics on their way into DuckDB and out of it.

use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pennon_format::{Error, ErrorKind, Result};

use super::sys::DUCKDB_V2_ERROR::{self as Code, *};
use super::{Owned, copy_string, sys, text};

pub type RawErrorSlot = *mut sys::duckdb_v2_error_info_handle;

thread_local! {
    /// DuckDB's latest error on this thread, so that it keeps its class if it comes back through
    /// the scan.
    static LAST_HOST_ERROR: Cell<Option<(Code, String)>> = const { Cell::new(None) };
}

/// Turns what a call into DuckDB has left into a result.
///
/// # Safety
/// `error` is null, or is the handle that the call made, which this takes over.
#[inline]
pub unsafe fn check(code: Code, error: sys::duckdb_v2_error_info_handle) -> Result<()> {
    if code == DUCKDB_V2_ERROR_NONE {
        return Ok(());
    }
    // SAFETY: the caller gives the handle up.
    let error = unsafe { Owned::new(error, sys::duckdb_v2_error_info_destroy) };
    Err(from_host(code, &error))
}

#[cold]
fn from_host(code: Code, error: &Owned<sys::_duckdb_v2_error_info>) -> Error {
    let mut view = sys::duckdb_v2_str::default();
    // SAFETY: the handle is live or null, and a null one leaves the view empty.
    let message = unsafe {
        sys::duckdb_v2_error_info_get_raw_text(error.raw(), &mut view);
        copy_string(view)
    };
    LAST_HOST_ERROR.set(Some((code, message.clone())));
    Error::invalid(message)
}

/// Where a callback leaves its error, for DuckDB to throw.
#[repr(transparent)]
pub struct ErrorSlot<'a> {
    raw: RawErrorSlot,
    loan: PhantomData<&'a mut ()>,
}

impl ErrorSlot<'_> {
    /// # Safety
    /// DuckDB passed the slot to the running callback, which the result does not outlive.
    pub unsafe fn new(raw: RawErrorSlot) -> Self {
        Self {
            raw,
            loan: PhantomData,
        }
    }

    /// Runs a callback's work, and puts its error or its panic into the slot.
    pub fn guard(self, work: impl FnOnce() -> Result<()>) {
        let outcome = catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|panic| Err(Error::from_panic(panic)));
        let Err(error) = outcome else { return };
        let message = error.to_string();
        let code = code_for(error.kind(), &message);
        // SAFETY: a callback's slot holds a live handle.
        unsafe {
            sys::duckdb_v2_error_info_set_code(*self.raw, code);
            sys::duckdb_v2_error_info_set_text(*self.raw, &text(&message));
        }
    }
}

fn code_for(kind: ErrorKind, message: &str) -> Code {
    if let Some((code, host_message)) = LAST_HOST_ERROR.take()
        && host_message == message
    {
        return code;
    }
    match kind {
        ErrorKind::Invalid if message.starts_with("overflow:") => {
            DUCKDB_V2_ERROR_INPUT_OUT_OF_RANGE
        }
        ErrorKind::Invalid => DUCKDB_V2_ERROR_INPUT_INVALID,
        ErrorKind::Unsupported => DUCKDB_V2_ERROR_QUERY_NOT_IMPLEMENTED,
        ErrorKind::Conflict => DUCKDB_V2_ERROR_DATABASE_TRANSACTION,
        ErrorKind::Interrupted => DUCKDB_V2_ERROR_RUNTIME_INTERRUPT,
        // Even our own faults: DuckDB's class for internal errors would shut the whole database.
        _ => DUCKDB_V2_ERROR_IO_GENERAL,
    }
}
