//! `pennon_status()`: which optimizations this host allows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{ArrayRef, BooleanArray, StringArray};
use pennon_format::Result;

use crate::host::{Context, ErrorSlot, LogicalType, call, get, give, given, guard, sys, text};
use crate::register::Loader;
use crate::types::SqlType;
use crate::vector::{Route, fill};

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
    loader.table_function("pennon_status", |function| {
        call!(duckdb_v2_table_function_set_bind_callback(
            function,
            Some(bind)
        ))?;
        call!(duckdb_v2_table_function_set_init_global_callback(
            function,
            Some(start)
        ))?;
        call!(duckdb_v2_table_function_set_exec_callback(
            function,
            Some(next)
        ))
    })
}

extern "C" fn bind(
    _: sys::duckdb_v2_function_bind_info_handle,
    result: sys::duckdb_v2_table_function_bind_info_handle,
    context: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        COLUMNS.iter().try_for_each(|(name, of, _)| {
            let of = LogicalType::parse(Context(context), of)?;
            call!(duckdb_v2_table_function_bind_add_result_column(
                result,
                &text(name),
                of.0.raw
            ))
        })
    });
}

extern "C" fn start(
    info: sys::duckdb_v2_table_function_init_global_info_handle,
    _: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        call!(duckdb_v2_table_function_init_global_set_global_state(
            info,
            &mut give(AtomicBool::new(false))
        ))
    });
}

extern "C" fn next(
    info: sys::duckdb_v2_table_function_exec_info_handle,
    context: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let done = get!(duckdb_v2_table_function_exec_get_global_state(info))?;
        // SAFETY: `start` gave it.
        if unsafe { given::<AtomicBool>(done) }.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let reasons = [
            &EVERYWHERE.map(|_| None)[..],
            &WITH_SHIM.map(|_| crate::shim::why_missing()),
        ]
        .concat();
        let arrays: [ArrayRef; 3] = [
            Arc::new(StringArray::from([&EVERYWHERE[..], &WITH_SHIM].concat())),
            Arc::new(BooleanArray::from_iter(reasons.iter().map(Option::is_none))),
            Arc::new(StringArray::from(reasons)),
        ];
        let (chunk, routes) = (
            get!(duckdb_v2_table_function_exec_get_output_chunk(info))?,
            COLUMNS.map(|column| Route::Direct(column.2)),
        );
        fill(
            Context(context),
            chunk,
            &routes,
            &arrays,
            0,
            arrays[0].len(),
        )
    });
}
