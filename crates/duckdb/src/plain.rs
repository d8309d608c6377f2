//! The scan for a host that offers only the C API.
//!
//! That API keeps a function's state out of the optimizer's sight. A copied plan loses the filters that the scan took,
//! and two scans with equal positional arguments may be merged whatever their filters. So DuckDB keeps every filter
//! and the scan uses them to spare work, and `pennon_scan` is a macro that passes its arguments by name.

use std::ffi::c_void;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pennon_format::{Error, Result};
use pennon_scan::Predicate;

use crate::filter::Translator;
use crate::host::sys::DUCKDB_V2_FUNCTION_PARAMETER_KIND::{self as ParameterKind, *};
use crate::host::sys::duckdb_v2_context_handle as RawContext;
use crate::host::{
    Context, ErrorSlot, Expression, LogicalType, Owned, Value, call, get, give, given, guard, sys,
    text,
};
use crate::register::{Loader, SCAN};
use crate::run::{Cursor, Run, Step};
use crate::table::{PARAMETERS, Table, Target};

const FUNCTION: &str = "__pennon_scan";

struct Bound {
    target: Target,
    table: Arc<Table>,
    filters: Mutex<Vec<Predicate>>,
}

impl Bound {
    fn filters(&self) -> MutexGuard<'_, Vec<Predicate>> {
        self.filters.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn register(loader: Loader) -> Result<()> {
    loader.table_function(FUNCTION, |function| {
        let signature = get!(duckdb_v2_table_function_get_signature(function))?;
        add_parameters(
            loader.context,
            signature,
            DUCKDB_V2_FUNCTION_PARAMETER_KIND_NAMED_ONLY,
        )?;
        call!(duckdb_v2_table_function_set_projection_pushdown(
            function, true
        ))?;
        call!(duckdb_v2_table_function_set_bind_callback(
            function,
            Some(bind)
        ))?;
        call!(duckdb_v2_table_function_set_filter_pushdown_callback(
            function,
            Some(note_filters)
        ))?;
        call!(duckdb_v2_table_function_set_init_global_callback(
            function,
            Some(start)
        ))?;
        call!(duckdb_v2_table_function_set_init_local_callback(
            function,
            Some(join)
        ))?;
        call!(duckdb_v2_table_function_set_exec_callback(
            function,
            Some(next)
        ))?;
        call!(duckdb_v2_table_function_set_partition_data_callback(
            function,
            Some(batch_index)
        ))?;
        call!(duckdb_v2_table_function_set_progress_callback(
            function,
            Some(progress)
        ))
    })?;
    let (factory, table) = (
        loader.context.factory()?,
        sys::DUCKDB_V2_MACRO_FUNCTION_TYPE::DUCKDB_V2_MACRO_FUNCTION_TYPE_TABLE,
    );
    let function = Owned::new(
        get!(duckdb_v2_macro_function_create(factory, table))?,
        sys::duckdb_v2_macro_function_destroy,
    );
    let body = format!(
        "FROM {FUNCTION}({})",
        PARAMETERS
            .map(|name| format!("{name} := {name}"))
            .join(", ")
    );
    add_parameters(
        loader.context,
        get!(duckdb_v2_macro_function_get_signature(function.raw))?,
        DUCKDB_V2_FUNCTION_PARAMETER_KIND_STANDARD,
    )?;
    call!(duckdb_v2_macro_function_set_name(function.raw, &text(SCAN)))?;
    call!(duckdb_v2_macro_function_set_body(
        function.raw,
        &text(&body)
    ))?;
    call!(duckdb_v2_extension_register_macro_function(
        loader.extension,
        function.raw
    ))
}

fn add_parameters(
    context: Context,
    signature: sys::duckdb_v2_function_signature_handle,
    kind: ParameterKind,
) -> Result<()> {
    let (any, null) = (
        LogicalType::any(context)?,
        Value::null(context, &LogicalType::parse(context, "VARCHAR")?)?,
    );
    let defaults = [std::ptr::null_mut(), null.0.raw, null.0.raw];
    let add = |(name, default)| {
        call!(duckdb_v2_function_signature_add_parameter(
            signature,
            &text(name),
            any.0.raw,
            default,
            kind
        ))
    };
    PARAMETERS.into_iter().zip(defaults).try_for_each(add)
}

fn bound<'a>(data: *mut c_void) -> &'a Bound {
    // SAFETY: `bind` gave it.
    unsafe { given(data) }
}

fn run<'a>(state: *mut c_void) -> &'a Run {
    // SAFETY: `start` gave it.
    unsafe { given(state) }
}

fn cursor<'a>(state: *mut c_void) -> &'a mut Cursor {
    // SAFETY: `join` gave it, and it belongs to one task.
    unsafe { &mut *state.cast() }
}

extern "C" fn bind(
    info: sys::duckdb_v2_function_bind_info_handle,
    result: sys::duckdb_v2_table_function_bind_info_handle,
    context: RawContext,
    error: ErrorSlot,
) {
    guard(error, || {
        let [path, version, options] = [0, 1, 2]
            .map(|index| get!(duckdb_v2_function_bind_get_arg_value(info, index)).map(Value::new));
        let target = Target::new(Context(context), [path?, version?, options?])?;
        let table = target.open(Context(context))?;
        for column in &table.columns {
            call!(duckdb_v2_table_function_bind_add_result_column(
                result,
                &text(&column.name),
                column.sql_type.0.raw
            ))?;
        }
        call!(duckdb_v2_table_function_bind_set_cardinality(
            result,
            table.most_rows(),
            false
        ))?;
        call!(duckdb_v2_function_bind_set_bind_data(
            info,
            &mut give(Bound {
                target,
                table,
                filters: Mutex::default()
            })
        ))
    });
}

extern "C" fn note_filters(
    info: sys::duckdb_v2_table_function_filter_pushdown_info_handle,
    _: RawContext,
    error: ErrorSlot,
) {
    guard(error, || {
        let bound = bound(get!(
            duckdb_v2_table_function_filter_pushdown_get_bind_data(info)
        )?);
        let column_of = |index| {
            Ok(
                get!(duckdb_v2_table_function_filter_pushdown_get_column_index(
                    info,
                    index as u64
                ))? as usize,
            )
        };
        let translator = Translator {
            table: &bound.table,
            column_of: &column_of,
            rechecked: true,
        };
        for index in 0..get!(duckdb_v2_table_function_filter_pushdown_get_filter_count(
            info
        ))? {
            let filter = Expression(get!(duckdb_v2_table_function_filter_pushdown_get_filter(
                info, index
            ))?);
            bound.filters().extend(translator.predicate(filter)?);
        }
        Ok(())
    });
}

extern "C" fn start(
    info: sys::duckdb_v2_table_function_init_global_info_handle,
    context: RawContext,
    error: ErrorSlot,
) {
    guard(error, || {
        let (bound, context) = (
            bound(get!(duckdb_v2_table_function_init_global_get_bind_data(
                info
            ))?),
            Context(context),
        );
        // A prepared statement is bound once, and must still see every later write.
        let table = bound.target.open(context)?;
        if table.schema.arrow.fields() != bound.table.schema.arrow.fields() {
            return Err(Error::invalid(format!(
                "the columns of {} have changed: prepare the statement again",
                table.location
            )));
        }
        let column = |index| {
            Ok(get!(duckdb_v2_table_function_init_global_get_column_index(
                info, index
            ))? as usize)
        };
        let columns =
            (0..get!(duckdb_v2_table_function_init_global_get_column_count(info))?).map(column);
        let (mut scan, routes) = table.scan(&columns.collect::<Result<Vec<_>>>()?);
        scan.filter = Predicate::all(bound.filters().clone());
        let run = Run::start(scan, routes, None, context.threads()?)?;
        call!(duckdb_v2_table_function_init_global_set_max_threads(
            info,
            run.queue.plan.workers() as u64
        ))?;
        call!(duckdb_v2_table_function_init_global_set_global_state(
            info,
            &mut give(run)
        ))
    });
}

extern "C" fn join(
    info: sys::duckdb_v2_table_function_init_local_info_handle,
    _: RawContext,
    error: ErrorSlot,
) {
    guard(error, || {
        let cursor = run(get!(duckdb_v2_table_function_init_local_get_global_state(
            info
        ))?)
        .cursor();
        call!(duckdb_v2_table_function_init_local_set_local_state(
            info,
            &mut give(cursor)
        ))
    });
}

extern "C" fn next(
    info: sys::duckdb_v2_table_function_exec_info_handle,
    context: RawContext,
    error: ErrorSlot,
) {
    guard(error, || {
        let cursor = cursor(get!(duckdb_v2_table_function_exec_get_local_state(info))?);
        let chunk = get!(duckdb_v2_table_function_exec_get_output_chunk(info))?;
        while cursor.next(Context(context), chunk)? == Step::Paused {}
        Ok(())
    });
}

extern "C" fn batch_index(
    info: sys::duckdb_v2_table_function_partition_data_info_handle,
    _: RawContext,
    error: ErrorSlot,
) {
    guard(error, || {
        let morsel = cursor(get!(
            duckdb_v2_table_function_partition_data_get_local_state(info)
        )?)
        .morsel;
        call!(duckdb_v2_table_function_partition_data_set_batch_index(
            info,
            morsel as u64
        ))
    });
}

extern "C" fn progress(
    info: sys::duckdb_v2_table_function_progress_info_handle,
    _: RawContext,
    error: ErrorSlot,
) {
    guard(error, || {
        let state = get!(duckdb_v2_table_function_progress_get_global_state(info))?;
        let share = if state.is_null() {
            0.0
        } else {
            run(state).queue.progress()
        };
        call!(duckdb_v2_table_function_progress_set_progress(info, share))
    });
}
