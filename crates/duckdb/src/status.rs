//! `pennon_status()`: which optimizations this host allows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{ArrayRef, BooleanArray, StringArray};
use pennon_format::Result;

use crate::host::{
    Context, ErrorSlot, LogicalType, RawContext, RawErrorSlot, borrow_opaque, call, get,
    into_opaque, sys, text,
};
use crate::register::Loader;
use crate::types::SqlType;
use crate::vector::{Conversion, fill};

/// Each column's name, and its type as DuckDB spells it and as it is written.
const COLUMNS: [(&str, &str, SqlType); 3] = [
    ("feature", "VARCHAR", SqlType::Text),
    ("available", "BOOLEAN", SqlType::Boolean),
    ("reason", "VARCHAR", SqlType::Text),
];
const EVERYWHERE: [&str; 3] = ["parallel_scan", "projection_pushdown", "filter_pushdown"];
const WITH_SHIM: [&str; 5] = [
    "aggregate_pushdown",
    "limit_pushdown",
    "top_n_filters",
    "join_filters",
    "late_materialization",
];

pub fn register(loader: Loader) -> Result<()> {
    // SAFETY: the function is live, and each callback is written for the role that it is given.
    loader.table_function("pennon_status", |function| unsafe {
        call!(duckdb_v2_table_function_set_bind_callback(
            function,
            Some(bind)
        ))?;
        call!(duckdb_v2_table_function_set_init_global_callback(
            function,
            Some(init_global)
        ))?;
        call!(duckdb_v2_table_function_set_exec_callback(
            function,
            Some(exec)
        ))
    })
}

/// The whole result, with one array for each of [`COLUMNS`].
fn status() -> [ArrayRef; 3] {
    let features = [&EVERYWHERE[..], &WITH_SHIM].concat();
    let mut reasons = vec![None; EVERYWHERE.len()];
    reasons.resize(features.len(), crate::shim::why_missing());
    let available = BooleanArray::from_iter(reasons.iter().map(Option::is_none));
    [
        Arc::new(StringArray::from(features)),
        Arc::new(available),
        Arc::new(StringArray::from(reasons)),
    ]
}

/// # Safety
/// Only DuckDB may call this and the callbacks below, each in the role that [`register`] gives it.
unsafe extern "C" fn bind(
    _: sys::duckdb_v2_function_bind_info_handle,
    result: sys::duckdb_v2_table_function_bind_info_handle,
    context: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            for (name, type_name, _) in COLUMNS {
                let logical_type = LogicalType::parse(Context::new(context), type_name)?;
                call!(duckdb_v2_table_function_bind_add_result_column(
                    result,
                    &text(name),
                    logical_type.raw()
                ))?;
            }
            Ok(())
        });
    }
}

unsafe extern "C" fn init_global(
    info: sys::duckdb_v2_table_function_init_global_info_handle,
    _: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let is_done = AtomicBool::new(false);
            call!(duckdb_v2_table_function_init_global_set_global_state(
                info,
                &mut into_opaque(is_done)
            ))
        });
    }
}

unsafe extern "C" fn exec(
    info: sys::duckdb_v2_table_function_exec_info_handle,
    context: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call, with the state that `init_global` set. The
    // chunk is empty, and has the types that `bind` declared.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let is_done: &AtomicBool =
                borrow_opaque(get!(duckdb_v2_table_function_exec_get_global_state(info))?);
            if is_done.swap(true, Ordering::Relaxed) {
                return Ok(());
            }
            let arrays = status();
            let conversions = COLUMNS.map(|(_, _, sql_type)| Conversion::Direct(sql_type));
            let chunk = get!(duckdb_v2_table_function_exec_get_output_chunk(info))?;
            fill(
                Context::new(context),
                chunk,
                &conversions,
                &arrays,
                0,
                arrays[0].len(),
            )
        });
    }
}
