//! The native part of the Python package, whose public face is in `python/pennon`. Internal to
//! Pennon.

mod call;
mod errors;
mod feed;
mod frame;
mod input;
mod owned;
mod reports;
mod rows;
mod search;
mod session;
mod stream;
mod table;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _pennon {
    use std::ffi::OsString;
    use std::io::Write;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        call::before_fork,
        frame::Frame,
        rows::{Cursor, Rows},
        session::Session,
        table::{Table, Writer},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init() {
        // Every panic becomes an exception, which says it once. The hook is this library's alone.
        pennon_format::diagnostics::install();
    }

    /// Runs the `pennon` command, and returns its exit status.
    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        let set_variable = |name: &str, value: &str| {
            // Without the variable, the encoder only has a thread for each core.
            let _ = Python::attach(|py| py.import("os")?.getattr("environ")?.set_item(name, value));
        };
        let status = py.detach(|| pennon_cli::main(arguments, set_variable));
        // Only a Rust program does this by itself as it ends.
        let _ = std::io::stdout().flush();
        status
    }
}
