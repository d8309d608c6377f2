//! Opens a C++ library that is carried inside this one.

use std::ffi::{CStr, CString, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};

/// One function of such a library, which stays loaded for good.
pub struct Embedded<Function> {
    function: Function,
    /// Kept open, since the system's loader would take another library at the same path for this
    /// one.
    _file: File,
}

impl<Function: Copy> Embedded<Function> {
    /// # Safety
    /// The library is safe to load, and `Function` is the pointer type of its function of that
    /// name.
    pub unsafe fn open(library: &[u8], name: &CStr) -> Result<Self, String> {
        let file = in_memory_file(library).map_err(|error| error.to_string())?;
        let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap_or_default();
        // SAFETY: the strings are terminated, and the caller vouches for the library and the
        // function's type.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
            if library.is_null() {
                return Err(loader_error());
            }
            let address = libc::dlsym(library, name.as_ptr());
            if address.is_null() {
                return Err(loader_error());
            }
            let function = std::mem::transmute_copy::<*mut c_void, Function>(&address);
            Ok(Self {
                function,
                _file: file,
            })
        }
    }

    pub fn function(&self) -> Function {
        self.function
    }
}

fn in_memory_file(contents: &[u8]) -> io::Result<File> {
    // SAFETY: the name is terminated.
    let descriptor = unsafe { libc::memfd_create(c"pennon-shim".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor == -1 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(contents)?;
    Ok(file)
}

/// Why this thread's last `dlopen` or `dlsym` failed.
fn loader_error() -> String {
    // SAFETY: `dlerror` gives null, or a terminated string that lasts until this thread calls it
    // again.
    unsafe {
        let message = libc::dlerror();
        if message.is_null() {
            String::new()
        } else {
            CStr::from_ptr(message).to_string_lossy().into_owned()
        }
    }
}
