//! Errors and panics on their way into DuckDB and out of it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pennon_format::{Error, ErrorKind, Result};

use super::sys::DUCKDB_V2_ERROR::{self as Code, *};
use super::{Owned, string_of, sys, text};

pub type ErrorSlot = *mut sys::duckdb_v2_error_info_handle;

thread_local! {
    /// DuckDB's latest error on this thread, so that it keeps its class if it comes back through the scan.
    static RAISED: Cell<Option<(Code, String)>> = const { Cell::new(None) };
}

/// Takes over the error that a call has left.
#[inline]
pub fn check(code: Code, error: sys::duckdb_v2_error_info_handle) -> Result<()> {
    if code == DUCKDB_V2_ERROR_NONE {
        Ok(())
    } else {
        Err(raised(code, error))
    }
}

#[cold]
fn raised(code: Code, error: sys::duckdb_v2_error_info_handle) -> Error {
    let (error, mut message) = (
        Owned::new(error, sys::duckdb_v2_error_info_destroy),
        sys::duckdb_v2_str::default(),
    );
    // SAFETY: the handle is live or null, and a null one leaves the message empty.
    unsafe { sys::duckdb_v2_error_info_get_raw_text(error.raw, &mut message) };
    let message = string_of(message);
    RAISED.set(Some((code, message.clone())));
    Error::invalid(message)
}

/// Runs a callback's work. Its error or panic goes into the slot, for DuckDB to throw.
pub fn guard(slot: ErrorSlot, work: impl FnOnce() -> Result<()>) {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(Error::internal(message.unwrap_or("a panic")))
    });
    let Err(error) = outcome else { return };
    let message = error.to_string();
    let code = match (RAISED.take(), error.kind()) {
        (Some((code, raised)), _) if raised == message => code,
        (_, ErrorKind::Invalid) if message.starts_with("overflow:") => {
            DUCKDB_V2_ERROR_INPUT_OUT_OF_RANGE
        }
        (_, ErrorKind::Invalid) => DUCKDB_V2_ERROR_INPUT_INVALID,
        (_, ErrorKind::Unsupported) => DUCKDB_V2_ERROR_QUERY_NOT_IMPLEMENTED,
        (_, ErrorKind::Conflict) => DUCKDB_V2_ERROR_DATABASE_TRANSACTION,
        (_, ErrorKind::Interrupted) => DUCKDB_V2_ERROR_RUNTIME_INTERRUPT,
        // Even our own faults: DuckDB's class for internal errors would shut the whole database.
        _ => DUCKDB_V2_ERROR_IO_GENERAL,
    };
    // SAFETY: every callback gets a live slot.
    unsafe {
        sys::duckdb_v2_error_info_set_code(*slot, code);
        sys::duckdb_v2_error_info_set_text(*slot, &text(&message));
    }
}
