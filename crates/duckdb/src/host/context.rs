//! A client's connection: its settings, and the paths that it may read.

use std::ffi::c_void;
use std::marker::PhantomData;

use pennon_format::Result;

use super::{RawErrorSlot, Value, call, copy_string, get, sys, text};

pub type RawContext = sys::duckdb_v2_context_handle;

/// A connection that DuckDB has lent for `'a`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Context<'a> {
    raw: RawContext,
    loan: PhantomData<&'a ()>,
}

impl Context<'_> {
    /// # Safety
    /// The handle stays live for as long as the result, or a copy of it, is in use.
    pub unsafe fn new(raw: RawContext) -> Self {
        Self {
            raw,
            loan: PhantomData,
        }
    }

    pub fn raw(self) -> RawContext {
        self.raw
    }

    /// What makes types, values and chunks. It is live for as long as the context is.
    pub fn factory(self) -> Result<sys::duckdb_v2_factory_handle> {
        // SAFETY: the context is live.
        unsafe { get!(duckdb_v2_context_get_factory(self.raw)) }
    }

    pub fn setting(self, name: &str) -> Result<Value> {
        let mut value = std::ptr::null_mut();
        // SAFETY: the configuration belongs to the live context, and the value is a copy for the
        // caller.
        unsafe {
            let config = get!(duckdb_v2_context_get_config(self.raw))?;
            get!(duckdb_v2_config_get_option_value(
                config,
                &text(name),
                &mut value
            ))?;
            Ok(Value::from_raw(value))
        }
    }

    pub fn threads(self) -> Result<usize> {
        Ok(self.setting("threads")?.integer()? as usize)
    }

    /// The path with `~` expanded, or DuckDB's error if its settings forbid access to it.
    pub fn local_path(self, path: &str) -> Result<String> {
        unsafe extern "C" fn keep(
            path: *const sys::duckdb_v2_str,
            expanded: *mut c_void,
            _: RawErrorSlot,
        ) {
            // SAFETY: DuckDB passes text of its own, and the pointer to the `String` below.
            unsafe { *expanded.cast::<String>() = copy_string(*path) };
        }
        let mut expanded = String::new();
        // SAFETY: the file system belongs to the live context, and `keep` runs only during the call
        // that is given it.
        unsafe {
            let files = get!(duckdb_v2_context_get_file_system(self.raw))?;
            call!(duckdb_v2_file_system_path_expand(
                files,
                &text(path),
                Some(keep),
                (&raw mut expanded).cast()
            ))?;
            // The answer does not matter: asking makes DuckDB check its settings.
            let versions = format!("{expanded}/_versions");
            get!(duckdb_v2_file_system_path_exists(files, &text(&versions)))?;
        }
        Ok(expanded)
    }
}
