//! The scan for a host that offers only the C API.
//!
//! That API keeps a function's state out of the optimizer's sight. A copied plan loses the filters
//! that the scan took, and two scans with equal positional arguments may be merged whatever their
//! filters. So DuckDB keeps every filter and the scan uses them to spare work, and `pennon_scan` is
//! a macro that passes its arguments by name.
//!
//! The function's bind data is a [`BindData`], its global state a [`Run`], and each local state a
//! [`Cursor`].

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pennon_format::{Error, Result};
use pennon_scan::{Predicate, Scan};
use pennon_table::Search;

use crate::filter::Translator;
use crate::host::sys::DUCKDB_V2_FUNCTION_PARAMETER_KIND::{self as ParameterKind, *};
use crate::host::sys::DUCKDB_V2_MACRO_FUNCTION_TYPE::DUCKDB_V2_MACRO_FUNCTION_TYPE_TABLE;
use crate::host::{
    Context, ErrorSlot, Expression, LogicalType, RawContext, RawErrorSlot, Value, borrow_opaque,
    call, get, into_opaque, own, sys, text,
};
use crate::register::{Loader, SCAN};
use crate::run::{Cursor, Run, Step};
use crate::table::{Table, Target};

/// A table function, as users call it.
#[derive(Clone, Copy)]
pub struct Signature {
    pub name: &'static str,
    pub parameters: &'static [&'static str],
    /// How many of the first parameters have no default.
    pub required: usize,
}

const PLAIN_SCAN: Signature = Signature {
    name: SCAN,
    parameters: &["path", "version", "storage_options"],
    required: 1,
};

pub struct BindData {
    target: Target,
    pub table: Arc<Table>,
    pub search: Option<Search>,
    filters: Mutex<Vec<Predicate>>,
}

impl BindData {
    pub fn new(target: Target, context: Context) -> Result<Self> {
        Ok(Self {
            table: target.open(context)?,
            target,
            search: None,
            filters: Mutex::default(),
        })
    }

    fn filters(&self) -> MutexGuard<'_, Vec<Predicate>> {
        self.filters.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The table as it is now, and a scan of some of its columns under the filters.
    pub fn scan(&self, context: Context, columns: &[usize]) -> Result<(Arc<Table>, Scan)> {
        // A prepared statement is bound once, and must still see every later write.
        let table = self.target.open(context)?;
        if table.schema.arrow.fields() != self.table.schema.arrow.fields() {
            let message = format!(
                "the columns of {} have changed: prepare the statement again",
                table.location
            );
            return Err(Error::invalid(message));
        }
        let mut scan = table.scan(columns);
        scan.filter = Predicate::all(self.filters().clone());
        Ok((table, scan))
    }
}

/// Registers a function that takes projections and filters, behind a macro of the signature's name.
/// `describe` gets the live function and sets its other callbacks, whose bind data must be a
/// [`BindData`].
pub fn register_function(
    loader: Loader,
    signature: Signature,
    describe: impl FnOnce(sys::duckdb_v2_table_function_handle) -> Result<()>,
) -> Result<()> {
    let name = format!("__{}", signature.name);
    // SAFETY: the function is live, and the callback is written for the role that it is given.
    loader.table_function(&name, |function| unsafe {
        add_parameters(
            loader.context(),
            get!(duckdb_v2_table_function_get_signature(function))?,
            signature,
            DUCKDB_V2_FUNCTION_PARAMETER_KIND_NAMED_ONLY,
        )?;
        call!(duckdb_v2_table_function_set_projection_pushdown(
            function, true
        ))?;
        call!(duckdb_v2_table_function_set_filter_pushdown_callback(
            function,
            Some(filter_pushdown)
        ))?;
        describe(function)
    })?;
    register_macro(loader, signature, &name)
}

