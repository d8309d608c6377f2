//! Turns errors and panics into the exceptions of `pennon._errors`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pennon::{Error, ErrorKind, Result};
use pyo3::{PyErr, import_exception};

import_exception!(pennon._errors, CancelledError);
import_exception!(pennon._errors, ConflictError);
import_exception!(pennon._errors, DamagedError);
import_exception!(pennon._errors, ForkError);
import_exception!(pennon._errors, InternalError);
import_exception!(pennon._errors, InvalidError);
import_exception!(pennon._errors, NotFoundError);
import_exception!(pennon._errors, StorageError);
import_exception!(pennon._errors, UnsupportedError);

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Invalid => InvalidError::new_err(message),
        ErrorKind::NotFound => NotFoundError::new_err(message),
        ErrorKind::Unsupported => UnsupportedError::new_err(message),
        ErrorKind::Damaged => DamagedError::new_err(message),
        ErrorKind::Conflict => ConflictError::new_err(message),
        ErrorKind::Io => StorageError::new_err(message),
        ErrorKind::Interrupted => CancelledError::new_err(message),
        _ => InternalError::new_err(message),
    }
}

pub fn caught<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(Error::from_panic(payload)))
}
