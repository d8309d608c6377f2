//! `pennon_search`, `pennon_nearest` and `pennon_hybrid`, on every host.
//!
//! As with the [plain](crate::plain) scan, DuckDB keeps every filter and the search uses them to
//! spare work. It tells of no limit, so the hits come in pages that grow until it stops asking.
//!
//! The function's bind data is a [`BindData`], and its global state a locked [`Cursor`].

use std::sync::{Mutex, PoisonError};

use pennon_format::{Error, Result};
use pennon_table::{Ending, Hits, Job, Search, TextQuery, VectorQuery};

use crate::host::{
    Context, ErrorSlot, LogicalType, RawContext, RawErrorSlot, Value, borrow_opaque, call, get,
    into_opaque, sys, text,
};
use crate::plain::{self, BindData, Signature};
use crate::register::Loader;
use crate::run::{Cursor, Step};
use crate::table::Target;
use crate::types::SqlType;
use crate::vector::Conversion;

const SEARCH: Signature = Signature {
    name: "pennon_search",
    parameters: &["path", "text_column", "words", "version", "storage_options"],
    required: 3,
};
const NEAREST: Signature = Signature {
    name: "pennon_nearest",
    parameters: &[
        "path",
        "vector_column",
        "vector",
        "metric",
        "version",
        "storage_options",
    ],
    required: 3,
};
const HYBRID: Signature = Signature {
    name: "pennon_hybrid",
    parameters: &[
        "path",
        "text_column",
        "words",
        "vector_column",
        "vector",
        "metric",
        "version",
        "storage_options",
    ],
    required: 5,
};

type Bind = unsafe extern "C" fn(
    sys::duckdb_v2_function_bind_info_handle,
    sys::duckdb_v2_table_function_bind_info_handle,
    RawContext,
    RawErrorSlot,
);

pub fn register(loader: Loader) -> Result<()> {
    register_one(loader, SEARCH, bind::<true, false>)?;
    register_one(loader, NEAREST, bind::<false, true>)?;
    register_one(loader, HYBRID, bind::<true, true>)
}

fn register_one(loader: Loader, signature: Signature, bind: Bind) -> Result<()> {
    // SAFETY: the function is live, and each callback is written for the role that it is given.
    plain::register_function(loader, signature, |function| unsafe {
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

fn optional_text(value: Value) -> Result<Option<String>> {
    value.present()?.map(|value| value.text()).transpose()
}

fn name(value: Value) -> Result<String> {
    optional_text(value)?.ok_or_else(|| Error::invalid("the column of a search cannot be NULL"))
}

/// A name, or a list of them.
fn names(value: Value) -> Result<Vec<String>> {
    if !value.logical_type()?.name()?.ends_with(']') {
        return Ok(vec![name(value)?]);
    }
    value.children()?.into_iter().map(name).collect()
}

/// NULL gives no items, and a NULL item gives NaN.
fn vector(context: Context, value: Value) -> Result<Vec<f64>> {
    let Some(value) = value.present()? else {
        return Ok(Vec::new());
    };
    let items = value
        .cast(context, &LogicalType::parse(context, "DOUBLE[]")?)?
        .children()?;
    if items.is_empty() {
        return Err(Error::invalid("a query vector has no items"));
    }
    let number = |item: Value| item.present()?.map_or(Ok(f64::NAN), |item| item.double());
    items.into_iter().map(number).collect()
}

fn start(data: &BindData, context: Context, columns: &[usize]) -> Result<Cursor> {
    let search = data.search.as_ref();
    let search = search.ok_or_else(|| Error::internal("a scan was taken for a search"))?;
    let (table, scan) = data.scan(context, columns)?;
    let conversion = |(conversion, &column)| match column == table.columns.len() {
        true => Conversion::Direct(SqlType::Float),
        false => conversion,
    };
    let conversions = table
        .conversions(columns)
        .into_iter()
        .zip(columns)
        .map(conversion);
    let job = Job::new(
        context.threads()?,
        table.snapshot.manifest.store.resources(),
    );
    let hits = Hits::new(search, &table.snapshot, scan, Ending::Unknown, job);
    Ok(Cursor::of_hits(hits, conversions.collect()))
}

/// # Safety
/// Only DuckDB may call this and the callbacks below, each in the role that [`register`] gives it.
unsafe extern "C" fn bind<const TAKES_TEXT: bool, const TAKES_VECTOR: bool>(
    info: sys::duckdb_v2_function_bind_info_handle,
    result: sys::duckdb_v2_table_function_bind_info_handle,
    context: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call, and each argument is a copy for the caller.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let context = Context::new(context);
            let mut taken = 0;
            let mut next = || {
                taken += 1;
                get!(duckdb_v2_function_bind_get_arg_value(info, taken - 1))
                    .map(|raw| Value::from_raw(raw))
            };
            let path = next()?;
            let mut search = Search::new(None, None);
            if TAKES_TEXT {
                search.text = Some(TextQuery {
                    columns: names(next()?)?,
                    words: optional_text(next()?)?.unwrap_or_default(),
                });
            }
            if TAKES_VECTOR {
                search.vector = Some(VectorQuery {
                    column: name(next()?)?,
                    vectors: [vector(context, next()?)?].into(),
                    metric: optional_text(next()?)?,
                });
            }
            let target = Target::new(context, [path, next()?, next()?])?;
            let mut data = BindData::new(target, context)?;
            search.check(&data.table.schema)?;

            let rank = search.own_field(data.table.columns.len());
            let float = LogicalType::parse(context, "FLOAT")?;
            let stored = data.table.columns.iter().map(|column| match &column.name {
                // Each column keeps its number, so one of the same name is renamed, as in a join.
                name if name.eq_ignore_ascii_case(rank.name()) => {
                    (format!("{name}_1"), &column.logical_type)
                }
                name => (name.clone(), &column.logical_type),
            });
            for (name, logical_type) in stored.chain([(rank.name().clone(), &float)]) {
                call!(duckdb_v2_table_function_bind_add_result_column(
                    result,
                    &text(&name),
                    logical_type.raw()
                ))?;
            }
            data.search = Some(search);
            call!(duckdb_v2_function_bind_set_bind_data(
                info,
                &mut into_opaque(data)
            ))
        });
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
            let (data, columns) = plain::request(info)?;
            let cursor = start(data, Context::new(context), &columns)?;
            call!(duckdb_v2_table_function_init_global_set_max_threads(
                info, 1
            ))?;
            call!(duckdb_v2_table_function_init_global_set_global_state(
                info,
                &mut into_opaque(Mutex::new(cursor))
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
    // chunk is empty, and has the types that `bind` declared, which `BindData::scan` found unchanged.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let cursor: &Mutex<Cursor> =
                borrow_opaque(get!(duckdb_v2_table_function_exec_get_global_state(info))?);
            let mut cursor = cursor.lock().unwrap_or_else(PoisonError::into_inner);
            let chunk = get!(duckdb_v2_table_function_exec_get_output_chunk(info))?;
            while cursor.next(Context::new(context), chunk)? == Step::Paused {}
            Ok(())
        });
    }
}