pub fn register(loader: Loader) -> Result<()> {
    // SAFETY: the function is live, and each callback is written for the role that it is given.
    register_function(loader, PLAIN_SCAN, |function| unsafe {
        call!(duckdb_v2_table_function_set_bind_callback(
            function,
            Some(bind)
        ))?;
        call!(duckdb_v2_table_function_set_init_global_callback(
            function,
            Some(init_global)
        ))?;
        call!(duckdb_v2_table_function_set_init_local_callback(
            function,
            Some(init_local)
        ))?;
        call!(duckdb_v2_table_function_set_exec_callback(
            function,
            Some(exec)
        ))?;
        call!(duckdb_v2_table_function_set_partition_data_callback(
            function,
            Some(partition_data)
        ))?;
        call!(duckdb_v2_table_function_set_progress_callback(
            function,
            Some(progress)
        ))
    })
}

fn register_macro(loader: Loader, signature: Signature, inner: &str) -> Result<()> {
    let factory = loader.context().factory()?;
    let kind = DUCKDB_V2_MACRO_FUNCTION_TYPE_TABLE;
    let names = signature.parameters.iter();
    let arguments: Vec<_> = names.map(|name| format!("{name} := {name}")).collect();
    let body = format!("FROM {inner}({})", arguments.join(", "));
    // SAFETY: the loader's handles are live, and the signature belongs to the function.
    unsafe {
        let function = own!(
            duckdb_v2_macro_function_create(factory, kind),
            duckdb_v2_macro_function_destroy
        )?;
        add_parameters(
            loader.context(),
            get!(duckdb_v2_macro_function_get_signature(function.raw()))?,
            signature,
            DUCKDB_V2_FUNCTION_PARAMETER_KIND_STANDARD,
        )?;
        call!(duckdb_v2_macro_function_set_name(
            function.raw(),
            &text(signature.name)
        ))?;
        call!(duckdb_v2_macro_function_set_body(
            function.raw(),
            &text(&body)
        ))?;
        call!(duckdb_v2_extension_register_macro_function(
            loader.extension(),
            function.raw()
        ))
    }
}

/// # Safety
/// The handle is live.
unsafe fn add_parameters(
    context: Context,
    handle: sys::duckdb_v2_function_signature_handle,
    signature: Signature,
    kind: ParameterKind,
) -> Result<()> {
    let any = LogicalType::any(context)?;
    let null = Value::null(context, &LogicalType::parse(context, "VARCHAR")?)?;
    for (index, name) in signature.parameters.iter().enumerate() {
        let is_required = index < signature.required;
        let default = if is_required {
            std::ptr::null_mut()
        } else {
            null.raw()
        };
        // SAFETY: all the handles are live, but for the null that means no default.
        unsafe {
            call!(duckdb_v2_function_signature_add_parameter(
                handle,
                &text(name),
                any.raw(),
                default,
                kind
            ))
        }?;
    }
    Ok(())
}

/// # Safety
/// Only DuckDB may call this and the callbacks below, each in the role that [`register`] gives it.
unsafe extern "C" fn bind(
    info: sys::duckdb_v2_function_bind_info_handle,
    result: sys::duckdb_v2_table_function_bind_info_handle,
    context: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call, and each argument is a copy for the caller.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let context = Context::new(context);
            let argument = |index| {
                get!(duckdb_v2_function_bind_get_arg_value(info, index))
                    .map(|raw| Value::from_raw(raw))
            };
            let target = Target::new(context, [argument(0)?, argument(1)?, argument(2)?])?;
            let data = BindData::new(target, context)?;
            for column in &data.table.columns {
                let name = text(&column.name);
                call!(duckdb_v2_table_function_bind_add_result_column(
                    result,
                    &name,
                    column.logical_type.raw()
                ))?;
            }
            call!(duckdb_v2_table_function_bind_set_cardinality(
                result,
                data.table.max_rows(),
                false
            ))?;
            call!(duckdb_v2_function_bind_set_bind_data(
                info,
                &mut into_opaque(data)
            ))
        });
    }
}

