//! Loads the C++ shim, which reaches the parts of DuckDB that the C API does not.
//!
//! DuckDB resolves every symbol of an extension as it opens it, and some hosts export none of
//! DuckDB's own. So the shim is a second library, carried inside this one, whose failure to load
//! does no harm.

mod abi;
mod api;
mod conditions;
mod fuse;

use std::ffi::c_void;
use std::sync::OnceLock;

use pennon_format::Result;

use self::api::{API, Api};
use crate::embedded::Embedded;
use crate::host::{Context, RawErrorSlot, check, sys};
use crate::register::Loader;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

type Install = unsafe extern "C" fn(
    sys::duckdb_v2_extension_handle,
    Context,
    &'static Api,
    RawErrorSlot,
) -> sys::DUCKDB_V2_ERROR;

pub struct Shim(Embedded<Install>);

static SHIM: OnceLock<std::result::Result<Shim, String>> = OnceLock::new();

/// Loads the shim once for the process, or says why it cannot. `in_host` is any address in DuckDB's
/// code.
pub fn load(in_host: *const c_void) -> &'static std::result::Result<Shim, String> {
    SHIM.get_or_init(|| open(in_host))
}

/// `None` if the shim is loaded.
pub fn why_missing() -> Option<&'static str> {
    SHIM.get()?.as_ref().err().map(String::as_str)
}

impl Shim {
    /// Registers the scan, and the rewrites of plans around it.
    pub fn install(&self, loader: Loader) -> Result<()> {
        let mut error = std::ptr::null_mut();
        let install = self.0.function();
        // SAFETY: the loader's handles are live, and the shim reports an error as the C API does.
        unsafe {
            let code = install(loader.extension(), loader.context(), &API, &mut error);
            check(code, error)
        }
    }
}

fn open(in_host: *const c_void) -> std::result::Result<Shim, String> {
    // SAFETY: `dladdr` never reads through its address, `dlopen` gets the name that it found and
    // loads nothing new, and the shim's function has the type `Install`.
    let opened = unsafe {
        let mut host: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(in_host, &mut host) != 0 {
            // Python loads its modules with their symbols hidden from other libraries.
            libc::dlopen(
                host.dli_fname,
                libc::RTLD_NOW | libc::RTLD_NOLOAD | libc::RTLD_GLOBAL,
            );
        }
        Embedded::open(LIBRARY, c"pennon_shim_install")
    };
    opened.map(Shim).map_err(|cause| {
        if cause.contains("undefined symbol") {
            "this host does not export DuckDB's C++ symbols".to_owned()
        } else {
            format!("cannot load Pennon's optimizer: {cause}")
        }
    })
}
