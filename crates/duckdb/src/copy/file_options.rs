//! Keeps COPY's options for files from a dataset, in a host where the shim can't.
//!
//! DuckDB tells a format nothing of `OVERWRITE` and `PARTITION_BY`, and empties the folder before
//! the format runs. Only the plan shows them, and `shim/copy_guard.cpp` looks at the plans of each
//! connection that it is set on.

use std::sync::LazyLock;

use crate::embedded::Embedded;
use crate::host::Context;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/copy_guard.so"));

static GUARD: LazyLock<Result<Embedded<extern "C" fn(Context)>, String>> =
    // SAFETY: the library is our own, and its function has this type.
    LazyLock::new(|| unsafe { Embedded::open(LIBRARY, c"pennon_guard_copies") });

/// Guards the later statements of the context's connection. Where the guard can't be loaded,
/// reading must still work.
pub fn guard_connection(context: Context) {
    if crate::shim::why_missing().is_some()
        && let Ok(guard) = &*GUARD
    {
        guard.function()(context);
    }
}