unsafe extern "C" fn filter_pushdown(
    info: sys::duckdb_v2_table_function_filter_pushdown_info_handle,
    _: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles and the filters for the call, with the data that `bind` set.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let data: &BindData = borrow_opaque(get!(
                duckdb_v2_table_function_filter_pushdown_get_bind_data(info)
            )?);
            let position = |reference| {
                let column = get!(duckdb_v2_table_function_filter_pushdown_get_column_index(
                    info,
                    reference as u64
                ))?;
                Ok(column as usize)
            };
            let translator = Translator {
                table: &data.table,
                position: &position,
                is_rechecked: true,
            };
            for index in 0..get!(duckdb_v2_table_function_filter_pushdown_get_filter_count(
                info
            ))? {
                let filter = Expression::new(get!(
                    duckdb_v2_table_function_filter_pushdown_get_filter(info, index)
                )?);
                let predicate = translator.predicate(filter)?;
                data.filters().extend(predicate);
            }
            Ok(())
        });
    }
}

/// What a run is to read: the bind data, and the columns.
///
/// # Safety
/// The handle is live for `'a`, and its function's bind data is a [`BindData`].
pub unsafe fn request<'a>(
    info: sys::duckdb_v2_table_function_init_global_info_handle,
) -> Result<(&'a BindData, Vec<usize>)> {
    // SAFETY: the contracts are the same.
    unsafe {
        let data = get!(duckdb_v2_table_function_init_global_get_bind_data(info))?;
        let count = get!(duckdb_v2_table_function_init_global_get_column_count(info))?;
        let column = |index| {
            Ok(get!(duckdb_v2_table_function_init_global_get_column_index(
                info, index
            ))? as usize)
        };
        Ok((
            borrow_opaque(data),
            (0..count).map(column).collect::<Result<_>>()?,
        ))
    }
}

unsafe extern "C" fn init_global(
    info: sys::duckdb_v2_table_function_init_global_info_handle,
    context: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call, with the data that `bind` set.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let context = Context::new(context);
            let (data, columns) = request(info)?;
            let (table, scan) = data.scan(context, &columns)?;
            let run = Run::start(scan, table.conversions(&columns), None, context.threads()?)?;
            call!(duckdb_v2_table_function_init_global_set_max_threads(
                info,
                run.queue.plan.workers() as u64
            ))?;
            call!(duckdb_v2_table_function_init_global_set_global_state(
                info,
                &mut into_opaque(run)
            ))
        });
    }
}

unsafe extern "C" fn init_local(
    info: sys::duckdb_v2_table_function_init_local_info_handle,
    _: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call, with the state that `init_global` set.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let run: &Run = borrow_opaque(get!(
                duckdb_v2_table_function_init_local_get_global_state(info)
            )?);
            call!(duckdb_v2_table_function_init_local_set_local_state(
                info,
                &mut into_opaque(run.cursor())
            ))
        });
    }
}

unsafe extern "C" fn exec(
    info: sys::duckdb_v2_table_function_exec_info_handle,
    context: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call. The state that `init_local` set belongs to
    // this task alone. The chunk is empty, and has the types that `bind` declared, which
    // `BindData::scan` found unchanged.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let state = get!(duckdb_v2_table_function_exec_get_local_state(info))?;
            let cursor = &mut *state.cast::<Cursor>();
            let chunk = get!(duckdb_v2_table_function_exec_get_output_chunk(info))?;
            while cursor.next(Context::new(context), chunk)? == Step::Paused {}
            Ok(())
        });
    }
}

unsafe extern "C" fn partition_data(
    info: sys::duckdb_v2_table_function_partition_data_info_handle,
    _: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call. The state that `init_local` set belongs to
    // this task alone.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let state = get!(duckdb_v2_table_function_partition_data_get_local_state(
                info
            ))?;
            let cursor = &*state.cast::<Cursor>();
            call!(duckdb_v2_table_function_partition_data_set_batch_index(
                info,
                cursor.morsel as u64
            ))
        });
    }
}

unsafe extern "C" fn progress(
    info: sys::duckdb_v2_table_function_progress_info_handle,
    _: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call. The state is null until `init_global` has set
    // it.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let state = get!(duckdb_v2_table_function_progress_get_global_state(info))?;
            let fraction = if state.is_null() {
                0.0
            } else {
                borrow_opaque::<Run>(state).queue.progress()
            };
            call!(duckdb_v2_table_function_progress_set_progress(
                info, fraction
            ))
        });
    }
}
