//! Pennon's DuckDB extension: a thin front on the table and the scan.
//!
//! Where the host exports DuckDB's C++ symbols, the [`shim`] registers the scan and rewrites plans
//! around it. Elsewhere the [`plain`] scan stands in. All else goes through the C API.

#![warn(clippy::undocumented_unsafe_blocks)]

mod copy;
mod embedded;
mod filter;
mod host;
mod plain;
mod register;
mod run;
mod search;
mod shim;
mod status;
mod table;
mod types;
mod vector;

use std::ffi::c_void;

use pennon_format::Result;

use crate::host::{ErrorSlot, sys};
use crate::register::Loader;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// DuckDB finds this by the stem of the extension's file name.
///
/// # Safety
/// Only DuckDB's loader may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pennon_init_c_api_v2(input: *const sys::duckdb_v2_extension_input) {
    // SAFETY: the loader's input is live for the call.
    let input = unsafe { &*input };
    // SAFETY: the footer ties this file to the DuckDB release whose API it was built for.
    if unsafe { sys::duckdb_rs_extension_api_v2_init(input, "v2.0.0") } != Ok(true) {
        return;
    }
    // SAFETY: this is the entry point, and the slot is its own.
    let error = unsafe { ErrorSlot::new(input.err) };
    // SAFETY: this is the entry point, and the input is its own.
    let loader = unsafe { Loader::new(input) };
    let in_host = input
        .get_api
        .map_or(std::ptr::null(), |function| function as *const c_void);
    error.guard(|| load(loader, in_host));
}

/// `in_host` is any address in DuckDB's code.
fn load(loader: Loader, in_host: *const c_void) -> Result<()> {
    pennon_format::diagnostics::install();
    match shim::load(in_host) {
        Ok(shim) => shim.install(loader)?,
        Err(_) => plain::register(loader)?,
    }
    search::register(loader)?;
    loader.replacement_scan()?;
    loader.pushdown_setting()?;
    status::register(loader)?;
    copy::register(loader)
}
