//! Loads the C++ shim, which reaches the parts of DuckDB that the C API does not.
//!
//! DuckDB resolves every symbol of an extension as it opens it, and some hosts export none of DuckDB's own. So the shim
//! is a second library, carried inside this one, whose failure to load does no harm.

mod conditions;
mod engine;
mod fuse;

use std::ffi::{CStr, CString, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::OnceLock;

use pennon_format::Result;

use self::engine::{ENGINE, Engine};
use crate::host::{Context, ErrorSlot, check, sys};
use crate::register::Loader;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));

type Install = extern "C" fn(
    sys::duckdb_v2_extension_handle,
    Context,
    &'static Engine,
    ErrorSlot,
) -> sys::DUCKDB_V2_ERROR;

pub struct Shim {
    install: Install,
    /// Kept open, since the system's loader would take another library at the same path for this one.
    _file: File,
}

static SHIM: OnceLock<std::result::Result<Shim, String>> = OnceLock::new();

/// `in_host` is any address in DuckDB's code.
pub fn load(in_host: *const c_void) -> &'static std::result::Result<Shim, String> {
    SHIM.get_or_init(|| open(in_host))
}

pub fn why_missing() -> Option<&'static str> {
    SHIM.get()?.as_ref().err().map(String::as_str)
}

impl Shim {
    pub fn install(&self, loader: Loader) -> Result<()> {
        let mut error = std::ptr::null_mut();
        check(
            (self.install)(loader.extension, loader.context, &ENGINE, &mut error),
            error,
        )
    }
}

fn open(in_host: *const c_void) -> std::result::Result<Shim, String> {
    let unwritten = |error| format!("cannot unpack Pennon's optimizer: {error}");
    // SAFETY: each call gets terminated strings and results of the calls before it, and the symbol has this type.
    unsafe {
        let mut host: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(in_host, &mut host) != 0 {
            // Python loads its modules with their symbols hidden from other libraries.
            libc::dlopen(
                host.dli_fname,
                libc::RTLD_NOW | libc::RTLD_NOLOAD | libc::RTLD_GLOBAL,
            );
        }
        let mut file = match libc::memfd_create(c"pennon-shim".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => return Err(unwritten(std::io::Error::last_os_error())),
            descriptor => File::from_raw_fd(descriptor),
        };
        file.write_all(LIBRARY).map_err(unwritten)?;
        let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap_or_default();
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        let install = if library.is_null() {
            library
        } else {
            libc::dlsym(library, c"pennon_shim_install".as_ptr())
        };
        if install.is_null() {
            let cause = libc::dlerror()
                .as_ref()
                .map(|cause| CStr::from_ptr(cause).to_string_lossy())
                .unwrap_or_default();
            return Err(match cause.contains("undefined symbol") {
                true => "this host does not export DuckDB's C++ symbols".to_owned(),
                false => format!("cannot load Pennon's optimizer: {cause}"),
            });
        }
        Ok(Shim {
            install: std::mem::transmute::<*mut c_void, Install>(install),
            _file: file,
        })
    }
}
